//! Decides which format a table's files are read in.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::SessionState;

use super::listing::File;
use super::source::Declaration;
use crate::error::Plain;
use crate::{Error, Result};

/// The options that reading heeds. DataFusion accepts more, which only its writers look at.
const CSV_OPTIONS: &[&str] = &[
    "comment",
    "compression",
    "delimiter",
    "escape",
    "has_header",
    "newlines_in_values",
    "quote",
    "schema_infer_max_rec",
    "terminator",
    "truncated_rows",
];

/// What a file's name, or else its first bytes, say about it.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    format: Option<&'static str>,
    compression: Option<&'static str>,
}

impl Kind {
    fn of(file: &File) -> Self {
        let name = file.meta.location.filename().unwrap_or_default().to_lowercase();
        let mut extensions = name.rsplit('.').take(name.matches('.').count()).peekable();
        let compression = match extensions.peek().copied() {
            Some("gz") => Some("gzip"),
            Some("bz2") => Some("bzip2"),
            Some("xz") => Some("xz"),
            Some("zst") => Some("zstd"),
            _ => None,
        };
        let format = match extensions.nth(compression.iter().count()) {
            Some("parquet" | "parq" | "pq") => Some("parquet"),
            Some("csv") => Some("csv"),
            Some("tsv") => Some("tsv"),
            Some("json" | "jsonl" | "ndjson") => Some("json"),
            Some("arrow" | "feather") => Some("arrow"),
            _ => starts_as_parquet(file).then_some("parquet"),
        };
        Self { format, compression }
    }
}

fn starts_as_parquet(file: &File) -> bool {
    let mut start = [0; 4];
    let read = std::fs::File::open(file.path()).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && &start == b"PAR1"
}

/// The one format that all of `files` are in.
pub(super) fn choose(
    declaration: &Declaration,
    files: &[File],
    state: &SessionState,
) -> Result<Arc<dyn FileFormat>> {
    let mut options = declaration.options.clone();
    let mut common: Option<(Kind, &File)> = None;
    for file in files {
        let mut kind = Kind::of(file);
        if declaration.format.is_some() {
            kind.format = None;
        } else if kind.format.is_none() {
            return Err(Error::unreadable(
                &file.name,
                "its name does not say its format. Name the data files with a pattern, or give \
                 the format with CREATE EXTERNAL TABLE ... STORED AS",
            ));
        }
        let (first_kind, first) = *common.get_or_insert((kind, file));
        if kind != first_kind {
            return Err(Error::input(format!(
                "'{}' and '{}' differ in format or compression, so they cannot be one table. \
                 Choose some of the files with a pattern",
                first.name, file.name
            )));
        }
    }
    let kind = common.map(|(kind, _)| kind);
    let mut name =
        declaration.format.as_deref().or(kind.and_then(|kind| kind.format)).unwrap_or("");
    let mut default = |key: &str, value: String| {
        options.entry(format!("format.{key}")).or_insert(value);
    };
    if name == "tsv" {
        name = "csv";
        default("delimiter", "\t".into());
    }
    if name == "json" {
        // Past a sample, a new key would be dropped and a fraction cut off, without an error.
        default("schema_infer_max_rec", usize::MAX.to_string());
    }
    if let ("csv" | "json", Some(compression)) = (name, kind.and_then(|kind| kind.compression)) {
        default("compression", compression.into());
    }
    check_options(name, &options)?;
    let factory = state.get_file_format_factory(name);
    factory.ok_or_else(|| unknown_format(name))?.create(state, &options).plain()
}

pub(crate) fn unknown_format(name: &str) -> Error {
    let name = name.to_uppercase();
    Error::sql(format!("the format {name} is not supported: use PARQUET, CSV, JSON or ARROW"))
}

fn check_options(format: &str, options: &HashMap<String, String>) -> Result<()> {
    for key in options.keys() {
        let heeded = key.strip_prefix("format.").is_some_and(|name| match format {
            "csv" => CSV_OPTIONS.contains(&name),
            "arrow" => false,
            _ => true,
        });
        if !heeded {
            let (name, format) = (key.trim_start_matches("format."), format.to_uppercase());
            return Err(Error::unsupported(format!("the option '{name}' of a {format} table")));
        }
    }
    Ok(())
}

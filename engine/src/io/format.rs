//! Decides which format a table's files are read in.

use std::io::Read;
use std::sync::Arc;

use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::SessionState;

use super::listing::File;
use super::source::Declaration;
use super::text::{self, Kind};
use crate::error::Plain;
use crate::{Error, Result};

/// How the files that Pelton cannot read begin.
const FOREIGN: &[(&[u8], &str)] = &[
    (b"SEQ\x06", "a SequenceFile"),
    (b"Obj\x01", "an Avro file"),
    (b"ORC", "an ORC file"),
    (b"PK\x03\x04", "a ZIP archive or a spreadsheet"),
];

/// The parts of a file's name after its dots, last first.
fn extensions(file: &File) -> Vec<String> {
    let name = file.meta.location.filename().unwrap_or_default().to_lowercase();
    name.rsplit('.').take(name.matches('.').count()).map(Into::into).collect()
}

pub(super) fn compression_of(file: &File) -> Option<Compression> {
    match extensions(file).first()?.as_str() {
        "gz" => Some(Compression::GZIP),
        "bz2" => Some(Compression::BZIP2),
        "xz" => Some(Compression::XZ),
        "zst" => Some(Compression::ZSTD),
        _ => None,
    }
}

/// What a file's name, or else its first bytes, say that it is.
fn format_of(file: &File) -> Result<&'static str> {
    let extensions = extensions(file);
    match extensions.get(compression_of(file).iter().count()).map(String::as_str) {
        Some("parquet" | "parq" | "pq") => return Ok("parquet"),
        Some("csv" | "tsv") => return Ok("csv"),
        Some("json" | "jsonl" | "ndjson") => return Ok("json"),
        Some("arrow" | "feather") => return Ok("arrow"),
        _ => {}
    }
    let mut start = Vec::new();
    let read =
        std::fs::File::open(file.path()).and_then(|file| file.take(6).read_to_end(&mut start));
    read.map_err(|cause| Error::unreadable(&file.name, cause))?;
    match FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => Err(format!("it is {what}, which is not supported")),
        None if start.starts_with(b"PAR1") => Ok("parquet"),
        None if start.starts_with(b"ARROW1") => Ok("arrow"),
        None if start.starts_with(b"{\"") => Ok("json"),
        None => {
            Err("its name does not say its format. Name the data files with a pattern, or give \
                     the format with CREATE EXTERNAL TABLE ... STORED AS"
                .into())
        }
    }
    .map_err(|cause| Error::unreadable(&file.name, cause))
}

/// A table's format, with its options.
pub(super) struct Format {
    /// It reads Parquet and Arrow, and writes any.
    pub stock: Arc<dyn FileFormat>,
    pub text: Option<Arc<text::Options>>,
}

impl Format {
    /// The one that all of `files` are in.
    pub fn choose(declaration: &Declaration, files: &[File], state: &SessionState) -> Result<Self> {
        let mut options = declaration.options.clone();
        let name = match declaration.format.as_deref() {
            Some("tsv") => {
                options.entry("format.delimiter".into()).or_insert("\t".into());
                "csv"
            }
            Some(name) => name,
            None => common_format(files)?,
        };
        let mut text = None;
        let kinds = [("csv", Kind::Csv), ("json", Kind::Json), ("text", Kind::Lines)];
        if let Some((_, kind)) = kinds.into_iter().find(|(known, _)| *known == name) {
            let read = text.insert(text::Options {
                kind,
                declared_columns: declaration.schema.as_ref().map(|schema| schema.fields().len()),
                threads: state.config().target_partitions(),
                has_header: state.config_options().catalog.has_header,
                ..Default::default()
            });
            read.apply(&options)?;
            if read.read_only.is_some() {
                options.clear();
            } else if let Some(delimiter) = read.delimiter {
                options.insert("format.delimiter".into(), u32::from(delimiter).to_string());
            }
        } else if let Some(key) =
            options.keys().find(|key| name == "arrow" || !key.starts_with("format."))
        {
            let (option, format) = (key.trim_start_matches("format."), name.to_uppercase());
            return Err(Error::unsupported(format!("the option '{option}' of a {format} table")));
        }
        // Plain text has no writer, and as only `read_text` gives it, needs none.
        let name = if name == "text" { "csv" } else { name };
        let factory = state.get_file_format_factory(name).ok_or_else(|| unknown_format(name))?;
        Ok(Self { stock: factory.create(state, &options).plain()?, text: text.map(Arc::new) })
    }
}

fn common_format(files: &[File]) -> Result<&'static str> {
    // Hadoop leaves an empty file for a task that had no rows.
    let telling = files.iter().find(|file| file.meta.size > 0).or(files.first());
    let Some(first) = telling else { return Ok("") };
    let format = format_of(first)?;
    for file in files.iter().filter(|file| file.meta.size > 0) {
        if format_of(file)? != format {
            return Err(Error::input(format!(
                "'{}' and '{}' differ in format, so they cannot be one table. Choose some of the \
                 files with a pattern",
                first.name, file.name
            )));
        }
    }
    Ok(format)
}

pub(crate) fn unknown_format(name: &str) -> Error {
    let name = name.to_uppercase();
    Error::sql(format!("the format {name} is not supported: use PARQUET, CSV, JSON or ARROW"))
}

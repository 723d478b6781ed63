//! The formats of files, and the names and first bytes that stand for them.

use arrow::array::RecordBatch;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::compression::Compression;
use crate::file::File;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Format {
    Parquet,
    #[default]
    Csv,
    Json,
    Text,
    Arrow,
    Avro,
    Orc,
}

/// How files that are not text begin, with their format or else what they are.
const SIGNATURES: &[(&[u8], Result<Format, &str>)] = &[
    (b"PAR1\x15", Ok(Format::Parquet)),
    (b"ARROW1\0", Ok(Format::Arrow)),
    (b"\xff\xff\xff\xff", Ok(Format::Arrow)),
    (b"Obj\x01", Ok(Format::Avro)),
    (b"SEQ\x06", Err("a SequenceFile")),
    (b"PK\x03\x04", Err("a ZIP archive, or a spreadsheet for read_excel")),
    (b"\xd0\xcf\x11\xe0", Err("an Office document")),
];

impl Format {
    /// The format that a name in SQL or an extension stands for.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "csv" | "tsv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "text" => Self::Text,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "avro" => Self::Avro,
            "orc" => Self::Orc,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Text => "text",
            Self::Arrow => "arrow",
            Self::Avro => "avro",
            Self::Orc => "orc",
        }
    }

    /// Its name in a message.
    pub fn title(self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Text => "text",
            Self::Arrow => "Arrow",
            Self::Avro => "Avro",
            Self::Orc => "ORC",
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Json | Self::Text)
    }

    /// Hadoop and Hive leave an empty file for a task that had no rows. But a file that is named as
    /// compressed, or as Parquet, Arrow or Avro, has a header even then, so there it is a damaged one.
    pub fn ignores(self, file: &File) -> bool {
        file.meta.size == 0
            && self != Self::Parquet
            && !matches!(by_name(file), Some(Self::Arrow | Self::Avro))
            && Compression::by_name(&file.name).is_none()
    }

    /// The format that a file's first bytes show, or what else it is, unless it may be text.
    pub fn by_signature(start: &[u8]) -> Option<Result<Self, &'static str>> {
        // Not `ORCID,name`.
        let is_control = |byte: &u8| byte.is_ascii_control() && !b"\t\r\n".contains(byte);
        if start.starts_with(b"ORC") && start.iter().any(is_control) {
            return Some(Ok(Self::Orc));
        }
        SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)).map(|(_, is)| *is)
    }
}

/// The parts of a name after its dots, last first.
pub(super) fn extensions(path: &str) -> Vec<String> {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    name.rsplit('.').take(name.matches('.').count()).map(Into::into).collect()
}

/// Whether a file's extension is that of a format of tables.
pub(super) fn is_data_name(name: &str) -> bool {
    of_name(name).is_some()
}

pub(super) fn by_name(file: &File) -> Option<Format> {
    of_name(&file.name)
}

fn of_name(name: &str) -> Option<Format> {
    let codecs = ["gz", "bz2", "xz", "zst", "zstd", "snappy", "lz4", "lzo", "deflate"];
    let mut extensions = extensions(name).into_iter();
    Format::named(&extensions.find(|extension| !codecs.contains(&extension.as_str()))?)
}

/// Whether a table can be declared with this format.
pub fn is_format(name: &str) -> bool {
    name == "excel" || Format::named(name).is_some_and(|known| known != Format::Text)
}

pub fn unknown_format(name: &str) -> Error {
    let name = name.to_uppercase();
    Error::sql(format!(
        "the format {name} is not supported: use PARQUET, CSV, JSON, ARROW, AVRO, ORC, EXCEL, DELTA or ICEBERG"
    ))
}

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

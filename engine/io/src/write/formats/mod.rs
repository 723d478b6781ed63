//! Turns batches into the bytes of a file.

mod csv;
mod ipc;
mod json;
mod parquet;
mod text;
mod types;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result as Engine};
use datafusion::config::ConfigOptions;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};
use tokio::task::JoinError;

use self::csv::Dialect;
use self::ipc::Ipc;
use self::parquet::Parquet;
use self::text::{Syntax, TextEncoder};
use super::options::Options;
use crate::compression::Compression;

pub(super) use self::csv::Cells;
pub use self::types::without_encodings;
use crate::text::NO_HEADER;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Parquet,
    Csv,
    Tsv,
    Json,
    Arrow,
    Text,
}

impl Kind {
    /// By the format's name, or by an extension.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "arrow" | "feather" => Self::Arrow,
            "text" | "txt" => Self::Text,
            _ => return None,
        })
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Json => "json",
            Self::Arrow => "arrow",
            Self::Text => "txt",
        }
    }

    /// Whether files with the two extensions can be one table. A `.txt` file can hold any text.
    pub fn goes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Csv | Self::Tsv, Self::Csv | Self::Tsv) => true,
            (Self::Csv | Self::Tsv | Self::Json, Self::Text) => true,
            _ => self == other,
        }
    }
}

/// The extension that tells a file's format, and the one after it that tells its compression.
pub(super) fn extensions(name: &str) -> (Option<&str>, Option<&str>) {
    let mut parts = name.rsplit('.').take(name.matches('.').count());
    match parts.next() {
        Some(last) if Compression::by_extension(last).is_some() => (parts.next(), Some(last)),
        last => (last, None),
    }
}

/// A format with its options.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Format {
    Parquet(Parquet),
    Arrow(Ipc),
    Text(Syntax, Option<Compression>),
}

impl Format {
    /// Takes its own options. `schema` is that of the files, and `suffix` the extension of a
    /// compression in the output's name.
    pub fn new(
        kind: Kind,
        suffix: Option<&str>,
        options: &mut Options,
        schema: &Schema,
        config: &ConfigOptions,
    ) -> Result<Self> {
        let syntax = match (kind, suffix) {
            (Kind::Parquet | Kind::Arrow, Some(suffix)) => {
                return Err(Error::sql(format!(
                    "{kind:?} is compressed inside the file: leave out '.{suffix}', and use the \
                     option 'compression'"
                )));
            }
            (Kind::Parquet, _) => return Parquet::new(options, schema, config).map(Self::Parquet),
            (Kind::Arrow, _) => return Ipc::new(options).map(Self::Arrow),
            (Kind::Csv, _) => Syntax::Csv(Dialect::new(b',', options, schema, config)?),
            (Kind::Tsv, _) => Syntax::Csv(Dialect::new(b'\t', options, schema, config)?),
            (Kind::Json, _) => Syntax::Json,
            (Kind::Text, _) => Syntax::lines(schema)?,
        };
        Ok(Self::Text(syntax, text::choose_compression(suffix, options)?))
    }

    /// Parquet whose types a log states. Some readers would take Arrow's for them, and know no views.
    pub fn for_log(schema: &Schema, config: &ConfigOptions) -> Result<Self> {
        let mut options = Options::default();
        options.set("nanoseconds", "true");
        let mut parquet = Parquet::new(&mut options, schema, config)?;
        parquet.omits_arrow_schema = true;
        Ok(Self::Parquet(parquet))
    }

    /// How the name of a file in a folder ends, around the format's own extension.
    pub fn ending(&self, extension: &str) -> String {
        let Self::Text(syntax, compression) = self else { return extension.into() };
        let lacks_header = matches!(syntax, Syntax::Csv(own) if !own.has_header);
        let parts = [
            lacks_header.then_some(NO_HEADER),
            Some(extension),
            compression.map(|own| own.extension()),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(".")
    }

    /// Starts a file that can take `first`. It may use `spare_bytes` of memory to keep more cores busy.
    pub fn encoder(
        &self,
        schema: &SchemaRef,
        first: &[RecordBatch],
        config: &ConfigOptions,
        spare_bytes: usize,
    ) -> Engine<Box<dyn Encoder>> {
        Ok(match self {
            Self::Parquet(parquet) => {
                Box::new(parquet.encoder(schema, first, config, spare_bytes)?)
            }
            Self::Arrow(ipc) => Box::new(ipc.encoder(schema)?),
            Self::Text(syntax, compression) => {
                Box::new(TextEncoder::new(syntax, *compression, schema))
            }
        })
    }
}

/// Makes one file. Each step gives the bytes that come next.
#[async_trait]
pub(super) trait Encoder: Send {
    /// Says why not, if this file cannot hold these rows though a new one could.
    fn objection(&self, _batches: &[RecordBatch]) -> Engine<Option<String>> {
        Ok(None)
    }

    async fn encode(&mut self, batches: Vec<RecordBatch>) -> Engine<Vec<u8>>;

    /// About how many bytes the rows that it holds back will become.
    fn pending(&self) -> usize {
        0
    }

    fn memory(&self) -> usize {
        0
    }

    /// Frees its memory.
    async fn flush(&mut self) -> Engine<Vec<u8>> {
        Ok(Vec::new())
    }

    async fn finish(&mut self) -> Engine<Vec<u8>>;
}

/// Runs each piece of work as a task, so that even a single file is encoded on every core.
async fn in_parallel<T, F>(work: impl IntoIterator<Item = F>) -> Engine<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Engine<T>> + Send + 'static,
{
    let tasks = work.into_iter().map(SpawnedTask::spawn).map(|task| async { joined(task.await) });
    futures::future::try_join_all(tasks).await
}

/// The result of a task. Its panic goes on here.
pub(super) fn joined<T>(outcome: Result<Engine<T>, JoinError>) -> Engine<T> {
    outcome.unwrap_or_else(|cause| match cause.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(cause) => Err(DataFusionError::ExecutionJoin(cause.into())),
    })
}

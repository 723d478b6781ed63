//! The formats that have a line for each row. Runs of rows are spelled and compressed side by side,
//! which works since each of these compressions lets whole streams follow one another.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::FormatOptions;
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::csv::{Cells, Dialect};
use super::{Encoder, Options, in_parallel, json};
use crate::Error;

const BATCHES_PER_RUN: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::io::write) enum Syntax {
    Csv(Dialect),
    Json,
    Lines,
}

impl Syntax {
    pub(super) fn lines(schema: &Schema) -> crate::Result<Self> {
        match schema.fields().len() {
            1 => Ok(Self::Lines),
            count => Err(Error::sql(format!(
                "plain text has one column, not {count}. Join them with ||, or write TSV"
            ))),
        }
    }

    fn write_rows(&self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Csv(dialect) => dialect.write_rows(batch, text),
            Self::Json => json::write_rows(batch, text),
            Self::Lines => {
                let options = FormatOptions::new().with_display_error(false);
                let (cells, mut buffer) = (Cells::new(batch.column(0), &options)?, String::new());
                for row in 0..batch.num_rows() {
                    text.extend_from_slice(cells.text(row, &mut buffer)?.unwrap_or("").as_bytes());
                    text.push(b'\n');
                }
                Ok(())
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::io::write) enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    const ALL: [Self; 4] = [Self::Gzip, Self::Bzip2, Self::Xz, Self::Zstd];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Bzip2 => "bz2",
            Self::Xz => "xz",
            Self::Zstd => "zst",
        }
    }

    pub fn by_extension(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.extension().eq_ignore_ascii_case(text))
    }

    pub(super) fn choose(
        suffix: Option<&str>,
        options: &mut Options,
    ) -> crate::Result<Option<Self>> {
        let named = |name: &str| match name.to_lowercase().as_str() {
            "uncompressed" | "none" => Some(None),
            "gzip" => Some(Some(Self::Gzip)),
            "bzip2" => Some(Some(Self::Bzip2)),
            "zstd" => Some(Some(Self::Zstd)),
            other => Self::by_extension(other).map(Some),
        };
        let asked = options.parse("compression", "gzip, bzip2, xz, zstd or none", named)?;
        let implied = suffix.and_then(Self::by_extension);
        match (asked, suffix) {
            (Some(asked), Some(suffix)) if asked != implied => Err(Error::sql(format!(
                "the option 'compression' contradicts the name's '.{suffix}'"
            ))),
            _ => Ok(asked.unwrap_or(implied)),
        }
    }

    pub async fn apply(self, text: Vec<u8>) -> Result<Vec<u8>> {
        let codec = match self {
            Self::Gzip => FileCompressionType::GZIP,
            Self::Bzip2 => FileCompressionType::BZIP2,
            Self::Xz => FileCompressionType::XZ,
            Self::Zstd => FileCompressionType::ZSTD,
        };
        let pieces = codec.convert_to_compress_stream(stream::iter([Ok(text.into())]).boxed())?;
        Ok(pieces.try_collect::<Vec<_>>().await?.concat())
    }
}

pub(super) struct TextEncoder {
    syntax: Arc<Syntax>,
    compression: Option<Compression>,
    /// Until anything has been written.
    header: Option<Vec<u8>>,
}

impl TextEncoder {
    pub fn new(syntax: &Syntax, compression: Option<Compression>, schema: &Schema) -> Self {
        let header = match syntax {
            Syntax::Csv(dialect) => dialect.header(schema),
            _ => Vec::new(),
        };
        Self { syntax: Arc::new(syntax.clone()), compression, header: Some(header) }
    }

    fn run(&mut self, batches: &[RecordBatch]) -> impl Future<Output = Result<Vec<u8>>> + use<> {
        let (syntax, compression) = (Arc::clone(&self.syntax), self.compression);
        let (mut text, batches) = (self.header.take().unwrap_or_default(), batches.to_vec());
        async move {
            batches.iter().try_for_each(|batch| syntax.write_rows(batch, &mut text))?;
            match compression {
                Some(compression) => compression.apply(text).await,
                None => Ok(text),
            }
        }
    }
}

#[async_trait]
impl Encoder for TextEncoder {
    async fn encode(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        let runs: Vec<_> = batches.chunks(BATCHES_PER_RUN).map(|run| self.run(run)).collect();
        Ok(in_parallel(runs).await?.concat())
    }

    async fn finish(&mut self) -> Result<Vec<u8>> {
        if self.header.is_some() { self.run(&[]).await } else { Ok(Vec::new()) }
    }
}

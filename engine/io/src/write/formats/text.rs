//! The formats that have a line for each row. Runs of rows are spelled and compressed side by side,
//! which works since each of these compressions lets whole streams follow one another.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::FormatOptions;
use async_trait::async_trait;
use datafusion::common::Result;
use pelton_base::Error;
use serde::{Deserialize, Serialize};

use super::csv::{Cells, Dialect};
use super::{Encoder, Options, in_parallel, json};
use crate::compression::Compression;

const BATCHES_PER_RUN: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::write) enum Syntax {
    Csv(Dialect),
    Json,
    Lines,
}

impl Syntax {
    pub(super) fn lines(schema: &Schema) -> pelton_base::Result<Self> {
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

/// That which the option asks for, or else the output's name.
pub(super) fn choose_compression(
    suffix: Option<&str>,
    options: &mut Options,
) -> pelton_base::Result<Option<Compression>> {
    let asked = options.parse("compression", Compression::NAMES, Compression::named)?;
    let implied = suffix.and_then(Compression::by_extension);
    match (asked, suffix) {
        (Some(asked), Some(suffix)) if asked != implied => {
            Err(Error::sql(format!("the option 'compression' contradicts the name's '.{suffix}'")))
        }
        _ => Ok(asked.unwrap_or(implied)),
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
                Some(compression) => compression.pack(text).await,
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

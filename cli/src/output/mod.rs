//! What the user sees. Results go to standard output batch by batch, all else to standard error.

mod delimited;
mod fitted;
mod json;
mod messages;
mod table;

use std::io::{self, Write};

use arrow::array::{Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use clap::ValueEnum;
use rayon::prelude::*;

pub use self::messages::{Progress, note, show_events};
use crate::failure::{self, Failure};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// Comma-separated values, with a header
    Csv,
    /// Tab-separated values, quoted as in CSV
    Tsv,
    /// One array of objects
    Json,
    /// One object on each line
    Jsonl,
}

impl Format {
    /// With a `width`, a table is cut to fit a terminal.
    pub fn printer(self, schema: &Schema, width: Option<usize>) -> Printer {
        let layout: Box<dyn Layout> = match self {
            Self::Table => match width {
                Some(width) => Box::new(fitted::Fitted::new(schema, width)),
                None => Box::new(table::Table::new(schema)),
            },
            Self::Csv => Box::new(delimited::Delimited::new(schema, b',')),
            Self::Tsv => Box::new(delimited::Delimited::new(schema, b'\t')),
            Self::Json => Box::new(json::Json::array(schema)),
            Self::Jsonl => Box::new(json::Json::lines(schema)),
        };
        Printer { layout, text: Vec::new() }
    }
}

/// Turns one result into text. Nothing is written before the first batch or the end, so a query
/// that fails at once leaves no header.
trait Layout {
    fn batch(&mut self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<(), ArrowError>;
    fn finish(&mut self, text: &mut Vec<u8>);
}

/// Has several threads `write` the rows of a long batch.
fn in_parallel(
    batch: &RecordBatch,
    text: &mut Vec<u8>,
    write: impl Fn(&RecordBatch, &mut Vec<u8>) -> Result<(), ArrowError> + Sync,
) -> Result<(), ArrowError> {
    const ROWS: usize = 1024;
    if batch.num_rows() < 2 * ROWS {
        return write(batch, text);
    }
    let pieces = (0..batch.num_rows()).into_par_iter().step_by(ROWS).map(|start| {
        let mut piece = Vec::new();
        write(&batch.slice(start, ROWS.min(batch.num_rows() - start)), &mut piece).map(|()| piece)
    });
    pieces.collect::<Result<Vec<_>, _>>()?.iter().for_each(|piece| text.extend_from_slice(piece));
    Ok(())
}

/// Prints one result to standard output.
pub struct Printer {
    layout: Box<dyn Layout>,
    text: Vec<u8>,
}

impl Printer {
    pub fn batch(&mut self, batch: &RecordBatch) -> failure::Result<()> {
        self.layout.batch(batch, &mut self.text).map_err(|error| unprintable(batch, error))?;
        self.flush()
    }

    pub fn finish(mut self) -> failure::Result<()> {
        self.layout.finish(&mut self.text);
        self.flush()
    }

    fn flush(&mut self) -> failure::Result<()> {
        let mut out = io::stdout().lock();
        out.write_all(&self.text)?;
        self.text.clear();
        Ok(out.flush()?)
    }
}

/// Names the column at fault, which Arrow's error does not.
fn unprintable(batch: &RecordBatch, error: ArrowError) -> Failure {
    let print = |column: &dyn Array| {
        let (cells, mut buffer) = (Cells::new(column)?, String::new());
        (0..column.len()).try_for_each(|row| cells.text(row, &mut buffer).map(drop))
    };
    let mut columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let subject = match columns.find(|(_, column)| print(column).is_err()) {
        Some((field, _)) => format!("cannot print the column '{}'", field.name()),
        None => "cannot print the result".into(),
    };
    match error {
        ArrowError::CastError(cause) => Failure::of(subject, cause),
        other => Failure::of(subject, other),
    }
}

/// A column's values as text.
struct Cells<'a> {
    formatter: ArrayFormatter<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> Cells<'a> {
    const OPTIONS: FormatOptions<'static> =
        FormatOptions::new().with_null("NULL").with_display_error(false);

    fn new(column: &'a dyn Array) -> Result<Self, ArrowError> {
        let formatter = ArrayFormatter::try_new(column, &Self::OPTIONS)?;
        Ok(Self { formatter, nulls: column.logical_nulls() })
    }

    fn of(batch: &'a RecordBatch) -> Result<Vec<Self>, ArrowError> {
        batch.columns().iter().map(|column| Self::new(column.as_ref())).collect()
    }

    /// The text of a value, or `None` for a null.
    fn text<'b>(&self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>, ArrowError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        buffer.clear();
        self.formatter.value(row).write(buffer)?;
        Ok(Some(buffer))
    }
}

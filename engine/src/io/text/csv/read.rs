//! Reads a surveyed file's records as batches of its table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::{Field, SchemaRef};

use super::records::Records;
use super::survey::{Survey, is_skipped};
use super::table::Cell;
use crate::io::text::input::Fault;
use crate::io::text::{Batches, Reader, pieces};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct CsvReader {
    pub survey: Arc<Survey>,
    pub schema: SchemaRef,
    /// One for each of the schema's columns.
    pub cells: Vec<Cell>,
}

impl Reader for CsvReader {
    fn read(&self, bytes: Range<u64>, columns: &[usize], batch_rows: usize) -> Result<Batches> {
        let survey = Arc::clone(&self.survey);
        let Some((start, end)) = pieces::among(&survey.starts, &bytes) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let mut reading = Reading {
            records: Records::open(&survey.input, start.byte, survey.header.dialect)?,
            end,
            schema: self.schema.project(columns).map_err(|cause| survey.input.error(cause))?.into(),
            cells: columns.iter().map(|&column| self.cells[column]).collect(),
            batch_rows,
        };
        Ok(Box::new(std::iter::from_fn(move || {
            let in_file = |fault: Fault| -> Error { fault.at(&survey.input, start.line) };
            reading.batch(&survey).map_err(in_file).transpose()
        })))
    }
}

struct Reading {
    records: Records,
    end: u64,
    schema: SchemaRef,
    cells: Vec<Cell>,
    batch_rows: usize,
}

impl Reading {
    /// Gathers each column as text that Arrow parses, and then casts it.
    fn batch(&mut self, survey: &Survey) -> Result<Option<RecordBatch>, Fault> {
        let (options, fields) = (&survey.options, self.schema.fields());
        let mut texts: Vec<_> = fields.iter().map(|_| StringViewBuilder::new()).collect();
        let mut lines = Vec::new();
        while lines.len() < self.batch_rows && self.records.position < self.end {
            let Some(record) = self.records.next()? else { break };
            if is_skipped(&record, survey.header.names.len(), options) {
                continue;
            }
            lines.push(record.line);
            for ((text, cell), field) in texts.iter_mut().zip(&self.cells).zip(fields) {
                let written = cell.map_or("", |(index, _)| record.field(index));
                let value = match field.data_type().is_string() {
                    true if survey.header.is_padded => written.strip_prefix(' ').unwrap_or(written),
                    true => written,
                    false => written.trim_ascii(),
                };
                match cell {
                    Some((_, spelling))
                        if !value.is_empty() && options.null_value.as_deref() != Some(value) =>
                    {
                        let standard = spelling.standardize(value, options);
                        text.append_value(
                            standard.ok_or_else(|| misfit(record.line, value, field))?,
                        );
                    }
                    _ => text.append_null(),
                }
            }
        }
        let Some(&first_line) = lines.first() else { return Ok(None) };
        let columns = texts.into_iter().zip(fields).map(|(text, field)| parse(text, field, &lines));
        let columns = columns.collect::<Result<_, _>>()?;
        let shape = RecordBatchOptions::new().with_row_count(Some(lines.len()));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &shape);
        batch.map(Some).map_err(|cause| Fault::new(first_line, cause))
    }
}

fn parse(mut text: StringViewBuilder, field: &Field, lines: &[u64]) -> Result<ArrayRef, Fault> {
    let text = text.finish();
    let values = cast(&text, field.data_type()).map_err(|cause| Fault::new(lines[0], cause))?;
    let is_lost =
        |&row: &usize| values.is_null(row) && (text.is_valid(row) || !field.is_nullable());
    let may_be_lost = values.null_count() > text.null_count() || !field.is_nullable();
    match may_be_lost.then(|| (0..text.len()).find(is_lost)).flatten() {
        Some(row) => Err(misfit(lines[row], text.value(row), field)),
        None => Ok(values),
    }
}

fn misfit(line: u64, value: &str, field: &Field) -> Fault {
    let (name, data_type) = (field.name(), field.data_type());
    Fault::new(line, format!("'{value:.40}' is no {data_type}, which the column '{name}' holds"))
}

//! A table for people to read. The first rows set the columns' widths, so that a long result is
//! streamed too. A wider value after them is printed whole, out of line.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use unicode_width::UnicodeWidthStr;

use super::{Cells, Layout};

const ROWS_TO_MEASURE: usize = 1000;

pub struct Table {
    /// The header and the first rows, until the widths are set.
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
    is_numeric: Vec<bool>,
}

impl Table {
    pub fn new(schema: &Schema) -> Self {
        Self::of(schema, vec![header(schema)])
    }

    /// One that holds `rows`, of which the first is the header.
    pub(super) fn of(schema: &Schema, rows: Vec<Vec<String>>) -> Self {
        let is_numeric = schema.fields().iter().map(|field| field.data_type().is_numeric());
        Self { held: rows, widths: Vec::new(), is_numeric: is_numeric.collect() }
    }

    fn release_held_rows(&mut self, text: &mut Vec<u8>) {
        let held = std::mem::take(&mut self.held);
        let Some((header, rows)) = held.split_first() else { return };
        self.widths = vec![0; header.len()];
        for row in &held {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.lines().map(str::width).fold(*width, usize::max);
            }
        }
        self.write_rule(text);
        self.write_row(header, text);
        self.write_rule(text);
        for row in rows {
            self.write_row(row, text);
        }
    }

    fn write_rule(&self, text: &mut Vec<u8>) {
        for width in &self.widths {
            text.push(b'+');
            text.resize(text.len() + width + 2, b'-');
        }
        text.extend_from_slice(b"+\n");
    }

    fn write_row(&self, row: &[String], text: &mut Vec<u8>) {
        let height = row.iter().map(|cell| cell.lines().count()).fold(1, usize::max);
        let mut cells: Vec<_> = row.iter().map(|cell| cell.lines()).collect();
        for _ in 0..height {
            for (column, lines) in cells.iter_mut().enumerate() {
                let line = lines.next().unwrap_or_default();
                let padding = self.widths[column].saturating_sub(line.width());
                let before = if self.is_numeric[column] { padding } else { 0 };
                text.push(b'|');
                text.resize(text.len() + before + 1, b' ');
                text.extend_from_slice(line.as_bytes());
                text.resize(text.len() + padding - before + 1, b' ');
            }
            text.extend_from_slice(b"|\n");
        }
    }
}

impl Layout for Table {
    fn batch(&mut self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<(), ArrowError> {
        for row in rows(&Cells::of(batch)?, 0..batch.num_rows()) {
            let row = row?;
            if self.held.is_empty() {
                self.write_row(&row, text);
            } else {
                self.held.push(row);
                if self.held.len() > ROWS_TO_MEASURE {
                    self.release_held_rows(text);
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, text: &mut Vec<u8>) {
        let has_rows = self.held.len() != 1;
        self.release_held_rows(text);
        if has_rows {
            self.write_rule(text);
        }
    }
}

pub(super) fn header(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| printable(field.name())).collect()
}

pub(super) fn rows(
    columns: &[Cells],
    range: Range<usize>,
) -> impl Iterator<Item = Result<Vec<String>, ArrowError>> {
    let mut buffer = String::new();
    range.map(move |index| {
        let cell =
            |column: &Cells| Ok(printable(column.text(index, &mut buffer)?.unwrap_or("NULL")));
        columns.iter().map(cell).collect()
    })
}

/// Escapes control characters, with which data could garble the table or steer the terminal.
fn printable(value: &str) -> String {
    let mut text = String::with_capacity(value.len());
    for character in value.chars() {
        if character.is_control() && character != '\n' {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

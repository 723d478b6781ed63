//! Reads a surveyed file's records as columns of its table.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::header::Header;
use super::records::{Dialect, Record, Records, Step};
use super::table::Cell;
use crate::text::column::{Column, misfit};
use crate::text::window::{Fault, Window};
use crate::text::{Gatherer, Options};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::text) struct Reader {
    dialect: Dialect,
    width: usize,
    is_padded: bool,
    quotes_all: bool,
    options: Arc<Options>,
    /// One for each of the table's columns.
    cells: Vec<Cell>,
}

impl Reader {
    pub(super) fn new(header: &Header, options: &Arc<Options>, cells: Vec<Cell>) -> Self {
        let Header { dialect, is_padded, quotes_all, .. } = *header;
        let (width, options) = (header.names.len(), Arc::clone(options));
        Self { dialect, width, is_padded, quotes_all, options, cells }
    }

    pub fn gatherer(&self, columns: &[usize], schema: &Schema) -> impl Gatherer + use<> {
        let cells = columns.iter().map(|&column| self.cells[column]).collect();
        let reader = Self { cells, ..self.clone() };
        let columns = schema.fields().iter().map(Column::new).collect();
        Reading { records: Records::new(self.dialect), reader, columns }
    }

    /// Whether a record is no row. One with nothing in it is a row only where such rows are kept, or
    /// if it is marked as one, by `""` in a file that does not quote everything.
    #[inline]
    pub(super) fn skips(&self, record: &Record) -> bool {
        let is_marked = || !self.quotes_all && (0..self.width).any(|at| record.is_quoted(at));
        let is_kept = self.options.keep_empty_rows == Some(true);
        record.is_blank()
            && (record.width() != self.width || !(self.width == 1 || is_kept || is_marked()))
    }

    #[inline]
    pub(super) fn check_width(&self, record: &Record) -> Result<(), Fault> {
        let (width, own) = (self.width, record.width());
        if own == width || (own < width && self.options.truncated_rows) {
            return Ok(());
        }
        let cause = format!(
            "the first row has {width} fields, but this one {own}. Check the options 'delimiter', \
             'skip_rows' and 'truncated_rows'"
        );
        Err(Fault::bad_record(record.line, cause))
    }

    /// Fails unless each value of a record is one of its column's type.
    pub(super) fn check(&self, record: &Record, schema: &Schema) -> Result<(), Fault> {
        for (cell, field) in self.cells.iter().zip(schema.fields()) {
            let mut column = Column::new(field);
            self.push(record, *cell, &mut column)?;
            column.finish()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&self, record: &Record, cell: Cell, column: &mut Column) -> Result<(), Fault> {
        let Some((index, spelling)) = cell else { return column.push(None, record.line) };
        let (written, is_text) = (record.field(index), column.field.data_type().is_string());
        let value = match is_text {
            true if self.is_padded && !record.is_quoted(index) => {
                written.strip_prefix(' ').unwrap_or(written)
            }
            true => written,
            false => written.trim_ascii(),
        };
        let is_quoted_text = || is_text && !self.quotes_all && record.is_quoted(index);
        if value.is_empty() {
            // Quotes that only start a row with nothing else in it mark it as a row of nulls.
            let is_mark = || record.is_blank() && !(1..self.width).any(|at| record.is_quoted(at));
            let is_empty_text = is_quoted_text() && !is_mark();
            column.push(is_empty_text.then_some(""), record.line)
        } else if self.options.null_value.as_deref() == Some(value) && !is_quoted_text() {
            column.push(None, record.line)
        } else if spelling.is_standard() {
            column.push(Some(value), record.line)
        } else {
            let standard = spelling.standardize(value, &self.options);
            let standard = standard.ok_or_else(|| misfit(record.line, value, &column.field))?;
            column.push(Some(&standard), record.line)
        }
    }
}

struct Reading {
    records: Records,
    /// With the cells of the wanted columns only.
    reader: Reader,
    columns: Vec<Column>,
}

impl Gatherer for Reading {
    fn add(&mut self, window: &mut Window) -> Result<bool, Fault> {
        loop {
            match self.records.next(window)? {
                Step::Record(record) if !self.reader.skips(&record) => {
                    self.reader.check_width(&record)?;
                    for (cell, column) in self.reader.cells.iter().zip(&mut self.columns) {
                        self.reader.push(&record, *cell, column)?;
                    }
                    return Ok(true);
                }
                Step::End => return Ok(false),
                _ => {}
            }
        }
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        self.columns.iter_mut().map(Column::finish).collect()
    }
}

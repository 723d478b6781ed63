//! A table that fits a terminal: the first and last rows, and as much of each as there is room for.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::table::{self, Table};
use super::{Cells, Layout};

const ROWS_AT_EACH_END: usize = 20;
/// So few rows, such as a plan's, are wrapped and not cut.
const ROWS_TO_WRAP: usize = 4;
const NARROWEST_CUT: usize = 12;
/// The characters between two cells.
const BORDER: usize = 3;

pub struct Fitted {
    schema: Schema,
    width: usize,
    first: Vec<Vec<String>>,
    last: VecDeque<Vec<String>>,
    rows: usize,
}

impl Fitted {
    pub fn new(schema: &Schema, width: usize) -> Self {
        Self { schema: schema.clone(), width, first: Vec::new(), last: VecDeque::new(), rows: 0 }
    }

    /// The widths of the columns that there is room for. The widest give way first.
    fn widths(&self, rows: &[Vec<String>]) -> Vec<usize> {
        let lines = |at: usize| rows.iter().flat_map(move |row| row[at].lines());
        let widest = |at: usize| lines(at).map(str::width).fold(1, usize::max);
        let mut widths = Vec::from_iter((0..rows[0].len()).map(widest));
        let fits = |widths: &[usize], most: usize| {
            widths.iter().map(|width| most.min(*width) + BORDER).sum::<usize>() < self.width
        };
        while widths.len() > 1 && !fits(&widths, NARROWEST_CUT) {
            widths.pop();
        }
        let most = (2..self.width).rfind(|&most| fits(&widths, most)).unwrap_or(2);
        widths.into_iter().map(|width| width.min(most)).collect()
    }
}

impl Layout for Fitted {
    fn batch(&mut self, batch: &RecordBatch, _: &mut Vec<u8>) -> Result<(), ArrowError> {
        let (columns, count) = (Cells::of(batch)?, batch.num_rows());
        let first = (ROWS_AT_EACH_END - self.first.len()).min(count);
        for row in table::rows(&columns, 0..first) {
            self.first.push(row?);
        }
        for row in table::rows(&columns, count.saturating_sub(ROWS_AT_EACH_END).max(first)..count) {
            self.last.push_back(row?);
        }
        self.last.drain(..self.last.len().saturating_sub(ROWS_AT_EACH_END));
        self.rows += count;
        Ok(())
    }

    fn finish(&mut self, text: &mut Vec<u8>) {
        let (columns, shown) = (self.schema.fields().len(), self.first.len() + self.last.len());
        let mut rows = vec![table::header(&self.schema)];
        rows.append(&mut self.first);
        rows.extend((shown < self.rows).then(|| vec!["…".into(); columns]));
        rows.extend(self.last.drain(..));
        let widths = self.widths(&rows);
        for row in &mut rows {
            let cells = row.iter().zip(&widths);
            *row =
                cells.map(|(cell, &width)| fit(cell, width, self.rows <= ROWS_TO_WRAP)).collect();
        }
        Table::of(&self.schema, rows).finish(text);
        let mut counts =
            vec![format!("{} {}", self.rows, if self.rows == 1 { "row" } else { "rows" })];
        if shown < self.rows {
            counts.push(format!("{shown} shown"));
        }
        if widths.len() < columns {
            counts.push(format!("the first {} of {columns} columns", widths.len()));
        }
        text.extend_from_slice((counts.join(", ") + "\n").as_bytes());
    }
}

fn fit(cell: &str, width: usize, wraps: bool) -> String {
    if !wraps && !cell.contains('\n') && cell.width() <= width {
        return cell.into();
    }
    let room = if wraps { width } else { width - 1 };
    let (mut fitted, mut used) = (String::new(), 0);
    for character in cell.chars() {
        let needed = character.width().unwrap_or(0);
        if character == '\n' || used + needed > room {
            if !wraps {
                break;
            }
            fitted.push('\n');
            used = 0;
        }
        if character != '\n' {
            fitted.push(character);
            used += needed;
        }
    }
    if wraps { fitted } else { fitted + "…" }
}

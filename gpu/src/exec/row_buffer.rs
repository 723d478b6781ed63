//! Gathers rows into one batch, and knows when they have used up an operator's share of memory.

use std::sync::Arc;

use super::key_filter::KeyFilter;
use super::{Pipeline, Runner};
use crate::codegen::value::Value;
use crate::column::{Batch, Column, MAX_BATCH_ROWS};
use crate::error::Result;
use crate::ir::{Plan, Type};
use crate::runtime::Buffer;

pub(super) struct RowBuffer<'a> {
    runner: &'a Runner<'a>,
    types: &'a [Type],
    limit: usize,
    /// What the operator will need for each row, beside the row.
    row_overhead: usize,
    pieces: Vec<Batch>,
    rows: usize,
    bytes: usize,
    /// Whether the pieces refer to more than one heap in some column. They are compacted then, so
    /// that they do not hold on to the heaps of all the batches that were scanned.
    compacting: bool,
}

fn heap_id(column: &Column) -> Option<usize> {
    column.heap().map(Buffer::id)
}

impl<'a> RowBuffer<'a> {
    pub fn new(runner: &'a Runner<'a>, types: &'a [Type], row_overhead: usize) -> Self {
        let limit = runner.share() as usize;
        Self {
            runner,
            types,
            limit,
            row_overhead,
            pieces: Vec::new(),
            rows: 0,
            bytes: 0,
            compacting: false,
        }
    }

    /// Adds the rows. Whenever that fills the buffer, `when_full` must make room or return `false`.
    pub fn add(
        &mut self,
        pipeline: &Pipeline,
        when_full: &mut dyn FnMut(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let piece_rows = self.limit / (pipeline.row_bytes() + self.row_overhead).max(1);
        self.runner.collect(pipeline, piece_rows.clamp(1, MAX_BATCH_ROWS), &mut |piece| {
            if !self.is_empty() && !self.has_room_for(&piece) && !when_full(self)? {
                return Ok(false);
            }
            if self.rows + piece.rows > MAX_BATCH_ROWS {
                return Err(self.runner.does_not_fit());
            }
            self.push(piece)?;
            Ok(true)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_half_full(&self) -> bool {
        self.bytes > self.limit / 2 || self.rows > MAX_BATCH_ROWS / 2
    }

    fn has_room_for(&self, piece: &Batch) -> bool {
        self.bytes + self.bytes_of(piece) <= self.limit && self.rows + piece.rows <= MAX_BATCH_ROWS
    }

    fn bytes_of(&self, piece: &Batch) -> usize {
        let widths =
            piece.columns.iter().map(|c| c.encoding.width() + usize::from(c.nulls.is_some()));
        piece.rows * (widths.sum::<usize>() + self.row_overhead)
    }

    pub fn push(&mut self, mut piece: Batch) -> Result<()> {
        let has_other_heaps = |first: &Batch| {
            !first.columns.iter().map(heap_id).eq(piece.columns.iter().map(heap_id))
        };
        if !self.compacting && self.pieces.first().is_some_and(has_other_heaps) {
            self.compacting = true;
            (self.rows, self.bytes) = (0, 0);
            for earlier in std::mem::take(&mut self.pieces) {
                self.push(earlier)?;
            }
        }
        if self.compacting {
            piece = self.runner.compact(piece)?;
            self.bytes +=
                piece.columns.iter().filter_map(Column::heap).map(Buffer::len).sum::<usize>();
        }
        self.rows += piece.rows;
        self.bytes += self.bytes_of(&piece);
        self.pieces.push(piece);
        Ok(())
    }

    /// Empties the buffer into one batch, in the order in which the rows came.
    pub fn take(&mut self) -> Result<Batch> {
        (self.rows, self.bytes, self.compacting) = (0, 0, false);
        if self.pieces.is_empty() {
            let empty =
                |&data_type| self.runner.alloc_column(&Value::null(data_type).encoding, false, 0);
            return Ok(Batch {
                rows: 0,
                columns: self.types.iter().map(empty).collect::<Result<_>>()?,
            });
        }
        self.runner.concat(std::mem::take(&mut self.pieces))
    }
}

impl Runner<'_> {
    /// All rows of a plan as one batch, unless they take more than a share of memory.
    pub fn materialize(&self, plan: &Arc<Plan>, filters: Vec<KeyFilter>) -> Result<Option<Batch>> {
        let mut buffer = RowBuffer::new(self, &plan.types, 0);
        let fits = self.stream(plan, filters, &mut |rows| buffer.add(&rows, &mut |_| Ok(false)))?;
        fits.then(|| buffer.take()).transpose()
    }
}

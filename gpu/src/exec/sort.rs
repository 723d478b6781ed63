//! Sorts, and top-k. Rows that do not fit are sorted one range of keys at a time.

use super::order::order_bytes_per_row;
use super::row_buffer::RowBuffer;
use super::sort_ranges::KeyRange;
use super::{Consumer, Pipeline, Runner};
use crate::codegen::value::Value;
use crate::column::Batch;
use crate::error::Result;
use crate::ir::{Sort, SortKey};

impl Runner<'_> {
    pub fn sort(&self, sort: &Sort, consume: Consumer) -> Result<bool> {
        let limit = sort.limit.unwrap_or(usize::MAX);
        let mut pending = Vec::from_iter((limit > 0).then(KeyRange::default));
        while let Some(range) = pending.pop() {
            let mut buffer =
                RowBuffer::new(self, &sort.input.types, order_bytes_per_row(sort.keys.len()));
            let mut keep_the_best = |buffer: &mut RowBuffer| {
                if limit > buffer.rows() / 2 {
                    return Ok(false);
                }
                let best = self.sorted(buffer.take()?, &sort.keys, limit)?;
                buffer.push(self.compact(best)?).map(|()| true)
            };
            let ended = self.stream(&sort.input, Vec::new(), &mut |mut rows| {
                self.restrict_to_range(&mut rows, &sort.keys, &range)?;
                match range.is_one_key() {
                    true => consume(rows),
                    false => buffer.add(&rows, &mut keep_the_best),
                }
            })?;
            let more = if range.is_one_key() {
                ended
            } else if ended {
                buffer.is_empty() || consume(self.in_order(buffer.take()?, &sort.keys, limit)?)?
            } else {
                let fitting = buffer.rows();
                drop(buffer);
                pending.extend(self.split_range(sort, range, fitting)?.into_iter().rev());
                true
            };
            if !more {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Many rows are fetched only as they are needed, so that they are not held twice.
    fn in_order(&self, batch: Batch, keys: &[SortKey], limit: usize) -> Result<Pipeline> {
        let rows = batch.rows.min(limit);
        if rows < self.profile().many_rows {
            return Ok(Pipeline::over(&self.sorted(batch, keys, limit)?));
        }
        let row = Value::row().listed_in(&self.order(&batch, keys, limit)?);
        let columns = batch.columns.iter().map(|column| Value::gather(column, &row));
        Ok(Pipeline::new(rows, columns.collect()))
    }

    pub fn sorted(&self, batch: Batch, keys: &[SortKey], limit: usize) -> Result<Batch> {
        if batch.rows <= 1 {
            return Ok(batch);
        }
        let (order, rows) = (self.order(&batch, keys, limit)?, batch.rows.min(limit));
        let columns = batch.columns.into_iter().map(|column| self.gather(&column, &order, rows));
        Ok(Batch { rows, columns: columns.collect::<Result<_>>()? })
    }
}

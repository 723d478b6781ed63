//! Divides a sort among tasks.
//!
//! Each task of one stage keeps a sorted run, with the first key of every chunk as a sample. Each
//! task of the next reads all the samples, so all arrive at the same bounds, and merges the chunks of
//! its own range.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::row::{OwnedRow, RowConverter, Rows, SortField};
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use pelton_base::Error;

/// Sort keys as bytes that compare in their order.
pub(super) struct Keys {
    order: LexOrdering,
    converter: RowConverter,
}

impl Keys {
    pub fn new(order: &LexOrdering, schema: &Schema) -> Result<Self> {
        let fields = order
            .iter()
            .map(|key| Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options)));
        let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
        Ok(Self { order: order.clone(), converter })
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns = self.order.iter().map(|key| Ok(key.evaluate_to_sort_column(batch)?.values));
        Ok(self.converter.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?)
    }
}

/// Takes the samples of one run.
pub(super) struct Sampler {
    keys: Keys,
    last: Option<OwnedRow>,
}

impl Sampler {
    pub fn new(order: &LexOrdering, schema: &Schema) -> Result<Self> {
        Ok(Self { keys: Keys::new(order, schema)?, last: None })
    }

    /// That of the next chunk, which has rows. It fails if one is out of order, since no range
    /// might find it.
    pub fn sample(&mut self, chunk: &RecordBatch) -> Result<Bytes> {
        let keys = self.keys.of(chunk)?;
        if !self.last.iter().map(OwnedRow::row).chain(&keys).is_sorted() {
            let cause = "rows are not in the order that was expected of them. Check that each \
                         file of a table declared WITH ORDER is sorted so";
            return Err(Error::input(cause).into_engine());
        }
        self.last = keys.iter().next_back().map(|key| key.owned());
        Ok(Bytes::copy_from_slice(keys.row(0).data()))
    }
}

/// Whether every task finds the same key for a row.
pub fn can_divide_by(order: &LexOrdering, schema: &Schema) -> bool {
    !order.iter().any(|key| is_volatile(&key.expr)) && Keys::new(order, schema).is_ok()
}

/// The keys from `start` up to, but not with, `end`. `None` comes after every key.
#[derive(Clone, Debug)]
pub(super) struct KeyRange {
    start: Option<Bytes>,
    end: Option<Bytes>,
}

impl KeyRange {
    /// These of as many ranges as there are runs, with about the same number of samples in each.
    pub fn of(samples: &[Vec<Bytes>], ranges: Range<usize>) -> Self {
        let mut all: Vec<_> = samples.iter().flatten().collect();
        all.sort_unstable();
        let bound = |at: usize| all.get(at * all.len() / samples.len()).map(|&key| key.clone());
        Self { start: bound(ranges.start), end: bound(ranges.end) }
    }

    /// Where the range starts and ends among sorted keys.
    fn within(&self, keys: &[impl AsRef<[u8]>]) -> Range<usize> {
        let position = |bound: &Option<Bytes>| match bound {
            Some(bound) => keys.partition_point(|key| key.as_ref() < bound.as_ref()),
            None => keys.len(),
        };
        position(&self.start)..position(&self.end)
    }

    /// The chunks of a run that can hold some of its keys. Only the first and last hold others.
    pub fn chunks(&self, samples: &[Bytes]) -> Range<usize> {
        let starting_inside = self.within(samples);
        starting_inside.start.saturating_sub(1)..starting_inside.end
    }

    pub fn trim(&self, chunk: &RecordBatch, keys: &Keys) -> Result<RecordBatch> {
        let rows = self.within(&Vec::from_iter(&keys.of(chunk)?));
        Ok(chunk.slice(rows.start, rows.len()))
    }
}

//! Cuts a sort that does not fit into ranges of keys, by a sample. Each range reads the input again.

use super::row_buffer::RowBuffer;
use super::{Pipeline, Runner};
use crate::codegen::value::{Value, hash};
use crate::column::Batch;
use crate::error::Result;
use crate::ir::{Comparison, Sort, SortKey};

/// Of as many rows as fit, so many are sampled. A range gets fewer, since a sample errs.
const SAMPLED: usize = 1024;
const RANGE_PERCENT: usize = 80;

/// A place among the sorted rows: just before or after all that have the keys of a sampled one.
#[derive(Clone)]
struct Cut {
    sample: Batch,
    row: usize,
    is_after: bool,
}

/// The rows between two cuts. By default it has all.
#[derive(Clone, Default)]
pub(super) struct KeyRange {
    ends: [Option<Cut>; 2],
    is_one_key: bool,
}

impl KeyRange {
    /// Whether all its rows tie, so that they need no sort however many they are.
    pub fn is_one_key(&self) -> bool {
        self.is_one_key
    }
}

impl Runner<'_> {
    pub fn restrict_to_range(
        &self,
        rows: &mut Pipeline,
        keys: &[SortKey],
        range: &KeyRange,
    ) -> Result<()> {
        for (cut, is_end) in range.ends.iter().zip([false, true]) {
            let Some(cut) = cut else { continue };
            let is_before = self.is_before(&rows.columns, keys, cut)?;
            rows.filter(if is_end { is_before } else { is_before.not() });
        }
        Ok(())
    }

    fn is_before(&self, columns: &[Value], keys: &[SortKey], cut: &Cut) -> Result<Value> {
        let mut is_before = Value::argument(cut.is_after.into());
        for (key, sampled) in keys.iter().zip(&cut.sample.columns).rev() {
            let own = self.decoded(&columns[key.column])?;
            let other =
                self.decoded(&Value::gather(sampled, &Value::position_argument(cut.row)))?;
            let first = if key.descending { Comparison::Greater } else { Comparison::Less };
            let by_null = if key.nulls_first { own.is_null() } else { other.is_null() };
            let precedes = own.compare(first, &other).or_zero().or(&by_null);
            is_before = own.same(&other).choose(&is_before, &precedes);
        }
        Ok(is_before)
    }

    /// The parts of a range of which only `fitting` rows fit, in order.
    pub fn split_range(
        &self,
        sort: &Sort,
        range: KeyRange,
        fitting: usize,
    ) -> Result<Vec<KeyRange>> {
        if !sort.input.is_repeatable() {
            return Err(self.does_not_fit());
        }
        let stride = fitting.div_ceil(SAMPLED).max(1).next_power_of_two();
        let sample = self.sample(sort, &range, stride)?;
        let cut = |row, is_after| Some(Cut { sample: sample.clone(), row, is_after });
        let [from, to] = range.ends;
        if from.is_some() || to.is_some() {
            // The sample has misled before, or one key has many rows. This always gets further.
            let [before, after] = [false, true].map(|is_after| cut(sample.rows / 2, is_after));
            let parts = [[from, before.clone()], [before, after.clone()], [after, to]];
            let ranges = parts.into_iter().zip([false, true, false]);
            return Ok(ranges.map(|(ends, is_one_key)| KeyRange { ends, is_one_key }).collect());
        }
        let parts = (sample.rows * stride).div_ceil((fitting * RANGE_PERCENT / 100).max(1)).max(2);
        let end = |part: usize| {
            cut(part * sample.rows / parts, false).filter(|_| (1..parts).contains(&part))
        };
        let range = |part| KeyRange { ends: [end(part), end(part + 1)], is_one_key: false };
        Ok((0..parts).map(range).collect())
    }

    /// The sorted keys of about one row in `stride`, and of at least one.
    fn sample(&self, sort: &Sort, range: &KeyRange, stride: usize) -> Result<Batch> {
        let types = Vec::from_iter(sort.keys.iter().map(|key| sort.input.types[key.column]));
        let mut buffer = RowBuffer::new(self, &types, 0);
        let fits = self.stream(&sort.input, Vec::new(), &mut |mut rows| {
            self.restrict_to_range(&mut rows, &sort.keys, range)?;
            rows.filter(hash(&[Value::row()]).is_in_partition(0, stride as u64));
            rows.columns = sort.keys.iter().map(|key| rows.columns[key.column].clone()).collect();
            buffer.add(&rows, &mut |_| Ok(false))
        })?;
        if !fits || buffer.is_empty() {
            return Err(self.does_not_fit());
        }
        let keys = sort.keys.iter().zip(0..).map(|(key, column)| SortKey { column, ..*key });
        self.compact(self.sorted(buffer.take()?, &Vec::from_iter(keys), usize::MAX)?)
    }
}

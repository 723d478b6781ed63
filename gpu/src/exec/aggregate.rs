//! Aggregation. Pipelines go into one table of groups for as long as they fit its layout. If several
//! tables come about, their groups are piled up and merged; if the groups do not fit, the input is
//! partitioned.

use super::group_table::{GroupTable, Grouping};
use super::key_filter::KeyFilter;
use super::partition::Outcome;
use super::row_buffer::RowBuffer;
use super::{Consumer, Pipeline, Runner};
use crate::codegen::value::Value;
use crate::error::Result;
use crate::ir::{Aggregate, Measure, Reducer, Type};

struct Groups<'a> {
    runner: &'a Runner<'a>,
    grouping: Grouping<'a>,
    /// How the groups of several tables are combined.
    merging: Grouping<'a>,
    current: Option<GroupTable<'a>>,
    earlier: RowBuffer<'a>,
}

/// About the bytes that hashing takes for each row.
fn table_bytes_per_row(grouping: Grouping) -> usize {
    24 + 16 * grouping.measures.len()
}

impl Groups<'_> {
    /// Returns `false` if there are too many groups.
    fn add(&mut self, rows: &Pipeline) -> Result<bool> {
        let (runner, grouping) = (self.runner, self.grouping);
        if rows.rows.is_empty()
            || self.current.as_mut().map_or(Ok(false), |table| table.try_add(rows))?
        {
            return Ok(true);
        }
        if !self.close_table()? {
            return Ok(false);
        }
        self.current = GroupTable::of_pipeline(runner, grouping, rows)?;
        if self.current.is_some() {
            return Ok(true);
        }
        let piece_rows = runner.rows_in_share(rows.row_bytes() + table_bytes_per_row(grouping));
        runner.collect(rows, piece_rows, &mut |batch| {
            let fits = self.close_table()?;
            self.current =
                fits.then(|| GroupTable::of_batch(runner, grouping, &batch)).transpose()?;
            Ok(fits)
        })
    }

    fn close_table(&mut self) -> Result<bool> {
        let Some(table) = self.current.take() else { return Ok(true) };
        let (runner, merging) = (self.runner, self.merging);
        self.earlier.add(&table.groups(), &mut |buffer| {
            let merged = GroupTable::of_batch(runner, merging, &buffer.take()?)?.groups();
            Ok(buffer.add(&merged, &mut |_| Ok(false))? && !buffer.is_half_full())
        })
    }

    fn finish(mut self, types: &[Type], consume: Consumer) -> Result<Outcome> {
        if !self.earlier.is_empty() {
            if !self.close_table()? {
                return Ok(Outcome::TooLarge);
            }
            self.current =
                Some(GroupTable::of_batch(self.runner, self.merging, &self.earlier.take()?)?);
        }
        let groups = match self.current {
            Some(table) => table.groups(),
            None if self.grouping.keys > 0 => return Ok(Outcome::Done(true)),
            None => {
                Pipeline::new(1, types.iter().map(|&data_type| Value::null(data_type)).collect())
            }
        };
        consume(with_counts_not_null(groups, self.grouping)).map(Outcome::Done)
    }
}

fn with_counts_not_null(mut groups: Pipeline, grouping: Grouping) -> Pipeline {
    for (value, measure) in groups.columns[grouping.keys..].iter_mut().zip(grouping.measures) {
        if measure.reducer == Reducer::Count {
            *value = value.or_zero();
        }
    }
    groups
}

impl Runner<'_> {
    pub fn aggregate(
        &self,
        aggregate: &Aggregate,
        types: &[Type],
        filters: Vec<KeyFilter>,
        consume: Consumer,
    ) -> Result<bool> {
        let Aggregate { input, keys, measures } = aggregate;
        let merged: Vec<Measure> = (measures.iter().zip(*keys..))
            .map(|(measure, column)| match measure.reducer {
                Reducer::Count => Measure { reducer: Reducer::Sum, column },
                reducer => Measure { reducer, column },
            })
            .collect();
        let (grouping, merging) =
            (Grouping { keys: *keys, measures }, Grouping { keys: *keys, measures: &merged });
        let key_columns: Vec<usize> = (0..*keys).collect();
        self.in_partitions(*keys > 0, &mut |partition| {
            let earlier = RowBuffer::new(self, types, table_bytes_per_row(merging));
            let mut groups = Groups { runner: self, grouping, merging, current: None, earlier };
            let fits = self.stream(input, filters.clone(), &mut |mut rows| {
                self.restrict(&mut rows, &key_columns, partition)?;
                groups.add(&rows)
            })?;
            if fits { groups.finish(types, consume) } else { Ok(Outcome::TooLarge) }
        })
    }
}

//! A task's part in the filtering of one stage by the join keys of another.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use futures::future::try_join_all;
use parking_lot::Mutex;
use pelton_base::machine::budget_of;
use pelton_cluster::protocol::{KeyFilter, KeyFilters, Source};
use pelton_cluster::shuffle::Inputs;
use pelton_plan::KeySet;

/// Keys take at most one part in so many of the budget.
const PARTS_OF_BUDGET: usize = 32;

pub(super) struct TaskKeys {
    /// The sets that could be had, each with the column that it tests.
    pub taken: Vec<(usize, Arc<KeySet>)>,
    given: Vec<usize>,
    most_bytes: usize,
    /// The values of each given column, and the bytes that may still be added.
    values: Mutex<Option<(Vec<Vec<ArrayRef>>, usize)>>,
}

impl TaskKeys {
    pub async fn fetch(
        filters: &KeyFilters,
        schema: &Schema,
        inputs: &Inputs,
        context: &TaskContext,
    ) -> Result<Self> {
        let is_key = |at: usize| {
            schema.fields().get(at).is_some_and(|own| KeySet::can_hold(own.data_type()))
        };
        if !filters.taken.iter().map(|own| own.column).chain(filters.given.clone()).all(is_key) {
            return internal_err!("a task is to filter by a column that is no key");
        }
        let (room, mut taken) = (budget_of(context.memory_pool()) / PARTS_OF_BUDGET, Vec::new());
        for filter in &filters.taken {
            taken
                .extend(keys_of(filter, inputs, room).await.map(|set| (filter.column, set.into())));
        }
        let values = Mutex::new(Some((vec![Vec::new(); filters.given.len()], room)));
        Ok(Self {
            taken,
            given: filters.given.clone(),
            most_bytes: filters.most_bytes.min(room),
            values,
        })
    }

    /// Drops the rows that no later join would keep, and notes the keys of the others.
    pub fn pass(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let batch =
            self.taken.iter().try_fold(batch, |rows, (column, keys)| keys.sift(&rows, *column))?;
        if !self.given.is_empty() {
            let mut values = self.values.lock();
            *values = values.take().and_then(|(mut columns, room)| {
                columns
                    .iter_mut()
                    .zip(&self.given)
                    .for_each(|(own, &at)| own.push(Arc::clone(batch.column(at))));
                Some((
                    columns,
                    room.checked_sub(size_of::<i64>() * batch.num_rows() * self.given.len())?,
                ))
            });
        }
        Ok(batch)
    }

    pub fn samples(&self) -> Vec<Bytes> {
        let values = self.values.lock().take();
        let set = |at: usize| KeySet::of(&values.as_ref()?.0[at], self.most_bytes);
        (0..self.given.len())
            .map(|at| set(at).map(|own| own.to_bytes()).unwrap_or_default().into())
            .collect()
    }
}

/// The join still decides, so a set that is lost costs only time.
async fn keys_of(filter: &KeyFilter, inputs: &Inputs, most_bytes: usize) -> Option<KeySet> {
    let (_, sources) = inputs.stages.iter().find(|(stage, _)| *stage == filter.stage)?;
    let with_rows = sources.iter().filter(|source| source.run != Source::NO_ROWS);
    let samples =
        try_join_all(with_rows.map(|source| inputs.fetcher.samples(source))).await.ok()?;
    let sets = samples.iter().map(|all| all.get(filter.sample).map(|own| &own[..]));
    KeySet::union(&sets.collect::<Option<Vec<_>>>()?, most_bytes)
}

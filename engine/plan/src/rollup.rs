//! Makes the groups of each grouping set from those of a finer one, which are fewer than the rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use pelton_base::batch_of;

/// A partial aggregate of grouping sets. Each of its rows has all keys, its set's number, and states.
pub(crate) struct Rollup {
    schema: SchemaRef,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    /// For each set, which keys it leaves out. The finer ones come first.
    sets: Vec<Vec<bool>>,
}

/// Groups with the keys of one set. The other keys are missing.
#[derive(Clone)]
struct Groups {
    keys: Vec<Option<ArrayRef>>,
    states: Vec<ArrayRef>,
    count: usize,
}

impl Rollup {
    /// `None` if a set is repeated, or a call has no state of a fixed kind for each group.
    pub fn of(aggregate: &AggregateExec) -> Option<Self> {
        let (mut sets, calls) =
            (aggregate.group_expr().groups().to_vec(), aggregate.aggr_expr().to_vec());
        sets.sort_by_key(|set| {
            (set.iter().filter(|is_left_out| **is_left_out).count(), set.clone())
        });
        let suits = sets.is_sorted_by(|a, b| a != b)
            && (1..64).contains(&aggregate.group_expr().expr().len())
            && calls
                .iter()
                .all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
        suits.then(|| Self { schema: aggregate.schema(), calls, sets })
    }

    /// The rows of all sets. Those of `finest` have all keys, and then the states.
    pub async fn expand(
        &self,
        finest: Vec<RecordBatch>,
        batch_rows: usize,
    ) -> Result<Vec<RecordBatch>> {
        let width = self.sets[0].len();
        let groups_of = |batch: RecordBatch| {
            let (keys, states) = batch.columns().split_at(width);
            Groups {
                keys: keys.iter().cloned().map(Some).collect(),
                states: states.into(),
                count: batch.num_rows(),
            }
        };
        let (all_keys, mut output) = (vec![false; width], Vec::new());
        let mut known = vec![(&all_keys, Vec::from_iter(finest.into_iter().map(groups_of)))];
        for set in &self.sets {
            let finer = known
                .iter()
                .filter(|(own, _)| own.iter().zip(set).all(|(own, wanted)| !own || *wanted));
            let (_, finer) = finer
                .min_by_key(|(_, parts)| parts.iter().map(|own| own.count).sum::<usize>())
                .expect("the finest set has every key");
            let parts = if *set == all_keys {
                finer.clone()
            } else {
                self.merge(finer, set, batch_rows).await?
            };
            for part in &parts {
                output.push(self.rows_of(part, set)?);
            }
            known.push((set, parts));
        }
        Ok(output)
    }

    async fn merge(
        &self,
        finer: &[Groups],
        set: &[bool],
        batch_rows: usize,
    ) -> Result<Vec<Groups>> {
        let kept = Vec::from_iter((0..set.len()).filter(|&key| !set[key]));
        let fields = Vec::from_iter(kept.iter().map(|&key| self.schema.field(key).clone()));
        let mut table = (!kept.is_empty())
            .then(|| new_group_values(Schema::new(fields).into(), &GroupOrdering::None))
            .transpose()?;
        let calls = self
            .calls
            .iter()
            .map(|call| Ok((call.create_groups_accumulator()?, call.state_fields()?.len())));
        let (mut calls, mut numbers, mut count) =
            (calls.collect::<Result<Vec<_>>>()?, Vec::new(), 1);
        for part in finer {
            numbers.resize(part.count, 0);
            if let Some(table) = &mut table {
                table.intern(
                    &Vec::from_iter(kept.iter().filter_map(|&key| part.keys[key].clone())),
                    &mut numbers,
                )?;
                count = table.len();
            }
            let mut states = &part.states[..];
            for (accumulator, width) in &mut calls {
                accumulator.merge_batch(&states[..*width], &numbers, count)?;
                states = &states[*width..];
            }
            tokio::task::coop::consume_budget().await;
        }
        let mut keys = vec![None; set.len()];
        let values = table.map(|mut table| table.emit(EmitTo::All)).transpose()?;
        kept.iter()
            .zip(values.into_iter().flatten())
            .for_each(|(&key, values)| keys[key] = Some(values));
        let states = calls
            .iter_mut()
            .map(|(accumulator, _)| accumulator.state(EmitTo::All))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let part = |start: usize| {
            let count = batch_rows.min(count - start);
            let slice = |own: &ArrayRef| own.slice(start, count);
            Groups {
                keys: keys.iter().map(|own| own.as_ref().map(slice)).collect(),
                states: states.iter().map(slice).collect(),
                count,
            }
        };
        Ok((0..count).step_by(batch_rows).map(part).collect())
    }

    fn rows_of(&self, groups: &Groups, set: &[bool]) -> Result<RecordBatch> {
        let (fields, rows) = (self.schema.fields(), groups.count);
        let keys = groups.keys.iter().zip(fields).map(|(own, field)| {
            own.clone().unwrap_or_else(|| new_null_array(field.data_type(), rows))
        });
        let number = set.iter().fold(0, |bits, &is_left_out| bits << 1 | u64::from(is_left_out));
        let number = ScalarValue::from(number)
            .cast_to(fields[set.len()].data_type())?
            .to_array_of_size(rows)?;
        Ok(batch_of(
            &self.schema,
            keys.chain([number]).chain(groups.states.iter().cloned()).collect(),
            rows,
        )?)
    }
}

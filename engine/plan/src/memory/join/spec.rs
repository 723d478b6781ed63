//! What a join computes, whichever of DataFusion's operators was planned for it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, HashJoinExecBuilder, JoinOn, NestedLoopJoinExec, PartitionMode,
};
use futures::StreamExt;
use pelton_base::batch_of;
use pelton_base::plans::PhysicalPlan;
use pelton_base::preemption::Preemption;

use crate::memory::feed::{Batches, Feed, batches};

/// The build side is the left one.
#[derive(Clone)]
pub(super) struct Spec {
    pub kind: JoinType,
    pub keys: JoinOn,
    pub nulls: NullEquality,
    /// `NOT IN`, where a null may equal anything.
    pub is_null_aware: bool,
    /// Every partition probes the same rows.
    pub shares_build: bool,
    filter: Option<JoinFilter>,
    projection: Option<Arc<[usize]>>,
}

impl Spec {
    pub fn of(operator: &PhysicalPlan) -> Option<Self> {
        let cross = Self {
            kind: JoinType::Inner,
            keys: Vec::new(),
            nulls: NullEquality::NullEqualsNothing,
            is_null_aware: false,
            shares_build: true,
            filter: None,
            projection: None,
        };
        if let Some(join) = operator.downcast_ref::<HashJoinExec>() {
            Some(Self {
                kind: join.join_type,
                keys: join.on.clone(),
                nulls: join.null_equality,
                is_null_aware: join.null_aware,
                shares_build: join.mode == PartitionMode::CollectLeft,
                filter: join.filter.clone(),
                projection: join.projection.clone(),
            })
        } else if let Some(join) = operator.downcast_ref::<NestedLoopJoinExec>() {
            let (filter, projection) = (join.filter().cloned(), join.projection().clone());
            Some(Self { kind: *join.join_type(), filter, projection, ..cross })
        } else {
            operator.is::<CrossJoinExec>().then_some(cross)
        }
    }

    /// Whether the output tells which rows of the build side have a match.
    pub fn reports_on_build(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    /// A join can test pairs for minutes without reading or giving a row. Its filter is the only
    /// code of ours that it then calls.
    pub fn preempted_by(self, preemption: &Preemption) -> Self {
        let filter = self.filter.as_ref().map(|filter| {
            let test = preemption.before(Arc::clone(filter.expression()));
            JoinFilter::new(test, filter.column_indices().into(), Arc::clone(filter.schema()))
        });
        Self { filter, ..self }
    }

    /// The planned operator, with this filter in place of its own.
    pub fn with_own_filter(&self, operator: PhysicalPlan) -> Result<PhysicalPlan> {
        let filter = self.filter.clone();
        if filter.is_none() {
            Ok(operator)
        } else if let Some(join) = operator.downcast_ref::<HashJoinExec>() {
            join.builder().with_filter(filter).build_exec()
        } else {
            let [build, probe] = [0, 1].map(|side| Arc::clone(operator.children()[side]));
            let projection = self.projection.as_deref().map(Vec::from);
            Ok(Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, projection)?))
        }
    }

    pub fn with_kind(&self, kind: JoinType) -> Self {
        Self { kind, ..self.clone() }
    }

    /// The same matches, with the sides exchanged.
    pub fn swapped(&self) -> Self {
        Self {
            kind: self.kind.swap(),
            keys: self.keys.iter().cloned().map(|(left, right)| (right, left)).collect(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            ..self.clone()
        }
    }

    /// Joins in memory, and gives every column. It is not aware of nulls.
    pub fn run(
        &self,
        build: Batches,
        probe: Batches,
        context: Arc<TaskContext>,
    ) -> Result<Batches> {
        let (build, probe, filter) = (Feed::of(build), Feed::of(probe), self.filter.clone());
        if self.keys.is_empty() {
            let join = NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, None)?;
            return join.execute(0, context);
        }
        HashJoinExecBuilder::new(build, probe, self.keys.clone(), self.kind)
            .with_filter(filter)
            .with_null_equality(self.nulls)
            .with_partition_mode(PartitionMode::CollectLeft)
            .build()?
            .execute(0, context)
    }

    /// Turns rows with every column into those of the planned operator.
    pub fn project(&self, rows: Batches, schema: SchemaRef) -> Batches {
        let kept = self.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
        let output = Arc::clone(&schema);
        let rows = rows.map(move |batch| {
            let batch = batch?;
            let columns = kept.iter().map(|&at| Arc::clone(batch.column(at))).collect();
            Ok(batch_of(&output, columns, batch.num_rows())?)
        });
        batches(schema, rows)
    }
}

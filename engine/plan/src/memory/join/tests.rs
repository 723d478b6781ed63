//! Every kind of join, in every mode, against DataFusion's operator with no budget. SQL cannot
//! ask for each of them, since the planner chooses the sides.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::array_value_to_string;
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, collect_partitioned};
use datafusion::prelude::SessionConfig;
use pelton_base::plans::PhysicalPlan;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::memory::{Guard, with_budget, with_scratch};

const KINDS: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};
const BATCH_ROWS: usize = 16;
const PARTITIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Shared,
    Partitioned,
    NestedLoop,
}

#[derive(Clone, Copy, Debug)]
struct Side {
    rows: i64,
    /// The shares of rows with the key 0, and with none.
    hot: f64,
    null: f64,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    kind: JoinType,
    method: Method,
    build: Side,
    probe: Side,
    nulls: NullEquality,
    is_null_aware: bool,
    is_filtered: bool,
    is_projected: bool,
    /// The probe side is sorted, so the output must be.
    is_ordered: bool,
    budget: usize,
}

fn column(name: &str, at: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(name, at))
}

type Row = Vec<String>;

fn cells(batches: &[RecordBatch]) -> Vec<Row> {
    let row = |batch: &RecordBatch, at| {
        batch.columns().iter().map(|column| array_value_to_string(column, at).unwrap()).collect()
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at))).collect()
}

impl Side {
    /// The columns are a key, the row's number, a value for the filter and a long string.
    fn table(self, dice: &mut StdRng, partitions: usize, is_ordered: bool) -> PhysicalPlan {
        let mut key = || {
            let key = if dice.random_bool(self.hot) { 0 } else { dice.random_range(0..800) };
            (!dice.random_bool(self.null)).then_some(key)
        };
        let keys: Int64Array = (0..self.rows).map(|_| key()).collect();
        let values: Int64Array = (0..self.rows).map(|_| dice.random_range(0..10)).collect();
        let texts = (0..self.rows).map(|row| format!("the text of row {row}"));
        let rows = RecordBatch::try_from_iter_with_nullable([
            ("key", Arc::new(keys) as ArrayRef, true),
            ("row", Arc::new(Int64Array::from_iter_values(0..self.rows)), false),
            ("value", Arc::new(values), false),
            ("text", Arc::new(StringViewArray::from_iter_values(texts)), false),
        ])
        .unwrap();
        let mut batches = vec![Vec::new(); partitions];
        for (turn, at) in (0..rows.num_rows()).step_by(BATCH_ROWS).enumerate() {
            batches[turn % partitions].push(rows.slice(at, BATCH_ROWS.min(rows.num_rows() - at)));
        }
        let order = is_ordered.then(|| [PhysicalSortExpr::new_default(column("row", 1))].into());
        let source = MemorySourceConfig::try_new(&batches, rows.schema(), None).unwrap();
        DataSourceExec::from_data_source(
            source.try_with_sort_information(order.into_iter().collect()).unwrap(),
        )
    }
}

impl Case {
    fn plan(&self) -> PhysicalPlan {
        let dice = &mut StdRng::seed_from_u64(self.seed);
        let mut build = self.build.table(dice, 1, false);
        let mut probe = self.probe.table(dice, PARTITIONS, self.is_ordered);
        let value = || Field::new("value", DataType::Int64, false);
        let filter = self.is_filtered.then(|| {
            JoinFilter::new(
                Arc::new(BinaryExpr::new(column("value", 0), Operator::Lt, column("value", 1))),
                JoinFilter::build_column_indices(vec![2], vec![2]),
                Arc::new(Schema::new(vec![value(), value()])),
            )
        });
        let width = build_join_schema(&build.schema(), &probe.schema(), &self.kind).0.fields.len();
        let projection = self.is_projected.then(|| vec![width - 1, 0]);
        let mode = match self.method {
            Method::NestedLoop => {
                let join =
                    NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, projection);
                return Arc::new(join.unwrap());
            }
            Method::Shared => PartitionMode::CollectLeft,
            Method::Partitioned => {
                for side in [&mut build, &mut probe] {
                    let by_key = Partitioning::Hash(vec![column("key", 0)], PARTITIONS);
                    *side = Arc::new(RepartitionExec::try_new(Arc::clone(side), by_key).unwrap());
                }
                PartitionMode::Partitioned
            }
        };
        HashJoinExecBuilder::new(
            build,
            probe,
            vec![(column("key", 0), column("key", 0))],
            self.kind,
        )
        .with_filter(filter)
        .with_projection(projection)
        .with_partition_mode(mode)
        .with_null_equality(self.nulls)
        .with_null_aware(self.is_null_aware)
        .build_exec()
        .unwrap()
    }

    /// The rows, with all that a later operator may rely on, and how many files were written.
    async fn run(&self, budget: Option<usize>) -> (Vec<Vec<Row>>, usize) {
        let runtime = with_scratch(&RuntimeEnv::default(), &std::env::temp_dir()).unwrap();
        let runtime = with_budget(&runtime, budget.unwrap_or(usize::MAX)).unwrap();
        let config = SessionConfig::new()
            .with_target_partitions(PARTITIONS)
            .with_batch_size(BATCH_ROWS)
            .with_sort_spill_reservation_bytes(0);
        let context = TaskContext::default().with_session_config(config).with_runtime(runtime);
        let guard = Guard::new(&context, Default::default(), Default::default());
        let plan = if budget.is_some() { guard.protect(self.plan()).unwrap() } else { self.plan() };
        let context = Arc::new(context);
        let partitions = collect_partitioned(Arc::clone(&plan), Arc::clone(&context)).await;

        let partitions = partitions.unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let mut rows: Vec<_> = partitions.iter().map(|batches| cells(batches)).collect();
        if super::Spec::of(&self.plan()).unwrap().reports_on_build() {
            rows = vec![rows.concat()];
        }
        let keeps_order = self.is_ordered && plan.maintains_input_order()[1];
        let probe_row = plan.schema().fields().iter().rposition(|field| field.name() == "row");
        for partition in &mut rows {
            // The matches of one row may come in any order.
            let may_swap =
                |a: &Row, b: &Row| !keeps_order || probe_row.is_some_and(|at| a[at] == b[at]);
            partition.chunk_by_mut(may_swap).for_each(<[_]>::sort);
        }
        let files = plan.metrics().unwrap().spill_count().unwrap_or(0);
        drop(plan);
        assert_eq!(context.memory_pool().reserved(), 0, "{self:?}");
        (rows, files)
    }

    /// Gives the number of files.
    async fn check(&self) -> usize {
        let (expected, _) = self.run(None).await;
        let (found, files) = self.run(Some(self.budget)).await;
        assert!(found == expected, "{self:?}");
        files
    }
}

fn plain(seed: u64, kind: JoinType, method: Method) -> Case {
    let side = Side { rows: 600, hot: 0.0, null: 0.05 };
    Case {
        seed,
        kind,
        method,
        build: side,
        probe: side,
        nulls: NullEquality::NullEqualsNothing,
        is_null_aware: false,
        is_filtered: false,
        is_projected: false,
        is_ordered: false,
        budget: 16 << 10,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_join_spills_and_gives_the_same_rows() {
    let dice = &mut StdRng::seed_from_u64(0);
    for kind in KINDS {
        for method in [Method::Shared, Method::Partitioned] {
            for (build_hot, probe_hot) in [(0.0, 0.0), (0.5, 0.01), (0.02, 0.5), (0.2, 0.1)] {
                let mut case = plain(dice.random(), kind, method);
                (case.build.hot, case.probe.hot) = (build_hot, probe_hot);
                case.is_filtered = dice.random();
                case.is_projected = dice.random();
                case.budget = 1 << dice.random_range(10..16);
                if dice.random_bool(0.3) {
                    case.nulls = NullEquality::NullEqualsNull;
                }
                assert!(case.check().await > 0, "{case:?}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_join_without_keys_spills() {
    for (seed, kind) in (0..).zip(KINDS) {
        for probe_rows in [0, 2, 60] {
            let mut case = Case { is_filtered: true, ..plain(seed, kind, Method::NestedLoop) };
            (case.build.rows, case.probe.rows) = (100, probe_rows);
            assert!(case.check().await > 0, "{case:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_that_fits_writes_nothing() {
    for (seed, kind) in (0..).zip(KINDS) {
        for method in [Method::Shared, Method::Partitioned] {
            let case = Case { budget: 8 << 20, ..plain(seed, kind, method) };
            assert_eq!(case.check().await, 0, "{case:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_order_of_the_probe_side_is_kept() {
    for (seed, kind) in (0..).zip(KINDS) {
        let mut case = Case { is_ordered: true, ..plain(seed, kind, Method::Shared) };
        (case.build.hot, case.probe.hot) = (0.2, 0.02);
        assert!(case.check().await > 0, "{case:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn not_in_minds_the_nulls_of_every_partition() {
    for (seed, (rows, null)) in (0..).zip([(0, 0.0), (1, 0.0), (1, 1.0), (600, 0.0), (600, 0.01)]) {
        let mut case = plain(seed, JoinType::LeftAnti, Method::Shared);
        (case.is_null_aware, case.probe) = (true, Side { rows, hot: 0.0, null });
        assert!(case.check().await > 0, "{case:?}");
    }
}

//! Sorts and grouped aggregates. DataFusion's write a sorted run when they are refused the memory
//! for a new batch, but fail when they are refused at any other moment, such as during the merge.
//! So each partition gets a pool that knows which moment it is.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::spill_file::TempFileFactory;
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};
use futures::{Stream, StreamExt, stream};
use pelton_base::plans::PhysicalPlan;

use super::Guard;
use super::budget::Claim;
use super::collecting::{COPIES, growing_state, keeps_views, viewed_bytes};
use super::compact::compact_for;
use super::feed::{Batches, Feed, batches, private_context};
use super::first_merge::{FirstMerge, MergeTurn};
use super::guarded::Remedy;

/// A merge holds this many batches of each run: two that are read ahead, one in use, and its keys.
const BATCHES_PER_RUN: usize = 4;
const FEWEST_RUNS: usize = 4;
const MOST_RUNS: usize = 128;
/// The rows of a batch, for an aggregate whose runs were too wide to be merged.
const FEW_GROUPS: usize = 16;

/// A partial aggregate whose keys rise gives out its groups at this size, and so stays in the processor's cache.
const CLUSTERED_BYTES: usize = 1 << 20;

pub(super) struct SortedRuns {
    /// Reads from the feed.
    operator: PhysicalPlan,
    feed: Arc<Feed>,
    growing_state: Option<DataType>,
    first_merge: FirstMerge,
    guard: Guard,
}

impl SortedRuns {
    pub fn of(operator: &PhysicalPlan, guard: &Guard) -> Result<Option<Self>> {
        let sorts = operator.is::<SortExec>() && operator.fetch().is_none();
        let aggregate = operator.downcast_ref::<AggregateExec>();
        if !sorts && aggregate.is_none_or(|aggregate| aggregate.group_expr().is_true_no_grouping())
        {
            return Ok(None);
        }
        let growing_state = aggregate.and_then(growing_state);
        let (operator, feed) = Feed::beneath(operator)?;
        Ok(Some(Self {
            operator,
            feed,
            growing_state,
            first_merge: FirstMerge::default(),
            guard: guard.clone(),
        }))
    }

    fn has_spilled(&self) -> bool {
        self.metrics().and_then(|metrics| metrics.spill_count()) > Some(0)
    }

    /// A merge holds a batch of each run, and a batch of few large groups is the whole run.
    fn note_failure(&self, error: &DataFusionError, batch_rows: usize) {
        if let (DataFusionError::ResourcesExhausted(_), Some(state)) =
            (error.find_root(), &self.growing_state)
            && batch_rows > FEW_GROUPS
            && self.has_spilled()
        {
            self.guard.widths.request(state, FEW_GROUPS);
        }
    }
}

impl Remedy for SortedRuns {
    fn execute(self: Arc<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (budget, batch_rows) = (&self.guard.budget, context.session_config().batch_size());
        let copies = if self.growing_state.is_some() { COPIES } else { 1 };
        let pool = Arc::new(Pool {
            claim: budget.claim(),
            copies,
            viewed: 0.into(),
            may_refuse: false.into(),
            is_clustered: false.into(),
        });
        let runtime = context.runtime_env();
        // The width of a merge is a disk manager's setting.
        let files = Arc::new(SharedFiles(Arc::clone(&runtime.disk_manager)));
        let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(files).build()?);
        let partitions = self.operator.output_partitioning().partition_count();
        let intake = Intake {
            input: self.feed.input().execute(partition, Arc::clone(&context))?,
            pool: Arc::clone(&pool),
            disk_manager: Arc::clone(&disk_manager),
            merge_bytes: budget.working_memory() / partitions,
            batch_rows,
            keeps_views: self.operator.downcast_ref().is_some_and(keeps_views),
            first_key: self.operator.downcast_ref().and_then(first_key_of_partial),
            rows: 0,
            bytes: 0,
        };
        let (schema, turn) = (intake.input.schema(), MergeTurn::default());
        let (this, own_turn) = (Arc::clone(&self), turn.clone());
        let wait = stream::once(async move {
            if this.growing_state.is_some() && this.has_spilled() {
                this.first_merge.wait(own_turn).await;
            }
        });
        self.feed
            .put(partition, batches(schema, intake.chain(wait.filter_map(|()| async { None }))));
        let runtime = RuntimeEnv { disk_manager, ..runtime.as_ref().clone() };
        let output = self.operator.execute(partition, private_context(&context, &runtime, pool))?;
        let finish = move |batch: Result<RecordBatch>| {
            let batch = batch.inspect_err(|error| self.note_failure(error, batch_rows))?;
            compact_for(&self.guard.budget, batch)
        };
        Ok(turn.within(batches(output.schema(), output.map(finish))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }
}

fn first_key_of_partial(aggregate: &AggregateExec) -> Option<usize> {
    let (key, _) = aggregate.group_expr().expr().first().filter(|_| {
        *aggregate.mode() == AggregateMode::Partial
            && *aggregate.input_order_mode() == InputOrderMode::Linear
    })?;
    key.downcast_ref().map(Column::index)
}

/// Whether whole numbers never fall, and are not all the same.
fn rises(keys: &ArrayRef) -> bool {
    fn test<T: PartialOrd>(keys: &[T]) -> bool {
        keys.is_sorted() && (keys.len() < 2 || keys.first() < keys.last())
    }
    let longs = keys.as_primitive_opt::<Int64Type>().map(|own| test(own.values()));
    longs
        .or_else(|| keys.as_primitive_opt::<Int32Type>().map(|own| test(own.values())))
        .unwrap_or(false)
}

struct SharedFiles(Arc<DiskManager>);

impl TempFileFactory for SharedFiles {
    fn create_temp_file(&self, purpose: &str) -> Result<Arc<dyn SpillFile>> {
        self.0.create_tmp_file(purpose)
    }
}

/// The operator's input.
struct Intake {
    input: Batches,
    pool: Arc<Pool>,
    disk_manager: Arc<DiskManager>,
    merge_bytes: usize,
    batch_rows: usize,
    keeps_views: bool,
    /// Its column, for as long as it has risen within each batch.
    first_key: Option<usize>,
    rows: usize,
    bytes: usize,
}

impl Intake {
    fn admit(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let batch = compact_for(self.pool.claim.budget(), batch)?;
        self.rows += batch.num_rows();
        self.bytes += get_record_batch_memory_size(&batch);
        self.first_key = self.first_key.filter(|&key| rises(batch.column(key)));
        self.pool.is_clustered.store(self.first_key.is_some(), Relaxed);
        if self.keeps_views {
            let bytes = viewed_bytes(&batch);
            self.pool.viewed.fetch_add(bytes, Relaxed);
            self.pool.claim.grow(self.pool.copies * bytes);
        }
        if batch.num_rows() > 0 {
            let run_bytes = (self.bytes / self.rows + 1) * self.batch_rows * BATCHES_PER_RUN;
            let runs = (self.merge_bytes / run_bytes).clamp(FEWEST_RUNS, MOST_RUNS);
            self.disk_manager.set_max_spill_merge_fan_in(runs);
            self.pool.may_refuse.store(true, Relaxed);
        }
        Ok(batch)
    }
}

impl Stream for Intake {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.pool.may_refuse.store(false, Relaxed);
        let batch = ready!(self.input.poll_next_unpin(context));
        Poll::Ready(batch.map(|batch| self.admit(batch?)))
    }
}

/// An aggregate that has enough groups for its limit does not read to the end.
impl Drop for Intake {
    fn drop(&mut self) {
        self.pool.may_refuse.store(false, Relaxed);
    }
}

#[derive(Debug)]
struct Pool {
    claim: Claim,
    /// How many bytes each that is asked for stands for.
    copies: usize,
    /// The bytes of strings that the operator keeps without counting them, until it next frees any.
    viewed: AtomicUsize,
    /// The next request is for a new batch.
    may_refuse: AtomicBool,
    /// Later rows are unlikely to belong to the groups so far.
    is_clustered: AtomicBool,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a claim on {}", self.claim.budget())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "claim"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.claim.grow(self.copies * bytes);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.claim.shrink(self.copies * (bytes + self.viewed.swap(0, Relaxed)));
    }

    fn try_grow(&self, holder: &MemoryReservation, bytes: usize) -> Result<()> {
        let budget = self.claim.budget();
        let would_spill = holder.consumer().can_spill()
            && self.may_refuse.swap(false, Relaxed)
            && holder.size() > 0;
        let is_due = self.is_clustered.load(Relaxed) && holder.size() > CLUSTERED_BYTES;
        if would_spill && (is_due || !self.claim.has_room(self.copies * bytes)) {
            return Err(budget.refusal(holder));
        }
        budget.check_ceiling(holder, self.copies * (holder.size() + bytes))?;
        self.grow(holder, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.claim.size()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.claim.budget().memory_limit()
    }
}

//! Makes running queries take turns on a session's threads, and stop soon after they are cancelled.
//!
//! DataFusion yields only after 128 batches have been read, however long each of them takes. A task
//! that is cancelled is dropped when it yields.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{ColumnarValue, Signature, Volatility};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::Error;

/// A stream yields once it has given batches for so long.
const TURN: Duration = Duration::from_millis(10);
/// An operator that cannot yield hands its thread's other tasks over after so long.
const LONG_TURN: Duration = Duration::from_millis(100);
/// The time that another thread needs to take them.
const HANDOVER: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
struct Turn {
    started: Instant,
    task: Option<u64>,
}

thread_local! {
    static CURRENT: Cell<Option<Turn>> = const { Cell::new(None) };
    static CANCEL: RefCell<Option<CancellationToken>> = const { RefCell::new(None) };
}

/// The signatures of functions that wait for another process, and look at [`is_cancelled`] meanwhile.
static WAITING: LazyLock<[Signature; 2]> =
    LazyLock::new(|| [Volatility::Volatile, Volatility::Immutable].map(Signature::user_defined));

pub fn waiting_signature(is_deterministic: bool) -> &'static Signature {
    &WAITING[usize::from(is_deterministic)]
}

/// Whether the operator calls such a function, and so must run [in turns](Preemption::in_turns).
pub fn waits(operator: &dyn ExecutionPlan) -> bool {
    let is_waiting = |expr: &Arc<dyn PhysicalExpr>| {
        let call = expr.downcast_ref::<ScalarFunctionExpr>();
        Ok(call.is_some_and(|call| {
            WAITING.as_ptr_range().contains(&std::ptr::from_ref(call.fun().signature()))
        }))
    };
    let mut found = false;
    _ = operator.apply_expressions(&mut |expr| {
        found |= expr.exists(is_waiting)?;
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

/// Whether the run whose operators this thread is in has been cancelled.
pub fn is_cancelled() -> bool {
    CANCEL.with_borrow(|own| own.as_ref().is_some_and(CancellationToken::is_cancelled))
}

/// The worker's task whose operators this thread is running. A signal handler may call it.
pub fn current_task() -> Option<u64> {
    CURRENT.get()?.task
}

/// The turns of one run of a plan.
#[derive(Clone, Debug, Default)]
pub struct Preemption {
    pub cancel: CancellationToken,
    /// Its number, if it is a worker's task.
    pub task: Option<u64>,
    pub activity: Arc<Activity>,
}

/// Whether a run is getting anywhere.
#[derive(Debug, Default)]
pub struct Activity {
    /// The threads that are inside its operators, and the reads that it waits for.
    busy: AtomicUsize,
    steps: AtomicU64,
}

pub struct Busy(Arc<Activity>);

impl Activity {
    pub fn busy(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, Relaxed);
        Busy(Arc::clone(self))
    }

    /// It grows with each batch of any operator.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Whether only the caller is at work, and no step was taken since `seen`. Of several that ask,
    /// one is told so.
    pub fn end_stall(&self, seen: u64) -> bool {
        self.busy.load(Relaxed) <= 1
            && self.steps.compare_exchange(seen, seen + 1, Relaxed, Relaxed).is_ok()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

/// What a thread was in before a turn. It returns there also if an operator panics.
struct Outer<'a> {
    turn: Option<Turn>,
    cancel: Option<CancellationToken>,
    /// Where the turn's own token goes back to.
    own: &'a mut Option<CancellationToken>,
}

impl Drop for Outer<'_> {
    fn drop(&mut self) {
        *self.own = CANCEL.replace(self.cancel.take());
        CURRENT.set(self.turn);
    }
}

impl Preemption {
    pub fn in_turns(&self, mut rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let (schema, task, mut since) = (rows.schema(), self.task, None);
        let (activity, mut cancel) = (Arc::clone(&self.activity), Some(self.cancel.clone()));
        let rows = stream::poll_fn(move |context| {
            let started = since.take().unwrap_or_else(Instant::now);
            if started.elapsed() > TURN {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            let turn = CURRENT.replace(Some(Turn { started, task }));
            let _busy = turn.is_none().then(|| activity.busy());
            let outer = Outer { turn, cancel: CANCEL.replace(cancel.take()), own: &mut cancel };
            let next = rows.poll_next_unpin(context);
            drop(outer);
            activity.steps.fetch_add(next.is_ready().into(), Relaxed);
            since = next.is_ready().then_some(started);
            next
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, rows))
    }

    /// The same expression, for a loop that does not yield. It fails once the run is cancelled.
    pub fn before(&self, expr: Arc<dyn PhysicalExpr>) -> Arc<dyn PhysicalExpr> {
        Arc::new(Preempted { expr, cancel: self.cancel.clone() })
    }
}

/// The same rows, of an operator that takes long for one batch. Another thread runs the other tasks.
pub fn without_holding_up(mut rows: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let schema = rows.schema();
    let rows = stream::poll_fn(move |context| block_in_place(|| rows.poll_next_unpin(context)));
    Box::pin(RecordBatchStreamAdapter::new(schema, rows))
}

#[derive(Debug)]
struct Preempted {
    expr: Arc<dyn PhysicalExpr>,
    cancel: CancellationToken,
}

impl PhysicalExpr for Preempted {
    fn return_field(&self, input: &Schema) -> Result<FieldRef> {
        self.expr.return_field(input)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        if let Some(turn) = CURRENT.get().filter(|turn| turn.started.elapsed() > LONG_TURN) {
            if self.cancel.is_cancelled() {
                return Err(Error::cancelled().into_engine());
            }
            block_in_place(|| std::thread::sleep(HANDOVER));
            CURRENT.set(Some(Turn { started: Instant::now(), ..turn }));
        }
        self.expr.evaluate(batch)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.expr]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { expr: children.swap_remove(0), cancel: self.cancel.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.expr.fmt_sql(f)
    }
}

impl fmt::Display for Preempted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.expr, f)
    }
}

impl PartialEq for Preempted {
    fn eq(&self, other: &Self) -> bool {
        self.expr.eq(&other.expr)
    }
}

impl Eq for Preempted {}

impl Hash for Preempted {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}

//! Whether a plan is worth a GPU, in the `auto` mode.
//!
//! Starting a device and compiling kernels take a second or two, and loading a column about as long
//! as the CPU's own scan. So one small query never pays. The device is started for a query that is
//! long by itself, or once a session has spent as long on the CPU as starting would have taken.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::runtime::choose;

use crate::cache::Store;
use crate::lower::Translation;
use crate::options::GpuOptions;

/// Below this, the CPU ends a query about as soon as launches and transfers would.
const MIN_ROWS: u64 = 1_000_000;
/// What one thread takes to read a value from a file and compute with it.
const SECONDS_PER_VALUE: f64 = 15e-9;
/// A query that would take this long on the CPU starts the device.
const LONG_QUERY: Duration = Duration::from_secs(2);
/// So does one that brings a session's total to this.
const BUSY_SESSION: Duration = Duration::from_secs(1);

/// The time that a session's queries have taken on the CPU although a GPU could have run them.
#[derive(Debug, Default)]
pub(super) struct Ledger(Mutex<Duration>);

pub(super) struct Objection {
    pub reason: String,
    /// Present if the plan's time counts towards starting the device.
    pub charge_to: Option<Arc<Ledger>>,
}

/// Whether the operator gives rows before it has read all of its input.
pub(super) fn streams(node: &PhysicalPlan) -> bool {
    node.pipeline_behavior() != EmissionType::Final
}

/// Whether a limit ends the plan before it has read much.
fn ends_early(node: &PhysicalPlan, is_limited: bool) -> bool {
    let is_limited = is_limited || node.fetch().is_some();
    match node.children()[..] {
        _ if !streams(node) => false,
        [] => is_limited,
        // A join reads all of its first input in any case.
        [.., last] => ends_early(last, is_limited),
    }
}

impl Ledger {
    pub fn charge(&self, time: Duration) {
        *self.0.lock() += time;
    }

    /// Why the plan should stay on the CPU, if it should. OpenCL is loaded only when all else holds.
    pub fn objection(
        self: &Arc<Self>,
        node: &PhysicalPlan,
        translation: &Translation,
        is_limited: bool,
        options: &GpuOptions,
        threads: usize,
    ) -> Option<Objection> {
        let object = |reason: &str| Objection { reason: reason.into(), charge_to: None };
        let (rows, values) = translation.rows_and_values();
        if rows < MIN_ROWS {
            return Some(object("it reads too few rows from files for the GPU to pay"));
        }
        if !translation.effort.combines_rows {
            return Some(object("all its rows would have to come back from the GPU"));
        }
        if ends_early(node, is_limited) {
            return Some(object("a limit stops it early"));
        }
        let spent = *self.0.lock();
        let expected = values as f64 * SECONDS_PER_VALUE / threads as f64;
        let expected = Duration::try_from_secs_f64(expected).unwrap_or(LONG_QUERY);
        let is_busy = !spent.is_zero() && spent + expected >= BUSY_SESSION;
        if !(expected >= LONG_QUERY || is_busy || Store::any_open()) {
            let objection = object("it would end before a GPU had started");
            return Some(Objection { charge_to: Some(Arc::clone(self)), ..objection });
        }
        choose(options.device.as_deref(), false).err().map(|cause| object(&cause.to_string()))
    }
}

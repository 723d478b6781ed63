//! Whether a plan is worth a GPU, in the `auto` mode.
//!
//! Starting a device takes a quarter of a second, and compiling a query's kernels up to a second
//! more. The device then loads Parquet ten times as fast as the CPU scans it, but any other format no
//! faster. So one small query never pays. The device is started for a query that is long by itself,
//! or once a session has spent as long on the CPU as starting would have taken.
//!
//! Estimates are too rough to decide the queries in between. With `gpu.speculate`, those run on both.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::runtime::{choose, may_have_gpu};

use crate::cache::Store;
use crate::lower::{Input, Translation};
use crate::options::GpuOptions;

/// Below this, the CPU ends a query about as soon as launches and transfers would.
const MIN_ROWS: u64 = 1_000_000;
/// What one thread takes to read a value from a file and compute with it.
const SECONDS_PER_VALUE: f64 = 15e-9;
/// A query that would take this long on the CPU starts the device.
const LONG_QUERY: Duration = Duration::from_secs(2);
/// The same where the device decodes all its tables.
const LONG_PARQUET_QUERY: Duration = Duration::from_secs(1);
/// From this estimate on, a GPU sometimes ends a query first.
const WORTH_A_RACE: Duration = Duration::from_millis(150);
/// A query also starts the device if it brings a session's total to this.
const BUSY_SESSION: Duration = Duration::from_secs(1);

/// The time that a session's queries have taken on the CPU although a GPU could have run them.
#[derive(Debug, Default)]
pub(super) struct Ledger(Mutex<Duration>);

pub(super) enum Verdict {
    Gpu,
    /// On both, until one has rows.
    Race,
    Cpu(Objection),
}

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

    /// Where the plan should run. OpenCL is loaded only when all else holds.
    pub fn verdict(
        self: &Arc<Self>,
        node: &PhysicalPlan,
        translation: &Translation,
        is_limited: bool,
        options: &GpuOptions,
        threads: usize,
    ) -> Verdict {
        let object =
            |reason: &str| Verdict::Cpu(Objection { reason: reason.into(), charge_to: None });
        let (rows, values) = translation.rows_and_values();
        if rows < MIN_ROWS {
            return object("it reads too few rows from files for the GPU to pay");
        }
        if !translation.effort.combines_rows {
            return object("all its rows would have to come back from the GPU");
        }
        if ends_early(node, is_limited) {
            return object("a limit stops it early");
        }
        let spent = *self.0.lock();
        let expected = values as f64 * SECONDS_PER_VALUE / threads as f64;
        let expected = Duration::try_from_secs_f64(expected).unwrap_or(LONG_QUERY);
        let is_busy = !spent.is_zero() && spent + expected >= BUSY_SESSION;
        let is_parquet =
            |input: &Input| matches!(input, Input::Files(table, _) if table.is_parquet());
        let decodes =
            options.decode_parquet != Some(false) && translation.inputs.iter().all(is_parquet);
        let selector = options.device.as_deref();
        let decodes = || decodes && may_have_gpu(selector);
        if is_busy
            || Store::any_open()
            || expected >= LONG_QUERY
            || (expected >= LONG_PARQUET_QUERY && decodes())
        {
            return choose(selector, false)
                .map_or_else(|cause| object(&cause.to_string()), |_| Verdict::Gpu);
        }
        // The CPU has the first rows of a plan that streams at once.
        if options.speculate && expected >= WORTH_A_RACE && !streams(node) && decodes() {
            return Verdict::Race;
        }
        let reason = "it would end before a GPU had started".into();
        Verdict::Cpu(Objection { reason, charge_to: Some(Arc::clone(self)) })
    }
}

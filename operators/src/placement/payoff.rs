//! Whether a plan is worth a GPU, in the `auto` mode.
//!
//! Starting a device takes a third of a second, and compiling for the first time up to two more. The
//! device then loads Parquet ten times as fast as the CPU scans it, but any other format no faster.
//! So one small query never pays. The device is started for a query that is long by itself, or once
//! a session has spent as long on the CPU as starting would have taken.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::EmissionType;
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::pages::is_prepared;
use pelton_gpu::runtime::choose;

use super::early_start::has_begun;
use super::workload::heavy_work;
use crate::cache::Store;
use crate::lower::{Input, Translation};
use crate::options::GpuOptions;

/// Below this, the CPU ends a query about as soon as launches and transfers would.
const MIN_ROWS: u64 = 1_000_000;
/// The same once the device is running. It then has the plans that are kept, which the CPU lacks.
const MIN_ROWS_ONCE_STARTED: u64 = 10_000;
/// What one thread takes to read from a file and compute: for a row, a value and a byte of text.
const SECONDS_PER_ROW: f64 = 25e-9;
const SECONDS_PER_VALUE: f64 = 17e-9;
const SECONDS_PER_BYTE: f64 = 6e-9;
/// A query that would take this long on the CPU starts the device.
const LONG_QUERY: Duration = Duration::from_secs(2);
/// The same for one that reads only Parquet, if the decoder is on disk, and if the device is starting
/// anyway. Its own kernels are not counted, since a job is compiled once and run often.
const LONG_ONCE_COMPILED: Duration = Duration::from_millis(550);
const LONG_ONCE_STARTED: Duration = Duration::from_millis(400);
/// A query also starts it if it brings a session's total to this.
const BUSY_SESSION: Duration = Duration::from_secs(1);

/// The time that a session's queries have taken on the CPU although a GPU could have run them.
#[derive(Debug, Default)]
pub(super) struct Ledger(Mutex<Duration>);

pub(super) struct Objection {
    pub reason: String,
    /// Present if the plan's time counts towards starting the device.
    pub charge_to: Option<Arc<Ledger>>,
}

pub(crate) fn min_rows() -> u64 {
    if Store::any_open() { MIN_ROWS_ONCE_STARTED } else { MIN_ROWS }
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
        let volume = translation.volume();
        if volume.rows + volume.rows_in_memory < min_rows() {
            return Some(object("it reads too few rows for the GPU to pay"));
        }
        let heavy_work = heavy_work(translation);
        if !translation.effort.combines_rows && heavy_work == 0.0 {
            return Some(object("all its rows would have to come back from the GPU"));
        }
        if ends_early(node, is_limited) {
            return Some(object("a limit stops it early"));
        }
        let spent = *self.0.lock();
        let expected = (volume.rows as f64 * SECONDS_PER_ROW
            + volume.values as f64 * SECONDS_PER_VALUE
            + volume.text_bytes as f64 * SECONDS_PER_BYTE
            + heavy_work)
            / threads as f64;
        let expected = Duration::try_from_secs_f64(expected).unwrap_or(LONG_QUERY);
        let is_busy = !spent.is_zero() && spent + expected >= BUSY_SESSION;
        let is_parquet =
            |input: &Input| matches!(input, Input::Files(table, _) if table.is_parquet());
        let decodes =
            options.decode_parquet != Some(false) && translation.inputs.iter().all(is_parquet);
        let is_long = expected >= LONG_QUERY
            || (decodes && expected >= LONG_ONCE_STARTED && has_begun())
            || (decodes && expected >= LONG_ONCE_COMPILED && is_prepared());
        tracing::debug!("the CPU would take about {expected:.1?}");
        if !(is_long || is_busy || Store::any_open()) {
            let objection = object("it would end before a GPU had started");
            return Some(Objection { charge_to: Some(Arc::clone(self)), ..objection });
        }
        choose(options.device.as_deref(), false).err().map(|cause| object(&cause.to_string()))
    }
}

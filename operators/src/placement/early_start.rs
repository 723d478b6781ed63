//! Starts a GPU while the footers of a large table are read and its query is planned.

use std::sync::Once;
use std::thread;

use datafusion::execution::SessionState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use pelton_gpu::Device;
use pelton_gpu::runtime::{choose, may_have_gpu};

use super::Placement;
use crate::options::{GpuMode, GpuOptions};

/// Few queries of a table with so much for each thread end before a GPU has started.
const BYTES_PER_THREAD: u64 = 256 << 20;

static STARTED: Once = Once::new();

pub(super) fn has_begun() -> bool {
    STARTED.is_completed()
}

/// Call it before a table of so many bytes is opened.
pub fn expect_table(state: &SessionState, bytes: u64) {
    let (options, placement) = (GpuOptions::of(state.config_options()), Placement::default());
    if options.start_early
        && options.mode != GpuMode::Off
        && bytes / BYTES_PER_THREAD >= state.config().target_partitions() as u64
        // A cluster's client places nothing.
        && state.physical_optimizers().iter().any(|rule| rule.name() == placement.name())
        && may_have_gpu(options.device.as_deref())
    {
        // The process keeps its context. A query meets any error again.
        let start =
            move || Device::open(&choose(options.device.as_deref(), false)?, None).map(drop);
        STARTED
            .call_once(|| drop(thread::Builder::new().name("pelton-device".into()).spawn(start)));
    }
}

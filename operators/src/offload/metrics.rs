//! What `EXPLAIN ANALYZE` shows of a device's work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricType};
use pelton_gpu::Counters;

fn summary(metrics: &ExecutionPlanMetricsSet) -> MetricBuilder<'_> {
    MetricBuilder::new(metrics).with_type(MetricType::Summary)
}

pub(super) fn record(metrics: &ExecutionPlanMetricsSet, counters: &Counters, output_rows: usize) {
    summary(metrics).output_rows(0).add(output_rows);
    for (name, count) in [
        ("rows_scanned", &counters.rows_scanned),
        ("bytes_uploaded", &counters.bytes_uploaded),
        ("pages_decoded", &counters.pages_decoded),
        ("cache_hits", &counters.cache_hits),
        ("cache_misses", &counters.cache_misses),
        ("launches", &counters.launches),
        ("interpreted", &counters.interpreted),
    ] {
        summary(metrics).counter(name, 0).add(count.load(Relaxed) as usize);
    }
    for (name, nanos) in [
        ("load_time", &counters.load_nanos),
        ("compile_time", &counters.compile_nanos),
        ("kernel_time", &counters.kernel_nanos),
    ] {
        summary(metrics)
            .subset_time(name, 0)
            .add_duration(Duration::from_nanos(nanos.load(Relaxed)));
    }
}

pub(super) fn record_fallback(metrics: &ExecutionPlanMetricsSet) {
    summary(metrics).counter("fell_back_to_cpu", 0).add(1);
}

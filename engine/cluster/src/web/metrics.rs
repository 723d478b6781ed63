//! An overview in Prometheus's text format.

use std::fmt::Write;

use pelton_base::jobs::JobState;

use super::Overview;

pub(super) fn text(Overview { jobs, workers, totals, .. }: &Overview) -> String {
    let mut text = String::new();
    let mut metric = |name: &str, help: &str, samples: &[(String, f64)]| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP pelton_{name} {help}\n# TYPE pelton_{name} {kind}");
        samples
            .iter()
            .for_each(|(labels, value)| _ = writeln!(text, "pelton_{name}{labels} {value}"));
    };
    let one = |value: f64| [(String::new(), value)];
    let ended = ["succeeded", "failed", "cancelled"].map(|state| {
        (
            format!("{{state=\"{state}\"}}"),
            totals.jobs.get(state).map_or(0.0, |count| *count as f64),
        )
    });
    let running = jobs.iter().filter(|job| job.state == JobState::Running).count();
    let devices = || workers.iter().filter_map(|worker| worker.device.as_ref());
    let cached = workers.iter().flat_map(|worker| &worker.cached).map(|table| table.bytes);
    metric("jobs_total", "Jobs that have ended.", &ended);
    metric("jobs_running", "Jobs that are running.", &one(running as f64));
    metric("job_seconds_total", "The time that ended jobs took.", &one(totals.seconds));
    metric(
        "shuffled_bytes_total",
        "Bytes that the stages of ended jobs gave.",
        &one(totals.shuffled_bytes as f64),
    );
    metric(
        "spilled_bytes_total",
        "Bytes that ended jobs spilled to disk.",
        &one(totals.spilled_bytes as f64),
    );
    metric("workers", "Workers that take tasks.", &one(workers.len() as f64));
    metric(
        "worker_threads",
        "Their threads.",
        &one(workers.iter().map(|worker| worker.threads).sum::<usize>() as f64),
    );
    metric("devices", "Their devices.", &one(devices().count() as f64));
    metric(
        "device_budget_bytes",
        "The memory that they may use there.",
        &one(devices().map(|device| device.bytes).sum::<u64>() as f64),
    );
    metric(
        "device_cached_bytes",
        "The columns that are cached there.",
        &one(cached.sum::<u64>() as f64),
    );
    text
}

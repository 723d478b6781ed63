//! A plan that runs in this process, as the stages that a cluster would make of it.

use std::time::SystemTime;

use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use pelton_base::jobs::{Attempt, AttemptState, JobState, JobStatus, StageStatus};
use pelton_base::plans::PhysicalPlan;
use pelton_operators::GpuExec;

use super::steps::{all_nodes, counting, counts, details, has_fallen_back, names, notes};

/// One whose tasks have not started. `nodes` are its operators, from the first to the last.
pub(crate) fn outline(tasks: usize, inputs: Vec<usize>, nodes: &[&PhysicalPlan]) -> StageStatus {
    let mut stage = StageStatus::new(tasks, inputs, names(nodes));
    (stage.details, stage.notes) = (details(nodes), notes(nodes));
    stage
}

/// What the client of a cluster computes itself, if anything.
pub(super) fn on_client(plan: &PhysicalPlan, job: &JobStatus) -> Option<StageStatus> {
    let mut nodes = all_nodes(plan);
    nodes.retain(|node| node.name() != "ClusterExec");
    let mut stage = Some(outline(1, Vec::new(), &nodes)).filter(|own| !own.notes.is_empty())?;
    stage.attempts = attempts(counting(plan), 1, job);
    stage.attempts[0].worker = "client".into();
    Some(stage)
}

pub(super) fn of(plan: &PhysicalPlan, job: &JobStatus) -> Vec<StageStatus> {
    let mut stages = Vec::new();
    add(plan, job, &mut stages);
    stages
}

/// Whether the rows of its input change partition.
fn shuffles(node: &PhysicalPlan) -> bool {
    let partitions = |node: &PhysicalPlan| node.output_partitioning().partition_count();
    match node.is::<RepartitionExec>() {
        true => matches!(node.output_partitioning(), Partitioning::Hash(..)),
        false => {
            partitions(node) == 1 && matches!(node.children()[..], [only] if partitions(only) > 1)
        }
    }
}

/// Adds the stage that ends in `last`, after those that it reads.
fn add(last: &PhysicalPlan, job: &JobStatus, stages: &mut Vec<StageStatus>) {
    let (mut own, mut pending, mut inputs) = (Vec::new(), vec![last], Vec::new());
    let on_gpu = last.is::<GpuExec>();
    while let Some(node) = pending.pop().filter(|_| !on_gpu) {
        own.push(node);
        for child in node.children() {
            if shuffles(node) || child.is::<GpuExec>() {
                add(child, job, stages);
                inputs.push(stages.len() - 1);
            } else {
                pending.push(child);
            }
        }
    }
    own.reverse();
    let tasks = last.output_partitioning().partition_count();
    let mut attempts = attempts(counting(last), tasks, job);
    attempts.iter_mut().for_each(|attempt| attempt.on_gpu = on_gpu && !has_fallen_back(last));
    if let Some(first) = attempts.first_mut() {
        let leaves = own.iter().copied().filter(|node| node.children().is_empty());
        for read in leaves.chain(on_gpu.then_some(last)).map(counts) {
            (first.rows_read, first.bytes_read) =
                (first.rows_read + read.rows_read, first.bytes_read + read.bytes_read);
        }
        for earlier in inputs.iter().flat_map(|&input| &stages[input].attempts) {
            (first.rows_read, first.bytes_read) =
                (first.rows_read + earlier.rows, first.bytes_read + earlier.bytes);
        }
    }
    for metric in own
        .iter()
        .filter_map(|node| node.metrics())
        .flat_map(|all| Vec::from_iter(all.iter().cloned()))
    {
        if let (MetricValue::SpilledBytes(bytes), Some(attempt)) =
            (metric.value(), attempts.get_mut(metric.partition().unwrap_or(0)))
        {
            attempt.spilled_bytes += bytes.value() as u64;
        }
    }
    let mut stage = outline(tasks, inputs, &if on_gpu { all_nodes(last) } else { own.clone() });
    (stage.attempts, stage.share_read) = (attempts, share_read(&own));
    stages.push(stage);
}

/// Of the rows that its scans are thought to have.
fn share_read(nodes: &[&PhysicalPlan]) -> Option<f64> {
    let scan = |node: &&PhysicalPlan| {
        #[allow(deprecated)]
        let all = *node.partition_statistics(None).ok()?.num_rows.get_value()?;
        Some((node.metrics()?.output_rows()?, all))
    };
    let scans = nodes.iter().filter(|node| node.children().is_empty()).filter_map(scan);
    let (read, all) = scans.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    Some((read as f64 / all.max(1) as f64).min(1.0))
}

fn attempts(last: &PhysicalPlan, tasks: usize, job: &JobStatus) -> Vec<Attempt> {
    let unfinished = match job.state {
        JobState::Running => AttemptState::Running,
        JobState::Succeeded => AttemptState::Succeeded,
        _ => AttemptState::Cancelled,
    };
    let attempt = |task| Attempt::here(task, job.started).with_state(unfinished, job.elapsed);
    let mut attempts = Vec::from_iter((0..tasks).map(attempt));
    let metrics = last.metrics().unwrap_or_default();
    for metric in metrics.iter() {
        let Some(attempt) = attempts.get_mut(metric.partition().unwrap_or(0)) else { continue };
        match metric.value() {
            MetricValue::OutputRows(rows) => attempt.rows += rows.value() as u64,
            MetricValue::OutputBytes(bytes) => attempt.bytes += bytes.value() as u64,
            MetricValue::StartTimestamp(time) if let Some(time) = time.value() => {
                attempt.started = time.into();
                attempt.elapsed =
                    (job.started + job.elapsed).duration_since(attempt.started).unwrap_or_default();
            }
            _ => {}
        }
    }
    for metric in metrics.iter().filter(|_| job.state != JobState::Failed) {
        if let MetricValue::EndTimestamp(time) = metric.value()
            && let Some((time, attempt)) =
                time.value().zip(attempts.get_mut(metric.partition().unwrap_or(0)))
        {
            attempt.elapsed =
                SystemTime::from(time).duration_since(attempt.started).unwrap_or_default();
            if job.state == JobState::Running {
                attempt.state = AttemptState::Succeeded;
            }
        }
    }
    attempts
}

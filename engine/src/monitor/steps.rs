//! The operators of a plan in words, with what each has done so far.

use std::fmt;
use std::time::Duration;

use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::DisplayFormatType;
use itertools::Itertools;
use pelton_base::jobs::Step;
use pelton_base::plans::PhysicalPlan;
use pelton_cluster::protocol::Counts;
use pelton_operators::GpuExec;

/// Those that only carry rows, or only explain.
const UNNAMED: [&str; 10] = [
    "CoalescePartitions",
    "Cooperative",
    "GpuInput",
    "OnClient",
    "OnCpu",
    "OnEachGpu",
    "Projection",
    "Repartition",
    "ShuffleRead",
    "Gpu",
];
const DETAIL_CHARACTERS: usize = 300;
/// An unnamed operator is shown after all if it took this long.
const NOTICEABLE: Duration = Duration::from_millis(10);

pub(crate) fn all_nodes(plan: &PhysicalPlan) -> Vec<&PhysicalPlan> {
    plan.children().into_iter().flat_map(all_nodes).chain([plan]).collect()
}

fn name(node: &PhysicalPlan) -> &str {
    match node.name().trim_end_matches("Exec") {
        "DataSource" | "LazyMemory" => "Scan",
        other => other,
    }
}

fn is_named(node: &&PhysicalPlan) -> bool {
    !UNNAMED.contains(&name(node))
}

pub(crate) fn names(nodes: &[&PhysicalPlan]) -> Vec<String> {
    nodes.iter().copied().filter(is_named).map(name).dedup().map(String::from).collect()
}

pub(crate) fn details(nodes: &[&PhysicalPlan]) -> Vec<String> {
    nodes.iter().copied().filter(is_named).map(describe).collect()
}

/// Why parts stayed off the GPU, or on the client.
pub(crate) fn notes(nodes: &[&PhysicalPlan]) -> Vec<String> {
    let note = |node: &&PhysicalPlan| {
        let place = match name(node) {
            "OnCpu" => "On the CPU",
            "OnClient" => "On the client",
            _ => {
                return has_fallen_back(node)
                    .then(|| "On the CPU: the device failed, or had no room".into());
            }
        };
        Some(format!("{place}: {}", properties(node).trim_start_matches("reason=")))
    };
    nodes.iter().filter_map(note).unique().collect()
}

pub(crate) fn has_fallen_back(node: &PhysicalPlan) -> bool {
    metric(node, "fell_back_to_cpu").is_some()
}

pub(crate) fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some(_) => text.chars().take(characters.saturating_sub(1)).chain(['…']).collect(),
        None => text.into(),
    }
}

fn properties(node: &PhysicalPlan) -> String {
    let lines = fmt::from_fn(|f| node.fmt_as(DisplayFormatType::TreeRender, f)).to_string();
    let own = lines.strip_prefix(node.name()).unwrap_or(&lines).trim_start_matches([':', ' ']);
    own.lines().filter(|line| !line.is_empty() && !line.starts_with("format=")).join(", ")
}

/// The folder that all of a scan's files are in, or its one file.
fn table(node: &PhysicalPlan) -> Option<String> {
    let scan: &FileScanConfig =
        node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()?;
    let paths = scan.file_groups.iter().flat_map(FileGroup::iter).map(|file| file.path());
    let (first, last) = paths.minmax().into_option()?;
    let shared = first.parts().zip(last.parts()).take_while(|(a, b)| a == b).map(|(part, _)| part);
    let name = shared.filter(|part| !part.as_ref().contains('=')).last()?;
    Some(name.as_ref().into())
}

fn describe(node: &PhysicalPlan) -> String {
    let title = [Some(name(node).into()), table(node)].into_iter().flatten().join(" ");
    let all = [title, properties(node)].into_iter().filter(|own| !own.is_empty()).join(": ");
    cut(&all, DETAIL_CHARACTERS)
}

fn metric(node: &PhysicalPlan, name: &str) -> Option<u64> {
    let all = node.metrics()?;
    let values = all.iter().map(|own| own.value()).filter(|own| own.name() == name);
    values.map(|own| own.as_usize() as u64).reduce(|a, b| a + b)
}

pub(crate) fn spilled_bytes(plan: &PhysicalPlan) -> u64 {
    all_nodes(plan).into_iter().filter_map(|node| metric(node, "spilled_bytes")).sum()
}

/// The first operator from here down that counts its rows. Those above only pass them on.
pub(super) fn counting(node: &PhysicalPlan) -> &PhysicalPlan {
    match node.children()[..] {
        [only] if metric(node, "output_rows").is_none() && !node.is::<GpuExec>() => counting(only),
        _ => node,
    }
}

/// What a plan has read, and what it has given.
pub(crate) fn counts(plan: &PhysicalPlan) -> Counts {
    let nodes = all_nodes(plan);
    let leaves = nodes.iter().filter(|node| node.children().is_empty());
    let on_device = |name| nodes.iter().filter_map(|node| metric(node, name)).sum::<u64>();
    let read = |name| leaves.clone().filter_map(|node| metric(node, name)).sum::<u64>();
    let given = |name| metric(counting(plan), name).unwrap_or(0);
    Counts {
        rows_read: read("output_rows").max(on_device("rows_scanned")),
        bytes_read: read("output_bytes").max(on_device("bytes_uploaded")),
        rows: given("output_rows"),
        bytes: given("output_bytes"),
    }
}

pub(crate) fn steps(plan: &PhysicalPlan) -> Vec<Step> {
    let mut steps = Vec::new();
    add_steps(plan, 0, false, &mut steps);
    steps
}

fn add_steps(node: &PhysicalPlan, depth: usize, on_gpu: bool, steps: &mut Vec<Step>) {
    #[cfg(feature = "cluster")]
    if let Some(stages) = crate::cluster::steps_on_workers(node) {
        return steps
            .extend(stages.into_iter().map(|step| Step { depth: depth + step.depth, ..step }));
    }
    let time = |name| metric(node, name).map(Duration::from_nanos);
    let (rows, is_gpu) =
        (metric(node, "output_rows"), node.is::<GpuExec>() && !has_fallen_back(node));
    let on_gpu = is_gpu || (on_gpu && name(node) != "GpuInput");
    let (text, time) = match notes(&[node]).pop() {
        Some(note) => (Some(note), None),
        None if is_gpu => {
            let [load, compile, kernels] = ["load_time", "compile_time", "kernel_time"]
                .map(|own| time(own).unwrap_or_default());
            let text =
                format!("GPU: loading {load:.1?}, compiling {compile:.1?}, kernels {kernels:.1?}");
            (Some(text), Some(load + compile + kernels))
        }
        None => {
            let time = time("elapsed_compute").max(time("time_elapsed_processing"));
            let is_shown = is_named(&node) || node.children().len() != 1 || time > Some(NOTICEABLE);
            (is_shown.then(|| describe(node)), time)
        }
    };
    let inner = depth + usize::from(text.is_some());
    steps.extend(text.map(|text| Step { depth, text, rows, time, on_gpu }));
    node.children().into_iter().for_each(|child| add_steps(child, inner, on_gpu, steps));
}

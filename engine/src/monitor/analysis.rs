//! The result of `EXPLAIN ANALYZE`: a tree of steps that fits a terminal, and the slowest of them.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::error::ArrowError;
use datafusion::physical_plan::analyze::AnalyzeExec;
use itertools::Itertools;
use pelton_base::jobs::Step;
use pelton_base::plans::PhysicalPlan;

use super::steps::{all_nodes, cut, steps};

/// With the figures and a table's borders, a line has 100 characters.
const TEXT_WIDTH: usize = 56;
const MOST_INDENT: usize = 24;
const SLOWEST: usize = 3;

/// Puts the tree in place of what DataFusion has made of a plan. `VERBOSE` keeps the sums of all metrics.
pub(crate) fn analysis(
    plan: &PhysicalPlan,
    stock: RecordBatch,
    elapsed: Duration,
) -> Result<RecordBatch, ArrowError> {
    let found = all_nodes(plan).into_iter().find_map(|node| node.downcast_ref::<AnalyzeExec>());
    let Some(analyze) = found.filter(|own| !own.verbose()) else { return Ok(stock.slice(0, 1)) };
    let steps = steps(analyze.input());
    let header = line("Step", "Rows", "Time", "On");
    let tree = steps.iter().zip(indents(&steps)).map(|(step, indent)| line_of(step, &indent));
    let timed =
        steps.iter().filter(|step| step.time.is_some()).sorted_by_key(|step| Reverse(step.time));
    let slowest = timed.take(SLOWEST).map(|step| line_of(step, "")).join("\n");
    let total = format!("{elapsed:.1?}. The time of a step is the sum over its threads");
    let texts = [[header].into_iter().chain(tree).join("\n"), slowest, total];
    let columns = [
        StringArray::from(vec!["Steps", "Slowest", "Total"]),
        StringArray::from_iter_values(texts),
    ];
    RecordBatch::try_new(stock.schema(), columns.map(|own| Arc::new(own) as ArrayRef).into())
}

fn line(text: &str, rows: &str, time: &str, device: &str) -> String {
    format!("{:TEXT_WIDTH$} {rows:>14} {time:>8} {device}", cut(text, TEXT_WIDTH))
}

fn line_of(step: &Step, indent: &str) -> String {
    let digits = step.rows.map(|rows| rows.to_string()).unwrap_or_default();
    let rows = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    let time = step.time.map(|time| format!("{time:.1?}")).unwrap_or_default();
    line(&format!("{indent}{}", step.text), &rows, &time, if step.on_gpu { "GPU" } else { "CPU" })
}

/// A step's only input stands right below it, so that only joins and unions take room.
fn indents(steps: &[Step]) -> Vec<String> {
    // What starts the lines beneath each step that is open, and how many of its inputs are to come.
    let mut open: Vec<(String, usize, usize)> = Vec::new();
    let indent = |(at, step): (usize, &Step)| {
        open.truncate(step.depth);
        let (own, beneath) = match open.last_mut() {
            None => Default::default(),
            Some((start, 1, _)) => (start.clone(), start.clone()),
            Some((start, _, left)) => {
                *left = left.saturating_sub(1);
                let (own, beneath) = if *left > 0 { ("├ ", "│ ") } else { ("└ ", "  ") };
                (format!("{start}{own}"), format!("{start}{beneath}"))
            }
        };
        let below = steps[at + 1..].iter().take_while(|own| own.depth > step.depth);
        let inputs = below.filter(|own| own.depth == step.depth + 1).count();
        open.push((beneath, inputs, inputs));
        own.chars().skip(own.chars().count().saturating_sub(MOST_INDENT)).collect()
    };
    steps.iter().enumerate().map(indent).collect()
}

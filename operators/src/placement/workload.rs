//! What a plan would cost the CPU beside reading its tables and passing once over their rows.

use std::collections::HashMap;

use pelton_gpu::ir::{Expr, Function, Operator, Plan};

use crate::lower::{Input, Translation};

/// What one thread takes to put a row in order, to do that for a window, and for one call that makes,
/// parses or matches text.
const SECONDS_PER_SORTED_ROW: f64 = 400e-9;
const SECONDS_PER_WINDOW_ROW: f64 = 800e-9;
const SECONDS_PER_TEXT_CALL: f64 = 50e-9;

/// The seconds of one thread.
pub(super) fn heavy_work(translation: &Translation) -> f64 {
    let mut known = HashMap::new();
    let work = |plan: &Plan| {
        let is_heavy = |part: &&Expr| {
            part.is_computed_ahead()
                || matches!(part, Expr::Call(Function::IsMatch(_) | Function::Capture(_), _))
        };
        let each = match &plan.operator {
            Operator::Window(_) => SECONDS_PER_WINDOW_ROW,
            Operator::Sort(sort) if sort.limit.is_none() => SECONDS_PER_SORTED_ROW,
            _ => {
                plan.exprs().iter().flat_map(Expr::parts).filter(is_heavy).count() as f64
                    * SECONDS_PER_TEXT_CALL
            }
        };
        plan.inputs().first().map_or(0.0, |input| each * rows(input, translation, &mut known))
    };
    translation.plan.operators().map(work).sum()
}

/// A cautious guess, by which most filters and groups leave few rows.
fn rows(plan: &Plan, translation: &Translation, known: &mut HashMap<*const Plan, f64>) -> f64 {
    if let Some(&rows) = known.get(&std::ptr::from_ref(plan)) {
        return rows;
    }
    let inputs = plan.inputs().into_iter().map(|input| rows(input, translation, known));
    let rows = match &plan.operator {
        Operator::Scan(source) => match &translation.inputs[*source] {
            Input::Files(table, _) => table.estimated_rows() as f64,
            Input::Memory(table) => table.rows as f64,
            Input::Cpu(_) => 0.0,
        },
        Operator::Filter(..) => inputs.sum::<f64>() / 4.0,
        Operator::Aggregate(_) | Operator::Limit(..) => inputs.sum::<f64>() / 64.0,
        Operator::Join(_) => inputs.fold(0.0, f64::max) / 2.0,
        _ => inputs.sum(),
    };
    *known.entry(plan).or_insert(rows)
}

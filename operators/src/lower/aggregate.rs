//! Aggregation. A partial and a final aggregate become one. A partial one alone, as in a cluster's
//! task, gives the state that DataFusion's final one merges.
//!
//! The device only counts, adds and keeps extremes. A measure that needs distinct values or a mean
//! first gets a pass of its own over the input, and the passes are joined by their keys.

use std::sync::Arc;

use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::ir::{Expr, Join, JoinKind, Plan, Reducer};

use super::measure::{Measure, Pass};
use super::operators::{imposed_order, moved_rows};
use super::relation::Relation;
use super::types::Typed;
use super::{Lowered, Lowering, refuse};

/// The aggregate that reads the rows whose groups `last` gives.
fn first_stage(last: &AggregateExec) -> Lowered<&AggregateExec> {
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned | AggregateMode::Partial => {
            return Ok(last);
        }
        AggregateMode::Final | AggregateMode::FinalPartitioned => {}
        _ => return refuse!("its final stage runs on the CPU"),
    }
    let mut node: &PhysicalPlan = last.input();
    loop {
        node = match node.downcast_ref::<AggregateExec>() {
            Some(stage) if *stage.mode() == AggregateMode::Partial => return Ok(stage),
            Some(stage) if *stage.mode() == AggregateMode::PartialReduce => stage.input(),
            _ if moved_rows(node).is_some() || imposed_order(node).is_some() => node.children()[0],
            _ => return refuse!("it finishes partial results from {}", node.name()),
        };
    }
}

fn columns(positions: std::ops::Range<usize>) -> Vec<Expr> {
    positions.map(Expr::Column).collect()
}

/// Puts each row of `rows` behind the one of `groups` that has the same first columns.
fn beside(groups: Arc<Plan>, rows: Arc<Plan>, keys: usize) -> Arc<Plan> {
    Plan::join(Join {
        build: groups,
        probe: rows,
        keys: (0..keys).map(|key| (key, key)).collect(),
        nulls_match: true,
        residual: None,
        kind: JoinKind::Pairs { keep_build: false, keep_probe: false },
    })
}

/// The keys, and then the reductions of `measures`, which all belong to one pass.
fn run_pass(input: &Arc<Plan>, keys: &[Expr], measures: &[&Measure]) -> Arc<Plan> {
    let Measure { pass, argument, .. } = measures[0];
    let reductions = |of: &dyn Fn(&Measure) -> Expr| -> Vec<_> {
        measures.iter().flat_map(|measure| measure.reductions(of(measure))).collect()
    };
    let (input, width) = (Arc::clone(input), keys.len());
    if *pass == Pass::Plain {
        return input.aggregate(keys.to_vec(), reductions(&|measure| measure.argument.clone()));
    }
    let with_argument = [keys, std::slice::from_ref(argument)].concat();
    let mut rows = match pass {
        Pass::Deviations => input.project(with_argument),
        _ => input.aggregate(with_argument, Vec::new()),
    };
    let mut value = Expr::Column(width);
    if *pass != Pass::Distinct {
        let parts = [Reducer::Sum, Reducer::Count].map(|reducer| (reducer, value.clone()));
        let totals = Arc::clone(&rows).aggregate(columns(0..width), parts.into());
        let mean = value / super::measure::as_float(Expr::Column(width + 1));
        let means = totals.project([columns(0..width), vec![mean]].concat());
        rows = beside(means, rows, width);
        value = Expr::Column(2 * width + 1) - Expr::Column(width);
    }
    rows.aggregate(columns(0..width), reductions(&|_| value.clone()))
}

impl Lowering {
    pub(super) fn aggregate(&mut self, last: &AggregateExec) -> Lowered<Relation> {
        let first = first_stage(last)?;
        if first.group_expr().has_grouping_set() {
            return refuse!("the GPU has no grouping sets");
        }
        let input = self.input(first.input())?;
        let mut scope = self.scope(&input);
        // Distinct values have distinct texts, so a cast to text can wait.
        let keys = first.group_expr().expr().iter().map(|(key, _)| scope.output(key));
        let mut outputs: Vec<Typed> = keys.collect::<Lowered<_>>()?;
        if outputs.iter().any(|key| key.as_text && key.data_type.is_floating()) {
            return refuse!("it groups by the text of a float");
        }
        let calls = first.aggr_expr().iter().zip(first.filter_expr());
        let measures = calls.map(|(call, filter)| Measure::of(call, filter.as_ref(), &mut scope));
        let measures: Vec<Measure> = measures.collect::<Lowered<_>>()?;

        let keys: Vec<Expr> = outputs.iter().map(|key| key.expr.clone()).collect();
        let mut plan: Option<Arc<Plan>> = None;
        let mut starts = vec![None; measures.len()];
        while let Some(next) = starts.iter().position(Option::is_none) {
            let mut column = plan.as_ref().map_or(0, |plan| plan.types.len()) + keys.len();
            let mut together = Vec::new();
            for (measure, start) in measures.iter().zip(&mut starts) {
                if measure.shares_pass_with(&measures[next]) {
                    *start = Some(column);
                    column += measure.reductions(Expr::Constant(0)).len();
                    together.push(measure);
                }
            }
            let groups = run_pass(&input.plan, &keys, &together);
            plan = Some(match plan {
                Some(earlier) => beside(earlier, groups, keys.len()),
                None => groups,
            });
        }
        let plan = plan.unwrap_or_else(|| input.plan.aggregate(keys, Vec::new()));
        outputs = outputs.iter().enumerate().map(|(at, key)| key.at(at)).collect();
        let calls = measures.iter().zip(first.aggr_expr());
        for ((measure, call), start) in calls.zip(starts.into_iter().flatten()) {
            match last.mode() {
                AggregateMode::Partial => outputs.extend(measure.state(call, start)?),
                _ => outputs.push(measure.result(start)?),
            }
        }
        Ok(Relation::new(plan, []).project(&outputs))
    }
}

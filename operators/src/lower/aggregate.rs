//! Aggregation. A partial and a final aggregate become one. A partial one alone, as in a cluster's
//! task, gives the state that DataFusion's final one merges.

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use pelton_base::plans::PhysicalPlan;
use pelton_gpu::ir::Expr;

use super::grouping_sets::group_by_sets;
use super::measure::Measure;
use super::operators::{imposed_order, moved_rows};
use super::passes::{Groups, columns, group};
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

impl Lowering {
    pub(super) fn aggregate(&mut self, last: &AggregateExec) -> Lowered<Relation> {
        let first = first_stage(last)?;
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
        outputs = outputs.iter().enumerate().map(|(at, key)| key.at(at)).collect();
        let Groups { plan, widths } = if first.group_expr().has_grouping_set() {
            outputs.push(Typed::new(
                Expr::Column(keys.len()),
                first.schema().field(keys.len()).data_type(),
            ));
            group_by_sets(&input.plan, &keys, first.group_expr().groups(), &measures)?
        } else {
            group(&input.plan, &keys, &measures)
        };
        let mut start = outputs.len();
        for ((measure, call), width) in measures.iter().zip(first.aggr_expr()).zip(widths) {
            let reduced = columns(start..start + width);
            match last.mode() {
                AggregateMode::Partial => outputs.extend(measure.state(call, &reduced)?),
                _ => outputs.push(measure.result(&reduced)?),
            }
            start += width;
        }
        Ok(Relation::new(plan, []).project(&outputs))
    }
}

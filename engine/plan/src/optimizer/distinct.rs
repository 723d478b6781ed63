//! Turns the values of `count(DISTINCT x)` into groups, which can spill where one group's set of
//! values cannot. DataFusion does so only for one such argument, beside few other aggregates.
//!
//! Each row is copied once for each distinct aggregate, and once for all the others. A first
//! aggregate groups each copy by its own argument, and a second counts those groups.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, lit, when,
};

pub fn spread(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node: LogicalPlan| {
        let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
        Ok(match suitable_calls(aggregate) {
            Some(calls) => Transformed::yes(in_two_steps(aggregate, calls)?),
            None => Transformed::no(node),
        })
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

/// Whether [`spread`] would change a plan.
pub fn has_distinct_values(plan: &LogicalPlan) -> bool {
    let walk = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Aggregate(step) if suitable_calls(step).is_some() => {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    });
    matches!(walk, Ok(TreeNodeRecursion::Stop))
}

fn suitable_calls(aggregate: &Aggregate) -> Option<Vec<AggregateFunction>> {
    let calls = aggregate.aggr_expr.iter().map(|call| match call.clone().unalias_nested().data {
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    });
    let calls = calls.collect::<Option<Vec<_>>>()?;
    // The copies of a row must fall into the same group.
    let is_plain = |key: &Expr| !key.is_volatile() && !matches!(key, Expr::GroupingSet(_));
    let suits = calls.iter().any(|call| can_spread(call, aggregate.input.schema()))
        && aggregate.group_expr.iter().all(is_plain);
    suits.then_some(calls)
}

/// These functions skip nulls, which is what the other copies have for their argument.
fn can_spread(call: &AggregateFunction, input: &DFSchema) -> bool {
    let [argument] = call.params.args.as_slice() else { return false };
    call.params.distinct
        && call.params.order_by.is_empty()
        && matches!(call.func.name(), "count" | "sum" | "avg")
        && argument.get_type(input).is_ok_and(|found| {
            !found.is_nested() && !matches!(found, DataType::Null | DataType::Dictionary(..))
        })
}

fn in_two_steps(aggregate: &Aggregate, calls: Vec<AggregateFunction>) -> Result<LogicalPlan> {
    let column = |name: &str| Expr::Column(Column::new_unqualified(name));
    let (input, key_count) = (aggregate.input.schema(), aggregate.group_expr.len());
    let mut copy = "#copy".to_owned();
    while input.has_column_with_unqualified_name(&copy) {
        copy.push('#');
    }
    let name = |at: usize| format!("{copy}{at}");
    let keys = aggregate.group_expr.iter().enumerate();
    let mut first_keys: Vec<_> =
        keys.map(|(at, key)| key.clone().unalias().alias(name(at))).collect();
    let second_keys: Vec<_> = (0..key_count).map(|at| column(&name(at))).collect();
    let (mut copies, mut first_calls, mut second_calls) = (Vec::new(), Vec::new(), Vec::new());
    let mut results = second_keys.clone();

    for (at, mut call) in (key_count..).zip(calls) {
        let (between, result) = (column(&name(at)), format!("{}'", name(at)));
        let is_spread = can_spread(&call, input);
        let number = lit(if is_spread { at as i64 } else { -1 });
        let is_own_copy = column(&copy).eq(number.clone());
        let filter = call.params.filter.take().into_iter().fold(is_own_copy, |own, f| own.and(*f));
        if !copies.contains(&vec![number.clone()]) {
            copies.push(vec![number]);
        }
        if is_spread {
            let argument = std::mem::replace(&mut call.params.args[0], between);
            first_keys.push(when(filter, argument).end()?.alias(name(at)));
            call.params.distinct = false;
            second_calls.push(Expr::AggregateFunction(call).alias(&result));
            results.push(column(&result));
            continue;
        }
        let output = aggregate.schema.field(at).data_type();
        let if_no_rows = call.func.default_value(output)?;
        call.params.filter = Some(Box::new(filter));
        first_calls.push(Expr::AggregateFunction(call).alias(name(at)));
        // One row of the group has the value. `max` is the faster way to take it.
        let pick = if output.is_integer() || output.is_decimal() {
            max_udaf()
        } else {
            first_value_udaf()
        };
        let own_row = Some(Box::new(column(&copy).eq(lit(-1_i64))));
        let pick =
            AggregateFunction::new_udf(pick, vec![between], false, own_row, Vec::new(), None);
        second_calls.push(Expr::AggregateFunction(pick).alias(&result));
        results.push(if if_no_rows.is_null() {
            column(&result)
        } else {
            when(column(&result).is_not_null(), column(&result)).otherwise(lit(if_no_rows))?
        });
    }

    first_keys.push(column(&copy));
    let copies = LogicalPlanBuilder::values(copies)?.project([column("column1").alias(&copy)])?;
    let copied = copies.cross_join(aggregate.input.as_ref().clone())?.build()?;
    let first = Aggregate::try_new(Arc::new(copied), first_keys, first_calls)?;
    let second =
        Aggregate::try_new(LogicalPlan::Aggregate(first).into(), second_keys, second_calls)?;
    let named = results.into_iter().zip(aggregate.schema.iter());
    let named =
        named.map(|(result, (table, field))| result.alias_qualified(table.cloned(), field.name()));
    Projection::try_new(named.collect(), LogicalPlan::Aggregate(second).into())
        .map(LogicalPlan::Projection)
}

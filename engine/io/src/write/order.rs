//! Brings a query's `ORDER BY` to the top of its plan, where the writer can insist on it.

use std::sync::Arc;

use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, SortExpr, SubqueryAlias};

/// The same rows in the same order. If they have one, the plan ends in a sort, and its keys may
/// follow the plan's own columns.
pub(super) fn sort_last(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(match lift(&plan)? {
        Some((input, keys)) if !matches!(plan, LogicalPlan::Sort(_)) => sorted(input, keys),
        _ => plan,
    })
}

pub(super) fn sorted(input: LogicalPlan, keys: Vec<SortExpr>) -> LogicalPlan {
    LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(input), fetch: None })
}

/// A plan of the same rows, and the keys that put them in this one's order.
fn lift(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let below = match plan {
        LogicalPlan::Sort(sort) if sort.fetch.is_some() => {
            return Ok(Some((plan.clone(), sort.expr.clone())));
        }
        LogicalPlan::Sort(sort) => {
            return Ok(Some((sort.input.as_ref().clone(), sort.expr.clone())));
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_) => lift(plan.inputs()[0])?,
        _ => None,
    };
    let Some((input, keys)) = below else { return Ok(None) };
    let over = |input| plan.with_new_exprs(plan.expressions(), vec![input]);
    Ok(Some(match plan {
        LogicalPlan::Projection(projection) => carry(projection.expr.clone(), input, &keys)?,
        LogicalPlan::SubqueryAlias(alias) => {
            let columns = input.schema().columns().into_iter().map(Expr::Column).collect();
            let (input, keys) = carry(columns, input, &keys)?;
            let inner = Arc::clone(input.schema());
            let renamed = SubqueryAlias::try_new(Arc::new(input), alias.alias.clone())?;
            let rename = |key: &SortExpr| {
                let index =
                    key.expr.try_as_col().and_then(|column| inner.maybe_index_of_column(column));
                let column =
                    renamed.schema.qualified_field(index.expect("a key is carried as a column"));
                key.with_expr(column.into())
            };
            let keys = keys.iter().map(rename).collect();
            (LogicalPlan::SubqueryAlias(renamed), keys)
        }
        // It still needs the order, to know which rows are the first.
        LogicalPlan::Limit(_) => (over(sorted(input, keys.clone()))?, keys),
        _ => (over(input)?, keys),
    }))
}

/// A projection with a column for each key, and the keys as those columns.
fn carry(
    mut columns: Vec<Expr>,
    input: LogicalPlan,
    keys: &[SortExpr],
) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    let mut positions = Vec::new();
    for key in keys {
        let found = columns.iter().position(|column| column.clone().unalias() == key.expr);
        positions.push(found.unwrap_or(columns.len()));
        if found.is_none() {
            columns.push(key.expr.clone().alias(format!("__order_{}", columns.len())));
        }
    }
    let projection = Projection::try_new(columns, Arc::new(input))?;
    let column = |index| Expr::Column(Column::from(projection.schema.qualified_field(index)));
    let keys =
        keys.iter().zip(positions).map(|(key, index)| key.with_expr(column(index))).collect();
    Ok((LogicalPlan::Projection(projection), keys))
}

//! A correlated aggregate with no `GROUP BY` gives a row even where nothing matches the outer row.
//!
//! DataFusion heeds that only in a scalar subquery whose value is made of aggregates and that has no
//! `HAVING`. In any other, each aggregate becomes such a subquery, and the rest moves to the outer query.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::{
    Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Subquery, binary_expr, lit, when,
};

use super::correlation::{is_correlated, is_row_wise};
use crate::corrections::{columns_of, subquery_of};

pub(in crate::corrections) fn move_out(expr: Expr, outer: &DFSchema) -> Result<Transformed<Expr>> {
    let rows = match subquery_of(&expr) {
        Some(Subquery { subquery: rows, .. }) if is_total(rows) => rows,
        _ => return Ok(Transformed::no(expr)),
    };
    if matches!(expr, Expr::ScalarSubquery(_)) && is_plain(rows) {
        return Ok(Transformed::no(expr));
    }
    let Row { exists, values } = row_of(rows, outer)?;
    let value = values.into_iter().next().unwrap_or_default();
    let (found, negated) = match expr {
        Expr::Exists(test) => (exists, test.negated),
        Expr::InSubquery(test) => (exists.and((*test.expr).eq(value)), test.negated),
        Expr::SetComparison(test) => {
            let holds = binary_expr(*test.expr, test.op, value);
            match test.quantifier {
                SetQuantifier::Any => (exists.and(holds), false),
                SetQuantifier::All => (exists.and(!holds), true),
            }
        }
        _ => (when(exists, value).end()?, false),
    };
    Ok(Transformed::yes(if negated { !found } else { found }))
}

/// The same for a lateral subquery, whose values become columns of the left side's rows.
pub(in crate::corrections) fn of_lateral(join: &Join) -> Result<Option<LogicalPlan>> {
    let rows = match join.right.as_ref() {
        LogicalPlan::SubqueryAlias(named) => named.input.as_ref(),
        other => other,
    };
    let LogicalPlan::Subquery(Subquery { subquery: rows, .. }) = rows else { return Ok(None) };
    let is_optional = join.join_type == JoinType::Left;
    if !is_total(rows) || is_plain(rows) || !(is_optional || join.join_type == JoinType::Inner) {
        return Ok(None);
    }
    let Row { exists, values } = row_of(rows, join.left.schema())?;
    let restate = |part: Expr| match part.try_as_col() {
        Some(column) if let Some(at) = join.right.schema().maybe_index_of_column(column) => {
            Ok(Transformed::yes(values[at].clone()))
        }
        _ => Ok(Transformed::no(part)),
    };
    let on = join.filter.clone().map(|on| on.transform_up(restate).data()).transpose()?;
    let matches = on.into_iter().fold(exists, Expr::and);
    let mut columns = columns_of(&join.left);
    for (value, (table, field)) in values.into_iter().zip(join.right.schema().iter()) {
        let value = if is_optional { when(matches.clone(), value).end()? } else { value };
        columns.push(value.alias_qualified(table.cloned(), field.name()));
    }
    let left = LogicalPlanBuilder::from(Arc::clone(&join.left));
    (if is_optional { left } else { left.filter(matches)? }).project(columns)?.build().map(Some)
}

/// Whether it is one aggregate of all the rows that match the outer row.
fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(step) => step.group_expr.is_empty() && is_correlated(plan),
        _ => is_row_wise(plan) && plan.inputs().into_iter().all(is_total),
    }
}

/// Whether it is an aggregate's value, or arithmetic on that which no simplification can take away.
fn is_plain(plan: &LogicalPlan) -> bool {
    let is_scaled = |expr: &Expr| {
        let is_other = |part: &Expr| match part {
            Expr::Column(_) => plan.inputs()[0].schema().fields().iter().any(|f| !f.is_nullable()),
            Expr::BinaryExpr(binary) => !binary.op.is_numerical_operators(),
            Expr::Alias(_) | Expr::Cast(_) | Expr::Literal(..) => false,
            _ => true,
        };
        expr.any_column_refs() && !expr.exists(|part| Ok(is_other(part))).unwrap_or(true)
    };
    let is_value = |expr: &Expr| matches!(expr.clone().unalias(), Expr::Column(_));
    match plan {
        LogicalPlan::Projection(step) => {
            matches!(*step.input, LogicalPlan::Aggregate(_))
                && step.expr.iter().all(|expr| is_value(expr) || is_scaled(expr))
        }
        _ => matches!(plan, LogicalPlan::Aggregate(_)),
    }
}

/// A subquery's only row, in terms of the outer query.
struct Row {
    /// `HAVING` can leave none.
    exists: Expr,
    values: Vec<Expr>,
}

fn row_of(plan: &Arc<LogicalPlan>, outer: &DFSchema) -> Result<Row> {
    let input = match plan.as_ref() {
        LogicalPlan::Projection(step) => &step.input,
        LogicalPlan::Filter(step) => &step.input,
        LogicalPlan::SubqueryAlias(step) => return row_of(&step.input, outer),
        _ => {
            let values = plan.schema().columns().into_iter().map(|column| {
                let subquery = LogicalPlanBuilder::from(Arc::clone(plan));
                let subquery = Arc::new(subquery.project([Expr::Column(column)])?.build()?);
                let outer_ref_columns = subquery.all_out_ref_exprs();
                let spans = Default::default();
                Ok(Expr::ScalarSubquery(Subquery { subquery, outer_ref_columns, spans }))
            });
            return Ok(Row { exists: lit(true), values: values.collect::<Result<_>>()? });
        }
    };
    let Row { exists, values } = row_of(input, outer)?;
    let restate = |expr: Expr| {
        let restated = expr.unalias().transform_up(|part| match part {
            Expr::Column(column) => {
                Ok(Transformed::yes(values[input.schema().index_of_column(&column)?].clone()))
            }
            Expr::OuterReferenceColumn(_, column) if outer.has_column(&column) => {
                Ok(Transformed::yes(Expr::Column(column)))
            }
            _ if subquery_of(&part).is_some_and(|inner| !inner.outer_ref_columns.is_empty()) => {
                plan_err!(
                    "a correlated subquery cannot stand above the aggregate of another. Write it \
                     as a join"
                )
            }
            _ => Ok(Transformed::no(part)),
        });
        restated.data()
    };
    Ok(match plan.as_ref() {
        LogicalPlan::Filter(step) => {
            Row { exists: exists.and(restate(step.predicate.clone())?.is_true()), values }
        }
        _ => {
            let values = plan.expressions().into_iter().map(restate).collect::<Result<_>>()?;
            Row { exists, values }
        }
    })
}

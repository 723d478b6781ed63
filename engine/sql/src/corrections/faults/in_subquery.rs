//! `IN (SELECT ...)` is null where it finds no match but meets a null.
//!
//! DataFusion heeds that only for an uncorrelated `NOT IN` that is a whole term of a `WHERE`.
//! Elsewhere its join says false, so the null is worked out beside it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, Operator, Subquery,
};
use pelton_base::plans::{input_schema, keep_name};

/// What a condition's surroundings make of a null.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A term of a `WHERE`: null counts as false, and DataFusion makes it a semi or anti join.
    Term,
    /// Null counts as false.
    Condition,
    /// Null differs from false.
    Value,
}

pub(in crate::corrections) fn mind_nulls(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let place = match &plan {
        LogicalPlan::Filter(_) => Place::Term,
        LogicalPlan::Join(join) if join.filter.is_some() => Place::Condition,
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => Place::Value,
        _ => return Ok(Transformed::no(plan)),
    };
    let schema = input_schema(&plan)?;
    plan.map_expressions(|expr| match place {
        _ if !expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_))))? => {
            Ok(Transformed::no(expr))
        }
        Place::Value => keep_name(expr, &mut |expr| rewrite(expr, place, &schema)),
        _ => rewrite(expr, place, &schema),
    })
}

fn rewrite(expr: Expr, place: Place, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let inner = match expr {
        Expr::InSubquery(test) => return rewrite_test(test, place, schema),
        Expr::Not(operand) => {
            return match *operand {
                Expr::InSubquery(test) => {
                    let test = InSubquery { negated: !test.negated, ..test };
                    Ok(Transformed::yes(rewrite_test(test, place, schema)?.data))
                }
                other => Ok(rewrite(other, Place::Value, schema)?.update_data(|operand| !operand)),
            };
        }
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => place,
        Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) if place != Place::Value => {
            Place::Condition
        }
        Expr::IsTrue(_) | Expr::IsNotTrue(_) => Place::Condition,
        _ => Place::Value,
    };
    expr.map_children(|child| rewrite(child, inner, schema))
}

fn rewrite_test(test: InSubquery, place: Place, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let InSubquery { expr: value, subquery, negated } = &test;
    let is_anti_join =
        place == Place::Term && subquery.outer_ref_columns.is_empty() && value.any_column_refs();
    if if *negated { is_anti_join } else { place != Place::Value } {
        return Ok(Transformed::no(Expr::InSubquery(test)));
    }
    let exists = |rows: Arc<LogicalPlan>| {
        Expr::Exists(Exists::new(Subquery { subquery: rows, ..subquery.clone() }, false))
    };
    let rows = &subquery.subquery;
    let mut unknown = Vec::new();
    if let Some((relation, field)) = rows.schema().iter().next()
        && field.is_nullable()
    {
        let nulls = Filter::try_new(Expr::from((relation, field)).is_null(), Arc::clone(rows))?;
        unknown.push(exists(Arc::new(LogicalPlan::Filter(nulls))));
    }
    if value.nullable(schema)? {
        unknown.push(value.clone().is_null().and(exists(Arc::clone(rows))));
    }
    let negated = *negated;
    let found = Expr::InSubquery(InSubquery { negated: false, ..test }).is_true();
    let result = match unknown.into_iter().reduce(Expr::or) {
        None => found,
        Some(unknown) if negated && place != Place::Value => found.or(unknown),
        Some(unknown) => found.or(unknown.and(crate::corrections::unknown())),
    };
    Ok(Transformed::yes(if negated { !result } else { result }))
}

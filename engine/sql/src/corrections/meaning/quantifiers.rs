//! `x > ANY (...)` and `x > ALL (...)`, of a list or a subquery.
//!
//! DataFusion overlooks the nulls in a list. It moves `x` into a subquery, compares every pair of
//! rows, and takes `x` for the subquery's column if that has the same table and name. Here `x` is
//! compared with the least or the greatest value instead.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::expr_fn::{bool_or, max, min};
use datafusion::functions_nested::expr_fn::{
    array_empty, array_has, array_max, array_min, array_position,
};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, cast, lit, not,
    scalar_subquery, when,
};
use datafusion::sql::sqlparser::ast;

use super::mixed_numbers::unify;
use crate::corrections::unknown;
use crate::marks::{Mark, take};

const ANY_OF_LIST: Mark = Mark("any");
const ALL_OF_LIST: Mark = Mark("all");

pub(in crate::corrections) fn mark(expr: &mut ast::Expr) {
    let (mark, item, comparison, values) = match expr {
        ast::Expr::AnyOp { left, compare_op, right, .. } => (ANY_OF_LIST, left, compare_op, right),
        ast::Expr::AllOp { left, compare_op, right } => (ALL_OF_LIST, left, compare_op, right),
        _ => return,
    };
    *expr = mark.join(take(item), &comparison.to_string(), take(values));
}

#[derive(Debug)]
pub struct Quantifiers;

impl ExprPlanner for Quantifiers {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let RawBinaryExpr { left, op, right } = expr;
        Ok(PlannerResult::Planned(match left {
            item if let Some(sign) = ANY_OF_LIST.read(&op) => {
                any_of_list(item, comparison(sign)?, right, schema)?
            }
            item if let Some(sign) = ALL_OF_LIST.read(&op) => {
                not(any_of_list(item, opposite(comparison(sign)?), right, schema)?)
            }
            left => return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right })),
        }))
    }
}

pub fn comparison(text: &str) -> Result<Operator> {
    Ok(match text {
        "=" => Operator::Eq,
        "<>" | "!=" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => return plan_err!("ANY and ALL take =, <>, <, <=, > or >=, not {text}"),
    })
}

/// A comparison holds for all values if its opposite holds for none.
pub fn opposite(comparison: Operator) -> Operator {
    comparison.negate().unwrap_or(comparison)
}

/// Whether a comparison other than `=` holds for some value between these bounds, which are values.
fn with_bounds(item: Expr, comparison: Operator, least: Expr, greatest: Expr) -> Expr {
    match comparison {
        Operator::NotEq => item.clone().not_eq(least).or(item.not_eq(greatest)),
        Operator::Lt | Operator::LtEq => binary_expr(item, comparison, greatest),
        _ => binary_expr(item, comparison, least),
    }
}

/// The type in which text is compared with something else. The order of text is not that type's.
fn common_type(item: &Expr, values: &DataType, schema: &DFSchema) -> Option<DataType> {
    let item = item.get_type(schema).ok()?;
    comparison_coercion(&item, values).filter(|_| item.is_string() != values.is_string())
}

fn any_of_list(
    mut item: Expr,
    comparison: Operator,
    mut list: Expr,
    schema: &DFSchema,
) -> Result<Expr> {
    unify(vec![&mut item, &mut list], schema);
    if let Ok(DataType::List(values) | DataType::LargeList(values)) = list.get_type(schema)
        && let Some(common) = common_type(&item, values.data_type(), schema)
    {
        list = cast(list, DataType::new_list(common.clone(), true));
        item = cast(item, common);
    }
    let found = match comparison {
        Operator::Eq => array_has(list.clone(), item),
        _ => with_bounds(item, comparison, array_min(list.clone()), array_max(list.clone())),
    };
    let has_null = array_position(list.clone(), lit(ScalarValue::Null), lit(1_i64)).is_not_null();
    when(list.clone().is_null(), unknown())
        .when(array_empty(list), lit(false))
        .otherwise(found.or(has_null.and(unknown())))
}

/// A comparison other than `=` with the rows of a subquery that names no outer query.
pub fn any_of_rows(
    item: Expr,
    comparison: Operator,
    rows: LogicalPlan,
    schema: &DFSchema,
) -> Result<Expr> {
    let rows = Arc::new(rows);
    let (table, field) = rows.schema().qualified_field(0);
    let mut value = Expr::from((table, field));
    if let Some(common) = common_type(&item, field.data_type(), schema) {
        value = cast(value, common);
    }
    let over_rows = |aggregate: Expr| -> Result<Expr> {
        let rows = LogicalPlanBuilder::from(Arc::clone(&rows));
        Ok(scalar_subquery(Arc::new(rows.aggregate([] as [Expr; 0], [aggregate])?.build()?)))
    };
    let (least, greatest) = (over_rows(min(value.clone()))?, over_rows(max(value.clone()))?);
    // It is null if there are no rows.
    let has_null = over_rows(bool_or(value.is_null()))?;
    let found = with_bounds(item, comparison, least, greatest);
    Ok(has_null.clone().is_not_null().and(found.or(has_null.and(unknown()))))
}

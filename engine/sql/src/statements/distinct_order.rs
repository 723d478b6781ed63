//! After `DISTINCT`, DataFusion finds a computed column by its position, but not by its expression.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, OrderByKind, Query, SelectItem, SetExpr, Value, VisitorMut,
};
use pelton_base::Error;

use crate::walk::each_expression;

pub(super) struct DistinctOrder;

impl VisitorMut for DistinctOrder {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let (SetExpr::Select(select), Some(order)) = (&*query.body, &mut query.order_by)
            && let (Some(Distinct::Distinct), OrderByKind::Expressions(keys)) =
                (&select.distinct, &mut order.kind)
        {
            for key in keys {
                if let Some(index) = position(&key.expr, &select.projection) {
                    key.expr = Expr::value(Value::Number((index + 1).to_string(), false));
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// The item that computes the key, before any `*` or `unnest`, which can be several columns.
fn position(key: &Expr, items: &[SelectItem]) -> Option<usize> {
    let mut expressions = items.iter().map_while(|item| match item {
        SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        SelectItem::UnnamedExpr(expr) if !matches!(expr, Expr::Function(_)) => Some(expr),
        _ => None,
    });
    let index = expressions.position(|expr| expr == key)?;
    (!matches!(key, Expr::Value(_)) && !uses_alias(key, items)).then_some(index)
}

/// In `ORDER BY`, an alias hides the column of its name, so the same text can mean something else.
pub(super) fn uses_alias(key: &Expr, items: &[SelectItem]) -> bool {
    let aliases = items.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(&alias.value),
        _ => None,
    });
    let is_alias = |name: &str| aliases.clone().any(|alias| alias.eq_ignore_ascii_case(name));
    let found = each_expression(key, |part| match part {
        Expr::Identifier(name) if is_alias(&name.value) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

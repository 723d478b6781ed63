//! In `SELECT f(t.x) AS x ... ORDER BY t.x`, the key is the table's column and not the alias.
//!
//! DataFusion cannot hold both under one name. So the key is selected under another, which is left
//! out again once the rows are sorted.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, Ident, OrderByKind, PipeOperator, Query,
    SelectItem, SetExpr, VisitorMut, WildcardAdditionalOptions,
};
use pelton_base::Error;

use super::distinct_order::uses_alias;
use super::names::{normalized, quoted};
use crate::walk::walk;

pub(super) struct HiddenKeys<'a>(pub &'a SessionState);

impl VisitorMut for HiddenKeys<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let (SetExpr::Select(select), Some(order)) = (query.body.as_mut(), &mut query.order_by)
        else {
            return ControlFlow::Continue(());
        };
        // In these, a further column would change the rows.
        let (
            OrderByKind::Expressions(keys),
            None | Some(Distinct::All),
            GroupByExpr::Expressions(..),
            None,
        ) = (&mut order.kind, &select.distinct, &select.group_by, &select.into)
        else {
            return ControlFlow::Continue(());
        };
        let items = &select.projection;
        let mut finder = Finder { state: self.0, items, depth: 0, selected: Vec::new() };
        for key in keys {
            let (written, earlier) = (key.expr.clone(), finder.selected.len());
            walk(&mut key.expr, &mut finder)?;
            // If the query groups by the whole key, a part of it cannot be selected.
            if finder.selected.len() > earlier && !uses_alias(&written, items) {
                finder.selected.truncate(earlier);
                key.expr = finder.select(written);
            }
        }
        let selected = finder.selected;
        if !selected.is_empty() {
            let names = selected.iter().map(|(_, name)| vec![name.clone()].into()).collect();
            let opt_exclude = Some(ExcludeSelectItem::Multiple(names));
            let others = WildcardAdditionalOptions { opt_exclude, ..Default::default() };
            let exprs = vec![SelectItem::Wildcard(others)];
            query.pipe_operators.insert(0, PipeOperator::Select { exprs });
            let item = |(expr, alias)| SelectItem::ExprWithAlias { expr, alias };
            select.projection.extend(selected.into_iter().map(item));
        }
        ControlFlow::Continue(())
    }
}

struct Finder<'a> {
    state: &'a SessionState,
    items: &'a [SelectItem],
    /// How many aggregates and subqueries the walk is inside. Their columns need not be selected.
    depth: usize,
    selected: Vec<(Expr, Ident)>,
}

impl Finder<'_> {
    fn select(&mut self, expr: Expr) -> Expr {
        let name = quoted(&format!("sort key {}", self.selected.len() + 1));
        self.selected.push((expr, name.clone()));
        Expr::Identifier(name)
    }

    fn is_hidden(&self, name: &Ident) -> bool {
        let is_namesake = |other: &Ident| normalized(other) == normalized(name);
        self.items.iter().any(|item| match item {
            SelectItem::ExprWithAlias { expr: Expr::Identifier(own), .. } if is_namesake(own) => {
                false
            }
            SelectItem::ExprWithAlias { expr: Expr::CompoundIdentifier(path), .. }
                if path.last().is_some_and(is_namesake) =>
            {
                false
            }
            SelectItem::ExprWithAlias { alias, .. } => is_namesake(alias),
            _ => false,
        })
    }

    fn has_own_rows(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Function(call) => {
                self.state.aggregate_functions().contains_key(&call.name.to_string().to_lowercase())
            }
            _ => matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. }),
        }
    }
}

impl VisitorMut for Finder<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth += usize::from(self.has_own_rows(expr));
        if let (Expr::CompoundIdentifier(path), 0) = (&*expr, self.depth)
            && path[1..].iter().any(|name| self.is_hidden(name))
        {
            *expr = self.select(expr.clone());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= usize::from(self.has_own_rows(expr));
        ControlFlow::Continue(())
    }
}

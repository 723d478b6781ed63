//! Finds what the clauses of a `SELECT` mean.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr, cast};
use datafusion::sql::planner::{NullOrdering, ParserOptions};
use datafusion::sql::sqlparser::ast::{
    self, Distinct, GroupByExpr, OrderBy, OrderByKind, OrderByOptions, Select, SelectFlavor,
    SelectItem, Value,
};

use super::Binder;
use super::assembly::{Clauses, Uniqueness};
use super::pipes::ALL_COLUMNS;
use super::scope::{Named, Relation, Scope, Sight};
use super::seeds::{ROW_KEY, has_seeded};

/// The column that a number stands for, as a key of a group or a sort.
pub(super) fn at_position(key: &ast::Expr, items: &[Named], clause: &str) -> Result<Option<Expr>> {
    let ast::Expr::Value(literal) = key else { return Ok(None) };
    let Value::Number(digits, false) = &literal.value else { return Ok(None) };
    let Ok(position) = digits.parse::<usize>() else { return Ok(None) };
    let mut shown = items.iter().filter(|item| item.is_shown());
    let count = shown.clone().count();
    match position.checked_sub(1).and_then(|at| shown.nth(at)) {
        Some(item) => Ok(Some(item.value.clone())),
        None => plan_err!("{clause} {position} is out of bounds: the columns are 1 to {count}"),
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: Select, order: Option<OrderBy>) -> Result<Relation> {
        let is_seeded = has_seeded(&select.projection)
            || has_seeded(&select.selection)
            || has_seeded(&select.group_by)
            || has_seeded(&order);
        let Select { distinct, mut projection, from, lateral_views, selection, .. } = select;
        let mut rows = self.from(from)?;
        rows =
            lateral_views.into_iter().try_fold(rows, |rows, view| self.lateral_view(rows, view))?;
        if is_seeded {
            let key;
            (rows.plan, key) = self.with_row_key(rows.plan)?;
            rows.columns.push(Named::hidden(ROW_KEY, key));
        }
        let mut scope = rows.scope();
        if let Some(condition) = selection {
            let condition = self.row_expression(condition, &scope, "WHERE")?;
            rows.plan = self.filtered(rows.plan, condition)?;
        }
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            projection = vec![SelectItem::UnnamedExpr(ast::Expr::Identifier(ALL_COLUMNS.into()))];
        }
        self.name_time_window(&select.group_by, &mut scope)?;
        let mut clauses = Clauses::of(self.items(projection, &mut scope)?);
        let outputs = clauses.items.iter().filter(|item| item.is_shown()).map(Named::without_table);
        scope.outputs.retain(|own| clauses.items.iter().all(|item| item.name != own.name));
        scope.outputs.extend(outputs);
        scope.sight = Sight::Behind;
        clauses.grouping = self.grouping(select.group_by, &clauses.items, &scope)?;
        scope.sight = Sight::InFront;
        if let Some(condition) = select.having {
            clauses.having = Some(self.having(condition, &clauses, &scope)?);
        }
        clauses.qualify = select.qualify.map(|own| self.expression(own, &scope)).transpose()?;
        clauses.uniqueness = match distinct {
            None | Some(Distinct::All) => Uniqueness::None,
            Some(Distinct::Distinct) => Uniqueness::Rows,
            Some(Distinct::On(keys)) => {
                let keys = keys
                    .into_iter()
                    .map(|key| self.key(key, &clauses.items, &scope, "DISTINCT ON"));
                Uniqueness::Keys(keys.collect::<Result<_>>()?)
            }
        };
        if let Some(order) = order {
            clauses.order = self.order(order.kind, &clauses.items, &scope)?;
        }
        self.assemble(rows.plan, clauses)
    }

    /// Spark calls the key `window(time, length)` by the name `window`.
    fn name_time_window(&mut self, keys: &GroupByExpr, scope: &mut Scope) -> Result<()> {
        let GroupByExpr::Expressions(keys, _) = keys else { return Ok(()) };
        for key in keys {
            if matches!(key, ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("window"))
            {
                let value = self.expression(key.clone(), scope)?;
                scope.outputs.push(Named::new("window", value));
            }
        }
        Ok(())
    }

    fn having(&mut self, condition: ast::Expr, clauses: &Clauses, scope: &Scope) -> Result<Expr> {
        if !self.is_spark {
            return self.expression(condition, scope);
        }
        // In Spark, a column that is a key hides an alias.
        let (mut scope, keys) = (scope.clone(), clauses.grouping.keys());
        let columns = Vec::from_iter(
            scope.columns.iter().filter(|own| own.is_shown() && keys.contains(&own.value)),
        );
        scope
            .outputs
            .retain(|own| !columns.iter().any(|key| key.name.eq_ignore_ascii_case(&own.name)));
        let condition = self.expression(condition, &scope)?;
        let is_number = condition.get_type(&scope.schema).is_ok_and(|own| own.is_numeric());
        Ok(if is_number { cast(condition, DataType::Boolean) } else { condition })
    }

    pub(super) fn key(
        &mut self,
        key: ast::Expr,
        items: &[Named],
        scope: &Scope,
        clause: &str,
    ) -> Result<Expr> {
        at_position(&key, items, clause)?.map_or_else(|| self.expression(key, scope), Ok)
    }

    fn order(
        &mut self,
        order: OrderByKind,
        items: &[Named],
        scope: &Scope,
    ) -> Result<Vec<SortExpr>> {
        let nulls = match self.is_spark {
            true => NullOrdering::NullsMin,
            false => {
                ParserOptions::from(&self.catalog.state.config_options().sql_parser)
                    .default_null_ordering
            }
        };
        let sort = |key: Expr, OrderByOptions { asc, nulls_first }| {
            let ascends = asc.unwrap_or(true);
            key.sort(ascends, nulls_first.unwrap_or_else(|| nulls.nulls_first(ascends)))
        };
        let by_all = |options| {
            let shown = items.iter().filter(|item| item.is_shown());
            Ok(shown.map(|item| sort(item.value.clone(), options)).collect())
        };
        let keys = match order {
            OrderByKind::All(options) => return by_all(options),
            OrderByKind::Expressions(keys) => keys,
        };
        if let [only] = &keys[..]
            && let ast::Expr::Identifier(word) = &only.expr
            && word.quote_style.is_none()
            && word.value.eq_ignore_ascii_case("all")
            && self.lookup(std::slice::from_ref(word), scope, false)?.is_none()
        {
            return by_all(only.options);
        }
        let keys = keys.into_iter();
        keys.map(|key| Ok(sort(self.key(key.expr, items, scope, "ORDER BY")?, key.options)))
            .collect()
    }

    pub(super) fn sorted(&mut self, rows: Relation, order: OrderByKind) -> Result<Relation> {
        let scope = rows.scope();
        let mut clauses = Clauses::of(rows.columns);
        clauses.order = self.order(order, &clauses.items, &scope)?;
        self.assemble(rows.plan, clauses)
    }
}

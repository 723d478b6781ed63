//! `PIVOT` and `UNPIVOT`.

use std::collections::HashSet;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::{Expr, Operator, lit, when};
use datafusion::sql::sqlparser::ast::{
    self, ExprWithAlias, NullInclusion, PivotValueSource, TableFactor, Value,
};
use itertools::Itertools;

use super::Binder;
use super::assembly::Clauses;
use super::build::{filter, has};
use super::grouping::Grouping;
use super::items::path_of;
use super::scope::{Named, Relation, Scope};
use super::subqueries::is_null_without_rows;

fn parts_of(row: ast::Expr) -> Vec<ast::Expr> {
    if let ast::Expr::Tuple(parts) = row { parts } else { vec![row] }
}

/// A value or a column as part of a name.
fn label(expr: &ast::Expr) -> String {
    match expr {
        ast::Expr::Value(own) if own.value == Value::Null => "null".into(),
        ast::Expr::Value(own) if let Some(text) = own.value.clone().into_string() => text,
        ast::Expr::Tuple(parts) => format!("{{{}}}", parts.iter().map(label).join(", ")),
        _ => path_of(expr)
            .and_then(|mut path| path.pop())
            .map_or_else(|| expr.to_string(), |own| own.value),
    }
}

/// Gives each aggregate only the rows that pass a test.
fn among(value: Expr, test: &Expr) -> Result<Expr> {
    let narrowed = value.transform_up(|part| {
        let Expr::AggregateFunction(mut call) = part else { return Ok(Transformed::no(part)) };
        let own = call.params.filter.take().map(|own| *own);
        call.params.filter = own.into_iter().chain([test.clone()]).reduce(Expr::and).map(Box::new);
        Ok(Transformed::yes(Expr::AggregateFunction(call)))
    });
    Ok(narrowed?.data)
}

/// The columns that none of the values uses.
fn others<'a>(rows: &Relation, used: impl IntoIterator<Item = &'a Expr>) -> Vec<Named> {
    let used = HashSet::<_>::from_iter(used.into_iter().flat_map(Expr::column_refs));
    rows.shown().filter(|column| column.value.column_refs().is_disjoint(&used)).cloned().collect()
}

impl Binder<'_> {
    fn all(&mut self, exprs: Vec<ast::Expr>, scope: &Scope) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|own| self.expression(own, scope)).collect()
    }

    pub(super) fn pivot(&mut self, pivot: TableFactor) -> Result<Relation> {
        let TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column,
            value_source,
            default_on_null,
            alias,
        } = pivot
        else {
            return internal_err!("this is no PIVOT");
        };
        let (PivotValueSource::List(choices), None) = (value_source, default_on_null) else {
            return plan_err!("PIVOT takes a list of values, and no default");
        };
        let rows = self.factor(*table)?;
        let scope = rows.scope();
        let keys = self.all(value_column.into_iter().flat_map(parts_of).collect(), &scope)?;
        let calls =
            self.all(aggregate_functions.iter().map(|own| own.expr.clone()).collect(), &scope)?;
        if !calls.iter().all(|call| has(call, |part| matches!(part, Expr::AggregateFunction(_)))) {
            return plan_err!("PIVOT takes aggregates before FOR");
        }
        let mut items = others(&rows, keys.iter().chain(&calls));
        let grouping = Grouping::by(items.iter().map(|own| own.value.clone()).collect());
        for ExprWithAlias { expr, alias } in choices {
            let name = alias.map_or_else(|| label(&expr), |own| self.spelling.stored(&own));
            let values = self
                .all(if keys.len() > 1 { parts_of(expr) } else { vec![expr] }, &Scope::empty())?;
            if values.len() != keys.len() {
                return plan_err!(
                    "PIVOT has {} columns, but {name} has {} values",
                    keys.len(),
                    values.len()
                );
            }
            let terms = keys.iter().zip(values);
            let terms = terms.map(|(key, own)| {
                self.compared(key.clone(), Operator::IsNotDistinctFrom, own, &scope.schema)
            });
            let test = terms.reduce(Expr::and).unwrap_or(lit(true));
            for (call, written) in calls.iter().zip(&aggregate_functions) {
                let mut value = among(call.clone(), &test)?;
                if !is_null_without_rows(call) {
                    value =
                        when(among(count_all().unalias(), &test)?.gt(lit(0_i64)), value).end()?;
                }
                let own = written
                    .alias
                    .as_ref()
                    .map_or_else(|| written.expr.to_string(), |own| self.spelling.stored(own));
                items.push(Named::new(
                    if calls.len() > 1 { format!("{name}_{own}") } else { name.clone() },
                    value,
                ));
            }
        }
        let rows = self.assemble(rows.plan, Clauses { grouping, ..Clauses::of(items) })?;
        self.aliased(rows, alias)
    }

    pub(super) fn unpivot(&mut self, unpivot: TableFactor) -> Result<Relation> {
        let TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } = unpivot
        else {
            return internal_err!("this is no UNPIVOT");
        };
        let (rows, names) = (self.factor(*table)?, parts_of(value));
        let (scope, mut labels, mut sets) = (rows.scope(), Vec::new(), Vec::new());
        for ExprWithAlias { expr, alias } in columns {
            let parts = parts_of(expr);
            if parts.len() != names.len() {
                return plan_err!("each set of columns in UNPIVOT must have {}", names.len());
            }
            labels.push(lit(
                alias.map_or_else(|| parts.iter().map(label).join("_"), |own| own.value)
            ));
            sets.push(self.all(parts, &scope)?);
        }
        let mut new =
            vec![Named::new(self.spelling.stored(&name), self.one_after_another(labels, &scope))];
        for (at, name) in names.iter().enumerate() {
            let name =
                path_of(name).and_then(|mut path| path.pop()).map(|own| self.spelling.stored(&own));
            let values = sets.iter().map(|set| set[at].clone()).collect();
            new.push(Named::new(name.unwrap_or_default(), self.one_after_another(values, &scope)));
        }
        let kept = Relation { columns: others(&rows, sets.iter().flatten()), plan: rows.plan };
        let mut rows = self.generated(kept, new, None)?;
        if null_inclusion != Some(NullInclusion::IncludeNulls) {
            let known = rows
                .columns
                .iter()
                .rev()
                .take(names.len())
                .map(|own| own.value.clone().is_not_null());
            rows.plan = filter(rows.plan, known.reduce(Expr::or))?;
        }
        let rows = self.projected(rows.plan, rows.columns)?;
        self.aliased(rows, alias)
    }
}

//! Builds the steps of a `SELECT` that follow its `WHERE`, in the order that SQL gives them.

use std::collections::HashSet;

use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr,
};
use itertools::Itertools;

use super::Binder;
use super::build::{Replacements, columns, has, innermost, project, sort};
use super::generators::is_unnest;
use super::grouping::Grouping;
use super::scope::{Named, Relation};
use super::subqueries::Outer;

#[derive(Default, PartialEq)]
pub(super) enum Uniqueness {
    #[default]
    None,
    Rows,
    Keys(Vec<Expr>),
}

/// Each step puts its columns in place of the expressions that it has computed.
#[derive(Default)]
pub(super) struct Clauses {
    pub items: Vec<Named>,
    pub grouping: Grouping,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub uniqueness: Uniqueness,
    pub order: Vec<SortExpr>,
}

impl Clauses {
    pub fn of(items: Vec<Named>) -> Self {
        Self { items, ..Self::default() }
    }

    /// All that are computed after the groups.
    pub fn expressions(&mut self) -> Vec<&mut Expr> {
        let keys =
            if let Uniqueness::Keys(keys) = &mut self.uniqueness { &mut keys[..] } else { &mut [] };
        let items = self.items.iter_mut().map(|item| &mut item.value);
        let order = self.order.iter_mut().map(|key| &mut key.expr);
        items.chain(&mut self.having).chain(&mut self.qualify).chain(keys).chain(order).collect()
    }
}

fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

impl Binder<'_> {
    pub(super) fn assemble(&mut self, rows: LogicalPlan, mut clauses: Clauses) -> Result<Relation> {
        let mut rows = self.grouped(rows, &mut clauses)?;
        if let Some(condition) = clauses.having.take() {
            if has(&condition, is_window) {
                return plan_err!("window functions are not allowed in HAVING. Use QUALIFY");
            }
            rows = self.filtered(rows, condition)?;
        }
        let has_windows = clauses.expressions().iter().any(|own| has(own, is_window));
        rows = self.windowed(rows, &mut clauses)?;
        if let Some(condition) = clauses.qualify.take() {
            if !has_windows {
                return plan_err!(
                    "QUALIFY needs a window function, in itself or in the SELECT list"
                );
            }
            rows = self.filtered(rows, condition)?;
        }
        rows = self.unnested(rows, clauses.expressions())?;
        let mut outer = Outer::new(rows);
        self.attach_all(&mut outer, clauses.expressions())?;
        self.finish(outer.plan, clauses)
    }

    fn windowed(&mut self, mut rows: LogicalPlan, clauses: &mut Clauses) -> Result<LogicalPlan> {
        loop {
            let written = innermost(clauses.expressions().into_iter().map(|own| &*own), is_window);
            if written.is_empty() {
                return Ok(rows);
            }
            if written.iter().any(|call| has(call, is_unnest)) {
                rows = self.unnested(rows, clauses.expressions())?;
                continue;
            }
            let (mut calls, mut outer) = (written.clone(), Outer::new(rows));
            self.attach_all(&mut outer, &mut calls)?;
            let results = self.tell_apart(&mut calls, &outer.plan);
            let (renamed, plain): (Vec<_>, Vec<_>) =
                calls.into_iter().partition(|call| !is_window(call));
            rows = LogicalPlanBuilder::window_plan(outer.plan, plain)?;
            for call in renamed {
                rows = LogicalPlanBuilder::from(rows).window([call])?.build()?;
            }
            Replacements::from_iter(written.into_iter().zip(results))
                .change(clauses.expressions())?;
        }
    }

    /// Gives the columns that calls make. DataFusion names a call without its casts, so two may need
    /// names of their own.
    pub(super) fn tell_apart(&self, calls: &mut [Expr], input: &LogicalPlan) -> Vec<Expr> {
        let mut taken =
            HashSet::<_>::from_iter(input.schema().fields().iter().map(|own| own.name().clone()));
        let column = |call: &mut Expr| {
            let name = call.schema_name().to_string();
            if taken.insert(name.clone()) {
                return Column::from_name(name).into();
            }
            let column;
            (*call, column) = self.fresh.column(std::mem::take(call));
            column
        };
        calls.iter_mut().map(column).collect()
    }

    /// The values under names that a plan can hold side by side. A repeated name gets a number.
    fn under_names(&self, items: &[Named]) -> Vec<Expr> {
        let (mut plain, mut qualified, mut seen) = (HashSet::new(), HashSet::new(), HashSet::new());
        let mut name = |item: &Named| match &item.value {
            _ if !item.is_shown() => self.fresh.column(item.value.clone()).0,
            Expr::Column(own)
                if own.name == item.name
                    && own.relation.is_some()
                    && !plain.contains(&own.name)
                    && seen.insert(own.clone()) =>
            {
                qualified.insert(own.name.clone());
                item.value.clone()
            }
            value => {
                let names = (1..).map(|number| format!("{}_{number}", item.name));
                let mut names = [item.name.clone()].into_iter().chain(names);
                let name =
                    names.find(|name| !qualified.contains(name) && plain.insert(name.clone()));
                super::build::named_as(value.clone(), &Column::from_name(name.unwrap_or_default()))
            }
        };
        items.iter().map(&mut name).collect()
    }

    pub(super) fn projected(&self, rows: LogicalPlan, items: Vec<Named>) -> Result<Relation> {
        Ok(relation(project(rows, self.under_names(&items))?, items))
    }

    fn finish(&mut self, rows: LogicalPlan, clauses: Clauses) -> Result<Relation> {
        let Clauses { items, uniqueness, mut order, .. } = clauses;
        let mut values = self.under_names(&items);
        if let Uniqueness::Keys(keys) = uniqueness {
            let order = (!order.is_empty()).then_some(order);
            let step = DistinctOn::try_new(keys, values, order, rows.into())?;
            return Ok(relation(LogicalPlan::Distinct(Distinct::On(step)), items));
        }
        let results =
            values.iter().map(Expr::qualified_name).map(|(table, name)| Column::new(table, name));
        let selected =
            items.iter().zip(results).map(|(item, own)| (item.value.clone(), Expr::from(own)));
        let selected = Replacements::from_iter(selected.filter(|_| !order.is_empty()));
        order.retain(|key| key.expr.as_literal().is_none());
        for key in &mut order {
            key.expr = match selected.get(&key.expr) {
                Some(column) => column.clone(),
                None if uniqueness == Uniqueness::Rows => {
                    from_selected(&key.expr, &items, &selected)?
                }
                None => {
                    let mut carried = |own: Expr| {
                        selected.get(&own).cloned().unwrap_or_else(|| {
                            let (value, column) = self.fresh.column(own);
                            values.push(value);
                            column
                        })
                    };
                    match key.expr.is_volatile() {
                        true => carried(key.expr.clone()),
                        // The key is computed by the sort, which may run elsewhere than its input.
                        false => {
                            let parts = key
                                .expr
                                .column_refs()
                                .into_iter()
                                .sorted()
                                .cloned()
                                .map(Expr::from);
                            let parts = Replacements::from_iter(
                                parts.map(|own| (own.clone(), carried(own))),
                            );
                            parts.apply(key.expr.clone())?
                        }
                    }
                }
            };
        }
        let has_further_keys = values.len() > items.len();
        let mut rows = project(rows, values)?;
        if uniqueness == Uniqueness::Rows {
            rows = LogicalPlanBuilder::from(rows).distinct()?.build()?;
        }
        rows = sort(rows, order);
        if has_further_keys {
            let shown = columns(&rows).into_iter().take(items.len());
            rows = project(rows, shown)?;
        }
        Ok(relation(rows, items))
    }
}

/// A key of a sort after `DISTINCT`, in terms of the result's columns.
fn from_selected(key: &Expr, items: &[Named], selected: &Replacements) -> Result<Expr> {
    let blanks =
        Replacements::from_iter(items.iter().map(|own| (own.value.clone(), Expr::default())));
    match blanks.apply(key.clone())?.column_refs().into_iter().min() {
        Some(column) => plan_err!(
            "For SELECT DISTINCT, ORDER BY expressions {} must appear in select list",
            column.name
        ),
        None => selected.apply(key.clone()),
    }
}

/// The items are the plan's columns by now.
fn relation(plan: LogicalPlan, mut items: Vec<Named>) -> Relation {
    items.iter_mut().zip(columns(&plan)).for_each(|(item, column)| item.value = column);
    Relation { plan, columns: items }
}

//! `VALUES`, and the set operations.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union};
use datafusion::sql::sqlparser::ast::{Ident, SetExpr, SetOperator, SetQuantifier, Values};
use itertools::Itertools;
use pelton_base::planning::stop_if_cancelled;

use super::Binder;
use super::assembly::Clauses;
use super::build::{columns, has};
use super::from::under_names;
use super::scope::{Named, Relation, Scope};
use super::subqueries::has_subquery;
use crate::corrections::{count_duplicates, early_types, unify};
use crate::spark;

impl Binder<'_> {
    pub(super) fn body(&mut self, mut body: SetExpr) -> Result<Relation> {
        // A long chain would take too much stack.
        let mut operations = Vec::new();
        let first = loop {
            match body {
                SetExpr::SetOperation { left, op, set_quantifier, right } => {
                    operations.push((op, set_quantifier, right));
                    body = *left;
                }
                SetExpr::Select(select) => break self.select(*select, None)?,
                SetExpr::Query(query) => break self.query(*query)?,
                SetExpr::Values(values) => break self.values(values)?,
                _ => return plan_err!("a change of rows is not supported inside a query"),
            }
        };
        let mut rows = self.close(first)?;
        for (operator, quantifier, right) in operations.into_iter().rev() {
            stop_if_cancelled();
            let right = self.body(*right)?;
            rows = self.combined(rows, operator, quantifier, right)?;
        }
        Ok(rows)
    }

    /// The set operations of DataFusion go by names, which must differ.
    fn with_distinct_names(&self, rows: Relation) -> Result<LogicalPlan> {
        let names =
            Vec::from_iter(rows.plan.schema().fields().iter().map(|own| own.name().clone()));
        if names.iter().all_unique() {
            return Ok(rows.plan);
        }
        let name = |(at, name): (usize, &String)| match names[..at].contains(name) {
            true => self.fresh.name("value"),
            false => name.clone(),
        };
        under_names(rows.plan, &Vec::from_iter(names.iter().enumerate().map(name)))
    }

    fn combined(
        &mut self,
        mut left: Relation,
        operator: SetOperator,
        quantifier: SetQuantifier,
        mut right: Relation,
    ) -> Result<Relation> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        if matches!(quantifier, ByName | AllByName | DistinctByName) {
            if operator != SetOperator::Union {
                return plan_err!("{operator} {quantifier} is not supported");
            }
            (left, right) = self.by_name(left, right)?;
        }
        if left.columns.len() != right.columns.len() {
            let (a, b) = (left.columns.len(), right.columns.len());
            return plan_err!("{operator} queries have different number of columns: {a} and {b}");
        }
        if self.is_spark {
            (left, right) = self.in_common_types(left, right)?;
        }
        let (mut names, keeps_all) = (left.columns.clone(), matches!(quantifier, All | AllByName));
        let (left, right) = (self.with_distinct_names(left)?, self.with_distinct_names(right)?);
        let plan = match operator {
            SetOperator::Union if keeps_all => {
                LogicalPlanBuilder::from(left).union(right)?.build()?
            }
            SetOperator::Union => LogicalPlanBuilder::from(left).union_distinct(right)?.build()?,
            _ => {
                let (left, right) = (early_types(left)?, early_types(right)?);
                let rows = match operator {
                    SetOperator::Intersect => {
                        LogicalPlanBuilder::intersect(left, right, keeps_all)?
                    }
                    _ => LogicalPlanBuilder::except(left, right, keeps_all)?,
                };
                if keeps_all { count_duplicates(rows)? } else { rows }
            }
        };
        names.iter_mut().zip(columns(&plan)).for_each(|(own, column)| own.value = column);
        Ok(Relation { plan, columns: names })
    }

    /// Casts the columns that Spark would bring to another type than DataFusion does.
    fn in_common_types(&self, left: Relation, right: Relation) -> Result<(Relation, Relation)> {
        let mut sides = [left, right];
        let types = sides.each_ref().map(|side| Arc::clone(side.plan.schema()));
        if types[0]
            .fields()
            .iter()
            .zip(types[1].fields())
            .any(|(a, b)| a.data_type() != b.data_type())
        {
            for side in &mut sides {
                side.plan = early_types(std::mem::take(&mut side.plan))?;
            }
        }
        let [mut left, mut right] = sides;
        let schemas = [Arc::clone(left.plan.schema()), Arc::clone(right.plan.schema())];
        let mut is_changed = false;
        for (a, b) in left.columns.iter_mut().zip(&mut right.columns) {
            is_changed |=
                spark::unify_sides([&mut a.value, &mut b.value], [&schemas[0], &schemas[1]]);
        }
        Ok(match is_changed {
            true => (
                self.projected(left.plan, left.columns)?,
                self.projected(right.plan, right.columns)?,
            ),
            false => (left, right),
        })
    }

    /// Gives both sides all the columns of either, in one order.
    fn by_name(&self, mut left: Relation, right: Relation) -> Result<(Relation, Relation)> {
        for side in [&left, &right] {
            if let Some(name) = side.columns.iter().map(|own| &own.name).duplicates().next() {
                return plan_err!(
                    "BY NAME cannot match the column '{name}', which one side has twice"
                );
            }
        }
        let mut matched = vec![Expr::default(); left.columns.len()];
        let own = left.columns.clone();
        for column in &right.columns {
            let name = Ident::new(&column.name);
            let is_alone = right
                .columns
                .iter()
                .filter(|other| self.spelling.matches(&name, &other.name))
                .count()
                == 1;
            let exact = own.iter().position(|other| other.name == column.name);
            match exact
                .or_else(|| self.spelling.position(&own, &[], &name).ok()?.filter(|_| is_alone))
            {
                Some(at) => matched[at] = column.value.clone(),
                None => {
                    left.columns.push(Named::new(&column.name, Expr::default()));
                    matched.push(column.value.clone());
                }
            }
        }
        let matched =
            left.columns.iter().zip(matched).map(|(own, value)| Named::new(&own.name, value));
        let right = self.projected(right.plan, matched.collect())?;
        Ok((self.projected(left.plan, left.columns)?, right))
    }

    /// Brings values that stand in one column to one type.
    pub(super) fn unify(&self, mut values: Vec<&mut Expr>, schema: &DFSchema) {
        if self.is_spark {
            spark::unify(values.iter_mut().map(|own| &mut **own).collect(), schema);
        }
        unify(values, schema);
    }

    fn values(&mut self, values: Values) -> Result<Relation> {
        let (scope, mut rows) = (Scope::empty(), Vec::new());
        for row in values.rows {
            let cells =
                row.content.into_iter().map(|cell| self.row_expression(cell, &scope, "VALUES"));
            rows.push(cells.collect::<Result<Vec<_>>>()?);
        }
        let Ok(width) = rows.iter().map(Vec::len).all_equal_value() else {
            return plan_err!("the rows of VALUES must all have the same number of values");
        };
        for at in 0..width {
            self.unify(rows.iter_mut().map(|row| &mut row[at]).collect(), &scope.schema);
        }
        let stem = if self.is_spark { "col" } else { "column" };
        let names = Vec::from_iter((1..=width).map(|number| format!("{stem}{number}")));
        // DataFusion computes the cells of `VALUES` while it plans, when no subquery has run.
        let is_late = |cell: &Expr| {
            has_subquery(cell)
                || has(cell, |own| {
                    matches!(
                        own,
                        Expr::ScalarSubquery(_) | Expr::OuterReferenceColumn(..) | Expr::Unnest(_)
                    )
                })
        };
        if !rows.iter().flatten().any(is_late) {
            let plan = early_types(LogicalPlanBuilder::values(rows)?.build()?)?;
            return Ok(Relation::of(if self.is_spark { under_names(plan, &names)? } else { plan }));
        }
        let mut inputs = Vec::new();
        for row in rows {
            let items = names.iter().zip(row).map(|(name, cell)| Named::new(name, cell)).collect();
            inputs.push(Arc::new(
                self.assemble(LogicalPlanBuilder::empty(true).build()?, Clauses::of(items))?.plan,
            ));
        }
        Ok(Relation::of(match inputs.len() {
            1 => Arc::unwrap_or_clone(inputs.remove(0)),
            _ => LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
        }))
    }
}

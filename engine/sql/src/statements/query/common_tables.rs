//! The tables of `WITH` clauses. Each reading of one is a copy of its plan.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::Schema;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, Cte, CteAsMaterialized, Ident, Query, SetExpr, SetOperator, SetQuantifier, TableAlias,
    Visit, With,
};
use pelton_base::plans::Materialized;

use super::Binder;
use super::build::{columns, project};
use super::scope::Relation;
use crate::corrections::{early_types, forget_dependencies, is_volatile};
use crate::statements::{has_clauses, idents};
use crate::walk::{each_expression, each_relation};

/// A view keeps its plan, so the numbers of different statements can meet in one query.
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);

/// The same rows, computed once however many copies of the result are read.
pub(super) fn materialized(rows: LogicalPlan) -> LogicalPlan {
    Materialized::reading(NEXT_NUMBER.fetch_add(1, Ordering::Relaxed), rows)
}

pub(super) struct CommonTable {
    name: String,
    rows: Relation,
}

impl Binder<'_> {
    pub(super) fn common_table(&self, name: &Ident) -> Option<Relation> {
        let mut tables = self.common_tables.iter().rev();
        tables.find(|own| self.spelling.matches(name, &own.name)).map(|own| own.rows.clone())
    }

    fn readings(&self, tree: &impl Visit, table: &str) -> usize {
        let mut count = 0;
        each_relation(tree, &mut |name| {
            count += usize::from(
                matches!(&idents(name)[..], [own] if self.spelling.matches(own, table)),
            );
        });
        count
    }

    pub(super) fn with(&mut self, with: With, rest: &Query) -> Result<()> {
        let (start, mut tables) = (self.common_tables.len(), with.cte_tables.into_iter());
        while let Some(Cte { alias, query, materialized: wish, .. }) = tables.next() {
            let name = self.spelling.stored(&alias.name);
            if self.common_tables[start..].iter().any(|own| own.name == name) {
                return plan_err!("WITH query name \"{name}\" specified more than once");
            }
            let mut rows = match with.recursive && self.readings(&query, &name) > 0 {
                true => self.recursive(*query, &alias)?,
                false => self.query(*query)?,
            };
            rows.plan = forget_dependencies(early_types(rows.plan)?)?.data;
            rows = self.aliased(rows, Some(alias))?;
            if wish == Some(CteAsMaterialized::Materialized) || is_volatile(&rows.plan)? {
                let later = tables.as_slice().iter().map(|table| self.readings(table, &name));
                if later.sum::<usize>() + self.readings(rest, &name) > 1 {
                    rows.plan = materialized(rows.plan);
                }
            }
            self.common_tables.push(CommonTable { name, rows });
        }
        Ok(())
    }

    fn recursive(&mut self, mut query: Query, alias: &TableAlias) -> Result<Relation> {
        let (table, name) = (&alias.name, self.spelling.stored(&alias.name));
        let outer_tables = self.common_tables.len();
        let (first, quantifier, next) = loop {
            if let Some(with) = query.with.take() {
                self.with(with, &query)?;
            }
            let is_bare = !has_clauses(&query);
            match *query.body {
                SetExpr::Query(inner) if is_bare => query = *inner,
                SetExpr::SetOperation { op: SetOperator::Union, left, set_quantifier, right }
                    if self.readings(&right, &name) > 0 =>
                {
                    use SetQuantifier::{All, Distinct, None};
                    if !is_bare || !matches!(set_quantifier, All | Distinct | None) {
                        return plan_err!(
                            "ORDER BY, LIMIT or BY NAME on the union of the recursive table {table} is not supported"
                        );
                    }
                    break (left, set_quantifier, right);
                }
                // The name is that of another table.
                body => {
                    let rows = self.query(Query { body: body.into(), ..query });
                    self.common_tables.truncate(outer_tables);
                    return rows;
                }
            }
        };
        let find_reading = |expr: &ast::Expr| match self.readings(expr, &name) {
            0 => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        if each_expression(&next, find_reading).is_break() {
            return plan_err!(
                "the recursive table {table} cannot read itself in a subquery. Write that as a join"
            );
        }
        let mut first = self.body(*first)?;
        first.plan = early_types(first.plan)?;
        if !alias.columns.is_empty() {
            self.rename(
                &mut first.columns,
                &Vec::from_iter(alias.columns.iter().map(|own| own.name.clone())),
            )?;
            first = self.projected(first.plan, first.columns)?;
        }
        let fields =
            first.plan.schema().fields().iter().map(|own| own.as_ref().clone().with_nullable(true));
        let source = self
            .catalog
            .create_cte_work_table(&name, Arc::new(Schema::new(Vec::from_iter(fields))))?;
        let scan = LogicalPlanBuilder::scan(TableReference::bare(&*name), source, None)?.build()?;
        let rows = Relation::of(scan).in_table([name.clone()].into());
        self.common_tables.push(CommonTable { name: name.clone(), rows });
        let next = early_types(self.body(*next)?.plan)?;
        self.common_tables.truncate(outer_tables);
        // This keeps the casts to the table's types apart from those that were written.
        let (values, is_distinct) = (columns(&next), quantifier != SetQuantifier::All);
        let rounds = LogicalPlanBuilder::from(first.plan).to_recursive_query(
            name,
            project(next, values)?,
            is_distinct,
        );
        Ok(Relation::of(rounds?.build()?))
    }
}

//! Prepares the tables of `WITH` clauses.
//!
//! DataFusion puts a copy of a table's plan wherever the table is read. The readings of a table that
//! has several are marked, so that [`Relations`](super::relations::Relations) can have them share
//! their rows. DataFusion also ignores the clauses around a union in `WITH RECURSIVE`.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Cte, CteAsMaterialized, Expr, Ident, Query, SetExpr, SetOperator, SetQuantifier, TableFactor,
    VisitorMut,
};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::{Error, Result};

use super::names::normalized;
use super::{has_clauses, query_of, select_all};
use crate::marks::{flow, outcome};
use crate::walk::walk;

/// A view keeps its plan, so the numbers of different statements can meet in one query.
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);

/// Marks a reading. It stands in the `PARTITION` clause, which no statement may have.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub table: usize,
    /// Whether the statement says `AS MATERIALIZED`.
    pub is_materialized: bool,
}

impl Reading {
    fn mark(self) -> Vec<Ident> {
        vec![Ident::new(self.table.to_string()), Ident::new(self.is_materialized.to_string())]
    }

    pub fn of(table: &TableFactor) -> Option<Self> {
        let TableFactor::Table { partitions, .. } = table else { return None };
        let [table, is_materialized] = partitions.as_slice() else { return None };
        Some(Self {
            table: table.value.parse().ok()?,
            is_materialized: is_materialized.value.parse().ok()?,
        })
    }
}

pub(super) struct CommonTables<'a>(pub &'a SessionState);

impl VisitorMut for CommonTables<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let Some(mut with) = query.with.take() else { return ControlFlow::Continue(()) };
        let mut tables = with.cte_tables.as_mut_slice();
        while let [table, later @ ..] = tables {
            stop_if_cancelled();
            if with.recursive {
                flow(prepare_recursive(table, self.0))?;
            }
            let mut readings = Readings::of(table);
            let mut visit = |readings: &mut Readings| {
                later.iter_mut().try_for_each(|other| walk(other, readings))?;
                walk(query, readings)
            };
            visit(&mut readings)?;
            if readings.count > 1 {
                readings.mark = Some(Reading {
                    table: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
                    is_materialized: table.materialized == Some(CteAsMaterialized::Materialized),
                });
                visit(&mut readings)?;
            }
            tables = later;
        }
        query.with = Some(with);
        ControlFlow::Continue(())
    }
}

fn prepare_recursive(table: &mut Cte, state: &SessionState) -> Result<()> {
    use SetQuantifier::{AllByName, ByName, DistinctByName};
    let (mut readings, is_bare) = (Readings::of(table), !has_clauses(&table.query));
    let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, right, .. } =
        table.query.body.as_mut()
    else {
        return Ok(());
    };
    outcome(walk(right, &mut readings))?;
    let name = &table.alias.name;
    if readings.count == 0 {
        // In brackets, it is planned as any other query.
        *table.query = query_of(SetExpr::Query(table.query.clone()));
    } else if readings.is_in_subquery {
        return Err(Error::sql(format!(
            "the recursive table {name} cannot read itself in a subquery. Write that as a join"
        )));
    } else if !is_bare || matches!(set_quantifier, ByName | AllByName | DistinctByName) {
        return Err(Error::unsupported(format!(
            "WITH, ORDER BY, LIMIT or BY NAME on the union of the recursive table {name}"
        )));
    } else {
        // This keeps the casts to the table's types apart from those that were written.
        **right = SetExpr::Select(select_all(right.as_ref().clone(), state)?);
    }
    Ok(())
}

/// Counts or marks the readings of one table. No inner `WITH` can take its name.
struct Readings {
    name: String,
    count: usize,
    mark: Option<Reading>,
    /// How many expressions the walk is inside, and whether a reading was inside any.
    depth: usize,
    is_in_subquery: bool,
}

impl Readings {
    fn of(table: &Cte) -> Self {
        Self {
            name: normalized(&table.alias.name),
            count: 0,
            mark: None,
            depth: 0,
            is_in_subquery: false,
        }
    }
}

impl VisitorMut for Readings {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, args: None, partitions, .. } = table
            && let [name] = name.0.as_slice()
            && name.as_ident().is_some_and(|name| normalized(name) == self.name)
        {
            self.count += 1;
            self.is_in_subquery |= self.depth > 0;
            if let Some(reading) = self.mark {
                *partitions = reading.mark();
            }
        }
        ControlFlow::Continue(())
    }
}

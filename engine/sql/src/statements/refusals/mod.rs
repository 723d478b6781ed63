//! Refuses the syntax that DataFusion parses and then ignores or misreads.
//!
//! Each node of the syntax tree is taken apart here with all of its fields named, so that a field
//! from a newer parser does not compile until it is carried out or refused. A field that is bound to
//! `_` is carried out, is refused by DataFusion, or only records how something was spelt.

mod calls;
mod expressions;
mod queries;
mod statements;
mod tables;

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, Statement, TableFactor, VisitorMut};
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};

use crate::marks::flow;

pub(super) fn check(statement: &mut Parsed, state: &SessionState) -> Result<()> {
    if let Parsed::CreateExternalTable(table) = statement {
        statements::check_columns(&table.columns, &table.constraints)?;
    }
    super::visit(statement, &mut Refusals { state, changes_rows: false })
}

/// Fails on the first of the clauses that is present.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    clauses
        .iter()
        .find(|(present, _)| *present)
        .map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

struct Refusals<'a> {
    state: &'a SessionState,
    /// Whether the statement is a `DELETE` or an `UPDATE`.
    changes_rows: bool,
}

impl VisitorMut for Refusals<'_> {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        self.changes_rows |= matches!(statement, Statement::Delete(_) | Statement::Update(_));
        flow(statements::check(statement))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(refuse(&[(
            self.changes_rows,
            "a subquery in a DELETE or an UPDATE within another statement",
        )]))?;
        flow(queries::check(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(queries::check_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(tables::check(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(expressions::check(expr, is_spark_dialect(self.state.config_options())))
    }
}

/// Checks the clauses of calls, once those have been rewritten.
pub(super) struct Calls<'a>(pub &'a SessionState);

impl VisitorMut for Calls<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(if let Expr::Function(call) = expr { calls::check(call, self.0) } else { Ok(()) })
    }
}

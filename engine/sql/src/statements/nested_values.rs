//! Only the `VALUES` that is the whole source of an `INSERT` or a `CREATE TABLE` has the table's types.
//!
//! DataFusion casts every `VALUES` in such a statement to them. So each of the others is put in a
//! `FROM` clause of its own, where [`Relations`](super::relations::Relations) plans it.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Query, SetExpr, Statement, VisitorMut};
use pelton_base::{Error, Result};

use super::{has_clauses, select_all};
use crate::marks::flow;
use crate::walk::walk;

pub(super) struct NestedValues<'a>(pub &'a SessionState);

impl VisitorMut for NestedValues<'_> {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        let source = match statement {
            Statement::Insert(insert) => insert.source.as_mut(),
            Statement::CreateTable(table) if !table.columns.is_empty() => table.query.as_mut(),
            _ => None,
        };
        source.map_or(ControlFlow::Continue(()), |source| Wrapping(self.0).in_source(source))
    }
}

struct Wrapping<'a>(&'a SessionState);

impl Wrapping<'_> {
    fn in_source(&mut self, source: &mut Query) -> ControlFlow<Error> {
        match (has_clauses(source), source.body.as_mut()) {
            (false, SetExpr::Values(values)) => walk(values, self),
            (false, SetExpr::Query(inner)) => self.in_source(inner),
            _ => walk(source, self),
        }
    }

    fn in_body(&self, body: &mut SetExpr) -> Result<()> {
        match body {
            SetExpr::Values(_) => *body = SetExpr::Select(select_all(body.clone(), self.0)?),
            SetExpr::SetOperation { left, right, .. } => {
                self.in_body(left)?;
                self.in_body(right)?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl VisitorMut for Wrapping<'_> {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(self.in_body(&mut query.body))
    }
}

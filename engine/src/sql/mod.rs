//! From SQL text to a logical plan.

mod catalog;
mod file_functions;
mod limits;
mod literals;
mod names;
mod parse;
mod refusals;
mod splitter;

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, Statement as Parsed};
use datafusion::sql::planner::{ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};

use crate::corrections::count_duplicates;
use crate::error::Plain;
use crate::io::PathSources;
use crate::{Error, Result};

pub(crate) use catalog::{Bindings, table_exists};
pub(crate) use limits::too_deeply_nested;
pub(crate) use parse::{parse_fragment, parse_statement};
pub use splitter::{Statement, StatementSplitter};

/// Plans a statement. The tables in `bindings` hide those of the session.
pub(crate) async fn plan(
    mut statement: Parsed,
    bindings: Bindings,
    state: &SessionState,
    paths: &PathSources,
) -> Result<LogicalPlan> {
    limits::check_depth(&mut statement)?;
    refusals::check(&mut statement, state)?;
    literals::retype(&mut statement)?;
    let catalog = catalog::Catalog::load(&mut statement, bindings, state, paths).await?;
    let options = &state.config_options().sql_parser;
    if options.enable_ident_normalization {
        names::resolve(&mut statement, &catalog)?;
    }
    let planner = SqlToRel::new_with_options(&catalog, ParserOptions::from(options));
    planner.statement_to_plan(statement).and_then(count_duplicates).plain()
}

/// Walks the parts of a statement that can hold a query.
fn visit(statement: &mut Parsed, visitor: &mut impl VisitorMut<Break = Error>) -> Result<()> {
    match statement {
        Parsed::Statement(statement) => outcome(statement.visit(visitor)),
        Parsed::Explain(explain) => visit(&mut explain.statement, visitor),
        Parsed::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => outcome(query.visit(visitor)),
            CopyToSource::Relation(name) => outcome(visitor.pre_visit_relation(name)),
        },
        Parsed::CreateExternalTable(table) => outcome(table.columns.visit(visitor)),
        Parsed::Reset(_) => Ok(()),
    }
}

fn outcome(flow: ControlFlow<Error>) -> Result<()> {
    flow.break_value().map_or(Ok(()), Err)
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

//! From SQL text to a logical plan.

mod catalog;
mod excerpt;
mod file_functions;
mod limits;
mod literals;
mod names;
mod parse;
mod refusals;
mod registry;
mod splitter;
mod variables;

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, Statement as Parsed};
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};

use crate::corrections::count_duplicates;
use crate::error::Plain;
use crate::io::PathSources;
use crate::{Error, Result, spark};

pub(crate) use catalog::{Bindings, table_exists};
pub(crate) use excerpt::excerpt;
pub(crate) use limits::too_deeply_nested;
pub(crate) use parse::{parse_fragment, parse_statement};
pub(crate) use registry::{has_table, replace_table};
pub use splitter::{Statement, StatementSplitter};

/// Plans a statement. The tables in `bindings` hide those of the session.
pub(crate) async fn plan(
    mut statement: Parsed,
    bindings: Bindings,
    state: &SessionState,
    paths: &PathSources,
) -> Result<LogicalPlan> {
    limits::check_depth(&mut statement)?;
    visit(&mut statement, &mut spark::Generators)?;
    visit(&mut statement, &mut spark::Rewrites::new(state))?;
    let is_spark = spark::is_dialect(state.config_options());
    visit(&mut statement, &mut spark::FormatPaths { is_spark })?;
    refusals::check(&mut statement, state)?;
    literals::retype(&mut statement)?;
    let catalog = catalog::Catalog::load(&mut statement, bindings, state, paths).await?;
    let options = &state.config_options().sql_parser;
    if options.enable_ident_normalization {
        names::resolve(&mut statement, &catalog)?;
    }
    let mut options = ParserOptions::from(options);
    if is_spark {
        options.default_null_ordering = NullOrdering::NullsMin;
    }
    let planner = SqlToRel::new_with_options(&catalog, options);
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

pub(crate) fn outcome(flow: ControlFlow<Error>) -> Result<()> {
    flow.break_value().map_or(Ok(()), Err)
}

pub(crate) fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

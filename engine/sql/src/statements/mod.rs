//! From SQL text to a logical plan.

pub(crate) mod calls;
mod catalog;
pub mod commands;
mod declared;
mod draws;
mod exclusions;
mod file_functions;
mod file_inserts;
mod frames;
mod generated;
mod headings;
mod limits;
mod literals;
mod materialized;
mod parse;
mod precedence;
mod query;
mod refusals;
mod registry;
pub(crate) mod syntax;
mod time_travel;
mod typing;
mod variables;
mod views;
mod windows;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::{CopyToSource, Statement as Parsed};
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::VisitorMut;
use pelton_base::error::Plain;
use pelton_base::options::is_spark_dialect;
use pelton_base::planning::stop_if_cancelled;
use pelton_base::secrets::redact;
use pelton_base::{Error, Result};

use crate::intrinsic::Intrinsic;
use crate::marks::outcome;
use crate::resolver::Resolver;
use crate::walk::walk;
use crate::{spark, time};

pub use catalog::{Bindings, find_table_or_path, table_exists};
pub use declared::{Declared, Routine, Variable};
pub use frames::{BoundFrame, Frames, Label};
pub(crate) use limits::check_tokens;
pub use parse::{Sql, parse_fragment, parse_statement};
pub use registry::{has_table, replace_table};
pub use variables::{forget_variables, set_variable};
pub use views::{Definition, View, is_within_view, within_view, without_places};

pub(crate) static INTRINSICS: &[&Intrinsic] = &[&query::EXACT_KEY];

/// Plans a statement. The tables in `bindings` hide those of the session.
pub async fn plan(
    mut statement: Parsed,
    bindings: Bindings,
    state: &SessionState,
    resolver: &dyn Resolver,
) -> Result<LogicalPlan> {
    limits::check_depth(&mut statement)?;
    let written = view_definition(&statement);
    visit(&mut statement, &mut headings::Headings)?;
    if !Declared::of(state).routines.is_empty() {
        visit(&mut statement, &mut declared::routines::Expansion::new(state))?;
        limits::check_depth(&mut statement)?;
        visit(&mut statement, &mut headings::Headings)?;
    }
    let mut travels = time_travel::Travels::default();
    visit(&mut statement, &mut travels)?;
    visit(&mut statement, &mut precedence::Precedence)?;
    visit(&mut statement, &mut generated::BalanceChains)?;
    visit(&mut statement, &mut windows::NamedWindows)?;
    visit(&mut statement, &mut exclusions::Exclusions)?;
    draws::number(&mut statement, state)?;
    let is_spark = is_spark_dialect(state.config_options());
    visit(&mut statement, &mut spark::FormatPaths { is_spark })?;
    refusals::check(&mut statement, state)?;
    let catalog =
        catalog::Catalog::load(&mut statement, bindings, travels, state, resolver).await?;
    let mut options = ParserOptions::from(&state.config_options().sql_parser);
    if is_spark {
        options.default_null_ordering = NullOrdering::NullsMin;
    }
    let planner = SqlToRel::new_with_options(&catalog, options);
    let mut plan = query::Binder::new(&catalog, &planner).statement(statement).plain()?;
    plan = time::write_in_session_zone(plan, state.config_options()).plain()?;
    if is_spark {
        plan = spark::settle(plan).plain()?;
    }
    if let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = &mut plan {
        view.definition = written;
    }
    Ok(plan)
}

/// What a view shows of itself. Once rewritten, the statement is no longer SQL.
fn view_definition(statement: &Parsed) -> Option<String> {
    let Parsed::Statement(inner) = statement else { return None };
    matches!(**inner, ast::Statement::CreateView(_)).then(|| redact(&inner.to_string()).into())
}

/// Walks the parts of a statement that can hold a query.
fn visit(statement: &mut Parsed, visitor: &mut dyn VisitorMut<Break = Error>) -> Result<()> {
    stop_if_cancelled();
    match statement {
        Parsed::Statement(statement) => outcome(walk(statement, visitor)),
        Parsed::Explain(explain) => visit(&mut explain.statement, visitor),
        Parsed::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => outcome(walk(query, visitor)),
            CopyToSource::Relation(name) => outcome(visitor.pre_visit_relation(name)),
        },
        Parsed::CreateExternalTable(table) => outcome(walk(&mut table.columns, visitor)),
        Parsed::Reset(_) => Ok(()),
    }
}

/// The name that DataFusion reads an identifier as.
fn normalized(name: &ast::Ident) -> String {
    match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_ascii_lowercase(),
    }
}

fn idents(name: &ast::ObjectName) -> Vec<ast::Ident> {
    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
}

/// Whether a query has a clause that acts on its body. The others have been refused.
fn has_clauses(query: &ast::Query) -> bool {
    query.with.is_some()
        || query.order_by.is_some()
        || query.limit_clause.is_some()
        || query.fetch.is_some()
        || !query.pipe_operators.is_empty()
}

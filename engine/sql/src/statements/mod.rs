//! From SQL text to a logical plan.

mod calls;
mod catalog;
pub mod commands;
mod common_tables;
mod distinct_order;
mod draws;
mod file_functions;
mod file_inserts;
mod generated;
mod headings;
mod hidden_keys;
mod limits;
mod literals;
mod materialized;
mod names;
mod namesakes;
mod nested_values;
mod parse;
mod precedence;
mod refusals;
mod registry;
mod relations;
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

use crate::corrections::{Marking, count_duplicates};
use crate::marks::outcome;
use crate::resolver::Resolver;
use crate::walk::walk;
use crate::{spark, time};

pub use catalog::{Bindings, find_table_or_path, table_exists};
pub use parse::{Sql, parse_fragment, parse_statement};
pub use registry::{has_table, replace_table};
pub use variables::{forget_variables, set_variable};
pub use views::{Definition, View, is_within_view, within_view, without_places};

/// Plans a statement. The tables in `bindings` hide those of the session.
pub async fn plan(
    mut statement: Parsed,
    bindings: Bindings,
    state: &SessionState,
    resolver: &dyn Resolver,
) -> Result<LogicalPlan> {
    limits::check_depth(&mut statement)?;
    let written = view_definition(&statement);
    let mut travels = time_travel::Travels::default();
    visit(&mut statement, &mut travels)?;
    visit(&mut statement, &mut precedence::Precedence)?;
    visit(&mut statement, &mut spark::Generators)?;
    visit(&mut statement, &mut headings::Headings)?;
    visit(&mut statement, &mut generated::BalanceChains)?;
    visit(&mut statement, &mut windows::NamedWindows)?;
    draws::number(&mut statement, state)?;
    visit(&mut statement, &mut spark::Rewrites::new(state))?;
    let is_spark = is_spark_dialect(state.config_options());
    visit(&mut statement, &mut spark::FormatPaths { is_spark })?;
    refusals::check(&mut statement, state)?;
    literals::retype(&mut statement)?;
    let catalog =
        catalog::Catalog::load(&mut statement, bindings, travels, state, resolver).await?;
    let options = &state.config_options().sql_parser;
    if options.enable_ident_normalization {
        names::resolve(&mut statement, &catalog)?;
    }
    visit(&mut statement, &mut distinct_order::DistinctOrder)?;
    visit(&mut statement, &mut hidden_keys::HiddenKeys(state))?;
    visit(&mut statement, &mut calls::Calls)?;
    visit(&mut statement, &mut nested_values::NestedValues(state))?;
    visit(&mut statement, &mut common_tables::CommonTables(state))?;
    namesakes::tell_apart(&mut statement, state)?;
    visit(&mut statement, &mut generated::StopDoubling::new(&catalog))?;
    visit(&mut statement, &mut generated::StopSearches::new(&catalog))?;
    visit(&mut statement, &mut Marking(&catalog))?;
    visit(&mut statement, &mut typing::MarkRetyped(&catalog, resolver))?;
    let mut options = ParserOptions::from(options);
    if is_spark {
        visit(&mut statement, &mut spark::Coercions)?;
        options.default_null_ordering = NullOrdering::NullsMin;
    }
    let planner = SqlToRel::new_with_options(&catalog, options);
    let mut plan =
        file_inserts::plan(statement, &planner, &catalog).and_then(count_duplicates).plain()?;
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

/// `SELECT * FROM (body)`, whose table has no name.
fn select_all(body: ast::SetExpr, state: &SessionState) -> Result<Box<ast::Select>> {
    let mut select = parse_fragment("SELECT *", state, |parser| parser.parse_select())?;
    let subquery = query_of(body).into();
    let relation =
        ast::TableFactor::Derived { lateral: false, subquery, alias: None, sample: None };
    select.from.push(ast::TableWithJoins { relation, joins: Vec::new() });
    Ok(select.into())
}

/// A query with no clauses around its body.
fn query_of(body: ast::SetExpr) -> ast::Query {
    ast::Query {
        with: None,
        body: body.into(),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

/// Whether a query has a clause that acts on its body. The others have been refused.
fn has_clauses(query: &ast::Query) -> bool {
    query.with.is_some()
        || query.order_by.is_some()
        || query.limit_clause.is_some()
        || query.fetch.is_some()
        || !query.pipe_operators.is_empty()
}

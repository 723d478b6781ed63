//! Refuses the syntax that DataFusion parses and then ignores.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{
    ColumnDef, ColumnOption, Expr, Function, FunctionArg, FunctionArguments, FunctionCalledOnNull,
    GroupByExpr, Query, Select, SetExpr, Statement, TableAlias, TableConstraint, TableFactor,
    VisitorMut,
};

use super::flow;
use crate::{Error, Result};

pub(super) fn check(statement: &mut Parsed, state: &SessionState) -> Result<()> {
    if let Parsed::CreateExternalTable(table) = statement {
        check_columns(&table.columns, &table.constraints)?;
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
        flow(check_statement(statement))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let mut tables = query.with.iter().flat_map(|with| &with.cte_tables);
        flow(tables.try_for_each(|table| check_alias(Some(&table.alias))))?;
        flow(refuse(&[
            (self.changes_rows, "a subquery in DELETE or UPDATE"),
            (!query.locks.is_empty(), "locking rows with FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "FOR XML, JSON or BROWSE"),
            (query.settings.is_some(), "a SETTINGS clause"),
            (query.format_clause.is_some(), "a FORMAT clause"),
            (
                query.order_by.as_ref().is_some_and(|order| order.interpolate.is_some()),
                "INTERPOLATE",
            ),
            (
                matches!(*query.body, SetExpr::SetOperation { .. }) && selects_into(&query.body),
                "SELECT INTO in a set operation",
            ),
        ]))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) =
            &select.group_by;
        if let Some(modifier) = modifiers.first() {
            return ControlFlow::Break(Error::sql(format!(
                "GROUP BY ... {modifier} is not supported: use GROUP BY ROLLUP (...), CUBE (...) or \
                 GROUPING SETS (...)"
            )));
        }
        flow(refuse(&[
            (select.select_modifiers.is_some(), "a modifier of SELECT"),
            (select.exclude.is_some(), "EXCLUDE after a list of columns"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (select.value_table_mode.is_some(), "SELECT AS STRUCT or VALUE"),
        ]))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(check_table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(match expr {
            Expr::Function(call) => check_call(call, self.state),
            Expr::Collate { .. } => Err(Error::unsupported("COLLATE")),
            _ => Ok(()),
        })
    }
}

fn selects_into(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => select.into.is_some(),
        SetExpr::SetOperation { left, right, .. } => selects_into(left) || selects_into(right),
        _ => false,
    }
}

fn check_statement(statement: &Statement) -> Result<()> {
    match statement {
        Statement::CreateTable(table) => check_columns(&table.columns, &table.constraints),
        Statement::CreateView(view) => refuse(&[
            (view.or_alter, "CREATE OR ALTER"),
            (view.secure, "a SECURE view"),
            (view.params.is_some(), "ALGORITHM, DEFINER or SQL SECURITY"),
        ]),
        Statement::CreateSchema { with, options, default_collate_spec, clone, .. } => refuse(&[(
            with.is_some()
                || options.is_some()
                || default_collate_spec.is_some()
                || clone.is_some(),
            "an option of CREATE SCHEMA",
        )]),
        Statement::CreateDatabase { location, managed_location, clone, or_replace, .. } => {
            refuse(&[(
                location.is_some() || managed_location.is_some() || clone.is_some() || *or_replace,
                "an option of CREATE DATABASE",
            )])
        }
        Statement::Drop { purge, .. } => refuse(&[(*purge, "PURGE")]),
        Statement::Delete(delete) => refuse(&[(delete.limit.is_some(), "LIMIT in DELETE")]),
        Statement::CreateIndex(_) => Err(Error::unsupported("an index")),
        Statement::CreateFunction(function) => refuse(&[
            (function.or_alter, "CREATE OR ALTER"),
            (function.if_not_exists, "IF NOT EXISTS in CREATE FUNCTION"),
            (
                function.called_on_null == Some(FunctionCalledOnNull::CalledOnNullInput),
                "CALLED ON NULL INPUT",
            ),
            (function.args.iter().flatten().any(|argument| argument.mode.is_some()), "IN or OUT"),
            (
                function.security.is_some() || !function.set_params.is_empty(),
                "SECURITY or SET in CREATE FUNCTION",
            ),
        ]),
        Statement::StartTransaction { .. }
        | Statement::Commit { .. }
        | Statement::Rollback { .. } => Err(Error::unsupported("a transaction")),
        _ => Ok(()),
    }
}

/// The planner would trust a key that nothing checks, and drop a `DISTINCT` over it.
fn check_columns(columns: &[ColumnDef], constraints: &[TableConstraint]) -> Result<()> {
    use ColumnOption::{Comment, Default, NotNull, Null};
    for option in columns.iter().flat_map(|column| &column.options).map(|named| &named.option) {
        if !matches!(option, Null | NotNull | Default(_) | Comment(_)) {
            return Err(Error::unsupported(format!("the column option {option}")));
        }
    }
    match constraints.first() {
        Some(other) => Err(Error::unsupported(format!("the constraint {other}"))),
        None => Ok(()),
    }
}

fn check_table(table: &TableFactor) -> Result<()> {
    const SAMPLING: &str = "sampling with TABLESAMPLE";
    match table {
        TableFactor::Table {
            name: _,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => {
            refuse(&[
                (sample.is_some(), SAMPLING),
                (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                (version.is_some(), "reading an older version of a table"),
                (*with_ordinality, "WITH ORDINALITY"),
                (!partitions.is_empty(), "a PARTITION clause"),
                (json_path.is_some(), "a JSON path after a table"),
                (args.as_ref().is_some_and(|args| args.settings.is_some()), "a SETTINGS clause"),
            ])?;
            check_alias(alias.as_ref())
        }
        TableFactor::Derived { sample, alias, .. } => {
            refuse(&[(sample.is_some(), SAMPLING)])?;
            check_alias(alias.as_ref())
        }
        TableFactor::Function { with_ordinality, args, alias, .. } => {
            let named = args.iter().any(|argument| !matches!(argument, FunctionArg::Unnamed(_)));
            refuse(&[(*with_ordinality, "WITH ORDINALITY"), (named, "a named argument here")])?;
            check_alias(alias.as_ref())
        }
        TableFactor::UNNEST { alias, .. } | TableFactor::NestedJoin { alias, .. } => {
            check_alias(alias.as_ref())
        }
        TableFactor::Pivot { .. } => Err(Error::unsupported("PIVOT")),
        TableFactor::Unpivot { .. } => Err(Error::unsupported("UNPIVOT")),
        TableFactor::MatchRecognize { .. } => Err(Error::unsupported("MATCH_RECOGNIZE")),
        other => Err(Error::unsupported(format!("the table expression {other}"))),
    }
}

fn check_alias(alias: Option<&TableAlias>) -> Result<()> {
    let Some(alias) = alias else { return Ok(()) };
    let typed = alias.columns.iter().any(|column| column.data_type.is_some());
    refuse(&[
        (alias.at.is_some(), "AT after an alias"),
        (typed, "a type in a list of column aliases"),
    ])
}

/// With only a part of a time of day, the parser would give midnight.
fn check_formats(call: &Function) -> Result<()> {
    let FunctionArguments::List(list) = &call.args else { return Ok(()) };
    for format in list.args.iter().skip(1).map(ToString::to_string) {
        let plain = format.replace("%%", "").replace("%-", "%");
        let has =
            |letters: &str| letters.chars().any(|letter| plain.contains(&format!("%{letter}")));
        let is_whole = has("RTXrc+s") || (has("M") && (has("Hk") || (has("Il") && has("pP"))));
        if has("HkIlMS") && !is_whole {
            return Err(Error::sql(format!(
                "the format {format} needs both %H and %M, or %I, %M and %p"
            )));
        }
    }
    Ok(())
}

fn check_call(call: &Function, state: &SessionState) -> Result<()> {
    let name = call.name.to_string().to_lowercase();
    let (distinct, has_clauses) = match &call.args {
        FunctionArguments::List(list) => {
            (list.duplicate_treatment.is_some(), !list.clauses.is_empty())
        }
        FunctionArguments::Subquery(_) => {
            return Err(Error::sql(format!("a subquery in {name}() needs brackets of its own")));
        }
        FunctionArguments::None => (false, false),
    };
    if name.starts_with("to_timestamp") || name == "to_unixtime" {
        check_formats(call)?;
    }
    let is_scalar = state.scalar_functions().contains_key(&name);
    let is_ranking = state.window_functions().contains_key(&name)
        && !state.aggregate_functions().contains_key(&name);
    let refused = refuse(&[
        (call.parameters != FunctionArguments::None, "a second list of arguments"),
        ((is_scalar || is_ranking) && distinct, "DISTINCT"),
        ((is_scalar || is_ranking) && call.filter.is_some(), "FILTER"),
        ((is_scalar || is_ranking) && !call.within_group.is_empty(), "WITHIN GROUP"),
        (is_scalar && call.over.is_some(), "OVER"),
        (is_scalar && (has_clauses || call.null_treatment.is_some()), "ORDER BY or IGNORE NULLS"),
    ]);
    refused.map_err(|cause| Error::sql(format!("{cause} in a call of {name}")))
}

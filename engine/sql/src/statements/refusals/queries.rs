//! The clauses of queries.

use datafusion::sql::sqlparser::ast::{
    Cte, ExprWithAliasAndOrderBy, LimitClause, OrderBy, OrderByExpr, OrderByKind, OrderByOptions,
    PipeOperator, Query, Select, SelectInto, SelectItem, SetExpr, Values,
    WildcardAdditionalOptions, With,
};
use pelton_base::{Error, Result};

use super::refuse;
use super::tables::{check_alias, check_joins};

pub(super) fn check(query: &Query) -> Result<()> {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch: _,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    refuse(&[
        (!locks.is_empty(), "locking rows with FOR UPDATE or FOR SHARE"),
        (for_clause.is_some(), "FOR XML, JSON or BROWSE"),
        (settings.is_some(), "a SETTINGS clause"),
        (format_clause.is_some(), "a FORMAT clause"),
    ])?;
    if let Some(With { with_token: _, recursive: _, cte_tables }) = with {
        for Cte { alias, query: _, from, materialized: _, closing_paren_token: _ } in cte_tables {
            refuse(&[(from.is_some(), "FROM after a table of WITH")])?;
            check_alias(Some(alias))?;
        }
    }
    if let Some(OrderBy { kind, interpolate }) = order_by {
        refuse(&[(interpolate.is_some(), "INTERPOLATE")])?;
        match kind {
            OrderByKind::All(_) => {}
            OrderByKind::Expressions(keys) => check_order(keys)?,
        }
    }
    match limit_clause {
        Some(LimitClause::LimitOffset { limit: _, offset: _, limit_by }) => {
            refuse(&[(!limit_by.is_empty(), "LIMIT BY")])?;
        }
        Some(LimitClause::OffsetCommaLimit { offset: _, limit: _ }) | None => {}
    }
    pipe_operators.iter().try_for_each(check_pipe)?;
    check_body(body, false)
}

pub(super) fn check_order(keys: &[OrderByExpr]) -> Result<()> {
    keys.iter().try_for_each(|OrderByExpr { expr: _, options, with_fill }| {
        let OrderByOptions { asc: _, nulls_first: _ } = options;
        refuse(&[(with_fill.is_some(), "WITH FILL")])
    })
}

fn check_body(body: &SetExpr, is_operand: bool) -> Result<()> {
    match body {
        SetExpr::Select(select) => {
            refuse(&[(is_operand && select.into.is_some(), "SELECT INTO in a set operation")])
        }
        SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
            check_body(left, true).and_then(|()| check_body(right, true))
        }
        SetExpr::Query(_)
        | SetExpr::Values(Values { explicit_row: _, value_keyword: _, rows: _ }) => Ok(()),
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
            Err(Error::unsupported("a change of rows after WITH or inside a query"))
        }
        SetExpr::Table(_) => Err(Error::unsupported("TABLE as a query")),
    }
}

fn check_pipe(step: &PipeOperator) -> Result<()> {
    match step {
        PipeOperator::As { alias: _ }
        | PipeOperator::Call { function: _, alias: None }
        | PipeOperator::Drop { columns: _ }
        | PipeOperator::Rename { mappings: _ }
        | PipeOperator::Set { assignments: _ } => Ok(()),
        PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
            let sorts = |ExprWithAliasAndOrderBy { expr: _, order_by }: &_| {
                order_by.asc.is_some() || order_by.nulls_first.is_some()
            };
            let is_sorted = full_table_exprs.iter().chain(group_by_expr).any(sorts);
            refuse(&[(is_sorted, "ASC, DESC or NULLS in AGGREGATE")])
        }
        other => Err(Error::unsupported(format!("the pipe operator {other}"))),
    }
}

pub(super) fn check_select(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        // A hint is a comment, and changes no answer.
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        // The table that this makes lasts as long as its session, and has no log.
        into: None | Some(SelectInto { temporary: _, unlogged: _, table: _, name: _ }),
        from,
        lateral_views: _,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: _,
    } = select;
    refuse(&[
        (select_modifiers.is_some(), "a modifier of SELECT"),
        (exclude.is_some(), "EXCLUDE after a list of columns"),
        (top.is_some(), "TOP"),
        (
            !(cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty()),
            "SORT BY in this place",
        ),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (value_table_mode.is_some(), "SELECT AS STRUCT or VALUE"),
    ])?;
    projection.iter().try_for_each(check_item)?;
    from.iter().try_for_each(check_joins)
}

fn check_item(item: &SelectItem) -> Result<()> {
    let options = match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => options,
        SelectItem::UnnamedExpr(_)
        | SelectItem::ExprWithAlias { expr: _, alias: _ }
        | SelectItem::ExprWithAliases { expr: _, aliases: _ } => return Ok(()),
    };
    let WildcardAdditionalOptions {
        wildcard_token: _,
        opt_ilike,
        opt_exclude: _,
        opt_except: _,
        opt_replace: _,
        opt_rename,
        opt_alias,
    } = options;
    refuse(&[
        (opt_ilike.is_some(), "ILIKE after *"),
        (opt_rename.is_some(), "RENAME after *"),
        (opt_alias.is_some(), "an alias for *"),
    ])
}

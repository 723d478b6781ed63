//! The options of statements.
//!
//! DataFusion itself names every field of `CREATE TABLE`, `INSERT`, `EXECUTE`, `SET`, `SHOW` and
//! `TRUNCATE`, and refuses those that it does not carry out. It refuses unknown statements too.

use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, ColumnDef, ColumnOption, CreateFunction, CreateView, Delete,
    DescribeAlias, DropFunction, FunctionCalledOnNull, ObjectType, SchemaName, Statement,
    TableConstraint, TableFactor, Update, ViewColumnDef,
};
use itertools::Itertools;
use pelton_base::{Error, Result};

use super::expressions::check_type;
use super::refuse;

pub(super) fn check(statement: &Statement) -> Result<()> {
    match statement {
        Statement::CreateTable(table) => check_columns(&table.columns, &table.constraints),
        Statement::CreateView(view) => check_view(view),
        Statement::CreateFunction(function) => check_function(function),
        Statement::Update(update) => check_update(update),
        Statement::CreateSchema {
            schema_name,
            if_not_exists: _,
            with,
            options,
            default_collate_spec,
            clone,
        } => refuse(&[
            (!matches!(schema_name, SchemaName::Simple(_)), "AUTHORIZATION"),
            (with.is_some() || options.is_some(), "an option of CREATE SCHEMA"),
            (default_collate_spec.is_some(), "COLLATE"),
            (clone.is_some(), "CLONE"),
        ]),
        Statement::CreateDatabase {
            db_name: _,
            if_not_exists: _,
            location: None,
            managed_location: None,
            or_replace: false,
            transient: false,
            clone: None,
            data_retention_time_in_days: None,
            max_data_extension_time_in_days: None,
            external_volume: None,
            catalog: None,
            replace_invalid_characters: None,
            default_ddl_collation: None,
            storage_serialization_policy: None,
            comment: None,
            default_charset: None,
            default_collation: None,
            catalog_sync: None,
            catalog_sync_namespace_mode: None,
            catalog_sync_namespace_flatten_delimiter: None,
            with_tags: None,
            with_contacts: None,
        } => Ok(()),
        Statement::CreateDatabase { .. } => Err(Error::unsupported("an option of CREATE DATABASE")),
        Statement::Drop {
            object_type,
            if_exists: _,
            names: _,
            cascade,
            restrict,
            purge,
            temporary: _,
            table,
        } => refuse(&[
            (*purge, "PURGE"),
            (table.is_some(), "ON in DROP"),
            (
                (*cascade || *restrict) && *object_type != ObjectType::Schema,
                "CASCADE or RESTRICT for a table or a view",
            ),
        ]),
        Statement::DropFunction(DropFunction { if_exists: _, func_desc, drop_behavior }) => {
            refuse(&[
                (func_desc.len() > 1, "dropping several functions at once"),
                (drop_behavior.is_some(), "CASCADE or RESTRICT for a function"),
            ])
        }
        Statement::Delete(Delete {
            delete_token: _,
            optimizer_hints: _,
            tables: _,
            from: _,
            using: _,
            selection: _,
            returning: _,
            output: _,
            order_by: _,
            limit,
        }) => refuse(&[(limit.is_some(), "LIMIT in DELETE")]),
        Statement::ExplainTable {
            describe_alias: _,
            hive_format,
            has_table_keyword: _,
            table_name: _,
        } => refuse(&[(hive_format.is_some(), "EXTENDED or FORMATTED in DESCRIBE")]),
        Statement::Explain {
            describe_alias,
            analyze,
            verbose,
            query_plan,
            estimate,
            statement: _,
            format,
            options,
        } => refuse(&[
            (*query_plan || *estimate || options.is_some(), "this option of EXPLAIN"),
            (
                *describe_alias != DescribeAlias::Explain
                    && (*analyze || *verbose || format.is_some()),
                "an option of DESCRIBE",
            ),
        ]),
        Statement::CreateIndex(_) => Err(Error::unsupported("an index")),
        Statement::Merge(_) => Err(Error::unsupported("MERGE within another statement")),
        Statement::StartTransaction { .. }
        | Statement::Commit { .. }
        | Statement::Rollback { .. } => Err(Error::unsupported("a transaction")),
        _ => Ok(()),
    }
}

fn check_view(view: &CreateView) -> Result<()> {
    let CreateView {
        or_alter,
        or_replace: _,
        materialized: _,
        secure,
        name: _,
        name_before_not_exists: _,
        columns,
        query: _,
        options: _,
        cluster_by: _,
        comment: _,
        with_no_schema_binding: _,
        if_not_exists: _,
        temporary: _,
        copy_grants: _,
        to: _,
        params,
    } = view;
    let is_typed = |ViewColumnDef { name: _, data_type, options: _ }: &_| data_type.is_some();
    refuse(&[
        (*or_alter, "CREATE OR ALTER"),
        (*secure, "a SECURE view"),
        (params.is_some(), "ALGORITHM, DEFINER or SQL SECURITY"),
        (columns.iter().any(is_typed), "a type for a view's column"),
    ])
}

fn check_function(function: &CreateFunction) -> Result<()> {
    let CreateFunction {
        or_alter,
        or_replace: _,
        temporary: _,
        if_not_exists,
        name: _,
        args,
        return_type: _,
        function_body: _,
        behavior: _,
        called_on_null,
        parallel,
        security,
        set_params,
        using,
        language: _,
        determinism_specifier,
        options,
        remote_connection,
    } = function;
    refuse(&[
        (*or_alter, "CREATE OR ALTER"),
        (*if_not_exists, "IF NOT EXISTS in CREATE FUNCTION"),
        (*called_on_null == Some(FunctionCalledOnNull::CalledOnNullInput), "CALLED ON NULL INPUT"),
        (args.iter().flatten().any(|argument| argument.mode.is_some()), "IN or OUT"),
        (security.is_some() || !set_params.is_empty(), "SECURITY or SET in CREATE FUNCTION"),
        (parallel.is_some() || determinism_specifier.is_some(), "PARALLEL or DETERMINISTIC"),
        (
            using.is_some() || options.is_some() || remote_connection.is_some(),
            "USING, OPTIONS or REMOTE in CREATE FUNCTION",
        ),
    ])
}

/// DataFusion would keep only a target's last name, and the last value for each.
fn check_update(update: &Update) -> Result<()> {
    let Update {
        update_token: _,
        optimizer_hints: _,
        table,
        assignments,
        from: _,
        selection: _,
        returning: _,
        output: _,
        or: _,
        order_by: _,
        limit: _,
    } = update;
    let TableFactor::Table { name: table_name, alias, .. } = &table.relation else { return Ok(()) };
    let own_name = alias.as_ref().map(|alias| alias.name.to_string());
    let own_name = own_name.or(table_name.0.last().map(ToString::to_string)).unwrap_or_default();
    let targets = assignments.iter().filter_map(|Assignment { target, value: _ }| match target {
        AssignmentTarget::ColumnName(name) => name.0.split_last(),
        AssignmentTarget::Tuple(_) => None,
    });
    let mut owners = targets.clone().filter_map(|(_, qualifiers)| qualifiers.last());
    refuse(&[
        (!table.joins.is_empty(), "a join in UPDATE"),
        (
            owners.any(|owner| !owner.to_string().eq_ignore_ascii_case(&own_name)),
            "setting a field of a struct",
        ),
        (!targets.map(|(column, _)| column.to_string()).all_unique(), "setting a column twice"),
    ])
}

/// The planner would trust a key that nothing checks, and drop a `DISTINCT` over it.
pub(super) fn check_columns(columns: &[ColumnDef], constraints: &[TableConstraint]) -> Result<()> {
    use ColumnOption::{Comment, Default, NotNull, Null};
    for ColumnDef { name: _, data_type, options } in columns {
        check_type(data_type)?;
        for option in options.iter().map(|named| &named.option) {
            if !matches!(option, Null | NotNull | Default(_) | Comment(_)) {
                return Err(Error::unsupported(format!("the column option {option}")));
            }
        }
    }
    match constraints.first() {
        Some(other) => Err(Error::unsupported(format!("the constraint {other}"))),
        None => Ok(()),
    }
}

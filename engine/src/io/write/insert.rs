//! `INSERT` into a table of files.

use arrow::datatypes::FieldRef;
use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::commit::WriteMode;
use super::copy::unknown_format;
use super::formats::Kind;
use super::options::{Options, WriteSettings};
use super::plan::Write;
use super::task::Column;
use crate::error::Plain;
use crate::io::{FileTable, stores};
use crate::{Error, Result};

/// Options of text that only say what a reader is to put up with.
const FOR_READERS: &[&str] = &[
    "keep_empty_rows",
    "newline_delimited",
    "newlines_in_values",
    "skip_bad_records",
    "truncated_rows",
];

/// Options that a reader applies to more, or to other things, than a writer would.
const UNMATCHED: &[&str] = &["date_format"];

/// Gives the write, and its rows in the table's order.
pub(super) fn resolve(
    table: &FileTable,
    operation: InsertOp,
    rows: LogicalPlan,
    state: &SessionState,
) -> Result<(Write, LogicalPlan)> {
    let (source, settings) = (&table.source, WriteSettings::of(state.config_options()));
    let refusal = |cause| Error::sql(format!("cannot insert into '{}': {cause}", source.name()));
    let folder = match source.locations.as_slice() {
        [only] if !source.declaration.names_files => only.folder(&table.snapshot.listing.files),
        _ => None,
    };
    let folder = folder.ok_or_else(|| refusal("only a table that is one folder takes new rows"))?;
    let (schema, key_count) = (table.schema(), table.snapshot.schema.table_partition_cols().len());
    let keys: Vec<_> = (schema.fields().len() - key_count..schema.fields().len()).collect();
    let mode = match operation {
        InsertOp::Append => WriteMode::Append,
        InsertOp::Overwrite if settings.overwrite_partitions && key_count > 0 => {
            WriteMode::OverwritePartitions
        }
        InsertOp::Overwrite => WriteMode::Overwrite,
        InsertOp::Replace => return Err(Error::unsupported("REPLACE INTO a table of files")),
    };
    let column =
        |field: &FieldRef| Column { name: field.name().clone(), is_nullable: field.is_nullable() };
    let mut columns: Vec<_> = schema.fields().iter().map(column).collect();
    // A declared key matches folders in any letter case, but other readers want one spelling.
    let folders = table.snapshot.listing.files.first().into_iter().flat_map(|file| &file.folders);
    for (name, _) in folders.filter_map(|folder| folder.split_once('=')) {
        if let Some(&key) = keys.iter().find(|&&key| columns[key].name.eq_ignore_ascii_case(name)) {
            columns[key].name = name.into();
        }
    }
    let (kind, options) = format_of(table)?;
    let write = Write {
        place: stores::resolve(&folder, state.runtime_env())?,
        name: source.name(),
        suffix: None,
        file_size: Some(settings.file_size.0),
        statement: "INSERT",
        kind,
        options,
        mode,
        columns,
        keys,
    };
    let rows = match source.declaration.order.as_slice() {
        [] => rows,
        [order] => LogicalPlanBuilder::new(rows)
            .sort(order.clone())
            .and_then(LogicalPlanBuilder::build)
            .plain()?,
        _ => return Err(refusal("its rows cannot be put in several orders at once")),
    };
    Ok((write, rows))
}

fn format_of(table: &FileTable) -> Result<(Kind, Options)> {
    let declaration = &table.source.declaration;
    let name = declaration.format.clone().unwrap_or_else(|| table.snapshot.format.name().into());
    let kind = Kind::named(&name).ok_or_else(|| unknown_format(&name))?;
    let mut options = Options::default();
    if let Some(delimiter) = table.snapshot.remarks.delimiter {
        options.set("delimiter", &char::from(delimiter).to_string());
    }
    declaration.options.iter().for_each(|(key, value)| options.set(key, value));
    FOR_READERS.iter().for_each(|name| drop(options.take(name)));
    match UNMATCHED.iter().find(|name| options.take(name).is_some()) {
        Some(name) => {
            Err(Error::unsupported(format!("INSERT into a table with the option '{name}'")))
        }
        None => Ok((kind, options)),
    }
}

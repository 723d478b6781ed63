//! `INSERT` into a table of files.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use pelton_base::error::Plain;
use pelton_base::options::session_zone;
use pelton_base::{Error, Result};

use super::copy::unknown_format;
use super::formats::Kind;
use super::joining::{adopt, joined_type};
use super::options::{Options, WriteSettings};
use super::plan::Write;
use super::task::Column;
use crate::commit::WriteMode;
use crate::{FileTable, names, stores};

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
    (fixed_keys, truncates): (Vec<(usize, ScalarValue)>, bool),
    mut rows: LogicalPlan,
    state: &SessionState,
) -> Result<(Write, LogicalPlan)> {
    let (source, settings) = (&table.source, WriteSettings::of(state.config_options()));
    let refusal =
        |cause: &str| Error::sql(format!("cannot insert into '{}': {cause}", source.name()));
    let folder = match &source.locations[..] {
        [only] if !source.declaration.names_files => only.folder(&table.snapshot.listing.files),
        _ => None,
    };
    let folder = folder.ok_or_else(|| refusal("only a table that is one folder takes new rows"))?;
    let (schema, key_count) = (table.schema(), table.snapshot.schema.table_partition_cols().len());
    let keys: Vec<_> = (schema.fields().len() - key_count..schema.fields().len()).collect();
    if let Some(feature) = &source.declaration.unwritable {
        return Err(refusal(&format!("writing to {feature} is not supported")));
    }
    let is_dynamic = (settings.overwrite_partitions || source.declaration.overwrites_partitions)
        && key_count > fixed_keys.len()
        && !truncates;
    let mode = match operation {
        InsertOp::Append => WriteMode::Append,
        InsertOp::Overwrite if is_dynamic || !fixed_keys.is_empty() => {
            WriteMode::OverwritePartitions
        }
        InsertOp::Overwrite => WriteMode::Overwrite,
        InsertOp::Replace => return Err(Error::unsupported("REPLACE INTO a table of files")),
    };
    let mut columns = Vec::from_iter(schema.fields().iter().map(|field| Column::of(field)));
    // A declared key matches folders in any letter case, but other readers want one spelling.
    let folders = table.snapshot.listing.files.first().into_iter().flat_map(|file| &file.folders);
    for (name, _) in folders.filter_map(|folder| folder.split_once('=')) {
        if let Some(&key) = keys.iter().find(|&&key| names::are_alike(&columns[key].name, name)) {
            columns[key].name = name.into();
        }
    }
    let (kind, options) = format_of(table)?;
    if source.declaration.is_lasting {
        for (column, field) in columns.iter_mut().zip(schema.fields()) {
            column.stored_as = Some(field.data_type().clone());
        }
    } else if !table.is_declared() {
        rows = cast_times(rows, table, state)?;
        for (at, column) in columns.iter_mut().enumerate() {
            let (known, given) =
                (schema.field(at).data_type(), rows.schema().field(at).data_type());
            let is_respelt = options.get(&format!("decimal_separator::{}", column.name)).is_some();
            column.is_nullable = true;
            column.stored_as = match keys.contains(&at) {
                true => folder_type(known, given),
                false => stored_type(kind, known, given, is_respelt),
            };
        }
    }
    let write = Write {
        place: stores::resolve(&folder, state.runtime_env())?,
        name: source.name(),
        suffix: None,
        file_size: Some(settings.file_size.0),
        is_single_task: false,
        statement: "INSERT",
        selection: if is_dynamic || mode == WriteMode::Append { Vec::new() } else { fixed_keys },
        table: Some(std::sync::Arc::clone(source)),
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

/// Parses text as times, and turns instants into local times and back, as a cast in SQL does. No
/// fraction of a day or of a second is lost yet.
fn cast_times(rows: LogicalPlan, table: &FileTable, state: &SessionState) -> Result<LogicalPlan> {
    use DataType::{Date32, Date64, Timestamp};
    let (schema, options) = (table.schema(), state.config_options());
    let (mut columns, first_key) = (Vec::new(), table.snapshot.schema.file_schema().fields().len());
    for ((qualifier, given), known) in rows.schema().iter().zip(schema.fields()) {
        let (column, from) = (Expr::from((qualifier, given)), given.data_type());
        let is_instant = |data_type: &DataType| matches!(data_type, Timestamp(_, Some(_)));
        let needs_cast = match known.data_type() {
            // Text goes into a folder's name as it is.
            _ if from.is_string() && columns.len() >= first_key => false,
            to @ (Date32 | Date64 | Timestamp(..)) => {
                from.is_string() || (from.is_temporal() && is_instant(from) != is_instant(to))
            }
            _ => false,
        };
        let unit = match (from, known.data_type()) {
            (Timestamp(unit, _), _) | (_, Timestamp(unit @ TimeUnit::Nanosecond, _)) => *unit,
            _ => TimeUnit::Microsecond,
        };
        let zone = is_instant(known.data_type()).then(|| session_zone(options).into());
        columns.push(match needs_cast {
            true => cast(column, Timestamp(unit, zone)).alias(given.name()),
            false => column,
        });
    }
    if columns.iter().all(|column| matches!(column, Expr::Column(_))) {
        return Ok(rows);
    }
    let rows = LogicalPlanBuilder::new(rows).project(columns).and_then(LogicalPlanBuilder::build);
    state.analyzer().execute_and_check(rows.plain()?, options, |_, _| ()).plain()
}

/// The type of a key in the names of new folders. Its type so far is only a guess, so text stays
/// as it is written.
fn folder_type(known: &DataType, given: &DataType) -> Option<DataType> {
    (!given.is_string()).then(|| known.clone())
}

/// The type of a column in new files, unless the values keep their own. In text, the type so far
/// is only a guess, which readers will widen.
fn stored_type(
    kind: Kind,
    known: &DataType,
    given: &DataType,
    is_respelt: bool,
) -> Option<DataType> {
    let keeps_own = match kind {
        Kind::Parquet | Kind::Arrow => false,
        _ if known.is_numeric() && given.is_numeric() => true,
        Kind::Json => given.is_nested() && known.is_nested(),
        _ => given.is_string() && !is_respelt,
    };
    (!keeps_own).then(|| joined_type(known, given))
}

fn format_of(table: &FileTable) -> Result<(Kind, Options)> {
    let declaration = &table.source.declaration;
    let name = declaration.format.clone().unwrap_or_else(|| table.snapshot.format.name().into());
    let kind = Kind::named(&name).ok_or_else(|| unknown_format(&name))?;
    let mut options = Options::default();
    declaration.options.iter().for_each(|(key, value)| options.set(key, value));
    if let Some(style) = &table.snapshot.remarks.style {
        adopt(style, |name| Some(name.into()), &mut options);
    }
    if let Some(format) = declaration.timestamp_format {
        options.set("timestamp_format", format);
    }
    FOR_READERS.iter().for_each(|name| drop(options.take(name)));
    match UNMATCHED.iter().find(|name| options.take(name).is_some()) {
        Some(name) => {
            Err(Error::unsupported(format!("INSERT into a table with the option '{name}'")))
        }
        None => Ok((kind, options)),
    }
}

//! Tables that last: finds them in their catalog, and carries out the statements about them.

mod altering;
mod creating;
mod inserting;
mod listing;
mod merging;
mod routing;
mod showing;
mod upkeep;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use arrow::datatypes::{DataType, Fields, Schema};
use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList};
use datafusion::common::TableReference;
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::options::session_zone;
use pelton_base::{Error, Result};
use pelton_io::logged::{Folder, LoggedTable, readable};
use pelton_io::{Declaration, Source};
use pelton_sql::statements::{
    Definition, forget_variables, is_within_view, parse_statement, within_view,
};
use pelton_sql::{Resolver, Table, spark};
use pelton_tables::catalog::{
    CatalogSettings, DEFAULT_DATABASE, Entry, TableEntry, TableName, ViewEntry,
};
use pelton_tables::{Catalog, has_log};

pub(super) use self::inserting::FixedKeys;
pub(super) use self::routing::Route;

/// The schema that a session starts in. Its tables end with the session.
pub(super) const SESSION_SCHEMA: &str = "public";
/// How many tables a session remembers the files of.
const REMEMBERED: usize = 1024;

type Folders = (TableEntry, Arc<Source>);

/// What a session keeps of its catalogs and their tables.
#[derive(Default)]
pub(super) struct Lasting {
    /// By their settings and the working folder.
    catalogs: Mutex<HashMap<String, Arc<dyn Catalog>>>,
    /// By their names and the session's zone.
    folders: Mutex<HashMap<(TableName, String), Folders>>,
    logs: Mutex<HashMap<String, LoggedTable>>,
}

/// Its name in the catalog, unless it is in another one.
fn lasting_name(name: &TableReference, state: &SessionState) -> Option<TableName> {
    let defaults = &state.config_options().catalog;
    let database = match name.schema().unwrap_or(&defaults.default_schema) {
        SESSION_SCHEMA => DEFAULT_DATABASE,
        other => other,
    };
    let is_ours =
        name.catalog().is_none_or(|own| own == "spark_catalog" || own == defaults.default_catalog);
    is_ours.then(|| TableName {
        database: database.to_lowercase(),
        table: name.table().to_lowercase(),
    })
}

/// The format and the path in a name such as ``delta.`data/events` ``.
pub(super) fn log_at_path(name: &TableReference) -> Option<(&str, &str)> {
    let format = name.schema().filter(|format| name.catalog().is_none() && has_log(format))?;
    Some((format, name.table()))
        .filter(|(_, path)| path.contains('/') || pelton_io::path_exists(path))
}

/// A column by its name in any letter case, unless one has just that spelling.
fn position_of(name: &str, columns: &Fields) -> Option<usize> {
    let alike = || columns.iter().position(|own| own.name().to_lowercase() == name.to_lowercase());
    columns.find(name).map(|(at, _)| at).or_else(alike)
}

fn no_table(name: impl std::fmt::Display) -> Error {
    Error::sql(format!("there is no table '{name}'"))
}

fn no_database(name: &str) -> Error {
    Error::sql(format!("there is no database '{name}'. CREATE DATABASE makes one"))
}

fn remember<K: Eq + std::hash::Hash, V>(all: &Mutex<HashMap<K, V>>, key: K, value: V) {
    let mut all = all.lock();
    if all.len() >= REMEMBERED {
        all.clear();
    }
    all.insert(key, value);
}

fn catalog_key(state: &SessionState) -> String {
    format!("{:?} {:?}", CatalogSettings::of(state.config_options()), std::env::current_dir().ok())
}

impl Lasting {
    pub fn catalog(&self, state: &SessionState) -> Result<Arc<dyn Catalog>> {
        let key = catalog_key(state);
        if let Some(known) = self.catalogs.lock().get(&key) {
            return Ok(Arc::clone(known));
        }
        let catalog = CatalogSettings::of(state.config_options()).connect()?;
        remember(&self.catalogs, key, Arc::clone(&catalog));
        Ok(catalog)
    }

    pub async fn entry(
        &self,
        name: &TableReference,
        state: &SessionState,
    ) -> Result<Option<(TableName, Entry)>> {
        let Some(name) = lasting_name(name, state) else { return Ok(None) };
        Ok(self.catalog(state)?.entry(&name).await?.map(|entry| (name, entry)))
    }

    pub async fn find(
        &self,
        name: &TableReference,
        state: &SessionState,
        resolver: &dyn Resolver,
    ) -> Result<Option<Table>> {
        Ok(Some(match self.entry(name, state).await? {
            None => return Ok(None),
            Some((name, Entry::Table(table))) => self.open(&name, &table, state).await?,
            Some((name, Entry::View(view))) => {
                let rows = view_rows(&name, &view, state, resolver).await;
                let rows = rows.map_err(|cause| {
                    if is_within_view(state) {
                        cause
                    } else {
                        within_view(&name.to_string(), &cause)
                    }
                })?;
                Arc::new(ViewTable::new(rows, Some(view.query)))
            }
        }))
    }

    async fn open(
        &self,
        name: &TableName,
        table: &TableEntry,
        state: &SessionState,
    ) -> Result<Table> {
        if let Some(cause) = &table.unreadable {
            return Err(Error::unreadable(name, cause));
        }
        let catalog = self.catalog(state)?;
        if has_log(&table.format) {
            let key = format!("{} {name} {} {}", catalog_key(state), table.format, table.location);
            return Ok(Arc::new(
                self.log(key, &table.format, &table.location, catalog.open_log(name, table, state))
                    .await?,
            ));
        }
        let key = (name.clone(), session_zone(state.config_options()).to_owned());
        let known = self
            .folders
            .lock()
            .get(&key)
            .filter(|(then, _)| then == table)
            .map(|(_, source)| Arc::clone(source));
        let source = match known {
            Some(source) => source,
            None => {
                let registry = catalog.registry(name).filter(|_| table.has_registry);
                let source = Source::new(
                    std::slice::from_ref(&table.location),
                    Declaration { registry, ..declaration(table, state)? },
                )?;
                remember(&self.folders, key, (table.clone(), Arc::clone(&source)));
                source
            }
        };
        Ok(Arc::new(source.open(state).await?))
    }

    pub async fn log_at(
        &self,
        format: &str,
        path: &str,
        state: &SessionState,
    ) -> Result<LoggedTable> {
        let key = format!("{format} {}", Folder::at(path, state)?.location());
        self.log(key, format, path, pelton_tables::open_log(format, path, state)).await
    }

    async fn log(
        &self,
        key: String,
        format: &str,
        location: &str,
        open: impl Future<Output = Result<Option<Arc<dyn pelton_io::logged::Version>>>>,
    ) -> Result<LoggedTable> {
        let (opened, known) = (Instant::now(), self.logs.lock().get(&key).cloned());
        if let Some(known) = known {
            return known.latest().await;
        }
        let version = open.await?.ok_or_else(|| {
            let kind = if format == "delta" { "a Delta Lake" } else { "an Iceberg" };
            Error::unreadable(
                pelton_base::secrets::shown(location),
                format!("it has no log of {kind} table"),
            )
        })?;
        let table = LoggedTable::new(version, opened)?;
        remember(&self.logs, key, table.clone());
        Ok(table)
    }
}

pub(super) fn check_file_format(format: &str) -> Result<()> {
    match format == "textfile" || pelton_io::is_format(format) {
        true => Ok(()),
        false => Err(pelton_io::unknown_format(format)),
    }
}

/// That of a table of plain files.
fn declaration(table: &TableEntry, state: &SessionState) -> Result<Declaration> {
    check_file_format(&table.format)?;
    let (mut options, mut format) = (HashMap::new(), table.format.as_str());
    let mut set =
        |key: &str, value: &str| drop(options.insert(format!("format.{key}"), value.to_owned()));
    if format == "textfile" {
        format = "csv";
        // Hive's text has no quotes, and no text has this sign.
        let usual = [
            ("has_header", "false"),
            ("delimiter", "\x01"),
            ("quote", "\0"),
            ("null_value", "\\N"),
            ("truncated_rows", "true"),
        ];
        usual.into_iter().for_each(|(key, value)| set(key, value));
        for (key, value) in &table.options {
            match key.as_str() {
                "field.delim" => set("delimiter", value),
                "serialization.null.format" => set("null_value", value),
                "serialization.encoding" => set("encoding", value),
                "skip.header.line.count" => set("skip_rows", value),
                "collection.delim" | "colelction.delim" | "mapkey.delim" => {}
                "line.delim" if value == "\n" => {}
                _ => {
                    return Err(Error::unsupported(format!(
                        "the property '{key}' of a table of Hive's text"
                    )));
                }
            }
        }
    } else {
        if format == "csv" {
            set("has_header", "false");
        }
        let options = table.options.iter().filter(|(key, _)| *key != "partitionoverwritemode");
        for (key, value) in options {
            spark::file_option(key, value)?.into_iter().for_each(|(key, value)| set(&key, &value));
        }
    }
    // A time with no zone in text or in a folder's name is on the session's clock. Hive's text has no other.
    let is_hives_text = table.format == "textfile";
    let zone = (!is_hives_text).then(|| session_zone(state.config_options()).into());
    let columns = table.columns.iter().map(|column| match column.data_type() {
        DataType::Timestamp(unit, Some(_)) => {
            Ok(readable(column).with_data_type(DataType::Timestamp(*unit, zone.clone())))
        }
        other if is_hives_text && (other.is_binary() || other.is_nested()) => {
            Err(Error::unsupported(format!(
                "the binary or nested column '{}' in Hive's text",
                column.name()
            )))
        }
        _ => Ok(readable(column)),
    });
    let columns = columns.collect::<Result<Fields>>()?;
    let keys = table
        .partitioned_by
        .iter()
        .map(|key| position_of(&key.column, &columns).map_or(&key.column, |at| columns[at].name()));
    let is_dynamic = table
        .options
        .get("partitionoverwritemode")
        .is_some_and(|mode| mode.eq_ignore_ascii_case("dynamic"));
    Ok(Declaration {
        format: Some(format.into()),
        options,
        partition_columns: keys.cloned().collect(),
        schema: (!columns.is_empty()).then(|| Arc::new(Schema::new(columns))),
        is_lasting: true,
        timestamp_format: is_hives_text.then_some("%Y-%m-%d %H:%M:%S%.f"),
        overwrites_partitions: table.is_hive_table || is_dynamic,
        unwritable: table.unwritable.clone(),
        ..Declaration::default()
    })
}

/// A view means the same in every session, so it sees none of this one's tables and variables.
async fn view_rows(
    name: &TableName,
    view: &ViewEntry,
    state: &SessionState,
    resolver: &dyn Resolver,
) -> Result<LogicalPlan> {
    static NO_TABLES: LazyLock<Arc<dyn CatalogProviderList>> =
        LazyLock::new(|| Arc::new(MemoryCatalogProviderList::new()));
    let mut state = state.clone();
    state.register_catalog_list(Arc::clone(&NO_TABLES));
    forget_variables(&mut state);
    let options = state.config_mut().options_mut();
    options.set("sql.dialect", if view.is_spark { "spark" } else { "pelton" }).plain()?;
    options.catalog.default_schema.clone_from(&view.database);
    let own = TableReference::partial(name.database.as_str(), name.table.as_str())
        .resolve(&options.catalog.default_catalog, "");
    let rows = Definition::new(parse_statement(&view.query, &state)?, &state)
        .rows(own, &state, resolver)
        .await?;
    if matches!(
        rows,
        LogicalPlan::Ddl(_)
            | LogicalPlan::Dml(_)
            | LogicalPlan::Copy(_)
            | LogicalPlan::Statement(_)
            | LogicalPlan::Analyze(_)
            | LogicalPlan::Explain(_)
    ) || !rows.get_parameter_names().plain()?.is_empty()
    {
        return Err(Error::sql("a view that lasts is a query, with no variable or parameter"));
    }
    if view.columns.is_empty() {
        return Ok(rows);
    }
    // As in Spark, it keeps its columns when `*` comes to stand for more.
    let given = rows.schema().fields();
    // Another program may have named a computed column in another way.
    let are_respelt = given.len() == view.columns.len()
        && view.query_columns.iter().any(|own| position_of(own, given).is_none());
    let goes_by_name = !(view.query_columns.is_empty() || are_respelt);
    let columns = view.columns.iter().enumerate().map(|(at, column)| {
        let position = match goes_by_name {
            true => view.query_columns.get(at).and_then(|own| position_of(own, given)),
            false => Some(at).filter(|_| given.len() == view.columns.len()),
        };
        let position = position.ok_or_else(|| {
            Error::sql(format!("its query no longer gives the column '{}'", column.name()))
        })?;
        Ok(Expr::from(rows.schema().qualified_field(position)).alias(column.name()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    LogicalPlanBuilder::new(rows).project(columns).and_then(LogicalPlanBuilder::build).plain()
}

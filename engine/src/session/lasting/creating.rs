//! Makes databases, tables and views. A table gets its name only once it has its rows.

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use itertools::Itertools;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};
use pelton_io::commit::{WriteMode, may_have_committed};
use pelton_io::logged::{Folder, LoggedTable, Operation, Removal, TableWrite, conflict, readable};
use pelton_io::write::CopyRequest;
use pelton_io::{Declaration, Source};
use pelton_sql::Table;
use pelton_sql::statements::Sql;
use pelton_sql::statements::commands::{Name, NewDatabase, NewTable, NewView, TableChange};
use pelton_tables::catalog::{
    DEFAULT_DATABASE, Database, Entry, PartitionKey, TableEntry, TableName, ViewEntry, folder_name,
};
use pelton_tables::{has_log, new_delta, open_log, storable};

use super::inserting::no_rows;
use super::{
    SESSION_SCHEMA, declaration, lasting_name, log_at_path, no_database, no_table, position_of,
    view_rows,
};
use crate::session::Job;

/// Marks a folder as a Delta table's until its first commit, so that nobody reads its files as they lie.
const BEGUN: &str = "_delta_log/_begun";

fn exists_already(name: impl std::fmt::Display) -> Error {
    Error::sql(format!("the table '{name}' already exists"))
}

/// Readers match names in any letter case.
pub(super) fn check_distinct(columns: &Fields) -> Result<()> {
    match columns.iter().map(|column| column.name().to_lowercase()).duplicates().next() {
        Some(name) => Err(Error::sql(format!("the table would have two columns named '{name}'"))),
        None => Ok(()),
    }
}

/// A query's columns take nulls, whatever its rows so far.
fn columns_of(given: &Fields) -> Result<Fields> {
    given.iter().map(|field| Ok(storable(field)?.with_nullable(true))).collect()
}

impl Job {
    pub(super) async fn create_database(&self, new: NewDatabase) -> Result<()> {
        let NewDatabase { name, if_not_exists, location, comment, properties, .. } = new;
        let location = location
            .map(|own| Folder::at(&own, &self.state).map(|folder| folder.location()))
            .transpose()?;
        let is_free = ![SESSION_SCHEMA, "information_schema"].contains(&name.as_str())
            && !self.has_database(&name).await?;
        match is_free
            && self
                .catalog_to_change()?
                .create_database(&name.to_lowercase(), Database { location, comment, properties })
                .await?
        {
            false if !if_not_exists => {
                Err(Error::sql(format!("the database '{name}' already exists")))
            }
            _ => Ok(()),
        }
    }

    fn has_schema(&self, name: &str) -> bool {
        self.state.schema_for_ref(TableReference::partial(name, "")).is_ok()
    }

    pub(in crate::session) async fn use_database(&self, name: &str) -> Result<()> {
        match self.has_schema(name) || self.has_database(name).await? {
            true => self.session.set("datafusion.catalog.default_schema", name),
            false => Err(no_database(name)),
        }
    }

    /// The name of a new table or view, its database, and what has that name now.
    async fn place_for(&self, name: &Name) -> Result<(TableName, Database, Option<Entry>)> {
        let own = lasting_name(&name.reference, &self.state).filter(|_| !name.is_path);
        let own = own.ok_or_else(|| {
            Error::sql(format!("'{}' is no name for a table that lasts", name.reference))
        })?;
        if self.session.0.resolver.has_in_session(&name.reference, &self.state) {
            return Err(Error::sql(format!(
                "the session's own table '{}' would hide the new one. Drop it first",
                name.reference
            )));
        }
        let catalog = self.catalog_to_change()?;
        // A schema of the session becomes a database with its first lasting table.
        if (self.has_schema(&own.database) || own.database == DEFAULT_DATABASE)
            && !self.has_database(&own.database).await?
        {
            catalog.create_database(&own.database, Database::default()).await?;
        }
        let database =
            catalog.database(&own.database).await?.ok_or_else(|| no_database(&own.database))?;
        let old = catalog.entry(&own).await?;
        Ok((own, database, old))
    }

    pub(super) async fn create_view(&self, name: &Name, new: NewView) -> Result<()> {
        let (own, _, old) = self.place_for(name).await?;
        match &old {
            Some(_) if new.if_not_exists => return Ok(()),
            Some(Entry::View(_)) if new.or_replace => {}
            Some(_) => return Err(exists_already(&own)),
            None => {}
        }
        let current = lasting_name(&TableReference::bare(""), &self.state)
            .map(|own| own.database)
            .unwrap_or_default();
        let is_spark = is_spark_dialect(self.state.config_options());
        let mut view = ViewEntry {
            query: new.query,
            database: current,
            is_spark,
            comment: new.comment,
            ..ViewEntry::default()
        };
        let rows = view_rows(&own, &view, &self.state, &self.session.0.resolver).await.map_err(
            |cause| {
                Error::new(
                    cause.kind(),
                    format!(
                        "a view that lasts sees no table or variable of this session: {}",
                        pelton_sql::statements::without_places(&cause)
                    ),
                )
            },
        )?;
        view.query_columns =
            rows.schema().fields().iter().map(|field| field.name().clone()).collect();
        let names = if new.columns.is_empty() { &view.query_columns } else { &new.columns };
        if names.len() != view.query_columns.len() {
            return Err(Error::sql(format!(
                "the view names {} columns, but its query gives {}",
                names.len(),
                view.query_columns.len()
            )));
        }
        // Only other programs read these types.
        let described = |(field, name): (&Arc<Field>, _)| {
            storable(field)
                .unwrap_or_else(|_| Field::new("", DataType::Utf8, true))
                .with_name(name)
                .with_nullable(true)
        };
        view.columns = rows.schema().fields().iter().zip(names).map(described).collect();
        check_distinct(&view.columns)?;
        if !view.query_columns.iter().all_unique() {
            view.query_columns.clear();
        }
        let (catalog, view) = (self.catalog()?, Entry::View(view));
        let is_done = match &old {
            Some(old) => catalog.alter(&own, old, &view).await?,
            None => catalog.create(&own, &view).await?,
        };
        if is_done { Ok(()) } else { Err(conflict(&own.to_string())) }
    }

    /// Plans the query of a `CREATE TABLE … AS`.
    async fn rows_to_store(
        &mut self,
        query: Option<&Sql>,
        text: &str,
    ) -> Result<Option<LogicalPlan>> {
        let Some(query) = query else { return Ok(None) };
        match self
            .plan_narrowly(&Sql::fill(r##"CREATE TABLE "#new" AS ?"##, &[query]), text)
            .await?
            .plan
        {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(new)) => {
                self.bind_part(Arc::unwrap_or_clone(new.input)).map(Some)
            }
            _ => Err(Error::sql("AS takes a query")),
        }
    }

    /// Gives the count of its rows, which are those of its query or else `given`.
    pub(super) async fn create_table(
        &mut self,
        name: &Name,
        new: NewTable,
        given: Option<LogicalPlan>,
        text: &str,
    ) -> Result<u64> {
        if name.reference.schema() == Some("delta")
            && let Some((_, path)) = log_at_path(&name.reference)
        {
            if new.location.as_ref().is_some_and(|own| own != path) {
                return Err(Error::sql("a table named delta.`path` can have no other LOCATION"));
            }
            let rows = self.rows_to_store(new.query.as_ref(), text).await?.or(given);
            let new = NewTable {
                format: new.format.or(Some("delta".into())),
                location: Some(path.into()),
                ..new
            };
            let table = self.entry_for(&new, None, rows.as_ref())?;
            return match table.format.as_str() {
                "delta"
                    if new.if_not_exists
                        && open_log("delta", path, &self.state).await?.is_some() =>
                {
                    Ok(0)
                }
                "delta" => self.fill_delta(&table, new.or_replace, rows).await,
                other => {
                    Err(Error::sql(format!("a table named delta.`path` cannot be USING {other}")))
                }
            };
        }
        let (own, database, old) = self.place_for(name).await?;
        let replaced = match &old {
            Some(_) if new.if_not_exists => return Ok(0),
            Some(Entry::Table(old)) if new.or_replace => Some(old),
            Some(_) => return Err(exists_already(&own)),
            None if new.must_exist => return Err(no_table(&own)),
            None => None,
        };
        let (catalog, rows) =
            (self.catalog()?, self.rows_to_store(new.query.as_ref(), text).await?.or(given));
        // No two tables ever share a folder, whatever is renamed, replaced or made at the same time.
        let unique = &uuid::Uuid::new_v4().simple().to_string()[..8];
        let folder = format!(
            "{}/{}-{unique}",
            database.location.unwrap_or_default().trim_end_matches('/'),
            folder_name(&own.table)
        );
        let mut table = self.entry_for(&new, Some(folder), rows.as_ref())?;
        if catalog.makes_tables() {
            return self.create_in_catalog(&own, table, replaced, rows).await;
        }
        // A Delta table keeps its history.
        let continued = replaced.filter(|old| {
            old.format == "delta"
                && table.format == "delta"
                && ((table.is_managed && old.is_managed) || table.location == old.location)
        });
        if let Some(old) = continued {
            (table.location, table.is_managed) = (old.location.clone(), old.is_managed);
        } else if let Some(old) = replaced.filter(|old| {
            old.is_managed
                && format!("{}/", table.location).starts_with(&format!("{}/", old.location))
        }) {
            return Err(Error::sql(format!(
                "'{}' belongs to the table that would be replaced",
                old.location
            )));
        }
        let is_fresh = table.is_managed && continued.is_none();
        let outcome = async {
            let count = match table.format.as_str() {
                "delta" => self.fill_delta(&table, new.or_replace, rows).await?,
                "iceberg" if table.is_managed || rows.is_some() || !table.columns.is_empty() => {
                    return Err(Error::sql(
                        "a new Iceberg table needs a REST catalog: SET catalog.uri. Here, give only the LOCATION of one that exists",
                    ));
                }
                "iceberg" => self
                    .lasting()
                    .log_at("iceberg", &table.location, &self.state)
                    .await
                    .map(|_| 0)?,
                _ => {
                    let overwrites = replaced.is_some_and(|old| old.location == table.location);
                    self.fill_folder(&mut table, overwrites, rows).await?
                }
            };
            let mut stored = table.clone();
            if has_log(&table.format) {
                (stored.columns, stored.partitioned_by, stored.properties) = Default::default();
            }
            let is_named = match &old {
                Some(old) if continued.is_some() => {
                    catalog.alter(&own, old, &Entry::Table(stored)).await.map(|_| true)
                }
                Some(old) => catalog.replace(&own, (old, &Entry::Table(stored)), &self.state).await,
                None => catalog.create(&own, &Entry::Table(stored)).await,
            };
            Ok((count, is_named))
        };
        let count = match outcome.await {
            // A catalog that has failed may still have taken the entry, so the files stay.
            Ok((count, is_named)) if !matches!(is_named, Ok(false)) => is_named.map(|_| count)?,
            failed => {
                if is_fresh {
                    Folder::at(&table.location, &self.state)?.remove_all().await.ok();
                }
                return Err(failed.err().unwrap_or_else(|| conflict(&own.to_string())));
            }
        };
        if count > 0 && !table.partitioned_by.is_empty() && !has_log(&table.format) {
            self.alter(name, TableChange::RecoverPartitions).await?;
        }
        Ok(count)
    }

    /// `managed` is its location, unless it states one.
    fn entry_for(
        &self,
        new: &NewTable,
        managed: Option<String>,
        rows: Option<&LogicalPlan>,
    ) -> Result<TableEntry> {
        let format = new
            .format
            .clone()
            .map_or_else(|| self.catalog().map(|own| own.default_format().into()), Ok)?;
        let mut columns = match rows {
            Some(_) if !new.columns.is_empty() => {
                return Err(Error::sql(
                    "a table that lasts takes its columns from a list or from AS, not from both",
                ));
            }
            Some(rows) => columns_of(rows.schema().fields())?,
            None => new.columns.iter().map(storable).collect::<Result<_>>()?,
        };
        check_distinct(&columns)?;
        let location = match &new.location {
            Some(stated) => Folder::at(stated, &self.state)?.location(),
            None if new.is_external => {
                return Err(Error::sql("an EXTERNAL table needs a LOCATION"));
            }
            None if columns.is_empty() => {
                return Err(Error::sql(
                    "a new table needs columns, AS and a query, or the LOCATION of its files",
                ));
            }
            None => managed.unwrap_or_default(),
        };
        let mut keys = Vec::new();
        for (name, transform) in &new.partitioned_by {
            let found = position_of(name, &columns).map(|at| &columns[at]);
            match (found, transform) {
                (None, _) if !columns.is_empty() => {
                    return Err(Error::sql(format!(
                        "PARTITIONED BY names '{name}', which is no column"
                    )));
                }
                (_, Some(_)) if format != "iceberg" => {
                    return Err(Error::sql(
                        "only an Iceberg table can be partitioned by a function of a column",
                    ));
                }
                (Some(key), _) if key.data_type().is_nested() => {
                    return Err(Error::sql(format!(
                        "cannot partition by the nested column '{name}'"
                    )));
                }
                _ => keys.push(PartitionKey {
                    column: found.map_or(name, |own| own.name()).clone(),
                    transform: transform.clone(),
                }),
            }
        }
        if !keys.iter().map(|key| (&key.column, &key.transform)).all_unique() {
            return Err(Error::sql("PARTITIONED BY names a column twice"));
        } else if format != "iceberg" && !keys.is_empty() && keys.len() == columns.len() {
            return Err(Error::sql(
                "a table needs at least one column that is not in PARTITIONED BY",
            ));
        }
        let (mut options, mut properties) = (new.options.clone(), new.properties.clone());
        if has_log(&format) {
            properties.append(&mut options);
        } else {
            // The columns of the folders come last.
            let place =
                |column: &&Arc<Field>| keys.iter().position(|key| key.column == *column.name());
            columns = columns.iter().sorted_by_key(place).cloned().collect();
        }
        if format == "csv" {
            let usual = !is_spark_dialect(self.state.config_options())
                && self.state.config_options().catalog.has_header;
            let stated = options.remove("has_header").unwrap_or_else(|| usual.to_string());
            options.entry("header".into()).or_insert(stated);
        } else if format == "textfile" {
            options.extend(properties.extract_if(.., |key, _| {
                key.starts_with("skip.") || key.starts_with("serialization.")
            }));
        }
        if properties.get("transactional").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(Error::unsupported("a Hive ACID table"));
        }
        Ok(TableEntry {
            is_managed: new.location.is_none(),
            is_hive_table: new.is_hive_table,
            partitioned_by: keys,
            comment: new.comment.clone(),
            format,
            location,
            columns,
            options,
            properties,
            ..TableEntry::default()
        })
    }

    async fn check_vacant(&self, location: &str) -> Result<Folder> {
        let folder = Folder::at(location, &self.state)?;
        let is_data = |file: &object_store::path::Path| {
            file.prefix_match(&folder.place.path).is_some_and(|mut parts| {
                !parts.any(|part| {
                    part.as_ref().starts_with(['_', '.']) && !part.as_ref().contains('=')
                })
            })
        };
        match folder.all_files().await?.into_iter().find(is_data) {
            Some(file) => Err(Error::sql(format!(
                "cannot make a new table in '{}', which holds '{}'",
                folder.name,
                folder.location_of(&file)
            ))),
            None => Ok(folder),
        }
    }

    /// Checks that the files can be read as declared, and takes its columns from them if it has none.
    async fn fill_folder(
        &self,
        table: &mut TableEntry,
        overwrites: bool,
        rows: Option<LogicalPlan>,
    ) -> Result<u64> {
        let folder = match &rows {
            Some(_) if !overwrites => self.check_vacant(&table.location).await?,
            _ => Folder::at(&table.location, &self.state)?,
        };
        let is_pattern = table.location.contains(['*', '?', '[', '{']);
        if !table.columns.is_empty() && !is_pattern && !pelton_io::path_exists(&table.location) {
            folder.make()?;
        }
        let open = async |declaration: Declaration| {
            Source::new(std::slice::from_ref(&table.location), declaration)?.open(&self.state).await
        };
        let files = open(declaration(table, &self.state)?).await?;
        let (schema, target): (_, Table) =
            (files.schema(), Arc::new(files.as_target(Vec::new(), true)));
        let keys = (0..schema.fields().len())
            .filter(|&at| files.is_key(at))
            .map(|at| schema.field(at).name());
        if table.columns.is_empty() {
            table.columns = columns_of(schema.fields())?;
        }
        if table.partitioned_by.is_empty() {
            table.partitioned_by = keys.map(|key| PartitionKey::of(key)).collect();
            let place = |column: &&Arc<Field>| {
                table
                    .partitioned_by
                    .iter()
                    .position(|key| key.column.eq_ignore_ascii_case(column.name()))
            };
            table.columns = table.columns.iter().sorted_by_key(place).cloned().collect();
        }
        let Some(rows) = rows else { return Ok(0) };
        self.write_rows(Arc::clone(&target), InsertOp::Overwrite, self.by_name(rows, &target)?)
            .await
    }

    /// Makes the log, unless the table is only to name one that is there.
    async fn fill_delta(
        &self,
        table: &TableEntry,
        replaces: bool,
        rows: Option<LogicalPlan>,
    ) -> Result<u64> {
        let old = open_log("delta", &table.location, &self.state).await?;
        match &old {
            Some(_) if replaces && !table.columns.is_empty() => {}
            Some(_) if rows.is_some() => return Err(exists_already(&table.location)),
            Some(old) => return check_same(table, old.contents()).map(|()| 0),
            None if table.columns.is_empty() => {
                return Err(Error::unreadable(
                    &table.location,
                    "it has no Delta log. Give columns to make one",
                ));
            }
            None => {}
        }
        let folder = Folder::at(&table.location, &self.state)?;
        let (is_first, mark) = (old.is_none(), folder.below(BEGUN)?);
        let table =
            LoggedTable::new(new_delta(table, old.as_deref(), &self.state)?, Instant::now())?
                .pinned();
        if is_first {
            let has_log =
                async || Ok::<_, Error>(!folder.list("_delta_log", None).await?.is_empty());
            // The files may be those of another first writer, which lives or has died.
            if let Err(occupied) = self.check_vacant(&folder.location()).await
                && !has_log().await?
            {
                return Err(occupied);
            }
            folder.put(&mark, Default::default()).await?;
        }
        let count = self.overwrite_log(table, rows).await?;
        if is_first {
            folder.remove(vec![mark]).await.ok();
        }
        Ok(count)
    }

    async fn overwrite_log(&self, table: LoggedTable, rows: Option<LogicalPlan>) -> Result<u64> {
        let target: Table = Arc::new(TableWrite {
            table,
            operation: Operation::Overwrite,
            removal: Removal::Partitions(Vec::new()),
        });
        match rows {
            Some(rows) => {
                self.write_rows(
                    Arc::clone(&target),
                    InsertOp::Overwrite,
                    self.by_name(rows, &target)?,
                )
                .await
            }
            None => {
                self.without_gpu()?
                    .write_rows(Arc::clone(&target), InsertOp::Overwrite, no_rows(&target)?)
                    .await
            }
        }
    }

    /// A REST catalog makes the table first. It is dropped again if its rows cannot be written.
    async fn create_in_catalog(
        &self,
        name: &TableName,
        table: TableEntry,
        replaced: Option<&TableEntry>,
        rows: Option<LogicalPlan>,
    ) -> Result<u64> {
        let catalog = self.catalog()?;
        if replaced.is_none() && !catalog.create(name, &Entry::Table(table.clone())).await? {
            return Err(conflict(&name.to_string()));
        }
        let Some(Entry::Table(made)) = catalog.entry(name).await? else {
            return Err(conflict(&name.to_string()));
        };
        let filled = async {
            let opened = self.lasting().open(name, &made, &self.state).await?;
            let logged = opened.downcast_ref::<LoggedTable>().ok_or_else(|| no_table(name))?;
            if replaced.is_some()
                && (check_same(&table, logged.contents()).is_err()
                    || table.partitioned_by.is_empty() != logged.contents().partitioning.is_empty())
            {
                return Err(Error::unsupported(
                    "replacing an Iceberg table with one of other columns, partitions or properties",
                ));
            }
            self.overwrite_log(logged.clone(), rows).await
        };
        let filled = filled.await;
        if filled.as_ref().is_err_and(|error| replaced.is_none() && !may_have_committed(error)) {
            catalog.remove(name, &Entry::Table(made), table.is_managed, &self.state).await.ok();
        }
        filled
    }

    /// `COPY … STORED AS DELTA`. The table is made if it is not there.
    pub(in crate::session) async fn copy_to_delta(
        &self,
        request: &CopyRequest,
        rows: LogicalPlan,
    ) -> Result<u64> {
        let (mode, keys) =
            request.mode_and_keys(rows.schema().as_arrow(), "COPY to a Delta table")?;
        let keys = keys.into_iter().map(|at| (rows.schema().field(at).name().clone(), None));
        let new = NewTable {
            format: Some("delta".into()),
            location: Some(request.path.clone()),
            partitioned_by: keys.collect(),
            ..NewTable::default()
        };
        let table = self.entry_for(&new, None, Some(&rows))?;
        let Some(old) = open_log("delta", &table.location, &self.state).await? else {
            let is_raced =
                |error: &Error| error.to_string() == exists_already(&table.location).to_string();
            return self
                .fill_delta(&table, false, Some(rows))
                .await
                .map_err(|error| if is_raced(&error) { conflict(&request.path) } else { error });
        };
        let (operation, removal) = match mode {
            WriteMode::Ignore => return Ok(0),
            WriteMode::Append => (Operation::Append, Removal::Nothing),
            WriteMode::Overwrite => (Operation::Overwrite, Removal::Partitions(Vec::new())),
            WriteMode::OverwritePartitions => (Operation::Overwrite, Removal::WrittenPartitions),
            _ => {
                return Err(Error::input(format!(
                    "cannot write to '{}': it already exists. Choose a mode such as OPTIONS ('mode' 'append')",
                    request.path
                )));
            }
        };
        check_same(&TableEntry { columns: Fields::empty(), ..table }, old.contents())?;
        let target: Table = Arc::new(TableWrite {
            table: LoggedTable::new(old, Instant::now())?,
            operation,
            removal,
        });
        self.write_rows(Arc::clone(&target), InsertOp::Append, self.by_name(rows, &target)?).await
    }

    /// `FrameWriter::save_as_table`.
    pub(in crate::session) async fn copy_to_table(
        &mut self,
        name: &str,
        request: &CopyRequest,
        rows: LogicalPlan,
    ) -> Result<u64> {
        let name = Name { reference: name.into(), is_path: false, sql: Sql::default() };
        if let WriteMode::Append | WriteMode::OverwritePartitions = request.mode
            && let Some(mut target) = pelton_sql::statements::find_table_or_path(
                &name.reference,
                false,
                &self.state,
                &self.session.0.resolver,
            )
            .await?
        {
            let operation = if request.mode == WriteMode::Append {
                InsertOp::Append
            } else {
                InsertOp::Overwrite
            };
            self.state
                .config_mut()
                .options_mut()
                .set("write.overwrite_partitions", "true")
                .map_err(Error::from_engine)?;
            if let Some(logged) = target.downcast_ref::<LoggedTable>() {
                target = Arc::new(TableWrite::insert(
                    logged.clone(),
                    operation,
                    Vec::new(),
                    &self.state,
                )?);
            } else if !target.downcast_ref().is_some_and(pelton_io::FileTable::is_lasting) {
                return Err(Error::sql(format!("'{}' is no table that lasts", name.reference)));
            }
            return self
                .write_rows(Arc::clone(&target), operation, self.by_name(rows, &target)?)
                .await;
        }
        let mut options = std::collections::BTreeMap::from_iter(
            request
                .options
                .names()
                .into_iter()
                .filter_map(|key| Some((key.clone(), request.options.get(&key)?.to_owned()))),
        );
        let new = NewTable {
            or_replace: request.mode == WriteMode::Overwrite,
            if_not_exists: request.mode == WriteMode::Ignore,
            format: request.format.as_ref().map(|own| own.to_lowercase()),
            partitioned_by: request
                .partition_by
                .iter()
                .map(|key| (key.trim_matches('"').into(), None))
                .collect(),
            location: options.remove("path"),
            options,
            ..NewTable::default()
        };
        self.create_table(&name, new, Some(rows), "").await
    }
}

/// What a statement says of a table that exists must be so.
fn check_same(stated: &TableEntry, actual: &pelton_io::logged::Contents) -> Result<()> {
    let shape = |columns: &Fields| {
        Vec::from_iter(
            columns
                .iter()
                .map(|own| (own.name().to_lowercase(), readable(own).data_type().clone())),
        )
    };
    let keys = actual.partitioning.iter().map(|key| {
        (
            actual.columns[key.column].name().to_lowercase(),
            key.transform.to_string().replace('(', "[").replace(')', "]"),
        )
    });
    let stated_keys = stated.partitioned_by.iter().map(|key| {
        (key.column.to_lowercase(), key.transform.clone().unwrap_or_else(|| "identity".into()))
    });
    let difference = if !stated.columns.is_empty()
        && shape(&stated.columns) != shape(&actual.columns)
    {
        "columns"
    } else if !stated.partitioned_by.is_empty() && !keys.eq(stated_keys) {
        "partitions"
    } else if stated.properties.iter().any(|(key, value)| actual.properties.get(key) != Some(value))
    {
        "properties"
    } else {
        return Ok(());
    };
    Err(Error::sql(format!(
        "the table in '{}' has other {difference} than these. Leave them out, or use CREATE OR REPLACE",
        actual.folder.name
    )))
}

//! `ALTER TABLE`, and dropping tables and databases.

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::common::TableReference;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_io::logged::{Alteration, Folder, LoggedTable, conflict};
use pelton_io::{Partition, PartitionRegistry, Source};
use pelton_sql::statements::commands::{Name, PartitionClause, TableChange};
use pelton_tables::catalog::{DEFAULT_DATABASE, Entry, TableEntry, TableName};
use pelton_tables::{has_log, storable};

use super::creating::check_distinct;
use super::showing::spell;
use super::{SESSION_SCHEMA, declaration, lasting_name, log_at_path, no_database, no_table};
use crate::session::Job;

fn done_unless_raced(is_done: bool, name: impl ToString) -> Result<()> {
    if is_done { Ok(()) } else { Err(conflict(&name.to_string())) }
}

impl Job {
    pub(super) async fn drop_table(
        &self,
        name: &Name,
        is_view: bool,
        if_exists: bool,
        purges: bool,
    ) -> Result<()> {
        let Some((own, entry)) = self.lasting().entry(&name.reference, &self.state).await? else {
            return match log_at_path(&name.reference) {
                Some((_, path)) => {
                    Err(Error::sql(format!("no catalog owns '{path}', so DROP leaves it")))
                }
                None if if_exists => Ok(()),
                None => Err(no_table(&name.reference)),
            };
        };
        match (&entry, is_view) {
            (Entry::View(_), false) => Err(Error::sql(format!("'{own}' is a view. Use DROP VIEW"))),
            (Entry::Table(_), true) => {
                Err(Error::sql(format!("'{own}' is a table. Use DROP TABLE")))
            }
            _ => done_unless_raced(
                self.catalog_to_change()?.remove(&own, &entry, purges, &self.state).await?,
                own,
            ),
        }
    }

    pub(super) async fn drop_database(
        &self,
        name: &str,
        if_exists: bool,
        cascades: bool,
    ) -> Result<()> {
        let schemas =
            self.state.catalog_list().catalog(&self.state.config_options().catalog.default_catalog);
        let (schemas, is_lasting) =
            (schemas.filter(|own| own.schema(name).is_some()), self.has_database(name).await?);
        if name.eq_ignore_ascii_case(DEFAULT_DATABASE) {
            return Err(Error::sql("the default database cannot be dropped"));
        } else if name == SESSION_SCHEMA {
            return Err(Error::sql(format!(
                "the session's own schema, '{name}', cannot be dropped"
            )));
        } else if schemas.is_none() && !is_lasting {
            return if if_exists { Ok(()) } else { Err(no_database(name)) };
        }
        let (catalog, database) = (self.catalog()?, name.to_lowercase());
        let tables = if is_lasting {
            self.catalog_to_change()?.tables(&database).await?
        } else {
            Vec::new()
        };
        if let Some((table, _)) = tables.first().filter(|_| !cascades) {
            return Err(Error::sql(format!(
                "the database '{name}' has the table '{table}'. Add CASCADE to drop its tables too"
            )));
        }
        if let Some(schemas) = schemas {
            schemas
                .deregister_schema(name, cascades)
                .plain()
                .map_err(|cause| Error::sql(cause.to_string()))?;
        }
        for (table, _) in tables {
            let own = TableName { database: database.clone(), table };
            if let Some(entry) = catalog.entry(&own).await? {
                done_unless_raced(catalog.remove(&own, &entry, false, &self.state).await?, own)?;
            }
        }
        if is_lasting {
            catalog.drop_database(&database).await?;
        }
        match self.state.config_options().catalog.default_schema == name {
            true => self.session.set("datafusion.catalog.default_schema", SESSION_SCHEMA),
            false => Ok(()),
        }
    }

    async fn lasting_entry(&self, name: &Name) -> Result<Option<(TableName, Entry)>> {
        match name.is_path || self.session.0.resolver.has_in_session(&name.reference, &self.state) {
            true => Ok(None),
            false => self.lasting().entry(&name.reference, &self.state).await,
        }
    }

    /// The catalog that lists a table's partitions if one does, their keys, and the table.
    pub(super) async fn registry_of(
        &self,
        name: &Name,
    ) -> Result<Option<(Arc<dyn PartitionRegistry>, Vec<String>, TableEntry)>> {
        let Some((own, Entry::Table(table))) = self.lasting_entry(name).await? else {
            return Ok(None);
        };
        let Some(registry) = self.catalog()?.registry(&own).filter(|_| table.has_registry) else {
            return Ok(None);
        };
        Ok(Some((registry, declaration(&table, &self.state)?.partition_columns, table)))
    }

    pub(super) async fn alter(&self, name: &Name, change: TableChange) -> Result<()> {
        let found = self.lasting_entry(name).await?;
        let is_logged = found
            .as_ref()
            .is_none_or(|(_, entry)| matches!(entry, Entry::Table(own) if has_log(&own.format)));
        let change = match change {
            TableChange::AddColumns(columns) => {
                if let Some(column) = columns.iter().find(|column| !column.is_nullable()) {
                    return Err(Error::sql(format!(
                        "the new column '{}' cannot be NOT NULL, since the old rows have no value in it",
                        column.name()
                    )));
                }
                TableChange::AddColumns(columns.iter().map(storable).collect::<Result<_>>()?)
            }
            other => other,
        };
        let (own, old, change) = match (found, change) {
            (_, TableChange::AddColumns(columns)) if is_logged => {
                return self.alter_log(name, Alteration::AddColumns(columns.into())).await;
            }
            (_, TableChange::SetProperties(all)) if is_logged => {
                return self.alter_log(name, Alteration::SetProperties(all)).await;
            }
            (Some((own, old)), change) => (own, old, change),
            (None, _) => return self.table(name).await.and_then(|_| Err(not_lasting(name))),
        };
        let catalog = self.catalog_to_change()?;
        let mut table = match (&change, &old) {
            (TableChange::Rename(to), _) => return self.rename(&own, &to.reference).await,
            (_, Entry::Table(table)) => table.clone(),
            (_, Entry::View(_)) => {
                return Err(Error::sql(format!("'{own}' is a view. Use CREATE OR REPLACE VIEW")));
            }
        };
        match change {
            TableChange::AddColumns(columns) => {
                let (stored, keys) =
                    table.columns.split_at(table.columns.len() - table.partitioned_by.len());
                table.columns = Fields::from_iter(
                    stored
                        .iter()
                        .cloned()
                        .chain(columns.into_iter().map(Arc::new))
                        .chain(keys.iter().cloned()),
                );
                check_distinct(&table.columns)?;
                if table.format == "csv"
                    && table.options.get("header").is_none_or(|own| own != "true")
                {
                    table.options.insert("truncated_rows".into(), "true".into());
                }
            }
            TableChange::SetProperties(all) => {
                for (key, value) in all {
                    let is_binding = ["external", "transactional", "table_type"]
                        .contains(&key.to_lowercase().as_str());
                    if is_binding
                        || ["skip.", "serialization.", "spark.sql."]
                            .iter()
                            .any(|start| key.starts_with(start))
                    {
                        return Err(Error::unsupported(format!("changing the property '{key}'")));
                    }
                    table.properties.remove(&key);
                    table.properties.extend(value.map(|value| (key, value)));
                }
            }
            TableChange::SetLocation(_) if table.is_managed => {
                return Err(Error::sql(format!(
                    "the catalog owns the files of '{own}', so it cannot be given others"
                )));
            }
            TableChange::SetLocation(location) => {
                table.location = Folder::at(&location, &self.state)?.location()
            }
            _ if is_logged => {
                return Err(Error::sql(format!(
                    "the log of '{own}' lists its partitions. Use INSERT or DELETE"
                )));
            }
            _ if table.partitioned_by.is_empty() => {
                return Err(Error::sql(format!("the table '{own}' is not partitioned")));
            }
            TableChange::AddPartitions { partitions, if_not_exists } => {
                return self.add_partitions(name, &table, partitions, if_not_exists).await;
            }
            TableChange::DropPartitions { partitions, if_exists } => {
                return self.drop_partitions(name, &table, partitions, if_exists).await;
            }
            TableChange::RecoverPartitions | TableChange::Rename(_) => {
                return self.recover_partitions(name).await;
            }
        }
        done_unless_raced(catalog.alter(&own, &old, &Entry::Table(table)).await?, own)
    }

    async fn alter_log(&self, name: &Name, alteration: Alteration) -> Result<()> {
        let table = self.table(name).await?;
        let table = table.downcast_ref::<LoggedTable>().ok_or_else(|| not_lasting(name))?;
        if let Alteration::AddColumns(new) = &alteration {
            check_distinct(&table.contents().columns.iter().chain(new).cloned().collect())?;
        }
        done_unless_raced(table.version.alter(&alteration).await?, &table.contents().folder.name)
    }

    /// It stays in its database, unless the new name has one.
    async fn rename(&self, name: &TableName, to: &TableReference) -> Result<()> {
        if lasting_name(to, &self.state).is_none() {
            return Err(Error::sql(format!("'{to}' is in another catalog")));
        } else if self.session.0.resolver.has_in_session(to, &self.state) {
            return Err(Error::sql(format!("the table '{to}' already exists")));
        }
        let database = to.schema().map_or_else(|| name.database.clone(), str::to_lowercase);
        let (catalog, to) =
            (self.catalog()?, TableName { database, table: to.table().to_lowercase() });
        if !self.has_database(&to.database).await? {
            return Err(no_database(&to.database));
        } else if catalog.entry(&to).await?.is_some() {
            return Err(Error::sql(format!("the table '{to}' already exists")));
        }
        done_unless_raced(catalog.rename(name, &to).await?, name)
    }

    /// Without a registry, a folder is a partition as soon as it has a file.
    async fn add_partitions(
        &self,
        name: &Name,
        table: &TableEntry,
        all: Vec<(PartitionClause, Option<String>)>,
        if_not_exists: bool,
    ) -> Result<()> {
        let (opened, registry) = (self.table(name).await?, self.registry_of(name).await?);
        for (clause, location) in all {
            let mut fixed = self.fixed_keys(name, &opened, &clause).await?;
            if fixed.len() != table.partitioned_by.len() {
                return Err(Error::sql(
                    "a new partition needs a value for each column of PARTITIONED BY",
                ));
            }
            fixed.sort_by_key(|(column, _)| *column);
            let mut partition = Partition {
                values: fixed.iter().map(|(_, value)| spell(value)).collect::<Result<_>>()?,
                location: String::new(),
            };
            let usual = format!(
                "{}/{}",
                table.location,
                partition.folder(&declaration(table, &self.state)?.partition_columns)
            );
            partition.location =
                Folder::at(location.as_ref().unwrap_or(&usual), &self.state)?.location();
            match &registry {
                Some(_)
                    if !if_not_exists && !self.partitions_of(name, clause).await?.is_empty() =>
                {
                    return Err(Error::sql(format!(
                        "the table '{}' has that partition already",
                        name.reference
                    )));
                }
                Some((registry, ..)) => registry.add(vec![partition]).await?,
                None if partition.location == Folder::at(&usual, &self.state)?.location() => {}
                None => {
                    return Err(Error::unsupported(
                        "a partition with a LOCATION of its own, outside a Hive metastore,",
                    ));
                }
            }
        }
        Ok(())
    }

    async fn drop_partitions(
        &self,
        name: &Name,
        table: &TableEntry,
        all: Vec<PartitionClause>,
        if_exists: bool,
    ) -> Result<()> {
        for clause in all {
            let found = self.partitions_of(name, clause.clone()).await?;
            if found.is_empty() && !if_exists {
                return Err(Error::sql(format!(
                    "the table '{}' has no such partition",
                    name.reference
                )));
            } else if clause.iter().any(|(_, value)| value.is_none()) {
                return Err(Error::sql("each column of this PARTITION clause needs a value"));
            }
            match self.registry_of(name).await?.filter(|_| !table.is_managed) {
                Some((registry, ..)) => {
                    let partition = |own: Vec<(String, String)>| Partition {
                        values: own.into_iter().map(|(_, value)| value).collect(),
                        location: String::new(),
                    };
                    registry.remove(found.into_iter().map(partition).collect()).await?;
                }
                None => self.truncate(name, clause).await?,
            }
        }
        Ok(())
    }

    async fn recover_partitions(&self, name: &Name) -> Result<()> {
        let Some((registry, keys, table)) = self.registry_of(name).await? else { return Ok(()) };
        let files =
            Source::new(std::slice::from_ref(&table.location), declaration(&table, &self.state)?)?
                .open(&self.state)
                .await?;
        let found = files
            .partitions()
            .into_iter()
            .map(|folder| Partition::in_folder(&table.location, &folder));
        registry.add(found.filter(|own| own.values.len() == keys.len()).collect()).await
    }
}

fn not_lasting(name: &Name) -> Error {
    Error::sql(format!(
        "cannot alter '{}': it is no table of a catalog, and has no log",
        name.reference
    ))
}

//! The catalogs that keep databases, tables and views from one process to the next.

mod embedded;
#[cfg(feature = "hive")]
mod hive;
#[cfg(feature = "hive")]
mod hive_tables;
#[cfg(feature = "iceberg")]
pub(crate) mod rest;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Fields;
use async_trait::async_trait;
use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};
use datafusion::execution::SessionState;
use pelton_base::{Error, Result};
use pelton_io::PartitionRegistry;
use pelton_io::logged::Version;
use serde::{Deserialize, Serialize};

/// The database of the names that give none.
pub const DEFAULT_DATABASE: &str = "default";

extensions_options! {
    /// The `catalog.*` settings.
    pub struct CatalogSettings {
        /// The catalog of lasting tables: a folder, thrift:// for a Hive metastore, or http(s):// for Iceberg's REST catalog.
        pub uri: String, default = "pelton-warehouse".into()
        /// Where new databases keep their files. For a REST catalog, the name of its warehouse.
        pub warehouse: Option<String>, default = None
        /// The part of a REST catalog's paths after /v1, if the catalog does not say it.
        pub prefix: Option<String>, default = None
        /// Where a REST catalog's clients get their tokens, if not from the catalog.
        pub oauth_uri: Option<String>, default = None
    }
}

impl ConfigExtension for CatalogSettings {
    const PREFIX: &'static str = "catalog";
}

impl CatalogSettings {
    pub fn of(config: &ConfigOptions) -> Self {
        config.extensions.get::<Self>().cloned().unwrap_or_default()
    }

    /// Makes no request, and no file.
    pub fn connect(&self) -> Result<Arc<dyn Catalog>> {
        match self.uri.split_once("://") {
            None => Ok(Arc::new(embedded::Embedded::new(&self.uri, self.warehouse.clone())?)),
            Some((_, rest)) if rest.split('/').next().is_some_and(|host| host.contains('@')) => {
                Err(Error::setting(
                    "a catalog's secrets go in environment variables, not in its URL",
                ))
            }
            #[cfg(feature = "hive")]
            Some(("thrift", _)) => {
                Ok(Arc::new(hive::Metastore::new(&self.uri, self.warehouse.clone())))
            }
            #[cfg(feature = "iceberg")]
            Some(("http" | "https", _)) => Ok(Arc::new(rest::Rest::new(self.clone()))),
            Some((scheme, _)) => Err(Error::setting(format!(
                "{scheme}:// is no catalog that this program knows. Use a local folder, thrift:// or http(s)://"
            ))),
        }
    }
}

pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

// Pelton's own catalog stores these types as JSON, so their fields are a part of its format.

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Database {
    /// Where the files of its managed tables go. Without one, the catalog decides.
    pub location: Option<String>,
    pub comment: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Entry {
    Table(TableEntry),
    View(ViewEntry),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableEntry {
    /// As `USING` names it.
    pub format: String,
    pub location: String,
    /// Whether the catalog owns its files, and so removes them with it.
    pub is_managed: bool,
    /// A table with a log has its columns, partitioning and properties there once it exists.
    #[serde(with = "crate::spark_schema")]
    pub columns: Fields,
    pub partitioned_by: Vec<PartitionKey>,
    /// By Spark's names.
    pub options: Properties,
    pub properties: Properties,
    pub comment: Option<String>,
    /// Whether it was declared with `STORED AS`. Overwrites of such a table follow Hive's rules.
    pub is_hive_table: bool,
    /// Features that Pelton would have to heed, and lacks.
    #[serde(skip)]
    pub unreadable: Option<String>,
    #[serde(skip)]
    pub unwritable: Option<String>,
    /// Whether the catalog, and not its folders, says which partitions it has.
    #[serde(skip)]
    pub has_registry: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionKey {
    pub column: String,
    /// As Iceberg's metadata spells it, such as `bucket[16]`.
    pub transform: Option<String>,
}

impl PartitionKey {
    pub fn of(column: &str) -> Self {
        Self { column: column.into(), transform: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ViewEntry {
    pub query: String,
    /// That of the names in the query that give none.
    pub database: String,
    pub is_spark: bool,
    #[serde(with = "crate::spark_schema")]
    pub columns: Fields,
    /// For each column, its name in the query's result. Without these they go by position.
    pub query_columns: Vec<String>,
    pub comment: Option<String>,
}

/// A change that gives false has had no effect: the name was taken, or the entry was no longer `old`.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// The format of a table that is declared without one.
    fn default_format(&self) -> &'static str {
        "parquet"
    }

    /// Whether it makes a table's folder and log itself, so that the table exists before its rows do.
    fn makes_tables(&self) -> bool {
        false
    }

    /// Fails if a session that is limited to some paths may not change the catalog.
    fn check_access(&self, state: &SessionState) -> Result<()> {
        match pelton_io::Access::is_limited(state) {
            true => Err(Error::sql(
                "the clients of a server with --allow cannot change a remote catalog",
            )),
            false => Ok(()),
        }
    }

    async fn databases(&self) -> Result<Vec<String>>;

    /// It has its location, unless the catalog makes its tables.
    async fn database(&self, name: &str) -> Result<Option<Database>>;

    async fn create_database(&self, name: &str, database: Database) -> Result<bool>;

    /// Fails if it has any table.
    async fn drop_database(&self, name: &str) -> Result<()>;

    /// Each with whether it is a view.
    async fn tables(&self, database: &str) -> Result<Vec<(String, bool)>>;

    async fn entry(&self, name: &TableName) -> Result<Option<Entry>>;

    async fn create(&self, name: &TableName, entry: &Entry) -> Result<bool>;

    /// Changes the columns, properties or location of a table, or the query of a view.
    async fn alter(&self, name: &TableName, old: &Entry, new: &Entry) -> Result<bool>;

    /// Puts another table in its place, and removes the files that it owned.
    async fn replace(
        &self,
        name: &TableName,
        (old, new): (&Entry, &Entry),
        state: &SessionState,
    ) -> Result<bool>;

    async fn rename(&self, name: &TableName, to: &TableName) -> Result<bool>;

    /// Also removes the files that it owns. A REST catalog does so only with `purges`.
    async fn remove(
        &self,
        name: &TableName,
        old: &Entry,
        purges: bool,
        state: &SessionState,
    ) -> Result<bool>;

    fn registry(&self, _name: &TableName) -> Option<Arc<dyn PartitionRegistry>> {
        None
    }

    /// The latest version of a table with a log.
    async fn open_log(
        &self,
        _name: &TableName,
        table: &TableEntry,
        state: &SessionState,
    ) -> Result<Option<Arc<dyn Version>>> {
        crate::open_log(&table.format, &table.location, state).await
    }
}

/// A name as a part of a path.
pub fn folder_name(name: &str) -> String {
    name.chars().take(60).map(|sign| if sign.is_alphanumeric() { sign } else { '_' }).collect()
}

fn database_folder(warehouse: &str, database: &str) -> String {
    format!("{}/{}.db", warehouse.trim_end_matches('/'), folder_name(database))
}

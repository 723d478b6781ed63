//! Pelton's own catalog: one SQLite file in a folder, which any number of processes can share.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use pelton_base::{Error, Result};
use pelton_io::logged::Folder;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

use super::{Catalog, DEFAULT_DATABASE, Database, Entry, TableName, database_folder};

const FILE: &str = "catalog.sqlite";
const VERSION: i32 = 1;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

const SCHEMA: &str = "
    CREATE TABLE databases (name TEXT PRIMARY KEY, definition TEXT NOT NULL);
    CREATE TABLE tables (
        database TEXT NOT NULL REFERENCES databases,
        name TEXT NOT NULL,
        definition TEXT NOT NULL,
        PRIMARY KEY (database, name));
    INSERT INTO databases VALUES ('default', '{\"properties\": {}}');";

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone)]
pub(super) struct Embedded {
    /// Absolute, and without a slash at its end.
    folder: String,
    warehouse: Option<String>,
}

impl Embedded {
    pub fn new(folder: &str, warehouse: Option<String>) -> Result<Self> {
        let absolute =
            std::path::absolute(folder).map_err(|cause| Error::unreadable(folder, cause))?;
        let text =
            absolute.to_str().ok_or_else(|| Error::unreadable(folder, "its name is not UTF-8"))?;
        Ok(Self { folder: text.trim_end_matches('/').into(), warehouse })
    }

    fn file(&self) -> PathBuf {
        Path::new(&self.folder).join(FILE)
    }

    /// Runs `work` as one transaction. One that only reads makes no file.
    async fn with<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl FnOnce(&Self, &Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let own = self.clone();
        let outcome = tokio::task::spawn_blocking(move || own.transact(writes, work)).await;
        outcome.map_err(|_| Error::cancelled())?.map_err(|cause| {
            Error::input(format!("cannot use the catalog '{}': {cause}", self.file().display()))
        })
    }

    fn transact<T>(
        &self,
        writes: bool,
        work: impl FnOnce(&Self, &Connection) -> Outcome<T>,
    ) -> Outcome<T> {
        if writes {
            std::fs::create_dir_all(&self.folder)?;
        }
        if writes || self.file().exists() {
            let mut connection = Connection::open_with_flags(
                self.file(),
                OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI,
            )?;
            connection.busy_timeout(LONGEST_WAIT)?;
            connection.pragma_update(None, "foreign_keys", true)?;
            let behavior =
                if writes { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
            let transaction = connection.transaction_with_behavior(behavior)?;
            let version: i32 =
                transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if version > VERSION {
                return Err(format!(
                    "it has version {version} of the format, and this release reads up to {VERSION}"
                )
                .into());
            } else if version == 0 && writes {
                transaction.execute_batch(SCHEMA)?;
                transaction.pragma_update(None, "user_version", VERSION)?;
            }
            if version > 0 || writes {
                let result = work(self, &transaction)?;
                return Ok(transaction.commit().map(|()| result)?);
            }
        }
        let empty = Connection::open_in_memory()?;
        empty.execute_batch(SCHEMA)?;
        work(self, &empty)
    }

    /// What lies in the catalog's folder is stored relative to that, so that the folder can be moved.
    fn encode(&self, entry: &Entry) -> Outcome<String> {
        let mut entry = entry.clone();
        if let Entry::Table(table) = &mut entry
            && let Some(inner) = table.location.strip_prefix(&format!("{}/", self.folder))
        {
            table.location = format!("./{inner}");
        }
        Ok(serde_json::to_string(&entry)?)
    }

    fn find(&self, connection: &Connection, name: &TableName) -> Outcome<Option<Entry>> {
        let query = "SELECT definition FROM tables WHERE database = ? AND name = ?";
        let json = connection
            .query_row(query, [&name.database, &name.table], |row| row.get::<_, String>(0));
        let mut entry = json.optional()?.map(|json| serde_json::from_str(&json)).transpose()?;
        if let Some(Entry::Table(table)) = &mut entry
            && let Some(inner) = table.location.strip_prefix("./")
        {
            table.location = format!("{}/{inner}", self.folder);
        }
        Ok(entry)
    }

    /// Gives a name another entry, or none, if it still has `old`.
    async fn swap(
        &self,
        name: &TableName,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<bool> {
        let (name, old, new) = (name.clone(), old.cloned(), new.cloned());
        self.with(true, move |own, connection| {
            if own.find(connection, &name)? != old {
                return Ok(false);
            }
            connection.execute(
                "DELETE FROM tables WHERE database = ? AND name = ?",
                [&name.database, &name.table],
            )?;
            if let Some(new) = &new {
                connection.execute(
                    "INSERT INTO tables VALUES (?, ?, ?)",
                    [&name.database, &name.table, &own.encode(new)?],
                )?;
            }
            Ok(true)
        })
        .await
    }

    /// The entry goes first, so that a crash leaves files with no table, and never the reverse.
    async fn swap_and_clear(
        &self,
        name: &TableName,
        old: &Entry,
        new: Option<&Entry>,
        state: &SessionState,
    ) -> Result<bool> {
        let owned = match old {
            Entry::Table(table) if table.is_managed => Some(Folder::at(&table.location, state)?),
            _ => None,
        };
        let is_swapped = self.swap(name, Some(old), new).await?;
        if let Some(folder) = owned.filter(|_| is_swapped)
            && let Err(cause) = folder.remove_all().await
        {
            tracing::warn!("the old files of the table '{name}' remain: {cause}");
        }
        Ok(is_swapped)
    }
}

#[async_trait]
impl Catalog for Embedded {
    fn check_access(&self, state: &SessionState) -> Result<()> {
        Folder::at(&self.folder, state).map(drop)
    }

    async fn databases(&self) -> Result<Vec<String>> {
        self.with(false, |_, connection| {
            let mut names = connection.prepare("SELECT name FROM databases")?;
            Ok(names.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let name = name.to_owned();
        self.with(false, move |own, connection| {
            let query = "SELECT definition FROM databases WHERE name = ?";
            let json =
                connection.query_row(query, [&name], |row| row.get::<_, String>(0)).optional()?;
            let mut found: Option<Database> =
                json.map(|json| serde_json::from_str(&json)).transpose()?;
            if let Some(database) = &mut found {
                database.location.get_or_insert_with(|| {
                    database_folder(own.warehouse.as_ref().unwrap_or(&own.folder), &name)
                });
            }
            Ok(found)
        })
        .await
    }

    async fn create_database(&self, name: &str, database: Database) -> Result<bool> {
        let name = name.to_owned();
        self.with(true, move |_, connection| {
            let values = [name, serde_json::to_string(&database)?];
            Ok(connection.execute("INSERT OR IGNORE INTO databases VALUES (?, ?)", values)? == 1)
        })
        .await
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let folder = database_folder(self.warehouse.as_ref().unwrap_or(&self.folder), name);
        let (name, statement) =
            (name.to_owned(), "DELETE FROM databases WHERE name = ? AND name <> ?");
        self.with(true, move |_, connection| {
            Ok(connection.execute(statement, [&name, DEFAULT_DATABASE])?)
        })
        .await?;
        // It stays if it holds anything.
        std::fs::remove_dir(folder).ok();
        Ok(())
    }

    async fn tables(&self, database: &str) -> Result<Vec<(String, bool)>> {
        let database = database.to_owned();
        self.with(false, move |_, connection| {
            let mut all = connection.prepare(
                "SELECT name, definition ->> 'kind' = 'view' FROM tables WHERE database = ?",
            )?;
            Ok(all.query_map([database], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn entry(&self, name: &TableName) -> Result<Option<Entry>> {
        let name = name.clone();
        self.with(false, move |own, connection| own.find(connection, &name)).await
    }

    async fn create(&self, name: &TableName, entry: &Entry) -> Result<bool> {
        self.swap(name, None, Some(entry)).await
    }

    async fn alter(&self, name: &TableName, old: &Entry, new: &Entry) -> Result<bool> {
        self.swap(name, Some(old), Some(new)).await
    }

    async fn replace(
        &self,
        name: &TableName,
        (old, new): (&Entry, &Entry),
        state: &SessionState,
    ) -> Result<bool> {
        self.swap_and_clear(name, old, Some(new), state).await
    }

    async fn rename(&self, name: &TableName, to: &TableName) -> Result<bool> {
        let (name, to) = (name.clone(), to.clone());
        self.with(true, move |_, connection| {
            let statement = "UPDATE OR IGNORE tables SET database = ?, name = ? WHERE database = ? AND name = ?";
            Ok(connection.execute(statement, params![to.database, to.table, name.database, name.table])? == 1)
        })
        .await
    }

    async fn remove(
        &self,
        name: &TableName,
        old: &Entry,
        _: bool,
        state: &SessionState,
    ) -> Result<bool> {
        self.swap_and_clear(name, old, None, state).await
    }
}

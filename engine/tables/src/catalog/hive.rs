//! A Hive metastore, through its Thrift interface without SASL.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use hive_metastore::{
    AddPartitionsRequest, GetTableRequest, Table, ThriftHiveMetastoreClient,
    ThriftHiveMetastoreClientBuilder, ThriftHiveMetastoreCreateDatabaseException as CreateDatabase,
    ThriftHiveMetastoreCreateTableException as CreateTable,
    ThriftHiveMetastoreGetDatabaseException as GetDatabase,
    ThriftHiveMetastoreGetTableReqException as GetTable,
};
use pelton_base::{Error, Result};
use pelton_io::logged::{Folder, from_hadoop};
use pelton_io::stores::on_network;
use pelton_io::{Partition, PartitionRegistry};
use pilota::FastStr;
use tokio::sync::OnceCell;
use volo_thrift::codec::default::DefaultMakeCodec;
use volo_thrift::{ClientError, MaybeException};

use super::hive_tables::{self, VIEW, text, to_hadoop};
use super::{Catalog, Database, Entry, TableName, database_folder};

const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// As Hive's own client waits.
const TIME_TO_ANSWER: Duration = Duration::from_secs(600);
const PARTITIONS_A_CALL: usize = 500;

#[derive(Clone)]
pub(super) struct Metastore {
    /// One address, or several with commas between them.
    uri: String,
    warehouse: Option<String>,
    client: Arc<OnceCell<ThriftHiveMetastoreClient>>,
}

type Reply<T, E> = Result<MaybeException<T, E>, ClientError>;

impl Metastore {
    pub fn new(uri: &str, warehouse: Option<String>) -> Self {
        Self { uri: uri.into(), warehouse, client: Arc::default() }
    }

    fn error(&self, cause: impl fmt::Display) -> Error {
        Error::input(format!("the metastore '{}' failed: {cause}", self.uri))
    }

    /// That of the first address that answers.
    async fn client(&self) -> Result<&ThriftHiveMetastoreClient> {
        let connect = async || {
            let mut cause = String::new();
            for host in self
                .uri
                .split(',')
                .map(|own| own.trim().trim_start_matches("thrift://").trim_end_matches('/'))
            {
                let host = if host.contains(':') { host.into() } else { format!("{host}:9083") };
                let tried =
                    tokio::time::timeout(TIME_TO_CONNECT, tokio::net::TcpStream::connect(host))
                        .await;
                match tried.map_err(Into::into).and_then(|stream| stream?.peer_addr()) {
                    Ok(address) => {
                        let builder =
                            ThriftHiveMetastoreClientBuilder::new("metastore").address(address);
                        let builder = builder
                            .connect_timeout(Some(TIME_TO_CONNECT))
                            .rpc_timeout(Some(TIME_TO_ANSWER));
                        return Ok(builder.make_codec(DefaultMakeCodec::buffered()).build());
                    }
                    Err(failure) => cause = failure.to_string(),
                }
            }
            Err(self.error(format!("it cannot be reached ({cause})")))
        };
        on_network(self.client.get_or_try_init(connect)).await
    }

    fn answer<T, E: fmt::Debug>(&self, reply: Reply<T, E>) -> Result<T> {
        match reply.map_err(|cause| {
            // The client adds a dump of its own state.
            let cause = cause.to_string();
            let cause = cause.split(", rpc_info").next().unwrap_or_default();
            self.error(format!("{cause}. Kerberos, SASL and HTTP are not supported"))
        })? {
            MaybeException::Ok(value) => Ok(value),
            MaybeException::Exception(refusal) => {
                // Every kind of exception holds just a message.
                let all = format!("{refusal:?}");
                let message = all.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"'));
                Err(self.error(message.map_or(all.as_str(), |(message, _)| message)))
            }
        }
    }

    async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let (db_name, tbl_name) = parts(name);
        match on_network(self.client().await?.get_table_req(GetTableRequest {
            db_name,
            tbl_name,
            capabilities: None,
        }))
        .await
        {
            Ok(MaybeException::Exception(GetTable::O2(_))) => Ok(None),
            reply => Ok(Some(self.answer(reply)?.table)),
        }
    }

    /// The metastore cannot compare and swap, so this only narrows the time for a race.
    async fn table_if(&self, name: &TableName, old: &Entry) -> Result<Option<Table>> {
        Ok(self.table(name).await?.filter(|table| hive_tables::entry_of(table) == *old))
    }

    async fn put(&self, name: &TableName, table: Table) -> Result<()> {
        let (database, name) = parts(name);
        self.answer(on_network(self.client().await?.alter_table(database, name, table)).await)
    }
}

fn parts(name: &TableName) -> (FastStr, FastStr) {
    (text(&name.database), text(&name.table))
}

#[async_trait]
impl Catalog for Metastore {
    async fn databases(&self) -> Result<Vec<String>> {
        let names = self.answer(on_network(self.client().await?.get_all_databases()).await)?;
        Ok(names.iter().map(ToString::to_string).collect())
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let found = match on_network(self.client().await?.get_database(text(name))).await {
            Ok(MaybeException::Exception(GetDatabase::O1(_))) => return Ok(None),
            reply => self.answer(reply)?,
        };
        Ok(Some(Database {
            location: found.location_uri.map(|location| from_hadoop(&location)),
            comment: found.description.map(Into::into),
            properties: hive_tables::properties(&found.parameters),
        }))
    }

    async fn create_database(&self, name: &str, database: Database) -> Result<bool> {
        let location =
            database.location.or_else(|| Some(database_folder(self.warehouse.as_ref()?, name)));
        let new = hive_metastore::Database {
            name: Some(text(name)),
            description: database.comment.map(Into::into),
            location_uri: location.as_deref().map(to_hadoop),
            parameters: Some(hive_tables::parameters(&database.properties)),
            ..Default::default()
        };
        match on_network(self.client().await?.create_database(new)).await {
            Ok(MaybeException::Exception(CreateDatabase::O1(_))) => Ok(false),
            reply => self.answer(reply).map(|()| true),
        }
    }

    /// Its folder stays, since the metastore would remove whatever else lies there.
    async fn drop_database(&self, name: &str) -> Result<()> {
        self.answer(on_network(self.client().await?.drop_database(text(name), false, false)).await)
    }

    async fn tables(&self, database: &str) -> Result<Vec<(String, bool)>> {
        let all = self.answer(
            on_network(self.client().await?.get_table_meta(text(database), "*".into(), Vec::new()))
                .await,
        )?;
        // The database's name is taken as a pattern.
        let own = all.into_iter().filter(|table| table.db_name == database);
        Ok(own.map(|table| (table.table_name.into(), table.table_type == VIEW)).collect())
    }

    async fn entry(&self, name: &TableName) -> Result<Option<Entry>> {
        Ok(self.table(name).await?.as_ref().map(hive_tables::entry_of))
    }

    async fn create(&self, name: &TableName, entry: &Entry) -> Result<bool> {
        match on_network(self.client().await?.create_table(hive_tables::table_of(name, entry)?))
            .await
        {
            Ok(MaybeException::Exception(CreateTable::O1(_))) => Ok(false),
            reply => self.answer(reply).map(|()| true),
        }
    }

    async fn alter(&self, name: &TableName, old: &Entry, new: &Entry) -> Result<bool> {
        let Some(stored) = self.table_if(name, old).await? else { return Ok(false) };
        let (before, after) =
            (hive_tables::table_of(name, old)?, hive_tables::table_of(name, new)?);
        self.put(name, hive_tables::with_changes(stored, &before, after)).await.map(|()| true)
    }

    /// The metastore cannot swap two tables. So the old files stay until it has taken the new one.
    async fn replace(
        &self,
        name: &TableName,
        (old, new): (&Entry, &Entry),
        state: &SessionState,
    ) -> Result<bool> {
        hive_tables::table_of(name, new)?;
        let Some(stored) = self.table_if(name, old).await? else { return Ok(false) };
        let (database, table) = parts(name);
        self.answer(on_network(self.client().await?.drop_table(database, table, false)).await)?;
        let is_made = self.create(name, new).await;
        match (&is_made, old) {
            (Err(_), _) => drop(on_network(self.client().await?.create_table(stored)).await),
            (Ok(true), Entry::Table(old)) if old.is_managed => {
                Folder::at(&old.location, state)?.remove_all().await.ok();
            }
            _ => {}
        }
        is_made
    }

    async fn rename(&self, name: &TableName, to: &TableName) -> Result<bool> {
        let (Some(mut table), None) = (self.table(name).await?, self.table(to).await?) else {
            return Ok(false);
        };
        let old_location = table.sd.as_ref().and_then(|storage| storage.location.clone());
        (table.db_name, table.table_name) = (Some(text(&to.database)), Some(text(&to.table)));
        self.put(name, table).await?;
        // The metastore may have moved the files, and knows nothing of the path that Spark keeps.
        if let Some(mut moved) = self.table(to).await?
            && let Some(storage) =
                moved.sd.as_mut().filter(|storage| storage.location != old_location)
            && let Some(path) = storage
                .serde_info
                .as_mut()
                .and_then(|serde| serde.parameters.as_mut()?.get_mut("path"))
        {
            *path = storage.location.clone().unwrap_or_default();
            self.put(to, moved).await?;
        }
        Ok(true)
    }

    async fn remove(
        &self,
        name: &TableName,
        old: &Entry,
        _: bool,
        state: &SessionState,
    ) -> Result<bool> {
        let owned = match old {
            Entry::Table(table) if table.is_managed => Some(Folder::at(&table.location, state)?),
            _ => None,
        };
        if self.table_if(name, old).await?.is_none() {
            return Ok(false);
        }
        let (database, table) = parts(name);
        self.answer(
            on_network(self.client().await?.drop_table(database, table, owned.is_some())).await,
        )
        .map(|()| true)
    }

    fn registry(&self, name: &TableName) -> Option<Arc<dyn PartitionRegistry>> {
        Some(Arc::new(Partitions(self.clone(), name.clone())))
    }
}

struct Partitions(Metastore, TableName);

#[async_trait]
impl PartitionRegistry for Partitions {
    async fn list(&self) -> Result<Vec<Partition>> {
        let (Self(store, name), (database, table)) = (self, parts(&self.1));
        let all = store
            .answer(on_network(store.client().await?.get_partitions(database, table, -1)).await)?;
        let format = |storage: &Option<hive_metastore::StorageDescriptor>| {
            storage.as_ref()?.serde_info.as_ref()?.serialization_lib.clone()
        };
        let usual = store.table(name).await?.and_then(|table| format(&table.sd));
        let partitions = all.into_iter().map(|own| match format(&own.sd) == usual {
            true => Ok(Partition {
                values: own.values.into_iter().flatten().map(Into::into).collect(),
                location: from_hadoop(
                    &own.sd.and_then(|storage| storage.location).unwrap_or_default(),
                ),
            }),
            false => Err(Error::unsupported(format!(
                "a partition in another format than its table '{name}'"
            ))),
        });
        partitions.collect()
    }

    async fn add(&self, partitions: Vec<Partition>) -> Result<()> {
        let Self(store, name) = self;
        for some in partitions.chunks(PARTITIONS_A_CALL) {
            let storage = store.table(name).await?.and_then(|table| table.sd).unwrap_or_default();
            let (db_name, tbl_name) = parts(name);
            let new = some.iter().map(|own| hive_metastore::Partition {
                values: Some(own.values.iter().map(|value| text(value)).collect()),
                db_name: Some(db_name.clone()),
                table_name: Some(tbl_name.clone()),
                sd: Some(hive_metastore::StorageDescriptor {
                    location: Some(to_hadoop(&own.location)),
                    ..storage.clone()
                }),
                parameters: Some(Default::default()),
                ..Default::default()
            });
            let request = AddPartitionsRequest {
                parts: new.collect(),
                db_name,
                tbl_name,
                if_not_exists: true,
                need_result: Some(false),
                cat_name: None,
            };
            store.answer(on_network(store.client().await?.add_partitions_req(request)).await)?;
        }
        Ok(())
    }

    async fn remove(&self, partitions: Vec<Partition>) -> Result<()> {
        for partition in partitions {
            let ((database, table), values) =
                (parts(&self.1), partition.values.into_iter().map(Into::into));
            self.0.answer(
                on_network(self.0.client().await?.drop_partition(
                    database,
                    table,
                    values.collect(),
                    false,
                ))
                .await,
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the partitions of {}", self.1)
    }
}

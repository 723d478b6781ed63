//! Tells the planner of SQL about a session's files, its lasting tables and its users' functions.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrow::datatypes::{DataType, TimeUnit};
use async_trait::async_trait;
use chrono::DateTime;
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableSource;
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::{Error, FileRequest, Result};
use pelton_io::logged::{LoggedTable, Moment};
use pelton_io::{FileTable, PathSources, log_format_at};
use pelton_sql::statements::{has_table, is_within_view};
use pelton_sql::{Resolver, Table};
use pelton_tables::has_log;

use super::lasting::{Lasting, SESSION_SCHEMA, log_at_path};
use super::narrowing::Narrowing;
use crate::functions::is_users;

#[derive(Default)]
pub(super) struct SessionResolver {
    paths: PathSources,
    pub lasting: Lasting,
    /// The session's tables that were made without `TEMPORARY`. A lasting database does not see them.
    pub of_own_schema: Mutex<HashSet<String>>,
}

/// Makes all queries of one statement read the same version of each table. A state carries this.
pub(super) struct Pinned {
    pub since: Instant,
    tables: Mutex<HashMap<Pin, Table>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Pin {
    Path(FileRequest),
    Name(TableReference, String),
    /// The address of one of the session's tables.
    Registered(usize),
}

impl Pinned {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { since: Instant::now(), tables: Mutex::default() })
    }

    async fn once(
        state: &SessionState,
        pin: Pin,
        open: impl Future<Output = Result<Option<Table>>>,
    ) -> Result<Option<Table>> {
        let Some(pinned) = state.config().get_extension::<Self>() else { return open.await };
        if let Some(known) = pinned.tables.lock().get(&pin) {
            return Ok(Some(Arc::clone(known)));
        }
        let table = open.await?;
        pinned.tables.lock().extend(table.clone().map(|table| (pin, table)));
        Ok(table)
    }
}

/// The rows that a table in memory has now.
pub(super) async fn copy_of(table: &MemTable) -> Result<MemTable> {
    let mut partitions = Vec::new();
    for partition in &table.batches {
        partitions.push(
            partition
                .read()
                .await
                .iter()
                .map(|batch| super::tables::with_schema(batch, &table.schema()))
                .collect::<Result<_>>()?,
        );
    }
    MemTable::try_new(table.schema(), partitions).plain()
}

impl SessionResolver {
    async fn open_path(&self, request: FileRequest, state: &SessionState) -> Result<Table> {
        let path = request.path.clone();
        let format = match request.format.clone() {
            Some(format) if has_log(&format) => format,
            Some(_) => return self.open_files(request, state).await,
            None => {
                // Plain files in a store need not wait for the answer, since a listing refuses a log.
                let mut files = pin!(self.open_files(request.clone(), state));
                let mut format = pin!(log_format_at(&path, state));
                let is_metadata = path.ends_with(".metadata.json");
                tokio::select! {
                    biased;
                    found = &mut format => match found {
                        Some(format) => format.into(),
                        None => return files.await,
                    },
                    opened = &mut files, if !is_metadata => match opened {
                        Ok(table) => return Ok(table),
                        Err(error) => format.await.ok_or(error)?.into(),
                    },
                }
            }
        };
        if !request.further_paths.is_empty() {
            return Err(Error::unsupported("a list of tables that have logs"));
        } else if let Some(option) = request.options.keys().next() {
            return Err(Error::unsupported(format!("the option '{option}' of a table with a log")));
        }
        Ok(Arc::new(self.lasting.log_at(&format, &path, state).await?))
    }

    async fn open_files(&self, request: FileRequest, state: &SessionState) -> Result<Table> {
        let source = self.paths.get(request)?;
        // A view keeps its types, whatever is read of it.
        let Some(narrowing) =
            state.config().get_extension::<Narrowing>().filter(|_| !is_within_view(state))
        else {
            return Ok(Arc::new(source.open(state).await?));
        };
        let table = source.open_to(narrowing.extent(&source), state).await?;
        narrowing.has_narrowed.fetch_or(table.is_partial(), Relaxed);
        Ok(Arc::new(table))
    }

    /// The session's own table of this name.
    pub fn has_in_session(&self, name: &TableReference, state: &SessionState) -> bool {
        let schema = state.schema_for_ref(self.name_in_session(name, state));
        schema.is_ok_and(|schema| has_table(schema.as_ref(), name.table()))
    }
}

#[async_trait]
impl Resolver for SessionResolver {
    async fn open(&self, request: FileRequest, state: &SessionState) -> Result<Table> {
        let pin = Pin::Path(request.clone());
        let opened =
            Pinned::once(state, pin, async { self.open_path(request, state).await.map(Some) });
        Ok(opened.await?.expect("a path gives a table or an error"))
    }

    async fn refresh(&self, table: Table, state: &SessionState) -> Result<Table> {
        let is_pinned = state.config().get_extension::<Pinned>().is_some();
        let now = async {
            Ok(if let Some(files) = table.downcast_ref::<FileTable>() {
                Some(Arc::new(files.source.open(state).await?) as Table)
            } else if let Some(logged) = table.downcast_ref::<LoggedTable>() {
                Some(Arc::new(logged.latest().await?) as Table)
            } else if let Some(rows) = table.downcast_ref::<MemTable>().filter(|_| is_pinned) {
                Some(Arc::new(copy_of(rows).await?) as Table)
            } else {
                None
            })
        };
        let pin = Pin::Registered(Arc::as_ptr(&table).addr());
        Ok(Pinned::once(state, pin, now).await?.unwrap_or_else(|| Arc::clone(&table)))
    }

    async fn find(&self, name: &TableReference, state: &SessionState) -> Result<Option<Table>> {
        let pin = Pin::Name(name.clone(), state.config_options().catalog.default_schema.clone());
        let found = async {
            match log_at_path(name) {
                Some((format, path)) => {
                    Ok(Some(Arc::new(self.lasting.log_at(format, path, state).await?) as Table))
                }
                None => self.lasting.find(name, state, self).await,
            }
        };
        Pinned::once(state, pin, found).await
    }

    fn name_in_session(&self, name: &TableReference, state: &SessionState) -> TableReference {
        let has = |name: TableReference| {
            state
                .schema_for_ref(name.clone())
                .is_ok_and(|schema| has_table(schema.as_ref(), name.table()))
        };
        let temporary = TableReference::partial(SESSION_SCHEMA, name.table());
        let is_temporary = name.schema().is_none()
            && !has(name.clone())
            && has(temporary.clone())
            && !self.of_own_schema.lock().contains(name.table());
        if is_temporary { temporary } else { name.clone() }
    }

    async fn as_of(&self, table: Table, moment: ScalarValue) -> Result<Table> {
        let no_versions = || Error::sql("only a Delta or an Iceberg table has older versions");
        let table = table.downcast_ref::<LoggedTable>().ok_or_else(no_versions)?;
        let kind = moment.data_type();
        let moment = match &kind {
            DataType::Timestamp(_, zone) => {
                match moment.cast_to(&DataType::Timestamp(TimeUnit::Microsecond, zone.clone())) {
                    Ok(ScalarValue::TimestampMicrosecond(Some(ticks), _)) => {
                        DateTime::from_timestamp_micros(ticks).map(Moment::Time)
                    }
                    _ => None,
                }
            }
            _ if kind.is_integer() => {
                moment.cast_to(&DataType::Int64).and_then(i64::try_from).ok().map(Moment::Number)
            }
            _ => moment.try_as_str().flatten().map(|name| Moment::Name(name.into())),
        };
        Ok(Arc::new(
            table
                .at(moment.ok_or_else(|| {
                    Error::sql("a version is a whole number, or a name in quotes")
                })?)
                .await?,
        ))
    }

    async fn with_file_urls(&self, table: &Table, state: &SessionState) -> Result<Option<Table>> {
        let Some(source) = table.downcast_ref::<FileTable>().and_then(FileTable::source_with_urls)
        else {
            return Ok(None);
        };
        Ok(Some(Arc::new(source.open(state).await?)))
    }

    fn path_exists(&self, path: &str) -> bool {
        pelton_io::path_exists(path)
    }

    fn unknown_format(&self, name: &str) -> Error {
        pelton_io::unknown_format(name)
    }

    fn is_undeclared(&self, table: &Arc<dyn TableSource>) -> bool {
        pelton_io::is_undeclared(table)
    }

    fn is_users_function(&self, function: &dyn Any) -> bool {
        is_users(function)
    }
}

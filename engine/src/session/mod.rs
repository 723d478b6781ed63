//! A session: tables, settings and the threads that run their queries.

mod builder;
mod caching;
mod checking;
mod client;
mod commands;
mod embedding;
mod frame;
mod frame_writer;
mod functions;
mod handle;
mod job;
mod lasting;
mod narrowing;
mod overview;
mod parameters;
mod plan_cache;
mod prepared;
mod recording;
mod resolver;
mod running;
mod scripting;
mod settings;
mod stream;
mod surveys;
mod tables;
mod temporary;
mod warnings;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::jobs::JobStatus;
use pelton_base::threads::ThreadPool;
use pelton_base::{Error, FileRequest, Result};
use pelton_cluster::shuffle::BufferPool;
use pelton_gpu::DeviceInfo;
use pelton_sql::statements::find_table_or_path;
use pelton_sql::{Resolver, time};
use tokio_util::sync::CancellationToken;

use self::client::Client;
use self::plan_cache::PlanCache;
use self::prepared::PreparedStatements;
use self::resolver::SessionResolver;
use self::settings::Settings;
use self::tables::{IfExists, Scope};
use crate::cluster::{Cluster, RetryBudget};
use crate::config;
use crate::monitor::Monitor;

pub use builder::{SessionBuilder, init};
pub use frame::DataFrame;
pub use frame_writer::FrameWriter;
pub use handle::JobHandle;
pub(crate) use job::{Job, Plans, scan};
#[cfg(feature = "serve")]
pub(crate) use parameters::Outline;
pub(crate) use running::{Adjustments, Executable};
pub use stream::{BatchStream, CancelHandle};
pub(crate) use warnings::Warnings;

/// Tables, settings and the threads that run their queries.
///
/// Clones share all of these, and any number of queries can run at once. A table's name is read as
/// in SQL: `Sales` is `sales`, and `"Sales"` keeps its capital.
#[derive(Clone)]
pub struct Session(Arc<Shared>, Option<Arc<Client>>);

/// What the clients of a server share too.
struct Shared {
    workers: ThreadPool,
    cluster: Option<Box<dyn Cluster>>,
    settings: Mutex<Settings>,
    resolver: SessionResolver,
    prepared: PreparedStatements,
    plans: PlanCache,
    /// Where the rows of its datasets are kept, while there are any.
    pool: Mutex<Weak<BufferPool>>,
    monitor: OnceLock<Arc<Monitor>>,
    /// Held while a name is checked and given to a table.
    naming: Mutex<()>,
    /// The parent of the running queries' tokens.
    running: Mutex<CancellationToken>,
}

impl Session {
    /// A session on every core, that uses a GPU where there is one and it pays.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to describe a session with other settings.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Plans a query, or carries out any other statement. The text must be one statement: a
    /// [`StatementSplitter`](crate::StatementSplitter) cuts a script.
    pub async fn sql(&self, text: &str) -> Result<DataFrame> {
        let text = text.to_owned();
        self.run(|job| async move { job.statement(&text, Vec::new()).await }).await
    }

    /// A frame of a file, a folder or a pattern, as `FROM 'path'` reads it.
    pub async fn read(&self, path: impl AsRef<Path>) -> Result<DataFrame> {
        let path = path_text(path.as_ref())?;
        self.run(|job| async move {
            let table = job.session.0.resolver.open(FileRequest::of(&path), &job.state).await?;
            let scan = job::scan(&pelton_base::secrets::shown(&path), table)?;
            job.query(time::in_session_zone(scan, job.state.config_options()).plain()?)
        })
        .await
    }

    /// Names a file, a folder or a pattern as a table, in place of any table of that name.
    pub async fn register_path(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let request = FileRequest::of(&path_text(path.as_ref())?);
        let table =
            self.run(|job| async move { job.session.0.resolver.open(request, &job.state).await });
        self.register(name, table.await?)
    }

    /// A frame of a table or a view: one of the session's, or one that lasts, such as `sales.orders`.
    pub async fn table(&self, name: &str) -> Result<DataFrame> {
        let name = TableReference::from(name);
        self.run(|job| async move {
            let found =
                find_table_or_path(&name, false, &job.state, &job.session.0.resolver).await?;
            let table = found.ok_or_else(|| Error::sql(format!("there is no table '{name}'")))?;
            let scan = job::scan(name.table(), table)?;
            job.query(time::in_session_zone(scan, job.state.config_options()).plain()?)
        })
        .await
    }

    /// Names the caller's batches as a table, in place of any table of that name. No value is copied.
    pub fn register_batches(
        &self,
        name: &str,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
    ) -> Result<()> {
        let conform = |(index, batch): (usize, RecordBatch)| {
            let fields = batch.schema_ref().fields().iter().map(|field| field.name());
            let conforming = match fields.eq(schema.fields().iter().map(|field| field.name())) {
                true => tables::with_schema(&batch, &schema).map_err(|cause| cause.to_string()),
                false => Err("its columns have other names".into()),
            };
            conforming.map_err(|cause| {
                Error::input(format!(
                    "batch {index} of '{name}' does not match the schema: {cause}"
                ))
            })
        };
        let batches = batches.into_iter().enumerate().map(conform).collect::<Result<_>>()?;
        let table = MemTable::try_new(schema, vec![batches]).map_err(Error::from_engine)?;
        self.register(name, Arc::new(table))
    }

    /// Names a frame as a view, in place of any table of that name.
    pub fn register_frame(&self, name: &str, frame: &DataFrame) -> Result<()> {
        self.register(name, frame.view())
    }

    /// Changes a setting for the queries that start from now on, as `SET` does.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        self.change(key, Some(value))
    }

    /// Lets `$name` stand for a value in later statements, wherever a literal or a path can. It is a
    /// number if it is written as one, such as `-1.5` but not `007`, and otherwise text. Within quotes,
    /// `${name}` stands for its text.
    pub fn set_variable(&self, name: &str, value: &str) -> Result<()> {
        self.edit(|state| pelton_sql::statements::set_variable(state, name, value))
    }

    /// Lets `${name}` stand for text, as `--hivevar` does: a name or a part of one, a number, literals in
    /// quotes, or else one string.
    pub fn set_hive_variable(&self, name: &str, text: &str) -> Result<()> {
        let mut declared = pelton_sql::statements::Declared::of(&self.state()).as_ref().clone();
        declared.texts.insert(pelton_sql::spark::text_name(name), text.into());
        self.set_declared(declared)
    }

    /// The value of a setting, if it has one.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(config::find(&self.state(), key)?.value)
    }

    /// The device that work would go to under the present settings, if any. A session on a cluster
    /// has none of its own.
    pub fn device(&self) -> Result<Option<DeviceInfo>> {
        if self.0.cluster.is_some() { Ok(None) } else { settings::device(&self.state()) }
    }

    /// How many of its queries have run on the plan of an earlier one.
    #[doc(hidden)]
    pub fn reused_plans(&self) -> usize {
        self.0.plans.hits()
    }

    /// The running jobs of all the cluster's clients, and the latest that ended, oldest first.
    pub async fn jobs(&self) -> Result<Vec<JobStatus>> {
        self.cluster()?.jobs().await
    }

    /// Stops one of the cluster's jobs on every worker. Its client gets an error.
    pub async fn kill_job(&self, id: &str) -> Result<()> {
        self.cluster()?.kill(id).await
    }

    /// Cancels every statement that is running in this session. Later ones are not affected.
    pub fn cancel_all(&self) {
        std::mem::take(&mut *self.0.running.lock()).cancel();
        self.0.monitor.get().inspect(|monitor| monitor.remove_bars());
    }

    fn register(&self, name: &str, table: Arc<dyn TableProvider>) -> Result<()> {
        if name.is_empty() {
            return Err(Error::sql("a table's name cannot be empty"));
        }
        self.0.resolver.of_own_schema.lock().remove(TableReference::from(name).table());
        tables::Naming::new(self, &name.into(), Scope::Shared, IfExists::Replace)?.give(table)
    }

    /// Sets a key, or with no value resets it.
    fn change(&self, key: &str, value: Option<&str>) -> Result<()> {
        if pelton_sql::spark::is_foreign_setting(key) {
            return self.change_foreign(key, value);
        }
        match &self.1 {
            Some(client) => client.change(self, key, value),
            None => self.0.settings.lock().change(key, value),
        }
    }

    /// The same for a key of Spark's or Hive's.
    fn change_foreign(&self, key: &str, value: Option<&str>) -> Result<()> {
        let own = pelton_sql::spark::own_setting(key, value)?;
        own.map_or(Ok(()), |(key, value)| self.change(key, value.as_deref()))
    }

    fn prepared(&self) -> &PreparedStatements {
        self.1.as_ref().map_or(&self.0.prepared, |client| &client.prepared)
    }

    fn cluster(&self) -> Result<&dyn Cluster> {
        self.cluster_if_any().ok_or_else(|| Error::setting("only a cluster keeps jobs"))
    }

    pub(crate) fn cluster_if_any(&self) -> Option<&dyn Cluster> {
        self.0.cluster.as_deref()
    }

    pub(crate) fn retries(&self) -> RetryBudget {
        self.0.cluster.as_ref().map(|cluster| cluster.losses().retries()).unwrap_or_default()
    }

    pub(crate) fn has_had_losses(&self) -> bool {
        self.0.cluster.as_ref().is_some_and(|cluster| cluster.losses().has_any())
    }

    pub(crate) fn buffer_pool(&self, state: &SessionState) -> Arc<BufferPool> {
        let mut current = self.0.pool.lock();
        current.upgrade().unwrap_or_else(|| {
            let pool = BufferPool::new(state.runtime_env(), config::scratch(state.config()));
            *current = Arc::downgrade(&pool);
            pool
        })
    }

    /// Changes what no setting stands for, such as the functions.
    pub(crate) fn edit(&self, edit: impl Fn(&mut SessionState) -> Result<()>) -> Result<()> {
        self.0.settings.lock().edit(edit)
    }

    pub(crate) fn state(&self) -> Arc<SessionState> {
        self.1.as_ref().map_or_else(|| self.shared_state(), |client| client.state(self))
    }

    /// The state without what a server's client has to itself.
    fn shared_state(&self) -> Arc<SessionState> {
        self.0.settings.lock().state()
    }

    /// A token for a new statement.
    pub(crate) fn cancellation(&self) -> CancellationToken {
        self.0.running.lock().child_token()
    }

    /// Runs `work` on the session's threads, under the settings of this moment.
    pub(crate) fn run<T, F, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        W: FnOnce(Job) -> F,
    {
        self.run_until(self.cancellation(), work)
    }

    pub(crate) fn run_until<T, F, W>(
        &self,
        cancel: CancellationToken,
        work: W,
    ) -> impl Future<Output = Result<T>> + Send + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
        W: FnOnce(Job) -> F,
    {
        let job = Job::new(self.clone(), cancel.clone());
        let (recording, work) = (Arc::clone(&job.recording), Box::pin(work(job)));
        self.0.workers.run(cancel.clone(), self.clone().record(recording, cancel, work))
    }
}

pub(crate) fn path_text(path: &Path) -> Result<String> {
    let text =
        path.to_str().ok_or_else(|| Error::unreadable(path.display(), "its name is not UTF-8"));
    text.map(Into::into)
}

impl Shared {
    fn into_session(self) -> Session {
        Session(Arc::new(self), None)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

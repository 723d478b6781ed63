//! Views. One is planned anew for each statement that names it, over its tables as they are then.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, Weak};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{CatalogProviderList, Session, TableProvider};
use datafusion::common::ResolvedTableReference;
use datafusion::config::ConfigOptions;
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser::Statement;
use futures::future::BoxFuture;
use pelton_base::error::Plain;
use pelton_base::options::SqlOptions;
use pelton_base::planning::stop_if_cancelled;
use pelton_base::{Error, Result};
use regex::Regex;

use crate::resolver::Resolver;

/// A statement that can be planned again, in the dialect and the schema that it was written in.
#[derive(Clone, Debug)]
pub struct Definition {
    statement: Statement,
    options: Arc<ConfigOptions>,
    /// The temporary tables of a server's client must not stand in for what a shared view reads.
    catalogs: Weak<dyn CatalogProviderList>,
}

/// The views that are being planned, outermost first. A state carries this.
#[derive(Clone, Default)]
struct Enclosing(Vec<ResolvedTableReference>);

impl Definition {
    pub fn new(statement: Statement, state: &SessionState) -> Self {
        let catalogs = Arc::downgrade(state.catalog_list());
        Self { statement, options: Arc::clone(state.config_options()), catalogs }
    }

    pub fn plan<'a>(
        &'a self,
        mut state: SessionState,
        resolver: &'a dyn Resolver,
    ) -> BoxFuture<'a, Result<LogicalPlan>> {
        if let Some(catalogs) = self.catalogs.upgrade() {
            state.register_catalog_list(catalogs);
        }
        let options = state.config_mut().options_mut();
        options.sql_parser.clone_from(&self.options.sql_parser);
        options.catalog.default_catalog.clone_from(&self.options.catalog.default_catalog);
        options.catalog.default_schema.clone_from(&self.options.catalog.default_schema);
        if let Some(dialect) = self.options.extensions.get::<SqlOptions>() {
            options.extensions.insert(dialect.clone());
        }
        Box::pin(
            async move { super::plan(self.statement.clone(), Vec::new(), &state, resolver).await },
        )
    }

    /// The rows of a query or of a `CREATE VIEW`, as the view `name`.
    pub async fn rows(
        &self,
        name: ResolvedTableReference,
        state: &SessionState,
        resolver: &dyn Resolver,
    ) -> Result<LogicalPlan> {
        let enclosing = state.config().get_extension::<Enclosing>();
        let mut enclosing = enclosing.as_deref().cloned().unwrap_or_default();
        if !self.catalogs.ptr_eq(&Arc::downgrade(state.catalog_list())) {
            // The views around a shared one are temporary, and their names mean others within it.
            enclosing.0.clear();
        }
        enclosing.0.push(name);
        let mut inner = state.clone();
        inner.config_mut().set_extension(Arc::new(enclosing));
        let rows = match self.plan(inner, resolver).await? {
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => Arc::unwrap_or_clone(view.input),
            query => query,
        };
        state
            .analyzer()
            .execute_and_check(rows, state.config_options(), |_, _| stop_if_cancelled())
            .plain()
    }
}

/// Whether this is the state under which a view's definition is planned.
pub fn is_within_view(state: &SessionState) -> bool {
    state.config().get_extension::<Enclosing>().is_some()
}

/// Fails if a table is named within its own definition.
pub(super) fn refuse_cycle(name: &ResolvedTableReference, state: &SessionState) -> Result<()> {
    match state.config().get_extension::<Enclosing>().is_some_and(|views| views.0.contains(name)) {
        true => Err(Error::sql(format!("the view '{}' would read itself", name.table))),
        false => Ok(()),
    }
}

#[derive(Debug)]
pub struct View {
    definition: Definition,
    /// As it was when it was made, which is how lists of tables and columns show it.
    first: ViewTable,
}

impl View {
    pub async fn new(
        name: ResolvedTableReference,
        definition: Definition,
        sql: Option<String>,
        state: &SessionState,
        resolver: &dyn Resolver,
    ) -> Result<Self> {
        let first = ViewTable::new(definition.rows(name, state, resolver).await?, sql);
        Ok(Self { definition, first })
    }

    pub(super) async fn current(
        &self,
        name: &ResolvedTableReference,
        state: &SessionState,
        resolver: &dyn Resolver,
    ) -> Result<ViewTable> {
        let is_outermost = !is_within_view(state);
        let rows = self.definition.rows(name.clone(), state, resolver).await;
        let rows = rows
            .map_err(|cause| if is_outermost { within_view(&name.table, &cause) } else { cause })?;
        Ok(ViewTable::new(rows, self.first.definition().cloned()))
    }
}

/// A place in a view's text would be taken for one in the statement at hand, so it goes.
pub fn without_places(cause: &Error) -> String {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" at Line: \d+, Column: \d+").expect("the pattern is valid"));
    PLACE.replace_all(&cause.to_string(), "").into()
}

pub fn within_view(name: &str, cause: &Error) -> Error {
    let message = without_places(cause);
    Error::new(cause.kind(), format!("what the view '{name}' reads has changed or gone: {message}"))
}

#[async_trait]
impl TableProvider for View {
    fn schema(&self) -> SchemaRef {
        self.first.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.first.get_table_definition()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        self.first.get_logical_plan()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        self.first.scan(state, projection, filters, limit).await
    }
}

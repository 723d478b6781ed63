//! The tables and functions that one statement can name.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::file_options::file_type::FileType;
use datafusion::common::{
    DFSchema, DataFusionError, ResolvedTableReference, TableReference, plan_err,
};
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, RelationPlanner, TypePlanner,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{self, ObjectName, ObjectNamePart, VisitorMut};
use pelton_base::error::{Plain, nearest};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::{Error, FileRequest, Result};

use super::file_functions::FileFunctions;
use super::frames::Frames;
use super::query::{Handover, INPUT};
use super::registry::{find_table, has_table};
use super::time_travel::Travels;
use super::views::{View, refuse_cycle};
use crate::corrections::{EarlyCasts, JoinedLists, Quantifiers};
use crate::resolver::{Resolver, Table};
use crate::spark;

/// Tables that exist for one statement only, by name.
pub type Bindings = Vec<(&'static str, Arc<dyn TableProvider>)>;

type Planned<T> = Result<T, DataFusionError>;

pub(super) struct Catalog<'a> {
    pub state: &'a SessionState,
    pub resolver: &'a dyn Resolver,
    /// An error counts only if the table is read: the statement may be the one to create it.
    tables: HashMap<ResolvedTableReference, Result<Table>>,
    /// The same tables with a column for `input_file_name`, if the statement calls that.
    with_file_urls: HashMap<ResolvedTableReference, Table>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    pub handover: Arc<Handover>,
    relation_planner: Arc<dyn RelationPlanner>,
}

impl<'a> Catalog<'a> {
    /// With no tables.
    pub fn new(state: &'a SessionState, resolver: &'a dyn Resolver) -> Self {
        let typed = spark::Typed(Arc::clone(state.config_options()));
        let handover = Arc::new(Handover::default());
        let mut planners: Vec<Arc<dyn ExprPlanner>> = vec![
            handover.clone(),
            Arc::new(EarlyCasts),
            Arc::new(JoinedLists),
            Arc::new(Quantifiers),
            Arc::new(super::draws::Numbered),
            Arc::new(typed),
            Arc::new(super::typing::Typing(Arc::clone(state.config_options()))),
        ];
        planners.extend_from_slice(state.expr_planners());
        let relation_planner = handover.clone();
        let (tables, with_file_urls) = Default::default();
        Self { state, resolver, tables, with_file_urls, planners, handover, relation_planner }
    }

    /// Finds the statement's tables. Those of files are the files as they are now.
    pub async fn load(
        statement: &mut Statement,
        bindings: Bindings,
        travels: Travels,
        state: &'a SessionState,
        resolver: &'a dyn Resolver,
    ) -> Result<Self> {
        let (mut catalog, mut mentions) = (Self::new(state, resolver), Mentions::default());
        super::visit(statement, &mut mentions)?;
        for travel in travels.0 {
            let normalize = state.config_options().sql_parser.enable_ident_normalization;
            let name = object_name_to_table_reference(travel.table.clone(), normalize).plain()?;
            let found =
                find_table_or_path(&name, as_path(&travel.table).is_some(), state, resolver)
                    .await?;
            let table = found.ok_or_else(|| catalog.no_table(&name))?;
            let table = resolver.as_of(table, travel.moment(state, resolver).await?).await?;
            catalog
                .tables
                .insert(catalog.full_name(TableReference::bare(travel.stand_in)), Ok(table));
        }
        for (name, table) in bindings {
            catalog.tables.insert(catalog.full_name(name.into()), Ok(table));
        }
        for (name, frame) in Frames::of(state).named() {
            catalog
                .tables
                .insert(catalog.full_name(TableReference::bare(name)), Ok(Arc::clone(&frame.rows)));
        }
        let mut calls = FileFunctions::default();
        super::visit(statement, &mut calls)?;
        for (name, request) in calls.0 {
            let table = resolver.open(request, state).await;
            catalog.tables.insert(catalog.full_name(TableReference::bare(name)), table);
        }
        for reference in state.resolve_table_references(statement).plain()? {
            let name = catalog.full_name(reference.clone());
            if catalog.tables.contains_key(&name) || reference.table() == INPUT {
                continue;
            }
            let is_path =
                reference.schema().is_none() && mentions.paths.contains(reference.table());
            let found = find_table_or_path(&reference, is_path, state, resolver).await;
            catalog.tables.extend(found.transpose().map(|table| (name, table)));
        }
        for (name, table) in catalog.tables.iter().filter(|_| mentions.names_files) {
            if let Ok(table) = table
                && let Some(table) = resolver.with_file_urls(table, state).await?
            {
                catalog.with_file_urls.insert(name.clone(), table);
            }
        }
        Ok(catalog)
    }

    pub fn source_to_read(&self, name: TableReference) -> Planned<Arc<dyn TableSource>> {
        match self.with_file_urls.get(&self.full_name(name.clone())) {
            Some(table) => Ok(provider_as_source(Arc::clone(table))),
            None => self.get_table_source(name),
        }
    }

    fn full_name(&self, name: TableReference) -> ResolvedTableReference {
        let defaults = &self.state.config_options().catalog;
        name.resolve(&defaults.default_catalog, &defaults.default_schema)
    }

    fn no_table(&self, name: &TableReference) -> Error {
        let known = self.state.schema_for_ref(name.clone()).map(|schema| schema.table_names());
        let known = known.unwrap_or_default();
        let similar = nearest(name.table(), known.iter().map(String::as_str)).filter(|other| {
            strsim::normalized_damerau_levenshtein(name.table(), &other.to_lowercase()) > 0.5
        });
        Error::sql(match similar {
            Some(other) => format!("there is no table '{name}'. Did you mean '{other}'?"),
            None => {
                format!("there is no table '{name}'. To read a file, put its path in single quotes")
            }
        })
    }
}

/// The table that a name stands for now: one of the session's, or else files or a lasting table.
pub async fn find_table_or_path(
    name: &TableReference,
    is_path: bool,
    state: &SessionState,
    resolver: &dyn Resolver,
) -> Result<Option<Table>> {
    let defaults = &state.config_options().catalog;
    let own = resolver
        .name_in_session(name, state)
        .resolve(&defaults.default_catalog, &defaults.default_schema);
    refuse_cycle(&own, state)?;
    let registered = match state.schema_for_ref(own.clone()) {
        Ok(schema) => find_table(schema.as_ref(), name.table()).await?,
        Err(_) => None,
    };
    match registered {
        Some(table) => Ok(Some(match table.downcast_ref::<View>() {
            Some(view) => Arc::new(view.current(&own, state, resolver).await?),
            None => resolver.refresh(table, state).await?,
        })),
        None if is_path => resolver.open(FileRequest::of(name.table()), state).await.map(Some),
        None if name.schema().is_none() && state.table_functions().contains_key(name.table()) => {
            Ok(None)
        }
        None => resolver.find(name, state).await,
    }
}

/// Whether a name is that of a table, or a path where there is something.
pub fn table_exists(
    name: &ObjectName,
    state: &SessionState,
    resolver: &dyn Resolver,
) -> Result<bool> {
    let normalize = state.config_options().sql_parser.enable_ident_normalization;
    let table = object_name_to_table_reference(name.clone(), normalize).plain()?;
    let schema = state.schema_for_ref(resolver.name_in_session(&table, state));
    Ok(schema.is_ok_and(|schema| has_table(schema.as_ref(), table.table()))
        || as_path(name).is_some_and(|path| resolver.path_exists(path)))
}

pub(super) fn as_path(name: &ObjectName) -> Option<&str> {
    let [ObjectNamePart::Identifier(name)] = name.0.as_slice() else { return None };
    (name.quote_style? == '\'' || name.value.contains(['.', '/'])).then_some(&name.value)
}

#[derive(Default)]
struct Mentions {
    /// The table names that are paths, unless a table has them.
    paths: HashSet<String>,
    names_files: bool,
}

impl VisitorMut for Mentions {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        self.names_files |= matches!(expr, ast::Expr::Function(call)
            if call.name.to_string().eq_ignore_ascii_case("input_file_name"));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Error> {
        self.paths.extend(as_path(name).map(Into::into));
        ControlFlow::Continue(())
    }
}

impl ContextProvider for Catalog<'_> {
    fn get_table_source(&self, name: TableReference) -> Planned<Arc<dyn TableSource>> {
        let table = self.tables.get(&self.full_name(name.clone())).cloned();
        let table = table.unwrap_or_else(|| Err(self.no_table(&name)));
        table.map(provider_as_source).map_err(Error::into_engine)
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> Planned<Arc<dyn TableSource>> {
        let Some(function) = self.state.table_functions().get(&name.to_lowercase()) else {
            return plan_err!(
                "there is no table function '{name}'. To read a file, write FROM 'path'"
            );
        };
        let context = SimplifyContext::builder()
            .with_config_options(Arc::clone(self.state.config_options()))
            .with_query_execution_start_time(
                self.state.execution_props().query_execution_start_time,
            );
        let simplifier = ExprSimplifier::new(context.build());
        let constant =
            |argument| simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty())?);
        let constants = args.into_iter().map(constant).collect::<Planned<Vec<_>>>()?;
        let arguments = TableFunctionArgs::new(&constants, self.state);
        function.create_table_provider_with_args(arguments).map(provider_as_source)
    }

    fn create_cte_work_table(
        &self,
        name: &str,
        schema: SchemaRef,
    ) -> Planned<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_file_type(&self, extension: &str) -> Planned<Arc<dyn FileType>> {
        let format = if matches!(extension, "jsonl" | "ndjson") { "json" } else { extension };
        let factory = self.state.get_file_format_factory(format);
        factory
            .map(format_as_file_type)
            .ok_or_else(|| self.resolver.unknown_format(format).into_engine())
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        stop_if_cancelled();
        &self.planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        std::slice::from_ref(&self.relation_planner)
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(spark::Types(Arc::clone(self.state.config_options()))))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        stop_if_cancelled();
        self.state.scalar_functions().get(name).cloned().or_else(|| spark::prefixed(name))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned().or_else(|| spark::with_lambdas(name))
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        let own =
            self.state.scalar_functions().keys().chain(self.state.aggregate_functions().keys());
        own.cloned().chain(spark::rewritten_names().map(Into::into)).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}

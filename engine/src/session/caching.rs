//! `CACHE TABLE` and `UNCACHE TABLE`. They change when columns reach the device, never an answer.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    ObjectName, Query, SetExpr, SqlOption, Statement, TableFactor,
};
use pelton_base::error::Plain;
use pelton_base::{Error, Result, planning};
use pelton_operators::{GpuMode, GpuOptions, Placement};
use pelton_sql::statements::{parse_fragment, table_exists};

use super::Job;
use super::tables::{IfExists, Naming, Scope};

/// The parser takes any word before `TABLE`.
pub(super) fn check_clauses(word: Option<&ObjectName>, options: &[SqlOption]) -> Result<()> {
    match word {
        Some(word) if !word.to_string().eq_ignore_ascii_case("lazy") => {
            Err(Error::sql(format!("syntax error: expected TABLE or LAZY TABLE, found {word}")))
        }
        _ if !options.is_empty() => Err(Error::unsupported("OPTIONS in CACHE TABLE")),
        _ => Ok(()),
    }
}

impl Job {
    /// With a query, the name becomes a view of it. A lazy table is left to the automatic cache.
    pub(super) async fn cache(
        &self,
        name: &ObjectName,
        query: Option<Box<Query>>,
        lazy: bool,
    ) -> Result<()> {
        let Some(query) = query else {
            let plan = self.read_table(name).await?;
            return if lazy { Ok(()) } else { self.load(plan).await };
        };
        let normalize = self.state.config_options().sql_parser.enable_ident_normalization;
        let name = object_name_to_table_reference(name.clone(), normalize).plain()?;
        let naming = || Naming::new(&self.session, &name, Scope::Shared, IfExists::Fail);
        naming()?.admits()?;
        let plan = self.plan_query(query.clone()).await?;
        if matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Dml(_)) {
            return Err(Error::sql("CACHE TABLE takes a query that changes nothing"));
        }
        let view = self
            .view(&name, Parsed::Statement(Box::new(Statement::Query(query))), None, Scope::Shared)
            .await?;
        if !lazy {
            self.load(plan).await?;
        }
        naming()?.give(view)
    }

    pub(super) async fn uncache(&self, name: &ObjectName, if_exists: bool) -> Result<()> {
        if if_exists && !table_exists(name, &self.state, &self.session.0.resolver)? {
            return Ok(());
        }
        let scans = self.plan_on_cpu(self.read_table(name).await?).await?;
        self.placement().uncache(&scans);
        Ok(())
    }

    /// Which worker needs which rows depends on the query, so a cluster's tables are all lazy.
    async fn load(&self, plan: LogicalPlan) -> Result<()> {
        if self.session.0.cluster.is_some() {
            return Ok(());
        }
        let scans = self.plan_on_cpu(plan).await?;
        self.placement().cache(&scans, self.state.task_ctx()).await.plain().map(drop)
    }

    fn placement(&self) -> Arc<Placement> {
        self.state.config().get_extension().expect("every session is built with its GPU rule")
    }

    async fn read_table(&self, table: &ObjectName) -> Result<LogicalPlan> {
        let mut query = parse_fragment("SELECT * FROM t", &self.state, |sql| sql.parse_query())?;
        if let SetExpr::Select(select) = query.body.as_mut()
            && let TableFactor::Table { name, .. } = &mut select.from[0].relation
        {
            name.clone_from(table);
        }
        self.plan_query(query).await
    }

    async fn plan_query(&self, query: Box<Query>) -> Result<LogicalPlan> {
        self.plan(Parsed::Statement(Box::new(Statement::Query(query))), Vec::new()).await
    }

    /// A plan that shows its scans, and that `strict` does not refuse: it is never run.
    async fn plan_on_cpu(&self, plan: LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let plans = self.analyze(plan)?;
        let mut state = self.state.clone();
        if let Some(options) = state.config_mut().options_mut().extensions.get_mut::<GpuOptions>() {
            options.mode = GpuMode::Off;
        }
        planning::run_async(&self.cancel, async {
            let plan = self.optimize(self.refresh(&plans).await?)?;
            state.query_planner().create_physical_plan(&plan, &state).await.plain()
        })
        .await
    }
}

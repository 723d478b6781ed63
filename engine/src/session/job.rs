//! The way of one statement from its syntax tree to its optimized plan, on the session's threads.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use chrono::SubsecRound;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{AnalyzerRule, Optimizer, OptimizerRule};
use datafusion::sql::parser::Statement;
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::planning::stop_if_cancelled;
use pelton_base::secrets::redact;
use pelton_base::{Result, planning};
use pelton_io::logged::is_conflict;
use pelton_io::write::plan_write;
use pelton_io::{OnWorkers, refresh_plan};
use pelton_sql::statements;
use pelton_sql::statements::Bindings;
use tokio_util::sync::CancellationToken;

use super::recording::Recording;
use super::resolver::Pinned;
use super::{Session, Warnings};
use crate::session::DataFrame;

/// A statement's own view of its session.
#[derive(Clone)]
pub(crate) struct Job {
    pub session: Session,
    /// The settings and the time at its start.
    pub state: SessionState,
    /// The state that this is a copy of. Any change of the session makes another.
    pub(super) settings: Weak<SessionState>,
    /// Its text, if it has one, without secrets.
    pub(super) title: Arc<str>,
    pub warnings: Warnings,
    pub(super) cancel: CancellationToken,
    /// The values of `$1`, `$2` and so on.
    pub(super) parameters: Vec<ScalarValue>,
    /// Whether its statement is to read and write no rows.
    pub(super) only_checks: bool,
    /// Whether its statement is the text of an `EXECUTE IMMEDIATE`.
    pub(super) is_immediate: bool,
    pub(super) recording: Arc<Recording>,
}

/// A statement's plan as it was written, which `EXPLAIN` starts from, and with its final types.
pub(crate) struct Plans {
    written: LogicalPlan,
    pub analyzed: LogicalPlan,
    pub warnings: Warnings,
    pub(super) title: Arc<str>,
    /// Whether it only hands over what a statement has given already, and so is no job.
    pub(super) is_outcome: bool,
    /// The next run need not list the files again that have been listed since then.
    pub(super) fresh_since: Mutex<Option<Instant>>,
}

impl Plans {
    /// Its statement, or else the names of its tables.
    pub(super) fn name(&self) -> String {
        let mut tables = BTreeSet::new();
        if self.title.is_empty() {
            _ = self.analyzed.apply_with_subqueries(|step| {
                if let LogicalPlan::TableScan(scan) = step {
                    tables.insert(redact(scan.table_name.table()).into_owned());
                }
                Ok(TreeNodeRecursion::Continue)
            });
        }
        format!("{}{}", self.title, Vec::from_iter(tables).join(", "))
    }

    pub(super) fn has_effect(&self) -> bool {
        use LogicalPlan::{Analyze, Copy, Dml};
        matches!(self.analyzed, Analyze(_) | Copy(_) | Dml(_))
    }
}

/// A plan that reads a whole table.
pub(crate) fn scan(name: &str, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    let scan =
        LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None);
    scan.and_then(LogicalPlanBuilder::build).plain()
}

impl Job {
    pub(super) fn new(session: Session, cancel: CancellationToken) -> Self {
        let shared = session.state();
        let mut state = shared.as_ref().clone();
        state.mark_start_execution();
        // Spark cannot read a file that holds a finer `now()`.
        let start = &mut state.execution_props_mut().query_execution_start_time;
        *start = start.map(|time| time.trunc_subsecs(6));
        // A dataset in its plan runs stages of its own.
        state.config_mut().set_extension(Arc::new(session.clone()));
        if session.cluster_if_any().is_some() {
            state.config_mut().set_extension(Arc::new(OnWorkers(Box::new(session.clone()))));
        }
        let (settings, (title, warnings)) = (Arc::downgrade(&shared), Default::default());
        Self {
            session,
            state,
            settings,
            title,
            warnings,
            cancel,
            parameters: Vec::new(),
            only_checks: false,
            is_immediate: false,
            recording: Arc::default(),
        }
    }

    /// For a part of a statement that has next to no rows, or only copies them.
    pub(super) fn without_gpu(&self) -> Result<Self> {
        let mut job = self.clone();
        job.state.config_mut().options_mut().set("gpu.mode", "off").plain()?;
        Ok(job)
    }

    /// Runs a statement again as long as other writers come between its reading and its commit.
    pub(super) async fn retrying<T, F: Future<Output = Result<T>>>(
        self,
        attempt: impl Fn(Self) -> F,
    ) -> Result<T> {
        const ATTEMPTS: u32 = 30;
        for tried in 1..ATTEMPTS {
            let start = Instant::now();
            match attempt(self.clone()).await {
                Err(error) if is_conflict(&error) => {}
                outcome => return outcome,
            }
            // Writers that have lost together must not come back together.
            let longest = (start.elapsed() * tried.min(4)).min(Duration::from_secs(10));
            tokio::time::sleep(longest.mul_f64(rand::random())).await;
        }
        attempt(self).await
    }

    pub async fn plan(&self, statement: Statement, bindings: Bindings) -> Result<LogicalPlan> {
        let plan = statements::plan(statement, bindings, &self.state, &self.session.0.resolver);
        planning::run_async(&self.cancel, plan).await
    }

    pub fn analyze(&self, written: LogicalPlan) -> Result<Plans> {
        let options = self.state.config_options();
        let observe = |_: &_, _: &dyn AnalyzerRule| stop_if_cancelled();
        let analyzed = planning::run(&self.cancel, || {
            self.state.analyzer().execute_and_check(written.clone(), options, observe)
        });
        let (warnings, title) = (self.warnings.clone(), Arc::clone(&self.title));
        Ok(Plans {
            written,
            analyzed: analyzed.plain()?,
            warnings,
            title,
            is_outcome: false,
            fresh_since: Mutex::new(None),
        })
    }

    pub fn query(&self, plan: LogicalPlan) -> Result<DataFrame> {
        self.warnings.note(&plan)?;
        Ok(DataFrame::new(self.session.clone(), self.analyze(plan)?, true))
    }

    /// The plan over the files as they are now.
    pub(super) async fn refresh(&self, plans: &Plans) -> Result<LogicalPlan> {
        let pinned = self.state.config().get_extension::<Pinned>().map(|own| own.since);
        let since = pinned.or(plans.fresh_since.lock().take()).unwrap_or_else(Instant::now);
        if let LogicalPlan::Explain(_) = plans.written {
            let plan = plan_write(without_effect(plans.written.clone())?, &self.state).await?;
            return refresh_plan(plan, &self.state, since).await;
        }
        let plan = plan_write(plans.analyzed.clone(), &self.state).await?;
        let plan = refresh_plan(plan, &self.state, since).await?;
        plans.warnings.note(&plan).map(|()| plan)
    }

    pub(super) fn optimize(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if let LogicalPlan::Explain(_) = plan {
            return self.state.optimize(&plan).plain();
        }
        let observe = |_: &_, _: &dyn OptimizerRule| stop_if_cancelled();
        if changes_rows(&plan) {
            // DataFusion finds the rows to change by looking for a filter in the plan. Were one
            // that is never true optimized away, it would change them all.
            let simplify = Optimizer::with_rules(vec![Arc::new(SimplifyExpressions::new())]);
            return simplify.optimize(plan, &self.state, observe).plain();
        }
        self.state.optimizer().optimize(plan, &self.state, observe).plain()
    }
}

/// A table in memory carries out a `DELETE` or an `UPDATE` as that is planned. So what is only
/// explained is planned for an empty table with the same columns.
fn without_effect(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Explain(explain) = &mut plan
        && let LogicalPlan::Dml(change) = Arc::make_mut(&mut explain.plan)
        && source_as_provider(&change.target).plain()?.is::<MemTable>()
    {
        let empty = MemTable::try_new(change.target.schema(), vec![Vec::new()]).plain()?;
        change.target = provider_as_source(Arc::new(empty));
    }
    Ok(plan)
}

fn changes_rows(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Analyze(analyze) => changes_rows(&analyze.input),
        LogicalPlan::Dml(DmlStatement { op: WriteOp::Delete | WriteOp::Update, .. }) => true,
        _ => false,
    }
}

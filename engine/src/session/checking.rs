//! Tells whether a statement could run, without reading or writing a row.
//!
//! What a script makes stands in the session as an empty table, so that its later statements can be
//! planned. Nothing that lasts is changed.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::MemorySchemaProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::physical_plan::displayable;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::Statement;
use futures::FutureExt;
use itertools::Itertools;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_sql::statements::Sql;
use pelton_sql::statements::commands::{Command, Details, Scripting, TableChange, TableCommand};
use pelton_tables::has_log;

use super::lasting::{Route, check_file_format};
use super::tables::{IfExists, Naming, Scope};
use super::{Job, Session};

impl Session {
    /// Plans a statement without running it, and fails as the statement would before it reads a row.
    /// Gives the reasons why parts of it stay off the GPU, if the session has one.
    ///
    /// Settings, variables, functions and views are kept, and a new table is an empty one in memory.
    /// So use a session of its own for each script.
    pub async fn check(&self, text: &str) -> Result<Vec<String>> {
        let text = text.to_owned();
        self.run(|job| async move { Job { only_checks: true, ..job }.check(&text).await }).await
    }
}

pub(super) fn reads_tables(plan: &LogicalPlan) -> bool {
    let is_scan = |step: &LogicalPlan| match step {
        LogicalPlan::TableScan(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    !matches!(plan.apply_with_subqueries(is_scan), Ok(TreeNodeRecursion::Continue))
}

impl Job {
    async fn check(mut self, text: &str) -> Result<Vec<String>> {
        let sql = Sql::read(text, &self.state)?;
        match self.scripting(&sql)? {
            // Its text can come from rows.
            Some(Scripting::Execute { .. }) => return Ok(Vec::new()),
            Some(statement) => {
                return self.run_scripting_boxed(statement).await.map(|_| Vec::new());
            }
            None => {}
        }
        if let Some(Command::Table(own)) =
            Command::parse(&sql, text, &self.state, &self.session.0.resolver)?
            && let Ok(Details::Insert(insert)) = &own.details
            && let Some(table) = self.table(&own.name).await?.downcast_ref::<MemTable>()
            && !insert.partition.is_empty()
        {
            // A stand-in has no partitions.
            let rows = self.plan_part(insert.query.clone(), Vec::new()).await?;
            let fixed = insert.partition.iter().filter(|(_, value)| value.is_some()).count();
            let (given, all) = (
                rows.schema().fields().len() + fixed,
                datafusion::catalog::TableProvider::schema(table).fields().len(),
            );
            return match given == all || insert.by_name || !insert.columns.is_empty() {
                true => self.reasons(rows).await,
                false => Err(Error::sql(format!(
                    "the INSERT is into {all} columns, but its rows have {given}"
                ))),
            };
        }
        let parsed = match self.route(sql, text).await? {
            Route::Own(command) => return self.check_command(command).boxed().await,
            Route::Planned(sql, _) => sql.parse(&self.state)?,
        };
        if matches!(&parsed, Parsed::Statement(own) if matches!(**own, Statement::ShowVariable { .. } | Statement::UNCache { .. }))
        {
            return Ok(Vec::new());
        } else if let Parsed::Statement(own) = &parsed
            && let Statement::Cache { table_name, query, .. } = own.as_ref()
        {
            let Some(query) = query else { return Ok(Vec::new()) };
            let rows = self
                .plan(Parsed::Statement(Statement::Query(query.clone()).into()), Vec::new())
                .await?;
            return self
                .stand_in(&table_name.to_string().into(), rows.schema().as_arrow())
                .map(|()| Vec::new());
        }
        let planned = self.plan_statement(parsed).await?;
        match &planned.plan {
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(new)) => {
                self.stand_in(
                    &new.name,
                    self.analyze(new.input.as_ref().clone())?.analyzed.schema().as_arrow(),
                )?;
                self.reasons(new.input.as_ref().clone()).await
            }
            LogicalPlan::Ddl(_) | LogicalPlan::Statement(_) => {
                self.apply_to_session(planned).await.map(|()| Vec::new())
            }
            LogicalPlan::Dml(_) | LogicalPlan::Copy(_) | LogicalPlan::Analyze(_) => {
                self.reasons(planned.plan.inputs()[0].clone()).await
            }
            LogicalPlan::Explain(_) | LogicalPlan::DescribeTable(_) => Ok(Vec::new()),
            _ => self.reasons(planned.plan).await,
        }
    }

    async fn check_command(&mut self, command: Command) -> Result<Vec<String>> {
        let TableCommand { name, details, .. } = match command {
            Command::Table(own) => *own,
            Command::CreateDatabase(new) => {
                return self.stand_in_database(&new.name).map(|()| Vec::new());
            }
            Command::Use(name) => return self.use_database(&name).await.map(|()| Vec::new()),
            _ => return Ok(Vec::new()),
        };
        let (query, names, columns) = match details? {
            Details::CreateTable(new) if new.if_not_exists && self.table(&name).await.is_ok() => {
                return Ok(Vec::new());
            }
            Details::Alter(TableChange::AddColumns(new)) => {
                let old = self.table(&name).await?.schema();
                (
                    None,
                    Vec::new(),
                    old.fields().iter().map(|own| own.as_ref().clone()).chain(new).collect(),
                )
            }
            Details::CreateTable(new) => {
                let format = new.format.as_deref().filter(|own| !has_log(own));
                format.map_or(Ok(()), check_file_format)?;
                let files = new
                    .location
                    .filter(|_| new.columns.is_empty())
                    .map(|path| Sql::fill("FROM ?", &[&Sql::text(&path)]));
                (new.query.or(files), Vec::new(), new.columns)
            }
            Details::CreateView(new) => {
                (Some(Sql::read(&new.query, &self.state)?), new.columns, Vec::new())
            }
            Details::Change(change) => {
                return self.change_rows(&name, change).await.map(|_| Vec::new());
            }
            Details::Drop { if_exists: true, .. } => return Ok(Vec::new()),
            _ => return self.table(&name).await.map(|_| Vec::new()),
        };
        let Some(query) = query else {
            return self.stand_in(&name.reference, &Schema::new(columns)).map(|()| Vec::new());
        };
        let rows = self.plan_part(query, Vec::new()).await?;
        let analyzed = self.analyze(rows.clone())?.analyzed;
        let field = |(at, own): (usize, &arrow::datatypes::FieldRef)| {
            own.as_ref().clone().with_name(names.get(at).unwrap_or(own.name()))
        };
        self.stand_in(
            &name.reference,
            &Schema::new(Vec::from_iter(analyzed.schema().fields().iter().enumerate().map(field))),
        )?;
        self.reasons(rows).await
    }

    fn stand_in_database(&self, name: &str) -> Result<()> {
        let catalog =
            self.state.catalog_list().catalog(&self.state.config_options().catalog.default_catalog);
        match catalog.filter(|own| own.schema(name).is_none()) {
            Some(catalog) => catalog
                .register_schema(name, Arc::new(MemorySchemaProvider::new()))
                .plain()
                .map(drop),
            None => Ok(()),
        }
    }

    fn stand_in(&self, name: &TableReference, columns: &Schema) -> Result<()> {
        self.stand_in_database(
            name.schema().unwrap_or(&self.state.config_options().catalog.default_schema),
        )?;
        let table = MemTable::try_new(Arc::new(columns.clone()), vec![Vec::new()]).plain()?;
        Naming::new(&self.session, name, Scope::Shared, IfExists::Replace)?.give(Arc::new(table))
    }

    async fn reasons(&self, rows: LogicalPlan) -> Result<Vec<String>> {
        let optimized = pelton_base::planning::run(&self.cancel, || {
            self.optimize(self.analyze(rows)?.analyzed)
        })?;
        let plan = self
            .state
            .query_planner()
            .create_physical_plan(&optimized, &self.state)
            .await
            .plain()?;
        let shown = displayable(plan.as_ref()).indent(false).to_string();
        Ok(shown
            .lines()
            .filter_map(|line| line.trim().strip_prefix("OnCpu: "))
            .unique()
            .map(String::from)
            .collect())
    }
}

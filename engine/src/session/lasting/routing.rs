//! Decides whether a statement is about a lasting table, and hands it to the code for that.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_sql::Table;
use pelton_sql::statements::commands::{Command, Details, Name, TableCommand, Verb};
use pelton_sql::statements::{Bindings, Sql, find_table_or_path};
use pelton_tables::Catalog;
use pelton_tables::catalog::CatalogSettings;

use super::{FixedKeys, Lasting, SESSION_SCHEMA, lasting_name, no_table};
use crate::session::{DataFrame, Job};

pub(in crate::session) enum Route {
    /// DataFusion plans it. An `INSERT` may have values for its partitions.
    Planned(Sql, Option<FixedKeys>),
    Own(Command),
}

impl Job {
    pub(super) fn lasting(&self) -> &Lasting {
        &self.session.0.resolver.lasting
    }

    pub(super) fn catalog(&self) -> Result<Arc<dyn Catalog>> {
        self.lasting().catalog(&self.state)
    }

    pub(super) fn catalog_to_change(&self) -> Result<Arc<dyn Catalog>> {
        self.catalog().and_then(|catalog| catalog.check_access(&self.state).map(|()| catalog))
    }

    pub(super) async fn has_database(&self, name: &str) -> Result<bool> {
        Ok(name != SESSION_SCHEMA
            && self.catalog()?.database(&name.to_lowercase()).await?.is_some())
    }

    /// The table as it is now.
    pub(in crate::session) async fn table(&self, name: &Name) -> Result<Table> {
        let found = find_table_or_path(
            &name.reference,
            name.is_path,
            &self.state,
            &self.session.0.resolver,
        )
        .await?;
        found.ok_or_else(|| no_table(&name.reference))
    }

    /// Plans one of the queries that a statement is made of.
    pub(in crate::session) async fn plan_part(
        &self,
        sql: Sql,
        bindings: Bindings,
    ) -> Result<LogicalPlan> {
        self.bind_part(self.plan(sql.parse(&self.state)?, bindings).await?)
    }

    pub(in crate::session) fn bind_part(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let names = plan.get_parameter_names().plain()?;
        match names
            .iter()
            .find(|name| !name[1..].parse().is_ok_and(|at: usize| at <= self.parameters.len()))
        {
            Some(name) => Err(Error::sql(format!(
                "{name} has no value. Give it one with --var or set_variable"
            ))),
            None if names.is_empty() => Ok(plan),
            None => plan.with_param_values(self.parameters.clone()).plain(),
        }
    }

    /// Has no effect but on this job's own state. `sql` is what `text` reads as.
    pub(in crate::session) async fn route(&mut self, sql: Sql, text: &str) -> Result<Route> {
        let Some(command) = Command::parse(&sql, text, &self.state, &self.session.0.resolver)?
        else {
            return self.as_it_is(sql).await;
        };
        let is_own = match &command {
            Command::CreateDatabase(new) => {
                let is_remote =
                    CatalogSettings::of(self.state.config_options()).uri.contains("://");
                !new.is_plain_schema || is_remote || self.has_database(&new.name).await?
            }
            Command::Table(own) => self.is_own(own).await?,
            _ => true,
        };
        match command {
            Command::ShowTables { database, pattern, only_views } => {
                Ok(Route::Planned(self.show_tables(database, pattern, only_views).await?, None))
            }
            Command::Table(own) if own.verb == Verb::ShowColumns => {
                if let Some(name) =
                    lasting_name(&own.name.reference, &self.state).filter(|_| is_own)
                {
                    self.state =
                        self.with_lasting_tables(Some(&name.database), Some(&name.table)).await?;
                }
                Ok(Route::Planned(sql, None))
            }
            Command::Table(own) if matches!(own.details, Ok(Details::Insert(_))) => {
                let TableCommand { name, details: Ok(Details::Insert(insert)), .. } = *own else {
                    unreachable!("it was just matched")
                };
                self.plain_insert(&name, insert).await
            }
            command if is_own => Ok(Route::Own(command)),
            _ => self.as_it_is(sql).await,
        }
    }

    async fn as_it_is(&mut self, sql: Sql) -> Result<Route> {
        if sql.mentions("information_schema") {
            self.state = self.with_lasting_tables(None, None).await?;
        }
        Ok(Route::Planned(sql, None))
    }

    async fn is_own(&self, TableCommand { name, verb, details }: &TableCommand) -> Result<bool> {
        let schema =
            name.reference.schema().unwrap_or(&self.state.config_options().catalog.default_schema);
        let is_in_session = self.session.0.resolver.has_in_session(&name.reference, &self.state);
        Ok(match (verb, details) {
            (Verb::Own, _) => true,
            (Verb::PlainCreate, _) => {
                lasting_name(&name.reference, &self.state).is_some()
                    && self.has_database(schema).await?
            }
            (_, Ok(Details::Change(_))) => {
                !(is_in_session && self.table(name).await?.is::<MemTable>())
            }
            _ if is_in_session => false,
            (_, Ok(Details::Drop { .. })) if schema != SESSION_SCHEMA => true,
            _ => {
                super::log_at_path(&name.reference).is_some()
                    || self.lasting().entry(&name.reference, &self.state).await?.is_some()
            }
        })
    }

    pub(in crate::session) async fn carry_out(
        &mut self,
        command: Command,
        text: &str,
    ) -> Result<DataFrame> {
        let TableCommand { name, details, .. } = match command {
            Command::Table(own) => *own,
            Command::CreateDatabase(new) => {
                return self.create_database(new).await.and_then(|()| self.done());
            }
            Command::DropDatabase { name, if_exists, cascades } => {
                return self
                    .drop_database(&name, if_exists, cascades)
                    .await
                    .and_then(|()| self.done());
            }
            Command::Use(name) => return self.use_database(&name).await.and_then(|()| self.done()),
            Command::ShowDatabases { pattern } => return self.show_databases(pattern).await,
            Command::ShowTables { .. } => unreachable!("it is routed as a query"),
        };
        match details? {
            Details::CreateTable(new) => {
                self.create_table(&name, new, None, text).await.map(drop)?
            }
            Details::CreateView(new) => self.create_view(&name, new).await?,
            Details::Drop { is_view, if_exists, purges } => {
                self.drop_table(&name, is_view, if_exists, purges).await?
            }
            Details::Alter(change) => self.alter(&name, change).await?,
            Details::Truncate(partition) => self.truncate(&name, partition).await?,
            // Every statement sees the files as they are.
            Details::Refresh => self.table(&name).await.map(drop)?,
            Details::Change(change) => {
                let count = self.change_rows(&name, change).await?;
                return self.count_frame(count);
            }
            Details::Optimize { filter } => {
                let count = Arc::new(Int64Array::from(vec![
                    self.optimize_table(&name, filter).await? as i64,
                ]));
                return self
                    .frame_of_batch(RecordBatch::try_from_iter([(REWRITTEN, count as _)]), true);
            }
            Details::Vacuum { hours, is_dry } => {
                return self.list_of(REMOVED, self.vacuum(&name, hours, is_dry).await?);
            }
            Details::History { limit } => return self.history(&name, limit).await,
            Details::ShowPartitions(partition) => {
                return self.show_partitions(&name, partition).await;
            }
            Details::ShowCreate => return self.show_create(&name).await,
            Details::ShowProperties => return self.show_properties(&name).await,
            Details::Insert(_) => unreachable!("it is routed as a plain INSERT"),
        }
        self.done()
    }

    /// The columns of a command's result, and whether that is a count of changed rows. It has no effect.
    pub(in crate::session) async fn result_of(
        &mut self,
        command: Command,
        text: &str,
    ) -> Result<(SchemaRef, bool)> {
        use Details::{
            Change, History, Optimize, ShowCreate, ShowPartitions, ShowProperties, Vacuum,
        };
        let column =
            |name, data_type| Arc::new(Schema::new(vec![Field::new(name, data_type, false)]));
        let only_reads = match &command {
            Command::Table(own) => match own.details.as_ref().map_err(Clone::clone)? {
                Change(_) => return Ok((column("count", DataType::UInt64), true)),
                Optimize { .. } => return Ok((column(REWRITTEN, DataType::Int64), false)),
                Vacuum { .. } => return Ok((column(REMOVED, DataType::Utf8), false)),
                other => matches!(
                    other,
                    History { .. } | ShowCreate | ShowPartitions(_) | ShowProperties
                ),
            },
            other => matches!(other, Command::ShowDatabases { .. }),
        };
        Ok((
            if only_reads {
                self.carry_out(command, text).await?.schema()
            } else {
                Arc::new(Schema::empty())
            },
            false,
        ))
    }
}

const REWRITTEN: &str = "rewritten_files";
const REMOVED: &str = "path";

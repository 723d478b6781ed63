//! Creates, replaces and drops a session's tables. A table is replaced only by one that is whole.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, TableReference};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{ColumnDef, ColumnOption, Statement};
use pelton_operators::batch_of;

use super::{Job, Session};
use crate::error::Plain;
use crate::io::{open_external, spread_nulls};
use crate::sql::{Definition, View, has_table, replace_table};
use crate::{Error, Result, functions};

/// What to do if a table has the name already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfExists {
    Fail,
    Keep,
    Replace,
}

impl IfExists {
    fn of(if_not_exists: bool, or_replace: bool) -> Result<Self> {
        match (if_not_exists, or_replace) {
            (false, false) => Ok(Self::Fail),
            (true, false) => Ok(Self::Keep),
            (false, true) => Ok(Self::Replace),
            (true, true) => Err(Error::sql("OR REPLACE and IF NOT EXISTS contradict each other")),
        }
    }

    /// Whether a new table would get the name.
    pub fn admits(self, session: &Session, name: &TableReference) -> Result<bool> {
        let state = session.0.settings.lock().state();
        match self {
            _ if !has_table(state.schema_for_ref(name.clone()).plain()?.as_ref(), name.table()) => {
                Ok(true)
            }
            Self::Fail => Err(Error::sql(format!("the table '{name}' already exists"))),
            other => Ok(other == Self::Replace),
        }
    }
}

pub(super) fn define(
    session: &Session,
    name: &TableReference,
    if_exists: IfExists,
    table: Arc<dyn TableProvider>,
) -> Result<()> {
    let _naming = session.0.naming.lock();
    if if_exists.admits(session, name)? {
        let schema = session.0.settings.lock().state().schema_for_ref(name.clone()).plain()?;
        replace_table(schema.as_ref(), name.table(), table)?;
    }
    Ok(())
}

/// The same columns under another schema, if they have its types and heed its `NOT NULL`.
pub(super) fn with_schema(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(spread_nulls).collect::<Result<_, _>>();
    let batch = columns.and_then(|columns| batch_of(schema, columns, batch.num_rows()));
    batch.map_err(DataFusionError::from).plain()
}

impl Job {
    pub(super) async fn define(
        &self,
        definition: DdlStatement,
        written: Option<Parsed>,
    ) -> Result<()> {
        let (name, if_exists) = match &definition {
            DdlStatement::CreateExternalTable(new) => {
                (new.name.clone(), IfExists::of(new.if_not_exists, new.or_replace)?)
            }
            DdlStatement::CreateMemoryTable(new) => {
                (new.name.clone(), IfExists::of(new.if_not_exists, new.or_replace)?)
            }
            DdlStatement::CreateView(new) => {
                (new.name.clone(), IfExists::of(false, new.or_replace)?)
            }
            DdlStatement::CreateFunction(new) => return functions::create(self, new),
            DdlStatement::DropFunction(old) => return functions::drop(self, old),
            _ => {
                let context = SessionContext::new_with_state(self.state.clone());
                let outcome = context.execute_logical_plan(LogicalPlan::Ddl(definition)).await;
                return outcome.plain().map(drop).map_err(|cause| Error::sql(cause.to_string()));
            }
        };
        if !if_exists.admits(&self.session, &name)? {
            return Ok(());
        }
        let table: Arc<dyn TableProvider> = match definition {
            DdlStatement::CreateExternalTable(new) => {
                Arc::new(open_external(&new, &self.state).await?)
            }
            DdlStatement::CreateMemoryTable(new) => {
                Arc::new(self.materialize(new, written.as_ref()).await?)
            }
            DdlStatement::CreateView(new) => {
                let written =
                    written.ok_or_else(|| Error::unsupported("CREATE VIEW in this place"))?;
                self.view(&name, written, new.definition).await?
            }
            other => return Err(Error::unsupported(other.name())),
        };
        define(&self.session, &name, if_exists, table)
    }

    /// `written` is a query, or a `CREATE VIEW`.
    pub(super) async fn view(
        &self,
        name: &TableReference,
        written: Parsed,
        sql: Option<String>,
    ) -> Result<Arc<dyn TableProvider>> {
        let defaults = &self.state.config_options().catalog;
        let name = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
        let definition = Definition::new(written, &self.state);
        let view = View::new(name, definition, sql, &self.state, &self.session.0.paths).await?;
        check_names(&view.schema())?;
        Ok(Arc::new(view))
    }

    async fn materialize(
        &self,
        new: CreateMemoryTable,
        written: Option<&Parsed>,
    ) -> Result<MemTable> {
        check_names(new.input.schema().as_arrow())?;
        let plans = self.analyze(Arc::unwrap_or_clone(new.input))?;
        let (schema, batches) = self.collect(&plans).await?;
        let schema = nullable_unless_declared(&schema, written);
        let batches =
            batches.iter().map(|batch| with_schema(batch, &schema)).collect::<Result<_>>()?;
        let table = MemTable::try_new(schema, vec![batches]).plain()?;
        Ok(table.with_column_defaults(new.column_defaults.into_iter().collect()))
    }
}

/// That a table's first rows have no nulls says nothing of later ones.
fn nullable_unless_declared(schema: &Schema, written: Option<&Parsed>) -> SchemaRef {
    let declared: &[ColumnDef] = match written {
        Some(Parsed::Statement(inner)) => match inner.as_ref() {
            Statement::CreateTable(table) => &table.columns,
            _ => &[],
        },
        _ => &[],
    };
    let fields = schema.fields().iter().enumerate().map(|(at, field)| {
        let mut options = declared.get(at).into_iter().flat_map(|column| &column.options);
        Field::clone(field).with_nullable(!options.any(|own| own.option == ColumnOption::NotNull))
    });
    Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone()))
}

fn check_names(schema: &Schema) -> Result<()> {
    let mut seen = HashSet::new();
    match schema.fields().iter().find(|field| !seen.insert(field.name())) {
        Some(field) => Err(Error::sql(format!(
            "the table would have two columns named '{}'. Rename one with AS",
            field.name()
        ))),
        None => Ok(()),
    }
}

//! Creates, replaces and drops a session's tables. A table is replaced only by one that is whole.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::information_schema::INFORMATION_SCHEMA;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{DataFusionError, ResolvedTableReference, TableReference};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, DropTable, DropView, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{ColumnDef, ColumnOption, Statement};
use pelton_base::columns::spread_nulls;
use pelton_base::error::Plain;
use pelton_base::{Error, Result, batch_of};
use pelton_io::open_external;
use pelton_sql::Resolver;
use pelton_sql::statements::{Definition, View, has_table, replace_table};
use pelton_tables::has_log;

use super::functions;
use super::lasting::SESSION_SCHEMA;
use super::{Job, Session};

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
}

/// Who sees a table. Only for the client of a server do the two differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Shared,
    Temporary,
}

/// A name that a new table is to get.
pub(super) struct Naming<'a> {
    session: &'a Session,
    name: TableReference,
    schema: Arc<dyn SchemaProvider>,
    if_exists: IfExists,
}

impl<'a> Naming<'a> {
    pub fn new(
        session: &'a Session,
        name: &TableReference,
        scope: Scope,
        if_exists: IfExists,
    ) -> Result<Self> {
        let full = resolve(name, &session.state());
        let shared = session.shared_state().schema_for_ref(full.clone()).plain()?;
        let schema = match temporary_tables(session, &full) {
            Some(own) if scope == Scope::Temporary => own,
            Some(own) if has_table(own.as_ref(), name.table()) => match if_exists {
                IfExists::Keep => own,
                _ => {
                    return Err(Error::sql(format!(
                        "the temporary table '{name}' would hide the new one. Drop it first"
                    )));
                }
            },
            _ => shared,
        };
        Ok(Self { session, name: name.clone(), schema, if_exists })
    }

    /// Whether a new table would get the name.
    pub fn admits(&self) -> Result<bool> {
        match self.if_exists {
            _ if !has_table(self.schema.as_ref(), self.name.table()) => Ok(true),
            IfExists::Fail => Err(Error::sql(format!("the table '{}' already exists", self.name))),
            other => Ok(other == IfExists::Replace),
        }
    }

    pub fn give(self, table: Arc<dyn TableProvider>) -> Result<()> {
        let _naming = self.session.0.naming.lock();
        if self.admits()? {
            replace_table(self.schema.as_ref(), self.name.table(), table)?;
        }
        Ok(())
    }
}

fn resolve(name: &TableReference, state: &SessionState) -> ResolvedTableReference {
    let defaults = &state.config_options().catalog;
    // Within a lasting database, what is the session's own goes to the schema that it started in.
    let is_in_session = state.schema_for_ref(TableReference::bare("")).is_ok();
    name.clone().resolve(
        &defaults.default_catalog,
        if is_in_session { &defaults.default_schema } else { SESSION_SCHEMA },
    )
}

/// The tables that a client has to itself in the schema of `name`.
fn temporary_tables(
    session: &Session,
    name: &ResolvedTableReference,
) -> Option<Arc<dyn SchemaProvider>> {
    let client = session.1.as_ref().filter(|_| &*name.schema != INFORMATION_SCHEMA)?;
    Some(client.tables.of(&name.catalog, &name.schema))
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
        mut definition: DdlStatement,
        written: Option<Parsed>,
        scope: Scope,
    ) -> Result<()> {
        let resolver = &self.session.0.resolver;
        if let DdlStatement::DropTable(DropTable { name, .. })
        | DdlStatement::DropView(DropView { name, .. }) = &mut definition
        {
            *name = resolver.name_in_session(name, &self.state);
        }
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
            DdlStatement::DropTable(DropTable { name, if_exists, .. })
            | DdlStatement::DropView(DropView { name, if_exists, .. })
                if scope == Scope::Temporary
                    && self.session.is_of_client()
                    && !self.has_temporary_table(name) =>
            {
                let absent = Error::sql(format!("there is no temporary table '{name}'"));
                return if *if_exists { Ok(()) } else { Err(absent) };
            }
            _ => {
                let context = SessionContext::new_with_state(self.state.clone());
                let outcome = context.execute_logical_plan(LogicalPlan::Ddl(definition)).await;
                return outcome.plain().map(drop).map_err(|cause| Error::sql(cause.to_string()));
            }
        };
        let naming = || Naming::new(&self.session, &name, scope, if_exists);
        if !naming()?.admits()? {
            return Ok(());
        }
        // Rows that were meant to last must not go to a table that ends with the session.
        if scope == Scope::Shared
            && let Some((lasting, _)) = resolver.lasting.entry(&name, &self.state).await?
        {
            return match if_exists {
                IfExists::Keep => Ok(()),
                _ => Err(Error::sql(format!(
                    "the lasting table '{lasting}' has that name. Write it so, or make the new one TEMPORARY"
                ))),
            };
        }
        let table: Arc<dyn TableProvider> = match definition {
            DdlStatement::CreateExternalTable(new) if has_log(&new.file_type.to_lowercase()) => {
                let [location] = &new.locations[..] else {
                    return Err(Error::sql("a table with a log has one LOCATION"));
                };
                if !(new.schema.fields().is_empty()
                    && new.options.is_empty()
                    && new.table_partition_cols.is_empty()
                    && new.order_exprs.is_empty())
                {
                    return Err(Error::sql(
                        "a table with a log has its columns and partitions there, and takes no options",
                    ));
                }
                Arc::new(
                    resolver
                        .lasting
                        .log_at(&new.file_type.to_lowercase(), location, &self.state)
                        .await?,
                )
            }
            DdlStatement::CreateExternalTable(new) => {
                Arc::new(open_external(&new, &self.state).await?)
            }
            DdlStatement::CreateMemoryTable(new) => {
                Arc::new(self.materialize(new, written.as_ref()).await?)
            }
            DdlStatement::CreateView(new) => {
                let written =
                    written.ok_or_else(|| Error::unsupported("CREATE VIEW in this place"))?;
                self.view(&name, written, new.definition, scope).await?
            }
            other => return Err(Error::unsupported(other.name())),
        };
        naming()?.give(table)?;
        if &*resolve(&name, &self.state).schema == SESSION_SCHEMA {
            let mut unseen = resolver.of_own_schema.lock();
            match scope == Scope::Shared && self.state.schema_for_ref(name.clone()).is_ok() {
                true => unseen.insert(name.table().into()),
                false => unseen.remove(name.table()),
            };
        }
        Ok(())
    }

    fn has_temporary_table(&self, name: &TableReference) -> bool {
        let own = temporary_tables(&self.session, &resolve(name, &self.state));
        own.is_some_and(|own| has_table(own.as_ref(), name.table()))
    }

    /// `written` is a query, or a `CREATE VIEW`.
    pub(super) async fn view(
        &self,
        name: &TableReference,
        written: Parsed,
        sql: Option<String>,
        scope: Scope,
    ) -> Result<Arc<dyn TableProvider>> {
        let mut state = Cow::Borrowed(&self.state);
        if scope == Scope::Shared && self.session.is_of_client() {
            let read = self.state.resolve_table_references(&written).plain()?;
            if let Some(other) = read.iter().find(|other| self.has_temporary_table(other)) {
                return Err(Error::sql(format!(
                    "all clients would see the view '{name}', which reads the temporary table \
                     '{other}'. Make the view TEMPORARY too"
                )));
            }
            state = Cow::Owned(self.session.without_temporary_tables(&self.state));
        }
        let (name, definition) = (resolve(name, &state), Definition::new(written, &state));
        let view = View::new(name, definition, sql, &state, &self.session.0.resolver).await?;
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

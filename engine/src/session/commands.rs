//! Tells queries from the statements that have an effect, and carries those out.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement as Command};
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query, Set, SetExpr, Statement, Value};
use futures::FutureExt;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_io::write::CopyRequest;
use pelton_sql::statements::{Definition, Sql};

use super::caching;
use super::job::{Job, scan};
use super::lasting::Route;
use super::parameters::bind;
use super::tables::Scope;
use crate::config;
use crate::session::DataFrame;

/// A statement that has been planned, and has had no effect yet.
pub(super) struct Planned {
    pub plan: LogicalPlan,
    copy: Option<CopyRequest>,
    written: Option<Parsed>,
    scope: Scope,
}

impl Job {
    pub(crate) async fn statement(
        mut self,
        text: &str,
        parameters: Vec<ScalarValue>,
    ) -> Result<DataFrame> {
        self.set_title(text);
        self.parameters = parameters;
        self.retrying(|job| job.attempt(text).boxed()).await
    }

    pub(super) async fn attempt(mut self, text: &str) -> Result<DataFrame> {
        let sql = Sql::read(text, &self.state)?;
        if let Some(statement) = self.scripting(&sql)? {
            return self.run_scripting_boxed(statement).await;
        }
        let (sql, fixed_keys) = match self.route(sql, text).await? {
            Route::Own(command) => return self.carry_out(command, text).boxed().await,
            Route::Planned(sql, fixed_keys) => (sql, fixed_keys),
        };
        let mut parsed = sql.clone().parse(&self.state)?;
        if let Parsed::Statement(statement) = &mut parsed {
            match statement.as_mut() {
                Statement::ShowVariable { variable } => return self.show(variable),
                Statement::Cache { table_flag, table_name, options, query, .. } => {
                    caching::check_clauses(table_flag.as_ref(), options)?;
                    self.cache(table_name, query.take(), table_flag.is_some()).await?;
                    return self.done();
                }
                Statement::UNCache { table_name, if_exists } => {
                    self.uncache(table_name, *if_exists).await?;
                    return self.done();
                }
                _ => {}
            }
        }
        let Planned { plan, copy, written, scope } =
            self.plan_parsed_narrowly(parsed, &sql, text).await?;
        let mut plan = match plan {
            LogicalPlan::Statement(Command::Execute(call)) => {
                self.session.prepared().bind(call, &self).await?
            }
            plan if fixed_keys.is_some() => self.bind_part(plan)?,
            plan => bind(plan, self.parameters.clone())?,
        };
        if let Some(fixed_keys) = fixed_keys {
            plan = self.fix_keys(plan, fixed_keys)?;
        }
        match (copy, &plan) {
            (Some(copy), LogicalPlan::Copy(rows)) if copy.is_to_delta() => {
                let count = self.copy_to_delta(&copy, rows.input.as_ref().clone()).boxed().await?;
                return self.count_frame(count);
            }
            (Some(copy), _) => copy.attach(&mut plan),
            (None, _) => {}
        }
        match plan {
            LogicalPlan::Ddl(DdlStatement::CreateFunction(_) | DdlStatement::DropFunction(_))
                if self.session.1.as_ref().is_some_and(|client| !client.may_define_functions) =>
            {
                return Err(Error::sql(
                    "a server with --allow takes no functions, unless it has --allow-user-code",
                ));
            }
            LogicalPlan::Ddl(definition) => self.define(definition, written, scope).await?,
            LogicalPlan::Statement(command) => self.command(command, written)?,
            LogicalPlan::Dml(_) | LogicalPlan::Copy(_) => {
                let (schema, counts) = self.collect(&self.analyze(plan)?).await?;
                return self.frame_of(schema, counts, false);
            }
            query => return self.query(query),
        }
        self.done()
    }

    pub(super) async fn plan_statement(&self, mut parsed: Parsed) -> Result<Planned> {
        let scope = take_scope(&mut parsed);
        match &mut parsed {
            Parsed::Statement(statement) => {
                if let Statement::Set(set) = statement.as_mut() {
                    spell_time_zone_as_key(set);
                }
            }
            Parsed::CreateExternalTable(table) => spell_no_compression(&mut table.options),
            _ => {}
        }
        let copy = CopyRequest::detach(&mut parsed)?;
        let written = is_definition(&parsed).then(|| parsed.clone());
        Ok(Planned { plan: self.plan(parsed, Vec::new()).await?, copy, written, scope })
    }

    /// Carries out a definition or a setting, neither of which outlasts the session.
    pub(super) async fn apply_to_session(
        &self,
        Planned { plan, written, scope, .. }: Planned,
    ) -> Result<()> {
        match plan {
            LogicalPlan::Ddl(definition) => self.define(definition, written, scope).await,
            LogicalPlan::Statement(Command::Execute(_)) => Ok(()),
            LogicalPlan::Statement(command) => self.command(command, written),
            _ => Ok(()),
        }
    }

    fn command(&self, command: Command, written: Option<Parsed>) -> Result<()> {
        let prepared = self.session.prepared();
        match (command, written) {
            (Command::SetVariable(set), _) => self.session.set(&set.variable, &set.value),
            (Command::ResetVariable(reset), _) => self.session.change(&reset.variable, None),
            (Command::Prepare(prepare), Some(written)) => {
                prepared.add(prepare.name, Definition::new(written, &self.state))
            }
            (Command::Deallocate(deallocate), _) => prepared.remove(&deallocate.name),
            (other, _) => Err(Error::unsupported(other.name())),
        }
    }

    /// `SHOW key` and `SHOW ALL`, which describe the settings too after `VERBOSE`.
    pub(super) fn show(&self, words: &[Ident]) -> Result<DataFrame> {
        let mut words: Vec<_> = words.iter().map(|word| word.value.to_lowercase()).collect();
        let verbose = words.pop_if(|word| word == "verbose").is_some();
        let entries = match words.join(".").as_str() {
            "all" | "" => config::entries(&self.state),
            key => vec![config::find(&self.state, key)?],
        };
        let column = |cell: fn(&config::Entry) -> Option<&str>| -> ArrayRef {
            Arc::new(entries.iter().map(cell).collect::<StringArray>())
        };
        let mut columns = vec![
            ("name", column(|entry| Some(&entry.key))),
            ("value", column(|entry| entry.value.as_deref())),
        ];
        columns.extend(
            verbose.then(|| ("description", column(|entry| Some(entry.description.trim())))),
        );
        self.frame_of_batch(RecordBatch::try_from_iter(columns), true)
    }

    pub(super) fn frame_of_batch(
        &self,
        batch: Result<RecordBatch, ArrowError>,
        is_query: bool,
    ) -> Result<DataFrame> {
        let batch = batch.map_err(DataFusionError::from).plain()?;
        self.frame_of(batch.schema(), vec![batch], is_query)
    }

    pub(super) fn count_frame(&self, count: u64) -> Result<DataFrame> {
        let count: ArrayRef = Arc::new(UInt64Array::from(vec![count]));
        self.frame_of_batch(RecordBatch::try_from_iter([("count", count)]), false)
    }

    pub(super) fn done(&self) -> Result<DataFrame> {
        self.frame_of(Arc::new(Schema::empty()), Vec::new(), false)
    }

    fn frame_of(
        &self,
        schema: SchemaRef,
        rows: Vec<RecordBatch>,
        is_query: bool,
    ) -> Result<DataFrame> {
        let table = MemTable::try_new(schema, vec![rows]).plain()?;
        let mut plans = self.analyze(scan("result", Arc::new(table))?)?;
        plans.is_outcome = true;
        Ok(DataFrame::new(self.session.clone(), plans, is_query))
    }
}

/// Whether a statement says `TEMPORARY`. DataFusion refuses that word for a table, so it goes.
fn take_scope(parsed: &mut Parsed) -> Scope {
    let is_temporary = match parsed {
        Parsed::CreateExternalTable(table) => table.temporary,
        Parsed::Statement(statement) => match statement.as_mut() {
            Statement::CreateTable(table) => std::mem::take(&mut table.temporary),
            Statement::CreateView(view) => view.temporary,
            Statement::Drop { temporary, .. } => *temporary,
            Statement::Query(query) => selects_into_temporary(query),
            _ => false,
        },
        _ => false,
    };
    if is_temporary { Scope::Temporary } else { Scope::Shared }
}

fn selects_into_temporary(query: &Query) -> bool {
    match query.body.as_ref() {
        SetExpr::Select(select) => select.into.as_ref().is_some_and(|into| into.temporary),
        SetExpr::Query(inner) => selects_into_temporary(inner),
        _ => false,
    }
}

/// Whether the statement is needed again once it has been planned.
fn is_definition(parsed: &Parsed) -> bool {
    use Statement::{CreateTable, CreateView, Prepare};
    matches!(parsed, Parsed::Statement(inner) if matches!(**inner, CreateView(_) | CreateTable(_) | Prepare { .. }))
}

/// DataFusion checks this option, and knows only another word for `none`.
fn spell_no_compression(options: &mut [(String, Value)]) {
    for (key, value) in options {
        let is_none =
            value.clone().into_string().is_some_and(|name| name.eq_ignore_ascii_case("none"));
        if is_none && key.to_lowercase().trim_start_matches("format.") == "compression" {
            *value = Value::SingleQuotedString("uncompressed".into());
        }
    }
}

/// DataFusion takes `SET TIME ZONE = x`, but not the standard's form without `=`.
fn spell_time_zone_as_key(set: &mut Set) {
    if let Set::SetTimeZone { local: false, value } = set {
        let (variable, values) =
            (ObjectName::from(vec![Ident::new("timezone")]), vec![value.clone()]);
        *set = Set::SingleAssignment { scope: None, hivevar: false, variable, values };
    }
}

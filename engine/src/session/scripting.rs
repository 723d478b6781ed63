//! Carries out the statements with which a script declares and sets things.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast};
use futures::FutureExt;
use futures::future::BoxFuture;
use pelton_base::error::Plain;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};
use pelton_sql::spark;
use pelton_sql::statements::commands::Scripting;
use pelton_sql::statements::{Declared, Routine, Sql, Variable};

use super::{DataFrame, Job};
use crate::config;

fn no_variable(name: &str) -> Error {
    Error::sql(format!("there is no variable '{name}'. DECLARE it first"))
}

impl Job {
    /// Gives `None` for any other statement, also a `SET` of one of Pelton's own settings.
    pub(super) fn scripting(&self, sql: &Sql) -> Result<Option<Scripting>> {
        let is_foreign = |key: &str| {
            spark::is_foreign_setting(key)
                || (is_spark_dialect(self.state.config_options())
                    && config::find(&self.state, key).is_err())
        };
        let statement = Scripting::parse(sql, &self.state, &self.session.0.resolver)?;
        Ok(statement.filter(|statement| match statement {
            Scripting::Set { key, .. } | Scripting::Reset(key) => is_foreign(key),
            Scripting::DropRoutine(name) => Declared::of(&self.state).routines.contains_key(name),
            _ => true,
        }))
    }

    fn declare(&self, change: impl FnOnce(&mut Declared)) -> Result<DataFrame> {
        let mut declared = Declared::of(&self.session.state()).as_ref().clone();
        change(&mut declared);
        self.session.set_declared(declared).and_then(|()| self.done())
    }

    /// `EXECUTE IMMEDIATE` runs a statement within another.
    pub(super) fn run_scripting_boxed(
        self,
        statement: Scripting,
    ) -> BoxFuture<'static, Result<DataFrame>> {
        self.run_scripting(statement).boxed()
    }

    async fn run_scripting(mut self, statement: Scripting) -> Result<DataFrame> {
        let declared = Declared::of(&self.state);
        match statement {
            Scripting::Set { key, value: None } => {
                let value = declared
                    .texts
                    .get(&spark::text_name(&key))
                    .map_or("<undefined>", String::as_str);
                let column = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
                self.frame_of_batch(
                    RecordBatch::try_from_iter([("key", column(&key)), ("value", column(value))]),
                    true,
                )
            }
            Scripting::Set { key, value: Some(value) } => {
                self.session.change_foreign(&key, Some(&value))?;
                self.declare(|all| drop(all.texts.insert(spark::text_name(&key), value)))
            }
            Scripting::Reset(key) => {
                self.session.change_foreign(&key, None)?;
                self.declare(|all| drop(all.texts.remove(&spark::text_name(&key))))
            }
            Scripting::Declare { names, value, replaces } => {
                if let Some(name) =
                    names.iter().find(|name| !replaces && declared.variables.contains_key(*name))
                {
                    return Err(Error::sql(format!("the variable '{name}' already exists")));
                }
                let first =
                    self.row_of(Sql::fill("SELECT ? AS v", &[&value]), None).await?.swap_remove(0);
                let variable = Variable { value: first, default: Some(value) };
                self.declare(|all| {
                    all.variables.extend(names.into_iter().map(|name| (name, variable.clone())))
                })
            }
            Scripting::Assign(pairs) => {
                let value = |(name, value): &(String, Option<Sql>)| {
                    let default = || declared.variables.get(name)?.default.clone();
                    value.clone().or_else(default).ok_or_else(|| no_variable(name))
                };
                let values = Sql::list(pairs.iter().map(value).collect::<Result<Vec<_>>>()?);
                self.assign(
                    pairs.into_iter().map(|(name, _)| name).collect(),
                    Sql::fill("SELECT ?", &[&values]),
                )
                .await
            }
            Scripting::AssignRow { names, query } => self.assign(names, query).await,
            Scripting::DropVariable { name, if_exists } => {
                match if_exists || declared.variables.contains_key(&name) {
                    true => self.declare(|all| drop(all.variables.remove(&name))),
                    false => Err(no_variable(&name)),
                }
            }
            Scripting::CreateRoutine { routine, replaces, if_not_exists } => {
                match declared.routines.contains_key(&routine.name) {
                    true if if_not_exists => self.done(),
                    true if !replaces => {
                        Err(Error::sql(format!("the function '{}' already exists", routine.name)))
                    }
                    _ => self.create_routine(routine).await,
                }
            }
            Scripting::DropRoutine(name) => self.declare(|all| drop(all.routines.remove(&name))),
            Scripting::Execute { text, into, arguments } => {
                if std::mem::replace(&mut self.is_immediate, true) {
                    return Err(Error::sql(
                        "EXECUTE IMMEDIATE cannot run another EXECUTE IMMEDIATE",
                    ));
                }
                let values =
                    [text].into_iter().chain(arguments.iter().map(|(_, value)| value.clone()));
                let mut values =
                    self.row_of(Sql::fill("SELECT ?", &[&Sql::list(values)]), None).await?;
                let text = values.remove(0).try_as_str().flatten().map(String::from);
                let text = text
                    .ok_or_else(|| Error::sql("EXECUTE IMMEDIATE takes the text of a statement"))?;
                // For this one statement, each argument is a variable.
                let mut with_arguments = declared.as_ref().clone();
                for (at, ((name, _), value)) in arguments.into_iter().zip(values).enumerate() {
                    let variable = Variable { value, default: None };
                    let marks = [Some(format!("${}", at + 1)), name.map(|name| format!(":{name}"))];
                    with_arguments
                        .variables
                        .extend(marks.into_iter().flatten().map(|mark| (mark, variable.clone())));
                }
                self.state.config_mut().set_extension(Arc::new(with_arguments));
                match into.is_empty() {
                    true => self.attempt(&text).await,
                    false => self.assign(into, Sql::read(&text, &self.state)?).await,
                }
            }
        }
    }

    async fn create_routine(mut self, routine: Routine) -> Result<DataFrame> {
        let (name, routine) = (routine.name.clone(), Arc::new(routine));
        if spark::is_function(&name, &self.state) {
            return Err(Error::sql(format!("'{name}' is the name of a built-in function")));
        }
        let mut declared = Declared::of(&self.state).as_ref().clone();
        declared.routines.insert(name.clone(), Arc::clone(&routine));
        self.state.config_mut().set_extension(Arc::new(declared));
        self.plan(routine.trial().parse(&self.state)?, Vec::new()).await?;
        self.declare(|all| drop(all.routines.insert(name, routine)))
    }

    async fn assign(&self, names: Vec<String>, query: Sql) -> Result<DataFrame> {
        let declared = Declared::of(&self.state);
        let old = names.iter().map(|name| {
            Ok(declared.variables.get(name).ok_or_else(|| no_variable(name))?.value.clone())
        });
        let values = self.row_of(query, Some(old.collect::<Result<_>>()?)).await?;
        self.declare(|all| {
            for (name, value) in names.iter().zip(values) {
                all.variables.entry(name.clone()).and_modify(|variable| variable.value = value);
            }
        })
    }

    /// The one row of a query, in the types of other values. No row is one of nulls.
    async fn row_of(&self, query: Sql, like: Option<Vec<ScalarValue>>) -> Result<Vec<ScalarValue>> {
        let plan = self.plan_part(query, Vec::new()).await?;
        let mut columns = Vec::from_iter(plan.schema().iter().map(Expr::from));
        if let Some(like) = like {
            if like.len() != columns.len() {
                return Err(Error::sql(format!(
                    "there are {} variables, but {} values",
                    like.len(),
                    columns.len()
                )));
            }
            let typed = columns.into_iter().zip(like).enumerate();
            columns = typed
                .map(|(at, (own, old))| cast(own, old.data_type()).alias(at.to_string()))
                .collect();
        }
        // A check runs no query that reads a table.
        let most = if self.only_checks && super::checking::reads_tables(&plan) { 0 } else { 2 };
        let plan = LogicalPlanBuilder::from(plan)
            .limit(0, Some(most))
            .and_then(|rows| rows.project(columns)?.build());
        let (schema, batches) = self.collect(&self.analyze(plan.plain()?)?).await?;
        let mut rows =
            batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| (batch, at)));
        let values: datafusion::common::Result<_> = match (rows.next(), rows.next()) {
            (None, _) => schema
                .fields()
                .iter()
                .map(|own| ScalarValue::try_new_null(own.data_type()))
                .collect(),
            (Some((batch, at)), None) => {
                batch.columns().iter().map(|own| ScalarValue::try_from_array(own, at)).collect()
            }
            _ => {
                return Err(Error::sql(
                    "the query that sets variables has given more than one row",
                ));
            }
        };
        values.plain()
    }
}

//! Statements whose `$1`, `$2` and so on get their values from a client.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Statement as Command};
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::Statement;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_sql::statements::Sql;

use super::Job;
use super::lasting::Route;

/// What is known of a statement before it runs.
pub(crate) struct Outline {
    /// It has no columns if the statement gives no rows.
    pub result: SchemaRef,
    /// A parameter that can have any type has the type `Null`.
    pub parameters: SchemaRef,
    /// Whether its result is only the count of the rows that it changes.
    pub is_update: bool,
}

impl Outline {
    fn without_parameters(result: SchemaRef) -> Self {
        Self { result, parameters: no_columns(), is_update: false }
    }
}

fn no_columns() -> SchemaRef {
    Arc::new(Schema::empty())
}

impl Job {
    /// Carries nothing out.
    pub(crate) async fn outline(mut self, text: &str) -> Result<Outline> {
        self.set_title(text);
        let sql = Sql::read(text, &self.state)?;
        if self.scripting(&sql)?.is_some() {
            return Ok(Outline::without_parameters(no_columns()));
        }
        let untyped = (1..=sql.parameter_count())
            .map(|at| Field::new(format!("${at}"), DataType::Null, true));
        let parameters = Arc::new(Schema::new(Vec::from_iter(untyped)));
        self.parameters = vec![ScalarValue::Null; sql.parameter_count()];
        let parsed = match self.route(sql, text).await? {
            Route::Planned(sql, None) => sql.parse(&self.state)?,
            Route::Planned(..) => {
                return Ok(Outline {
                    result: self.count_frame(0)?.schema(),
                    parameters,
                    is_update: true,
                });
            }
            Route::Own(command) => {
                let (result, is_update) = self.result_of(command, text).await?;
                return Ok(Outline { result, parameters, is_update });
            }
        };
        if let Parsed::Statement(statement) = &parsed {
            match statement.as_ref() {
                Statement::ShowVariable { variable } => {
                    return Ok(Outline::without_parameters(self.show(variable)?.schema()));
                }
                Statement::Cache { .. } | Statement::UNCache { .. } => {
                    return Ok(Outline::without_parameters(no_columns()));
                }
                _ => {}
            }
        }
        let plan = match self.plan_statement(parsed).await?.plan {
            LogicalPlan::Statement(Command::Execute(call)) => {
                self.session.prepared().bind(call, &self).await?
            }
            plan => plan,
        };
        if let LogicalPlan::Statement(_) = plan {
            return Ok(Outline::without_parameters(no_columns()));
        }
        let parameters = parameters_of(&plan)?;
        let is_update = matches!(plan, LogicalPlan::Dml(_) | LogicalPlan::Copy(_));
        let written = Arc::clone(plan.schema().inner());
        let result = match plan {
            LogicalPlan::Ddl(_) => no_columns(),
            _ if is_update => written,
            // A function may refuse a null, and yet take the value that is to come.
            query => self.result_for_nulls(query, &parameters).unwrap_or(written),
        };
        Ok(Outline { result, parameters, is_update })
    }

    /// A query's final types are known only once its parameters have values.
    fn result_for_nulls(&self, query: LogicalPlan, parameters: &Schema) -> Result<SchemaRef> {
        let nulls = parameters.fields().iter().map(|field| field.data_type().try_into());
        let query = bind(query, nulls.collect::<Result<_, _>>().plain()?)?;
        Ok(Arc::clone(self.analyze(query)?.analyzed.schema().inner()))
    }
}

/// Each has the first type that one of its uses implies.
fn parameters_of(plan: &LogicalPlan) -> Result<SchemaRef> {
    let mut types = HashMap::new();
    let mut note = |expr: &Expr| {
        if let Expr::Placeholder(parameter) = expr {
            let known = types.entry(parameter.id.clone()).or_insert(DataType::Null);
            if let Some(field) = parameter.field.as_ref().filter(|_| known.is_null()) {
                known.clone_from(field.data_type());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))
        .plain()?;
    let fields = (1..=types.len()).map(|number| {
        let name = format!("${number}");
        Field::new(&name, types.get(&name).cloned().unwrap_or(DataType::Null), true)
    });
    Ok(Arc::new(Schema::new(Vec::from_iter(fields))))
}

pub(super) fn bind(plan: LogicalPlan, values: Vec<ScalarValue>) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Statement(_)) && values.is_empty() {
        return Ok(plan);
    }
    let names = plan.get_parameter_names().plain()?;
    let is_named = |name: &&String| !name[1..].starts_with(|first: char| first.is_ascii_digit());
    match names.iter().find(is_named) {
        Some(name) => {
            Err(Error::sql(format!("{name} has no value. Give it one with --var or set_variable")))
        }
        None if names.len() != values.len() => Err(Error::sql(format!(
            "the statement takes {} parameters, not {}",
            names.len(),
            values.len()
        ))),
        None if names.is_empty() => Ok(plan),
        None => plan.with_param_values(values).plain(),
    }
}

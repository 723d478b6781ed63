//! Statements whose `$1`, `$2` and so on get their values from a client.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::Statement;

use super::Job;
use crate::error::Plain;
use crate::sql::parse_statement;
use crate::{Error, Result};

/// What is known of a statement before it runs.
#[derive(Default)]
pub(crate) struct Outline {
    pub result: Option<SchemaRef>,
    pub parameters: Option<SchemaRef>,
}

impl Job {
    /// Carries nothing out.
    pub(crate) async fn outline(&self, text: &str) -> Result<Outline> {
        let parsed = parse_statement(text, &self.state)?;
        if !matches!(&parsed, Parsed::Statement(inner) if matches!(**inner, Statement::Query(_))) {
            return Ok(Outline::default());
        }
        let plan = self.plan(parsed, Vec::new()).await?;
        let types = plan.get_parameter_types().plain()?;
        let field = |number| {
            let name = format!("${number}");
            Some(Field::new(&name, types.get(&name)?.clone()?, true))
        };
        let fields: Option<Vec<_>> = (1..=types.len()).map(field).collect();
        let is_typed = fields.is_some() && !matches!(plan, LogicalPlan::Ddl(_));
        Ok(Outline {
            result: is_typed.then(|| self.query(plan).ok()).flatten().map(|frame| frame.schema()),
            parameters: fields.map(|fields| Arc::new(Schema::new(fields))),
        })
    }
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

//! `PREPARE`, `EXECUTE` and `DEALLOCATE`.
//!
//! DataFusion's own would optimize a statement before Pelton's corrections have seen it. Here each
//! `EXECUTE` plans it anew, over its tables as they are then.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    Execute, Expr, LogicalPlan, LogicalPlanBuilder, Prepare, Statement, cast,
};
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_sql::statements::Definition;

use super::Job;

#[derive(Default)]
pub(super) struct PreparedStatements(Mutex<HashMap<String, Definition>>);

impl PreparedStatements {
    pub fn add(&self, name: String, statement: Definition) -> Result<()> {
        match self.0.lock().entry(name) {
            Entry::Vacant(slot) => slot.insert(statement),
            Entry::Occupied(taken) => {
                return Err(Error::sql(format!(
                    "the prepared statement '{}' already exists",
                    taken.key()
                )));
            }
        };
        Ok(())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.0.lock().remove(name).map(drop).ok_or_else(|| unknown(name))
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// The statement's plan, with the call's values in place of its parameters.
    pub async fn bind(&self, call: Execute, job: &Job) -> Result<LogicalPlan> {
        // A client can also run what the server has prepared.
        let find = |among: &Self| among.0.lock().get(&call.name).cloned();
        let statement = find(self).or_else(|| find(&job.session.0.prepared));
        let statement = statement.ok_or_else(|| unknown(&call.name))?;
        let LogicalPlan::Statement(Statement::Prepare(Prepare { name, fields, input })) =
            statement.plan(job.state.clone(), &job.session.0.resolver).await?
        else {
            return Err(unknown(&call.name));
        };
        let wanted = input.get_parameter_names().plain()?.len().max(fields.len());
        let given = call.parameters.len();
        if given != wanted {
            return Err(Error::sql(format!("'{name}' takes {wanted} parameters, not {given}")));
        }
        let values = call.parameters.into_iter().enumerate().map(|(index, value)| {
            // Where only some types could be inferred, their positions are not known.
            match fields.get(index).filter(|_| fields.len() == wanted) {
                Some(field) => evaluate(cast(value, field.data_type().clone()), job),
                None => evaluate(value, job),
            }
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        input.as_ref().clone().with_param_values(values).plain()
    }
}

fn unknown(name: &str) -> Error {
    Error::sql(format!("there is no prepared statement '{name}'"))
}

fn evaluate(value: Expr, job: &Job) -> Result<ScalarValue> {
    let plan = LogicalPlanBuilder::empty(true).project([value]).and_then(LogicalPlanBuilder::build);
    let folded = job.optimize(job.analyze(plan.plain()?)?.analyzed)?;
    match folded.expressions().pop().map(|value| value.unalias_nested().data) {
        Some(Expr::Literal(value, _)) => Ok(value),
        _ => Err(Error::sql("a parameter of EXECUTE must be a constant that has a value")),
    }
}

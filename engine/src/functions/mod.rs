//! Users' own SQL functions, in OpenCL C and in Rust.

mod aggregate;
mod code;
mod kernel;
mod scalar;
mod values;
pub(crate) mod wire;

use std::any::Any;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionDefinition};
use datafusion::logical_expr::{AggregateUDF, DropFunction, Expr, LogicalPlan, ScalarUDF};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_operators::Kernel;

use self::aggregate::RustAggregate;
pub(crate) use self::code::call_step;
pub(crate) use self::kernel::{Definition, create};
use self::scalar::RustFunction;
pub use self::values::{Arguments, Outcome, SqlValue};
use crate::Session;
use crate::session::Job;

/// Whether a scalar or aggregate function is a user's, whatever name it has taken.
pub(crate) fn is_users(function: &dyn Any) -> bool {
    function.is::<Kernel>() || function.is::<RustFunction>() || function.is::<RustAggregate>()
}

#[derive(Clone)]
enum Function {
    Scalar(Arc<ScalarUDF>),
    Aggregate(Arc<AggregateUDF>),
}

/// The names that Pelton's corrections give their functions start so.
const RESERVED: [&str; 3] = ["canonical_key", "checked_", "invalid_cast"];

fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_plain && name.starts_with(|first: char| !first.is_ascii_digit()) {
        true => Ok(()),
        false => {
            Err(Error::sql(format!("the name '{name}' must be of ASCII letters, digits and _")))
        }
    }
}

/// Removes a function of the user's own, and says whether there was one.
fn remove(state: &mut SessionState, name: &str) -> Result<bool> {
    let (scalar, aggregate) = (state.udf(name).ok(), state.udaf(name).ok());
    if scalar.as_ref().is_some_and(|f| Kernel::of(f).is_some() || RustFunction::of(f).is_some()) {
        state.deregister_udf(name).plain().map(|_| true)
    } else if aggregate.as_ref().is_some_and(|function| RustAggregate::of(function).is_some()) {
        state.deregister_udaf(name).plain().map(|_| true)
    } else if scalar.is_some()
        || aggregate.is_some()
        || state.udwf(name).is_ok()
        || state.higher_order_functions().contains_key(name)
        || RESERVED.iter().any(|start| name.starts_with(start))
    {
        Err(Error::sql(format!("'{name}' is the name of a built-in function")))
    } else {
        Ok(false)
    }
}

fn register(session: &Session, name: &str, function: &Function, may_replace: bool) -> Result<()> {
    check_name(name)?;
    if session.has_temporary_function(name) {
        return Err(Error::sql(format!(
            "the temporary function '{name}' would hide the new one. Drop it first"
        )));
    }
    session.edit(|state| {
        if remove(state, name)? && !may_replace {
            return Err(Error::sql(format!("the function '{name}' already exists")));
        }
        match function.clone() {
            Function::Scalar(function) => state.register_udf(function).plain().map(|_| ()),
            Function::Aggregate(function) => state.register_udaf(function).plain().map(|_| ()),
        }
    })
}

/// Gives a server's client a function that no other sees.
fn register_temporary(
    session: &Session,
    name: &str,
    function: Arc<ScalarUDF>,
    may_replace: bool,
) -> Result<()> {
    if remove(&mut session.state().as_ref().clone(), name)? && !may_replace {
        return Err(Error::sql(format!("the function '{name}' already exists")));
    }
    session.set_temporary_function(name, Some(function))
}

pub(crate) fn drop(job: &Job, statement: &DropFunction) -> Result<()> {
    let name = statement.name.to_lowercase();
    if job.session.has_temporary_function(&name) {
        return job.session.set_temporary_function(&name, None);
    }
    job.session.edit(|state| match remove(state, &name)? || statement.if_exists {
        true => Ok(()),
        false => Err(Error::sql(format!("there is no function '{name}'"))),
    })
}

/// The kinds of users' functions in a plan.
#[derive(Default)]
pub(crate) struct Calls {
    pub kernel: bool,
    pub rust: bool,
}

impl Calls {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut calls = Self::default();
        let mut note = |expr: &Expr| {
            calls.note(expr);
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))
            .plain()?;
        Ok(calls)
    }

    fn note(&mut self, expr: &Expr) {
        match expr {
            Expr::ScalarFunction(call) => {
                self.kernel |= Kernel::of(&call.func).is_some();
                self.rust |= RustFunction::of(&call.func).is_some();
            }
            Expr::AggregateFunction(call) => self.rust |= RustAggregate::of(&call.func).is_some(),
            Expr::WindowFunction(call) => {
                if let WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(f), .. } =
                    &**call
                {
                    self.rust |= RustAggregate::of(f).is_some();
                }
            }
            _ => {}
        }
    }
}

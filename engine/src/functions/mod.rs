//! Users' own SQL functions, in OpenCL C, Rust and Python.

mod aggregate;
mod code;
mod kernel;
mod python;
mod scalar;
mod values;
pub(crate) mod wire;

use std::any::Any;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionDefinition};
use datafusion::logical_expr::{Expr, LogicalPlan};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_operators::Kernel;

use self::aggregate::RustAggregate;
pub(crate) use self::aggregate::rust_aggregate;
pub(crate) use self::kernel::Definition;
pub use self::python::PythonFunction;
use self::scalar::RustFunction;
pub(crate) use self::scalar::rust_function;
pub use self::values::{Arguments, Outcome, SqlValue};

/// Whether a scalar or aggregate function is a user's, whatever name it has taken.
pub(crate) fn is_users(function: &dyn Any) -> bool {
    function.is::<Kernel>()
        || function.is::<PythonFunction>()
        || function.is::<RustFunction>()
        || function.is::<RustAggregate>()
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_plain && name.starts_with(|first: char| !first.is_ascii_digit()) {
        true => Ok(()),
        false => {
            Err(Error::sql(format!("the name '{name}' must be of ASCII letters, digits and _")))
        }
    }
}

/// The kinds of users' functions in a plan.
#[derive(Default)]
pub(crate) struct Calls {
    pub kernel: bool,
    pub python: bool,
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
                self.python |= PythonFunction::of(&call.func).is_some();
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

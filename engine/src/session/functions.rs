//! Gives users' functions their names in a session.

use std::sync::Arc;

use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{AggregateUDF, CreateFunction, DropFunction, ScalarUDF};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_operators::Kernel;

use super::{Job, Session};
use crate::functions::{
    Arguments, Definition, Outcome, PythonFunction, check_name, is_users, rust_aggregate,
    rust_function,
};
use crate::steps::Data;

#[derive(Clone)]
enum Function {
    Scalar(Arc<ScalarUDF>),
    Aggregate(Arc<AggregateUDF>),
}

/// The names that Pelton's corrections give their functions start so.
const RESERVED: [&str; 3] = ["canonical_key", "checked_", "invalid_cast"];

impl Session {
    /// Names a closure as a scalar SQL function, in place of any of the user's own with that name.
    ///
    /// It must give the same result for the same arguments, and cannot capture anything. Unless an
    /// argument is an `Option`, a null there gives null without a call.
    ///
    /// ```
    /// # use pelton::Wait;
    /// let session = pelton::init()?;
    /// session.register_function("repeated", |(text, times): (String, i64)| text.repeat(times as usize))?;
    /// let answer = session.sql("SELECT repeated('ab', 2)").wait()?.to_dataset::<String>();
    /// assert_eq!(answer.collect()?, ["abab"]);
    /// # Ok::<(), pelton::Error>(())
    /// ```
    pub fn register_function<A: Arguments, R: Outcome>(
        &self,
        name: &str,
        f: impl Fn(A) -> R + Copy + Send + 'static,
    ) -> Result<()> {
        let function = Function::Scalar(Arc::new(rust_function(name, f)));
        register(self, &name.to_lowercase(), &function, true)
    }

    /// Names an aggregate SQL function, in place of any of the user's own with that name.
    ///
    /// Rows are added to copies of `zero`, which are merged in any order. A row is left out if an
    /// argument is null and no `Option`. The closures cannot capture anything.
    ///
    /// ```
    /// # use pelton::Wait;
    /// let session = pelton::init()?;
    /// session.register_aggregate("product", 1.0, |all, x: f64| all * x, |a, b| a * b, |all| all)?;
    /// let answer = session.sql("SELECT product(value) FROM range(1, 6)").wait()?;
    /// assert_eq!(answer.to_dataset::<f64>().collect()?, [120.0]);
    /// # Ok::<(), pelton::Error>(())
    /// ```
    pub fn register_aggregate<S: Data, A: Arguments, R: Outcome>(
        &self,
        name: &str,
        zero: S,
        add: impl Fn(S, A) -> S + Copy + Send + 'static,
        merge: impl Fn(S, S) -> S + Copy + Send + 'static,
        finish: impl Fn(S) -> R + Copy + Send + 'static,
    ) -> Result<()> {
        let function = rust_aggregate(name, zero, add, merge, finish)?;
        register(self, &name.to_lowercase(), &Function::Aggregate(Arc::new(function)), true)
    }

    /// In place of any of the user's own with its name.
    #[doc(hidden)]
    pub fn register_python(&self, function: PythonFunction) -> Result<()> {
        let function: Arc<ScalarUDF> = Arc::new(function.into());
        register(self, function.name(), &Function::Scalar(Arc::clone(&function)), true)
    }

    /// Checks a function in OpenCL C, and compiles it if the session has a device of its own.
    pub(crate) fn kernel(&self, definition: Definition) -> Result<Kernel> {
        let kernel = definition.into_kernel()?;
        if self.cluster_if_any().is_none()
            && let Err(pelton_gpu::Error::Source(message)) =
                kernel.check(self.state().config_options())
        {
            return Err(Error::sql(message));
        }
        Ok(kernel)
    }
}

pub(super) fn create(job: &Job, statement: &CreateFunction) -> Result<()> {
    let definition = Definition::of_statement(statement)?;
    let (name, may_replace) = (definition.name.clone(), statement.or_replace);
    let function = Arc::new(tokio::task::block_in_place(|| job.session.kernel(definition))?.into());
    match statement.temporary && job.session.is_of_client() {
        true => register_temporary(&job.session, &name, function, may_replace),
        false => register(&job.session, &name, &Function::Scalar(function), may_replace),
    }
}

pub(super) fn drop(job: &Job, statement: &DropFunction) -> Result<()> {
    let name = statement.name.to_lowercase();
    if job.session.has_temporary_function(&name) {
        return job.session.set_temporary_function(&name, None);
    }
    job.session.edit(|state| match remove(state, &name)? || statement.if_exists {
        true => Ok(()),
        false => Err(Error::sql(format!("there is no function '{name}'"))),
    })
}

/// Removes a function of the user's own, and says whether there was one.
fn remove(state: &mut SessionState, name: &str) -> Result<bool> {
    let (scalar, aggregate) = (state.udf(name).ok(), state.udaf(name).ok());
    if scalar.as_ref().is_some_and(|function| is_users(function.inner().as_ref())) {
        state.deregister_udf(name).plain().map(|_| true)
    } else if aggregate.as_ref().is_some_and(|function| is_users(function.inner().as_ref())) {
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

//! `CREATE FUNCTION … LANGUAGE OPENCL`.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{CreateFunction, Expr, Volatility};
use pelton_base::{Error, Result};
use pelton_gpu::ir::UserFunction;
use pelton_operators::Kernel;
use serde::{Deserialize, Serialize};

use super::check_name;
use super::wire::Type;

const MAX_ARGUMENTS: usize = 1024;
const MAX_BODY_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Definition<T = DataType> {
    pub name: String,
    pub parameters: Vec<(String, T)>,
    /// How many doubles follow these, as the array `values`.
    pub values: usize,
    pub result: T,
    pub body: String,
}

impl Definition {
    pub fn of_statement(statement: &CreateFunction) -> Result<Self> {
        let CreateFunction { name, args, return_type, params, .. } = statement;
        if !params.language.as_ref().is_some_and(|word| word.value.eq_ignore_ascii_case("opencl")) {
            return Err(Error::unsupported("CREATE FUNCTION without LANGUAGE OPENCL"));
        } else if params.behavior == Some(Volatility::Volatile) {
            return Err(Error::unsupported("a VOLATILE function"));
        }
        let usage = || {
            Error::sql(
                "write CREATE FUNCTION name(x DOUBLE, …) RETURNS DOUBLE LANGUAGE OPENCL AS $$ return …; $$, \
             with a name and no default for each parameter",
            )
        };
        let body = match &params.function_body {
            Some(Expr::Literal(text, _)) => text.try_as_str().flatten(),
            _ => None,
        };
        let parameters = args.iter().flatten().map(|argument| {
            let name = argument.name.as_ref().filter(|_| argument.default_expr.is_none())?;
            Some((name.value.clone(), argument.data_type.clone()))
        });
        Ok(Self {
            name: name.to_lowercase(),
            parameters: parameters.collect::<Option<_>>().ok_or_else(usage)?,
            values: 0,
            result: return_type.clone().ok_or_else(usage)?,
            body: body.ok_or_else(usage)?.into(),
        })
    }

    pub fn into_kernel(self) -> Result<Kernel> {
        let Self { name, parameters, values, result, body } = self;
        let refusal = |cause: String| Error::sql(format!("the OpenCL function '{name}' {cause}"));
        let scalar = |data_type: &DataType| {
            let cause =
                || format!("can take and give only integers, floats and booleans, not {data_type}");
            Kernel::scalar(data_type).ok_or_else(|| refusal(cause()))
        };
        check_name(&name)?;
        if parameters.len() + values > MAX_ARGUMENTS || body.len() > MAX_BODY_BYTES {
            let kib = MAX_BODY_BYTES >> 10;
            return Err(refusal(format!(
                "can have {MAX_ARGUMENTS} arguments and {kib} KiB of text"
            )));
        } else if body.contains(';') && !body.contains("return") {
            return Err(refusal("has no `return`".into()));
        }
        let parameter = |(name, data_type): (String, DataType)| {
            check_name(&name).and_then(|()| Ok((name, scalar(&data_type)?)))
        };
        let parameters = parameters.into_iter().map(parameter).collect::<Result<_>>()?;
        let result = scalar(&result)?;
        Ok(Kernel::new(UserFunction { name, parameters, values, result, body }))
    }
}

impl Definition<Type> {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let UserFunction { name, parameters, values, result, body } =
            kernel.function().as_ref().clone();
        let parameters =
            parameters.into_iter().map(|(name, scalar)| (name, Type(Kernel::data_type(scalar))));
        Self {
            name,
            parameters: parameters.collect(),
            values,
            result: Type(Kernel::data_type(result)),
            body,
        }
    }

    pub(super) fn arrived(self) -> Result<Kernel> {
        let Self { name, parameters, values, result: Type(result), body } = self;
        let parameters = parameters.into_iter().map(|(name, Type(own))| (name, own)).collect();
        Definition { name, parameters, values, result, body }.into_kernel()
    }
}

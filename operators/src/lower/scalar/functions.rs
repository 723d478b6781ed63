//! Finds the rule for a function call.

use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, LazyLock};

use datafusion::functions::all_default_functions;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion_spark::function::string::{concat, concat_ws, length, substring};
use pelton_base::java_regex;
use pelton_gpu::ir::{Expr, Function};

use super::{Physical, Scope, logic, making, maths, patterns, temporal, text};
use crate::kernel::Kernel;
use crate::lower::types::{Typed, ir_type};
use crate::lower::{Lowered, refuse};

impl Scope<'_> {
    pub(super) fn call(&mut self, expr: &Physical, call: &ScalarFunctionExpr) -> Lowered<Typed> {
        let (name, result) = (call.name(), call.return_type());
        let result_type = ir_type(result)?;
        let expr = match name {
            "invalid_cast" => Function::FailIf.of([Expr::Constant(1), Expr::Null(result_type)]),
            _ if let Some(kernel) = Kernel::of(call.fun()) => {
                let arguments = self.lower_all(call.args())?.into_iter().map(|value| value.expr);
                Expr::Call(Function::User(Arc::clone(kernel.function())), arguments.collect())
            }
            _ if is_sparks(call.fun()) => {
                let arguments = self.lower_all(call.args())?;
                let found = match (name, &arguments[..]) {
                    ("concat", _) => Some(making::joined(arguments.clone())?.expr),
                    ("concat_ws", _) => making::call(name, &arguments),
                    (_, [first, rest @ ..]) if first.data_type.is_string() => match name {
                        "length" => Some(text::length(&first.expr)),
                        "substring" => text::call(name, first.expr.clone(), rest),
                        _ => patterns::java_call(name, &arguments)?,
                    },
                    _ => None,
                };
                found.map_or_else(|| unknown(name, &arguments), Ok)?
            }
            _ if !is_built_in(call.fun()) => return self.intrinsic(expr, call),
            "coalesce" | "nvl" | "nullif" | "greatest" | "least" => {
                logic::call(name, self.lower_all(call.args())?)?
            }
            _ => {
                let arguments = self.lower_all(call.args())?;
                let unit = arguments.first().and_then(Typed::known_text);
                let found = match (name, unit, arguments.as_slice()) {
                    ("date_part", Some(unit), [_, value]) => {
                        Some(temporal::date_part(unit, value)?)
                    }
                    ("date_trunc", Some(unit), [_, value]) => {
                        Some(temporal::date_trunc(unit, value)?)
                    }
                    _ if let Some(made) = making::call(name, &arguments) => Some(made),
                    _ if let Some(matched) = patterns::call(name, &arguments)? => Some(matched),
                    (_, _, [first, rest @ ..]) if first.data_type.is_string() => {
                        text::call(name, first.expr.clone(), rest)
                    }
                    _ => maths::call(name, &arguments, result)?,
                };
                found.map_or_else(|| unknown(name, &arguments), Ok)?
            }
        };
        Ok(Typed::new(expr, result))
    }
}

pub(super) fn unknown<T>(name: &str, arguments: &[Typed]) -> Lowered<T> {
    let types: Vec<_> = arguments.iter().map(|value| value.data_type.to_string()).collect();
    refuse!("the GPU has no function {name}({})", types.join(", "))
}

/// Whether it is one of Spark's functions that have a rule.
fn is_sparks(function: &ScalarUDF) -> bool {
    let own = function.inner();
    own.is::<concat::SparkConcat>()
        || own.is::<concat_ws::SparkConcatWs>()
        || own.is::<length::SparkLengthFunc>()
        || own.is::<substring::SparkSubstring>()
        || java_regex::FUNCTIONS.iter().any(|known| Arc::ptr_eq(known.inner(), own))
}

/// A user's function may take the name of one of DataFusion's, but cannot share its signature.
fn is_built_in(function: &ScalarUDF) -> bool {
    static BUILT_IN: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
        all_default_functions().into_iter().map(|known| (known.name().into(), known)).collect()
    });
    BUILT_IN.get(function.name()).is_some_and(|own| ptr::eq(own.signature(), function.signature()))
}

//! The functions of numbers.

use std::f64::consts::PI;

use arrow::datatypes::DataType;
use pelton_gpu::ir::Comparison::{Equal, Greater, Less};
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{Expr, Function, Maths};

use super::arithmetic::fitted;
use super::calendar::floor_divide;
use crate::lower::Lowered;
use crate::lower::types::{Typed, float, power_of_ten, scale, times};

/// The functions that have the same name and meaning in OpenCL C.
const NATIVE: &[&str] = &[
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "cos", "cosh",
    "exp", "floor", "log10", "log2", "sin", "sinh", "tan", "tanh",
];

/// `None` if there is no such function for these arguments.
pub(super) fn call(name: &str, arguments: &[Typed], result: &DataType) -> Lowered<Option<Expr>> {
    let [first, rest @ ..] = arguments else { return Ok(None) };
    let (value, input) = (first.expr.clone(), &first.data_type);
    let places = match rest {
        [] => Some(0),
        _ => rest[0].known_integer().and_then(|places| i8::try_from(places).ok()).map(i32::from),
    };
    Ok(match (name, places) {
        _ if !input.is_numeric() => None,
        ("abs", _) => Some(fitted(Function::Abs.of([value]), result)),
        ("trunc", _) if input.is_floating() && rest.is_empty() => of_floats(name, &[value], input),
        ("round", _) if input.is_floating() && rest.is_empty() => Some(native("round", [value])),
        ("round" | "trunc" | "floor" | "ceil", Some(places)) if !input.is_floating() => {
            Some(to_places(name, first, places, result)?)
        }
        _ if input.is_floating() && rest.iter().all(|other| other.data_type == *input) => {
            let values: Vec<_> = arguments.iter().map(|value| value.expr.clone()).collect();
            of_floats(name, &values, input)
        }
        _ => None,
    })
}

/// Rounds or truncates a float to so many places. One with no digits that far down stays as it is.
pub(super) fn float_to_places(function: &'static str, value: &Typed, places: i128) -> Expr {
    let power = Expr::float64(10_f64.powi(places.abs().min(f64::MAX_10_EXP.into()) as i32));
    let double = Function::ToFloat64.of([value.expr.clone()]);
    let scaled =
        if places < 0 { double.clone() / power.clone() } else { double.clone() * power.clone() };
    let has_fraction =
        Function::Abs.of([scaled.clone()]).compare(Less, Expr::float64(2_f64.powi(52)));
    let whole = native(function, [scaled]);
    let rounded = if places < 0 { whole * power } else { whole / power }.when(has_fraction, double);
    if value.data_type == DataType::Float32 { Function::ToFloat32.of([rounded]) } else { rounded }
}

/// Rounds an integer or a decimal to so many places after the point, in the way that `name` says.
fn to_places(name: &str, value: &Typed, places: i32, result: &DataType) -> Lowered<Expr> {
    let places = places.min(scale(&value.data_type));
    let factor = power_of_ten(scale(&value.data_type) - places)?;
    let value = value.expr.clone();
    let negate = |value| Function::Negate.of([value]);
    let steps = match name {
        _ if factor == 1 => value,
        "round" => Function::RoundDivide.of([value, Constant(factor)]),
        "floor" => floor_divide(value, factor),
        "ceil" => negate(floor_divide(negate(value), factor)),
        _ => value / Constant(factor),
    };
    Ok(fitted(times(steps, power_of_ten(scale(result) - places)?), result))
}

fn native<const N: usize>(name: &'static str, arguments: [Expr; N]) -> Expr {
    Function::Maths(Maths(name)).of(arguments)
}

fn of_floats(name: &str, arguments: &[Expr], data_type: &DataType) -> Option<Expr> {
    let number = |value| float(value, data_type);
    let is = |value: &Expr, comparison, other| value.clone().compare(comparison, number(other));
    Some(match (name, arguments) {
        ("ln", [x]) => native("log", [x.clone()]),
        ("sqrt", [x]) => Function::FailIf.of([is(x, Less, 0.0), native("sqrt", [x.clone()])]),
        ("power", [x, y]) => {
            let undefined = is(x, Equal, 0.0) & is(y, Less, 0.0);
            Function::FailIf.of([undefined, native("pow", [x.clone(), y.clone()])])
        }
        ("cot", [x]) => number(1.0) / native("tan", [x.clone()]),
        ("degrees", [x]) => x.clone() * number(180.0 / PI),
        ("radians", [x]) => x.clone() * number(PI / 180.0),
        ("trunc", [x]) => number(0.0).when(is(x, Equal, 0.0), native("trunc", [x.clone()])),
        ("signum", [x]) => {
            let positive = is(x, Greater, 0.0) & !is(x, Equal, f64::NAN);
            let rest = number(1.0).when(positive, Function::Canonical.of([x.clone()]));
            number(-1.0).when(is(x, Less, 0.0), rest)
        }
        ("isnan", [x]) => is(x, Equal, f64::NAN),
        ("iszero", [x]) => is(x, Equal, 0.0),
        ("nanvl", [x, y]) => y.clone().when(is(x, Equal, f64::NAN), x.clone()),
        _ => {
            let name = NATIVE.iter().find(|native| **native == name)?;
            Expr::Call(Function::Maths(Maths(name)), arguments.into())
        }
    })
}

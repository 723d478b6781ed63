//! Gives the functions of numbers types in which nothing is lost.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::compute::kernels::arity::binary;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::functions::math::expr_fn::{ln, log10};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use datafusion::sql::sqlparser::ast::{DataType as Named, ExactNumberInfo};
use pelton_base::options::is_spark_dialect;

use super::aggregates;
use super::digits::{Digits, MOST_DIGITS};
use crate::expressions::{call_arguments, call_name};
use crate::intrinsic::Intrinsic;

/// The functions whose calls [`retype_call`] must see.
pub const RETYPED: &[&str] = &[
    "approx_distinct",
    "array_dims",
    "array_length",
    "array_ndims",
    "array_position",
    "array_positions",
    "avg",
    "cardinality",
    "ceil",
    "dense_rank",
    "floor",
    "log",
    "median",
    "ntile",
    "percentile_cont",
    "rank",
    "regr_count",
    "row_number",
    "trunc",
];

/// Takes a base and a number, both doubles. That of a power of the base is whole.
pub(super) static LOGARITHM: Intrinsic = Intrinsic::new("logarithm", |arguments, _| {
    let [bases, numbers] = [0, 1].map(|at| arguments[at].as_primitive::<Float64Type>());
    let logarithms: Float64Array = binary(bases, numbers, |base, number| {
        let ratio = number.ln() / base.ln();
        let is_power = (base.powf(ratio.round()) / number - 1.0).abs() <= 2.0 * f64::EPSILON;
        if is_power { ratio.round() } else { ratio }
    })?;
    Ok(Arc::new(logarithms))
});

/// Plans a call of a built-in function whose arguments have not been coerced.
pub fn retype_call(mut expr: Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<Expr> {
    use DataType::{Decimal32, Decimal64, Decimal128, Float16, Float32, Float64, Int64, UInt64};
    let name = call_name(&expr).to_owned();
    let arguments = call_arguments(&mut expr);
    let first = arguments.first().and_then(|first| first.get_type(schema).ok());
    let double = |number: &Expr| cast(number.clone(), Float64);
    let is_spark = is_spark_dialect(options);
    match (name.as_str(), &mut *arguments, first) {
        ("log", [number], _) => return Ok(log10(double(number))),
        ("log", [base, number], _) if is_spark => return Ok(ln(double(number)) / ln(double(base))),
        ("log", [base, number], _) => {
            return Ok(LOGARITHM.call(vec![double(base), double(number)], Float64));
        }
        // DataFusion would make a double of it, which has fewer digits.
        ("ceil" | "floor" | "trunc", [number, ..], Some(Int64 | UInt64)) => {
            *number = cast(number.clone(), Decimal128(20, 0));
        }
        ("median" | "percentile_cont", [number, ..], Some(Float16 | Float32)) => {
            *number = double(number);
        }
        // One more place holds the middle between any two values.
        ("median", [number], Some(kind @ (Decimal32(..) | Decimal64(..) | Decimal128(..)))) => {
            let digits = Digits::of(&kind).filter(|own| !is_spark && own.places < MOST_DIGITS);
            *number = match digits {
                Some(own) => {
                    cast(number.clone(), Digits { places: own.places + 1, ..own }.decimal())
                }
                None => double(number),
            };
        }
        ("avg", _, Some(kind)) if !is_spark => aggregates::keep_whole_digits(&mut expr, &kind),
        ("avg" | "ceil" | "floor" | "median" | "percentile_cont" | "trunc", ..) => {}
        _ => return Ok(signed(expr, schema)),
    }
    Ok(expr)
}

/// Row numbers, lengths and positions are ordinary integers.
fn signed(count: Expr, schema: &DFSchema) -> Expr {
    match count.get_type(schema) {
        Ok(DataType::UInt64) => cast(count, DataType::Int64),
        Ok(DataType::List(item)) if *item.data_type() == DataType::UInt64 => {
            cast(count, DataType::new_list(DataType::Int64, true))
        }
        _ => count,
    }
}

/// `FLOAT(n)` is a double if it needs more than a single's bits.
pub fn float_type(named: &Named) -> Option<DataType> {
    let Named::Float(ExactNumberInfo::Precision(bits)) = named else { return None };
    (*bits > f32::MANTISSA_DIGITS.into()).then_some(DataType::Float64)
}

//! Gives the functions and casts of time their types, and puts Pelton's in place of DataFusion's.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::datetime::date_bin::DateBinFunc;
use datafusion::functions::datetime::date_part::DatePartFunc;
use datafusion::functions::datetime::date_trunc::DateTruncFunc;
use datafusion::functions::datetime::from_unixtime::FromUnixtimeFunc;
use datafusion::functions::datetime::now::NowFunc;
use datafusion::functions::datetime::to_date::ToDateFunc;
use datafusion::functions::datetime::to_local_time::ToLocalTimeFunc;
use datafusion::functions::datetime::to_timestamp::{
    ToTimestampFunc, ToTimestampMicrosFunc, ToTimestampMillisFunc, ToTimestampNanosFunc,
    ToTimestampSecondsFunc,
};
use datafusion::functions::datetime::to_unixtime::ToUnixtimeFunc;
use datafusion::functions::math::expr_fn::signum;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit, try_cast};
use datafusion_spark::function::datetime::date_trunc::SparkDateTrunc;
use datafusion_spark::function::datetime::from_utc_timestamp::SparkFromUtcTimestamp;
use datafusion_spark::function::datetime::to_utc_timestamp::SparkToUtcTimestamp;
use datafusion_spark::function::datetime::trunc::SparkTrunc;
use pelton_base::options::{is_spark_dialect, session_zone};

use super::elapsed::RANKS;
use super::unify::{needs_nanoseconds, unify_values};
use super::{bins, elapsed, epoch, parts, series, shift};
use crate::calendar::intervals::INTERVAL;
use crate::calendar::parse;
use crate::calendar::types::{CLOCK_READING, instant, plain, zoned};
use crate::casts;
use crate::expressions::{call_arguments, call_name};
use crate::spark::WITHOUT_MONTHS;
use pelton_base::zone::Zone;

/// The functions whose calls [`retype_call`] must see.
pub const RETYPED: &[&str] = &[
    "abs",
    "avg",
    "coalesce",
    "date_bin",
    "date_part",
    "date_trunc",
    "from_unixtime",
    "generate_series",
    "greatest",
    "lag",
    "lead",
    "least",
    "make_array",
    "max",
    "median",
    "min",
    "now",
    "nullif",
    "nvl",
    "nvl2",
    "percentile_cont",
    "range",
    "to_timestamp",
    "to_timestamp_micros",
    "to_timestamp_millis",
    "to_timestamp_nanos",
    "to_timestamp_seconds",
    "to_unixtime",
];

/// Plans a call of a built-in function whose arguments have not been coerced.
pub fn retype_call(mut expr: Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<Expr> {
    let name = call_name(&expr).to_owned();
    let arguments = call_arguments(&mut expr);
    match (name.as_str(), &mut *arguments) {
        ("coalesce" | "greatest" | "least" | "make_array" | "nullif" | "nvl", values)
        | ("nvl2", [_, values @ ..]) => unify_values(values.iter_mut().collect(), schema),
        ("lag" | "lead", [value, _, default]) => unify_values(vec![value, default], schema),
        _ => false,
    };
    let Some(types) = types_of(arguments, schema) else { return Ok(expr) };
    let is_length = |own: &DataType| matches!(own, DataType::Interval(_) | DataType::Duration(_));
    Ok(match (name.as_str(), types.first()) {
        ("greatest" | "least" | "max" | "min", _)
            if types.contains(&INTERVAL) && types.iter().all(is_length) =>
        {
            map_all(arguments, |interval| elapsed::RANK.call(vec![interval], RANKS));
            elapsed::OF_RANK.call(vec![expr], INTERVAL)
        }
        ("abs", Some(kind)) if is_length(kind) => {
            let length = elapsed::NANOSECONDS.call(vec![arguments[0].clone()], elapsed::LENGTH);
            let sign = cast(signum(cast(length, DataType::Float64)), DataType::Int64);
            let result =
                if matches!(kind, DataType::Duration(_)) { kind.clone() } else { INTERVAL };
            elapsed::MULTIPLY.call(vec![arguments[0].clone(), sign], result)
        }
        ("avg", Some(DataType::Duration(_))) => expr,
        ("avg" | "median" | "percentile_cont", Some(kind)) if is_length(kind) => {
            if is_spark_dialect(options) {
                map_all(&mut arguments[..1], |own| WITHOUT_MONTHS.call(vec![own], kind.clone()));
            }
            of_lengths(expr, kind)
        }
        ("median" | "percentile_cont", Some(kind @ DataType::Timestamp(..))) => {
            map_all(&mut arguments[..1], |value| as_number(&name, cast(value, DataType::Int64)));
            cast(nearest_integer(expr), kind.clone())
        }
        ("median" | "percentile_cont", Some(DataType::Date32)) => {
            map_all(&mut arguments[..1], |date| cast(date, CLOCK_READING));
            retype_call(expr, schema, options)?
        }
        ("generate_series" | "range", _) => {
            series::as_list(arguments, &types, name != "range").unwrap_or(expr)
        }
        _ if let Expr::ScalarFunction(call) = &expr => {
            retype_scalar(call, &types, options)?.unwrap_or(expr)
        }
        _ => expr,
    })
}

fn map_all(arguments: &mut [Expr], function: impl Fn(Expr) -> Expr) {
    arguments.iter_mut().for_each(|argument| *argument = function(std::mem::take(argument)));
}

fn types_of(arguments: &[Expr], schema: &DFSchema) -> Option<Vec<DataType>> {
    arguments.iter().map(|argument| argument.get_type(schema).ok().map(plain)).collect()
}

/// An average or a percentile of lengths of time, by way of their nanoseconds.
fn of_lengths(mut call: Expr, kind: &DataType) -> Expr {
    let name = call_name(&call).to_owned();
    map_all(&mut call_arguments(&mut call)[..1], |length| {
        as_number(&name, elapsed::NANOSECONDS.call(vec![length], elapsed::LENGTH))
    });
    let (nanosecond, result) = (
        lit(ScalarValue::DurationNanosecond(Some(1))),
        match kind {
            DataType::Duration(unit) => DataType::Duration(TimeUnit::Microsecond.max(*unit)),
            _ => DataType::Duration(TimeUnit::Microsecond),
        },
    );
    let length = elapsed::MULTIPLY.call(vec![nanosecond, call], result);
    match kind {
        DataType::Duration(_) => length,
        _ => elapsed::JUSTIFY_HOURS.call(vec![length], INTERVAL),
    }
}

/// The kind of number in which an aggregate loses least.
fn as_number(function: &str, count: Expr) -> Expr {
    match function {
        "percentile_cont" => cast(count, DataType::Float64),
        _ => cast(count, DataType::Decimal128(30, 0)),
    }
}

fn nearest_integer(number: Expr) -> Expr {
    cast(cast(number, DataType::Decimal128(30, 0)), DataType::Int64)
}

fn retype_scalar(
    call: &ScalarFunction,
    types: &[DataType],
    options: &ConfigOptions,
) -> Result<Option<Expr>> {
    let (function, arguments) = (call.func.inner(), call.args.as_slice());
    let is_written =
        |own: &DataType| own.is_string() || matches!(own, DataType::Date32 | DataType::Date64);
    Ok(match (arguments, types) {
        _ if function.is::<NowFunc>() => {
            Some(cast(Expr::ScalarFunction(call.clone()), instant(options)))
        }
        ([count], [kind]) if function.is::<FromUnixtimeFunc>() && kind.is_numeric() => {
            let unit = if kind.is_integer() { TimeUnit::Second } else { TimeUnit::Microsecond };
            Some(epoch::timestamp(count.clone(), kind, TimeUnit::Second, &zoned(unit, options))?)
        }
        ([unit, value], [_, kind])
            if (function.is::<DateTruncFunc>() && is_written(kind))
                || (function.is::<DatePartFunc>() && kind.is_string()) =>
        {
            Some(call.func.call(vec![unit.clone(), cast(value.clone(), CLOCK_READING)]))
        }
        ([stride, value, origin @ ..], [_, kind, ..]) if function.is::<DateBinFunc>() => {
            let result = match kind {
                DataType::Timestamp(unit, zone) => {
                    DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
                }
                _ if is_written(kind) => CLOCK_READING,
                _ => return Ok(None),
            };
            let origin = origin.first().map(|origin| cast(origin.clone(), result.clone()));
            let value = cast(value.clone(), result.clone());
            (arguments.len() <= 3)
                .then(|| bin(cast(stride.clone(), INTERVAL), value, origin, result))
        }
        (_, [kind, ..]) if function.is::<ToUnixtimeFunc>() => {
            let seconds = match kind {
                DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Second, zone.clone()),
                _ if kind.is_string() => zoned(TimeUnit::Second, options),
                _ => return Ok(None),
            };
            convert(arguments, types, TimeUnit::Second, seconds)?
                .map(|seconds| cast(seconds, DataType::Int64))
        }
        ([first, ..], [kind, ..]) if let Some(counted) = counted_unit(call) => {
            let unit = match kind {
                _ if !function.is::<ToTimestampFunc>() => counted,
                DataType::Timestamp(unit, _) => TimeUnit::Microsecond.max(*unit),
                _ if needs_nanoseconds(first) => TimeUnit::Nanosecond,
                _ => TimeUnit::Microsecond,
            };
            let result = match options.execution.time_zone.is_some() || kind.is_numeric() {
                true => zoned(unit, options),
                false => DataType::Timestamp(unit, None),
            };
            convert(arguments, types, counted, result)?
        }
        _ => None,
    })
}

/// The unit in which `to_timestamp` or one of its kin counts a number.
fn counted_unit(call: &ScalarFunction) -> Option<TimeUnit> {
    Some(match call.func.inner() {
        own if own.is::<ToTimestampFunc>() || own.is::<ToTimestampSecondsFunc>() => {
            TimeUnit::Second
        }
        own if own.is::<ToTimestampMillisFunc>() => TimeUnit::Millisecond,
        own if own.is::<ToTimestampMicrosFunc>() => TimeUnit::Microsecond,
        own if own.is::<ToTimestampNanosFunc>() => TimeUnit::Nanosecond,
        _ => return None,
    })
}

/// A count of units, text with or without patterns, or a date or timestamp, as a value of `result`.
fn convert(
    arguments: &[Expr],
    types: &[DataType],
    counted: TimeUnit,
    result: DataType,
) -> Result<Option<Expr>> {
    Ok(match (arguments, types) {
        ([count], [kind]) if kind.is_numeric() => {
            Some(epoch::timestamp(count.clone(), kind, counted, &result)?)
        }
        ([value], _) => Some(cast(value.clone(), result)),
        _ if types.iter().all(|own| own.is_string() || own.is_null()) => {
            Some(parse::WITH_PATTERNS.call(arguments.to_vec(), result))
        }
        _ => None,
    })
}

fn bin(stride: Expr, value: Expr, origin: Option<Expr>, result: DataType) -> Expr {
    let origin = origin.unwrap_or(lit(ScalarValue::TimestampMicrosecond(Some(0), None)));
    bins::BIN.call(vec![stride, origin, value], result)
}

/// Plans a cast to a timestamp whose precision the statement leaves open. A number counts seconds,
/// and a value that has nanoseconds keeps them.
pub fn retype_cast(expr: Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<Expr> {
    let (operand, target, is_lenient) = match &expr {
        Expr::Cast(own) => (own.expr.as_ref(), own.field.data_type(), false),
        Expr::TryCast(own) => (own.expr.as_ref(), own.field.data_type(), true),
        _ => return Ok(expr),
    };
    let (Ok(from), DataType::Timestamp(_, zone)) = (operand.get_type(schema), target) else {
        return Ok(expr);
    };
    let recast = |operand, to| if is_lenient { try_cast(operand, to) } else { cast(operand, to) };
    if from.is_numeric() {
        let counted = match from.is_integer() {
            true => {
                let seconds =
                    DataType::Timestamp(TimeUnit::Second, Some(session_zone(options).into()));
                cast(recast(operand.clone(), DataType::Int64), seconds)
            }
            false => epoch::timestamp(operand.clone(), &from, TimeUnit::Second, &instant(options))?,
        };
        return Ok(recast(counted, target.clone()));
    }
    let is_fine =
        matches!(from, DataType::Timestamp(TimeUnit::Nanosecond, _)) || needs_nanoseconds(operand);
    let is_literal = operand.as_literal().is_some();
    let expr = match is_fine && !is_spark_dialect(options) {
        true => recast(operand.clone(), DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())),
        false => expr,
    };
    // The arguments of a table function never reach the analyzer.
    if is_literal { Ok(casts::guard(expr, schema, options)?.data) } else { Ok(expr) }
}

/// Plans `AT TIME ZONE`, which DataFusion has made a cast to nanoseconds.
pub fn at_time_zone(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let Expr::Cast(planned) = &expr else { return Ok(expr) };
    let DataType::Timestamp(_, Some(name)) = planned.field.data_type() else { return Ok(expr) };
    // Arrow reads fewer spellings of an offset.
    let name = match Zone::of(Some(name))? {
        _ if name.parse::<arrow::array::timezone::Tz>().is_ok() => name.clone(),
        Zone::Fixed(offset) if offset % 60 == 0 => {
            let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
            format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60).into()
        }
        _ => return plan_err!("the offset of AT TIME ZONE must be of whole minutes"),
    };
    let operand = planned.expr.as_ref().clone();
    let in_zone = |unit| DataType::Timestamp(unit, Some(name.clone()));
    Ok(match operand.get_type(schema).map(plain) {
        Ok(DataType::Timestamp(unit, Some(_))) => cast(operand, in_zone(unit)),
        // Not a plain cast, which an `INSERT` would take for its own and read in the session's zone.
        Ok(DataType::Timestamp(unit, None)) => casts::CHECKED.call(vec![operand], in_zone(unit)),
        _ => {
            let result = in_zone(TimeUnit::Microsecond);
            casts::CHECKED.call(vec![cast(operand, result.clone())], result)
        }
    })
}

/// Replaces a call of DataFusion's whose value can be wrong with one of the same type.
pub(super) fn correct(
    expr: Expr,
    schema: &DFSchema,
    options: &ConfigOptions,
) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &expr else { return Ok(Transformed::no(expr)) };
    let function = call.func.inner();
    let is_known = counted_unit(call).is_some()
        || function.is::<DateTruncFunc>()
        || function.is::<DateBinFunc>()
        || function.is::<DatePartFunc>()
        || function.is::<ToDateFunc>()
        || function.is::<ToLocalTimeFunc>()
        || function.is::<SparkDateTrunc>()
        || function.is::<SparkTrunc>()
        || function.is::<SparkFromUtcTimestamp>()
        || function.is::<SparkToUtcTimestamp>();
    let Some(types) = is_known.then(|| types_of(&call.args, schema)).flatten() else {
        return Ok(Transformed::no(expr));
    };
    let (arguments, result) = (call.args.clone(), expr.get_type(schema)?);
    let gives_timestamp = matches!(result, DataType::Timestamp(..));
    let own = match (call.args.as_slice(), types.as_slice()) {
        _ if let Some(counted) = counted_unit(call) => {
            convert(&arguments, &types, counted, result)?
        }
        (_, [kind, ..]) if function.is::<ToDateFunc>() && kind.is_string() => {
            convert(&arguments, &types, TimeUnit::Second, result)?
        }
        ([value], [DataType::Timestamp(..)])
            if function.is::<ToDateFunc>() || function.is::<ToLocalTimeFunc>() =>
        {
            Some(cast(value.clone(), result))
        }
        ([unit, value], [_, kind]) if function.is::<DatePartFunc>() => {
            parts::date_part(&call.func, unit, value, kind, result)
        }
        ([date, unit], _) if function.is::<SparkTrunc>() => {
            let midnight = cast(date.clone(), CLOCK_READING);
            Some(cast(bins::TRUNCATE.call(vec![unit.clone(), midnight], CLOCK_READING), result))
        }
        _ if !gives_timestamp => None,
        (_, [_, DataType::Timestamp(..)])
            if function.is::<DateTruncFunc>() || function.is::<SparkDateTrunc>() =>
        {
            Some(bins::TRUNCATE.call(arguments, result))
        }
        ([stride, value, origin @ ..], _) if function.is::<DateBinFunc>() => {
            Some(bin(stride.clone(), value.clone(), origin.first().cloned(), result))
        }
        _ if function.is::<SparkFromUtcTimestamp>() => {
            Some(shift::FROM_UTC.call(arguments, result))
        }
        _ if function.is::<SparkToUtcTimestamp>() => Some(shift::TO_UTC.call(arguments, result)),
        _ => None,
    };
    match own {
        Some(own) => Ok(Transformed::yes(casts::guard(own, schema, options)?.data)),
        None => Ok(Transformed::no(expr)),
    }
}

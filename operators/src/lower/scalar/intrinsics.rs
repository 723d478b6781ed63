//! The functions that the engine's own rules put in plans. They are known by their names.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::ScalarFunctionExpr;
use pelton_gpu::Range;
use pelton_gpu::ir::{Comparison, Expr, Function, Maths};

use super::calendar::{DAY_SECONDS, floor_divide, offset_seconds, plus};
use super::functions::unknown;
use super::temporal::{self, Interval};
use super::zones::Offsets;
use super::{Physical, Scope, arithmetic, cast, known, maths, parsing};
use crate::lower::types::{Typed, integer, per_second, plain, times};
use crate::lower::{Lowered, refuse};

pub(super) const CHECKED_CAST: &str = "checked_cast";

impl Scope<'_> {
    pub(super) fn intrinsic(
        &mut self,
        expr: &Physical,
        call: &ScalarFunctionExpr,
    ) -> Lowered<Typed> {
        let (name, result) = (call.name(), plain(call.return_type()));
        let interval = |expr| match known(expr).and_then(Interval::of) {
            Some(interval) => Ok(interval),
            None => refuse!("the GPU takes only a literal interval"),
        };
        match (name, call.args()) {
            ("shift_time", [value, by]) => {
                return temporal::shift(self.lower(value)?, interval(by)?);
            }
            ("bin_time", [stride, origin, value]) => {
                let Some(origin) = known(origin).filter(|origin| !ScalarValue::is_null(origin))
                else {
                    return refuse!("date_bin on the GPU needs a literal origin");
                };
                let (origin, value) = (Typed::literal(origin)?, self.lower(value)?);
                return Ok(Typed::new(
                    temporal::date_bin(interval(stride)?, &origin, &value)?,
                    result,
                ));
            }
            ("parse_time" | "try_parse_time", _) => {
                return self.cast(expr, result, name == "try_parse_time");
            }
            _ => {}
        }
        let arguments = self.lower_all(call.args())?;
        let apply = |a: &Typed, operator, b: &Typed| match result.is_decimal() {
            true => arithmetic::decimal(a.clone(), operator, b.clone(), result),
            false => arithmetic::apply(a.clone(), operator, b.clone()),
        };
        let expr = match (name, arguments.as_slice()) {
            ("checked_add", [a, b]) => return apply(a, Operator::Plus, b),
            ("checked_sub", [a, b]) => return apply(a, Operator::Minus, b),
            ("checked_mul", [a, b]) => return apply(a, Operator::Multiply, b),
            ("checked_div", [a, b]) => return apply(a, Operator::Divide, b),
            ("checked_neg", [value]) => return arithmetic::negate(value.clone()),
            (CHECKED_CAST | "lenient_cast", [text])
                if text.data_type.is_string() && !result.is_string() =>
            {
                return parsing::parse(expr, text.clone(), result, name != CHECKED_CAST);
            }
            (CHECKED_CAST | "lenient_cast" | "saturating_cast", [value]) => {
                match (move_ticks(value, result)?, name) {
                    (None, _) => {
                        let is_on_clock = matches!(
                            result,
                            DataType::Date32 | DataType::Time32(_) | DataType::Time64(_)
                        );
                        let offsets = Offsets::of(&value.data_type)?.filter(|_| is_on_clock);
                        let value = offsets.map_or(value.clone(), |own| own.reading(&value.expr));
                        return cast::cast(value, result, name != CHECKED_CAST);
                    }
                    (Some(ticks), CHECKED_CAST) => ticks.within(Range::I64),
                    (Some(ticks), "lenient_cast") => Function::NullOutside(Range::I64).of([ticks]),
                    (Some(ticks), _) => saturate(ticks),
                }
            }
            ("shift_from_utc" | "shift_to_utc", [value, zone])
                if let (DataType::Timestamp(unit, _), Some(zone)) = (result, zone.known_text()) =>
            {
                let [in_zone, on_clock] =
                    [Some(zone.into()), None].map(|own| DataType::Timestamp(*unit, own));
                let (from, to) = if name == "shift_from_utc" {
                    (in_zone, on_clock)
                } else {
                    (on_clock, in_zone)
                };
                let moved = move_ticks(&Typed::new(value.expr.clone(), &from), &to)?;
                moved.map_or_else(|| unknown(name, &arguments), Ok)?.within(Range::I64)
            }
            ("canonical_key", [value]) if value.data_type.is_floating() => {
                Function::Canonical.of([value.expr.clone()])
            }
            ("truncate_time", [unit, value]) if let Some(unit) = unit.known_text() => {
                temporal::date_trunc(unit, value)?
            }
            ("round_float", [value, places]) if let Some(places) = places.known_integer() => {
                maths::float_to_places("round", value, places)
            }
            ("trunc_float", [value, places]) if let Some(places) = places.known_integer() => {
                maths::float_to_places("trunc", value, places)
            }
            ("logarithm", [base, number]) => logarithm(&base.expr, &number.expr),
            _ => return unknown(name, &arguments),
        };
        Ok(Typed::new(expr, result))
    }
}

/// A timestamp's integer in another unit or on another clock. It may pass 64 bits.
fn move_ticks(value: &Typed, to: &DataType) -> Lowered<Option<Expr>> {
    let DataType::Timestamp(new, zone) = to else { return Ok(None) };
    let (ticks, old, old_zone) = match &value.data_type {
        DataType::Timestamp(old, old_zone) => (value.expr.clone(), *old, old_zone.clone()),
        DataType::Date32 if Offsets::of(to)?.is_some() => {
            (times(value.expr.clone(), DAY_SECONDS), TimeUnit::Second, None)
        }
        _ => return Ok(None),
    };
    let changing = Offsets::of(&DataType::Timestamp(old, old_zone.clone().or(zone.clone())))?;
    let (old, new) = (per_second(old), per_second(*new));
    let moved = match (old_zone.as_deref(), zone.as_deref(), changing) {
        (Some(_), Some(_), _) => ticks,
        (Some(_), None, Some(offsets)) => offsets.reading(&ticks).expr,
        (None, _, Some(offsets)) => offsets.instant(ticks, None),
        (old_zone, zone, None) => {
            plus(ticks, (offset_seconds(old_zone)? - offset_seconds(zone)?) * old)
        }
    };
    Ok(Some(if old <= new { times(moved, new / old) } else { floor_divide(moved, old / new) }))
}

fn saturate(ticks: Expr) -> Expr {
    let Range { min, max } = Range::I64;
    let is = |comparison, limit| ticks.clone().compare(comparison, integer(limit));
    let raised = integer(min).when(is(Comparison::Less, min), ticks.clone());
    integer(max).when(is(Comparison::Greater, max), raised).within(Range::I64)
}

/// That of a power of the base is whole.
fn logarithm(base: &Expr, number: &Expr) -> Expr {
    let native = |name, argument: &Expr| Function::Maths(Maths(name)).of([argument.clone()]);
    let ratio = native("log", number) / native("log", base);
    let whole = native("round", &ratio);
    let power = Function::Maths(Maths("pow")).of([base.clone(), whole.clone()]);
    let miss = Function::Abs.of([power / number.clone() - Expr::float64(1.0)]);
    whole.when(miss.compare(Comparison::LessOrEqual, Expr::float64(2.0 * f64::EPSILON)), ratio)
}

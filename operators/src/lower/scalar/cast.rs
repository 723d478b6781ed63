//! Casts, with Arrow's rounding.

use arrow::datatypes::{DataType, TimeUnit};
use pelton_gpu::Range;
use pelton_gpu::ir::{Comparison, Expr, Function, Maths};

use super::calendar::{Clock, DAY_SECONDS, known_days, offset_seconds, plus};
use super::spelling;
use crate::lower::types::{Typed, float, ir_type, limits, per_second, power_of_ten, scale, times};
use crate::lower::{Lowered, refuse};

/// With `lenient`, a value that does not fit gives null instead of an error.
pub(super) fn cast(value: Typed, to: &DataType, lenient: bool) -> Lowered<Typed> {
    let target = ir_type(to)?;
    let expr = match &value.data_type {
        from if from == to || (from.is_string() && to.is_string()) => value.expr,
        DataType::Null => Expr::Null(target),
        _ if to.is_string() => spelling::text_of(value)?,
        from => Cast { from, to, lenient }.apply(value.expr)?,
    };
    Ok(Typed::new(expr, to))
}

struct Cast<'a> {
    from: &'a DataType,
    to: &'a DataType,
    lenient: bool,
}

impl Cast<'_> {
    fn apply(&self, value: Expr) -> Lowered<Expr> {
        use DataType::*;
        const DAY_MILLISECONDS: i128 = DAY_SECONDS * 1000;
        let (from, to) = (self.from, self.to);
        let counts = |data_type: &DataType| data_type.is_integer() || data_type.is_temporal();
        let exact = |data_type: &DataType| data_type.is_integer() || data_type.is_decimal();
        Ok(match (from, to) {
            (Float32 | Float64, Boolean) => value.compare(Comparison::NotEqual, float(0.0, from)),
            (_, Boolean) if from.is_integer() => {
                value.compare(Comparison::NotEqual, Expr::Constant(0))
            }
            (_, Float32 | Float64) if from.is_numeric() || *from == Boolean => self.to_float(value),
            (Timestamp(..) | Duration(_), Float32 | Float64) => self.to_float(value),
            (Float32 | Float64, _) if to.is_integer() => self.fit(value, limits(to)),
            (Float32 | Float64, _) if to.is_decimal() => {
                let scaled =
                    Function::ToFloat64.of([value]) * Expr::float64(10_f64.powi(scale(to)));
                self.fit(Function::Maths(Maths("round")).of([scaled]), limits(to))
            }
            (Boolean, _) if to.is_integer() => value,
            _ if exact(from) && exact(to) => self.rescale(value)?,
            _ if counts(from) && counts(to) && (from.is_integer() || to.is_integer()) => {
                self.fit(value, limits(to))
            }
            (Date32, Date64) => times(value, DAY_MILLISECONDS),
            (Date64, Date32) => self.convert(value, DAY_MILLISECONDS, 1),
            (Date32, Timestamp(unit, zone)) => {
                let local = self.convert(value, 1, DAY_SECONDS * per_second(*unit));
                self.in_zone(local, *unit, zone.as_deref())?
            }
            (Date64, Timestamp(unit, zone)) => {
                self.in_zone(self.convert(value, 1000, per_second(*unit)), *unit, zone.as_deref())?
            }
            (Timestamp(old, old_zone), Timestamp(new, zone)) => {
                let converted = self.convert(value, per_second(*old), per_second(*new));
                self.in_zone(converted, *new, zone.as_deref().filter(|_| old_zone.is_none()))?
            }
            (Timestamp(..), Date32) => Clock::of(from)?.days(value).within(known_days()),
            (Timestamp(unit, _), Date64) => self.convert(value, per_second(*unit), 1000),
            (Timestamp(old, _), Time32(new) | Time64(new)) => {
                let time = Clock::of(from)?.time_of_day(value);
                self.convert(time, per_second(*old), per_second(*new))
            }
            (Time32(old) | Time64(old), Time32(new) | Time64(new))
            | (Duration(old), Duration(new)) => {
                self.convert(value, per_second(*old), per_second(*new))
            }
            _ => return refuse!("the GPU cannot cast {from} to {to}"),
        })
    }

    fn fit(&self, value: Expr, range: Range) -> Expr {
        if self.lenient { Function::NullOutside(range).of([value]) } else { value.within(range) }
    }

    /// The limits come first, so that the product cannot overflow.
    fn multiply(&self, value: Expr, factor: i128) -> Expr {
        let Range { min, max } = limits(self.to);
        times(self.fit(value, Range::new(min / factor, max / factor)), factor)
    }

    /// Changes from `old` to `new` units in the same time, rounding towards zero.
    fn convert(&self, value: Expr, old: i128, new: i128) -> Expr {
        match old <= new {
            true => self.multiply(value, new / old),
            false => self.fit(value / Expr::Constant(old / new), limits(self.to)),
        }
    }

    fn rescale(&self, value: Expr) -> Lowered<Expr> {
        let digits = scale(self.to) - scale(self.from);
        let factor = power_of_ten(digits.abs())?;
        if digits >= 0 {
            return Ok(self.multiply(value, factor));
        }
        let rounds = self.from.is_decimal() && self.to.is_decimal();
        let divide = if rounds { Function::RoundDivide } else { Function::Divide };
        Ok(self.fit(divide.of([value, Expr::Constant(factor)]), limits(self.to)))
    }

    fn to_float(&self, value: Expr) -> Expr {
        let value = match scale(self.from) {
            _ if !self.from.is_decimal() => value,
            0 => Function::ToFloat64.of([value]),
            digits @ 1..=38 => {
                Function::Ratio.of([value, Expr::Constant(10_i128.pow(digits as u32))])
            }
            digits => Function::ToFloat64.of([value]) / Expr::float64(10_f64.powi(digits)),
        };
        match self.to {
            DataType::Float32 => Function::ToFloat32.of([value]),
            _ if self.from.is_decimal() => value,
            _ => Function::ToFloat64.of([value]),
        }
    }

    /// The instant at which a zone's clocks show `local`.
    fn in_zone(&self, local: Expr, unit: TimeUnit, zone: Option<&str>) -> Lowered<Expr> {
        Ok(match offset_seconds(zone)? {
            0 => local,
            seconds => self.fit(plus(local, -seconds * per_second(unit)), Range::I64),
        })
    }
}

//! Exact totals. They have room for any number of values, so only the final one can overflow,
//! whatever the order of addition.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::ArrowNativeTypeOp;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DecimalType, DurationMicrosecondType, DurationMillisecondType, DurationNanosecondType,
    DurationSecondType, Field, FieldRef, Int64Type, TimeUnit, UInt64Type, i256,
};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, internal_err};
use datafusion::logical_expr::{Accumulator, GroupsAccumulator};

use super::grouped_sum::GroupedSum;
use super::sum::{DistinctSum, PlainSum};
use crate::numbers::rounded;

/// With up to this many digits a value, 128 bits hold the total of 10¹⁷ rows.
const NARROW_DIGITS: u8 = 21;

/// An integer that totals are kept in.
pub(super) trait Wide: ArrowNativeTypeOp + Hash + Eq {
    /// The true value of a total that has wrapped, if 256 bits hold it.
    fn with_carry(self, carry: i64) -> Option<i256>;

    fn of(value: i256) -> Option<Self>;

    /// Adds, wrapping. Returns the carry: 1 past the top of the range, -1 past its bottom, else 0.
    #[inline]
    fn add_carrying(&mut self, value: Self) -> i64 {
        let before = *self;
        *self = before.add_wrapping(value);
        i64::from(*self < before) - i64::from(value < Self::ZERO)
    }
}

impl Wide for i128 {
    fn with_carry(self, carry: i64) -> Option<i256> {
        i256::from_parts(0, carry.into()).checked_add(i256::from_i128(self))
    }

    fn of(value: i256) -> Option<Self> {
        value.to_i128()
    }

    #[inline]
    fn add_carrying(&mut self, value: Self) -> i64 {
        let wrapped;
        (*self, wrapped) = self.overflowing_add(value);
        if wrapped { value.signum() as i64 } else { 0 }
    }
}

impl Wide for i256 {
    fn with_carry(self, _: i64) -> Option<i256> {
        None
    }

    fn of(value: i256) -> Option<Self> {
        Some(value)
    }
}

/// The integer that totals of `T` are kept in.
pub(super) type Total<T> = <<T as Addend>::State as ArrowPrimitiveType>::Native;

/// An Arrow type whose values are added exactly.
pub(super) trait Addend: ArrowPrimitiveType<Native: Hash + Eq> + Send + Sync {
    /// The type that partial totals travel in. They use all its bits, whatever its precision.
    type State: ArrowPrimitiveType<Native: Wide> + Send + Sync;

    fn widen(value: Self::Native) -> Total<Self>;

    /// The total as a value of `result`, if it fits.
    fn narrow(total: Total<Self>, result: &DataType) -> Option<Self::Native>;
}

macro_rules! addends {
    ($($type:ty),*) => {$(
        impl Addend for $type {
            type State = Decimal128Type;

            #[inline]
            fn widen(value: Self::Native) -> i128 {
                value.into()
            }

            #[inline]
            fn narrow(total: i128, result: &DataType) -> Option<Self::Native> {
                let fits = digits(result).is_none_or(|(precision, _)| {
                    Decimal128Type::is_valid_decimal_precision(total, precision)
                });
                Self::Native::try_from(total).ok().filter(|_| fits)
            }
        }
    )*};
}
addends!(Int64Type, UInt64Type, Decimal32Type, Decimal64Type, Decimal128Type);
addends!(DurationSecondType, DurationMillisecondType);
addends!(DurationMicrosecondType, DurationNanosecondType);

impl Addend for Decimal256Type {
    type State = Self;

    fn widen(value: i256) -> i256 {
        value
    }

    fn narrow(total: i256, result: &DataType) -> Option<i256> {
        Self::is_valid_decimal_precision(total, digits(result)?.0).then_some(total)
    }
}

/// A decimal type's precision and scale.
#[inline]
fn digits(data_type: &DataType) -> Option<(u8, i8)> {
    match *data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// Evaluates `$make` with `$T` as the [`Addend`] of a data type.
macro_rules! with_addend {
    ($data_type:expr, $T:ident => $make:expr) => {
        with_addend!(@match $data_type, $T, $make,
            DataType::Int64 => Int64Type,
            DataType::UInt64 => UInt64Type,
            DataType::Decimal32(..) => Decimal32Type,
            DataType::Decimal64(..) => Decimal64Type,
            DataType::Decimal128(..) => Decimal128Type,
            DataType::Decimal256(..) => Decimal256Type,
            DataType::Duration(TimeUnit::Second) => DurationSecondType,
            DataType::Duration(TimeUnit::Millisecond) => DurationMillisecondType,
            DataType::Duration(TimeUnit::Microsecond) => DurationMicrosecondType,
            DataType::Duration(TimeUnit::Nanosecond) => DurationNanosecondType)
    };
    (@match $data_type:expr, $T:ident, $make:expr, $($pattern:pat => $type:ty),*) => {
        match $data_type {
            $($pattern => {
                type $T = $type;
                Ok($make)
            })*
            other => internal_err!("values of {other} cannot be added exactly"),
        }
    };
}

/// One call of `sum` or `avg`.
#[derive(Clone, Debug)]
pub(super) struct Summation {
    pub input: DataType,
    pub result: DataType,
    pub mean: bool,
    pub distinct: bool,
}

impl Summation {
    /// Whether a total can pass its integer's range, so that carries must be counted.
    pub fn carries(&self) -> bool {
        digits(&self.input).is_some_and(|(precision, _)| precision > NARROW_DIGITS)
    }

    /// The state is the distinct values, or else the total, then the carry and count if needed.
    pub fn state_fields(&self, name: &str) -> Vec<FieldRef> {
        let field = |part: &str, data_type| {
            Arc::new(Field::new(format!("{name}[{part}]"), data_type, true))
        };
        if self.distinct {
            return vec![field("values", DataType::new_list(self.input.clone(), true))];
        }
        let mut fields = vec![match self.input {
            DataType::Decimal256(..) => field("total", Decimal256Type::DATA_TYPE),
            _ => field("total", Decimal128Type::DATA_TYPE),
        }];
        fields.extend(self.carries().then(|| field("carry", DataType::Int64)));
        fields.extend(self.mean.then(|| field("count", DataType::Int64)));
        fields
    }

    pub fn accumulator(self) -> Result<Box<dyn Accumulator>> {
        with_addend!(self.input.clone(), T => match self.distinct {
            true => Box::new(DistinctSum::<T>::new(self)) as Box<dyn Accumulator>,
            false => Box::new(PlainSum::<T>::new(self)),
        })
    }

    pub fn groups_accumulator(self) -> Result<Box<dyn GroupsAccumulator>> {
        with_addend!(self.input.clone(), T => Box::new(GroupedSum::<T>::new(self)) as _)
    }

    /// The sum or the average, given the total, its carry and the count of its values.
    pub fn finish<T: Addend>(&self, total: Total<T>, carry: i64, count: i64) -> Result<T::Native> {
        let value = match carry {
            0 if self.mean => self.divide(total, count),
            0 => Some(total),
            _ if self.mean => {
                total.with_carry(carry).and_then(|own| Wide::of(self.divide(own, count)?))
            }
            _ => None,
        };
        value.and_then(|value| T::narrow(value, &self.result)).ok_or_else(|| self.overflow())
    }

    /// Divides a total by its count, to the nearest value at the result's scale.
    fn divide<W: Wide>(&self, total: W, count: i64) -> Option<W> {
        let scale = |data_type| digits(data_type).map_or(0, |(_, scale)| i32::from(scale));
        let extra_digits = u32::try_from(scale(&self.result) - scale(&self.input)).ok()?;
        let (factor, count) = (W::usize_as(10).pow_wrapping(extra_digits), W::usize_as(count as _));
        let whole = total.div_wrapping(count).mul_checked(factor).ok()?;
        let fraction = rounded::divide(total.mod_wrapping(count).mul_wrapping(factor), count);
        whole.add_checked(fraction.ok()?).ok()
    }

    fn overflow(&self) -> DataFusionError {
        exec_datafusion_err!(
            "overflow: {} does not fit in {}. Cast its argument to a wider type",
            if self.mean { "an average" } else { "a sum" },
            self.result
        )
    }
}

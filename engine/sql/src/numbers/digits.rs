//! The digits of an exact number's type.

use arrow::datatypes::{
    DECIMAL32_MAX_PRECISION, DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION,
    DECIMAL256_MAX_PRECISION, DataType,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

/// The digits of the widest decimal that files, Spark and the GPU all have.
pub(super) const MOST_DIGITS: i32 = DECIMAL128_MAX_PRECISION as i32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    /// Those before the point.
    pub whole: i32,
    /// Those after it.
    pub places: i32,
}

impl Digits {
    /// An integer has those of the decimal that DataFusion makes of it.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (all, places) = match *data_type {
            Decimal32(all, places)
            | Decimal64(all, places)
            | Decimal128(all, places)
            | Decimal256(all, places) => (all, places),
            Int8 | UInt8 => (3, 0),
            Int16 | UInt16 => (5, 0),
            Int32 | UInt32 => (10, 0),
            Int64 | UInt64 => (20, 0),
            _ => return None,
        };
        Some(Self { whole: i32::from(all) - i32::from(places), places: places.into() })
    }

    /// An integer literal has only the digits that it is written with.
    pub(super) fn of_operand(operand: &Expr, data_type: &DataType) -> Option<Self> {
        match operand.as_literal() {
            Some(ScalarValue::Int64(Some(value))) => {
                let whole = value.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
                Some(Self { whole: whole as i32, places: 0 })
            }
            _ => Self::of(data_type),
        }
    }

    /// The most that a decimal of this width can have.
    pub(super) fn most_in(decimal: &DataType) -> i32 {
        i32::from(match decimal {
            DataType::Decimal32(..) => DECIMAL32_MAX_PRECISION,
            DataType::Decimal64(..) => DECIMAL64_MAX_PRECISION,
            DataType::Decimal128(..) => DECIMAL128_MAX_PRECISION,
            _ => DECIMAL256_MAX_PRECISION,
        })
    }

    pub fn all(self) -> i32 {
        self.whole + self.places
    }

    /// The decimal with these places, and as many of the other digits as it has room for.
    pub(super) fn decimal(self) -> DataType {
        DataType::Decimal128(self.all().clamp(1, MOST_DIGITS) as u8, self.places as i8)
    }
}

//! How SQL's types and values look in the IR.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use pelton_gpu::Range;
use pelton_gpu::ir::{Expr, Literal, Type};

use super::{Lowered, Refusal, refuse};
use crate::transfer::{device_type_supported, literal};

/// An IR expression with the SQL type that gives it its meaning.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub expr: Expr,
    /// Never a dictionary.
    pub data_type: DataType,
    /// The value stands for its text, which is written when it leaves the device.
    pub as_text: bool,
}

impl Typed {
    pub fn new(expr: Expr, data_type: &DataType) -> Self {
        Self { expr, data_type: plain(data_type).clone(), as_text: false }
    }

    /// The same value, found in a column.
    pub fn at(&self, column: usize) -> Self {
        Self { expr: Expr::Column(column), ..self.clone() }
    }

    /// Whether the same bits mean the same in both.
    pub fn is_like(&self, other: &Self) -> bool {
        self.as_text == other.as_text
            && (self.data_type == other.data_type
                || (self.data_type.is_string() && other.data_type.is_string()))
    }

    pub fn literal(value: &ScalarValue) -> Lowered<Self> {
        let data_type = value.data_type();
        let null = Expr::Null(ir_type(&data_type)?);
        Ok(Self::new(literal(value).map_err(Refusal)?.map_or(null, Expr::Literal), &data_type))
    }

    /// The integer, if the query's text gives it.
    pub fn known_integer(&self) -> Option<i128> {
        match self.expr {
            Expr::Literal(Literal::Int(value)) => Some(value),
            _ => None,
        }
    }

    /// The string, if the query's text gives it.
    pub fn known_text(&self) -> Option<&str> {
        match &self.expr {
            Expr::Literal(Literal::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// The expression, for a place where it meets values of `data_type`.
    pub fn matching(self, data_type: &DataType) -> Lowered<Expr> {
        let (own, wanted) = (&self.data_type, plain(data_type));
        let alike = match (own, wanted) {
            (DataType::Null, _) => return Ok(Expr::Null(ir_type(wanted)?)),
            (DataType::Timestamp(a, _), DataType::Timestamp(b, _)) => a == b,
            _ if own.is_decimal() && wanted.is_decimal() => scale(own) == scale(wanted),
            _ => own == wanted || (own.is_string() && wanted.is_string()),
        };
        if alike { Ok(self.expr) } else { refuse!("{own} is mixed with {wanted}") }
    }
}

/// The type that values which meet have in common, and their expressions.
pub(super) fn unify(values: Vec<Typed>) -> Lowered<(DataType, Vec<Expr>)> {
    let mut types = values.iter().map(|value| &value.data_type);
    let common = types.find(|data_type| !data_type.is_null()).cloned().unwrap_or(DataType::Null);
    let exprs = values.into_iter().map(|value| value.matching(&common)).collect::<Lowered<_>>()?;
    Ok((common, exprs))
}

/// The type without its dictionary encoding.
pub(super) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

pub(super) fn ir_type(data_type: &DataType) -> Lowered<Type> {
    match plain(data_type) {
        _ if !device_type_supported(data_type) => refuse!("the GPU has no type for {data_type}"),
        DataType::Float32 => Ok(Type::Float32),
        DataType::Float64 => Ok(Type::Float64),
        text if text.is_string() => Ok(Type::Text),
        _ => Ok(Type::Int),
    }
}

/// The integers that a type which is neither float nor text can hold.
pub(super) fn limits(data_type: &DataType) -> Range {
    use DataType::*;
    match *data_type {
        Boolean => Range::BOOLEAN,
        Decimal32(digits, _) | Decimal64(digits, _) | Decimal128(digits, _) => {
            let largest = 10_i128.saturating_pow(digits.into()) - 1;
            Range::new(-largest, largest)
        }
        _ => {
            let bits = 8 * data_type.primitive_width().unwrap_or(8).min(8);
            match data_type.is_unsigned_integer() {
                true => Range::new(0, (1 << bits) - 1),
                false => Range::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            }
        }
    }
}

/// A decimal's digits after the point. Other types have none.
pub(super) fn scale(data_type: &DataType) -> i32 {
    use DataType::{Decimal32, Decimal64, Decimal128};
    match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => scale.into(),
        _ => 0,
    }
}

pub(super) fn per_second(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

pub(super) fn power_of_ten(digits: i32) -> Lowered<i128> {
    match u32::try_from(digits).ok().and_then(|digits| 10_i128.checked_pow(digits)) {
        Some(power) => Ok(power),
        None => refuse!("a decimal's point would move by {digits} digits"),
    }
}

/// An integer from the query's text.
pub(super) fn integer(value: i128) -> Expr {
    Expr::Literal(Literal::Int(value))
}

/// `value * factor`, worked out here where that is possible.
pub(super) fn times(value: Expr, factor: i128) -> Expr {
    match value {
        _ if factor == 1 => value,
        Expr::Literal(Literal::Int(known)) if known.checked_mul(factor).is_some() => {
            integer(known * factor)
        }
        _ => value * Expr::Constant(factor),
    }
}

/// A float of the given type.
pub(super) fn float(value: f64, data_type: &DataType) -> Expr {
    match data_type {
        DataType::Float32 => Expr::Literal(Literal::Float32((value as f32).to_bits())),
        _ => Expr::float64(value),
    }
}

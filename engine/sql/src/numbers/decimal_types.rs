//! The types of decimal arithmetic.
//!
//! A result that would need more than 38 digits gives up places, and is rounded. Spark's dialect keeps
//! six places for sure. Pelton's keeps more, and gives every quotient 18.

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::DFSchema;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast};
use pelton_base::options::is_spark_dialect;

use super::arithmetic::{Operation, type_of};
use super::digits::{Digits, MOST_DIGITS};

const SPARKS_PLACES: i32 = 6;
/// Leaves room for the 20 digits of any integer.
const FULL_PLACES: i32 = 18;
/// The places that a wide product or average keeps.
pub(super) const KEPT_PLACES: i32 = 12;

/// Plans an operator on decimals, unless DataFusion gives it the right type.
pub fn plan_operator(
    operands: [&Expr; 2],
    operator: Operator,
    types: [&DataType; 2],
    options: &ConfigOptions,
) -> Option<Expr> {
    if operator == Operator::Divide && types.contains(&&DataType::UInt64) {
        let [left, right] = operands.map(Expr::clone);
        // DataFusion makes decimals of an unsigned integer and a signed one, and keeps the fraction.
        if types.iter().any(|own| own.is_signed_integer()) {
            let multiple = left.clone() - left % right.clone();
            return Some(cast(multiple / right, Digits::of(&DataType::UInt64)?.decimal()));
        }
    }
    let is_wide = |own: &&DataType| matches!(own, DataType::Decimal256(..));
    if !types.iter().any(|own| own.is_decimal()) || types.iter().any(is_wide) {
        return None;
    }
    let is_spark = is_spark_dialect(options);
    let [a, b] = [0, 1].map(|side| Digits::of_operand(operands[side], types[side]));
    let (a, b) = a.zip(b).filter(|(a, b)| a.places >= 0 && b.places >= 0)?;
    let operation = Operation::of(operator)?;
    let exact = match operation {
        Operation::Divide if is_spark => {
            Digits { whole: a.whole + b.places, places: SPARKS_PLACES.max(a.places + b.all() + 1) }
        }
        Operation::Divide => {
            Digits { whole: a.whole + b.places, places: FULL_PLACES.max(a.places) }
        }
        Operation::Multiply => Digits { whole: a.whole + b.whole + 1, places: a.places + b.places },
        _ => Digits { whole: a.whole.max(b.whole) + 1, places: a.places.max(b.places) },
    };
    let (least, most) = match operation {
        _ if is_spark => (SPARKS_PLACES, MOST_DIGITS),
        Operation::Multiply => (KEPT_PLACES, FULL_PLACES.max(a.places).max(b.places)),
        _ => (FULL_PLACES, MOST_DIGITS),
    };
    let places = match exact.all() <= MOST_DIGITS {
        true => exact.places,
        false => (MOST_DIGITS - exact.whole).clamp(least, most).min(exact.places),
    };
    let is_exact = places == exact.places && operation != Operation::Divide;
    let is_narrow =
        |own: &&DataType| matches!(own, DataType::Decimal32(..) | DataType::Decimal64(..));
    if is_exact && !is_spark && !types.iter().any(is_narrow) {
        return None;
    }
    let [left, right] = [(0, a), (1, b)].map(|(side, digits)| match types[side] {
        DataType::Decimal128(..) => operands[side].clone(),
        _ => cast(operands[side].clone(), digits.decimal()),
    });
    if is_exact {
        return Some(binary_expr(left, operator, right));
    }
    let whole = if exact.all() <= MOST_DIGITS { exact.whole } else { MOST_DIGITS - places };
    Some(operation.call(vec![left, right], Digits { whole, places }.decimal()))
}

/// Casts decimals to 256 bits for a comparison, where one has so many places that the everyday
/// values of another would overflow with them. Says whether it did.
pub fn widen_compared(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let digits = operands.iter().map(|own| Digits::of_operand(own, &type_of(own, schema).ok()?));
    let widest = |a: Digits, b: Digits| Digits {
        whole: a.whole.max(b.whole),
        places: a.places.max(b.places),
    };
    let common = digits.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().reduce(widest));
    let Some(common) = common.filter(|own| own.places > FULL_PLACES && own.all() > MOST_DIGITS)
    else {
        return false;
    };
    let wide = DataType::Decimal256(DECIMAL256_MAX_PRECISION, common.places as i8);
    operands.into_iter().fold(false, |any, operand| {
        let is_narrow = type_of(operand, schema).is_ok_and(|own| own != wide);
        if is_narrow {
            *operand = cast(std::mem::take(operand), wide.clone());
        }
        any || is_narrow
    })
}

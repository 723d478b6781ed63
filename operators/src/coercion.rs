//! Which arguments a user's function takes.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};

/// Whether a cast could lose the digits after the point.
pub fn drops_fraction(from: &DataType, to: &DataType) -> bool {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    let has_scale = matches!(
        from,
        Decimal32(_, 1..) | Decimal64(_, 1..) | Decimal128(_, 1..) | Decimal256(_, 1..)
    );
    (from.is_floating() || has_scale) && to.is_integer()
}

/// The types of a user's function's parameters, if arguments of the `given` ones can be passed.
pub fn coerce(name: &str, given: &[DataType], wanted: &[DataType]) -> Result<Vec<DataType>> {
    fn fits(from: &DataType, to: &DataType) -> bool {
        match from {
            DataType::Dictionary(_, values) => fits(values, to),
            _ if from.is_numeric() && to.is_numeric() => !drops_fraction(from, to),
            _ => from == to || from.is_null() || (from.is_string() && to.is_string()),
        }
    }
    if given.len() == wanted.len() && given.iter().zip(wanted).all(|(from, to)| fits(from, to)) {
        return Ok(wanted.to_vec());
    }
    let list =
        |types: &[DataType]| Vec::from_iter(types.iter().map(ToString::to_string)).join(", ");
    plan_err!("{name} takes ({}), not ({})", list(wanted), list(given))
}

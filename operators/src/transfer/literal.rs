//! One of Arrow's values as one of the device's.

use datafusion::common::ScalarValue;
use pelton_gpu::ir::Literal;

/// `None` for a null. The error says that the device has no such type.
pub(crate) fn literal(value: &ScalarValue) -> Result<Option<Literal>, String> {
    use ScalarValue::*;
    fn int(value: Option<impl Into<i128>>) -> Option<Literal> {
        value.map(|value| Literal::Int(value.into()))
    }
    Ok(match *value {
        Null => None,
        Boolean(value) => int(value),
        Int8(value) => int(value),
        Int16(value) => int(value),
        UInt8(value) => int(value),
        UInt16(value) => int(value),
        UInt32(value) => int(value),
        UInt64(value) => int(value),
        Decimal128(value, ..) => int(value),
        Int32(value)
        | Date32(value)
        | Time32Second(value)
        | Time32Millisecond(value)
        | Decimal32(value, ..) => int(value),
        Int64(value)
        | Date64(value)
        | Decimal64(value, ..)
        | Time64Microsecond(value)
        | Time64Nanosecond(value)
        | TimestampSecond(value, _)
        | TimestampMillisecond(value, _)
        | TimestampMicrosecond(value, _)
        | TimestampNanosecond(value, _)
        | DurationSecond(value)
        | DurationMillisecond(value)
        | DurationMicrosecond(value)
        | DurationNanosecond(value) => int(value),
        Float32(value) => value.map(|value| Literal::Float32(value.to_bits())),
        Float64(value) => value.map(|value| Literal::Float64(value.to_bits())),
        Utf8(ref text) | LargeUtf8(ref text) | Utf8View(ref text) => {
            text.as_deref().map(|text| Literal::Text(text.into()))
        }
        Dictionary(_, ref value) => literal(value)?,
        _ => return Err(format!("the GPU has no type for {}", value.data_type())),
    })
}

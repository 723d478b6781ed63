//! How a row's partition follows from its values. Iceberg's specification defines the transforms.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, StringArray, new_null_array};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::conform::strict_cast;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionField {
    pub name: String,
    pub column: usize,
    pub transform: Transform,
}

impl PartitionField {
    pub fn is_column(&self, column: usize) -> bool {
        self.column == column && self.transform == Transform::Identity
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// Another transform, or any of a field that is not a column of the table.
    Unknown,
}

impl Transform {
    pub fn result_type(self, source: &DataType) -> DataType {
        match self {
            Self::Identity | Self::Truncate(_) | Self::Void => source.clone(),
            Self::Day => DataType::Date32,
            _ => DataType::Int32,
        }
    }

    pub(crate) fn apply(self, values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let source = values.data_type();
        let longs = || {
            Ok::<_, ArrowError>(
                strict_cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone(),
            )
        };
        let per_hour = match source {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 3_600_000_000_000,
            _ => 3_600_000_000,
        };
        let counted = |per_unit: i64| {
            let units = longs()?.unary::<_, Int32Type>(|ticks| ticks.div_euclid(per_unit) as i32);
            Ok::<ArrayRef, ArrowError>(Arc::new(units))
        };
        let since_1970 = |part| {
            let parts = date_part(&Self::Day.apply(values)?, part)?;
            Ok::<_, ArrowError>(parts.as_primitive::<Int32Type>().clone())
        };
        Ok(match (self, source) {
            (Self::Identity, _) | (Self::Day, DataType::Date32) => Arc::clone(values),
            (Self::Void, _) => new_null_array(source, values.len()),
            (Self::Hour, DataType::Timestamp(..)) => counted(per_hour)?,
            (Self::Day, DataType::Timestamp(..)) => {
                strict_cast(&counted(24 * per_hour)?, &DataType::Date32)?
            }
            (Self::Year, _) => {
                Arc::new(since_1970(DatePart::Year)?.unary::<_, Int32Type>(|year| year - 1970))
            }
            (Self::Month, _) => {
                let (years, months) = (since_1970(DatePart::Year)?, since_1970(DatePart::Month)?);
                let count = |year: i32, month: i32| 12 * (year - 1970) + month - 1;
                Arc::new(arrow::compute::binary::<_, _, _, Int32Type>(&years, &months, count)?)
            }
            (Self::Truncate(width @ 1..), DataType::Int32 | DataType::Int64) => {
                let floor = |value: i64| value.wrapping_sub(value.rem_euclid(width.into()));
                strict_cast(&(Arc::new(longs()?.unary::<_, Int64Type>(floor)) as ArrayRef), source)?
            }
            (Self::Truncate(width @ 1..), DataType::Decimal128(..)) => {
                let floor = |value: i128| value - value.rem_euclid(width.into());
                let floors =
                    values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(floor);
                Arc::new(floors.with_data_type(source.clone()))
            }
            (Self::Truncate(width), DataType::Utf8View) => {
                let starts = values.as_string_view().iter().map(|text| {
                    let end = text?.char_indices().nth(width as usize);
                    Some(&text?[..end.map_or(text?.len(), |(at, _)| at)])
                });
                strict_cast(&(Arc::new(StringArray::from_iter(starts)) as ArrayRef), source)?
            }
            (Self::Bucket(count @ 1..), _) => {
                let bucket = |mut bytes: &[u8]| {
                    let hash = murmur3::murmur3_32(&mut bytes, 0).expect("a slice can be read");
                    ((hash & i32::MAX as u32) % count) as i32
                };
                Arc::new(match source {
                    DataType::Decimal128(..) => (values.as_primitive::<Decimal128Type>())
                        .unary::<_, Int32Type>(|digits| bucket(&shortest_bytes(digits))),
                    DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                        longs()?.unary(|ticks| bucket(&ticks.div_euclid(1000).to_le_bytes()))
                    }
                    _ if source.is_integer() || source.is_temporal() => {
                        longs()?.unary(|value| bucket(&value.to_le_bytes()))
                    }
                    _ => {
                        let bytes = strict_cast(values, &DataType::Binary)?;
                        Int32Array::from_iter(
                            bytes.as_binary::<i32>().iter().map(|own| own.map(bucket)),
                        )
                    }
                })
            }
            _ => {
                return Err(ArrowError::NotYetImplemented(format!(
                    "partitioning {source} by {self}"
                )));
            }
        })
    }
}

/// In two's complement, most significant first.
fn shortest_bytes(value: i128) -> Vec<u8> {
    let spare_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() } - 1;
    value.to_be_bytes()[spare_bits as usize / 8..].to_vec()
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use datafusion::common::ScalarValue;

    use super::*;

    fn applied(transform: Transform, text: &str, data_type: DataType) -> String {
        let value = ScalarValue::try_from_string(text.into(), &data_type).unwrap();
        let result = transform.apply(&value.to_array().unwrap()).unwrap();
        assert_eq!(*result.data_type(), transform.result_type(&data_type));
        arrow::util::display::array_value_to_string(&result, 0).unwrap()
    }

    #[test]
    fn buckets_follow_the_hashes_of_the_specification() {
        let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
        for (text, data_type, hash) in [
            ("34", DataType::Int32, 2017239379),
            ("14.20", DataType::Decimal128(9, 2), -500754589),
            ("2017-11-16", DataType::Date32, -653330422),
            ("2017-11-16T22:31:08", micros, -2047944441),
            ("iceberg", DataType::Utf8View, 1210000089),
        ] {
            let bucket = (hash & i32::MAX) % 1000;
            assert_eq!(applied(Transform::Bucket(1000), text, data_type), bucket.to_string());
        }
    }

    #[test]
    fn times_and_numbers_are_rounded_down_also_below_zero() {
        let time = |transform| {
            applied(
                transform,
                "1969-12-31T23:59:59",
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            )
        };
        let all = [Transform::Year, Transform::Month, Transform::Day, Transform::Hour].map(time);
        assert_eq!(all, ["-1", "-1", "1969-12-31", "-1"]);
        assert_eq!(applied(Transform::Truncate(10), "-1", DataType::Int32), "-10");
        assert_eq!(applied(Transform::Truncate(50), "10.65", DataType::Decimal128(9, 2)), "10.50");
        assert_eq!(applied(Transform::Truncate(2), "éèe", DataType::Utf8View), "éè");
    }
}

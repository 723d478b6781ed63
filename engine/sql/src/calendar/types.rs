//! The types that SQL's names for timestamps stand for.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::config::ConfigOptions;
use datafusion::sql::sqlparser::ast::{DataType as Named, TimezoneInfo};
use pelton_base::options::session_zone;

/// Pelton's `TIMESTAMP`. Microseconds reach any year, and nanoseconds only 1677 to 2262.
pub const CLOCK_READING: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// `TIMESTAMPTZ`, which is also Spark's `TIMESTAMP`.
pub fn instant(options: &ConfigOptions) -> DataType {
    zoned(TimeUnit::Microsecond, options)
}

/// Where the session has no zone, DataFusion's would be no instant, and be written as a local time.
pub fn zoned(unit: TimeUnit, options: &ConfigOptions) -> DataType {
    DataType::Timestamp(unit, Some(session_zone(options).into()))
}

pub fn named_type(named: &Named, is_spark: bool, options: &ConfigOptions) -> Option<DataType> {
    Some(match named {
        Named::Timestamp(_, TimezoneInfo::None) if is_spark => instant(options),
        Named::TimestampNtz(None)
        | Named::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            CLOCK_READING
        }
        Named::Timestamp(digits, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => match digits {
            Some(0) => zoned(TimeUnit::Second, options),
            Some(3) => zoned(TimeUnit::Millisecond, options),
            None | Some(6) => instant(options),
            Some(9) => zoned(TimeUnit::Nanosecond, options),
            Some(_) => return None,
        },
        _ => return None,
    })
}

/// The type of a dictionary's values, or else the type itself.
pub fn plain(data_type: DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => *values,
        other => other,
    }
}

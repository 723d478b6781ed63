//! The types that SQL's names for timestamps stand for.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::config::ConfigOptions;
use datafusion::sql::sqlparser::ast::{DataType as Named, TimezoneInfo};

/// Spark's `TIMESTAMP`.
pub(crate) fn instant(options: &ConfigOptions) -> DataType {
    zoned(TimeUnit::Microsecond, options)
}

/// Where the session has no zone, DataFusion's would be no instant, and be written as a local time.
fn zoned(unit: TimeUnit, options: &ConfigOptions) -> DataType {
    DataType::Timestamp(
        unit,
        Some(options.execution.time_zone.as_deref().unwrap_or("+00:00").into()),
    )
}

pub(crate) fn named_type(
    named: &Named,
    is_spark: bool,
    options: &ConfigOptions,
) -> Option<DataType> {
    Some(match named {
        Named::TimestampNtz(None) => DataType::Timestamp(TimeUnit::Microsecond, None),
        Named::Timestamp(_, TimezoneInfo::None) if is_spark => instant(options),
        Named::Timestamp(digits, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => match digits {
            Some(0) => zoned(TimeUnit::Second, options),
            Some(3) => zoned(TimeUnit::Millisecond, options),
            Some(6) => instant(options),
            None | Some(9) => zoned(TimeUnit::Nanosecond, options),
            Some(_) => return None,
        },
        _ => return None,
    })
}

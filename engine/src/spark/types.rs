//! Spark's names for types, and timestamps with a zone.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{DataType as Named, ExactNumberInfo, TimezoneInfo};

use super::is_dialect;

/// Spark's `TIMESTAMP`.
pub(super) fn instant(options: &ConfigOptions) -> DataType {
    zoned(TimeUnit::Microsecond, options)
}

/// Where the session has no zone, DataFusion's would be no instant, and be written as a local time.
fn zoned(unit: TimeUnit, options: &ConfigOptions) -> DataType {
    DataType::Timestamp(
        unit,
        Some(options.execution.time_zone.as_deref().unwrap_or("+00:00").into()),
    )
}

#[derive(Debug)]
pub(crate) struct Types(pub Arc<ConfigOptions>);

impl TypePlanner for Types {
    fn plan_type_field(&self, named: &Named) -> Result<Option<FieldRef>> {
        let is_spark = is_dialect(&self.0);
        let data_type = match named {
            Named::Binary(None) => DataType::Binary,
            Named::TimestampNtz(None) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Named::Timestamp(_, TimezoneInfo::None) if is_spark => instant(&self.0),
            Named::Timestamp(digits, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => match digits
            {
                Some(0) => zoned(TimeUnit::Second, &self.0),
                Some(3) => zoned(TimeUnit::Millisecond, &self.0),
                Some(6) => instant(&self.0),
                None | Some(9) => zoned(TimeUnit::Nanosecond, &self.0),
                Some(_) => return Ok(None),
            },
            Named::Decimal(ExactNumberInfo::None) if is_spark => DataType::Decimal128(10, 0),
            Named::Custom(name, sizes) if sizes.is_empty() => {
                match name.to_string().to_lowercase().as_str() {
                    "byte" => DataType::Int8,
                    "short" => DataType::Int16,
                    "long" => DataType::Int64,
                    "timestamp_ltz" => instant(&self.0),
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", data_type, true).into()))
    }
}

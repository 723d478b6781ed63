//! Spark's names for types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{CharacterLength, DataType as Named, ExactNumberInfo};
use pelton_base::options::is_spark_dialect;

use super::characters;
use crate::calendar::types::{instant, named_type};

#[derive(Debug)]
pub struct Types(pub Arc<ConfigOptions>);

impl TypePlanner for Types {
    fn plan_type_field(&self, named: &Named) -> Result<Option<FieldRef>> {
        let is_spark = is_spark_dialect(&self.0);
        let data_type = match named {
            Named::Binary(None) => DataType::Binary,
            _ if let Some(time) = named_type(named, is_spark, &self.0) => time,
            _ if let Some(float) = crate::numbers::float_type(named) => float,
            Named::Decimal(ExactNumberInfo::None) if is_spark => DataType::Decimal128(10, 0),
            Named::Char(Some(CharacterLength::IntegerLength { length, .. }))
            | Named::Character(Some(CharacterLength::IntegerLength { length, .. }))
                if is_spark =>
            {
                return Ok(Some(characters::field(*length).into()));
            }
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

//! Spark's names for types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::planner::{ContextProvider, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{
    CharacterLength, ColumnDef, DataType as Named, ExactNumberInfo, Ident, StructField,
    TimezoneInfo,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use pelton_base::options::is_spark_dialect;

use super::characters;
use super::lambdas::map_type;
use crate::calendar::intervals::INTERVAL;
use crate::calendar::types::{instant, named_type};
use crate::statements::syntax::respell;

#[derive(Debug)]
pub struct Types(pub Arc<ConfigOptions>);

impl TypePlanner for Types {
    fn plan_type_field(&self, named: &Named) -> Result<Option<FieldRef>> {
        let is_spark = is_spark_dialect(&self.0);
        let data_type = match named {
            Named::Binary(None) => DataType::Binary,
            Named::Map(key, value) => map_type(self.whole(key)?, self.whole(value)?),
            Named::Struct(fields, _)
                if is_spark && fields.iter().all(|own| own.field_name.is_some()) =>
            {
                let field = |own: &StructField| {
                    let name = own.field_name.as_ref().map_or("", |name| &name.value);
                    Ok(Field::new(name, self.whole(&own.field_type)?, true))
                };
                DataType::Struct(fields.iter().map(field).collect::<Result<_>>()?)
            }
            Named::Interval { .. } if is_spark => INTERVAL,
            Named::Time(_, TimezoneInfo::None) if is_spark => {
                DataType::Time64(arrow::datatypes::TimeUnit::Microsecond)
            }
            Named::Varchar(_) | Named::String(None) if is_spark => DataType::Utf8View,
            Named::Dec(ExactNumberInfo::None) | Named::Numeric(ExactNumberInfo::None)
                if is_spark =>
            {
                DataType::Decimal128(10, 0)
            }
            Named::Dec(digits) => self.whole(&Named::Decimal(*digits))?,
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

impl Types {
    /// Any type, also one that only DataFusion knows by its name.
    fn whole(&self, named: &Named) -> Result<DataType> {
        let column =
            ColumnDef { name: Ident::new(""), data_type: named.clone(), options: Vec::new() };
        Ok(SqlToRel::new(self).build_schema(vec![column])?.field(0).data_type().clone())
    }
}

/// The type that a schema in text stands for: a type's name, or columns as in `CREATE TABLE`.
pub(super) fn of_schema(text: &str, options: &ConfigOptions) -> Result<DataType> {
    let read = |text: &str| {
        let tokens = Tokenizer::new(&super::SparkSyntax, text).tokenize_with_location().ok()?;
        crate::statements::check_tokens(&tokens)
            .ok()
            .filter(|()| text.matches('<').count() < 1000)?;
        let mut parser = Parser::new(&super::SparkSyntax)
            .with_tokens_with_locations(respell(tokens, &super::SparkSyntax, true).ok()?);
        parser.parse_data_type().ok().filter(|_| parser.peek_token() == Token::EOF)
    };
    let named = read(text).or_else(|| read(&format!("STRUCT<{text} >")));
    let mut options = options.clone();
    options.set("sql.dialect", "spark")?;
    Types(options.into()).whole(
        &named.ok_or_else(|| {
            plan_datafusion_err!("'{text}' is no schema, such as 'a INT, b STRING'")
        })?,
    )
}

/// DataFusion converts types only for a planner, which needs no tables or functions for that.
impl ContextProvider for Types {
    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Self(Arc::clone(&self.0))))
    }

    fn options(&self) -> &ConfigOptions {
        &self.0
    }

    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("there is no table '{name}'")
    }

    fn get_function_meta(&self, _: &str) -> Option<Arc<ScalarUDF>> {
        None
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What `typeof` gives.
pub(super) fn name_of(kind: &DataType) -> String {
    let inner = |field: &FieldRef| name_of(field.data_type());
    match kind {
        DataType::Null => "void".into(),
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 => "smallint".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Date32 => "date".into(),
        DataType::Time64(_) => "time(6)".into(),
        DataType::Timestamp(_, None) => "timestamp_ntz".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::Duration(arrow::datatypes::TimeUnit::Second) => "interval day".into(),
        DataType::Duration(_) => "interval day to second".into(),
        DataType::Interval(_) => "interval".into(),
        DataType::Decimal128(digits, places) => format!("decimal({digits},{places})"),
        DataType::Dictionary(_, values) => name_of(values),
        DataType::List(item) | DataType::LargeList(item) => format!("array<{}>", inner(item)),
        DataType::Struct(fields) => format!(
            "struct<{}>",
            Vec::from_iter(fields.iter().map(|own| format!("{}:{}", own.name(), inner(own))))
                .join(",")
        ),
        DataType::Map(entry, _) if let DataType::Struct(parts) = entry.data_type() => {
            format!("map<{},{}>", inner(&parts[0]), inner(&parts[1]))
        }
        _ if kind.is_string() => "string".into(),
        _ if kind.is_binary() => "binary".into(),
        other => other.to_string().to_lowercase(),
    }
}

//! Makes each field of a null struct null.
//!
//! Arrow lets any value lie beneath a null struct, and Parquet's required fields are read as zeros
//! there. DataFusion takes a field as it lies, so rows are put right where they enter the engine.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use pelton_base::columns::{holds_structs, spread_nulls};

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(SpreadNulls(Signature::any(1, Volatility::Immutable)).into()));

/// The same field, in which all that lies within a struct that can be null can be null too.
pub(super) fn loosen(field: &FieldRef) -> FieldRef {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    let data_type = match field.data_type() {
        Struct(fields) => Struct(
            fields
                .iter()
                .map(|own| {
                    let is_nullable = own.is_nullable() || field.is_nullable();
                    loosen(&own.as_ref().clone().with_nullable(is_nullable).into())
                })
                .collect(),
        ),
        List(item) => List(loosen(item)),
        LargeList(item) => LargeList(loosen(item)),
        FixedSizeList(item, length) => FixedSizeList(loosen(item), *length),
        Map(pair, is_sorted) => Map(loosen(pair), *is_sorted),
        _ => return Arc::clone(field),
    };
    field.as_ref().clone().with_data_type(data_type).into()
}

/// Applies [`spread_nulls`] to the columns of a scan.
pub(super) fn spread_after(
    scan: Arc<dyn ExecutionPlan>,
    options: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = scan.schema();
    if !schema.fields().iter().any(|field| holds_structs(field.data_type())) {
        return Ok(scan);
    }
    let (mut columns, options) = (Vec::new(), Arc::new(options.clone()));
    for (at, field) in schema.fields().iter().enumerate() {
        let mut column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), at));
        if holds_structs(field.data_type()) {
            let (function, options) = (Arc::clone(&FUNCTION), Arc::clone(&options));
            column =
                Arc::new(ScalarFunctionExpr::try_new(function, vec![column], &schema, options)?);
        }
        columns.push((column, field.name().clone()));
    }
    Ok(Arc::new(ProjectionExec::try_new(columns, scan)?))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SpreadNulls(Signature);

impl ScalarUDFImpl for SpreadNulls {
    fn name(&self) -> &str {
        "spread_nulls"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(spread_nulls(&call.args[0].to_array(call.number_rows)?)?.into())
    }
}

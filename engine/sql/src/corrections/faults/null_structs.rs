//! Makes the fields of a computed null struct null.
//!
//! `CASE` and `nullif` mark a struct as null and leave its fields as they were, and DataFusion reads
//! a field without looking at that mark.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};
use pelton_base::columns::spread_nulls;

use crate::intrinsic::Intrinsic;

pub(in crate::corrections) static NULL_FIELDS: Intrinsic =
    Intrinsic::new("null_fields", null_fields);

fn null_fields(arguments: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    Ok(spread_nulls(&arguments[0])?)
}

pub(in crate::corrections) fn reach_fields(
    expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let chooses = match &expr {
        Expr::Case(_) => true,
        Expr::ScalarFunction(call) => call.func.short_circuits() || call.name() == "nullif",
        _ => false,
    };
    Ok(match chooses.then(|| expr.get_type(schema)) {
        Some(Ok(own @ DataType::Struct(_))) => Transformed::yes(NULL_FIELDS.call(vec![expr], own)),
        _ => Transformed::no(expr),
    })
}

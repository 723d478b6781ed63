//! Gives the list that `array_repeat` repeats the type of item that it expects.
//!
//! It fails if the items are never null, or have another name, as they do in Spark's files.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

pub(in crate::corrections) fn cast_items(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.name() == "array_repeat"
        && let Some(list) = call.args.first_mut()
        && let DataType::List(item) = list.get_type(schema)?
    {
        let usual = DataType::new_list(item.data_type().clone(), true);
        *list = std::mem::take(list).cast_to(&usual, schema)?;
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

//! Copies the lists that `map_from_arrays` and `map_from_entries` read.
//!
//! Given a slice of a batch, as after an `OFFSET`, they take the keys from the start of the whole.

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};

use crate::intrinsic::Intrinsic;

pub(in crate::corrections) static UNSLICED: Intrinsic = Intrinsic::new("unsliced", copy);

fn copy(arguments: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let all = UInt64Array::from_iter_values(0..arguments[0].len() as u64);
    Ok(take(&arguments[0], &all, None)?)
}

pub(in crate::corrections) fn copy_arguments(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    if !matches!(call.name(), "map_from_arrays" | "map_from_entries") {
        return Ok(Transformed::no(expr));
    }
    for list in call.args.iter_mut().filter(|list| UNSLICED.arguments_of(list).is_none()) {
        let data_type = list.get_type(schema)?;
        *list = UNSLICED.call(vec![std::mem::take(list)], data_type);
    }
    Ok(Transformed::yes(expr))
}

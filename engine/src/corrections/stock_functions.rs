//! Scalar functions that DataFusion gets right, but for one case each.
//!
//! | Function | DataFusion's fault |
//! | --- | --- |
//! | `array_has` | For a list that is written out it becomes `IN`, which is null if the list has a null |
//! | `floor`, `ceil` | They panic on a constant decimal in a batch with no rows |

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::ceil::CeilFunc;
use datafusion::functions::math::floor::FloorFunc;
use datafusion::functions::math::{ceil, floor};
use datafusion::functions_nested::array_has::{ArrayHas, array_has_udf};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

pub(super) fn replace(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let stock = call.func.inner();
    let rounds = stock.is::<FloorFunc>() || stock.is::<CeilFunc>();
    let needed = stock.is::<ArrayHas>() || (rounds && call.args[0].get_type(schema)?.is_decimal());
    if needed {
        call.func = Arc::new(Mended(Arc::clone(&call.func)).into());
    }
    Ok(Transformed::new_transformed(expr, needed))
}

/// Has the stock function's name and types.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Mended(Arc<ScalarUDF>);

impl Mended {
    pub fn named(name: &str) -> Option<Self> {
        [array_has_udf(), floor(), ceil()].into_iter().find(|stock| stock.name() == name).map(Self)
    }
}

impl ScalarUDFImpl for Mended {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn is_strict(&self) -> bool {
        self.0.inner().is_strict()
    }

    fn invoke_with_args(&self, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if args.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            args.number_rows = 1;
        }
        self.0.invoke_with_args(args)
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let is_value = |item: &Expr| item.as_literal().is_some_and(|value| !value.is_null());
        Ok(match self.0.simplify(args.clone(), context)? {
            ExprSimplifyResult::Simplified(Expr::InList(test))
                if test.list.is_empty() || !test.list.iter().all(is_value) =>
            {
                ExprSimplifyResult::Original(args)
            }
            simplified => simplified,
        })
    }
}

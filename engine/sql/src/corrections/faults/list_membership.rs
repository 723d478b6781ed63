//! `array_has` is false for an item that a list lacks, even if the list has a null.
//!
//! Where the list is written out, DataFusion would make it `IN`, which is null then.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_nested::array_has::ArrayHas;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

pub(in crate::corrections) fn replace(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &mut expr
        && call.func.inner().is::<ArrayHas>()
    {
        call.func = Arc::new(Membership(Arc::clone(&call.func)).into());
        return Ok(Transformed::yes(expr));
    }
    Ok(Transformed::no(expr))
}

/// It runs as the stock function does, so a worker can use that.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Membership(Arc<ScalarUDF>);

impl ScalarUDFImpl for Membership {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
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

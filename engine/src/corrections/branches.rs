//! Keeps a bad constant in a branch that no row takes from failing the query.
//!
//! DataFusion leaves a failing constant for the rows that reach it, except for the cast of a
//! literal, which fails the plan.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::Error;

/// Replaces each cast of a literal that fails under a `CASE` or the like with a deferred error.
pub(super) fn defer_failing_casts(expr: Expr) -> Result<Transformed<Expr>> {
    match &expr {
        Expr::Case(_) => {}
        Expr::ScalarFunction(call) if call.func.short_circuits() => {}
        _ => return Ok(Transformed::no(expr)),
    }
    expr.transform_up(|expr| {
        if let Expr::Cast(cast) = &expr
            && let Expr::Literal(value, _) = cast.expr.as_ref()
            && let Err(error) = value.cast_to(cast.field.data_type())
        {
            let message = Error::from_engine(error).to_string();
            let fail = Fail::new(message, cast.field.data_type().clone());
            return Ok(Transformed::yes(ScalarUDF::new_from_impl(fail).call(vec![])));
        }
        Ok(Transformed::no(expr))
    })
}

/// Fails for any row that reaches it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Fail {
    pub message: Arc<str>,
    pub data_type: DataType,
    signature: Signature,
}

impl Fail {
    pub fn new(message: String, data_type: DataType) -> Self {
        Self {
            message: message.into(),
            data_type,
            signature: Signature::nullary(Volatility::Immutable),
        }
    }
}

impl ScalarUDFImpl for Fail {
    fn name(&self) -> &str {
        "invalid_cast"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match args.number_rows {
            0 => Ok(ColumnarValue::Array(new_empty_array(&self.data_type))),
            _ => exec_err!("{}", self.message),
        }
    }
}

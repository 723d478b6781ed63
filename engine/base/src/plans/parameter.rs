//! Stands for a literal in a plan that is kept for other values.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

/// A function that cannot be evaluated, so no rule can make a plan depend on its value. It is never null.
#[derive(Debug)]
pub struct Parameter {
    pub index: usize,
    /// For estimates only. Two parameters of one type are equal whatever this is.
    pub example: ScalarValue,
    name: String,
}

impl Parameter {
    pub fn call(index: usize, example: ScalarValue) -> Expr {
        ScalarUDF::from(Self { index, example, name: format!("parameter_{index}") })
            .call(Vec::new())
    }

    pub fn of(expr: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref()
    }

    pub fn of_physical(expr: &PhysicalExprRef) -> Option<&Self> {
        expr.downcast_ref::<ScalarFunctionExpr>()?.fun().inner().downcast_ref()
    }
}

impl PartialEq for Parameter {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && self.example.data_type() == other.example.data_type()
    }
}

impl Eq for Parameter {}

impl Hash for Parameter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl ScalarUDFImpl for Parameter {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> =
            LazyLock::new(|| Signature::nullary(Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.example.data_type())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(&self.name, self.example.data_type(), false)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a parameter has no value")
    }
}

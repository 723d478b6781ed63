//! `floor` and `ceil` of a decimal, with no places in the result.
//!
//! DataFusion keeps the argument's type, in which `ceil(9.5)` does not fit. It also panics on a
//! constant in a batch with no rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray};
use arrow::datatypes::{
    ArrowNativeType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DecimalType,
};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::math::ceil::CeilFunc;
use datafusion::functions::math::floor::FloorFunc;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

pub(super) fn replace(functions: &mut [Arc<ScalarUDF>]) {
    for function in functions {
        let rounds_up = function.inner().is::<CeilFunc>();
        if rounds_up || function.inner().is::<FloorFunc>() {
            *function = Arc::new(Whole { stock: Arc::clone(function), rounds_up }.into());
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Whole {
    stock: Arc<ScalarUDF>,
    rounds_up: bool,
}

impl Whole {
    fn round(&self, decimals: &ArrayRef) -> Result<ArrayRef> {
        match decimals.data_type() {
            DataType::Decimal32(_, 1..) => self.divide::<Decimal32Type>(decimals),
            DataType::Decimal64(_, 1..) => self.divide::<Decimal64Type>(decimals),
            DataType::Decimal128(_, 1..) => self.divide::<Decimal128Type>(decimals),
            DataType::Decimal256(_, 1..) => self.divide::<Decimal256Type>(decimals),
            _ => Ok(Arc::clone(decimals)),
        }
    }

    fn divide<T: DecimalType>(&self, values: &dyn Array) -> Result<ArrayRef> {
        let values = values.as_primitive::<T>();
        let unit = T::Native::usize_as(10).pow_checked(values.scale().unsigned_abs().into())?;
        let (zero, one) = (T::Native::ZERO, T::Native::ONE);
        let whole = values.unary::<_, T>(|value| {
            let (truncated, rest) = (value.div_wrapping(unit), value.mod_wrapping(unit));
            match self.rounds_up {
                true if rest.is_gt(zero) => truncated.add_wrapping(one),
                false if rest.is_lt(zero) => truncated.sub_wrapping(one),
                _ => truncated,
            }
        });
        Ok(Arc::new(whole.with_precision_and_scale(values.precision(), 0)?))
    }
}

/// The digit that a place gives up leaves room for the carry.
fn without_places(data_type: &DataType) -> Option<DataType> {
    match *data_type {
        DataType::Decimal32(digits, 1..) => Some(DataType::Decimal32(digits, 0)),
        DataType::Decimal64(digits, 1..) => Some(DataType::Decimal64(digits, 0)),
        DataType::Decimal128(digits, 1..) => Some(DataType::Decimal128(digits, 0)),
        DataType::Decimal256(digits, 1..) => Some(DataType::Decimal256(digits, 0)),
        _ => None,
    }
}

impl ScalarUDFImpl for Whole {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.stock.documentation()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        without_places(&arguments[0]).map_or_else(|| self.stock.return_type(arguments), Ok)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match &args.args[0] {
            other if !other.data_type().is_decimal() => self.stock.invoke_with_args(args),
            ColumnarValue::Array(values) => Ok(self.round(values)?.into()),
            ColumnarValue::Scalar(value) => {
                Ok(ScalarValue::try_from_array(&self.round(&value.to_array()?)?, 0)?.into())
            }
        }
    }

    /// The optimizer knows more of DataFusion's function, which is right for floats.
    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match context.get_data_type(&args[0])?.is_floating() {
            true => ExprSimplifyResult::Simplified(self.stock.call(args)),
            false => ExprSimplifyResult::Original(args),
        })
    }
}

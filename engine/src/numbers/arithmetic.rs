//! Arithmetic that fails where DataFusion's would wrap, or pass a decimal's precision.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, Field,
    FieldRef,
};
use arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

/// Replaces an operator that could overflow unnoticed with its checked function.
pub(super) fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            if let Some(operation) = Operation::of(op) {
                let types = [type_of(&left, schema)?, type_of(&right, schema)?];
                if operation.can_overflow(&types[0], &types[1]) {
                    return operation.call(vec![*left, *right], &types).map(Transformed::yes);
                }
            }
            Ok(Transformed::no(Expr::BinaryExpr(BinaryExpr { left, op, right })))
        }
        Expr::Negative(operand) => match type_of(&operand, schema)? {
            signed if signed.is_signed_integer() => {
                Operation::Negate.call(vec![*operand], &[signed]).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(Expr::Negative(operand))),
        },
        other => Ok(Transformed::no(other)),
    }
}

/// DataFusion names every call inside a call to find its type, which takes minutes for a long sum.
fn type_of(expr: &Expr, schema: &DFSchema) -> Result<DataType> {
    if let Expr::ScalarFunction(call) = expr
        && let Some(checked) = call.func.inner().downcast_ref::<Checked>()
    {
        return Ok(checked.result.clone());
    }
    expr.get_type(schema)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
}

impl Operation {
    fn of(operator: Operator) -> Option<Self> {
        match operator {
            Operator::Plus => Some(Self::Add),
            Operator::Minus => Some(Self::Subtract),
            Operator::Multiply => Some(Self::Multiply),
            Operator::Divide => Some(Self::Divide),
            _ => None,
        }
    }

    fn operator(self) -> Operator {
        match self {
            Self::Add => Operator::Plus,
            Self::Subtract | Self::Negate => Operator::Minus,
            Self::Multiply => Operator::Multiply,
            Self::Divide => Operator::Divide,
        }
    }

    fn call(self, arguments: Vec<Expr>, types: &[DataType]) -> Result<Expr> {
        Ok(ScalarUDF::new_from_impl(Checked::new(self, self.result_type(types)?)).call(arguments))
    }

    fn result_type(self, arguments: &[DataType]) -> Result<DataType> {
        match arguments {
            [left, right] if left.is_decimal() => {
                BinaryTypeCoercer::new(left, &self.operator(), right).get_result_type()
            }
            _ => Ok(arguments[0].clone()),
        }
    }

    /// A decimal result gets the digits that it can need, unless its type has no more to give.
    fn can_overflow(self, left: &DataType, right: &DataType) -> bool {
        let (Some(a), Some(b)) = (Digits::of(left), Digits::of(right)) else {
            return self != Self::Divide && left.is_integer() && right.is_integer();
        };
        let needed = match self {
            Self::Multiply => a.whole + a.scale + b.whole + b.scale,
            Self::Divide => a.whole + b.scale + (a.scale + 4).min(a.most),
            _ => a.whole.max(b.whole) + 1 + a.scale.max(b.scale),
        };
        needed > a.most
    }

    fn compute(self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        let result = match self {
            Self::Add => numeric::add(left, right),
            Self::Subtract | Self::Negate => numeric::sub(left, right),
            Self::Multiply => numeric::mul(left, right),
            Self::Divide => numeric::div(left, right),
        }?;
        let fits = match *result.data_type() {
            DataType::Decimal32(digits, _) => fits::<Decimal32Type>(&result, digits),
            DataType::Decimal64(digits, _) => fits::<Decimal64Type>(&result, digits),
            DataType::Decimal128(digits, _) => fits::<Decimal128Type>(&result, digits),
            DataType::Decimal256(digits, _) => fits::<Decimal256Type>(&result, digits),
            _ => true,
        };
        if fits { Ok(result) } else { Err(ArrowError::ArithmeticOverflow(String::new())) }
    }
}

/// A decimal type's digits before and after the point, and the most that its width allows.
struct Digits {
    whole: i32,
    scale: i32,
    most: i32,
}

impl Digits {
    fn of(data_type: &DataType) -> Option<Self> {
        let (precision, scale, most) = match *data_type {
            DataType::Decimal32(p, s) => (p, s, Decimal32Type::MAX_PRECISION),
            DataType::Decimal64(p, s) => (p, s, Decimal64Type::MAX_PRECISION),
            DataType::Decimal128(p, s) => (p, s, Decimal128Type::MAX_PRECISION),
            DataType::Decimal256(p, s) => (p, s, Decimal256Type::MAX_PRECISION),
            _ => return None,
        };
        let scale = i32::from(scale);
        Some(Self { whole: i32::from(precision) - scale, scale, most: most.into() })
    }
}

fn fits<T: DecimalType>(array: &dyn Array, precision: u8) -> bool {
    // Arrow's checked kernels leave zero under a null.
    let values = array.as_primitive::<T>().values();
    values.iter().all(|&value| T::is_valid_decimal_precision(value, precision))
}

/// One of the `checked_*` functions. The GPU knows them by name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Checked {
    operation: Operation,
    signature: Signature,
    pub result: DataType,
}

impl Checked {
    fn new(operation: Operation, result: DataType) -> Self {
        let operands = if operation == Operation::Negate { 1 } else { 2 };
        Self { operation, signature: Signature::any(operands, Volatility::Immutable), result }
    }

    pub fn named(name: &str, result: DataType) -> Option<Self> {
        use Operation::{Add, Divide, Multiply, Negate, Subtract};
        let all = [Add, Subtract, Multiply, Divide, Negate].into_iter();
        all.map(|operation| Self::new(operation, result.clone())).find(|own| own.name() == name)
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Add => "checked_add",
            Operation::Subtract => "checked_sub",
            Operation::Multiply => "checked_mul",
            Operation::Divide => "checked_div",
            Operation::Negate => "checked_neg",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.operation.result_type(arguments)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = args.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let nullable = args.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.return_type(&types)?, nullable)))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let zero;
        let (left, right) = match args.args.as_slice() {
            [left, right] => (left, right),
            operands => {
                zero = ColumnarValue::Scalar(ScalarValue::new_zero(args.return_type())?);
                (&zero, &operands[0])
            }
        };
        apply(left, right, |left, right| {
            self.operation.compute(left, right).map_err(|error| match error {
                ArrowError::ArithmeticOverflow(_) => exec_datafusion_err!(
                    "overflow: a result of '{}' does not fit in {}. Cast an operand to a wider type",
                    self.operation.operator(),
                    args.return_type()
                )
                .into(),
                other => other,
            })
        })
    }
}

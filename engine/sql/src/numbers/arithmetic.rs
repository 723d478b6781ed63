//! Arithmetic that fails where DataFusion's would wrap or pass a decimal's precision, and rounds where
//! that would cut.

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

use super::digits::Digits;
use super::rounded;

/// Replaces an operator that could overflow unnoticed with its checked function.
pub(super) fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            if let Some(operation) = Operation::of(op) {
                let types = [type_of(&left, schema)?, type_of(&right, schema)?];
                if operation.needs_check(&types[0], &types[1]) {
                    let result =
                        BinaryTypeCoercer::new(&types[0], &op, &types[1]).get_result_type()?;
                    return Ok(Transformed::yes(operation.call(vec![*left, *right], result)));
                }
            }
            Ok(Transformed::no(Expr::BinaryExpr(BinaryExpr { left, op, right })))
        }
        Expr::Negative(operand) => match type_of(&operand, schema)? {
            signed if signed.is_signed_integer() => {
                Ok(Transformed::yes(Operation::Negate.call(vec![*operand], signed)))
            }
            _ => Ok(Transformed::no(Expr::Negative(operand))),
        },
        other => Ok(Transformed::no(other)),
    }
}

/// DataFusion names every call inside a call to find its type, which takes minutes for a long sum.
pub fn type_of(expr: &Expr, schema: &DFSchema) -> Result<DataType> {
    if let Expr::ScalarFunction(call) = expr
        && let Some(checked) = call.func.inner().downcast_ref::<Checked>()
    {
        return Ok(checked.result.clone());
    }
    expr.get_type(schema)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Negate,
}

impl Operation {
    pub fn of(operator: Operator) -> Option<Self> {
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

    pub fn call(self, arguments: Vec<Expr>, result: DataType) -> Expr {
        ScalarUDF::new_from_impl(Checked::new(self, result)).call(arguments)
    }

    /// The digits of the exact result, which a quotient does not have.
    fn exact_digits(self, a: Digits, b: Digits) -> Option<Digits> {
        match self {
            Self::Divide => None,
            Self::Multiply => {
                Some(Digits { whole: a.whole + b.whole, places: a.places + b.places })
            }
            _ => Some(Digits { whole: a.whole.max(b.whole) + 1, places: a.places.max(b.places) }),
        }
    }

    /// A decimal result gets the digits that it can need, unless its type has no more to give.
    fn needs_check(self, left: &DataType, right: &DataType) -> bool {
        match Digits::of(left).zip(Digits::of(right)) {
            Some((a, b)) if left.is_decimal() && right.is_decimal() => {
                self.exact_digits(a, b).is_none_or(|exact| exact.all() > Digits::most_in(left))
            }
            _ => self != Self::Divide && left.is_integer() && right.is_integer(),
        }
    }

    fn rounds(self, left: &DataType, right: &DataType, result: &DataType) -> bool {
        let [Some(a), Some(b), Some(wanted)] = [left, right, result].map(Digits::of) else {
            return false;
        };
        self.exact_digits(a, b).is_none_or(|exact| exact.places != wanted.places)
    }

    fn compute(
        self,
        left: &dyn Datum,
        right: &dyn Datum,
        wanted: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let result = match self {
            _ if self.rounds(left.get().0.data_type(), right.get().0.data_type(), wanted) => {
                rounded::compute(self, left, right, wanted)
            }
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

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = args.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), self.result.clone(), nullable)))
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
            self.operation.compute(left, right, &self.result).map_err(|error| match error {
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

//! The `canonical_key` function: one NaN, no negative zero, and each 24 hours of an interval as a day.
//!
//! Arrow hashes a value's bits and orders by them. On canonical values, that is SQL's equality and
//! order. Parquet's statistics, which leave out NaN, never prune by this function's result.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, make_array};
use arrow::datatypes::IntervalUnit::MonthDayNano;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, FieldRef, Float16Type, Float32Type, Float64Type,
};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use pelton_base::columns::holds;

use crate::time;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

pub(in crate::corrections) static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Arc::new(ScalarUDF::new_from_impl(CanonicalKey(Signature::any(1, Volatility::Immutable))))
});

/// Whether equal values of the type can have different bits.
pub(in crate::corrections) fn has_spellings(data_type: &DataType) -> bool {
    holds(data_type, |own| own.is_floating() || *own == DataType::Interval(MonthDayNano))
}

/// Wraps an expression that may give another NaN or a negative zero. Says whether it did.
pub(in crate::corrections) fn canonicalize(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let exact_source = |source: DataType| source.is_integer() || source.is_decimal();
    let needed = match expr {
        Expr::Alias(alias) => return canonicalize(&mut alias.expr, schema),
        Expr::ScalarFunction(call) if call.func.inner().is::<CanonicalKey>() => false,
        _ if time::is_justified(expr) => false,
        Expr::Literal(ScalarValue::Float64(Some(value)), _) => is_odd(*value, f64::NAN),
        Expr::Literal(ScalarValue::Float32(Some(value)), _) => is_odd(*value, f32::NAN),
        Expr::Cast(cast) => {
            has_spellings(cast.field.data_type()) && !exact_source(cast.expr.get_type(schema)?)
        }
        _ => has_spellings(&expr.get_type(schema)?),
    };
    if needed {
        let argument = vec![std::mem::take(expr)];
        *expr = Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&FUNCTION), argument));
    }
    Ok(needed)
}

fn canonical<T: ArrowNativeTypeOp>(value: T, nan: T) -> T {
    // Adding zero turns a negative zero positive, and changes no other number.
    if value.partial_cmp(&T::ZERO).is_none() { nan } else { value.add_wrapping(T::ZERO) }
}

fn is_odd<T: ArrowNativeTypeOp>(value: T, nan: T) -> bool {
    // `is_ne` compares bits.
    canonical(value, nan).is_ne(value)
}

fn canonical_values<T: ArrowPrimitiveType>(array: &ArrayRef, nan: T::Native) -> ArrayRef {
    let floats = array.as_primitive::<T>();
    if floats.values().iter().fold(false, |found, &value| found | is_odd(value, nan)) {
        Arc::new(floats.unary::<_, T>(|value| canonical(value, nan)))
    } else {
        Arc::clone(array)
    }
}

fn canonical_array(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float16 => canonical_values::<Float16Type>(array, Half::NAN),
        DataType::Float32 => canonical_values::<Float32Type>(array, f32::NAN),
        DataType::Float64 => canonical_values::<Float64Type>(array, f64::NAN),
        DataType::Interval(MonthDayNano) => time::justify_hours(array)?,
        nested if has_spellings(nested) => {
            let data = array.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(canonical_array(&make_array(child.clone()))?.to_data()))
                .collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(array),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CanonicalKey(Signature);

impl ScalarUDFImpl for CanonicalKey {
    fn name(&self) -> &str {
        "canonical_key"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(args.arg_fields[0].as_ref().clone().with_name(self.name())))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(match &args.args[0] {
            ColumnarValue::Array(array) => ColumnarValue::Array(canonical_array(array)?),
            ColumnarValue::Scalar(value) => {
                let array = canonical_array(&value.to_array()?)?;
                ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
            }
        })
    }
}

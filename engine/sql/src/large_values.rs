//! Refuses the calls of `repeat`, `range` and the like whose results the machine could not hold.
//! DataFusion would allocate them, and a failed allocation ends the process.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type};
use bytesize::ByteSize;
use datafusion::common::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};
use pelton_base::Error;
use pelton_base::columns::used_bytes;
use pelton_base::machine::largest_result;
use pelton_base::plans::EXPANDING;

const ITEM_BYTES: usize = 8;

/// The same function, with a check before each call if it is one of those.
pub fn limit_result(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match EXPANDING.contains(&function.name()) {
        true => Arc::new(Limited(function).into()),
        false => function,
    }
}

/// About how many bytes the results for these rows take.
fn result_bytes(name: &str, arguments: &[ArrayRef]) -> Result<f64> {
    let numbers = |column: &ArrayRef| -> Result<Vec<f64>> {
        let numbers = cast(column, &DataType::Float64)?;
        Ok(numbers.as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default).collect())
    };
    let sum = |column: &ArrayRef| {
        Result::<f64>::Ok(numbers(column)?.iter().map(|own| own.max(0.0)).sum())
    };
    let item = ITEM_BYTES as f64;
    Ok(match (name, arguments) {
        ("repeat", [text, count]) => {
            let pairs = numbers(&length(text)?)?.into_iter().zip(numbers(count)?);
            pairs.map(|(bytes, count)| bytes * count.max(0.0)).sum()
        }
        ("array_repeat", [value, count]) => {
            sum(count)? * (used_bytes(value) / value.len().max(1)).max(ITEM_BYTES) as f64
        }
        ("array_resize", [_, count, ..]) => sum(count)? * item,
        ("lpad" | "rpad", [_, count, ..]) | ("space", [count]) => sum(count)?,
        _ if !arguments.iter().all(|argument| argument.data_type().is_integer()) => 0.0,
        (_, [end]) => sum(end)? * item,
        (_, [start, end, step @ ..]) => {
            let steps = step.first().map_or_else(|| Ok(vec![1.0; start.len()]), numbers)?;
            let all = itertools::izip!(numbers(start)?, numbers(end)?, steps);
            let is_known = |row: usize| start.is_valid(row) && end.is_valid(row);
            let counts =
                all.enumerate().filter(|(row, (_, _, step))| *step != 0.0 && is_known(*row));
            counts.map(|(_, (start, end, step))| ((end - start) / step).max(0.0)).sum::<f64>()
                * item
        }
        _ => 0.0,
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Limited(Arc<ScalarUDF>);

impl ScalarUDFImpl for Limited {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        self.0.return_field_from_args(call)
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        self.0.simplify(arguments, context)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = result_bytes(self.name(), &ColumnarValue::values_to_arrays(&call.args)?)?;
        if bytes > largest_result() as f64 {
            let (name, size) = (self.name(), ByteSize(bytes as u64));
            return Err(Error::failed(format!(
                "the results of {name} would take {size} at once, which is more than this machine can hold"
            ))
            .into_engine());
        }
        if let ("lpad" | "rpad", Some(ColumnarValue::Array(counts))) =
            (self.name(), call.args.get_mut(1))
            && let Some(numbers) = counts.as_primitive_opt::<Int64Type>()
        {
            // DataFusion would reserve room for a negative count as for a huge one.
            *counts = Arc::new(numbers.unary::<_, Int64Type>(|count| count.max(0)));
        }
        self.0.invoke_with_args(call)
    }
}

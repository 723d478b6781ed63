//! Casts from text. The CPU's own expression reads the spellings that the device leaves to the host.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::Column;
use pelton_gpu::ir::{Form, Function, Literal, Parser};

use super::Physical;
use super::calendar::offset_seconds;
use crate::lower::types::{Typed, limits, per_second, scale};
use crate::lower::{Lowered, refuse};
use crate::transfer::literal;

/// `expr` converts its last operand, of which `text` is the value.
pub(super) fn parse(expr: &Physical, text: Typed, to: &DataType, lenient: bool) -> Lowered<Typed> {
    let form = match to {
        _ if to.is_integer() => Form::Integer,
        DataType::Decimal128(..) if let Ok(places) = u8::try_from(scale(to)) => {
            Form::Decimal(places)
        }
        DataType::Float64 => Form::Float64,
        DataType::Date32 => Form::Date,
        DataType::Timestamp(unit, zone) if offset_seconds(zone.as_deref())? == 0 => {
            Form::Timestamp(per_second(*unit).ilog10() as u8)
        }
        DataType::Boolean => Form::Other,
        _ => return refuse!("the GPU cannot cast text to {to}"),
    };
    let mut operands = Vec::from_iter(expr.children().into_iter().cloned());
    operands.pop();
    operands.push(Arc::new(Column::new("text", 0)));
    let (expr, from) = (Arc::clone(expr).with_new_children(operands)?, text.data_type);
    let name = format!("{expr} as {to}");
    let on_host = move |texts: &[&str]| values_of(&expr, &from, texts);
    let limits = (form != Form::Float64).then(|| limits(to));
    let parser = Parser { form, limits, name, on_host: Arc::new(on_host) };
    let value = Function::Parse(Arc::new(parser)).of([text.expr.clone()]);
    let is_invalid = value.clone().is_null() & !text.expr.is_null();
    Ok(Typed::new(if lenient { value } else { Function::FailIf.of([is_invalid, value]) }, to))
}

/// A text on which the expression fails gives null.
fn values_of(expr: &Physical, from: &DataType, texts: &[&str]) -> Vec<Option<Literal>> {
    let together = || -> Result<Vec<_>> {
        let column: ArrayRef = Arc::new(StringViewArray::from_iter_values(texts));
        let batch = RecordBatch::try_from_iter([("text", cast(&column, from)?)])?;
        let values = expr.evaluate(&batch)?.into_array(texts.len())?;
        let value = |row| Ok(literal(&ScalarValue::try_from_array(&values, row)?).unwrap_or(None));
        (0..texts.len()).map(value).collect()
    };
    together().unwrap_or_else(|_| match texts.len() {
        ..=1 => vec![None; texts.len()],
        _ => texts.chunks(1).flat_map(|text| values_of(expr, from, text)).collect(),
    })
}

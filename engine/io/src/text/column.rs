//! Builds a column from its values as text.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, Date32Builder, Float64Builder, Int64Builder, PrimitiveBuilder,
    StringViewBuilder,
};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::{DataType, FieldRef};

use super::window::Fault;

pub(super) struct Column {
    pub field: FieldRef,
    values: Values,
}

/// The commonest types are parsed at once. The others are gathered as text, which Arrow casts.
enum Values {
    Integers(Int64Builder),
    Doubles(Float64Builder),
    Dates(Date32Builder),
    Text(StringViewBuilder),
    /// With each value's line.
    ToCast(StringViewBuilder, Vec<u64>),
}

impl Column {
    pub fn new(field: &FieldRef) -> Self {
        let values = match field.data_type() {
            DataType::Int64 => Values::Integers(Default::default()),
            DataType::Float64 => Values::Doubles(Default::default()),
            DataType::Date32 => Values::Dates(Default::default()),
            DataType::Utf8View => Values::Text(Default::default()),
            _ => Values::ToCast(Default::default(), Vec::new()),
        };
        Self { field: Arc::clone(field), values }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Option<&str>, line: u64) -> Result<(), Fault> {
        #[inline(always)]
        fn parse<T: Parser>(numbers: &mut PrimitiveBuilder<T>, value: Option<&str>) -> Option<()> {
            match value {
                Some(text) => numbers.append_value(T::parse(text)?),
                None => numbers.append_null(),
            }
            Some(())
        }
        let pushed = match &mut self.values {
            _ if value.is_none() && !self.field.is_nullable() => None,
            Values::Integers(numbers) => parse(numbers, value),
            Values::Doubles(numbers) => parse(numbers, value),
            Values::Dates(days) => parse(days, value),
            Values::Text(text) => {
                text.append_option(value);
                Some(())
            }
            Values::ToCast(text, lines) => {
                text.append_option(value);
                lines.push(line);
                Some(())
            }
        };
        pushed.ok_or_else(|| misfit(line, value.unwrap_or_default(), &self.field))
    }

    pub fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let (text, lines) = match &mut self.values {
            Values::Integers(numbers) => return Ok(ArrayBuilder::finish(numbers)),
            Values::Doubles(numbers) => return Ok(ArrayBuilder::finish(numbers)),
            Values::Dates(days) => return Ok(ArrayBuilder::finish(days)),
            Values::Text(text) => return Ok(ArrayBuilder::finish(text)),
            Values::ToCast(text, lines) => (text.finish(), std::mem::take(lines)),
        };
        let first_line = lines.first().copied().unwrap_or_default();
        let values =
            cast(&text, self.field.data_type()).map_err(|cause| Fault::fatal(first_line, cause))?;
        let is_lost = |&row: &usize| values.is_null(row) && text.is_valid(row);
        let may_be_lost = values.null_count() > text.null_count();
        match may_be_lost.then(|| (0..text.len()).find(is_lost)).flatten() {
            Some(row) => Err(misfit(lines[row], text.value(row), &self.field)),
            None => Ok(values),
        }
    }
}

#[cold]
pub(super) fn misfit(line: u64, value: &str, field: &FieldRef) -> Fault {
    let (name, data_type) = (field.name(), field.data_type());
    let cause = format!("'{value:.40}' is no {data_type}, which the column '{name}' holds");
    Fault::bad_record(line, cause)
}

//! Casts an array: by Pelton's own code where Arrow's value is wrong, and by Arrow's otherwise.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait, StringArray, StructArray,
};
use arrow::compute::{CastOptions, cast};
use arrow::datatypes::{DataType, FieldRef, IntervalUnit};
use datafusion::common::Result;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::logical_expr::ColumnarValue;

use super::{decimal_text, nearest_float, parses_time};
use crate::calendar::intervals::intervals_of;
use crate::calendar::parse::parse_all;
use crate::calendar::ticks::{Misfit, has_changing_offset, move_ticks, moves_ticks, readings};

/// Whether Pelton casts values of these types itself.
pub(super) fn is_peltons(from: &DataType, to: &DataType) -> bool {
    parses_time(from, to)
        || parses_value(from, to)
        || moves_ticks(from, to)
        || matches!(
            (from, to),
            (DataType::Duration(_), DataType::Interval(IntervalUnit::MonthDayNano))
        )
        || reads_clock(from, to)
        || nearest_float::is_needed(from, to)
}

fn reads_clock(from: &DataType, to: &DataType) -> bool {
    matches!(to, DataType::Date32 | DataType::Time32(_) | DataType::Time64(_))
        && has_changing_offset(from)
}

fn parses_value(from: &DataType, to: &DataType) -> bool {
    from.is_string() && (to.is_numeric() || to.is_temporal() || *to == DataType::Boolean)
}

pub struct Conversion<'a> {
    pub misfit: Misfit,
    pub is_spark: bool,
    /// The session's zone.
    pub zone: &'a str,
}

impl Conversion<'_> {
    pub fn apply(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::{Dictionary, LargeList, List, Struct};
        let from = values.data_type();
        let prepared: ArrayRef = match (from, to) {
            _ if !super::any_pair(from, to, &is_peltons) => Arc::clone(values),
            (Dictionary(_, plain), _) => self.apply(&cast(values, plain)?, to)?,
            (_, Dictionary(_, plain)) => self.apply(values, plain)?,
            (List(_), List(item) | LargeList(item)) => self.items(values.as_list::<i32>(), item)?,
            (LargeList(_), List(item) | LargeList(item)) => {
                self.items(values.as_list::<i64>(), item)?
            }
            (Struct(_), Struct(fields)) => self.fields(values.as_struct(), fields)?,
            _ if parses_time(from, to) => {
                parse_all(values, to, self.is_spark, self.zone, self.misfit)?
            }
            _ if parses_value(from, to) => return self.parse(values, to),
            (DataType::Duration(_), _) => intervals_of(values)?,
            _ if reads_clock(from, to) => readings(values)?,
            _ if from.is_decimal() => nearest_float::of_decimals(values)?,
            _ => move_ticks(values, to, self.misfit)?,
        };
        self.by_arrow(prepared, to)
    }

    fn by_arrow(&self, values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let options = CastOptions { safe: self.misfit == Misfit::Null, ..DEFAULT_CAST_OPTIONS };
        let rows = values.len();
        ColumnarValue::Array(values).cast_to(to, Some(&options))?.into_array(rows)
    }

    /// Text may have spaces around it, and a decimal may have an exponent.
    fn parse(&self, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        if let Ok(parsed) = self.by_arrow(Arc::clone(text), to)
            && parsed.null_count() == text.null_count()
            && !to.is_decimal()
        {
            return Ok(parsed);
        }
        let text = cast(text, &DataType::Utf8View)?;
        let tidied = text.as_string_view().iter().map(|value| {
            let value = value?.trim();
            Some(if to.is_decimal() { decimal_text::plain(value) } else { value.into() })
        });
        self.by_arrow(Arc::new(StringArray::from_iter(tidied)), to)
    }

    fn items<O: OffsetSizeTrait>(
        &self,
        lists: &GenericListArray<O>,
        item: &FieldRef,
    ) -> Result<ArrayRef> {
        let (_, offsets, values, nulls) = lists.clone().into_parts();
        let values = self.apply(&values, item.data_type())?;
        let item = Arc::new(item.as_ref().clone().with_nullable(true));
        Ok(Arc::new(GenericListArray::try_new(item, offsets, values, nulls)?))
    }

    fn fields(&self, structs: &StructArray, wanted: &[FieldRef]) -> Result<ArrayRef> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (field, values) in structs.fields().iter().zip(structs.columns()) {
            if let Some(wanted) = wanted.iter().find(|wanted| wanted.name() == field.name()) {
                columns.push(self.apply(values, wanted.data_type())?);
                fields.push(Arc::clone(wanted));
            }
        }
        Ok(Arc::new(StructArray::try_new(fields.into(), columns, structs.nulls().cloned())?))
    }
}

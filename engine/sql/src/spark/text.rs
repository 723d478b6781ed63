//! Values as the text that Spark's `CAST` gives.

use std::fmt::{Display, UpperExp};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Int64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{self as expr, Expr};
use itertools::Itertools;

use crate::intrinsic::Intrinsic;

pub(super) static TEXT: Intrinsic =
    Intrinsic::new("spark_text", |columns, _| Ok(Arc::new(texts(&columns[0])?)));

/// The text of each item of a list.
pub(super) static ITEM_TEXTS: Intrinsic = Intrinsic::new("spark_item_texts", |columns, _| {
    let (_, offsets, items, nulls) = as_lists(&columns[0])?.into_parts();
    let field = Field::new_list_field(DataType::Utf8, true).into();
    Ok(Arc::new(ListArray::try_new(field, offsets, Arc::new(texts(&items)?), nulls)?))
});

/// Whether Arrow's cast gives the same text.
pub(super) fn is_plain(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => is_plain(values),
        DataType::Date32 => true,
        _ => !(kind.is_floating() || kind.is_temporal() || kind.is_nested()),
    }
}

pub(super) fn text(value: Expr, kind: &DataType) -> Expr {
    match kind {
        _ if kind.is_string() => expr::cast(value, kind.clone()),
        _ if is_plain(kind) => expr::cast(value, DataType::Utf8),
        _ => TEXT.call(vec![value], DataType::Utf8),
    }
}

pub(super) fn item_texts(list: Expr) -> Expr {
    ITEM_TEXTS.call(vec![list], DataType::new_list(DataType::Utf8, true))
}

pub(super) fn item_type(kind: &DataType) -> Option<&DataType> {
    match kind {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

/// Any kind of list as the ordinary one.
pub(super) fn as_lists(column: &ArrayRef) -> Result<ListArray> {
    if let Some(lists) = column.as_list_opt() {
        return Ok(lists.clone());
    }
    let item = item_type(column.data_type()).cloned().unwrap_or(DataType::Null);
    Ok(cast(column, &DataType::new_list(item, true))?.as_list().clone())
}

pub(super) fn texts(column: &ArrayRef) -> Result<StringArray> {
    let each = |text: &dyn Fn(usize) -> Result<String>| -> Result<StringArray> {
        (0..column.len()).map(|row| column.is_valid(row).then(|| text(row)).transpose()).collect()
    };
    fn part(texts: &StringArray, at: usize) -> &str {
        if texts.is_null(at) { "null" } else { texts.value(at) }
    }
    let span = |offsets: &[i32], row: usize| -> Range<usize> {
        offsets[row] as usize..offsets[row + 1] as usize
    };
    match column.data_type() {
        DataType::Dictionary(_, values) => texts(&cast(column, values)?),
        DataType::Float32 => {
            each(&|row| Ok(float(column.as_primitive::<Float32Type>().value(row))))
        }
        DataType::Float64 => {
            each(&|row| Ok(float(column.as_primitive::<Float64Type>().value(row))))
        }
        DataType::Timestamp(..) | DataType::Time32(_) | DataType::Time64(_) => {
            let (time, both) = (Some("%H:%M:%S%.6f"), Some("%Y-%m-%d %H:%M:%S%.6f"));
            let options = FormatOptions::new()
                .with_time_format(time)
                .with_timestamp_format(both)
                .with_timestamp_tz_format(both);
            let readings = crate::calendar::ticks::readings(column)?;
            let formatter = ArrayFormatter::try_new(&readings, &options)?;
            each(&|row| Ok(without_zeros(&formatter.value(row).try_to_string()?).into()))
        }
        DataType::Duration(unit) => {
            let micros = cast(column, &DataType::Duration(TimeUnit::Microsecond))?;
            let micros = cast(&micros, &DataType::Int64)?;
            each(&|row| Ok(elapsed(micros.as_primitive::<Int64Type>().value(row), *unit)))
        }
        // Spark's text names the units in which the interval was written, and Arrow forgets them.
        DataType::Interval(_) => not_impl_err!("an interval as text in Spark's dialect"),
        DataType::Struct(_) => {
            let fields: Vec<_> = column.as_struct().columns().iter().map(texts).try_collect()?;
            each(&|row| Ok(format!("{{{}}}", fields.iter().map(|own| part(own, row)).join(", "))))
        }
        DataType::Map(..) => {
            let maps = column.as_map();
            let (keys, values) = (texts(maps.keys())?, texts(maps.values())?);
            let entry = |at| format!("{} -> {}", part(&keys, at), part(&values, at));
            each(&|row| {
                Ok(format!("{{{}}}", span(maps.value_offsets(), row).map(entry).join(", ")))
            })
        }
        kind if item_type(kind).is_some() => {
            let lists = as_lists(column)?;
            let items = texts(lists.values())?;
            let item = |at| part(&items, at);
            each(&|row| Ok(format!("[{}]", span(lists.value_offsets(), row).map(item).join(", "))))
        }
        _ => {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            Ok(cast_with_options(column, &DataType::Utf8, &strict)?.as_string().clone())
        }
    }
}

fn without_zeros(fraction: &str) -> &str {
    fraction.trim_end_matches('0').trim_end_matches('.')
}

/// As Java writes it: with an exponent outside 0.001 to 10,000,000, and always with a point.
pub(super) fn float<T: Copy + Display + UpperExp + Into<f64>>(value: T) -> String {
    let size = value.into().abs();
    if !size.is_finite() {
        return value.to_string().replace("inf", "Infinity");
    }
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return if size.fract() == 0.0 { format!("{value:.1}") } else { value.to_string() };
    }
    let shortest = format!("{value:E}");
    if shortest.contains('.') { shortest } else { format!("{value:.1E}") }
}

/// The difference of two dates is kept in seconds, and that of two timestamps in microseconds.
fn elapsed(micros: i64, unit: TimeUnit) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let (seconds, fraction) =
        (micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    if unit == TimeUnit::Second && seconds.is_multiple_of(86_400) {
        return format!("INTERVAL '{sign}{days}' DAY");
    }
    let clock = format!("{hours:02}:{minutes:02}:{:02}.{fraction:06}", seconds % 60);
    format!("INTERVAL '{sign}{days} {}' DAY TO SECOND", without_zeros(&clock))
}

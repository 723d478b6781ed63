//! The statistics of a file, as JSON in the log.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Fields, Schema, TimestampMicrosecondType, UInt64Type,
};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::util::display::array_value_to_string;
use chrono::DateTime;
use datafusion::common::ScalarValue;
use pelton_base::columns::spread_nulls;
use pelton_io::logged::{Bounds, Contents, Mapping, NewFile, readable};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::actions::Add;

/// Writers cut text to so many characters, and describe so many columns.
const PREFIX: usize = 32;
const DESCRIBED_COLUMNS: usize = 32;

type RowCounts = Vec<Option<u64>>;

/// Floats are left out, since writers differ in whether a NaN counts.
fn has_bounds(data_type: &DataType) -> bool {
    data_type.is_integer()
        || data_type.is_string()
        || data_type.is_decimal()
        || data_type.is_temporal()
}

/// The rows of each file and the bounds of each column, unless some file's JSON is not as it should be.
pub(super) fn read(
    adds: &[Arc<Add>],
    columns: &Fields,
    mappings: &[Mapping],
) -> Option<(RowCounts, Vec<Option<Bounds>>)> {
    let flat =
        || columns.iter().zip(mappings).filter(|(column, _)| !column.data_type().is_nested());
    let each = |data_type: DataType| {
        DataType::Struct(
            flat().map(|(_, own)| Field::new(&own.name, data_type.clone(), true)).collect(),
        )
    };
    let mut fields = vec![Field::new("numRecords", DataType::UInt64, true)];
    if flat().next().is_some() {
        let parts = [
            ("minValues", DataType::Utf8),
            ("maxValues", DataType::Utf8),
            ("nullCount", DataType::UInt64),
        ];
        fields.extend(parts.map(|(name, data_type)| Field::new(name, each(data_type), true)));
    }
    let all = parse(adds, Schema::new(fields)).ok().filter(|all| all.num_rows() == adds.len())?;
    let parts = all.columns()[1..].iter().map(spread_nulls).collect::<Result<Vec<_>, _>>().ok()?;
    let bounds = columns.iter().zip(mappings).map(|(column, mapping)| {
        let [min, max, nulls] =
            [0, 1, 2].map(|at| parts.get(at)?.as_struct().column_by_name(&mapping.name));
        let data_type = readable(column).data_type().clone();
        Some(Bounds {
            min: bound(min?, &data_type, false).ok()?,
            max: bound(max?, &data_type, true).ok()?,
            nulls: Arc::clone(nulls?),
        })
    });
    Some((all.column(0).as_primitive::<UInt64Type>().iter().collect(), bounds.collect()))
}

fn parse(adds: &[Arc<Add>], schema: Schema) -> Result<RecordBatch, ArrowError> {
    const BATCH_ROWS: usize = 1024;
    let schema = Arc::new(schema);
    let mut decoder = ReaderBuilder::new(Arc::clone(&schema))
        .with_coerce_primitive(true)
        .with_batch_size(BATCH_ROWS)
        .build_decoder()?;
    let mut batches = Vec::new();
    for some in adds.chunks(BATCH_ROWS) {
        for add in some {
            decoder.decode(
                add.stats
                    .as_deref()
                    .filter(|json| json.starts_with('{'))
                    .unwrap_or("{}")
                    .as_bytes(),
            )?;
        }
        batches.extend(decoder.flush()?);
    }
    concat_batches(&schema, &batches)
}

/// Widens what a writer may have cut or rounded.
fn bound(texts: &ArrayRef, data_type: &DataType, is_upper: bool) -> Result<ArrayRef, ArrowError> {
    /// Some writers pass a decimal through a double.
    const EXACT_DIGITS: u128 = 10_u128.pow(15);
    if !has_bounds(data_type) {
        return Ok(arrow::array::new_null_array(data_type, texts.len()));
    }
    let values = cast(texts, data_type)?;
    Ok(match data_type {
        DataType::Decimal128(..) => {
            let digits = values.as_primitive::<Decimal128Type>();
            Arc::new(
                digits
                    .unary_opt::<_, Decimal128Type>(|own| {
                        (own.unsigned_abs() < EXACT_DIGITS).then_some(own)
                    })
                    .with_data_type(data_type.clone()),
            )
        }
        DataType::Timestamp(..) if is_upper => {
            let ticks = values.as_primitive::<TimestampMicrosecondType>();
            Arc::new(
                ticks
                    .unary::<_, TimestampMicrosecondType>(|own| own.saturating_add(1000))
                    .with_data_type(data_type.clone()),
            )
        }
        DataType::Utf8View if is_upper => {
            // Java counts a character past U+FFFF as two.
            let widened = |text: &str| match text.encode_utf16().count() < PREFIX {
                true => Some(text.to_owned()),
                false => above(text, PREFIX / 2 - 1),
            };
            Arc::new(StringViewArray::from_iter(
                values.as_string_view().iter().map(|text| widened(text?)),
            ))
        }
        _ => values,
    })
}

/// A text that is greater than all that start with the first `length` characters of this one.
fn above(text: &str, length: usize) -> Option<String> {
    let mut signs = text.chars();
    let start = String::from_iter(signs.by_ref().take(length));
    (signs.next() != Some(char::MAX)).then(|| format!("{start}{}", char::MAX))
}

pub(super) fn write(file: &NewFile, contents: &Contents) -> String {
    let [mut least, mut greatest] = [(); 2].map(|()| std::collections::BTreeMap::new());
    let mut nulls = serde_json::Map::new();
    for (known, mapping) in file.statistics.iter().zip(&contents.mappings).take(DESCRIBED_COLUMNS) {
        let name = || mapping.name.clone();
        let bounds = known
            .min_value
            .get_value()
            .and_then(|min| spell(min, false))
            .zip(known.max_value.get_value().and_then(|max| spell(max, true)));
        if let Some((min, max)) = bounds {
            least.insert(name(), min);
            greatest.insert(name(), max);
        }
        nulls.extend(
            known
                .null_count
                .get_value()
                .filter(|_| known.null_count.is_exact() == Some(true))
                .map(|count| (name(), json!(count))),
        );
    }
    let [least, greatest] =
        [least, greatest].map(|own| serde_json::to_string(&own).expect("bounds are plain data"));
    format!(
        r#"{{"numRecords":{},"minValues":{least},"maxValues":{greatest},"nullCount":{}}}"#,
        file.rows,
        Value::Object(nulls)
    )
}

/// A decimal keeps all its digits, which a JSON value would not.
fn spell(value: &ScalarValue, is_upper: bool) -> Option<Box<RawValue>> {
    let plain = || array_value_to_string(&value.to_array().ok()?, 0).ok();
    let is_usual_year = |text: &String| text.starts_with(|first: char| first.is_ascii_digit());
    let text = match value {
        _ if value.is_null() || !has_bounds(&value.data_type()) => return None,
        _ if value.data_type().is_numeric() => return RawValue::from_string(plain()?).ok(),
        ScalarValue::TimestampMicrosecond(Some(ticks), zone) => {
            let milliseconds = ticks.div_euclid(1000) + i64::from(is_upper && ticks % 1000 != 0);
            let time =
                DateTime::from_timestamp_millis(milliseconds)?.format("%Y-%m-%dT%H:%M:%S%.3f");
            Some(format!("{time}{}", if zone.is_some() { "Z" } else { "" }))
                .filter(is_usual_year)?
        }
        ScalarValue::Date32(_) => plain().filter(is_usual_year)?,
        _ => match value.try_as_str()?? {
            text if is_upper && text.chars().count() > PREFIX => above(text, PREFIX)?,
            text => text.chars().take(PREFIX).collect(),
        },
    };
    serde_json::value::to_raw_value(&text).ok()
}

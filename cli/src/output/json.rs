//! JSON and JSON Lines, on Arrow's encoders. Values that JSON lacks become strings: NaN, the
//! infinities, unions, and the keys of maps.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};

use super::{Cells, Layout, in_parallel};

pub struct Json {
    /// Each column's name as a JSON string, with its colon.
    keys: Vec<String>,
    is_array: bool,
    has_rows: bool,
}

impl Json {
    pub fn array(schema: &Schema) -> Self {
        Self { keys: distinct_keys(schema), is_array: true, has_rows: false }
    }

    pub fn lines(schema: &Schema) -> Self {
        Self { is_array: false, ..Self::array(schema) }
    }

    /// In an array, each row comes after a comma.
    fn write(&self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<(), ArrowError> {
        let options = EncoderOptions::default()
            .with_explicit_nulls(true)
            .with_encoder_factory(Arc::new(Lossless));
        let mut encoders = Vec::new();
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            encoders.push(make_encoder(field, column.as_ref(), &options)?);
        }
        for row in 0..batch.num_rows() {
            if self.is_array {
                text.extend_from_slice(b",\n");
            }
            text.push(b'{');
            for (index, (key, encoder)) in self.keys.iter().zip(&mut encoders).enumerate() {
                write_member(index == 0, key, encoder, row, text);
            }
            text.extend_from_slice(if self.is_array { b"}" } else { b"}\n" });
        }
        Ok(())
    }
}

/// A join can give two columns one name, and a reader of JSON would keep only one of them.
fn distinct_keys(schema: &Schema) -> Vec<String> {
    let mut taken = HashSet::new();
    let key = |field: &FieldRef| {
        let mut name = field.name().clone();
        let mut copy = 1;
        while taken.contains(&name) || (copy > 1 && schema.index_of(&name).is_ok()) {
            copy += 1;
            name = format!("{}_{copy}", field.name());
        }
        taken.insert(name.clone());
        format!("{}:", quoted(&name))
    };
    schema.fields().iter().map(key).collect()
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl Layout for Json {
    fn batch(&mut self, batch: &RecordBatch, text: &mut Vec<u8>) -> Result<(), ArrowError> {
        let start = text.len();
        in_parallel(batch, text, |rows, text| self.write(rows, text))?;
        if self.is_array && batch.num_rows() > 0 && !std::mem::replace(&mut self.has_rows, true) {
            text[start] = b'[';
        }
        Ok(())
    }

    fn finish(&mut self, text: &mut Vec<u8>) {
        if self.is_array {
            text.extend_from_slice(if self.has_rows { b"\n]\n" } else { b"[]\n" });
        }
    }
}

fn write_member(
    is_first: bool,
    key: &str,
    values: &mut NullableEncoder,
    index: usize,
    text: &mut Vec<u8>,
) {
    if !is_first {
        text.push(b',');
    }
    text.extend_from_slice(key.as_bytes());
    if values.is_null(index) {
        text.extend_from_slice(b"null");
    } else {
        values.encode(index, text);
    }
}

/// Takes over the arrays that Arrow would refuse, or would write with nulls or its own error
/// messages in place of values.
#[derive(Debug)]
struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match array.data_type() {
            kind if kind.is_temporal() || matches!(kind, DataType::Union(..)) => {
                Box::new(Rendered(render(array, |_, text| quoted(text))?))
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let keys = render(maps.keys(), |_, key| format!("{}:", quoted(key)))?;
                Box::new(Objects {
                    maps,
                    keys,
                    values: make_encoder(field, maps.values(), options)?,
                })
            }
            kind if kind.is_floating() => {
                let doubles = cast(array, &DataType::Float64)?;
                let doubles = doubles.as_primitive::<Float64Type>().values();
                if doubles.iter().all(|value| value.is_finite()) {
                    return Ok(None);
                }
                let number = |row: usize, text: &str| {
                    if doubles[row].is_finite() { text.to_owned() } else { quoted(text) }
                };
                Box::new(Rendered(render(array, number)?))
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

fn render(
    array: &dyn Array,
    to_json: impl Fn(usize, &str) -> String,
) -> Result<Vec<String>, ArrowError> {
    let cells = Cells::new(array)?;
    let mut buffer = String::new();
    (0..array.len())
        .map(|row| Ok(cells.text(row, &mut buffer)?.map_or("null".into(), |t| to_json(row, t))))
        .collect()
}

struct Rendered(Vec<String>);

impl Encoder for Rendered {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        text.extend_from_slice(self.0[row].as_bytes());
    }
}

struct Objects<'a> {
    maps: &'a MapArray,
    keys: Vec<String>,
    values: NullableEncoder<'a>,
}

impl Encoder for Objects<'_> {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        let offsets = self.maps.value_offsets();
        let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
        text.push(b'{');
        for entry in start..end {
            write_member(entry == start, &self.keys[entry], &mut self.values, entry, text);
        }
        text.push(b'}');
    }
}

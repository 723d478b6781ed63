//! JSON Lines.

use std::sync::Arc;

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{LineDelimited, NullableEncoder};
use arrow::json::{Encoder, EncoderFactory, EncoderOptions, WriterBuilder};
use datafusion::common::Result;
use serde::Serialize;

use super::csv::spell_non_finite;

pub(super) fn write_rows(batch: &RecordBatch, text: &mut Vec<u8>) -> Result<()> {
    // Without its nulls, a column that has nothing else would be lost.
    let builder =
        WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Floats));
    Ok(builder.build::<_, LineDelimited>(text).write(batch)?)
}

/// JSON has no NaN or infinity, and Arrow would write a null. Spark writes strings.
#[derive(Debug)]
struct Floats;

impl EncoderFactory for Floats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        fn of<T>(array: &dyn Array) -> Option<NullableEncoder<'_>>
        where
            T: ArrowPrimitiveType<Native: Serialize + Into<f64>>,
        {
            let values = FloatEncoder(array.as_primitive::<T>().values());
            Some(NullableEncoder::new(Box::new(values), array.nulls().cloned()))
        }
        Ok(match array.data_type() {
            DataType::Float32 => of::<Float32Type>(array),
            DataType::Float64 => of::<Float64Type>(array),
            _ => None,
        })
    }
}

struct FloatEncoder<'a, T>(&'a [T]);

impl<T: Copy + Serialize + Into<f64>> Encoder for FloatEncoder<'_, T> {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        let value = self.0[row];
        let written = match spell_non_finite(value.into()) {
            Some(word) => serde_json::to_writer(text, word),
            None => serde_json::to_writer(text, &value),
        };
        written.expect("a vector takes any number");
    }
}

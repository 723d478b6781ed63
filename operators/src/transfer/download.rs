//! Turns device columns into Arrow arrays.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, NullArray, StringViewBuilder, make_array};
use arrow::buffer::{BooleanBuffer, MutableBuffer, NullBuffer};
use arrow::datatypes::DataType;
use pelton_gpu::runtime::Read;
use pelton_gpu::{Batch, Column, Device, Encoding, Error, Result, text_span};
use rayon::prelude::*;

use super::numbers::Numbers;
use super::unreadable;

/// The bytes of one column.
struct Raw {
    values: MutableBuffer,
    nulls: Vec<u8>,
    heap: Vec<u8>,
}

/// Reads all columns with one wait, as arrays of these types. Any text becomes `Utf8View`.
pub(crate) fn download(
    device: &Device,
    batch: &Batch,
    types: &[DataType],
) -> Result<Vec<ArrayRef>> {
    let room = |column: &Column| Raw {
        values: MutableBuffer::from_len_zeroed(batch.rows * column.encoding.width()),
        nulls: vec![0; column.nulls.as_ref().map_or(0, |_| batch.rows)],
        heap: vec![0; column.heap().map_or(0, |heap| heap.len())],
    };
    let mut raws: Vec<Raw> = batch.columns.iter().map(room).collect();
    let reads = batch.columns.iter().zip(&mut raws).flat_map(|(column, raw)| {
        let parts = [
            (Some(&column.values), raw.values.as_slice_mut()),
            (column.nulls.as_ref(), &mut raw.nulls[..]),
            (column.heap(), &mut raw.heap[..]),
        ];
        parts.into_iter().filter_map(|(from, into)| Some(Read { from: from?, offset: 0, into }))
    });
    device.read_all(reads)?;
    // Handing a few rows to another thread would take longer than converting them.
    let per_thread = if batch.rows < 1 << 14 { usize::MAX } else { 1 };
    let columns = batch.columns.par_iter().zip(raws).zip(types).with_min_len(per_thread);
    columns.map(|((column, raw), to)| array(&column.encoding, raw, batch.rows, to)).collect()
}

fn array(encoding: &Encoding, raw: Raw, rows: usize, data_type: &DataType) -> Result<ArrayRef> {
    let is_valid = |row: usize| raw.nulls.get(row).is_none_or(|null| *null == 0);
    let base = if let Encoding::Int(range) = encoding { range.base() } else { 0 };
    let numbers = Numbers { words: raw.values.into(), width: encoding.width(), base };
    let word = |row: usize| numbers.word(row);
    let values = match (encoding, data_type.primitive_width()) {
        _ if data_type.is_null() => return Ok(Arc::new(NullArray::new(rows))),
        (Encoding::Coded(dictionary), _) => {
            let text = |row| Some(&**dictionary.entries().get(word(row) as usize)?);
            return strings(rows, is_valid, text);
        }
        (Encoding::Text(_), _) => {
            let text = |row| str::from_utf8(raw.heap.get(text_span(word(row) as u64))?).ok();
            return strings(rows, is_valid, text);
        }
        (_, Some(width)) => {
            let mut values = MutableBuffer::from_len_zeroed(rows * width);
            numbers.write(0..rows, 0, width, &mut values);
            values.into()
        }
        (_, None) => BooleanBuffer::collect_bool(rows, |row| base + word(row) != 0).into_inner(),
    };
    let nulls = (!raw.nulls.is_empty()).then(|| BooleanBuffer::collect_bool(rows, is_valid));
    let data = ArrayData::builder(data_type.clone()).len(rows).add_buffer(values);
    Ok(make_array(data.nulls(nulls.map(NullBuffer::new)).build().map_err(unreadable)?))
}

fn strings<'a>(
    rows: usize,
    is_valid: impl Fn(usize) -> bool,
    text: impl Fn(usize) -> Option<&'a str>,
) -> Result<ArrayRef> {
    let mut builder = StringViewBuilder::with_capacity(rows);
    for row in 0..rows {
        let damaged = || Error::Device("a string came back damaged".into());
        builder.append_option(is_valid(row).then(|| text(row).ok_or_else(damaged)).transpose()?);
    }
    Ok(Arc::new(builder.finish()))
}

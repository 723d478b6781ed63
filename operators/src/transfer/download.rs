//! Turns device columns into Arrow arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, LargeStringArray, NullArray, StringViewArray, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{TakeOptions, take};
use arrow::datatypes::DataType;
use pelton_gpu::runtime::Read;
use pelton_gpu::{Batch, Column, Device, Dictionary, Encoding, Error, Result, text_span};

use super::numbers::Numbers;
use super::unreadable;

/// One column, as the device has laid it out.
pub(crate) struct Downloaded {
    numbers: Numbers,
    nulls: Vec<u8>,
    texts: Option<Texts>,
}

enum Texts {
    Heap(Vec<u8>),
    Entries(StringViewArray),
    /// A dictionary with more entries than there are rows.
    Few(Arc<Dictionary>),
}

/// Reads all columns with as few waits as can be.
pub(crate) fn download(device: &Device, batch: &Batch) -> Result<Vec<Downloaded>> {
    let room = |column: &Column| {
        let values = MutableBuffer::from_len_zeroed(batch.rows * column.encoding.width());
        let nulls = vec![0; column.nulls.as_ref().map_or(0, |_| batch.rows)];
        (values, nulls, vec![0; column.heap().map_or(0, |heap| heap.len())])
    };
    let mut bytes = Vec::from_iter(batch.columns.iter().map(room));
    let reads = batch.columns.iter().zip(&mut bytes).flat_map(|(column, (values, nulls, heap))| {
        let parts = [
            (Some(&column.values), values.as_slice_mut()),
            (column.nulls.as_ref(), &mut nulls[..]),
            (column.heap(), &mut heap[..]),
        ];
        parts.into_iter().filter_map(|(from, into)| Some(Read { from: from?, offset: 0, into }))
    });
    device.read_all(reads)?;
    let downloaded = batch.columns.iter().zip(bytes).map(|(column, (values, nulls, heap))| {
        let (base, texts) = match &column.encoding {
            Encoding::Int(range) => (range.base(), None),
            Encoding::Coded(own) if own.entries().len() > batch.rows => {
                (0, Some(Texts::Few(own.clone())))
            }
            Encoding::Coded(own) => {
                (0, Some(Texts::Entries(StringViewArray::from_iter_values(own.entries()))))
            }
            Encoding::Text(_) => (0, Some(Texts::Heap(heap))),
            _ => (0, None),
        };
        Downloaded {
            numbers: Numbers { words: values.into(), width: column.encoding.width(), base },
            nulls,
            texts,
        }
    });
    Ok(downloaded.collect())
}

fn damaged<T>(_: T) -> Error {
    Error::Device("a string came back damaged".into())
}

impl Downloaded {
    /// Some rows as an array of this type, or of any type of text. It shares no large buffer with others.
    pub fn array(&self, rows: Range<usize>, data_type: &DataType) -> Result<ArrayRef> {
        let (count, numbers) = (rows.len(), &self.numbers);
        let flags = self.nulls.get(rows.clone()).filter(|flags| flags.contains(&1));
        let nulls = flags
            .map(|flags| NullBuffer::new(BooleanBuffer::collect_bool(count, |at| flags[at] == 0)));
        let widened = |width: usize| {
            let mut values = MutableBuffer::from_len_zeroed(count * width);
            numbers.write(rows.clone(), 0, width, &mut values);
            Buffer::from(values)
        };
        let values = match (&self.texts, data_type.primitive_width()) {
            _ if data_type.is_null() => return Ok(Arc::new(NullArray::new(count))),
            (Some(Texts::Entries(entries)), _) => {
                let codes = UInt32Array::new(widened(4).into(), nulls);
                return take(entries, &codes, Some(TakeOptions { check_bounds: true }))
                    .map_err(damaged);
            }
            (Some(Texts::Few(dictionary)), _) => {
                let entry =
                    |&code: &u64| dictionary.entries().get(code as usize).map(|own| own.as_bytes());
                return strings(widened(8).typed_data().iter().map(entry), nulls);
            }
            (Some(Texts::Heap(heap)), _) => {
                let references = &numbers.words.typed_data::<u64>()[rows];
                return strings(references.iter().map(|&own| heap.get(text_span(own))), nulls);
            }
            (None, Some(width)) => widened(width),
            (None, None) => BooleanBuffer::collect_bool(count, |at| {
                numbers.base + numbers.word(rows.start + at) != 0
            })
            .into_inner(),
        };
        let data = ArrayData::builder(data_type.clone()).len(count).add_buffer(values);
        Ok(make_array(data.nulls(nulls).build().map_err(unreadable)?))
    }
}

/// What a null row holds is ignored.
fn strings<'a>(
    texts: impl ExactSizeIterator<Item = Option<&'a [u8]>> + Clone,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    let texts =
        texts.enumerate().map(|(row, text)| if is_null(row) { Some(&[][..]) } else { text });
    let offsets =
        OffsetBuffer::<i64>::from_lengths(texts.clone().map(|text| text.map_or(0, <[u8]>::len)));
    let mut bytes = Vec::with_capacity(offsets[offsets.len() - 1] as usize);
    for text in texts {
        bytes.extend_from_slice(text.ok_or(()).map_err(damaged)?);
    }
    Ok(Arc::new(LargeStringArray::try_new(offsets, bytes.into(), nulls).map_err(damaged)?))
}

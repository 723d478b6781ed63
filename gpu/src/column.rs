//! Columns as they lie in device memory.

use std::sync::Arc;

use crate::dictionary::Dictionary;
use crate::range::Range;
use crate::runtime::Buffer;

/// The bits of a text reference that hold its length. The rest hold its offset in the heap.
pub const TEXT_LENGTH_BITS: u32 = 24;

/// The most rows in a batch, so that a row number plus one fits in 31 bits.
pub const MAX_BATCH_ROWS: usize = 1 << 30;

/// Packs the place of a string in its heap into the 64 bits that a text column stores.
pub fn text_reference(offset: u64, length: usize) -> u64 {
    offset << TEXT_LENGTH_BITS | length as u64
}

/// The bytes of its heap that a text reference stands for.
pub fn text_span(reference: u64) -> std::ops::Range<usize> {
    let offset = (reference >> TEXT_LENGTH_BITS) as usize;
    offset..offset + (reference & ((1 << TEXT_LENGTH_BITS) - 1)) as usize
}

/// What the stored values of a column stand for.
#[derive(Clone, Debug)]
pub enum Encoding {
    /// Integers, and so also booleans, decimals, dates and timestamps. Every value that is not
    /// null lies in the range. [`Range::width`] gives the bytes of a row: up to four hold the
    /// unsigned distance from the range's minimum, and 8 or 16 hold the signed value itself.
    Int(Range),
    /// IEEE single precision.
    Float32,
    /// IEEE double precision.
    Float64,
    /// Positions in a dictionary, stored as integers of [`Dictionary::codes`].
    Coded(Arc<Dictionary>),
    /// A [`text_reference`] into this heap of UTF-8 bytes.
    Text(Buffer),
}

impl Encoding {
    /// The bytes that one row takes in [`Column::values`].
    pub fn width(&self) -> usize {
        match self {
            Self::Int(range) => range.width(),
            Self::Coded(dictionary) => dictionary.codes().width(),
            Self::Float32 => 4,
            Self::Float64 | Self::Text(_) => 8,
        }
    }
}

/// One column of a [`Batch`]. Cloning shares the memory.
#[derive(Clone, Debug)]
pub struct Column {
    /// What the values stand for.
    pub encoding: Encoding,
    /// One value for each row. That of a null row is unspecified.
    pub values: Buffer,
    /// One byte for each row: 1 if it is null, else 0. Absent when no row is null.
    pub nulls: Option<Buffer>,
}

impl Column {
    /// One that has only a shape, for [`generate`](crate::generate).
    pub fn unallocated(encoding: Encoding, nullable: bool, rows: usize) -> Self {
        let values = Buffer::unallocated(rows * encoding.width());
        Self { encoding, values, nulls: nullable.then(|| Buffer::unallocated(rows)) }
    }

    /// The same for this one's encoding. It holds on to no memory.
    pub fn shape(&self, rows: usize) -> Self {
        let encoding = match &self.encoding {
            Encoding::Text(heap) => Encoding::Text(Buffer::unallocated(heap.len())),
            other => other.clone(),
        };
        Self::unallocated(encoding, self.nulls.is_some(), rows)
    }

    /// The bytes of its strings, if it is text in a heap.
    pub fn heap(&self) -> Option<&Buffer> {
        if let Encoding::Text(heap) = &self.encoding { Some(heap) } else { None }
    }
}

/// Row-aligned columns on the device.
#[derive(Clone, Debug)]
pub struct Batch {
    /// At most [`MAX_BATCH_ROWS`].
    pub rows: usize,
    /// May be empty, as for `count(*)`.
    pub columns: Vec<Column>,
}

impl Batch {
    /// One with the [shapes](Column::shape) of its columns.
    pub fn shape(&self) -> Self {
        let columns = self.columns.iter().map(|column| column.shape(self.rows));
        Self { rows: self.rows, columns: columns.collect() }
    }
}

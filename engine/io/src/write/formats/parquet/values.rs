//! The values of a flat column, as Parquet stores them: plain, or as codes of a dictionary.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType};
use hashbrown::{DefaultHashBuilder, HashTable};
use parquet::basic::Type;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// The longest text in a bound.
const BOUND_BYTES: usize = 64;

/// The least and the greatest.
pub(super) type Bounds<T> = Option<[T; 2]>;

pub(super) fn widen<T: Ord + Clone>(bounds: &mut Bounds<T>, [least, most]: [T; 2]) {
    *bounds = Some(match bounds.take() {
        Some([a, b]) => [a.min(least), b.max(most)],
        None => [least, most],
    });
}

/// The values of the page under way, and the dictionary of its column. No array has nulls.
pub(super) trait Values: Send + 'static {
    type Bound: Ord + Clone + Send;

    /// Adds the codes of an array's values, and new values to the dictionary.
    fn code(&mut self, array: &ArrayRef, codes: &mut Vec<u32>) -> Result<()>;

    /// Adds an array's values to a plain page, and widens its bounds.
    fn put(
        &self,
        array: &ArrayRef,
        out: &mut Vec<u8>,
        bounds: &mut Bounds<Self::Bound>,
    ) -> Result<()>;

    /// The dictionary's number of entries, and its plain page.
    fn dictionary(&self) -> (usize, &[u8]);

    /// The bounds of some entries.
    fn bounds_of(&self, codes: impl Iterator<Item = usize>) -> Bounds<Self::Bound>;

    fn statistics(&self, bounds: Bounds<Self::Bound>, nulls: u64) -> Statistics;

    /// About what it holds beside the dictionary's page.
    fn memory(&self) -> usize;
}

/// Integers, dates, times and decimals, which Arrow holds as `T`.
pub(super) struct Numbers<T> {
    stored_as: Type,
    width: usize,
    /// Each with its code plus one, in open addressing. At most a quarter are in use.
    slots: Vec<(T, u32)>,
    entries: Vec<T>,
    page: Vec<u8>,
}

pub(super) trait Number: ArrowNativeType + Ord + Into<i128> {}
impl<T: ArrowNativeType + Ord + Into<i128>> Number for T {}

fn numbers<T: Number>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

impl<T: Number> Numbers<T> {
    /// `width` is the bytes of a stored value.
    pub fn new(stored_as: Type, width: usize) -> Self {
        let slots = vec![Default::default(); 64];
        Self { stored_as, width, slots, entries: Vec::new(), page: Vec::new() }
    }

    /// The slot of a value, or the free one in which it belongs.
    #[inline]
    fn slot_of(slots: &[(T, u32)], value: T) -> usize {
        let folded = (value.into() ^ value.into() >> 63) as u64;
        let hash = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut slot = (hash >> 32) as usize & (slots.len() - 1);
        while slots[slot].0 != value && slots[slot].1 != 0 {
            slot = (slot + 1) & (slots.len() - 1);
        }
        slot
    }

    #[cold]
    fn insert(&mut self, value: T, slot: usize) -> u32 {
        self.entries.push(value);
        Self::put_plain(self.stored_as, self.width, &[value], &mut self.page);
        self.slots[slot] = (value, self.entries.len() as u32);
        if 4 * self.entries.len() > self.slots.len() {
            self.slots = vec![Default::default(); 2 * self.slots.len()];
            for (&entry, number) in self.entries.iter().zip(1..) {
                let slot = Self::slot_of(&self.slots, entry);
                self.slots[slot] = (entry, number);
            }
        }
        self.entries.len() as u32
    }

    fn put_plain(stored_as: Type, width: usize, values: &[T], out: &mut Vec<u8>) {
        let wide = values.iter().map(|&value| value.into());
        match stored_as {
            Type::INT32 => out.extend(wide.flat_map(|value| (value as i32).to_le_bytes())),
            Type::INT64 => out.extend(wide.flat_map(|value| (value as i64).to_le_bytes())),
            _ => wide.for_each(|value| {
                out.extend_from_slice(&(value << (128 - 8 * width)).to_be_bytes());
                out.truncate(out.len() + width - 16);
            }),
        }
    }
}

fn extremes<T: Ord + Copy>(mut values: impl Iterator<Item = T>) -> Bounds<T> {
    let first = values.next()?;
    Some(values.fold([first; 2], |[least, most], own| [least.min(own), most.max(own)]))
}

impl<T: Number> Values for Numbers<T> {
    type Bound = T;

    fn code(&mut self, array: &ArrayRef, codes: &mut Vec<u32>) -> Result<()> {
        codes.extend(numbers::<T>(array).iter().map(|&value| {
            let slot = Self::slot_of(&self.slots, value);
            match self.slots[slot].1 {
                0 => self.insert(value, slot) - 1,
                known => known - 1,
            }
        }));
        Ok(())
    }

    fn put(&self, array: &ArrayRef, out: &mut Vec<u8>, bounds: &mut Bounds<T>) -> Result<()> {
        let values = numbers::<T>(array);
        Self::put_plain(self.stored_as, self.width, &values, out);
        extremes(values.iter().copied()).into_iter().for_each(|own| widen(bounds, own));
        Ok(())
    }

    fn dictionary(&self) -> (usize, &[u8]) {
        (self.entries.len(), &self.page)
    }

    fn bounds_of(&self, codes: impl Iterator<Item = usize>) -> Bounds<T> {
        extremes(codes.map(|code| self.entries[code]))
    }

    fn statistics(&self, bounds: Bounds<T>, nulls: u64) -> Statistics {
        fn of<V>(
            bounds: Bounds<i128>,
            nulls: u64,
            convert: impl Fn(i128) -> V,
        ) -> ValueStatistics<V> {
            let [least, most] = [0, 1].map(|end| bounds.map(|bounds| convert(bounds[end])));
            ValueStatistics::new(least, most, None, Some(nulls), false)
                .with_backwards_compatible_min_max(true)
        }
        let bounds = bounds.map(|both| both.map(Into::into));
        let bytes =
            |value: i128| FixedLenByteArray::from(value.to_be_bytes()[16 - self.width..].to_vec());
        match self.stored_as {
            Type::INT32 => of(bounds, nulls, |value| value as i32).into(),
            Type::INT64 => of(bounds, nulls, |value| value as i64).into(),
            _ => of(bounds, nulls, bytes).into(),
        }
    }

    fn memory(&self) -> usize {
        size_of_val(&self.slots[..]) + size_of_val(&self.entries[..])
    }
}

#[derive(Default)]
pub(super) struct Texts {
    codes: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// Where each lies in the page.
    entries: Vec<Range<usize>>,
    page: Vec<u8>,
}

fn views(array: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(array, &DataType::Utf8View)?.as_string_view().clone())
}

fn put_text(text: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text);
}

/// Most texts differ from both bounds in their first bytes, which compare as one number.
fn text_extremes<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Bounds<Vec<u8>> {
    let start = |text: &[u8]| match text.first_chunk() {
        Some(start) => u64::from_be_bytes(*start),
        None => text
            .iter()
            .zip((0..8).rev())
            .fold(0, |all, (&byte, at)| all | u64::from(byte) << (8 * at)),
    };
    extremes(texts.map(|text| (start(text), text))).map(|both| both.map(|(_, text)| text.to_vec()))
}

/// A short text that is no less, if one can be made by raising a character.
fn short_upper_bound(text: &str) -> Option<Vec<u8>> {
    let start = &text[..text.floor_char_boundary(BOUND_BYTES)];
    start.char_indices().rev().find_map(|(at, own)| {
        let next =
            char::from_u32(u32::from(own) + 1).filter(|next| next.len_utf8() == own.len_utf8())?;
        Some(format!("{}{next}", &start[..at]).into_bytes())
    })
}

impl Texts {
    fn code_of(&mut self, text: &[u8]) -> u32 {
        let Self { codes, hasher, entries, page } = self;
        let hash = hasher.hash_one(text);
        if let Some(&code) = codes.find(hash, |&code| page[entries[code as usize].clone()] == *text)
        {
            return code;
        }
        put_text(text, page);
        entries.push(page.len() - text.len()..page.len());
        let rehash = |&code: &u32| hasher.hash_one(&page[entries[code as usize].clone()]);
        *codes.insert_unique(hash, entries.len() as u32 - 1, rehash).get()
    }
}

impl Values for Texts {
    type Bound = Vec<u8>;

    fn code(&mut self, array: &ArrayRef, codes: &mut Vec<u32>) -> Result<()> {
        // Equal views of one array are equal texts, and most repeats arrive as such. No view has all
        // its bits set.
        let (texts, mut recent) = (views(array)?, [(u128::MAX, 0); 256]);
        codes.extend(texts.views().iter().enumerate().map(|(row, &view)| {
            let hash = (view as u64 ^ (view >> 61) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let known = &mut recent[(hash >> 56) as usize];
            if known.0 != view {
                *known = (view, self.code_of(texts.value(row).as_bytes()));
            }
            known.1
        }));
        Ok(())
    }

    fn put(&self, array: &ArrayRef, out: &mut Vec<u8>, bounds: &mut Bounds<Vec<u8>>) -> Result<()> {
        let texts = views(array)?;
        let found = text_extremes(texts.bytes_iter().inspect(|text| put_text(text, out)));
        found.into_iter().for_each(|own| widen(bounds, own));
        Ok(())
    }

    fn dictionary(&self) -> (usize, &[u8]) {
        (self.entries.len(), &self.page)
    }

    fn bounds_of(&self, codes: impl Iterator<Item = usize>) -> Bounds<Vec<u8>> {
        text_extremes(codes.map(|code| &self.page[self.entries[code].clone()]))
    }

    fn statistics(&self, bounds: Bounds<Vec<u8>>, nulls: u64) -> Statistics {
        let Some([least, most]) = bounds else {
            return Statistics::byte_array(None, None, None, Some(nulls), false);
        };
        let [least, most] = [&least, &most].map(|text| String::from_utf8_lossy(text));
        let start = least.as_bytes()[..least.floor_char_boundary(BOUND_BYTES)].to_vec();
        let raised = (most.len() > BOUND_BYTES).then(|| short_upper_bound(&most)).flatten();
        let is_exact = [start.len() == least.len(), raised.is_none()];
        let [least, most] =
            [start, raised.unwrap_or_else(|| most.as_bytes().to_vec())].map(ByteArray::from);
        let all = ValueStatistics::new(Some(least), Some(most), None, Some(nulls), false);
        all.with_min_is_exact(is_exact[0]).with_max_is_exact(is_exact[1]).into()
    }

    fn memory(&self) -> usize {
        self.codes.allocation_size() + size_of_val(&self.entries[..])
    }
}

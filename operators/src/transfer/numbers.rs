//! Integers in host memory, in as few bytes as their range allows.

use std::ops::Range as Span;

use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;
use bytemuck::Pod;
use pelton_gpu::Range;

/// An integer of any width. Conversions wrap.
pub(super) trait Word: ArrowNativeType + Pod + Ord {
    fn wide(self) -> i128;
    fn wrap(value: i128) -> Self;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn wide(self) -> i128 {
                self.into()
            }

            #[inline(always)]
            fn wrap(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}
words!(u8, u16, u32, u64, i8, i16, i32, i64, i128);

/// Evaluates `$body` with `$T` as the type in which a device stores values of `$width` bytes.
macro_rules! with_word {
    ($width:expr, $T:ident => $body:expr) => {
        with_word!(@match $width, $T, $body, 1 => u8, 2 => u16, 4 => u32, 8 => i64, _ => i128)
    };
    (@match $width:expr, $T:ident, $body:expr, $($bytes:pat => $type:ty),*) => {
        match $width {
            $($bytes => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(super) use with_word;

/// Each value is `base` plus a stored word.
#[derive(Debug)]
pub(super) struct Numbers {
    pub words: Buffer,
    pub width: usize,
    pub base: i128,
}

impl Numbers {
    /// Words that stand for themselves.
    pub fn plain<T: Word>(words: Vec<T>) -> Self {
        Self { words: Buffer::from_vec(words), width: size_of::<T>(), base: 0 }
    }

    /// Also gives the bounds of the values that are not null, if there are any.
    pub fn narrowed<T: Word>(values: &[T], nulls: Option<&NullBuffer>) -> (Self, Option<Range>) {
        let bounds = match nulls {
            None => bounds(values.iter().copied()),
            Some(nulls) => bounds(nulls.valid_indices().map(|row| values[row])),
        };
        let range = bounds.unwrap_or(Range::point(0));
        let (width, base) = (range.width(), range.base());
        let words = with_word!(width, W => {
            let words = values.iter().map(|value| W::wrap(value.wide().wrapping_sub(base)));
            Buffer::from_vec(words.collect::<Vec<W>>())
        });
        (Self { words, width, base }, bounds)
    }

    /// The stored word of a row.
    pub fn word(&self, row: usize) -> i128 {
        with_word!(self.width, W => self.words.typed_data::<W>()[row].wide())
    }

    /// Writes some of the values, each plus `shift`, as words of `width` bytes.
    pub fn write(&self, rows: Span<usize>, shift: i128, width: usize, to: &mut [u8]) {
        let shift = self.base.wrapping_add(shift);
        with_word!(self.width, From => with_word!(width, To => {
            let from = &self.words.typed_data::<From>()[rows];
            for (to, from) in bytemuck::cast_slice_mut::<u8, To>(to).iter_mut().zip(from) {
                *to = To::wrap(from.wide().wrapping_add(shift));
            }
        }))
    }
}

fn bounds<T: Word>(mut values: impl Iterator<Item = T>) -> Option<Range> {
    let first = values.next()?;
    let (min, max) = values.fold((first, first), |(min, max), v| (min.min(v), max.max(v)));
    Some(Range::new(min.wide(), max.wide()))
}

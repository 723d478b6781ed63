//! Items as lines of text.

use std::io::Write;

use bytes::Bytes;

use crate::steps::{BLOCK_BYTES, Items};

/// An item that can be a line of text. The parts of a tuple or a `Vec` have tabs between them, and
/// `None` is nothing. Text is written as it is, even if it has a tab or a line break.
pub trait Line {
    /// Appends it, without a line break.
    fn write_to(&self, line: &mut Vec<u8>);
}

impl Line for String {
    fn write_to(&self, line: &mut Vec<u8>) {
        line.extend_from_slice(self.as_bytes());
    }
}

impl<T: Line> Line for Option<T> {
    fn write_to(&self, line: &mut Vec<u8>) {
        self.iter().for_each(|value| value.write_to(line));
    }
}

impl<T: Line> Line for Vec<T> {
    fn write_to(&self, line: &mut Vec<u8>) {
        for (at, value) in self.iter().enumerate() {
            line.extend((at > 0).then_some(b'\t'));
            value.write_to(line);
        }
    }
}

macro_rules! displayed {
    ($($type:ty)*) => {$(
        impl Line for $type {
            fn write_to(&self, line: &mut Vec<u8>) {
                write!(line, "{self}").ok();
            }
        }
    )*};
}
displayed!(bool char f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! tuple {
    ($($part:ident $at:tt)*) => {
        impl<A: Line, $($part: Line),*> Line for (A, $($part),*) {
            fn write_to(&self, line: &mut Vec<u8>) {
                self.0.write_to(line);
                $(
                    line.push(b'\t');
                    self.$at.write_to(line);
                )*
            }
        }
    };
}
tuple!(B 1);
tuple!(B 1 C 2);
tuple!(B 1 C 2 D 3);
tuple!(B 1 C 2 D 3 E 4);
tuple!(B 1 C 2 D 3 E 4 F 5);

pub(super) fn write_all<T: Line + 'static>(items: Items<T>) -> Items<Bytes> {
    let mut items = items.fuse();
    Box::new(std::iter::from_fn(move || {
        let mut block = Vec::new();
        while block.len() < BLOCK_BYTES
            && let Some(item) = items.next()
        {
            item.write_to(&mut block);
            block.push(b'\n');
        }
        (!block.is_empty()).then(|| block.into())
    }))
}

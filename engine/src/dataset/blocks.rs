//! Items as bytes. Each has its length before it, so one that reads back wrongly is noticed.

use std::marker::PhantomData;

use bytes::Bytes;
use pelton_base::{Error, Result};
use postcard::ser_flavors::Flavor;
use serde::Serialize;

use crate::steps::{BLOCK_BYTES, Block, Data, Items, OrStop};

/// All of a task's unfinished blocks together stay below this, unless it has thousands of buckets.
const COLLECTED_BYTES: usize = 16 << 20;
const LEAST_BLOCK_BYTES: usize = 4 << 10;
const MAX_ITEM_BYTES: usize = 1 << 30;
/// In place of a length of one byte, it says that four follow.
const LONG: u8 = u8::MAX;

pub(super) fn encode<T: Serialize>(item: &T, block: &mut Vec<u8>) -> Result<()> {
    block.push(LONG);
    let start = block.len();
    *block = postcard::to_extend(item, std::mem::take(block)).map_err(unsendable::<T>)?;
    match block.len() - start {
        length if length < LONG.into() => block[start - 1] = length as u8,
        length @ ..=MAX_ITEM_BYTES => _ = block.splice(start..start, (length as u32).to_le_bytes()),
        _ => return Err(Error::failed(format!("an item has over {} GiB", MAX_ITEM_BYTES >> 30))),
    }
    Ok(())
}

#[cold]
fn unsendable<T>(cause: postcard::Error) -> Error {
    Error::unsendable(&format!("an item of the type {}", std::any::type_name::<T>()), cause)
}

/// The items of one block.
pub(super) struct Decoder<T> {
    block: Bytes,
    at: usize,
    items: PhantomData<fn() -> T>,
}

pub(super) fn decode<T: Data>(block: Bytes) -> Decoder<T> {
    Decoder { block, at: 0, items: PhantomData }
}

pub(super) fn decode_all<T: Data>(blocks: Items<Bytes>) -> Items<T> {
    Box::new(blocks.flat_map(decode).map(OrStop::or_stop))
}

impl<T: Data> Iterator for Decoder<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        let (head, length) = match self.block[self.at..] {
            [] => return None,
            [LONG, a, b, c, d, ..] => (5, u32::from_le_bytes([a, b, c, d]) as usize),
            [short, ..] => (1, short.into()),
        };
        let bytes = &self.block[self.at + head..][..length];
        self.at += head + length;
        Some(match postcard::take_from_bytes(bytes) {
            Ok((item, [])) => Ok(item),
            Ok(_) => Err(unsendable::<T>(postcard::Error::DeserializeBadEncoding)),
            Err(cause) => Err(unsendable::<T>(cause)),
        })
    }
}

/// Deals items out to buckets, each of which keeps their order.
pub(super) fn scatter<T: Serialize + 'static>(
    items: Items<T>,
    buckets: usize,
    mut bucket_of: impl FnMut(&T) -> usize + 'static,
) -> Items<Block> {
    let full = (COLLECTED_BYTES / buckets).clamp(LEAST_BLOCK_BYTES, BLOCK_BYTES);
    let (mut blocks, mut items) = (vec![Vec::new(); buckets], items.fuse());
    Box::new(std::iter::from_fn(move || {
        for item in &mut items {
            let bucket = bucket_of(&item);
            encode(&item, &mut blocks[bucket]).or_stop();
            if blocks[bucket].len() >= full {
                let block = Bytes::copy_from_slice(&blocks[bucket]);
                blocks[bucket].clear();
                return Some((bucket, block));
            }
        }
        while blocks.pop_if(|block| block.is_empty()).is_some() {}
        blocks.pop().map(|block| (blocks.len(), Bytes::copy_from_slice(&block)))
    }))
}

/// About how much memory an item takes.
pub(super) fn weigh<T: Serialize>(item: &T) -> usize {
    const ALLOCATION: usize = 16;
    let parts = || postcard::serialize_with_flavor(item, Scales(ALLOCATION)).unwrap_or(0);
    size_of::<T>() + if std::mem::needs_drop::<T>() { parts() } else { 0 }
}

/// Is given each text, and each number in its shortest form, as one piece.
struct Scales(usize);

impl Flavor for Scales {
    type Output = usize;

    fn try_extend(&mut self, piece: &[u8]) -> postcard::Result<()> {
        self.0 += piece.len().next_multiple_of(size_of::<u64>());
        Ok(())
    }

    fn try_push(&mut self, _: u8) -> postcard::Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_is_near_the_memory_that_is_taken() {
        assert_eq!(weigh(&(1_u64, 2_u64)), 16);
        assert!((1024..1100).contains(&weigh(&"x".repeat(1000))));
        assert!((8024..8100).contains(&weigh(&vec![1_u64; 1000])));
        assert!((1024..1100).contains(&weigh(&vec![1_u8; 1000])));
    }
}

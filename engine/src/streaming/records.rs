//! Keys and values in blocks, and the merge of sorted runs of them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::rc::Rc;

use bytes::Bytes;

use crate::steps::{BLOCK_BYTES, Items, Scope, Spill, SpilledRun};

/// More runs than this are merged in rounds, since each holds a few blocks.
const MERGED_AT_ONCE: usize = 64;
/// In place of a length of one byte, it says that four follow.
const LONG: u8 = u8::MAX;

/// In a block, three lengths and then the three parts. The rank is left out if it is the key.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub rank: &'a [u8],
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// All of it.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn write(block: &mut Vec<u8>, parts: [&[u8]; 3]) {
        for length in parts.map(<[u8]>::len) {
            block.push(length.min(LONG.into()) as u8);
            if length >= LONG.into() {
                block.extend((length as u32).to_le_bytes());
            }
        }
        parts.iter().for_each(|part| block.extend_from_slice(part));
    }

    /// The first of a block.
    #[inline]
    pub fn read(block: &'a [u8]) -> Self {
        let mut at = 0;
        let lengths = [(); 3].map(|()| {
            let (head, length) = match block[at..] {
                [LONG, a, b, c, d, ..] => (5, u32::from_le_bytes([a, b, c, d]) as usize),
                _ => (1, block[at].into()),
            };
            at += head;
            length
        });
        let [rank, key, value] = lengths.map(|length| {
            at += length;
            &block[at - length..at]
        });
        Self { rank: if rank.is_empty() { key } else { rank }, key, value, bytes: &block[..at] }
    }

    pub fn all(mut block: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let record = (!block.is_empty()).then(|| Self::read(block))?;
            block = &block[record.bytes.len()..];
            Some(record)
        })
    }

    /// The first seven bytes of its rank and their count, or 8 if there are more. Most comparisons
    /// need nothing else.
    #[inline]
    pub fn prefix(&self) -> u64 {
        let first = self.rank.iter().take(7).zip([56, 48, 40, 32, 24, 16, 8]);
        first.fold(self.rank.len().min(8) as u64, |all, (&byte, shift)| {
            all | u64::from(byte) << shift
        })
    }
}

#[inline]
pub(super) fn compare<'a>(
    prefixes: (u64, u64),
    records: impl FnOnce() -> [Record<'a>; 2],
) -> Ordering {
    prefixes.0.cmp(&prefixes.1).then_with(|| match prefixes.0 as u8 {
        8 => {
            let [a, b] = records();
            a.rank.cmp(b.rank)
        }
        _ => Ordering::Equal,
    })
}

/// A run's next record. The least comes first in a heap.
struct Cursor {
    prefix: u64,
    block: Bytes,
    at: usize,
    rest: Items<Bytes>,
}

impl Cursor {
    fn record(&self) -> Record<'_> {
        Record::read(&self.block[self.at..])
    }

    /// False at the run's end.
    #[inline]
    fn advance(&mut self, bytes: usize) -> bool {
        self.at += bytes;
        while self.at == self.block.len() {
            let Some(block) = self.rest.next() else { return false };
            (self.block, self.at) = (block, 0);
        }
        self.prefix = self.record().prefix();
        true
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        compare((other.prefix, self.prefix), || [other.record(), self.record()])
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

pub(super) fn merge(mut runs: Vec<Items<Bytes>>, scope: &Rc<Scope>) -> Items<Bytes> {
    while runs.len() > MERGED_AT_ONCE {
        let (spill, mut longer) = (Spill::new(scope), Vec::new());
        while !runs.is_empty() {
            let some = runs.split_off(runs.len().saturating_sub(MERGED_AT_ONCE));
            longer.push(
                spill.read(SpilledRun::from_iter(
                    merge(some, scope).map(|block| spill.write(&block)),
                )),
            );
        }
        runs = longer;
    }
    if runs.len() == 1 {
        return runs.remove(0);
    }
    let cursors = runs.into_iter().filter_map(|rest| {
        let mut cursor = Cursor { prefix: 0, block: Bytes::new(), at: 0, rest };
        cursor.advance(0).then_some(cursor)
    });
    let mut heap = BinaryHeap::from_iter(cursors);
    Box::new(std::iter::from_fn(move || {
        let mut block = Vec::with_capacity(BLOCK_BYTES + 1024);
        while block.len() < BLOCK_BYTES
            && let Some(mut least) = heap.peek_mut()
        {
            let bytes = least.record().bytes;
            block.extend_from_slice(bytes);
            let length = bytes.len();
            if !least.advance(length) {
                PeekMut::pop(least);
            }
        }
        (!block.is_empty()).then(|| block.into())
    }))
}

//! The stored bytes of a column chunk, and their way into pinned memory.
//!
//! Copying is most of a first run's time. So a local file is read straight into pinned memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use crc32fast::Hasher;

#[derive(Clone)]
pub(super) enum Stored {
    InFile(Arc<File>, Range<u64>),
    InMemory(Bytes),
}

impl Stored {
    pub fn len(&self) -> usize {
        match self {
            Self::InFile(_, range) => (range.end - range.start) as usize,
            Self::InMemory(bytes) => bytes.len(),
        }
    }

    /// As many of these bytes as it has.
    pub fn bytes(&self, range: Range<usize>) -> Option<Bytes> {
        let range = range.start..range.end.min(self.len());
        if let Self::InMemory(bytes) = self {
            return Some(bytes.slice(range));
        }
        let mut bytes = vec![0; range.len()];
        self.read(range.start, &mut bytes).then(|| bytes.into())
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> bool {
        match self {
            Self::InFile(file, range) => {
                file.read_exact_at(into, range.start + offset as u64).is_ok()
            }
            Self::InMemory(bytes) => {
                into.copy_from_slice(&bytes[offset..][..into.len()]);
                true
            }
        }
    }
}

/// Stored bytes that are copied piece by piece, and checked on their way.
pub(super) struct Outgoing {
    stored: Stored,
    copied: usize,
    /// The pages that have a checksum and are not through yet, the last first.
    checksums: Vec<(Range<usize>, u32)>,
    hasher: Hasher,
    pub is_sound: bool,
}

impl Outgoing {
    pub fn new(stored: Stored, mut checksums: Vec<(Range<usize>, u32)>) -> Self {
        checksums.reverse();
        Self { stored, copied: 0, checksums, hasher: Hasher::new(), is_sound: true }
    }

    pub fn left(&self) -> usize {
        self.stored.len() - self.copied
    }

    /// Takes no more than are left.
    pub fn copy_next(&mut self, into: &mut [u8]) {
        let (start, end) = (self.copied, self.copied + into.len());
        self.is_sound &= self.stored.read(start, into);
        self.copied = end;
        while let Some((page, expected)) = self.checksums.last().filter(|own| own.0.start <= end) {
            self.hasher.update(&into[page.start.max(start) - start..page.end.min(end) - start]);
            if page.end > end {
                break;
            }
            self.is_sound &= std::mem::take(&mut self.hasher).finalize() == *expected;
            self.checksums.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_holds_however_its_page_is_cut() {
        let bytes = Vec::from_iter(0..40_u8);
        let checksums =
            [3..17, 17..17, 20..40].map(|page| (page.clone(), crc32fast::hash(&bytes[page])));
        for (piece, flipped) in (1..=40).flat_map(|piece| (0..40).map(move |at| (piece, at))) {
            let (mut stored, mut copy) = (bytes.clone(), [0; 40]);
            stored[flipped] ^= 1;
            let mut outgoing =
                Outgoing::new(Stored::InMemory(stored.clone().into()), checksums.to_vec());
            copy.chunks_mut(piece).for_each(|into| outgoing.copy_next(into));
            let is_covered = checksums.iter().any(|(page, _)| page.contains(&flipped));
            assert_eq!(
                (outgoing.is_sound, &copy[..]),
                (!is_covered, &stored[..]),
                "{piece} {flipped}"
            );
        }
    }
}

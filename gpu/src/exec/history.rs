//! What an execution has learnt from its device so far. A dry run that is told the same takes the same
//! way, and has to guess only from there on.

use crate::column::Batch;
use crate::runtime::Read;

/// Work that is cut into so many pieces repeats its programs.
const MAX_BYTES: usize = 8 << 20;
/// About what an entry takes, beside its contents.
const ENTRY_BYTES: usize = 1 << 10;

#[derive(Default)]
pub(super) struct History {
    /// The bytes of each read.
    pub reads: Vec<Vec<u8>>,
    /// The source of each scan that has begun, and the shapes of its batches.
    pub scans: Vec<(usize, Vec<Batch>)>,
    bytes: usize,
}

impl History {
    /// Whether nothing has been left out.
    pub fn is_whole(&self) -> bool {
        self.bytes <= MAX_BYTES
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes += ENTRY_BYTES + bytes;
        self.is_whole()
    }

    pub fn note_reads(&mut self, reads: &[Read]) {
        for read in reads {
            if self.has_room(read.into.len()) {
                self.reads.push(read.into.to_vec());
            }
        }
    }

    /// Gives the scan's number.
    pub fn begin_scan(&mut self, source: usize) -> usize {
        self.scans.push((source, Vec::new()));
        self.scans.len() - 1
    }

    pub fn note_batch(&mut self, scan: usize, batch: &Batch) {
        if self.has_room(0) {
            self.scans[scan].1.push(batch.shape());
        }
    }
}

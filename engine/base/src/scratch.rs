//! The one kind of scratch file. It has no name, so the system removes it however the process ends.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::{Error, ErrorKind, Result};

/// Any number of threads can write and read it at once.
#[derive(Debug)]
pub struct ScratchFile {
    file: File,
    folder: PathBuf,
    end: AtomicU64,
}

impl ScratchFile {
    pub fn new(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|cause| failure(folder, &cause))?;
        Ok(Self { file, folder: folder.into(), end: AtomicU64::new(0) })
    }

    /// The bytes that have been reserved or appended.
    pub fn size(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// Sets a place aside at the end.
    pub fn reserve(&self, bytes: usize) -> Range<u64> {
        let start = self.end.fetch_add(bytes as u64, Ordering::Relaxed);
        start..start + bytes as u64
    }

    pub fn write_at(&self, start: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, start).map_err(|cause| failure(&self.folder, &cause))
    }

    /// Gives the place of the bytes.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let place = self.reserve(bytes.len());
        self.write_at(place.start, bytes).map(|()| place)
    }

    pub fn read(&self, place: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        let read = self.file.read_exact_at(&mut bytes, place.start);
        read.map(|()| bytes.into()).map_err(|cause| failure(&self.folder, &cause))
    }
}

fn failure(folder: &Path, cause: &io::Error) -> Error {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let folder = folder.display();
    let message = match cause.kind() {
        StorageFull | QuotaExceeded => format!(
            "the disk is full: scratch files in '{folder}' need more space. Free some, set \
             'scratch' to a folder on another disk, or raise 'memory'"
        ),
        _ => format!(
            "cannot use scratch files in '{folder}': {cause}. Set 'scratch' to another folder"
        ),
    };
    Error::new(ErrorKind::Execution, message)
}

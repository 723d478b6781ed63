//! Memory that another process of the same user can read. It has no path, so it ends with its owner.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// New pages cost more than the copy does, so some segments are kept for later.
const KEPT_SEGMENTS: usize = 16;
const MOST_KEPT_BYTES: u64 = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    process: u32,
    descriptor: i32,
    /// In another container, the same numbers stand for another file.
    name: String,
}

pub(super) struct Segment {
    file: File,
    bytes: u64,
    pub place: Place,
}

#[derive(Default)]
pub(super) struct Segments(Mutex<Vec<Segment>>);

impl Segment {
    fn new() -> io::Result<Self> {
        let name = uuid::Uuid::new_v4().to_string();
        let label = CString::new(format!("pelton-{name}"))?;
        // SAFETY: the label ends with a zero, and nothing else owns the new descriptor.
        let file = unsafe {
            match libc::memfd_create(label.as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        let place = Place { process: std::process::id(), descriptor: file.as_raw_fd(), name };
        Ok(Self { file, bytes: 0, place })
    }
}

impl Segments {
    pub fn fill(&self, chunks: &[Bytes]) -> io::Result<Segment> {
        let kept = self.0.lock().pop();
        let (mut segment, mut end) = (kept.map_or_else(Segment::new, Ok)?, 0);
        for chunk in chunks {
            segment.file.write_all_at(chunk, end)?;
            end += chunk.len() as u64;
        }
        segment.bytes = segment.bytes.max(end);
        Ok(segment)
    }

    pub fn give_back(&self, segment: Segment) {
        let mut kept = self.0.lock();
        if kept.len() < KEPT_SEGMENTS && segment.bytes <= MOST_KEPT_BYTES {
            kept.push(segment);
        }
    }
}

impl Place {
    pub fn read(&self, lengths: &[usize]) -> io::Result<Vec<Bytes>> {
        let expected = PathBuf::from(format!("/memfd:pelton-{} (deleted)", self.name));
        let check = |link: &str| match std::fs::read_link(link)? == expected {
            true => Ok(()),
            false => Err(io::Error::other("it is another file here")),
        };
        let link = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        check(&link)?;
        let (file, mut start) = (File::open(&link)?, 0);
        // The owner may just have closed it, and given its number to another file.
        check(&format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let read = |&length: &usize| {
            let mut chunk = vec![0; length];
            file.read_exact_at(&mut chunk, start)?;
            start += length as u64;
            Ok(chunk.into())
        };
        lengths.iter().map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_stands_for_its_own_segment_and_no_other_file() {
        let chunks = [Bytes::from("one"), Bytes::new(), Bytes::from("three")];
        let segment = Segments::default().fill(&chunks).unwrap();
        assert_eq!(segment.place.read(&[3, 0, 5]).unwrap(), chunks);
        let other = Segments::default().fill(&chunks).unwrap();
        let place = Place { descriptor: other.place.descriptor, ..segment.place };
        assert_eq!(place.read(&[3]).unwrap_err().to_string(), "it is another file here");
    }
}

//! Tells whether a file is still the one that was listed.

use std::fs::{File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;

use object_store::ObjectMeta;

use crate::stores::read_at;

pub(super) const CHANGED: &str = "it changed while it was read";

/// So much of each end of a file goes into its fingerprint.
const END_BYTES: u64 = 4 << 10;

/// What stands for a store's tag where the file is local.
pub(super) fn local_tag(metadata: &Metadata) -> String {
    format!("{:x}-{}", metadata.ino(), times(metadata))
}

/// Copying tools set the modified time back, but nothing can do that to the changed time.
fn times(metadata: &Metadata) -> String {
    let [changed, modified] =
        [(metadata.ctime(), metadata.ctime_nsec()), (metadata.mtime(), metadata.mtime_nsec())];
    format!("{:x}.{:x}-{:x}.{:x}", changed.0, changed.1, modified.0, modified.1)
}

/// The inode is left out, since machines that mount one folder can number its files differently.
pub(super) fn is_same_local(listed: &ObjectMeta, found: &Metadata) -> bool {
    let then = listed.e_tag.as_deref().and_then(|tag| tag.split_once('-'));
    listed.size == found.len() && then.is_none_or(|(_, then)| then == times(found))
}

/// Listings and replies differ in whether they quote a tag.
pub(super) fn is_same_remote(listed: &ObjectMeta, found: &ObjectMeta) -> bool {
    let tags = listed.e_tag.as_ref().zip(found.e_tag.as_ref());
    listed.size == found.size
        && tags.is_none_or(|(a, b)| a.trim_matches('"') == b.trim_matches('"'))
}

/// A hash of both ends of a file's first `size` bytes. It stays the same while the file only grows.
pub(super) fn fingerprint(file: &File, size: u64) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for end in [0..size.min(END_BYTES), size.saturating_sub(END_BYTES)..size] {
        hasher.write(&read_at(file, &end)?);
    }
    Ok(hasher.finish())
}

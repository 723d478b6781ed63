//! Tells whether a file is still the one that was listed.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;

use object_store::ObjectMeta;
pub(super) use pelton_base::local_files::{is_same_local, local_tag};

use crate::stores::read_at;

pub(super) const CHANGED: &str = "it changed while it was read";

/// So much of each end of a file goes into its fingerprint.
const END_BYTES: u64 = 4 << 10;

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

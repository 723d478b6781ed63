//! Joins a table's small files into bundles, if it has very many.
//!
//! A file costs some kilobytes in a snapshot and a plan. A bundle is one file to both, with the path
//! of its first member and the bytes of all, so their memory does not grow with the number of files.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::DateTime;
use object_store::ObjectMeta;
use object_store::path::Path;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::file::{File, Members};
use crate::partitions;

/// About the most files or bundles in a table, unless it has more partitions.
const MOST: usize = 4096;

const MANY_FILES: usize = 64;
const MOST_MEAN_BYTES: u64 = 512 << 10;
const MOST_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Member<'a> {
    name: &'a str,
    path: &'a str,
    size: u64,
    modified: (i64, u32),
    e_tag: Option<&'a str>,
    version: Option<&'a str>,
}

pub(super) fn are_many_and_small(files: &[File]) -> bool {
    are_many_and_small_sizes(&Vec::from_iter(files.iter().map(|file| file.meta.size)))
}

pub(super) fn are_many_and_small_sizes(sizes: &[u64]) -> bool {
    sizes.len() >= MANY_FILES
        && sizes.iter().all(|&size| size <= MOST_BYTES)
        && sizes.iter().sum::<u64>() <= MOST_MEAN_BYTES * sizes.len() as u64
}

pub(super) fn are_needed(files: &[File]) -> bool {
    files.len() > MOST && are_many_and_small(files)
}

/// Joins neighbours in the same partition. Their paths decide where a bundle starts, so a file that
/// comes or goes leaves the other bundles as they were.
pub(super) fn gather(files: &[File]) -> Vec<File> {
    let mean_length = files.len().div_ceil(MOST).next_power_of_two() as u64;
    let hash =
        |file: &File| BuildHasherDefault::<DefaultHasher>::new().hash_one(&file.meta.location);
    let belongs = |last: &File, next: &File| {
        hash(next) % mean_length != 0 && partitions::are_in_the_same(last, next)
    };
    files.chunk_by(belongs).map(join).collect()
}

/// Some files of one partition as one.
pub(super) fn join(files: &[File]) -> File {
    let mut bundle = files[0].clone();
    if files.len() > 1 {
        let members = Vec::from_iter(files.iter().map(Member::of));
        let bytes = postcard::to_stdvec(&members).expect("members are plain data");
        bundle.meta.size = members.iter().map(|member| member.size).sum();
        bundle.meta.e_tag = Some(BASE64_STANDARD.encode(Sha256::digest(&bytes)));
        bundle.members = Some(Members(lz4_flex::compress_prepend_size(&bytes).into()));
    }
    bundle
}

/// The files that a bundle was joined from, or the file itself.
pub(super) fn open(file: &File) -> Result<Vec<File>> {
    let Some(members) = &file.members else { return Ok(vec![file.clone()]) };
    let files = members.starting_in(0..u64::MAX)?.into_iter();
    Ok(files.map(|member| File { folders: file.folders.clone(), ..member }).collect())
}

impl Members {
    /// Those that start among some bytes of the bundle, without their folders.
    pub fn starting_in(&self, bytes: Range<u64>) -> Result<Vec<File>> {
        let unpacked = lz4_flex::decompress_size_prepended(&self.0).map_err(garbled)?;
        let (mut files, mut start) = (Vec::new(), 0);
        for member in postcard::from_bytes::<Vec<Member>>(&unpacked).map_err(garbled)? {
            if bytes.contains(&start) {
                files.push(member.to_file()?);
            }
            start += member.size;
        }
        Ok(files)
    }
}

impl<'a> Member<'a> {
    fn of(File { name, meta, .. }: &'a File) -> Self {
        Self {
            name,
            path: meta.location.as_ref(),
            size: meta.size,
            modified: (meta.last_modified.timestamp(), meta.last_modified.timestamp_subsec_nanos()),
            e_tag: meta.e_tag.as_deref(),
            version: meta.version.as_deref(),
        }
    }

    fn to_file(&self) -> Result<File> {
        let (seconds, nanoseconds) = self.modified;
        let meta = ObjectMeta {
            location: Path::parse(self.path)
                .map_err(|cause| Error::unreadable(self.name, cause))?,
            last_modified: DateTime::from_timestamp(seconds, nanoseconds).unwrap_or_default(),
            size: self.size,
            e_tag: self.e_tag.map(Into::into),
            version: self.version.map(Into::into),
        };
        Ok(File::new(self.name.into(), Vec::new(), meta))
    }
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("a list of files cannot be unpacked: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(folder: &str, number: usize) -> File {
        let meta = ObjectMeta {
            location: Path::parse(format!("data/{folder}/{number:06} é%.parquet")).unwrap(),
            last_modified: DateTime::from_timestamp(number as i64 - 5, 7).unwrap(),
            size: 10 + number as u64 % 3,
            e_tag: Some(format!("tag {number}")),
            version: number.is_multiple_of(2).then(|| "even".into()),
        };
        File::new(format!("{folder}/{number}"), vec![folder.into()], meta)
    }

    fn files(count: usize) -> Vec<File> {
        (0..count).map(|number| file("all", number)).collect()
    }

    #[test]
    fn the_number_of_bundles_is_bounded_and_they_hold_each_file_once() {
        for count in [MOST + 1, 3 * MOST, 25 * MOST] {
            let (files, bundles) = (files(count), gather(&files(count)));
            assert!((MOST / 3..MOST).contains(&bundles.len()), "{} of {count}", bundles.len());
            assert!(bundles.iter().flat_map(|bundle| open(bundle).unwrap()).eq(files));
        }
    }

    #[test]
    fn a_bundle_stays_in_its_partition() {
        let files = Vec::from_iter((0..3 * MOST).map(|at| file(&format!("k={}", at / 5), at)));
        assert!(gather(&files).iter().flat_map(|bundle| open(bundle).unwrap()).eq(files));
    }

    #[test]
    fn a_file_that_changes_or_goes_gives_one_new_version() {
        let before = gather(&files(3 * MOST));
        let new_versions = |files: &[File]| {
            let is_new = |bundle: &&File| before.iter().all(|old| old.meta != bundle.meta);
            gather(files).iter().filter(is_new).count()
        };
        let inner = open(before.iter().find(|file| file.members.is_some()).unwrap()).unwrap();
        let mut files = files(3 * MOST);
        let at = files.iter().position(|file| *file == inner[1]).unwrap();
        files[at].meta.e_tag = Some("rewritten".into());
        assert_eq!(new_versions(&files), 1);
        files.remove(at);
        assert_eq!(new_versions(&files), 1);
    }

    #[test]
    fn ranges_that_cover_a_bundle_give_each_member_once() {
        let bundle = join(&files(5));
        let (members, size) = (bundle.members.unwrap(), bundle.meta.size);
        for cut in 0..=size {
            let found = [0..cut, cut..size].map(|bytes| members.starting_in(bytes).unwrap());
            let names = Vec::from_iter(found.iter().flatten().map(|file| file.name.as_str()));
            assert_eq!(names, ["all/0", "all/1", "all/2", "all/3", "all/4"], "at {cut}");
        }
    }
}

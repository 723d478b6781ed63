//! Keeps a copy that ends late from bringing back a file that a later commit has removed.
//!
//! A store cannot make a copy conditional, and no one can call one back. So two kinds of records stay
//! in the control folder for a day. A write that nothing disturbs leaves neither.
//!
//! | Name | Says |
//! | --- | --- |
//! | `copying-JOB` | A copy of one of the job's files may still be under way |
//! | `removed-JOB.N` | That commit removed these files of such jobs. They do not count if they come back |
//!
//! A copy starts only while its commit's claim stands, and the first record is made before the claim
//! goes. So every commit that could remove the file finds the record.

use std::collections::HashSet;
use std::io;

use bytes::Bytes;
use object_store::path::Path;

use super::claim::Claim;
use super::control::{ABANDONED_AFTER, CONTROL, Control, job_in};
use super::journal::Journal;
use super::storage::{Entry, Storage, below};

const COPYING: &str = "copying-";
const REMOVED: &str = "removed-";

impl Claim {
    pub async fn expect_late_copies(&self) -> io::Result<()> {
        let record = self.control.folder.clone().join(format!("{COPYING}{}", self.job));
        self.control.storage.create(&record, Bytes::new()).await.map(drop)
    }

    /// Call it before the journal's files are removed.
    pub async fn leave_tombstones(&self, journal: &Journal) -> io::Result<()> {
        if journal.tombstones.is_empty() {
            return Ok(());
        }
        let name = format!("{REMOVED}{}.{}", self.job, self.attempt);
        let record = Journal::new(Vec::new(), journal.tombstones.clone()).encode()?;
        self.control.storage.create(&self.control.folder.clone().join(name), record).await.map(drop)
    }
}

/// The records of one kind in a listing: the path of each, the rest of its name, and its output.
fn records<'a>(
    entries: &'a [Entry],
    kind: &'a str,
) -> impl Iterator<Item = (&'a Path, &'a str, Path)> {
    entries.iter().filter_map(move |Entry { path, .. }| {
        let rest = path.filename()?.strip_prefix(kind)?;
        let folder = path.parent().filter(|folder| folder.filename() == Some(CONTROL))?;
        Some((path, rest, folder.parent()?))
    })
}

/// The files that do not count, by the records in a listing.
pub(super) async fn tombstones(
    storage: &dyn Storage,
    entries: &[Entry],
) -> io::Result<HashSet<Path>> {
    let mut files = HashSet::new();
    for (record, _, root) in Vec::from_iter(records(entries, REMOVED)) {
        let Some(bytes) = storage.read(record).await? else { continue };
        for file in Journal::decode(&bytes, record)?.remove {
            files.insert(below(&root, &file)?);
        }
    }
    Ok(files)
}

/// Those of a commit's removals that could come back. A name without a job in it gets no tombstone,
/// since a later file may have it too.
pub(super) fn at_risk(removals: &[String], entries: &[Entry]) -> Vec<String> {
    let jobs: HashSet<_> = records(entries, COPYING).map(|(_, job, _)| job).collect();
    let is_at_risk = |file: &&String| job_in(file).is_some_and(|job| jobs.contains(job));
    removals.iter().filter(is_at_risk).cloned().collect()
}

/// For the writer whose turn it is: removes the files that have come back, and then the old records.
/// `entries` is a listing of the output and of the control folders above it, and loses those files.
pub(super) async fn clean_up(control: &Control, entries: &mut Vec<Entry>) -> io::Result<()> {
    let Control { storage, root, .. } = control;
    let removed = tombstones(storage.as_ref(), entries).await?;
    let back = entries.extract_if(.., |entry| removed.contains(&entry.path));
    let back = Vec::from_iter(back.map(|entry| entry.path));
    if !back.is_empty() {
        storage.remove(back).await?;
    }
    let all = records(entries, COPYING).chain(records(entries, REMOVED));
    for (record, ..) in Vec::from_iter(all.filter(|(.., output)| output.prefix_matches(root))) {
        let made = storage.modified(record).await?;
        if made.is_some_and(|made| made < storage.now() - ABANDONED_AFTER) {
            storage.remove(vec![record.clone()]).await?;
        }
    }
    Ok(())
}

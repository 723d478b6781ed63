//! The few operations that a commit needs of a disk or an object store.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::path::Path;

use super::bucket::Bucket;
use super::disk::Disk;
use crate::stores::Place;

/// Something that a listing found.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub path: Path,
    pub is_empty: bool,
    pub links_to_folder: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Children,
    All,
}

/// Whoever keeps this keeps a lease.
pub(crate) type Hold = Box<dyn Any + Send + Sync>;

/// A file that is being written.
#[async_trait]
pub trait Sink: Send {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()>;

    /// The most bytes that it holds in memory.
    fn memory(&self) -> usize;

    /// Once this has returned, the file outlasts a loss of power.
    async fn close(self: Box<Self>) -> io::Result<()>;
}

/// What is missing is never an error here, unless it is the folder of a new file.
#[async_trait]
pub(crate) trait Storage: Debug + Send + Sync {
    /// It follows no links, and may give a hidden folder in place of what that holds.
    async fn list(&self, folder: &Path, depth: Depth) -> io::Result<Vec<Entry>>;

    async fn modified(&self, file: &Path) -> io::Result<Option<DateTime<Utc>>>;

    async fn read(&self, file: &Path) -> io::Result<Option<Bytes>>;

    /// Makes a whole file at once. Gives false, and changes nothing, if there is one already.
    async fn create(&self, file: &Path, content: Bytes) -> io::Result<bool>;

    fn sink(&self, file: &Path) -> Box<dyn Sink>;

    /// Moves each file from its first path to its second, over what is there. Gives the second
    /// paths of those that were missing.
    async fn relocate(&self, moves: Vec<(Path, Path)>) -> io::Result<Vec<Path>>;

    async fn remove(&self, files: Vec<Path>) -> io::Result<()>;

    /// Takes a lease, in a folder that need not exist.
    async fn hold(&self, lease: &Path) -> io::Result<Hold>;

    async fn renew(&self, lease: &Path) -> io::Result<()>;

    /// Whether its holder lives. Where that cannot be known: whether it was renewed since then.
    async fn is_held(&self, lease: &Path, since: DateTime<Utc>) -> io::Result<bool>;

    /// How long a writer that is committing can be silent before it is taken for dead.
    fn longest_silence(&self) -> Duration {
        Duration::from_secs(10)
    }

    /// Whether a move can end after its source has been removed.
    fn moves_by_copying(&self) -> bool {
        false
    }

    /// How many of this process's requests to change something may still have their effect, although
    /// they have failed and were perhaps repeated. It only grows.
    fn unanswered(&self) -> u64 {
        0
    }

    /// The time by the clock that dates its files.
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    /// Fails if removing files is not allowed here. These do not exist.
    async fn check_removal(&self, _files: Vec<Path>) -> io::Result<()> {
        Ok(())
    }

    /// Lets only those reach the `new` files or folders who can reach all of the `old` files.
    async fn inherit_access(&self, _old: Vec<Path>, _new: Vec<Path>) -> io::Result<()> {
        Ok(())
    }

    /// Makes these folders below `root`, and makes their entries last. Refuses a link among them, and
    /// one that cannot be changed.
    async fn make_folders(&self, _root: &Path, _folders: Vec<Path>) -> io::Result<()> {
        Ok(())
    }

    /// Removes those of these folders that are empty, and their parents below `root` that become so.
    async fn prune(&self, _root: &Path, _folders: Vec<Path>) {}

    /// The path without links, and the longest start of that which exists.
    fn locate(&self, path: &Path) -> io::Result<(Path, Path)> {
        Ok((path.clone(), path.clone()))
    }

    /// The folders above this one whose commits can concern it.
    fn parents(&self, folder: &Path) -> Vec<Path> {
        parents(folder).collect()
    }

    async fn exists(&self, file: &Path) -> io::Result<bool> {
        Ok(self.modified(file).await?.is_some())
    }
}

pub(crate) fn of(place: &Place) -> Arc<dyn Storage> {
    match place.local_path() {
        Some(_) => Arc::new(Disk),
        None if place.is_in_hdfs() => Arc::new(Bucket::with_folders(Arc::clone(&place.store))),
        None => Arc::new(Bucket::new(Arc::clone(&place.store))),
    }
}

/// Nearest first.
pub(super) fn parents(path: &Path) -> impl Iterator<Item = Path> + use<> {
    std::iter::successors(path.parent(), Path::parent)
}

/// Parents come before their children.
pub(super) fn with_parents(root: &Path, folders: Vec<Path>) -> BTreeSet<Path> {
    let line = |folder: Path| std::iter::once(folder.clone()).chain(parents(&folder));
    let is_below = |folder: &Path| folder != root && folder.prefix_matches(root);
    folders.into_iter().flat_map(line).filter(is_below).collect()
}

/// A path strictly below a folder. Unlike `Path::join`, it escapes nothing.
pub(super) fn below(folder: &Path, relative: &str) -> io::Result<Path> {
    let path = Path::parse(format!("{folder}/{relative}")).ok().filter(|path| path != folder);
    path.ok_or_else(|| io::Error::other(format!("{relative:?} is no path inside a folder")))
}

/// The rest of a path that is strictly below a folder.
pub(super) fn relative<'a>(folder: &Path, path: &'a Path) -> Option<&'a str> {
    let rest = path.as_ref().strip_prefix(folder.as_ref())?;
    if folder.as_ref().is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

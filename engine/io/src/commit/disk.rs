//! The local file system. Its object store would sync nothing, and delete files through links.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path as LocalPath, PathBuf};
use std::{fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::path::Path;
use tempfile::{NamedTempFile, TempPath};
use walkdir::WalkDir;

use super::access::{Access, check_writable};
use super::control::CONTROL;
use super::storage::{Depth, Entry, Hold, Sink, Storage, parents, with_parents};
use crate::file::is_hidden;
use crate::stores::file_path;

/// The mark of a folder such as `/tmp`, where anyone could leave a journal.
const STICKY: u32 = 0o1000;

const LEASE_ATTEMPTS: usize = 100;

#[derive(Debug)]
pub(super) struct Disk;

#[async_trait]
impl Storage for Disk {
    async fn list(&self, folder: &Path, depth: Depth) -> io::Result<Vec<Entry>> {
        let folder = file_path(folder);
        blocking(move || list(&folder, depth)).await
    }

    async fn modified(&self, file: &Path) -> io::Result<Option<DateTime<Utc>>> {
        let metadata = if_there(file_path(file).symlink_metadata())?;
        metadata.map(|metadata| Ok(metadata.modified()?.into())).transpose()
    }

    async fn read(&self, file: &Path) -> io::Result<Option<Bytes>> {
        let file = file_path(file);
        blocking(move || Ok(if_there(fs::read(file))?.map(Bytes::from))).await
    }

    async fn create(&self, file: &Path, content: Bytes) -> io::Result<bool> {
        let file = file_path(file);
        match blocking(move || create(&file, &content)).await {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn sink(&self, file: &Path) -> Box<dyn Sink> {
        Box::new(Appender(file_path(file)))
    }

    async fn relocate(&self, moves: Vec<(Path, Path)>) -> io::Result<Vec<Path>> {
        blocking(move || {
            let mut missing = Vec::new();
            for (from, to) in &moves {
                if if_there(fs::rename(file_path(from), file_path(to)))?.is_none() {
                    missing.push(to.clone());
                }
            }
            sync_folders(moves.iter().filter_map(|(_, to)| to.parent()))?;
            Ok(missing)
        })
        .await
    }

    async fn remove(&self, files: Vec<Path>) -> io::Result<()> {
        blocking(move || {
            let mut changed = Vec::new();
            for file in &files {
                let path = file_path(file);
                if if_there(fs::remove_file(&path)).map_err(naming(&path))?.is_some() {
                    changed.extend(file.parent());
                }
            }
            sync_folders(changed)
        })
        .await
    }

    async fn hold(&self, lease: &Path) -> io::Result<Hold> {
        let lease = file_path(lease);
        blocking(move || {
            // Another writer that tidies up can remove the folder, or the file before it is locked.
            let mut attempts = std::iter::repeat_with(|| lock(&lease)).take(LEASE_ATTEMPTS);
            let lasting = attempts.find(|tried| !tried.as_ref().is_err_and(is_not_found));
            Ok(Box::new(lasting.unwrap_or_else(|| lock(&lease))?) as Hold)
        })
        .await
    }

    async fn renew(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn is_held(&self, lease: &Path, _: DateTime<Utc>) -> io::Result<bool> {
        match if_there(File::open(file_path(lease)))?.map(|file| file.try_lock_shared()) {
            Some(Err(TryLockError::WouldBlock)) => Ok(true),
            Some(Err(TryLockError::Error(cause))) => Err(cause),
            Some(Ok(())) | None => Ok(false),
        }
    }

    async fn inherit_access(&self, old: Vec<Path>, new: Vec<Path>) -> io::Result<()> {
        blocking(move || {
            let old = old.iter().filter_map(|file| file_path(file).metadata().ok());
            let Some(access) = old.map(|own| Access::of(&own)).reduce(Access::common) else {
                return Ok(());
            };
            new.iter().map(file_path).try_for_each(|path| if_there(access.grant(&path)).map(drop))
        })
        .await
    }

    async fn make_folders(&self, root: &Path, folders: Vec<Path>) -> io::Result<()> {
        let changed = BTreeSet::from_iter(folders.iter().map(file_path));
        let (folders, root) = (with_parents(root, folders), root.clone());
        blocking(move || {
            for folder in &changed {
                if_there(check_writable(folder)).map_err(naming(folder))?;
            }
            for folder in folders.iter().map(file_path) {
                match fs::create_dir(&folder) {
                    Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                        if !folder.symlink_metadata()?.is_dir() {
                            let cause = io::Error::other("it is a file or a link, not a folder");
                            return Err(naming(&folder)(cause));
                        }
                    }
                    outcome => outcome.map_err(naming(&folder))?,
                }
            }
            sync_folders(folders.into_iter().chain([root]))
        })
        .await
    }

    async fn prune(&self, root: &Path, folders: Vec<Path>) {
        let folders = with_parents(root, folders);
        let prune = move || {
            folders.iter().rev().for_each(|folder| drop(fs::remove_dir(file_path(folder))));
            Ok(())
        };
        blocking(prune).await.ok();
    }

    fn locate(&self, path: &Path) -> io::Result<(Path, Path)> {
        let path = file_path(path);
        let start = path.ancestors().find(|start| start.exists()).unwrap_or(&path);
        let real = start.canonicalize()?;
        let rest = path.strip_prefix(start).map_err(io::Error::other)?;
        Ok((store_path(&real.join(rest))?, store_path(&real)?))
    }

    fn parents(&self, folder: &Path) -> Vec<Path> {
        let is_trusted = |parent: &Path| {
            let parent = file_path(parent);
            parent.join(CONTROL).is_dir()
                && parent.metadata().is_ok_and(|metadata| metadata.mode() & STICKY == 0)
        };
        parents(folder).filter(is_trusted).collect()
    }
}

/// Opens its file for each write, so that a task can have any number under way.
struct Appender(PathBuf);

impl Appender {
    async fn with_file(
        &mut self,
        work: impl FnOnce(File) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let path = self.0.clone();
        let file = move || match File::options().create(true).append(true).open(path) {
            Err(cause) if is_not_found(&cause) => Err(io::Error::other(
                "its working folder is gone, or is not on this machine. Every machine that writes \
                 must see the same folder",
            )),
            file => file,
        };
        blocking(move || work(file()?)).await
    }
}

#[async_trait]
impl Sink for Appender {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.with_file(move |mut file| file.write_all(&bytes)).await
    }

    fn memory(&self) -> usize {
        0
    }

    async fn close(mut self: Box<Self>) -> io::Result<()> {
        self.with_file(|file| file.sync_all()).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn list(folder: &LocalPath, depth: Depth) -> io::Result<Vec<Entry>> {
    let levels = if depth == Depth::All { usize::MAX } else { 1 };
    let mut walk = WalkDir::new(folder).min_depth(1).max_depth(levels).into_iter();
    let mut entries = Vec::new();
    while let Some(entry) = walk.next() {
        let described = entry.and_then(|entry| Ok((entry.metadata()?, entry)));
        let (metadata, entry) = match described {
            Err(cause) if cause.io_error().is_some_and(is_not_found) => continue,
            described => described?,
        };
        let name = entry.file_name().to_string_lossy();
        if metadata.is_dir() {
            if name == CONTROL || !is_hidden(&name) {
                continue;
            }
            walk.skip_current_dir();
        }
        entries.push(Entry {
            path: store_path(entry.path())?,
            is_empty: metadata.len() == 0,
            links_to_folder: metadata.is_symlink() && entry.path().is_dir(),
        });
    }
    Ok(entries)
}

fn create(file: &LocalPath, content: &[u8]) -> io::Result<()> {
    if content.is_empty() {
        return File::create_new(file).map(drop);
    }
    let mut draft = draft_of(file)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    file.parent().map_or(Ok(()), sync_folder)
}

/// The lease gets its name only when it is locked, so it is never taken for a dead writer's.
fn lock(lease: &LocalPath) -> io::Result<File> {
    let missing: Vec<_> = lease.ancestors().skip(1).take_while(|above| !above.exists()).collect();
    for folder in missing.into_iter().rev() {
        match fs::create_dir(folder) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            outcome => outcome.and_then(|()| folder.parent().map_or(Ok(()), sync_folder))?,
        }
    }
    let draft = draft_of(lease)?;
    draft.as_file().lock()?;
    Ok(draft.persist(lease)?)
}

/// Its name starts as the file's does, so that it is swept away with the rest of its job.
fn draft_of(file: &LocalPath) -> io::Result<NamedTempFile> {
    let path = file.with_added_extension("draft");
    Ok(NamedTempFile::from_parts(File::create_new(&path)?, TempPath::try_from_path(path)?))
}

fn sync_folders(folders: impl IntoIterator<Item = Path>) -> io::Result<()> {
    BTreeSet::from_iter(folders).iter().try_for_each(|folder| sync_folder(&file_path(folder)))
}

fn sync_folder(folder: &LocalPath) -> io::Result<()> {
    if_there(File::open(folder))?.map_or(Ok(()), |folder| folder.sync_all())
}

fn store_path(path: &LocalPath) -> io::Result<Path> {
    Path::from_absolute_path(path).map_err(io::Error::other)
}

fn is_not_found(cause: &io::Error) -> bool {
    cause.kind() == ErrorKind::NotFound
}

fn if_there<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if is_not_found(&cause) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn naming(path: &LocalPath) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("'{}': {cause}", path.display()))
}

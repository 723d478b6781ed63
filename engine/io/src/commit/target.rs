//! The folder or the single file that a write goes to.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::Arc;

use futures::StreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::bucket::plain;
use super::control::Control;
use super::late_copies::tombstones;
use super::rules::OldFile;
use super::storage;
use super::storage::{Entry, Sink, Storage, below, relative};
use crate::stores::Place;

#[derive(Clone, Debug)]
pub struct Target {
    pub(super) control: Control,
    /// If the output is a single file.
    pub(super) file: Option<Path>,
    /// The nearest folder that was there before the write.
    pub(super) existing: Path,
}

impl Target {
    pub async fn folder(place: &Place) -> io::Result<Self> {
        let storage = storage::of(place);
        let is_file = match place.local_path() {
            Some(path) => path.exists() && !path.is_dir(),
            None => !place.path.is_root() && has_content(place).await,
        };
        if is_file {
            return Err(io::Error::other("it already exists, and is not a folder"));
        }
        Self::folder_in(&storage, &place.path)
    }

    pub(super) fn folder_in(storage: &Arc<dyn Storage>, path: &Path) -> io::Result<Self> {
        let (root, existing) = storage.locate(path)?;
        Ok(Self { control: Control::of_folder(storage, root), file: None, existing })
    }

    pub fn file(place: &Place) -> io::Result<Self> {
        if place.local_path().is_some_and(|path| path.exists() && !path.is_file()) {
            return Err(io::Error::other("it already exists, and is no regular file"));
        }
        Self::file_in(&storage::of(place), &place.path)
    }

    /// Its neighbours may be anyone's, so it has a control folder to itself.
    pub(super) fn file_in(storage: &Arc<dyn Storage>, path: &Path) -> io::Result<Self> {
        let (file, _) = storage.locate(path)?;
        let (root, name) = (file.parent().zip(file.filename()))
            .ok_or_else(|| io::Error::other("it names no file"))?;
        let folder = below(&root, &format!(".{name}.pelton"))?;
        let (_, existing) = storage.locate(&root)?;
        let control = Control { storage: Arc::clone(storage), root, folder };
        Ok(Self { control, file: Some(file), existing })
    }

    /// Whether a place is a folder already.
    pub async fn is_folder(place: &Place) -> io::Result<bool> {
        Ok(match place.local_path() {
            Some(path) => path.is_dir(),
            None => {
                let first = place.store.list(Some(&place.path)).next().await.transpose();
                // The mark of an empty folder is listed under the folder's own path.
                first.map_err(plain)?.is_some()
            }
        })
    }

    /// Whether a place in the same store is inside this folder, or holds it.
    pub fn overlaps(&self, path: &Path) -> io::Result<bool> {
        let ((path, _), root) = (self.control.storage.locate(path)?, &self.control.root);
        Ok(path.prefix_matches(root) || root.prefix_matches(&path))
    }

    /// The folder that a job's tasks write to.
    pub fn staging(&self, job: &str) -> Path {
        self.control.staging(job)
    }

    /// The data files that have been committed to the folder.
    pub async fn data_files(&self) -> io::Result<BTreeSet<String>> {
        let (files, _) = self.committed().await?;
        Ok(files.into_iter().filter(OldFile::is_data).map(|file| file.path).collect())
    }

    /// The visible files that an overwrite of all of it would replace.
    pub(super) fn replaced(&self, old: &[OldFile]) -> io::Result<Vec<Path>> {
        let data = old.iter().filter(|file| file.is_data());
        data.map(|file| below(&self.control.root, &file.path))
            .chain(self.file.clone().map(Ok))
            .collect()
    }

    /// The folder's files as its journals say, and whether it has any journal.
    pub(super) async fn committed(&self) -> io::Result<(Vec<OldFile>, bool)> {
        let mut entries = self.control.entries_around().await?;
        let removed = tombstones(self.control.storage.as_ref(), &entries).await?;
        entries.retain(|entry| !removed.contains(&entry.path));
        let mut has_journal = false;
        for claim in self.control.claims_among(&entries) {
            let Some(journal) = claim.journal().await? else { continue };
            let added: Vec<_> = claim.moves(&journal)?.into_iter().map(|(_, to)| to).collect();
            let gone: HashSet<_> =
                claim.removals(&journal)?.into_iter().chain(added.clone()).collect();
            entries.retain(|entry| !gone.contains(&entry.path));
            let entry = |path| Entry { path, is_empty: false, links_to_folder: false };
            entries.extend(added.into_iter().map(entry));
            has_journal = true;
        }
        Ok((self.old_files(&entries), has_journal))
    }

    pub(super) fn old_files(&self, entries: &[Entry]) -> Vec<OldFile> {
        let file = |entry: &Entry| {
            let path = relative(&self.control.root, &entry.path)?.into();
            Some(OldFile { path, is_empty: entry.is_empty, links_to_folder: entry.links_to_folder })
        };
        entries.iter().filter_map(file).collect()
    }
}

/// An empty object may be the mark of a folder.
async fn has_content(place: &Place) -> bool {
    place.store.head(&place.path).await.is_ok_and(|object| object.size > 0)
}

/// Starts a file in a job's working folder, under a name that no other attempt of a task has.
pub fn stage(staging: &Place) -> (String, Box<dyn Sink>) {
    let name = uuid::Uuid::new_v4().simple().to_string();
    let sink = storage::of(staging).sink(&staging.path.clone().join(name.as_str()));
    (name, sink)
}

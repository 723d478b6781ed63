//! An object store, where a move is a copy and only time tells that a writer has died. HDFS differs
//! in that it has folders, and renames.

use std::collections::HashSet;
use std::io;
use std::io::ErrorKind;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;

use super::background;
use super::storage::{Depth, Entry, Hold, Sink, Storage, parents, with_parents};
use crate::stores::{time_in, unanswered_by};

/// A store takes at most 10,000 parts for one object.
const PART_BYTES: usize = 16 << 20;
const PARTS_IN_FLIGHT: usize = 2;

pub(super) const REQUESTS_IN_FLIGHT: usize = 32;

/// S3 copies at most 5 GB, and could take longer over that than a request may last.
const LARGEST_COPY: u64 = 1 << 30;

#[derive(Debug)]
pub(super) struct Bucket {
    store: Arc<dyn ObjectStore>,
    pub largest_copy: u64,
    has_folders: bool,
}

impl Bucket {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, largest_copy: LARGEST_COPY, has_folders: false }
    }

    pub fn with_folders(store: Arc<dyn ObjectStore>) -> Self {
        Self { has_folders: true, ..Self::new(store) }
    }

    /// Gives false if there is nothing to copy.
    async fn copy(&self, from: &Path, to: &Path) -> io::Result<bool> {
        let Some(source) = if_there(self.store.head(from).await)? else { return Ok(false) };
        let copied = match source.size <= self.largest_copy {
            _ if self.has_folders => self.store.rename(from, to).await.map_err(plain),
            true => self.copy_within(&source, to).await,
            false => self.upload_again(&source, to).await,
        };
        match copied {
            // Stores differ in how they say that another writer has just moved it.
            Err(_) if !self.exists(from).await? => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// A store can report a copy that it has only begun, and that then fails.
    async fn copy_within(&self, source: &ObjectMeta, to: &Path) -> io::Result<()> {
        self.store.copy(&source.location, to).await.map_err(plain)?;
        match if_there(self.store.head(to).await)? {
            Some(copy) if copy.size == source.size => Ok(()),
            _ => self.upload_again(source, to).await,
        }
    }

    async fn upload_again(&self, source: &ObjectMeta, to: &Path) -> io::Result<()> {
        let mut sink = self.sink(to);
        for start in (0..source.size).step_by(PART_BYTES) {
            let range = start..source.size.min(start + PART_BYTES as u64);
            sink.write(self.store.get_range(&source.location, range).await.map_err(plain)?).await?;
        }
        sink.close().await
    }
}

#[async_trait]
impl Storage for Bucket {
    async fn list(&self, folder: &Path, depth: Depth) -> io::Result<Vec<Entry>> {
        let objects = match depth {
            Depth::All => self.store.list(Some(folder)).try_collect().await,
            Depth::Children => {
                self.store.list_with_delimiter(Some(folder)).await.map(|l| l.objects)
            }
        };
        let objects: Vec<ObjectMeta> = objects.map_err(plain)?;
        // Consoles and Hadoop mark a folder with an empty object.
        let mut folders: HashSet<_> = objects.iter().flat_map(|o| parents(&o.location)).collect();
        folders.insert(folder.clone());
        let files = objects.into_iter().filter(|o| o.size > 0 || !folders.contains(&o.location));
        let entry = |file: ObjectMeta| Entry {
            is_empty: file.size == 0,
            path: file.location,
            links_to_folder: false,
        };
        Ok(files.map(entry).collect())
    }

    async fn modified(&self, file: &Path) -> io::Result<Option<DateTime<Utc>>> {
        Ok(if_there(self.store.head(file).await)?.map(|meta| meta.last_modified))
    }

    async fn read(&self, file: &Path) -> io::Result<Option<Bytes>> {
        if_there(async { self.store.get(file).await?.bytes().await }.await)
    }

    async fn create(&self, file: &Path, content: Bytes) -> io::Result<bool> {
        match self.store.put_opts(file, content.into(), PutMode::Create.into()).await {
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            outcome => outcome.map(|_| true).map_err(plain),
        }
    }

    fn sink(&self, file: &Path) -> Box<dyn Sink> {
        let writer = BufWriter::with_capacity(Arc::clone(&self.store), file.clone(), PART_BYTES);
        Box::new(Upload { writer: Some(writer.with_max_concurrency(PARTS_IN_FLIGHT)), length: 0 })
    }

    async fn relocate(&self, moves: Vec<(Path, Path)>) -> io::Result<Vec<Path>> {
        let sources = moves.iter().map(|(from, _)| from.clone()).collect();
        let copies = stream::iter(moves).map(|(from, to)| async move {
            io::Result::Ok((!self.copy(&from, &to).await?).then_some(to))
        });
        // No copy may be left under way, so a failed one does not cut the others short.
        let outcomes: Vec<_> = copies.buffer_unordered(REQUESTS_IN_FLIGHT).collect().await;
        let missing =
            outcomes.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        self.remove(sources).await?;
        Ok(missing)
    }

    async fn remove(&self, files: Vec<Path>) -> io::Result<()> {
        let mut removals = self.store.delete_stream(stream::iter(files).map(Ok).boxed());
        while let Some(removal) = removals.next().await {
            if_there(removal)?;
        }
        Ok(())
    }

    fn moves_by_copying(&self) -> bool {
        !self.has_folders
    }

    async fn prune(&self, root: &Path, folders: Vec<Path>) {
        for folder in with_parents(root, folders).iter().rev().filter(|_| self.has_folders) {
            // The store refuses a folder that holds anything, but would remove a file.
            if let Ok(false) = self.exists(folder).await {
                self.store.delete(folder).await.ok();
            }
        }
    }

    fn unanswered(&self) -> u64 {
        unanswered_by(&self.store.to_string())
    }

    fn now(&self) -> DateTime<Utc> {
        time_in(&self.store.to_string())
    }

    async fn check_removal(&self, files: Vec<Path>) -> io::Result<()> {
        self.remove(files).await.map_err(|cause| {
            io::Error::new(
                cause.kind(),
                format!("a write must be able to delete files there: {cause}"),
            )
        })
    }

    async fn hold(&self, lease: &Path) -> io::Result<Hold> {
        self.renew(lease).await?;
        Ok(Box::new(()))
    }

    async fn renew(&self, lease: &Path) -> io::Result<()> {
        self.store.put(lease, Bytes::new().into()).await.map(drop).map_err(plain)
    }

    async fn is_held(&self, lease: &Path, since: DateTime<Utc>) -> io::Result<bool> {
        Ok(self.modified(lease).await?.is_some_and(|renewed| renewed >= since))
    }
}

struct Upload {
    /// Until it is closed.
    writer: Option<BufWriter>,
    length: usize,
}

#[async_trait]
impl Sink for Upload {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.length += bytes.len();
        self.writer.as_mut().expect("it is open").put(bytes).await.map_err(plain)
    }

    fn memory(&self) -> usize {
        self.length.min(PART_BYTES)
    }

    async fn close(mut self: Box<Self>) -> io::Result<()> {
        let closed = self.writer.take().expect("it is open").shutdown().await;
        closed.map_err(|cause| cause.downcast().map_or_else(|other| other, plain))
    }
}

impl Drop for Upload {
    /// A store keeps the parts of an upload that was never ended, and no listing shows them.
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take().filter(|_| self.length >= PART_BYTES) {
            background::spawn(async move { drop(writer.abort().await) });
        }
    }
}

fn if_there<T>(outcome: Result<T, Error>) -> io::Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some).map_err(plain),
    }
}

pub(super) fn plain(error: Error) -> io::Error {
    let message = match &error {
        Error::Generic { source, .. } | Error::PermissionDenied { source, .. } => {
            source.to_string()
        }
        other => other.to_string(),
    };
    // The error of a listing has its status in its text alone.
    let is_denied =
        matches!(error, Error::PermissionDenied { .. }) || message.contains("403 Forbidden");
    io::Error::new(if is_denied { ErrorKind::PermissionDenied } else { ErrorKind::Other }, message)
}

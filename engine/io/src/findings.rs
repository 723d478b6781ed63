//! Looks into a table's files on all of a session's threads, and keeps what was found for as long as
//! each stays the same.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::DataFusionError;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use pelton_base::Result;
use pelton_base::error::Plain;

use crate::blob::Blob;
use crate::bundles;
use crate::file::File;
use crate::stores::is_local;

/// The fewest remote files that are looked into at once.
const REQUESTS_AT_ONCE: usize = 16;
const SMALL_BYTES: u64 = 1 << 20;

/// What is learnt by looking into a file.
pub(super) trait Finding: Sized + Send + Sync + 'static {
    /// Whether that takes all of its bytes.
    const READS_ALL: bool;

    /// Whether the two files can be planned and read as one.
    fn is_like(&self, other: &Self) -> bool;

    /// Adds a file that is like it.
    fn absorb(&mut self, other: Self) -> Result<()>;
}

/// A file, or the bundles of like files that a bundle was divided into.
type Found<T> = Vec<(File, Arc<T>)>;

#[derive(Debug)]
pub(super) struct Findings<T>(HashMap<Path, (ObjectMeta, Found<T>)>);

impl<T> Default for Findings<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Findings<T> {
    pub fn has(&self, file: &File) -> bool {
        self.0.get(&file.meta.location).is_some_and(|(then, _)| *then == file.meta)
    }
}

/// Files to look into.
pub(super) struct Search<'a> {
    pub files: Vec<&'a File>,
    pub url: ObjectStoreUrl,
    pub store: Arc<dyn ObjectStore>,
    pub threads: usize,
}

impl Search<'_> {
    /// Calls `look` for each file, except those that `older` has in the same version.
    pub async fn run<T: Finding, F: Future<Output = Result<T>> + Send>(
        &self,
        older: Option<&Findings<T>>,
        look: impl Fn(Blob) -> F + Send + Sync + 'static,
    ) -> Result<(Found<T>, Findings<T>)> {
        let (url, store) = (self.url.clone(), Arc::clone(&self.store));
        let look =
            Arc::new(move |file: &File| look(Blob::new(&file.name, &file.meta, &url, &store)));
        let kept = |file: &File| {
            let (then, found) = older?.0.get(&file.meta.location)?;
            (*then == file.meta).then(|| found.clone())
        };
        let together = self.files_in_a_task();
        let task = async |first: usize| {
            let files = self.files[first..].iter().take(together);
            let work = Vec::from_iter(files.map(|&file| (file.clone(), kept(file))));
            let look = Arc::clone(&look);
            let outcome = SpawnedTask::spawn(async move {
                let mut results = Vec::with_capacity(work.len());
                for (file, kept) in work {
                    results.push(match kept {
                        Some(found) => found,
                        None => divide(file, &*look).await?,
                    });
                }
                Ok(results)
            });
            outcome.await.unwrap_or_else(|failure| {
                Err(DataFusionError::ExecutionJoin(failure.into())).plain()
            })
        };
        // A large file that is read whole keeps all threads busy by itself.
        let at_once = match (T::READS_ALL, is_local(&self.url)) {
            (true, true) => 2 * self.threads,
            (true, false) => REQUESTS_AT_ONCE.max(self.threads),
            (false, _) => 4 * REQUESTS_AT_ONCE.max(self.threads),
        };
        let tasks = stream::iter((0..self.files.len()).step_by(together)).map(|first| task(first));
        let results: Vec<Found<T>> = tasks.buffered(at_once).try_concat().await?;
        let all = results.concat();
        let versions = self.files.iter().map(|file| &file.meta).zip(results);
        let versions = versions.map(|(meta, found)| (meta.location.clone(), (meta.clone(), found)));
        Ok((all, Findings(versions.collect())))
    }

    /// A task for each small local file would cost more than its work.
    fn files_in_a_task(&self) -> usize {
        let is_small = |file: &&File| file.meta.size <= SMALL_BYTES;
        match is_local(&self.url) && self.files.iter().all(is_small) {
            true => (self.files.len() / (4 * self.threads)).clamp(1, 64),
            false => 1,
        }
    }
}

async fn divide<T: Finding, F: Future<Output = Result<T>>>(
    bundle: File,
    look: impl Fn(&File) -> F,
) -> Result<Found<T>> {
    let mut kinds: Vec<(Vec<File>, T)> = Vec::new();
    for file in bundles::open(&bundle)? {
        // Nothing else would let a query be cancelled among small local files.
        tokio::task::coop::consume_budget().await;
        let found = look(&file).await?;
        match kinds.iter_mut().find(|(_, kind)| kind.is_like(&found)) {
            Some((files, kind)) => {
                files.push(file);
                kind.absorb(found)?;
            }
            None => kinds.push((vec![file], found)),
        }
    }
    let is_whole = kinds.len() == 1;
    let join = |files: &[File]| if is_whole { bundle.clone() } else { bundles::join(files) };
    Ok(Vec::from_iter(kinds.into_iter().map(|(files, found)| (join(&files), found.into()))))
}

//! The hidden folder in which an output's writers work:
//!
//! | Name | Is |
//! | --- | --- |
//! | `JOB.lease` | The sign that the job lives |
//! | `JOB/` | The files that its tasks have written |
//! | `JOB.N.claim` | Its Nth attempt to be the only one that commits |
//! | `JOB.N.journal` | That attempt's commit, or if empty, its cancellation |
//! | `copying-…`, `removed-…` | See [`late_copies`](super::late_copies) |
//!
//! No name is used twice, so a writer that wakes up late cannot remove what is another's.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use futures::future::try_join_all;
use object_store::path::Path;

use super::claim::Claim;
use super::storage::{Depth, Entry, Storage, below, relative};

pub const CONTROL: &str = "_pelton";

const JOB_DIGITS: usize = 32;

/// A job in an object store that has been silent for so long loses its files.
pub(super) const ABANDONED_AFTER: TimeDelta = TimeDelta::hours(24);

/// A new job's name. Those of older jobs sort first.
pub fn new_job() -> String {
    let random = uuid::Uuid::new_v4().simple().to_string();
    format!("{:012x}{}", Utc::now().timestamp_millis(), &random[12..])
}

pub(super) fn is_job(text: &str) -> bool {
    text.len() == JOB_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// The job that a file is named after.
pub(super) fn job_in(path: &str) -> Option<&str> {
    path.rsplit('/').next()?.split(['-', '.']).find(|part| is_job(part))
}

#[derive(Clone, Debug)]
pub(super) struct Control {
    pub storage: Arc<dyn Storage>,
    /// The folder that the output is, or is in.
    pub root: Path,
    pub folder: Path,
}

impl Control {
    pub fn of_folder(storage: &Arc<dyn Storage>, root: Path) -> Self {
        Self { storage: Arc::clone(storage), folder: root.clone().join(CONTROL), root }
    }

    pub fn lease(&self, job: &str) -> Path {
        self.folder.clone().join(format!("{job}.lease"))
    }

    pub fn staging(&self, job: &str) -> Path {
        self.folder.clone().join(job)
    }

    pub fn staged(&self, job: &str, name: &str) -> io::Result<Path> {
        below(&self.staging(job), name)
    }

    pub async fn is_alive(&self, job: &str, since: DateTime<Utc>) -> io::Result<bool> {
        self.storage.is_held(&self.lease(job), since).await
    }

    pub async fn entries(&self) -> io::Result<Vec<Entry>> {
        self.storage.list(&self.folder, Depth::Children).await
    }

    pub async fn claims(&self) -> io::Result<Vec<Claim>> {
        let entries = self.entries().await?;
        Ok(entries.iter().filter_map(|entry| Claim::named(self, entry.path.filename()?)).collect())
    }

    /// The claims in a listing, whichever folders they are for.
    pub fn claims_among(&self, entries: &[Entry]) -> Vec<Claim> {
        let claim = |entry: &Entry| {
            let folder = entry.path.parent().filter(|folder| folder.filename() == Some(CONTROL))?;
            Claim::named(&Self::of_folder(&self.storage, folder.parent()?), entry.path.filename()?)
        };
        entries.iter().filter_map(claim).collect()
    }

    /// What is in the control folders of the folders above the output.
    pub async fn entries_above(&self) -> io::Result<Vec<Entry>> {
        let entries = self.storage.parents(&self.root).into_iter().map(|parent| async move {
            match Self::of_folder(&self.storage, parent).entries().await {
                // Access is often given for one prefix alone.
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Ok(Vec::new()),
                entries => entries,
            }
        });
        Ok(try_join_all(entries).await?.concat())
    }

    /// A listing of the output, followed by that of the control folders above it.
    pub async fn entries_around(&self) -> io::Result<Vec<Entry>> {
        let listing = self.storage.list(&self.root, Depth::All);
        let (mut entries, above) = futures::try_join!(listing, self.entries_above())?;
        entries.extend(above);
        Ok(entries)
    }

    /// Removes the files of dead jobs. One with a claim keeps them: it may have committed.
    pub async fn sweep(&self) -> io::Result<()> {
        let since = self.storage.now() - ABANDONED_AFTER;
        let entries = self.storage.list(&self.folder, Depth::All).await?;
        let jobs: BTreeSet<_> = entries.iter().filter_map(|entry| self.job_of(entry)).collect();
        for job in jobs {
            if self.is_alive(job, since).await? {
                continue;
            }
            // It may have made a claim before it died, or else have been about to take its lease.
            let entries = self.storage.list(&self.folder, Depth::All).await?;
            let own = entries.into_iter().filter(|entry| self.job_of(entry) == Some(job));
            let files: Vec<_> = own.map(|entry| entry.path).collect();
            let has_claim =
                files.iter().filter_map(Path::filename).any(|n| Claim::named(self, n).is_some());
            if !has_claim && !self.is_alive(job, since).await? {
                // The lease goes last, or nothing would tell of an empty working folder.
                let (staged, rest): (Vec<_>, Vec<_>) =
                    files.into_iter().partition(|file| file.prefix_matches(&self.staging(job)));
                // A job with only the draft of a lease may take it, and make its folder, at any moment.
                if !staged.is_empty() || rest.contains(&self.lease(job)) {
                    self.storage.remove(staged).await?;
                    self.storage.prune(&self.folder, vec![self.staging(job)]).await;
                }
                self.storage.remove(rest).await?;
            }
        }
        self.storage.prune(&self.root, vec![self.folder.clone()]).await;
        Ok(())
    }

    fn job_of<'a>(&self, entry: &'a Entry) -> Option<&'a str> {
        relative(&self.folder, &entry.path)?.split(['.', '/']).next().filter(|job| is_job(job))
    }
}

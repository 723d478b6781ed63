//! One attempt to commit, and how anyone can bring it to its end.
//!
//! A journal counts only while its claim is there. Its name can be taken once, by the writer's
//! journal or by a rival's empty one, and is freed only after the claim has gone. So an attempt has
//! one outcome, however long its writer sleeps.

use std::io;

use bytes::Bytes;
use object_store::path::Path;

use super::control::{Control, is_job};
use super::journal::Journal;
use super::storage::below;

pub(super) const SUCCESS: &str = "_SUCCESS";

#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub control: Control,
    pub job: String,
    pub attempt: u32,
}

impl Claim {
    pub fn named(control: &Control, name: &str) -> Option<Self> {
        let (job, attempt) = name.strip_suffix(".claim")?.split_once('.')?;
        let claim =
            Self { control: control.clone(), job: job.into(), attempt: attempt.parse().ok()? };
        is_job(job).then_some(claim)
    }

    pub fn path(&self) -> Path {
        self.control.folder.clone().join(format!("{}.{}.claim", self.job, self.attempt))
    }

    pub fn journal_path(&self) -> Path {
        self.control.folder.clone().join(format!("{}.{}.journal", self.job, self.attempt))
    }

    pub async fn stands(&self) -> io::Result<bool> {
        self.control.storage.exists(&self.path()).await
    }

    /// Its journal, if it has committed and is not yet finished.
    pub async fn journal(&self) -> io::Result<Option<Journal>> {
        let bytes = self.control.storage.read(&self.journal_path()).await?;
        self.accept(bytes.unwrap_or_default()).await
    }

    /// The same, but if it has not committed, it now never will.
    pub async fn verdict(&self) -> io::Result<Option<Journal>> {
        let (storage, path) = (&self.control.storage, self.journal_path());
        loop {
            if let Some(bytes) = storage.read(&path).await? {
                return self.accept(bytes).await;
            }
            if !self.stands().await? || storage.create(&path, Bytes::new()).await? {
                return Ok(None);
            }
        }
    }

    async fn accept(&self, bytes: Bytes) -> io::Result<Option<Journal>> {
        if bytes.is_empty() || !self.stands().await? {
            return Ok(None);
        }
        Journal::decode(&bytes, self.journal_path()).map(Some)
    }

    /// Where each new file waits, and where it belongs.
    pub fn moves(&self, journal: &Journal) -> io::Result<Vec<(Path, Path)>> {
        let Self { control, job, .. } = self;
        let moves = journal.add.iter();
        moves
            .map(|new| Ok((control.staged(job, &new.staged)?, below(&control.root, &new.path)?)))
            .collect()
    }

    pub fn removals(&self, journal: &Journal) -> io::Result<Vec<Path>> {
        journal.remove.iter().map(|old| below(&self.control.root, old)).collect()
    }

    /// Finds what would stop the journal halfway, or lead it out of the folder.
    pub async fn clear_the_way(&self, journal: &Journal) -> io::Result<()> {
        let moved = self.moves(journal)?.into_iter().flat_map(|(from, to)| [from, to]);
        let folders = moved.chain(self.removals(journal)?).filter_map(|file| file.parent());
        self.control.storage.make_folders(&self.control.root, folders.collect()).await
    }

    /// Makes the folder what the journal says. Any step may have been done before.
    pub async fn apply(&self, journal: &Journal) -> io::Result<()> {
        let Control { storage, root, .. } = &self.control;
        let marker = root.clone().join(SUCCESS);
        storage.remove(vec![marker.clone()]).await?;
        let unanswered = storage.unanswered();
        let missing = storage.relocate(self.moves(journal)?).await?;
        if storage.unanswered() != unanswered {
            self.expect_late_copies().await?;
        }
        for path in missing {
            if !storage.exists(&path).await? && self.stands().await? {
                return Err(self.lost(&path));
            }
        }
        if self.stands().await? {
            self.leave_tombstones(journal).await?;
            let removals = self.removals(journal)?;
            let folders = removals.iter().filter_map(Path::parent).collect();
            storage.remove(removals).await?;
            storage.prune(root, folders).await;
        }
        storage.create(&marker, Bytes::new()).await.map(drop)
    }

    pub fn lost(&self, file: &Path) -> io::Error {
        io::Error::other(format!(
            "the file '{file}' of an unfinished commit has been removed. Remove '{}' to use the \
             files that are left",
            self.control.folder
        ))
    }

    pub async fn release(&self) -> io::Result<()> {
        self.control.storage.remove(vec![self.path()]).await?;
        self.control.storage.remove(vec![self.journal_path()]).await
    }

    /// Finishes or cancels the attempt of a writer that seems dead.
    pub async fn settle(&self) -> io::Result<()> {
        let journal = self.verdict().await?;
        if let Some(journal) = &journal {
            // The writer may live, and have copies under way.
            if self.control.storage.moves_by_copying() {
                self.expect_late_copies().await?;
            }
            self.clear_the_way(journal).await?;
            self.apply(journal).await?;
        }
        self.release().await?;
        if journal.is_some() {
            self.control
                .storage
                .prune(&self.control.folder, vec![self.control.staging(&self.job)])
                .await;
            self.control.storage.remove(vec![self.control.lease(&self.job)]).await?;
        }
        self.control.sweep().await
    }
}

//! A job's presence at an output: its lease, and its turn to commit.
//!
//! A writer makes a claim, and then looks for those of others, in its folder, above it and below.
//! Of two that overlap, at least one sees the other. The younger gives way.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::claim::Claim;
use super::control::{Control, new_job};
use super::storage::{Depth, Hold};

/// How often a job that is still computing renews its lease.
pub(super) const SLOW_BEAT: Duration = Duration::from_secs(600);

/// How many renewals a committing job may miss.
const BEATS_OF_GRACE: u32 = 5;

pub(super) struct Writer {
    pub control: Control,
    pub job: String,
    /// Whether its output is one file, which no writer of a folder is a rival for.
    is_single: bool,
    pub cancel: CancellationToken,
    claim: Option<Claim>,
    attempts: u32,
    /// Whether its claim may have a journal or a move under way, and so its files must stay.
    pub is_bound: bool,
    _lease: Hold,
}

impl Writer {
    pub async fn arrive(
        control: Control,
        job: String,
        is_single: bool,
        cancel: CancellationToken,
    ) -> io::Result<Self> {
        let _lease = control.storage.hold(&control.lease(&job)).await?;
        Ok(Self {
            control,
            job,
            is_single,
            cancel,
            claim: None,
            attempts: 0,
            is_bound: false,
            _lease,
        })
    }

    /// Settles what dead writers have left at a folder, and writes nothing.
    pub fn recover(
        control: Control,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, io::Result<()>> {
        async move {
            let mut writer = Self::arrive(control, new_job(), false, cancel).await?;
            let turn = writer.heartbeat().during(writer.take_turn()).await;
            turn.and(writer.leave().await)
        }
        .boxed()
    }

    /// For the time of a commit.
    pub fn heartbeat(&self) -> Heartbeat {
        let period = self.control.storage.longest_silence() / BEATS_OF_GRACE;
        Heartbeat { control: self.control.clone(), job: self.job.clone(), period }
    }

    /// Returns once no other commit is under way or unfinished.
    pub async fn take_turn(&mut self) -> io::Result<Claim> {
        loop {
            self.check_cancelled()?;
            let claim = self.claim().await?;
            let rivals = self.rivals().await?;
            if rivals.is_empty() {
                return Ok(claim);
            }
            let (mut living, since) = (Vec::new(), self.earliest_sign_of_life().await?);
            for rival in &rivals {
                if rival.control.is_alive(&rival.job, since).await? {
                    living.push(rival);
                }
            }
            let is_above = |rival: &&Claim| !rival.control.root.prefix_matches(&self.control.root);
            if let Some(oldest) = living.into_iter().min_by_key(|rival| &rival.job) {
                if oldest.job < self.job {
                    self.release().await?;
                }
                self.outwait(oldest).await?;
            } else if let Some(rival) = rivals.iter().find(is_above) {
                // Its journal reaches beyond this folder, where this claim keeps no one out.
                self.release().await?;
                Self::recover(rival.control.clone(), self.cancel.clone()).await?;
            } else {
                for rival in &rivals {
                    rival.settle().await?;
                }
            }
        }
    }

    async fn claim(&mut self) -> io::Result<Claim> {
        if let Some(claim) = &self.claim
            && claim.stands().await?
        {
            return Ok(claim.clone());
        }
        self.attempts += 1;
        let (control, job) = (self.control.clone(), self.job.clone());
        control.storage.renew(&control.lease(&job)).await?;
        let claim = self.claim.insert(Claim { control, job, attempt: self.attempts });
        claim.control.storage.create(&claim.path(), Bytes::new()).await?;
        Ok(claim.clone())
    }

    async fn rivals(&self) -> io::Result<Vec<Claim>> {
        let control = &self.control;
        let mut claims = if self.is_single {
            control.claims().await?
        } else {
            control.claims_among(&control.entries_around().await?)
        };
        claims.retain(|claim| claim.job != self.job);
        Ok(claims)
    }

    /// By the store's clock, which this machine's need not agree with.
    async fn earliest_sign_of_life(&self) -> io::Result<DateTime<Utc>> {
        let storage = &self.control.storage;
        let now = storage.modified(&self.control.lease(&self.job)).await?;
        Ok(now.unwrap_or_else(Utc::now) - storage.longest_silence())
    }

    async fn outwait(&self, rival: &Claim) -> io::Result<()> {
        let mut pause = Pause::default();
        while rival.stands().await?
            && rival.control.is_alive(&rival.job, self.earliest_sign_of_life().await?).await?
        {
            self.check_cancelled()?;
            pause.take().await;
        }
        Ok(())
    }

    pub fn check_cancelled(&self) -> io::Result<()> {
        match self.cancel.is_cancelled() {
            true => Err(io::Error::other("the write was cancelled")),
            false => Ok(()),
        }
    }

    /// Ends its turn. A journal must have been applied, or be known not to count.
    pub async fn release(&mut self) -> io::Result<()> {
        if let Some(claim) = &self.claim {
            claim.release().await?;
        }
        (self.claim, self.is_bound) = (None, false);
        Ok(())
    }

    /// Removes all that is its own, except what an unfinished commit needs.
    pub async fn leave(mut self) -> io::Result<()> {
        let removed = if self.is_bound { Ok(()) } else { self.remove_files().await };
        let Self { control, job, .. } = &self;
        control.storage.remove(vec![control.lease(job)]).await?;
        control.storage.prune(&control.root, vec![control.folder.clone()]).await;
        removed
    }

    async fn remove_files(&mut self) -> io::Result<()> {
        self.release().await?;
        let (storage, staging) = (&self.control.storage, self.control.staging(&self.job));
        // A task that has been told to stop may still add a file, while there is a folder for it.
        for _ in 0..3 {
            storage.prune(&self.control.folder, vec![staging.clone()]).await;
            let files = storage.list(&staging, Depth::All).await?;
            if files.is_empty() {
                break;
            }
            storage.remove(files.into_iter().map(|file| file.path).collect()).await?;
        }
        Ok(())
    }
}

pub(super) struct Heartbeat {
    control: Control,
    job: String,
    pub period: Duration,
}

impl Heartbeat {
    /// Renews the lease while `work` lasts. No renewal is under way when this returns.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        let ended = CancellationToken::new();
        let beat = async {
            while ended.run_until_cancelled(tokio::time::sleep(self.period)).await.is_some() {
                // At worst a rival cancels the attempt, and it is made again.
                self.control.storage.renew(&self.control.lease(&self.job)).await.ok();
            }
        };
        let work = pin!(work.inspect(|_| ended.cancel()));
        futures::join!(work, beat).0
    }
}

/// Waits that grow longer.
#[derive(Default)]
pub(super) struct Pause(u32);

impl Pause {
    pub async fn take(&mut self) {
        self.0 = (self.0 + 1).min(8);
        tokio::time::sleep(Duration::from_millis(1 << self.0)).await;
    }
}

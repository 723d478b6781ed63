//! A storage that takes one small step at a time, and can fail, dawdle or misjudge at each.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::path::Path;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::commit::storage::{Depth, Entry, Hold, Sink, Storage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The step fails.
    Refusal,
    /// The step has its effect, but seems to fail.
    LostAnswer,
    /// No step has any effect from this one on.
    Death,
}

#[derive(Debug)]
pub struct Unreliable {
    inner: Arc<dyn Storage>,
    pub steps: AtomicUsize,
    fault: Option<(usize, Fault)>,
    /// Decides how long others run before each step.
    dice: Option<Mutex<StdRng>>,
    /// Whether a writer that has not just renewed its lease seems dead.
    is_impatient: bool,
    clock_ahead: TimeDelta,
}

impl Unreliable {
    pub fn failing(inner: &Arc<dyn Storage>, fault: Option<(usize, Fault)>) -> Arc<Self> {
        let inner = Arc::clone(inner);
        let clock_ahead = TimeDelta::zero();
        Arc::new(Self {
            inner,
            steps: 0.into(),
            fault,
            dice: None,
            is_impatient: true,
            clock_ahead,
        })
    }

    pub fn days_later(inner: &Arc<dyn Storage>) -> Arc<Self> {
        let now = Arc::into_inner(Self::failing(inner, None)).unwrap();
        Arc::new(Self { clock_ahead: TimeDelta::days(2), ..now })
    }

    pub fn dawdling(inner: &Arc<dyn Storage>, seed: u64, is_impatient: bool) -> Arc<Self> {
        let dice = Some(StdRng::seed_from_u64(seed).into());
        Arc::new(Self {
            inner: Arc::clone(inner),
            steps: 0.into(),
            fault: None,
            dice,
            is_impatient,
            clock_ahead: TimeDelta::zero(),
        })
    }

    async fn dawdle(&self) {
        let turns = self.dice.as_ref().map_or(0, |dice| {
            let mut dice = dice.lock();
            let longest = if dice.random_ratio(1, 12) { 200 } else { 3 };
            dice.random_range(0..longest)
        });
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
    }

    async fn step<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.dawdle().await;
        let step = self.steps.fetch_add(1, Ordering::Relaxed);
        let failure = Err(io::Error::other("injected"));
        match self.fault {
            Some((at, Fault::Death)) if step >= at => failure,
            Some((at, Fault::Refusal)) if step == at => failure,
            Some((at, Fault::LostAnswer)) if step == at => work.await.and(failure),
            _ => work.await,
        }
    }
}

#[async_trait]
impl Storage for Unreliable {
    /// Each page shows the folder at another moment.
    async fn list(&self, folder: &Path, depth: Depth) -> io::Result<Vec<Entry>> {
        let mut entries = self.step(self.inner.list(folder, depth)).await?;
        let mut taken = 0;
        while self.dice.is_some() && taken + 2 < entries.len() {
            taken += 2;
            entries.truncate(taken);
            self.dawdle().await;
            let mut rest = self.inner.list(folder, depth).await?;
            rest.retain(|entry| entry.path > entries[taken - 1].path);
            entries.extend(rest);
        }
        Ok(entries)
    }

    async fn modified(&self, file: &Path) -> io::Result<Option<DateTime<Utc>>> {
        self.step(self.inner.modified(file)).await
    }

    async fn read(&self, file: &Path) -> io::Result<Option<Bytes>> {
        self.step(self.inner.read(file)).await
    }

    async fn create(&self, file: &Path, content: Bytes) -> io::Result<bool> {
        self.step(self.inner.create(file, content)).await
    }

    fn sink(&self, file: &Path) -> Box<dyn Sink> {
        self.inner.sink(file)
    }

    async fn relocate(&self, moves: Vec<(Path, Path)>) -> io::Result<Vec<Path>> {
        let mut missing = Vec::new();
        for one in moves {
            missing.extend(self.step(self.inner.relocate(vec![one])).await?);
        }
        Ok(missing)
    }

    async fn remove(&self, files: Vec<Path>) -> io::Result<()> {
        for file in files {
            self.step(self.inner.remove(vec![file])).await?;
        }
        Ok(())
    }

    async fn hold(&self, lease: &Path) -> io::Result<Hold> {
        self.step(self.inner.hold(lease)).await
    }

    async fn renew(&self, lease: &Path) -> io::Result<()> {
        self.step(self.inner.renew(lease)).await
    }

    async fn is_held(&self, lease: &Path, since: DateTime<Utc>) -> io::Result<bool> {
        let is_about_a_commit = Utc::now() - since < TimeDelta::hours(1);
        let since = if self.is_impatient && is_about_a_commit { Utc::now() } else { since };
        self.step(self.inner.is_held(lease, since)).await
    }

    fn moves_by_copying(&self) -> bool {
        self.inner.moves_by_copying()
    }

    fn now(&self) -> DateTime<Utc> {
        self.inner.now() + self.clock_ahead
    }

    async fn make_folders(&self, root: &Path, folders: Vec<Path>) -> io::Result<()> {
        self.step(self.inner.make_folders(root, folders)).await
    }

    async fn prune(&self, root: &Path, folders: Vec<Path>) {
        let prune = async {
            self.inner.prune(root, folders).await;
            Ok(())
        };
        self.step(prune).await.ok();
    }

    fn locate(&self, path: &Path) -> io::Result<(Path, Path)> {
        self.inner.locate(path)
    }

    fn parents(&self, folder: &Path) -> Vec<Path> {
        self.inner.parents(folder)
    }
}

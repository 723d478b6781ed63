//! What a reader must do to see a folder as it is between two commits.
//!
//! A listing takes time, and a whole commit can pass within it. But no commit uses a name again, so
//! if two listings agree, each corrected by the journals that were there at its end, they are whole.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::bucket::{REQUESTS_IN_FLIGHT, plain};
use super::claim::Claim;
use super::control::{Control, job_in};
use super::late_copies::tombstones;
use super::storage;
use super::storage::{below, relative};
use super::writer::Pause;
use crate::stores::Place;

/// How long a reader waits for a living writer to move its files, before it reads them where they are.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The most listings of a folder that other programs keep changing, and of one that Pelton does.
const LISTINGS_OF_FOREIGN: usize = 3;
const LISTINGS: usize = 100;

/// How a listing differs from what has been committed.
#[derive(Debug, Default)]
pub struct Changes {
    /// It has the paths of `added` too.
    pub removed: HashSet<Path>,
    /// Each file's final path, and where it lies now.
    pub added: Vec<(Path, ObjectMeta)>,
}

/// Stands for the paths of a listing, in any order: the sums of their hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    own: u64,
    foreign: u64,
}

impl Seen {
    pub fn of<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut seen = Self::default();
        for path in paths {
            let sum = if is_own(path) { &mut seen.own } else { &mut seen.foreign };
            *sum = sum.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(path));
        }
        seen
    }
}

pub struct View {
    place: Place,
    pub(super) storage: std::sync::Arc<dyn storage::Storage>,
    previous: Option<Seen>,
    listings: usize,
    saw_commit: bool,
    pub(super) patience_ends: Instant,
}

impl View {
    /// `known` is an earlier whole listing of the place, which can stand for the first of the two.
    pub fn new(place: &Place, known: Option<Seen>) -> Self {
        Self {
            place: place.clone(),
            storage: storage::of(place),
            previous: known,
            listings: 0,
            saw_commit: false,
            patience_ends: Instant::now() + LONGEST_WAIT,
        }
    }

    /// Call it after a listing, with the folders in which that saw a control folder. Gives `None`
    /// if the listing is out of date by now.
    pub async fn changes(&mut self, marked: &[Path]) -> io::Result<Option<Changes>> {
        let (real, _) = self.storage.locate(&self.place.path)?;
        let control = |root: &Path| Control::of_folder(&self.storage, root.clone());
        let inner = try_join_all(marked.iter().map(|root| async { control(root).entries().await }));
        let own = control(&real);
        let (inner, above) = futures::try_join!(inner, own.entries_above())?;
        let (mut changes, mut claims) = (Changes::default(), Vec::new());
        // The folders above are those of the path without links.
        for (entries, base) in [(inner.concat(), &self.place.path), (above, &real)] {
            let removed = tombstones(self.storage.as_ref(), &entries).await?;
            changes.removed.extend(removed.iter().filter_map(|path| self.as_listed(base, path)));
            claims.extend(own.claims_among(&entries).into_iter().map(|claim| (claim, base)));
        }
        for (claim, base) in &claims {
            let Some(journal) = claim.journal().await? else { continue };
            let as_listed = |path: &Path| self.as_listed(base, path);
            let moves = claim.moves(&journal)?.into_iter();
            let moves: Vec<_> =
                moves.filter_map(|(from, to)| Some((from, as_listed(&to)?))).collect();
            let removals: Vec<_> = claim.removals(&journal)?.iter().filter_map(as_listed).collect();
            if moves.is_empty() && removals.is_empty() {
                continue;
            }
            self.saw_commit = true;
            if self.wait_for_end(claim, claims.iter().map(|(claim, _)| claim).collect()).await? {
                return Ok(None);
            }
            changes
                .removed
                .extend(removals.into_iter().chain(moves.iter().map(|(_, to)| to.clone())));
            let found = stream::iter(moves).map(|(from, to)| self.find(from, to));
            let found: Vec<_> = found.buffered(REQUESTS_IN_FLIGHT).try_collect().await?;
            for (path, object) in found {
                match object {
                    Some(object) => changes.added.push((path, object)),
                    None if claim.stands().await? => return Err(claim.lost(&path)),
                    None => return Ok(None),
                }
            }
        }
        Ok(Some(changes))
    }

    /// A path below `base` as the listing has it.
    fn as_listed(&self, base: &Path, path: &Path) -> Option<Path> {
        below(&self.place.path, relative(base, path)?).ok()
    }

    /// Gives whether the commit has ended. Its files would be moved while they are being read.
    async fn wait_for_end(&self, commit: &Claim, writers: Vec<&Claim>) -> io::Result<bool> {
        let mut pause = Pause::default();
        for Claim { control, job, .. } in writers {
            while Instant::now() < self.patience_ends
                && commit.stands().await?
                && control
                    .is_alive(job, self.storage.now() - self.storage.longest_silence())
                    .await?
            {
                pause.take().await;
            }
        }
        Ok(!commit.stands().await?)
    }

    async fn find(&self, staged: Path, path: Path) -> io::Result<(Path, Option<ObjectMeta>)> {
        // It may be moved between the first two looks.
        for place in [&path, &staged, &path] {
            match self.place.store.head(place).await {
                Err(object_store::Error::NotFound { .. }) => {}
                found => return Ok((path.clone(), Some(found.map_err(plain)?))),
            }
        }
        Ok((path, None))
    }

    /// Whether a listing, with its changes made, can be used. If not, list again.
    pub fn is_steady(&mut self, seen: Seen) -> io::Result<bool> {
        if let Some(previous) = self.previous.replace(seen) {
            if previous == seen {
                return Ok(true);
            }
            self.saw_commit |= previous.own != seen.own;
        }
        self.listings += 1;
        if self.listings == LISTINGS {
            return Err(io::Error::other(format!("it changed during each of {LISTINGS} listings")));
        }
        Ok(self.listings >= LISTINGS_OF_FOREIGN && !self.saw_commit)
    }
}

/// Whether a file is named after a job.
fn is_own(path: &Path) -> bool {
    job_in(path.as_ref()).is_some()
}

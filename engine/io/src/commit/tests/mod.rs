//! The protocol against a model, under a fault at every step and under seeded interleavings.

mod unreliable;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use datafusion::execution::object_store::ObjectStoreUrl;
use futures::future::join_all;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use self::unreliable::{Fault, Unreliable};
use super::bucket::Bucket;
use super::control::Control;
use super::storage::{Depth, Storage, below, relative};
use super::transaction::run;
use super::{CONTROL, Layout, NewFile, Output, Rules, Target, View, WriteMode, new_job, storage};
use crate::stores::Place;

/// The files of the table, as `partition/writer-number`. Each also holds that text.
type Contents = BTreeSet<String>;

#[derive(Debug)]
struct ByFolder;

impl Layout for ByFolder {
    fn admit(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn partition_of(&self, path: &str) -> String {
        path.rsplit_once('/').unwrap_or_default().0.into()
    }
}

fn rules(mode: WriteMode) -> Rules {
    Rules { mode, layout: Arc::new(ByFolder), seen: None }
}

#[derive(Clone, Copy, Debug)]
struct Write {
    name: &'static str,
    mode: WriteMode,
    partitions: &'static [&'static str],
    /// Whether its output is the folder of its one partition, and not the table's.
    is_inner: bool,
}

// These partitions are listed before the control folder, and after it.
const OLD: Write = Write::new("old", WriteMode::Error, &["P=1", "p=2", "p=3"]);

impl Write {
    const fn new(name: &'static str, mode: WriteMode, partitions: &'static [&'static str]) -> Self {
        Self { name, mode, partitions, is_inner: false }
    }

    fn files(&self) -> Vec<String> {
        let two = |partition| [0, 1].map(|number| format!("{partition}/{}-{number}", self.name));
        self.partitions.iter().flat_map(two).collect()
    }

    fn after(&self, before: &Contents) -> Contents {
        let is_written = |file: &String| self.partitions.iter().any(|p| file.starts_with(p));
        let is_kept = |file: &&String| match self.mode {
            WriteMode::Overwrite if !self.is_inner => false,
            WriteMode::Overwrite | WriteMode::OverwritePartitions => !is_written(file),
            _ => true,
        };
        before.iter().filter(is_kept).cloned().chain(self.files()).collect()
    }
}

struct Table {
    place: Place,
    storage: Arc<dyn Storage>,
    _scratch: Option<TempDir>,
}

impl Table {
    fn at(place: Place, scratch: Option<TempDir>) -> Self {
        Self { storage: storage::of(&place), place, _scratch: scratch }
    }

    fn in_bucket() -> Self {
        let url = ObjectStoreUrl::parse("memory://bucket").unwrap();
        Self::at(Place { url, store: Arc::new(InMemory::new()), path: "data/t".into() }, None)
    }

    fn on_disk() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let path = Path::from_filesystem_path(scratch.path()).unwrap().join("t");
        let (url, store) = (ObjectStoreUrl::local_filesystem(), Arc::new(LocalFileSystem::new()));
        Self::at(Place { url, store, path }, Some(scratch))
    }

    fn impatient(&self) -> Arc<dyn Storage> {
        Unreliable::failing(&self.storage, None)
    }

    async fn put(&self, path: &Path, text: &str) {
        self.place.store.put(path, PutPayload::from(text.to_owned())).await.unwrap();
    }

    async fn write(&self, write: Write, storage: Arc<dyn Storage>) -> io::Result<bool> {
        let inner = if write.is_inner { write.partitions[0] } else { "" };
        let root = below(&self.place.path, inner).unwrap_or(self.place.path.clone());
        let (target, job) = (Target::folder_in(&storage, &root)?, new_job());
        let tasks = async {
            let mut output = Output::default();
            // A task that was run again leaves a file that is not to be committed.
            self.put(&target.staging(&job).join("retried"), "retried").await;
            for (number, file) in write.files().iter().enumerate() {
                self.put(&target.staging(&job).join(number.to_string()), file).await;
                let path = format!("{}-{job}.csv", file[inner.len()..].trim_start_matches('/'));
                output.files.push(NewFile { staged: number.to_string(), path });
            }
            Some(output)
        };
        run(&target, job.clone(), &rules(write.mode), CancellationToken::new(), tasks).await
    }

    /// Gives `None` if a file has gone since it was listed, which would fail a query.
    async fn read_below(
        &self,
        inner: &str,
        storage: Arc<dyn Storage>,
    ) -> io::Result<Option<Contents>> {
        let path = below(&self.place.path, inner).unwrap_or(self.place.path.clone());
        let mut view = View::new(&Place { path: path.clone(), ..self.place.clone() }, None);
        (view.storage, view.patience_ends) = (Arc::clone(&storage), Instant::now());
        let files = loop {
            let (mut files, mut marked) = (Vec::new(), BTreeSet::new());
            for entry in storage.list(&path, Depth::All).await? {
                match entry.path.as_ref().split_once(&format!("/{CONTROL}/")) {
                    Some((folder, _)) => drop(marked.insert(Path::parse(folder).unwrap())),
                    None if entry.is_empty => {}
                    None => files.push((entry.path.clone(), entry.path)),
                }
            }
            let Some(changes) = view.changes(&Vec::from_iter(marked)).await? else { continue };
            files.retain(|(path, _)| !changes.removed.contains(path));
            files.extend(changes.added.into_iter().map(|(path, object)| (path, object.location)));
            if view.is_steady(super::Seen::of(files.iter().map(|(path, _)| path)))? {
                break files;
            }
        };
        let mut contents = Contents::new();
        for (path, location) in files {
            let Some(bytes) = self.storage.read(&location).await? else { return Ok(None) };
            let text = String::from_utf8(bytes.into()).unwrap();
            assert!(
                relative(&self.place.path, &path).unwrap().starts_with(&text),
                "{path}: {text}"
            );
            assert!(contents.insert(text), "{path} is there twice");
        }
        Ok(Some(contents))
    }

    async fn read(&self) -> Contents {
        self.read_below("", self.impatient()).await.unwrap().unwrap()
    }

    /// All its files, hidden or not.
    async fn names(&self) -> Vec<String> {
        let entries = self.storage.list(&self.place.path, Depth::All).await.unwrap();
        entries
            .iter()
            .map(|entry| relative(&self.place.path, &entry.path).unwrap().into())
            .collect()
    }

    /// What a reader finds that knows nothing of journals.
    async fn plain(&self) -> Contents {
        let names = self.names().await.into_iter().filter(|name| !name.contains('_'));
        names.map(|name| name.rsplit_once('-').unwrap().0.into()).collect()
    }
}

async fn fail_at_each_step(new_table: fn() -> Table, write: Write, fault: Fault) {
    let (mut outcomes, next) = (BTreeSet::new(), Write::new("next", WriteMode::Append, &["p=2"]));
    for step in 0.. {
        let (table, mut old) = (new_table(), Contents::new());
        if write.mode != WriteMode::Error {
            table.write(OLD, table.impatient()).await.unwrap();
            old = OLD.after(&old);
        }
        let storage = Unreliable::failing(&table.storage, Some((step, fault)));
        let outcome = table.write(write, storage.clone()).await.map_err(|cause| cause.to_string());
        let (new, found) = (write.after(&old), table.read().await);
        let context = format!("{fault:?} at step {step} of {write:?}: {outcome:?}, {found:?}");
        match &outcome {
            Ok(_) => assert_eq!(found, new, "{context}"),
            Err(cause) if cause.starts_with("the new data was committed") => {
                assert_eq!(found, new, "{context}")
            }
            Err(cause) if cause.starts_with("it is not known") => {
                assert!(found == old || found == new, "{context}")
            }
            Err(_) => assert_eq!(found, old, "{context}"),
        }
        let part = table.read_below("p=2", table.impatient()).await.unwrap().unwrap();
        assert!(part.iter().eq(found.iter().filter(|file| file.starts_with("p=2"))), "{context}");
        if table.names().await.contains(&"_SUCCESS".into()) {
            assert!([&old, &new].contains(&&table.plain().await), "{context}");
        }
        outcomes.insert((outcome.is_ok(), found == new));

        // In turn, the next writer comes to the table or to a folder inside it.
        table.write(Write { is_inner: step % 2 == 1, ..next }, table.impatient()).await.unwrap();
        assert_eq!(table.read().await, next.after(&found), "{context}");
        assert_eq!(table.plain().await, next.after(&found), "{context}");
        let names = table.names().await;
        assert!(!names.iter().any(|name| name.ends_with(".claim")), "{context}: {names:?}");
        if table.place.local_path().is_some() && step % 2 == 0 {
            assert!(!names.iter().any(|name| name.contains(CONTROL)), "{context}: {names:?}");
        }
        if storage.steps.load(Ordering::Relaxed) <= step {
            break;
        }
    }
    assert_eq!(outcomes, [(false, false), (false, true), (true, true)].into());
}

#[tokio::test]
async fn a_fault_at_any_step_leaves_the_old_data_or_the_new() {
    use WriteMode::{Append, Error, Overwrite, OverwritePartitions};
    for fault in [Fault::Refusal, Fault::LostAnswer, Fault::Death] {
        for mode in [Error, Overwrite, OverwritePartitions, Append] {
            fail_at_each_step(Table::in_bucket, Write::new("new", mode, &["p=2", "p=4"]), fault)
                .await;
        }
    }
    let write = Write::new("new", Overwrite, &["p=2", "p=4"]);
    fail_at_each_step(Table::on_disk, write, Fault::Refusal).await;
}

/// What the table can hold after some of the writes, in any order, with the names of those.
fn reachable(
    now: Contents,
    done: BTreeSet<&'static str>,
    writes: &[Write],
) -> Vec<(Contents, BTreeSet<&'static str>)> {
    let rest = writes.iter().filter(|write| !done.contains(write.name));
    let later = rest.flat_map(|write| {
        reachable(write.after(&now), done.iter().copied().chain([write.name]).collect(), writes)
    });
    later.chain([(now.clone(), done.clone())]).collect()
}

/// Impatient writers take each other for dead all the time, so only the protocol keeps them apart.
#[tokio::test]
async fn writers_take_turns_and_readers_see_whole_commits() {
    use WriteMode::{Append, Overwrite, OverwritePartitions};
    let (mut reads, mut doubts) = (0, 0);
    for seed in 0..120 {
        let mut dice = StdRng::seed_from_u64(seed);
        let writes = ["a", "b", "c"].map(|name| {
            let mode = *[Overwrite, OverwritePartitions, Append].choose(&mut dice).unwrap();
            match dice.random_range(0..4) {
                0 if mode != OverwritePartitions => {
                    Write { is_inner: true, ..Write::new(name, mode, &["p=2"]) }
                }
                1 => Write::new(name, mode, &["p=2", "p=4"]),
                _ => Write::new(name, mode, &["P=1", "p=2"]),
            }
        });
        let (table, is_impatient) = (Table::in_bucket(), seed % 4 != 0);
        table.write(OLD, table.impatient()).await.unwrap();
        let states = reachable(OLD.after(&Contents::new()), BTreeSet::new(), &writes);
        let mut storage = || Unreliable::dawdling(&table.storage, dice.random(), is_impatient);
        let writers = join_all(writes.map(|write| table.write(write, storage())));
        let (ended, reader) = (AtomicBool::new(false), storage());
        let writing = async { (writers.await, ended.store(true, Ordering::Relaxed)).0 };
        let reading = async {
            while !ended.load(Ordering::Relaxed) {
                if let Some(found) = table.read_below("", reader.clone()).await.unwrap() {
                    assert!(
                        states.iter().any(|(state, _)| *state == found),
                        "seed {seed}: {found:?}"
                    );
                    reads += 1;
                }
            }
        };
        let (outcomes, ()) = futures::join!(writing, reading);
        for cause in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
            // Its commit was finished by a rival, and replaced before it could look.
            assert!(
                is_impatient && cause.to_string().starts_with("it is not known"),
                "seed {seed}: {cause}"
            );
            doubts += 1;
        }
        let found = table.plain().await;
        let is_serial = states.iter().any(|(state, done)| *state == found && done.len() == 3);
        assert!(is_serial, "seed {seed}: {writes:?} gave {found:?}");
        let names = table.names().await;
        let may_stay = |name: &str| {
            is_impatient && ["/copying-", "/removed-"].iter().any(|n| name.contains(n))
        };
        let mut left = names.iter().filter(|name| name.contains(CONTROL));
        assert!(left.all(|name| may_stay(name)), "seed {seed}: {names:?}");
    }
    assert!(reads > 120 && doubts < 60, "{reads} reads, {doubts} writes in doubt");
}

#[tokio::test]
async fn one_of_several_writers_creates_the_output() {
    for seed in 0..40 {
        let table = Table::in_bucket();
        let writes =
            ["a", "b", "c"].map(|name| Write::new(name, WriteMode::Error, &["P=1", "p=2"]));
        let storage =
            |number: u64| Unreliable::dawdling(&table.storage, 3 * seed + number, seed % 2 == 0);
        let outcomes =
            join_all((0..).zip(writes).map(|(n, write)| table.write(write, storage(n)))).await;
        let winners: Vec<_> = writes.iter().zip(&outcomes).filter(|(_, o)| o.is_ok()).collect();
        assert_eq!(winners.len(), 1, "seed {seed}: {outcomes:?}");
        assert_eq!(table.plain().await, Contents::from_iter(winners[0].0.files()), "seed {seed}");
    }
}

#[tokio::test]
async fn a_living_job_keeps_its_files_and_a_robbed_one_commits_nothing() {
    for table in [Table::in_bucket(), Table::on_disk()] {
        for is_robbed in [true, false] {
            let (target, job) =
                (Target::folder_in(&table.storage, &table.place.path).unwrap(), new_job());
            let other = Write::new("other", WriteMode::Overwrite, &["p=2"]);
            let tasks = async {
                let staged = target.staging(&job).join("0");
                table.put(&staged, "p=2/slow").await;
                table.write(other, Arc::clone(&table.storage)).await.unwrap();
                table.storage.remove(Vec::from_iter(is_robbed.then_some(staged))).await.unwrap();
                let files = vec![NewFile { staged: "0".into(), path: "p=2/slow-0.csv".into() }];
                Some(Output { files, stand_in: None })
            };
            let rules = rules(WriteMode::Overwrite);
            let outcome = run(&target, job.clone(), &rules, CancellationToken::new(), tasks).await;
            let expected = if is_robbed { other.files() } else { vec!["p=2/slow".into()] };
            assert_eq!(
                (outcome.is_err(), table.read().await),
                (is_robbed, Contents::from_iter(expected))
            );
        }
    }
}

/// Each step is the last of a writer, whose copies end only after a rival's whole overwrite.
#[tokio::test]
async fn a_late_copy_brings_no_file_back() {
    use WriteMode::{Append, Overwrite, OverwritePartitions};
    let inner = |name, mode| Write { is_inner: true, ..Write::new(name, mode, &["p=2"]) };
    let outer = Write::new("slow", Append, &["p=2", "p=4"]);
    for (slow, rival) in [
        (outer, Write::new("rival", Overwrite, &["p=3"])),
        (outer, Write::new("rival", OverwritePartitions, &["p=2"])),
        (outer, inner("rival", Overwrite)),
        (inner("slow", Append), Write::new("rival", Overwrite, &["p=3"])),
    ] {
        let mut returns = 0;
        for step in 0.. {
            let table = Table::in_bucket();
            table.write(OLD, table.impatient()).await.unwrap();
            let storage = Unreliable::failing(&table.storage, Some((step, Fault::Death)));
            if table.write(slow, storage).await.is_ok() {
                break;
            }
            let mut copies = Vec::new();
            let control = Control::of_folder(&table.storage, table.place.path.clone());
            for claim in control.claims_among(&control.entries_around().await.unwrap()) {
                let Some(journal) = claim.journal().await.unwrap() else { continue };
                for (from, to) in claim.moves(&journal).unwrap() {
                    copies.extend(table.storage.read(&from).await.unwrap().map(|own| (to, own)));
                }
            }
            let expected = rival.after(&table.read().await);
            table.write(rival, table.impatient()).await.unwrap();
            for (path, content) in copies {
                table.place.store.put(&path, content.into()).await.unwrap();
            }
            let context = format!("step {step} of {slow:?} before {rival:?}");
            returns += usize::from(table.plain().await != expected);
            assert_eq!(table.read().await, expected, "{context}");
            let part = table.read_below("p=2", table.impatient()).await.unwrap().unwrap();
            assert!(part.iter().eq(expected.iter().filter(|f| f.starts_with("p=2"))), "{context}");

            let next = Write::new("next", Append, &["p=2"]);
            table.write(next, Unreliable::days_later(&table.storage)).await.unwrap();
            assert_eq!(table.plain().await, next.after(&expected), "{context}");
            let names = table.names().await;
            let is_record = |name: &String| name.contains("copying-") || name.contains("removed-");
            assert!(!names.iter().any(is_record), "{context}: {names:?}");
        }
        assert!(returns > 0);
    }
}

#[tokio::test]
async fn a_journal_that_cannot_be_trusted_stops_readers_and_writers() {
    for (journal, cause) in [
        (r#"{"version":2}"#, "needs a newer Pelton"),
        (r#"{"version":1,"add":["#, "is damaged"),
        (r#"{"version":1,"add":[],"remove":["../other"]}"#, "no path inside"),
        (
            r#"{"version":1,"add":[{"staged":"0","path":"p=2/gone"}],"remove":[]}"#,
            "has been removed",
        ),
    ] {
        let table = Table::in_bucket();
        table.write(OLD, table.impatient()).await.unwrap();
        let attempt = format!("{CONTROL}/{}.1", new_job());
        table.put(&below(&table.place.path, &format!("{attempt}.claim")).unwrap(), "").await;
        table.put(&below(&table.place.path, &format!("{attempt}.journal")).unwrap(), journal).await;
        let read = table.read_below("", table.impatient()).await.map(drop);
        let write = Write::new("new", WriteMode::Overwrite, &["p=2"]);
        for outcome in [read, table.write(write, table.impatient()).await.map(drop)] {
            assert!(outcome.as_ref().unwrap_err().to_string().contains(cause), "{outcome:?}");
        }
        assert_eq!(table.plain().await, Contents::from_iter(OLD.files()));
    }
}

#[tokio::test]
async fn a_file_too_large_to_copy_is_uploaded_again() {
    let table = Table::in_bucket();
    let mut bucket = Bucket::new(Arc::clone(&table.place.store));
    bucket.largest_copy = 1;
    let content = "0123456789".repeat(2_000_000);
    table.put(&"from".into(), &content).await;
    assert!(bucket.relocate(vec![("from".into(), "to".into())]).await.unwrap().is_empty());
    assert!(bucket.read(&"to".into()).await.unwrap().unwrap() == content);
    assert!(!bucket.exists(&"from".into()).await.unwrap());
}

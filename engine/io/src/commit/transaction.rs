//! One write, from the check of its mode to the removal of its working folder.

use std::collections::HashSet;
use std::io;

use bytes::Bytes;
use futures::channel::oneshot;
use object_store::path::Path;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::claim::{Claim, SUCCESS};
use super::control::Control;
use super::journal::{Journal, NewFile};
use super::rules::{Output, Rules};
use super::storage::{below, relative};
use super::target::Target;
use super::writer::{Pause, SLOW_BEAT, Writer};
use super::{background, late_copies};
use crate::file::is_hidden;

/// A write whose tasks may start. Dropping it abandons their files.
pub struct Transaction {
    output: oneshot::Sender<Output>,
    outcome: oneshot::Receiver<io::Result<bool>>,
    _cancel: DropGuard,
}

impl Transaction {
    /// Gives `None` if the mode says to write nothing.
    pub async fn begin(target: Target, job: String, rules: Rules) -> io::Result<Option<Self>> {
        let (start, started) = oneshot::channel();
        let (output, written) = oneshot::channel();
        let (end, outcome) = oneshot::channel();
        let cancel = CancellationToken::new();
        let transaction = Self { output, outcome, _cancel: cancel.clone().drop_guard() };
        let written = async move {
            start.send(()).ok();
            written.await.ok()
        };
        background::spawn(async move {
            end.send(run(&target, job, &rules, cancel, written).await).ok();
        });
        match started.await {
            Ok(()) => Ok(Some(transaction)),
            Err(_) => transaction.outcome.await.map_err(io::Error::other)?.map(|_| None),
        }
    }

    /// Gives false if the output has come to exist meanwhile, and the mode says to keep that.
    pub async fn commit(self, output: Output) -> io::Result<bool> {
        self.output.send(output).ok();
        self.outcome.await.map_err(io::Error::other)?
    }

    /// Returns once the files are gone.
    pub async fn abandon(self) {
        drop(self.output);
        self.outcome.await.ok();
    }
}

/// `tasks` writes the files, and gives `None` if it fails. Gives whether they were committed.
pub(super) async fn run(
    target: &Target,
    job: String,
    rules: &Rules,
    cancel: CancellationToken,
    tasks: impl Future<Output = Option<Output>>,
) -> io::Result<bool> {
    let Target { control, file, existing } = target;
    let Some(replaced) = check(target, rules, &cancel).await? else { return Ok(false) };
    control
        .storage
        .check_removal(vec![control.lease(&job), control.root.clone().join(format!("_{job}"))])
        .await?;
    let mut writer = Writer::arrive(control.clone(), job, file.is_some(), cancel).await?;
    let outcome = async {
        let mut heartbeat = writer.heartbeat();
        heartbeat.period = SLOW_BEAT;
        let prepared = async {
            let staging = vec![target.staging(&writer.job)];
            control.storage.make_folders(&control.root, staging.clone()).await?;
            control.storage.inherit_access(replaced, staging).await?;
            io::Result::Ok(tasks.await)
        };
        let Some(output) = heartbeat.during(prepared).await? else { return Ok(false) };
        writer.heartbeat().during(commit(&mut writer, target, rules, &output)).await
    };
    let outcome = outcome.await;
    if let Err(cause) = writer.leave().await
        && outcome.is_ok()
    {
        tracing::warn!(
            "'{}' could not be removed, and a later write will: {cause}",
            control.folder
        );
    }
    if !matches!(outcome, Ok(true)) {
        control.storage.prune(existing, vec![control.root.clone()]).await;
    }
    outcome
}

/// Spares the tasks' work if the commit would refuse it, and frees the space of dead jobs. Unless
/// the write is to be skipped, gives the files that it may replace.
async fn check(
    target: &Target,
    rules: &Rules,
    cancel: &CancellationToken,
) -> io::Result<Option<Vec<Path>>> {
    let control = &target.control;
    let (permitted, old, has_journal) = match &target.file {
        Some(file) => (rules.permit(control.storage.exists(file).await?), Vec::new(), false),
        None => {
            let (old, has_journal) = target.committed().await?;
            (rules.permit_folder(&old), old, has_journal)
        }
    };
    if let Err(cause) = control.sweep().await {
        tracing::warn!(
            "what an earlier write left in '{}' cannot be removed: {cause}",
            control.folder
        );
    }
    // A write that goes on settles journals when it commits. Until then it may read their files.
    if has_journal && !matches!(permitted, Ok(true)) {
        Writer::recover(control.clone(), cancel.clone()).await?;
    }
    let replaced = if rules.replaces_files() { target.replaced(&old)? } else { Vec::new() };
    Ok(permitted?.then_some(replaced))
}

async fn commit(
    writer: &mut Writer,
    target: &Target,
    rules: &Rules,
    output: &Output,
) -> io::Result<bool> {
    let Control { storage, root, .. } = &target.control;
    let mut pause = Pause::default();
    loop {
        let claim = writer.take_turn().await?;
        if let Some(file) = &target.file {
            if !rules.permit(storage.exists(file).await?)? {
                return Ok(false);
            }
            let only = output.files.first().or(output.stand_in.as_ref());
            let staged = target.control.staged(&claim.job, only.map_or("", |only| &only.staged))?;
            writer.check_cancelled()?;
            if claim.stands().await? {
                storage.inherit_access(vec![file.clone()], vec![staged.clone()]).await?;
                // A copy that fails may have taken the old file with it, so the new one must stay.
                writer.is_bound = true;
                let moved = storage.relocate(vec![(staged.clone(), file.clone())]).await;
                let missing = moved.map_err(|cause| {
                    in_doubt(io::Error::other(format!(
                        "{cause}. The new file may still be '{staged}'"
                    )))
                })?;
                writer.is_bound = false;
                return if missing.is_empty() { Ok(true) } else { Err(files_lost()) };
            }
        } else {
            // The listing that showed no rival may have begun while one was still at work.
            let mut entries = target.control.entries_around().await?;
            late_copies::clean_up(&target.control, &mut entries).await?;
            let old = target.old_files(&entries);
            let decided = rules
                .permit_folder(&old)
                .and_then(|permitted| permitted.then(|| rules.journal(&old, output)).transpose());
            let Some(mut journal) = decided? else { return Ok(false) };
            journal.tombstones = late_copies::at_risk(&journal.remove, &entries);
            if journal.add.is_empty() && journal.remove.is_empty() {
                return storage
                    .create(&root.clone().join(SUCCESS), Bytes::new())
                    .await
                    .map(|_| true);
            }
            let staging = target.staging(&claim.job);
            let staged: HashSet<_> =
                entries.iter().filter_map(|entry| relative(&staging, &entry.path)).collect();
            if !journal.add.iter().all(|file| staged.contains(file.staged.as_str())) {
                return Err(files_lost());
            }
            if commit_journal(writer, &claim, &journal).await? {
                return Ok(true);
            }
        }
        pause.take().await;
    }
}

/// Gives false if a rival took this writer for dead, and cancelled the attempt.
async fn commit_journal(writer: &mut Writer, claim: &Claim, journal: &Journal) -> io::Result<bool> {
    claim.clear_the_way(journal).await?;
    let data =
        claim.removals(journal)?.into_iter().filter(|old| !old.filename().is_some_and(is_hidden));
    let staged = claim.moves(journal)?.into_iter().map(|(staged, _)| staged);
    claim.control.storage.inherit_access(data.collect(), staged.collect()).await?;
    let bytes = journal.encode()?;
    writer.check_cancelled()?;
    writer.is_bound = true;
    // Its answer proves nothing: a request can fail and yet have its effect.
    let created = claim.control.storage.create(&claim.journal_path(), bytes).await;
    let is_committed = match claim.verdict().await.map_err(in_doubt)? {
        Some(_) => {
            claim.apply(journal).await.map_err(|cause| {
                io::Error::other(format!(
                    "the new data was committed and Pelton reads it, but other readers must wait \
                     until the next write has moved it into place: {cause}"
                ))
            })?;
            true
        }
        None => was_finished(claim, journal.add.first()).await.map_err(in_doubt)?,
    };
    match writer.release().await {
        Err(cause) if is_committed => {
            tracing::warn!(
                "the journal '{}' stays until the next write: {cause}",
                claim.journal_path()
            );
        }
        released => released?,
    }
    if is_committed { Ok(true) } else { created.map(|_| false) }
}

/// Tells an attempt that a rival has finished from one that was cancelled.
async fn was_finished(claim: &Claim, file: Option<&NewFile>) -> io::Result<bool> {
    let Some(file) = file else { return Ok(false) };
    let Control { storage, root, .. } = &claim.control;
    if storage.exists(&claim.control.staged(&claim.job, &file.staged)?).await? {
        return Ok(false);
    }
    match storage.exists(&below(root, &file.path)?).await? {
        true => Ok(true),
        false => Err(io::Error::other("another writer has removed its files")),
    }
}

fn files_lost() -> io::Error {
    io::Error::other("files that it had written were removed before it could commit them")
}

/// Whether a write that has failed so may have had its effect, and so must not be repeated.
pub fn may_have_committed(error: &impl std::fmt::Display) -> bool {
    error.to_string().contains("the new data was committed")
}

pub fn in_doubt(cause: io::Error) -> io::Error {
    io::Error::other(format!(
        "it is not known whether the new data was committed. Read it to see, before you write \
         again: {cause}"
    ))
}

//! Makes one job of a statement, however many plans it runs, and also if it fails before the first.

use std::sync::{Arc, OnceLock};

use pelton_base::error::catching;
use pelton_base::secrets::shown_statement;
use pelton_base::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::{Job, Session};
use crate::monitor::steps::cut;
use crate::monitor::{DisplayOptions, Entry, NAME_CHARACTERS};

/// What all copies of a [`Job`] share.
#[derive(Default)]
pub(super) struct Recording {
    title: OnceLock<Arc<str>>,
    entry: OnceLock<Option<Arc<Entry>>>,
}

/// A plan's operators may hold on to its entry for a while after the work has been dropped.
struct EndOnDrop(Arc<Recording>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0
            .entry
            .get()
            .into_iter()
            .flatten()
            .for_each(|own| drop(own.end(Some(&Error::cancelled()))));
    }
}

impl Job {
    pub(super) fn set_title(&mut self, text: &str) {
        self.title = cut(&shown_statement(text.trim()), NAME_CHARACTERS).into();
        self.recording.title.get_or_init(|| Arc::clone(&self.title));
    }

    /// Enters a job of its own in the record, if there is one, or a progress bar or a scheduler needs it.
    pub(crate) fn enter(&self, name: &str) -> Option<Arc<Entry>> {
        let display = self.state.config_options().extensions.get::<DisplayOptions>();
        let (has_bars, shared) = (display.is_some_and(|display| display.progress), &self.session.0);
        (has_bars || shared.cluster.is_some() || shared.monitor.get().is_some()).then(|| {
            Arc::new(Entry::new(self.session.clone(), name, has_bars, self.cancel.clone()))
        })
    }

    pub(super) fn entry(&self, name: impl FnOnce() -> String) -> Option<Arc<Entry>> {
        self.recording.entry.get_or_init(|| self.enter(&name())).clone()
    }
}

impl Session {
    /// Ends the job of a statement with the outcome of its work.
    pub(super) async fn record<T>(
        self,
        recording: Arc<Recording>,
        cancel: CancellationToken,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let recording = EndOnDrop(recording);
        let outcome = catching(work).await;
        let entry = match (recording.0.entry.get(), recording.0.title.get()) {
            (None, Some(title)) if outcome.is_err() => Job::new(self, cancel).enter(title),
            (entry, _) => entry.cloned().flatten(),
        };
        if let Some(entry) = entry {
            entry.end(outcome.as_ref().err()).await;
        }
        outcome
    }
}

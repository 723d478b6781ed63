//! Tells a scheduler when each of this client's jobs starts, and how it ends.

use std::collections::HashMap;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use pelton_base::jobs::{JobState, JobStatus};
use pelton_cluster::net::Outgoing;
use pelton_cluster::protocol::{Request, ToAuthor};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::Connection;
use crate::monitor::Entry;

/// A statement that has ended waits no longer for its record.
const WAIT_TO_CONCLUDE: Duration = Duration::from_secs(2);

/// By the ids of their jobs.
#[derive(Default)]
pub(super) struct Announcements(Mutex<HashMap<String, Announcement>>);

struct Announcement {
    scheduler: String,
    stream: Outgoing,
    /// It ends with the stream, and says whether the scheduler has the job's end.
    listener: JoinHandle<bool>,
    /// Set once the scheduler has ended the job itself.
    killed: CancellationToken,
}

impl Connection {
    async fn open_record(
        &self,
        scheduler: &str,
        job: JobStatus,
        cancel: CancellationToken,
    ) -> Result<Announcement, Status> {
        let (stream, mut incoming) = self.network.open(scheduler, &Request::Record(job)).await?;
        let listen = async move {
            match incoming.next().await {
                Ok(Some((ToAuthor::Kill, _))) => cancel.cancel(),
                Ok(Some((ToAuthor::Recorded, _)) | None) => {}
                Err(_) => return false,
            }
            true
        };
        let killed = CancellationToken::new();
        let heard = killed.clone();
        let listener = self.network.handle().spawn(listen.inspect(move |is_over| {
            if *is_over {
                heard.cancel()
            }
        }));
        Ok(Announcement { scheduler: scheduler.into(), stream, listener, killed })
    }

    pub async fn announce(&self, scheduler: &str, job: &Entry) -> Result<(), Status> {
        let is_known = |own: &Announcement| {
            own.killed.is_cancelled() || (own.scheduler == scheduler && !own.listener.is_finished())
        };
        if !self.announcements.0.lock().get(&job.id).is_some_and(is_known)
            && let Some(heading) = job.heading()
        {
            let new = self.open_record(scheduler, heading, job.cancel.clone()).await?;
            self.announcements.0.lock().insert(job.id.clone(), new);
        }
        Ok(())
    }

    /// After this, the job is announced anew, also if the loss of its stream has yet to be noticed.
    pub fn forget_announcement(&self, job: &Entry) {
        self.announcements.0.lock().remove(&job.id);
    }

    pub fn conclude(&self, job: JobStatus) -> BoxFuture<'static, ()> {
        let known = self.announcements.0.lock().remove(&job.id);
        known.iter().for_each(|own| own.stream.send(&job));
        let (this, threads) = (self.impatient(), self.network.handle().clone());
        let tell = async move {
            let is_told = match known {
                Some(own) => own.listener.await.unwrap_or(false),
                None => false,
            };
            let mut heading = job.clone();
            (heading.state, heading.stages) = (JobState::Running, Vec::new());
            let open =
                |scheduler| this.open_record(scheduler, heading.clone(), CancellationToken::new());
            if !is_told && let Ok(new) = this.with_any(open).await {
                new.stream.send(&job);
                _ = new.listener.await;
            }
        };
        // The timer must be the network's, since any thread may wait for this.
        async move {
            let timer = threads.spawn(async { tokio::time::sleep(WAIT_TO_CONCLUDE).await });
            futures::future::select(Box::pin(tell), timer).await;
        }
        .boxed()
    }
}

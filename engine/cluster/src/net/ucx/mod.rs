//! Sends chunks as UCX's tagged messages, which go by RDMA where there is the hardware.
//!
//! One thread makes all calls, and owns each buffer for as long as UCX may touch it.

mod library;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;

use self::library::{Handle, Worker};

/// Nothing moves unless the thread calls, so it looks so often while someone waits, and while no one does.
const BUSY_PAUSE: Duration = Duration::from_micros(50);
const IDLE_PAUSE: Duration = Duration::from_millis(20);

type Outcome = Result<Vec<Bytes>, String>;

enum Buffers {
    /// With the reader's address.
    Sent(Vec<u8>, Vec<Bytes>),
    Received(Vec<Vec<u8>>),
}

struct Transfer {
    tag: u64,
    buffers: Buffers,
    requests: Vec<Handle>,
    error: Option<String>,
    /// Absent once no one waits.
    waiter: Option<oneshot::Sender<Outcome>>,
}

#[derive(Clone)]
pub(super) struct Ucx {
    pub address: Arc<[u8]>,
    latest_tag: Arc<AtomicU64>,
    orders: mpsc::Sender<(u64, Buffers, oneshot::Sender<Outcome>)>,
}

impl Ucx {
    pub fn start() -> Result<Self, String> {
        let ((orders, ordered), (tell, started)) = (mpsc::channel(), mpsc::channel());
        let serve = move || match Worker::new() {
            Ok(worker) => {
                _ = tell.send(Ok(worker.address.clone()));
                Driver { worker, endpoints: HashMap::new(), transfers: Vec::new() }.run(&ordered);
            }
            Err(cause) => _ = tell.send(Err(cause)),
        };
        let thread = std::thread::Builder::new().name("pelton-ucx".into());
        thread.spawn(serve).map_err(|cause| cause.to_string())?;
        let address = started.recv().map_err(|cause| cause.to_string())??.into();
        // No one else on the network should be able to guess a tag.
        let latest_tag = Arc::new(uuid::Uuid::new_v4().as_u64_pair().1.into());
        Ok(Self { address, latest_tag, orders })
    }

    pub fn new_tag(&self) -> u64 {
        self.latest_tag.fetch_add(1, Relaxed)
    }

    pub async fn send(&self, address: Vec<u8>, tag: u64, chunks: Vec<Bytes>) -> Result<(), String> {
        self.order(tag, Buffers::Sent(address, chunks)).await.map(drop)
    }

    pub async fn receive(&self, tag: u64, lengths: Vec<usize>) -> Outcome {
        self.order(tag, Buffers::Received(lengths.iter().map(|&own| vec![0; own]).collect())).await
    }

    async fn order(&self, tag: u64, buffers: Buffers) -> Outcome {
        let (waiter, outcome) = oneshot::channel();
        _ = self.orders.send((tag, buffers, waiter));
        outcome.await.map_err(|_| "its thread has ended")?
    }
}

struct Driver {
    worker: Worker,
    endpoints: HashMap<Vec<u8>, Handle>,
    transfers: Vec<Transfer>,
}

impl Driver {
    fn run(mut self, orders: &mpsc::Receiver<(u64, Buffers, oneshot::Sender<Outcome>)>) {
        loop {
            let pause = match self.worker.progress() {
                true => Duration::ZERO,
                false if self.transfers.iter().any(|own| own.waiter.is_some()) => BUSY_PAUSE,
                false => IDLE_PAUSE,
            };
            self.look();
            match orders.recv_timeout(pause) {
                Ok((tag, buffers, waiter)) => {
                    let (requests, waiter) = (Vec::new(), Some(waiter));
                    let mut transfer = Transfer { tag, buffers, requests, error: None, waiter };
                    transfer.error = self.start(&mut transfer).err();
                    self.transfers.push(transfer);
                }
                Err(RecvTimeoutError::Timeout) => {}
                // Without calls, hardware could still write to their buffers.
                Err(RecvTimeoutError::Disconnected) => return std::mem::forget(self.transfers),
            }
        }
    }

    fn start(
        &mut self,
        Transfer { tag, buffers, requests, .. }: &mut Transfer,
    ) -> Result<(), String> {
        // SAFETY: the address is from a member of the cluster. A transfer keeps its buffers until its
        // requests have ended, and an endpoint leaves the map as it is closed.
        unsafe {
            match buffers {
                Buffers::Sent(address, chunks) => {
                    if !self.endpoints.contains_key(address) {
                        self.endpoints.insert(address.clone(), self.worker.connect(address)?);
                    }
                    for chunk in chunks {
                        requests.extend(self.worker.send(self.endpoints[address], *tag, chunk)?);
                    }
                }
                Buffers::Received(chunks) => {
                    for chunk in chunks {
                        requests.extend(self.worker.receive(*tag, chunk)?);
                    }
                }
            }
        }
        Ok(())
    }

    fn look(&mut self) {
        let Self { worker, endpoints, transfers } = self;
        for Transfer { buffers, requests, error, waiter, .. } in transfers.iter_mut() {
            // SAFETY: a request leaves its list as it gives its outcome, and an endpoint its map as it is closed.
            unsafe {
                requests.retain(|&request| {
                    let outcome = worker.outcome(request);
                    *error = error.take().or(outcome.clone().and_then(Result::err));
                    outcome.is_none()
                });
                if waiter.take_if(|own| own.is_closed()).is_some() {
                    requests.iter().for_each(|&request| worker.cancel(request));
                }
                if let (Buffers::Sent(address, _), Some(_)) = (buffers, error) {
                    endpoints
                        .remove(&std::mem::take(address))
                        .into_iter()
                        .for_each(|own| worker.close(own));
                }
            }
        }
        for Transfer { buffers, error, waiter, .. } in
            transfers.extract_if(.., |own| own.requests.is_empty())
        {
            let chunks = match buffers {
                Buffers::Sent(..) => Vec::new(),
                Buffers::Received(chunks) => chunks.into_iter().map(Bytes::from).collect(),
            };
            waiter.into_iter().for_each(|own| {
                _ = own.send(error.clone().map_or_else(|| Ok(chunks.clone()), Err))
            });
        }
    }
}

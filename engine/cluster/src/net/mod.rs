//! Streams of messages between processes, as Arrow Flight exchanges.
//!
//! They have threads of their own, so that a process whose cores are all busy still answers the
//! pings by which a frozen or cut-off one is told from it.

mod chunks;
mod client;
mod compression;
mod server;
mod shared_memory;
mod tls;
mod ucx;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use arrow_flight::FlightData;
use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use pelton_base::machine::cores;
use pelton_base::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::{Builder, Handle, Runtime};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use self::chunks::Ways;
use self::tls::Keys;

pub use self::server::Service;
pub use self::tls::{Security, make_certificates};

/// A peer that is silent for the sum of these is gone.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(8);

pub const MAX_MESSAGE_BYTES: usize = 2 << 30;
/// Streams that are not being read must not use up their connection's window.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const FRAME_BYTES: u32 = 1 << 20;

pub type Frames = BoxStream<'static, Result<FlightData, Status>>;

/// A process's threads, keys and connections. Dropping it closes them all.
pub struct Network {
    handle: Handle,
    runtime: Option<Runtime>,
    keys: Option<Keys>,
    channels: Mutex<HashMap<String, Channel>>,
    ways: Ways,
    pub version: &'static str,
    /// Whether it connects on loopback only to processes of its own user.
    pub shuns_strangers: bool,
}

impl Network {
    /// It talks only to processes that give the same `version`.
    pub fn start(certificates: Option<&Path>, version: &'static str) -> Result<Self> {
        let keys = certificates.map(Keys::read).transpose()?;
        let cores = cores();
        let runtime = Builder::new_multi_thread()
            .worker_threads((cores / 4).clamp(1, 4))
            .thread_name("pelton-network")
            .enable_all()
            .build()
            .map_err(|cause| Error::cluster(format!("cannot start threads: {cause}")))?;
        let (handle, channels) = (runtime.handle().clone(), Mutex::default());
        Ok(Self {
            handle,
            runtime: Some(runtime),
            keys,
            channels,
            ways: Ways::default(),
            version,
            shuns_strangers: false,
        })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(pelton_base::threads::shut_down);
    }
}

/// The request is read only if the versions agree.
#[derive(Serialize, Deserialize)]
struct Opening<R> {
    version: String,
    request: R,
}

pub fn frame(message: &impl Serialize, body: Bytes) -> FlightData {
    let message = serde_json::to_vec(message).expect("messages have only text for keys");
    FlightData::new().with_app_metadata(message).with_data_body(body)
}

/// The sending end of a stream, which ends when this is dropped.
#[derive(Debug)]
pub struct Outgoing(mpsc::UnboundedSender<FlightData>);

impl Outgoing {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<FlightData>) {
        let (sender, frames) = mpsc::unbounded();
        (Self(sender), frames)
    }

    pub fn send(&self, message: &impl Serialize) {
        self.send_with(message, Bytes::new());
    }

    /// That the peer is gone is learned from the other direction.
    pub fn send_with(&self, message: &impl Serialize, body: Bytes) {
        self.0.unbounded_send(frame(message, body)).ok();
    }
}

/// The receiving end of a stream.
pub struct Incoming(Streaming<FlightData>);

impl Incoming {
    /// `None` only if the peer ended the stream on purpose.
    pub async fn next<M: DeserializeOwned>(&mut self) -> Result<Option<(M, Bytes)>, Status> {
        let Some(frame) = self.0.message().await? else { return Ok(None) };
        let message = serde_json::from_slice(&frame.app_metadata).map_err(unreadable)?;
        Ok(Some((message, frame.data_body)))
    }

    pub async fn expect<M: DeserializeOwned>(&mut self) -> Result<(M, Bytes), Status> {
        self.next().await?.ok_or_else(|| Status::unavailable("it closed the connection"))
    }
}

fn unreadable(cause: serde_json::Error) -> Status {
    Status::invalid_argument(format!("a message could not be read: {cause}"))
}

/// Whether a peer was reached, and will refuse the same request again.
pub fn is_refusal(status: &Status) -> bool {
    matches!(status.code(), Code::FailedPrecondition | Code::PermissionDenied)
}

/// The innermost cause.
pub fn cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().into(), ToString::to_string)
}

//! Moves a task's chunks to their reader, in the best way that the two have in common.
//!
//! The Flight stream always says what comes, and tells each side when the other is gone. The bytes are
//! in it too, or go beside it through shared memory or UCX. Then the reader answers each parcel.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use pelton_base::options::{ClusterOptions, Transport as Choice};
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};
use tonic::Status;

use super::compression::{compress, decompress, is_far};
use super::shared_memory::{Place, Segments};
use super::ucx::Ucx;
use super::{FlightData, Frames, Incoming, Network, Outgoing, Service, cause, frame};
use crate::protocol::{Request, Way};
use crate::shuffle::{BlockStore, Bodies, Transport};

/// Chunks are gathered into parcels of about this size.
const PARCEL_BYTES: usize = 4 << 20;
/// A smaller parcel is not worth an answer.
const LEAST_BYTES_BESIDE: usize = 64 << 10;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

#[derive(Serialize, Deserialize)]
enum Parcel {
    /// One chunk is the body. It has this length once it is unpacked, if it was compressed.
    Inline(Option<usize>),
    Shared(Place, Vec<usize>),
    Ucx(Vec<usize>),
}

#[derive(Clone, Default)]
pub(super) struct Ways {
    shuns_memory: bool,
    ucx: Option<Ucx>,
    segments: Arc<Segments>,
    /// The way from each address so far. It is plain once its memory has proved closed, as in another container.
    known: Arc<Mutex<HashMap<String, Way>>>,
}

impl Network {
    pub fn choose_transport(&mut self, options: &ClusterOptions) -> Result<()> {
        self.ways.shuns_memory = options.transport == Choice::Flight;
        if options.transport == Choice::Ucx {
            if !options.allow_unencrypted {
                return Err(Error::setting(
                    "UCX has no TLS: it opens ports that anyone on the network can reach, and sends rows \
                     as they are. If you trust that network, also set cluster.allow_unencrypted to true",
                ));
            }
            let failed = |cause| Error::cluster(format!("cannot start UCX: {cause}"));
            self.ways.ucx = Some(Ucx::start().map_err(failed)?);
        }
        Ok(())
    }

    /// What a worker serves.
    pub fn chunk_service(&self, blocks: Arc<BlockStore>) -> impl Service + use<> {
        ChunkService { blocks, ways: self.ways.clone() }
    }
}

struct ChunkService {
    blocks: Arc<BlockStore>,
    ways: Ways,
}

#[async_trait]
impl Service for ChunkService {
    const ROLE: &str = "worker";

    async fn answer(&self, request: Request, answers: Incoming) -> Result<Frames, Status> {
        let (chunks, way) = match request {
            Request::Rows { source, buckets, chunks, way } => (
                self.blocks.get(&source).and_then(|kept| kept.chunks_of_each(&buckets, chunks)),
                way,
            ),
            Request::Samples(source, way) => {
                let samples = self.blocks.get(&source).map(|kept| kept.samples.clone());
                (samples.map(|samples| stream::iter(samples).map(Ok).boxed()), way)
            }
            _ => return Err(Status::failed_precondition("it is a worker, not a scheduler")),
        };
        let chunks = chunks.ok_or_else(|| Status::not_found("it no longer has them"))?;
        if matches!(way, Way::Plain | Way::Compressed) {
            let chunks = compress(chunks, matches!(way, Way::Compressed));
            let frames = chunks.map_ok(|(length, body)| frame(&Parcel::Inline(length), body));
            return Ok(frames.map_err(Status::from).boxed());
        }
        let (frames, sent) = mpsc::channel(1);
        let sending = Sender { ways: self.ways.clone(), way, frames, answers }.send_all(chunks);
        let failure = stream::once(sending).filter_map(async |outcome| outcome.err().map(Err));
        Ok(stream::select(sent.map(Ok), failure).boxed())
    }
}

struct Sender {
    ways: Ways,
    way: Way,
    frames: mpsc::Sender<FlightData>,
    answers: Incoming,
}

impl Sender {
    async fn send_all(mut self, chunks: Chunks) -> Result<(), Status> {
        let mut chunks = chunks.fuse();
        loop {
            let (mut parcel, mut bytes) = (Vec::new(), 0);
            while bytes < PARCEL_BYTES
                && let Some(chunk) = chunks.try_next().await?
            {
                bytes += chunk.len();
                parcel.push(chunk);
            }
            if parcel.is_empty() {
                return Ok(());
            } else if bytes < LEAST_BYTES_BESIDE || !self.send_beside(&parcel).await? {
                for chunk in parcel {
                    self.tell(&Parcel::Inline(None), chunk).await?;
                }
            }
        }
    }

    async fn tell(&mut self, parcel: &Parcel, body: Bytes) -> Result<(), Status> {
        self.frames.send(frame(parcel, body)).await.map_err(|_| Status::cancelled("it has left"))
    }

    /// Says whether the reader has them.
    async fn send_beside(&mut self, chunks: &[Bytes]) -> Result<bool, Status> {
        let lengths = chunks.iter().map(Bytes::len).collect();
        match (self.way.clone(), self.ways.ucx.clone()) {
            (Way::SharedMemory, _) if !self.ways.shuns_memory => {
                let (segments, chunks) = (Arc::clone(&self.ways.segments), chunks.to_vec());
                let filled = tokio::task::spawn_blocking(move || segments.fill(&chunks)).await;
                let Ok(Ok(segment)) = filled else { return Ok(false) };
                self.tell(&Parcel::Shared(segment.place.clone(), lengths), Bytes::new()).await?;
                let (has_them, _): (bool, _) = self.answers.expect().await?;
                // Only now is it known that no one is reading it.
                self.ways.segments.give_back(segment);
                if !has_them {
                    self.way = Way::Plain;
                }
                Ok(has_them)
            }
            (Way::Ucx(address, tag), Some(ucx)) => {
                self.tell(&Parcel::Ucx(lengths), Bytes::new()).await?;
                let sent = ucx.send(address, tag, chunks.to_vec()).await;
                sent.map_err(|cause| Status::unavailable(format!("UCX failed: {cause}")))?;
                Ok(self.answers.expect().await?.0)
            }
            _ => Ok(false),
        }
    }
}

#[async_trait]
impl Transport for Network {
    fn way(&self, address: &str) -> Way {
        if let Some(ucx) = &self.ways.ucx {
            return Way::Ucx(ucx.address.to_vec(), ucx.new_tag());
        }
        let best = || match (is_far(address), self.ways.shuns_memory) {
            (true, _) => Way::Compressed,
            (false, true) => Way::Plain,
            (false, false) => Way::SharedMemory,
        };
        self.ways.known.lock().entry(address.into()).or_insert_with(best).clone()
    }

    async fn bodies(&self, address: &str, request: &Request) -> Result<Bodies, String> {
        let (answers, parcels) = self.open(address, request).await.map_err(|own| cause(&own))?;
        let tag = match request {
            Request::Rows { way: Way::Ucx(_, tag), .. } | Request::Samples(_, Way::Ucx(_, tag)) => {
                *tag
            }
            _ => 0,
        };
        let reader =
            Reader { ways: self.ways.clone(), address: address.into(), tag, answers, parcels };
        let parcels = stream::try_unfold(reader, |mut reader| async move {
            let chunks = reader.next().await?;
            Ok::<_, String>(chunks.map(|chunks| (stream::iter(chunks).map(Ok), reader)))
        });
        Ok(parcels.try_flatten().boxed())
    }
}

struct Reader {
    ways: Ways,
    address: String,
    tag: u64,
    answers: Outgoing,
    parcels: Incoming,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Vec<Bytes>>, String> {
        let next = self.parcels.next().await.map_err(|status| cause(&status))?;
        let (Some((parcel, body)), address) = (next, &self.address) else { return Ok(None) };
        let (chunks, way) = match (parcel, &self.ways.ucx) {
            (Parcel::Inline(length), _) => return Ok(Some(vec![decompress(length, body)?])),
            (Parcel::Shared(place, lengths), _) => match place.read(&lengths) {
                Ok(chunks) => (chunks, "shared memory"),
                Err(cause) => {
                    tracing::debug!("cannot read the memory of {address}: {cause}");
                    self.ways.known.lock().insert(address.clone(), Way::Plain);
                    self.answers.send(&false);
                    return Ok(Some(Vec::new()));
                }
            },
            (Parcel::Ucx(lengths), Some(ucx)) => tokio::select! {
                chunks = ucx.receive(self.tag, lengths) => {
                    (chunks.map_err(|cause| format!("UCX failed: {cause}"))?, "UCX")
                }
                // The sender waits for the answer, so this is its end.
                end = self.parcels.expect::<Parcel>() => {
                    return Err(end.map_or_else(|status| cause(&status), |_| "it did not wait".into()));
                }
            },
            (Parcel::Ucx(_), None) => return Err("it uses UCX unasked".into()),
        };
        tracing::debug!("{} chunks came from {address} through {way}", chunks.len());
        self.answers.send(&true);
        Ok(Some(chunks))
    }
}

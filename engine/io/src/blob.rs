//! The bytes of one version of a file, in any store, for decoders that cannot wait without blocking.

use std::collections::VecDeque;
use std::io;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use chrono::{TimeDelta, Utc};
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use pelton_base::{Error, Result, Wait};

use crate::stores::{cause_of, file_path, is_local, network, read_at};
use crate::version::{CHANGED, fingerprint, is_same_local, is_same_remote};

/// What is fetched where it is not known how much will be read.
const GLANCE_BYTES: u64 = 256 << 10;
/// A known range is fetched in requests of this size, so many at a time.
const REQUEST_BYTES: u64 = 4 << 20;
const REQUESTS_AHEAD: usize = 4;
const PIECES_AT_ONCE: usize = 16;

/// A file that has not been written to for so long is not expected to grow.
const QUIET: TimeDelta = TimeDelta::hours(24);

#[derive(Clone, Debug)]
pub(super) struct Blob {
    pub name: String,
    pub meta: ObjectMeta,
    /// Unless the file is local.
    store: Option<Arc<dyn ObjectStore>>,
    head: Bytes,
    /// That of a local file that may be appended to while it is read.
    pub fingerprint: Option<u64>,
}

impl Blob {
    pub fn new(
        name: &str,
        meta: &ObjectMeta,
        url: &ObjectStoreUrl,
        store: &Arc<dyn ObjectStore>,
    ) -> Self {
        let store = (!is_local(url)).then(|| Arc::clone(store));
        Self { name: name.into(), meta: meta.clone(), store, head: Bytes::new(), fingerprint: None }
    }

    /// Lets a log be read up to its listed size while more is appended to it.
    pub fn allow_growth(mut self) -> Result<Self> {
        if self.store.is_none() && Utc::now() - self.meta.last_modified < QUIET {
            let taken = self.local_file().and_then(|file| fingerprint(&file, self.meta.size));
            self.fingerprint = Some(taken.map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => self.error(CHANGED),
                _ => self.error(cause),
            })?);
        }
        Ok(self)
    }

    /// Keeps the first bytes of a remote file at hand, for work that will open it many times.
    pub async fn with_head(self) -> Result<Self> {
        self.with_first(GLANCE_BYTES).await
    }

    pub async fn with_first(mut self, bytes: u64) -> Result<Self> {
        if self.store.is_some() && self.meta.size > 0 {
            let head = self.request(0..self.meta.size.min(bytes)).await;
            self.head = head.map_err(|cause| self.error(cause))?;
        }
        Ok(self)
    }

    /// A reader at the start of a range. It fetches that range ahead, and goes on past it if asked.
    pub fn open(&self, ahead: Range<u64>) -> io::Result<BlobReader> {
        let file = self.store.is_none().then(|| self.local_file()).transpose()?;
        Ok(BlobReader {
            blob: self.clone(),
            file,
            position: ahead.start,
            fetched: self.head.slice(self.head.len().min(ahead.start as usize)..),
            requests: VecDeque::new(),
            unrequested: ahead.start.max(self.head.len() as u64)..ahead.end.min(self.meta.size),
        })
    }

    /// As much of a range as the file has.
    pub fn bytes(&self, range: Range<u64>) -> io::Result<Bytes> {
        let range = range.start.min(self.meta.size)..range.end.min(self.meta.size);
        match self.store {
            _ if range.is_empty() => Ok(Bytes::new()),
            _ if range.end <= self.head.len() as u64 => {
                Ok(self.head.slice(range.start as usize..range.end as usize))
            }
            None => {
                let file = self.local_file()?;
                let bytes = read_at(&file, &range);
                self.check_version(&file).and(bytes)
            }
            _ => self.request(range).block(),
        }
    }

    /// Several ranges, each whole. Those of a remote file are requested side by side.
    pub fn pieces(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.end > self.meta.size) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut pieces = Vec::with_capacity(ranges.len());
        for ranges in ranges.chunks(PIECES_AT_ONCE) {
            let requests = Vec::from_iter(ranges.iter().map(|range| {
                let is_remote = self.store.is_some() && range.end > self.head.len() as u64;
                (is_remote && !range.is_empty()).then(|| self.request(range.clone()))
            }));
            for (range, request) in ranges.iter().zip(requests) {
                pieces.push(request.map_or_else(|| self.bytes(range.clone()), Request::block)?);
            }
        }
        Ok(pieces)
    }

    /// The same file, with all of its bytes at hand.
    pub fn in_memory(&self) -> io::Result<Self> {
        Ok(Self { head: self.bytes(0..self.meta.size)?, ..self.clone() })
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::unreadable(&self.name, cause)
    }

    fn local_file(&self) -> io::Result<std::fs::File> {
        std::fs::File::open(file_path(&self.meta.location))
    }

    /// Call it after reading. A writer changes a file's times before its bytes.
    fn check_version(&self, file: &std::fs::File) -> io::Result<()> {
        let (found, size) = (file.metadata()?, self.meta.size);
        let has_only_grown =
            |then| found.len() > size && fingerprint(file, size).ok() == Some(then);
        match is_same_local(&self.meta, &found) || self.fingerprint.is_some_and(has_only_grown) {
            true => Ok(()),
            false => Err(io::Error::other(CHANGED)),
        }
    }

    fn request(&self, range: Range<u64>) -> Request {
        let store = self.store.clone().expect("only a remote file is requested");
        let listed = self.meta.clone();
        let _on_network = network().enter();
        Request(SpawnedTask::spawn(async move {
            let failed = |cause| io::Error::other(cause_of(&cause));
            let options = GetOptions::new().with_range(Some(range));
            let reply = store.get_opts(&listed.location, options).await.map_err(failed)?;
            if !is_same_remote(&listed, &reply.meta) {
                return Err(io::Error::other(CHANGED));
            }
            reply.bytes().await.map_err(failed)
        }))
    }
}

/// It runs from when it is made until it is dropped.
struct Request(SpawnedTask<io::Result<Bytes>>);

impl Request {
    /// The runtime moves this thread's other tasks elsewhere meanwhile.
    fn block(self) -> io::Result<Bytes> {
        tokio::task::block_in_place(|| self.into_future().wait())
    }
}

impl IntoFuture for Request {
    type Output = io::Result<Bytes>;
    type IntoFuture = futures::future::BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.0.await? })
    }
}

/// It ends at the size that was listed, also if the file has grown since.
pub(super) struct BlobReader {
    blob: Blob,
    file: Option<std::fs::File>,
    position: u64,
    /// These three follow one another from `position` on.
    fetched: Bytes,
    requests: VecDeque<Request>,
    unrequested: Range<u64>,
}

impl BlobReader {
    fn fetch(&mut self, wanted: u64) -> io::Result<Bytes> {
        if self.requests.is_empty() && self.unrequested.is_empty() {
            let end = self.position + wanted.max(GLANCE_BYTES);
            self.unrequested = self.position..end.min(self.blob.meta.size);
        }
        while self.requests.len() < REQUESTS_AHEAD && !self.unrequested.is_empty() {
            let Range { start, end } = self.unrequested;
            // A short rest is not worth a request of its own.
            let cut = if end - start < 2 * REQUEST_BYTES { end } else { start + REQUEST_BYTES };
            self.requests.push_back(self.blob.request(start..cut));
            self.unrequested.start = cut;
        }
        self.requests.pop_front().map_or(Ok(Bytes::new()), Request::block)
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.blob.meta.size.saturating_sub(self.position).min(buffer.len() as u64);
        let buffer = &mut buffer[..wanted as usize];
        let length = match &self.file {
            _ if buffer.is_empty() => return Ok(0),
            Some(file) => {
                let length = file.read_at(buffer, self.position)?;
                self.blob.check_version(file).map(|()| length)?
            }
            None => {
                if self.fetched.is_empty() {
                    self.fetched = self.fetch(wanted)?;
                }
                (&mut self.fetched).reader().read(buffer)?
            }
        };
        self.position += length as u64;
        if length == 0 { Err(io::Error::other(CHANGED)) } else { Ok(length) }
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(byte) => Some(byte),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.blob.meta.size.checked_add_signed(step),
        };
        let target = target.ok_or(io::ErrorKind::UnexpectedEof)?;
        match target.checked_sub(self.position) {
            Some(step) if step <= self.fetched.len() as u64 => self.fetched.advance(step as usize),
            _ => (self.fetched, self.requests, self.unrequested) = Default::default(),
        }
        self.position = target;
        Ok(target)
    }
}

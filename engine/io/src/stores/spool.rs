//! Copies of what can be read only once and from its start: pipes, and some web addresses.
//!
//! Each is a temporary file with no name, so it goes when the process does, however that ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use object_store::client::{HttpConnector, HttpRequest, HttpRequestBody};
use object_store::path::Path;
use object_store::{
    ClientOptions, CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result,
};
use parking_lot::Mutex;
use url::Url;

use super::cloud::{connector, explain};
use super::read_at;

pub(super) const URL: &str = "spool://copies";

const DOWNLOAD_ATTEMPTS: u32 = 6;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

static COPIES: Mutex<BTreeMap<Path, Weak<Spooled>>> = Mutex::new(BTreeMap::new());

/// It can be read from its store for as long as it is held.
#[derive(Debug)]
pub(crate) struct Spooled {
    pub meta: ObjectMeta,
    file: File,
}

impl Spooled {
    pub fn store_url() -> ObjectStoreUrl {
        ObjectStoreUrl::parse(URL).expect("the constant is a URL")
    }

    /// Blocks until the source has ended.
    pub fn copy(mut source: impl Read) -> io::Result<Arc<Self>> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut source, &mut file)?;
        Self::keep(file)
    }

    pub async fn download(url: &Url) -> io::Result<Arc<Self>> {
        let mut attempt = 1;
        loop {
            let mut file = tempfile::tempfile()?;
            match fetch(url, &mut file).await {
                Ok(()) => return Self::keep(file),
                Err(cause) if cause.kind() == PASSING && attempt < DOWNLOAD_ATTEMPTS => {}
                Err(cause) => return Err(cause),
            }
            tokio::time::sleep(Duration::from_millis(50 << attempt)).await;
            attempt += 1;
        }
    }

    fn keep(file: File) -> io::Result<Arc<Self>> {
        let meta = ObjectMeta {
            location: uuid::Uuid::new_v4().to_string().into(),
            last_modified: chrono::Utc::now(),
            size: file.metadata()?.len(),
            e_tag: None,
            version: None,
        };
        let spooled = Arc::new(Self { meta, file });
        let mut copies = COPIES.lock();
        copies.retain(|_, copy| copy.strong_count() > 0);
        copies.insert(spooled.meta.location.clone(), Arc::downgrade(&spooled));
        Ok(spooled)
    }
}

/// Marks the failures that another attempt may not meet.
const PASSING: io::ErrorKind = io::ErrorKind::ConnectionAborted;

/// The web store would drop the query, and needs to be told the length.
async fn fetch(url: &Url, file: &mut File) -> io::Result<()> {
    let passing = |cause| io::Error::new(PASSING, explain(&cause));
    let silent = |_| io::Error::new(PASSING, "the server does not answer");
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(io::Error::other)?;
    let client = connector().connect(&options)?;
    let response = tokio::time::timeout(LONGEST_SILENCE, client.execute(request));
    let response = response.await.map_err(silent)?.map_err(passing)?;
    let status = response.status();
    if !status.is_success() {
        let is_passing = status.is_server_error() || status.as_u16() == 429;
        let kind = if is_passing { PASSING } else { io::ErrorKind::Other };
        return Err(io::Error::new(kind, format!("the server answers {status}")));
    }
    let mut body = response.into_body().bytes_stream().map_err(passing);
    while let Some(bytes) =
        tokio::time::timeout(LONGEST_SILENCE, body.next()).await.map_err(silent)?
    {
        file.write_all(&bytes?)?;
    }
    Ok(())
}

/// The store of the copies. It only reads.
#[derive(Debug)]
pub(super) struct Spool;

fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "spool", source: cause.into() }
}

fn unsupported<T>() -> Result<T> {
    Err(failure("a pipe or a download can only be read"))
}

#[async_trait]
impl ObjectStore for Spool {
    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        let copy = COPIES.lock().get(at).and_then(Weak::upgrade);
        let copy = copy.ok_or_else(|| failure("a pipe or a download is gone"))?;
        let meta = copy.meta.clone();
        let range = how.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(failure)?;
        let wanted = range.clone();
        let body = stream::once(async move { read_at(&copy.file, &wanted).map_err(failure) });
        let payload = GetResultPayload::Stream(body.boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        unsupported()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unsupported()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::once(future::ready(unsupported())).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::once(future::ready(unsupported())).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unsupported()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unsupported()
    }
}

impl std::fmt::Display for Spool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(URL)
    }
}

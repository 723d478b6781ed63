//! A store across the network, whose errors are short and hold no secrets.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::client::SpawnedReqwestConnector;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientConfigKey, CopyOptions, Error, GetOptions, GetResult, GetResultPayload,
    ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions,
    PutPayload, PutResult, RenameOptions, Result, RetryConfig, UploadPart,
};
use pelton_base::machine::cores;
use pelton_base::secrets::plain_message;
use tokio::runtime::{Builder, Handle, Runtime};
use url::Url;

use super::transport::Connector;
use super::{azure, s3};

/// The threads that move bytes. On those that compute, a long batch would make requests time out.
pub(crate) fn network() -> &'static Handle {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let cores = cores();
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.div_ceil(2)).thread_name("pelton-network").enable_all();
        builder.build().expect("threads can be started")
    });
    RUNTIME.handle()
}

/// Lets `work` use sockets, which the threads that compute cannot wait for.
pub async fn on_network<T>(work: impl Future<Output = T>) -> T {
    let mut work = Box::pin(work);
    let polled = std::future::poll_fn(|context| {
        let _entered = network().enter();
        work.as_mut().poll(context)
    });
    polled.await
}

pub(super) fn connector() -> SpawnedReqwestConnector {
    SpawnedReqwestConnector::new(network().clone())
}

/// Whoever names an `http://` endpoint means it.
pub(super) fn is_unencrypted(endpoint: &str) -> Result<bool, String> {
    match Url::parse(endpoint).as_ref().map(Url::scheme) {
        Ok("http") => Ok(true),
        Ok("https") => Ok(false),
        _ => Err(format!("the endpoint '{endpoint}' is no http:// or https:// URL")),
    }
}

pub(super) struct Cloud {
    root: String,
    client: Box<dyn ObjectStore>,
}

impl Cloud {
    pub fn open(scheme: &str, root: &str) -> Result<Self, String> {
        fn boxed(built: Result<impl ObjectStore>) -> Result<Box<dyn ObjectStore>, String> {
            Ok(Box::new(built.map_err(|cause| explain(&cause))?))
        }
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..Default::default() };
        let retry = RetryConfig { backoff, ..Default::default() };
        let connector = Connector(root.into());
        let client = match scheme {
            "s3" => {
                boxed(s3::builder(retry)?.with_url(root).with_http_connector(connector).build())
            }
            "az" => {
                let builder = azure::builder(root)?.with_url(root).with_retry(retry);
                boxed(builder.with_http_connector(connector).build())
            }
            "gs" => {
                let mut builder = GoogleCloudStorageBuilder::from_env().with_url(root);
                if let Some(url) = builder.get_config_value(&GoogleConfigKey::BaseUrl)
                    && is_unencrypted(&url)?
                {
                    let allow_http = GoogleConfigKey::Client(ClientConfigKey::AllowHttp);
                    builder = builder.with_config(allow_http, "true");
                }
                boxed(builder.with_retry(retry).with_http_connector(connector).build())
            }
            #[cfg(feature = "hdfs")]
            "hdfs" => {
                let builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new();
                let builder = if root == "hdfs://" { builder } else { builder.with_url(root) };
                boxed(builder.with_io_runtime(network().clone()).build())
            }
            "http" | "https" => {
                let builder = HttpBuilder::new().with_url(root).with_retry(retry);
                let builder = builder.with_config(ClientConfigKey::AllowHttp, "true");
                boxed(builder.with_http_connector(connector).build())
            }
            _ => Err(format!("{scheme}:// locations are not supported")),
        };
        Ok(Self { root: root.into(), client: client? })
    }
}

/// The cause, and the innermost one too: a client says only "error sending request".
pub(super) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let outer = match error.downcast_ref() {
        Some(Error::Generic { source, .. }) => source.to_string(),
        _ => error.to_string(),
    };
    let inner = std::iter::successors(Some(error), |error| error.source()).last();
    match inner.map(ToString::to_string).filter(|inner| !outer.contains(inner)) {
        Some(inner) => plain_message(&format!("{outer}: {inner}")),
        None => plain_message(&outer),
    }
}

fn clean(mut error: Error) -> Error {
    if let Error::Generic { source, .. }
    | Error::NotFound { source, .. }
    | Error::NotSupported { source }
    | Error::AlreadyExists { source, .. }
    | Error::Precondition { source, .. }
    | Error::NotModified { source, .. }
    | Error::PermissionDenied { source, .. }
    | Error::Unauthenticated { source, .. } = &mut error
    {
        *source = explain(source.as_ref()).into();
    }
    error
}

#[async_trait]
impl ObjectStore for Cloud {
    async fn put_opts(&self, at: &Path, data: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.client.put_opts(at, data, how).await.map_err(clean)
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload(self.client.put_multipart_opts(at, how).await.map_err(clean)?)))
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        let mut result = self.client.get_opts(at, how).await.map_err(clean)?;
        if let GetResultPayload::Stream(body) = result.payload {
            result.payload = GetResultPayload::Stream(body.map_err(clean).boxed());
        }
        Ok(result)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.client.delete_stream(paths).map_err(clean).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.client.list(prefix).map_err(clean).boxed()
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        after: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.client.list_with_offset(prefix, after).map_err(clean).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.client.list_with_delimiter(prefix).await.map_err(clean)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.client.copy_opts(from, to, how).await.map_err(clean)
    }

    async fn rename_opts(&self, from: &Path, to: &Path, how: RenameOptions) -> Result<()> {
        self.client.rename_opts(from, to, how).await.map_err(clean)
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)
    }
}

/// The clients' own would print their keys.
impl fmt::Debug for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)
    }
}

struct Upload(Box<dyn MultipartUpload>);

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let part = self.0.put_part(data);
        Box::pin(async { part.await.map_err(clean) })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.0.complete().await.map_err(clean)
    }

    async fn abort(&mut self) -> Result<()> {
        self.0.abort().await.map_err(clean)
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Upload")
    }
}

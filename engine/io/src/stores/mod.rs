//! The stores that paths and URLs name. Each is built from the environment when it is first used, so
//! a plan holds no secret and means the same on every machine.

mod address;
mod azure;
mod cloud;
mod local;
mod request;
mod s3;
mod spool;
mod transport;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::DataFusionError;
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
use pelton_base::error::Plain;
pub(super) use pelton_base::local_files::{file_path, is_local};
use pelton_base::{Error, Result};
use url::{Position, Url};

pub(super) use self::address::Address;
pub(super) use self::cloud::network;
pub use self::cloud::on_network;
pub(super) use self::local::{absolute, read_at};
pub use self::request::request;
pub(super) use self::spool::Spooled;
pub(super) use self::transport::{time_in, unanswered_by};

/// A file or a folder in a store.
#[derive(Clone, Debug)]
pub struct Place {
    pub url: ObjectStoreUrl,
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
}

impl Place {
    pub(crate) fn is_in_hdfs(&self) -> bool {
        self.url.as_str().starts_with("hdfs:")
    }

    /// Its path, if it is in the local file system.
    pub fn local_path(&self) -> Option<PathBuf> {
        is_local(&self.url).then(|| file_path(&self.path))
    }
}

/// The place that a path or a URL names. Wildcards are taken literally, and nothing need be there.
pub fn resolve(text: &str, runtime: &RuntimeEnv) -> Result<Place> {
    let (url, path) = locate(text)?;
    Ok(Place { store: runtime.object_store(&url).plain()?, url, path })
}

/// The same, without opening its store.
pub(super) fn locate(text: &str) -> Result<(ObjectStoreUrl, Path)> {
    let invalid = |cause: &dyn fmt::Display| Error::input(format!("cannot use '{text}': {cause}"));
    let (url, path) = match Address::parse(text)? {
        Address::Local(path) => {
            let path = local::absolute(&path).map_err(|cause| invalid(&cause))?;
            (ObjectStoreUrl::local_filesystem(), Path::from_absolute_path(path))
        }
        Address::Bucket { url, key } => (url, Path::parse(key)),
        Address::Web(url) => {
            let host = ObjectStoreUrl::parse(&url[..Position::BeforePath]).plain()?;
            (host, Path::from_url_path(url.path()))
        }
    };
    Ok((url, path.map_err(|cause| invalid(&cause))?))
}

/// Whether other processes can reach a store. Standard input and downloads are this one's alone.
pub fn is_shared(url: &ObjectStoreUrl) -> bool {
    !url.as_str().starts_with(spool::URL)
}

/// A runtime's stores, by their URLs up to the path.
#[derive(Default)]
pub struct Stores(Mutex<HashMap<String, Arc<dyn ObjectStore>>>);

impl ObjectStoreRegistry for Stores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.lock().insert(url[..Position::BeforePath].into(), store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>, DataFusionError> {
        let (root, mut stores) = (&url[..Position::BeforePath], self.0.lock());
        if let Some(store) = stores.get(root) {
            return Ok(Arc::clone(store));
        }
        let store: Arc<dyn ObjectStore> = match root {
            "file://" => Arc::new(local::Local::default()),
            spool::URL => Arc::new(spool::Spool),
            _ => Arc::new(cloud::Cloud::open(url.scheme(), root).map_err(|cause| {
                Error::input(format!("cannot use '{root}': {cause}")).into_engine()
            })?),
        };
        stores.insert(root.into(), Arc::clone(&store));
        Ok(store)
    }
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.lock().keys()).finish()
    }
}

/// Why a request failed, for a message that names the file already.
pub(super) fn cause_of(error: &object_store::Error) -> String {
    use object_store::Error::{Generic, NotFound, PermissionDenied, Precondition, Unauthenticated};
    match error {
        NotFound { .. } => "it does not exist".into(),
        PermissionDenied { source, .. } | Unauthenticated { source, .. } => {
            format!("access is denied ({source})")
        }
        Generic { source, .. } | Precondition { source, .. } => source.to_string(),
        other => other.to_string(),
    }
}

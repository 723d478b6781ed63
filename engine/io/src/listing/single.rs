//! The locations that are one file and cannot be listed: pipes and web addresses.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use chrono::DateTime;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use pelton_base::{Error, Result};
use tokio::sync::Mutex;
use url::Url;

use super::{Listing, stamp};
use crate::file::File;
use crate::stores;
use crate::stores::{Spooled, cause_of};

/// It is read to its end once, when a query first names it.
#[derive(Clone, Debug, Default)]
pub(super) struct Pipe {
    /// Unless it is standard input.
    path: Option<PathBuf>,
    copy: Arc<OnceLock<io::Result<Arc<Spooled>>>>,
}

impl Pipe {
    pub fn at(path: &Path) -> Option<Self> {
        static STANDARD_INPUT: LazyLock<Pipe> = LazyLock::new(Pipe::default);
        if path == "-" || path == "/dev/stdin" {
            return Some(STANDARD_INPUT.clone());
        }
        let is_pipe = path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo());
        is_pipe.then(|| Self { path: Some(path.into()), ..Self::default() })
    }

    pub async fn list(&self, name: &str) -> Result<Listing> {
        // The copying outlives a cancelled query, so that the next does not get only the rest.
        let Self { path, copy } = self.clone();
        let copied = SpawnedTask::spawn_blocking(move || {
            let copy = copy.get_or_init(|| match path {
                Some(path) => Spooled::copy(std::fs::File::open(path)?),
                None => Spooled::copy(io::stdin()),
            });
            copy.as_ref().map(Arc::clone).map_err(ToString::to_string)
        });
        let copy = copied.join_unwind().await.map_err(|_| Error::cancelled())?;
        Ok(listing_of(name, copy.map_err(|cause| Error::unreadable(name, cause))?))
    }
}

/// The copy of a web address that cannot be read by ranges, and its version if the server gave one.
#[derive(Debug, Default)]
pub(super) struct Download(Mutex<Option<(Option<ObjectMeta>, Arc<Spooled>)>>);

impl Download {
    pub async fn list(&self, url: &Url, name: &str, runtime: &RuntimeEnv) -> Result<Listing> {
        // The store would ask for another address if its path is not in the store's own form.
        let is_plain = url.query().is_none()
            && !url.path().ends_with('/')
            && !url.path().to_lowercase().contains("%2f");
        let mut version = None;
        if is_plain && let Ok(place) = stores::resolve(url.as_str(), runtime) {
            let first_byte = GetOptions::new().with_range(Some(0..1));
            match place.store.get_opts(&place.path, first_byte).await.map(|reply| reply.meta) {
                Ok(mut meta) if has_version(&meta) => {
                    stamp(&mut meta, &place.url);
                    let files = vec![file(name, meta)];
                    return Ok(Listing { url: place.url, files, copies: Vec::new() });
                }
                Err(object_store::Error::NotSupported { .. }) => {
                    version = place.store.head(&place.path).await.ok().filter(has_version);
                }
                Err(cause @ object_store::Error::NotFound { .. }) => {
                    return Err(Error::unreadable(name, cause_of(&cause)));
                }
                _ => {}
            }
        }
        let mut latest = self.0.lock().await;
        let copy = match &*latest {
            Some((then, copy)) if *then == version => Arc::clone(copy),
            _ => Spooled::download(url).await.map_err(|cause| Error::unreadable(name, cause))?,
        };
        *latest = Some((version, Arc::clone(&copy)));
        Ok(listing_of(name, copy))
    }
}

fn has_version(meta: &ObjectMeta) -> bool {
    meta.e_tag.is_some() || meta.last_modified != DateTime::UNIX_EPOCH
}

fn file(name: &str, meta: ObjectMeta) -> File {
    File::new(name.trim_end_matches("?***").into(), Vec::new(), meta)
}

fn listing_of(name: &str, copy: Arc<Spooled>) -> Listing {
    let files = vec![file(name, copy.meta.clone())];
    Listing { url: Spooled::store_url(), files, copies: vec![copy] }
}

//! Files as plain bytes, cut into pieces for tasks.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::ObjectMeta;
use object_store::path::Path;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::blob::Blob;
use crate::listing::{Location, path_exists};
use crate::stores::{Spooled, file_path, is_local, is_shared};
use crate::text::{Input, LineBlocks, Options};

const MAX_WHOLE_BYTES: u64 = 1 << 30;
const OPENING_BYTES: u64 = 64 << 10;
const TASK_BYTES: (u64, u64) = (1 << 20, 64 << 20);
/// A shuffle has a piece for each pair of tasks, so past this they grow instead.
const MAX_TASKS: u64 = 1000;

type Blocks = Box<dyn Iterator<Item = Result<Bytes>> + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// Blocks of whole lines, decompressed.
    Lines,
    /// The same, and an error unless they are UTF-8.
    Text,
    /// One block with the file as it is.
    Whole,
}

/// The lines that start in a range of one version of a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub name: String,
    pub range: Range<u64>,
    reading: Reading,
    store: String,
    path: String,
    size: u64,
    e_tag: Option<String>,
    fingerprint: Option<u64>,
    #[serde(skip)]
    _copies: Vec<Arc<Spooled>>,
}

impl Split {
    /// One for each file of a location, as `FROM` would find them.
    pub async fn list(location: &str, reading: Reading, runtime: &RuntimeEnv) -> Result<Vec<Self>> {
        Self::list_any(&[location.into()], reading, runtime).await
    }

    /// One for each file that is in any of the locations. Some of those may be missing, but not all.
    pub async fn list_any(
        locations: &[String],
        reading: Reading,
        runtime: &RuntimeEnv,
    ) -> Result<Vec<Self>> {
        let (mut splits, mut seen, mut is_found) = (Vec::new(), HashSet::new(), false);
        for text in locations.iter().filter(|text| locations.len() == 1 || path_exists(text)) {
            let location = Location::parse(text)?;
            let listing = location.list(runtime).await?;
            let is_folder = location.local_base().is_some() && !location.is_pattern();
            is_found |= is_folder || !listing.files.is_empty();
            let store = runtime.object_store(&listing.url).plain()?;
            for file in listing.files {
                if !seen.insert((listing.url.clone(), file.meta.location.clone())) {
                    continue;
                }
                let blob =
                    Blob::new(&file.name, &file.meta, &listing.url, &store).allow_growth()?;
                splits.push(Self {
                    name: file.name,
                    range: 0..file.meta.size,
                    reading,
                    store: listing.url.as_str().into(),
                    path: file.meta.location.into(),
                    size: file.meta.size,
                    e_tag: file.meta.e_tag,
                    fingerprint: blob.fingerprint,
                    _copies: listing.copies.clone(),
                });
            }
        }
        match is_found {
            true => Ok(splits),
            false => Err(Error::unreadable(locations.join("', '"), "no file was found there")),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Its bytes, and as many as take as long to read as a file takes to open.
    pub fn cost(&self) -> u64 {
        self.bytes() + OPENING_BYTES
    }

    /// The bytes for one task.
    pub fn size_for(files: &[Self], threads: usize) -> u64 {
        let all: u64 = files.iter().map(Self::cost).sum();
        let (least, most) = TASK_BYTES;
        all.div_ceil(threads as u64).clamp(least, most).max(all / MAX_TASKS)
    }

    /// Even pieces of about so many bytes, unless it can only be read from its start.
    pub fn divide(self, bytes: u64, runtime: &RuntimeEnv) -> Result<Vec<Self>> {
        let count = (self.size - self.size / 10).div_ceil(bytes);
        if count < 2 || self.reading == Reading::Whole || !self.input(runtime)?.is_seekable() {
            return Ok(vec![self]);
        }
        let step = self.size.div_ceil(count);
        let piece = |start: u64| Self { range: start..self.size.min(start + step), ..self.clone() };
        Ok((0..self.size).step_by(step as usize).map(piece).collect())
    }

    /// Whether a worker can read it.
    pub fn is_shared(&self) -> bool {
        ObjectStoreUrl::parse(&self.store).is_ok_and(|url| is_shared(&url))
    }

    pub fn url(&self) -> String {
        match (ObjectStoreUrl::parse(&self.store), Path::parse(&self.path)) {
            (Ok(url), Ok(path)) if is_local(&url) => format!("file:{}", file_path(&path).display()),
            _ => self.name.clone(),
        }
    }

    /// It blocks its thread.
    pub fn blocks(&self, runtime: &RuntimeEnv) -> Blocks {
        let blocks = || -> Result<Blocks> {
            if self.reading == Reading::Whole {
                return Ok(Box::new(std::iter::once(self.whole(runtime))));
            }
            let is_text = self.reading == Reading::Text;
            Ok(Box::new(LineBlocks::new(self.input(runtime)?, self.range.clone(), is_text)?))
        };
        blocks().unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    }

    fn whole(&self, runtime: &RuntimeEnv) -> Result<Bytes> {
        let blob = self.blob(runtime)?;
        if self.size > MAX_WHOLE_BYTES {
            let most = MAX_WHOLE_BYTES >> 30;
            return Err(
                blob.error(format!("a file that is read whole can have at most {most} GiB"))
            );
        }
        let mut bytes = Vec::with_capacity(self.size as usize);
        let read = blob.open(0..self.size).and_then(|mut file| file.read_to_end(&mut bytes));
        read.map(|_| bytes.into()).map_err(|cause| blob.error(cause))
    }

    fn input(&self, runtime: &RuntimeEnv) -> Result<Input> {
        Input::of(self.blob(runtime)?, &Options::default())
    }

    fn blob(&self, runtime: &RuntimeEnv) -> Result<Blob> {
        let url = ObjectStoreUrl::parse(&self.store).plain()?;
        let meta = ObjectMeta {
            location: Path::parse(&self.path)
                .map_err(|cause| Error::unreadable(&self.name, cause))?,
            last_modified: Default::default(),
            size: self.size,
            e_tag: self.e_tag.clone(),
            version: None,
        };
        let mut blob = Blob::new(&self.name, &meta, &url, &runtime.object_store(&url).plain()?);
        blob.fingerprint = self.fingerprint;
        Ok(blob)
    }
}

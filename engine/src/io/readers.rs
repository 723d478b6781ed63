//! How each file of a table is read, unless DataFusion reads it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::OnceLock;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use pelton_operators::{Decoder, Wanted};
use serde::{Deserialize, Serialize};

use super::blob::Blob;
use super::format::Format;
use super::{binary, text};
use crate::{Error, Result};

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// All that must be known of a file to read a range of it, here or on a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reader {
    pub name: String,
    /// The other formats describe themselves.
    pub text: Option<text::Reader>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Readers {
    pub format: Format,
    /// By the files' paths in their store.
    pub files: BTreeMap<String, Reader>,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
}

impl Readers {
    pub fn new(format: Format, files: BTreeMap<String, Reader>) -> Self {
        Self { format, files, fingerprint: OnceLock::new() }
    }

    pub fn of(&self, file: &PartitionedFile) -> Result<&Reader, DataFusionError> {
        let reader = self.files.get(file.path().as_ref());
        reader.ok_or_else(|| internal_datafusion_err!("{} was never listed", file.path()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("readers are plain data")
    }
}

impl Decoder for Readers {
    fn format(&self) -> &str {
        self.format.name()
    }

    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            hasher.write(&self.to_bytes());
            hasher.finish()
        })
    }

    fn decode(
        &self,
        file: &PartitionedFile,
        wanted: &Wanted,
    ) -> Result<BoxStream<'static, Result<RecordBatch, DataFusionError>>, DataFusionError> {
        let (reader, (start, end)) = (self.of(file)?, file.range());
        let blob = Blob::new(&reader.name, &file.object_meta, &wanted.url, &wanted.store);
        let batches = match &reader.text {
            Some(text) => text.read(blob, start..end, wanted),
            None => binary::read(self.format, blob, file, wanted),
        };
        Ok(stream::iter(batches.map_err(Error::into_engine)?).map_err(Error::into_engine).boxed())
    }
}

//! How each file of a table is read, unless DataFusion reads it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::{Error, Result};
use pelton_operators::{Decoder, Wanted};
use serde::{Deserialize, Serialize};

use crate::binary::parquet_footers::Int96;
use crate::blob::Blob;
use crate::file::Members;
use crate::format::Format;
use crate::worker_surveys::survey_as_row;
use crate::{binary, text};

/// How many remote files of a bundle are fetched at once.
const MEMBERS_AHEAD: usize = 8;

/// All that must be known of a file to read a range of it, here or on a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reader {
    pub name: String,
    /// The other formats describe themselves.
    pub text: Option<text::Reader>,
    pub members: Option<Members>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Readers {
    pub format: Format,
    pub int96: Int96,
    /// By the files' paths in their store.
    pub files: BTreeMap<String, Reader>,
    /// With this, a file gives one row: its survey.
    pub survey: Option<text::Request>,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
}

impl Readers {
    pub fn new(format: Format, int96: Int96, files: BTreeMap<String, Reader>) -> Self {
        Self { format, int96, files, survey: None, fingerprint: OnceLock::new() }
    }

    pub fn of(&self, file: &PartitionedFile) -> Result<&Reader, DataFusionError> {
        let reader = self.files.get(file.path().as_ref());
        reader.ok_or_else(|| internal_datafusion_err!("{} was never listed", file.path()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("readers are plain data")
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
        let blob = |name, meta| Blob::new(name, meta, &wanted.url, &wanted.store);
        let (format, text, int96) = (self.format, reader.text.clone(), self.int96.clone());
        let (wanted, survey) = (wanted.clone(), self.survey.clone());
        let read = move |blob: Blob, bytes: Range<u64>| match (&survey, &text) {
            (Some(_), _) if bytes.start > 0 => Ok(stream::empty().boxed()),
            (Some(request), _) => {
                Ok(stream::once(survey_as_row(blob, request.clone(), wanted.clone())).boxed())
            }
            (_, Some(text)) => text.read(blob, bytes, &wanted).map(|own| stream::iter(own).boxed()),
            (_, None) => binary::read(format, blob, bytes, &int96, &wanted)
                .map(|own| stream::iter(own).boxed()),
        };
        let Some(members) = &reader.members else {
            let batches = read(blob(&reader.name, &file.object_meta), start..end);
            return Ok(batches.map_err(Error::into_engine)?.map_err(Error::into_engine).boxed());
        };
        let members = members.starting_in(start..end).map_err(Error::into_engine)?;
        let blobs = Vec::from_iter(members.iter().map(|member| blob(&member.name, &member.meta)));
        let fetched = stream::iter(blobs).map(|blob| blob.with_first(binary::WHOLE_BYTES));
        let files = fetched.buffered(MEMBERS_AHEAD).map(move |blob| {
            blob.and_then(|blob| {
                let whole = 0..blob.meta.size;
                read(blob, whole)
            })
        });
        Ok(files.try_flatten().map_err(Error::into_engine).boxed())
    }
}

//! Reads the files of a table with a log that cannot be read as they lie: those with deleted rows, or
//! with columns that have been renamed or given a default.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use pelton_base::columns::spread_nulls;
use pelton_base::{Error, Result, Wait, batch_of};
use pelton_operators::{Decoder, Wanted};
use serde::{Deserialize, Serialize};

use super::deletes::{Deletes, Loaded};
use super::mapping::{Constant, Mapping, has_ids};
use crate::binary::parquet_footers::Int96;
use crate::binary::{OpenParquet, guarded};
use crate::blob::Blob;
use crate::format::Format;
use crate::stores::{cause_of, is_local, network};

#[derive(Serialize, Deserialize)]
pub(crate) struct LoggedReaders {
    /// For each column of the scan's files.
    pub mappings: Vec<Mapping>,
    pub goes_by_id: bool,
    /// By the files' paths in their store. Most files have none.
    pub particulars: BTreeMap<String, Particulars>,
    #[serde(skip)]
    loaded: Loaded,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Particulars {
    pub deletes: Vec<Arc<Deletes>>,
    /// Its partition's values by the ids of their columns, which the file itself may lack.
    pub constants: Vec<(i32, Constant)>,
}

impl LoggedReaders {
    pub fn new(
        mappings: Vec<Mapping>,
        goes_by_id: bool,
        particulars: BTreeMap<String, Particulars>,
    ) -> Self {
        let (loaded, fingerprint) = Default::default();
        Self { mappings, goes_by_id, particulars, loaded, fingerprint }
    }

    /// All that a task needs for these files.
    pub fn for_files<'a>(&self, files: impl Iterator<Item = &'a PartitionedFile>) -> Self {
        let own = files.filter_map(|file| self.particulars.get_key_value(file.path().as_ref()));
        let own = own.map(|(path, own)| (path.clone(), own.clone()));
        Self::new(self.mappings.clone(), self.goes_by_id, own.collect())
    }

    fn read(
        &self,
        file: &PartitionedFile,
        wanted: &Wanted,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let own = self.particulars.get(file.path().as_ref()).cloned().unwrap_or_default();
        let mut requests = Vec::from_iter(wanted.columns.iter().map(|&at| Request {
            mapping: self.mappings[at].clone(),
            data_type: wanted.table.field(at).data_type().clone(),
        }));
        let mut equalities = Vec::new();
        for deletes in &own.deletes {
            let Deletes::Equal { file, columns } = &**deletes else { continue };
            let positions = columns.iter().map(Request::of_key).map(|key| {
                requests.iter().position(|known| *known == key).unwrap_or_else(|| {
                    requests.push(key);
                    requests.len() - 1
                })
            });
            equalities.push((Vec::from_iter(positions), self.loaded.keys(file, columns, wanted)?));
        }
        for Request { mapping, .. } in &mut requests {
            let constant = own.constants.iter().find(|(id, _)| mapping.id == Some(*id));
            mapping.default = constant.map(|(_, value)| value.clone()).or(mapping.default.take());
        }
        let deleted = self.loaded.positions(&own.deletes, wanted)?;
        let name = name_of(file.path(), wanted);
        let blob = Blob::new(&name, &file.object_meta, &wanted.url, &wanted.store);
        let columns = FileColumns::open(&blob, requests, self.goes_by_id)?;
        let (start, end) = file.range();
        let mut positions = columns.file.rows_in(&(start..end)).into_iter().flatten();
        let schema = Arc::clone(&wanted.schema);
        let mut without_deleted = move |batch: RecordBatch| {
            let (all, rows) = (batch.columns(), batch.num_rows());
            let shown = batch_of(&schema, all[..schema.fields().len()].to_vec(), rows)?;
            if deleted.is_empty() && equalities.is_empty() {
                return Ok(shown);
            }
            let mut kept = BooleanBufferBuilder::new(rows);
            positions.by_ref().take(rows).for_each(|own| kept.append(!deleted.contains(own)));
            // Delete files on the same columns mostly follow one another.
            for alike in equalities.chunk_by(|a, b| a.0 == b.0) {
                let (columns, first) = &alike[0];
                let columns = Vec::from_iter(columns.iter().map(|&at| Arc::clone(&all[at])));
                for (row, key) in first.converter.convert_columns(&columns)?.iter().enumerate() {
                    if alike.iter().any(|(_, keys)| keys.rows.contains(key.data())) {
                        kept.set_bit(row, false);
                    }
                }
            }
            filter_record_batch(&shown, &BooleanArray::new(kept.finish(), None))
        };
        let batches = columns.read(start..end, wanted.batch_rows)?;
        Ok(batches.map(move |batch| without_deleted(batch?).map_err(|cause| blob.error(cause))))
    }
}

impl Decoder for LoggedReaders {
    fn format(&self) -> &str {
        Format::Parquet.name()
    }

    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let mut hasher = DefaultHasher::new();
            hasher.write(&postcard::to_stdvec(self).expect("readers are plain data"));
            hasher.finish()
        })
    }

    fn decode(
        &self,
        file: &PartitionedFile,
        wanted: &Wanted,
    ) -> Result<BoxStream<'static, Result<RecordBatch, DataFusionError>>, DataFusionError> {
        if wanted.table.fields().len() != self.mappings.len() {
            return Err(internal_datafusion_err!("a scan has other columns than its table"));
        }
        let batches = self.read(file, wanted).map_err(Error::into_engine)?;
        Ok(stream::iter(batches).map_err(Error::into_engine).boxed())
    }
}

impl fmt::Debug for LoggedReaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoggedReaders").finish_non_exhaustive()
    }
}

fn name_of(path: &Path, wanted: &Wanted) -> String {
    if is_local(&wanted.url) { format!("/{path}") } else { format!("{}{path}", wanted.url) }
}

/// A file that a log names. A store is asked for its size only if the log does not give that.
pub(super) fn blob_at(path: &str, size: Option<u64>, wanted: &Wanted) -> Result<Blob> {
    let location = Path::parse(path).map_err(|cause| Error::unreadable(path, cause))?;
    let (name, store) = (name_of(&location, wanted), Arc::clone(&wanted.store));
    let meta = match size.filter(|_| !is_local(&wanted.url)) {
        Some(size) => super::scan::unversioned(location, size),
        None => {
            let head = network().spawn(async move { store.head(&location).await });
            let found =
                tokio::task::block_in_place(|| head.wait()).map_err(|_| Error::cancelled())?;
            let found = found.map_err(|cause| Error::unreadable(&name, cause_of(&cause)))?;
            super::scan::unversioned(found.location, found.size)
        }
    };
    Ok(Blob::new(&name, &meta, &wanted.url, &wanted.store))
}

/// A column that is to be read, in the type that it is to get.
#[derive(PartialEq)]
pub(super) struct Request {
    pub mapping: Mapping,
    pub data_type: DataType,
}

impl Request {
    pub fn of_key((mapping, Constant(null)): &(Mapping, Constant)) -> Self {
        Self { mapping: mapping.clone(), data_type: null.data_type() }
    }
}

/// Some of a table's columns in one Parquet file.
pub(super) struct FileColumns {
    blob: Blob,
    file: OpenParquet,
    /// Each with its position in the file.
    requests: Vec<(Request, Option<usize>)>,
    by_id: bool,
}

impl FileColumns {
    pub fn open(blob: &Blob, requests: Vec<Request>, goes_by_id: bool) -> Result<Self> {
        let file = guarded(Format::Parquet, blob, || OpenParquet::new(blob, &Int96::instants()))?;
        let by_id = goes_by_id && has_ids(file.stored.fields());
        let requests = requests.into_iter().map(|own| {
            let position = own.mapping.find(file.stored.fields(), by_id);
            (own, position)
        });
        Ok(Self { blob: blob.clone(), requests: requests.collect(), file, by_id })
    }

    pub fn missing(&self) -> Option<&str> {
        let (request, _) = self.requests.iter().find(|(_, position)| position.is_none())?;
        Some(&request.mapping.name)
    }

    /// The rows of the groups that start among some bytes.
    pub fn read(
        self,
        bytes: Range<u64>,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let Self { blob, file, requests, by_id } = self;
        let mut read = Vec::from_iter(requests.iter().filter_map(|(_, at)| *at).sorted().dedup());
        if read.is_empty() {
            // To count the rows by.
            read.extend(0..file.stored.fields().len().min(1));
        }
        let fields = requests.iter().map(|(own, _)| Field::new("", own.data_type.clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let mut batches = guarded(Format::Parquet, &blob, || file.read(&bytes, &read, batch_rows))?;
        let convert = move |batch: RecordBatch| {
            let columns = requests.iter().map(|(Request { mapping, data_type }, position)| {
                match position.and_then(|at| read.binary_search(&at).ok()) {
                    Some(at) => spread_nulls(&mapping.read(batch.column(at), data_type, by_id)?),
                    None => mapping.missing(data_type, batch.num_rows()),
                }
            });
            batch_of(&schema, columns.collect::<Result<_, ArrowError>>()?, batch.num_rows())
        };
        Ok(std::iter::from_fn(move || {
            let batch =
                guarded(Format::Parquet, &blob, || batches.next().transpose()).transpose()?;
            Some(batch.and_then(|batch| convert(batch).map_err(|cause| blob.error(cause))))
        }))
    }
}

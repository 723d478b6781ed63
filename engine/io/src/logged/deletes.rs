//! The ways in which a log marks rows of a file as deleted, without rewriting it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use parking_lot::Mutex;
use pelton_base::{Error, Result};
use pelton_operators::Wanted;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::decoder::{FileColumns, Request, blob_at};
use super::mapping::{Constant, Mapping};

/// What a bitmap starts with.
const MAGIC: [u8; 4] = 1681511377_u32.to_le_bytes();

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeleteFile {
    /// In the table's store.
    pub path: String,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Deletes {
    /// A bitmap of positions.
    Inline(Vec<u8>),
    /// The same, between its length and its checksum, which start at `offset`.
    Vector { path: String, offset: u64, length: u64 },
    /// Rows of a data file's name and a position. `name` is what they call this data file.
    Positions { file: DeleteFile, name: String },
    /// The values that deleted rows have in some columns, each with a null of its type.
    Equal { file: DeleteFile, columns: Vec<(Mapping, Constant)> },
}

/// The deleted values of some columns.
pub(super) struct Keys {
    pub converter: RowConverter,
    pub rows: HashSet<Box<[u8]>>,
}

type Once<T> = Mutex<HashMap<String, Arc<OnceLock<Result<Arc<T>>>>>>;

/// The delete files that a scan has read. Many data files can share one.
#[derive(Default)]
pub(super) struct Loaded {
    positions: Once<HashMap<String, RoaringTreemap>>,
    keys: Once<Keys>,
}

fn once<T>(all: &Once<T>, path: &str, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let slot = Arc::clone(all.lock().entry(path.into()).or_default());
    slot.get_or_init(|| load().map(Arc::new)).clone()
}

impl Loaded {
    pub fn positions(&self, all: &[Arc<Deletes>], wanted: &Wanted) -> Result<RoaringTreemap> {
        let mut deleted = RoaringTreemap::new();
        for deletes in all {
            match &**deletes {
                Deletes::Inline(bytes) => {
                    deleted |= bitmap(bytes).map_err(Error::input)?;
                }
                Deletes::Vector { path, offset, length } => {
                    let end = offset.saturating_add(*length).saturating_add(8);
                    let blob = blob_at(path, None, wanted)?;
                    let bytes = blob.bytes(*offset..end).map_err(|cause| blob.error(cause))?;
                    deleted |= framed_bitmap(&bytes).map_err(|cause| blob.error(cause))?;
                }
                Deletes::Positions { file, name } => {
                    let listed =
                        once(&self.positions, &file.path, || read_positions(file, wanted))?;
                    listed.get(name).inspect(|own| deleted |= *own);
                }
                Deletes::Equal { .. } => {}
            }
        }
        Ok(deleted)
    }

    pub fn keys(
        &self,
        file: &DeleteFile,
        columns: &[(Mapping, Constant)],
        wanted: &Wanted,
    ) -> Result<Arc<Keys>> {
        once(&self.keys, &file.path, || {
            let requests = Vec::from_iter(columns.iter().map(Request::of_key));
            let types = requests.iter().map(|own| SortField::new(own.data_type.clone()));
            let failed = |cause| Error::unreadable(&file.path, cause);
            let converter = RowConverter::new(types.collect()).map_err(failed)?;
            let mut rows = HashSet::new();
            for batch in read_whole(file, requests, true, wanted)? {
                let keys = converter.convert_columns(batch?.columns()).map_err(failed)?;
                rows.extend(keys.iter().map(|key| key.data().into()));
            }
            Ok(Keys { converter, rows })
        })
    }
}

fn read_whole(
    file: &DeleteFile,
    requests: Vec<Request>,
    by_id: bool,
    wanted: &Wanted,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let blob = blob_at(&file.path, Some(file.size), wanted)?;
    let columns = FileColumns::open(&blob, requests, by_id)?;
    if let Some(name) = columns.missing() {
        return Err(blob.error(format!("it lacks the column '{name}'")));
    }
    columns.read(0..u64::MAX, wanted.batch_rows.max(8192))
}

fn read_positions(file: &DeleteFile, wanted: &Wanted) -> Result<HashMap<String, RoaringTreemap>> {
    let column = |name: &str, data_type| Request {
        mapping: Mapping { name: name.into(), known_as: vec![name.into()], ..Mapping::default() },
        data_type,
    };
    let requests = vec![column("file_path", DataType::Utf8View), column("pos", DataType::Int64)];
    let mut all: HashMap<String, RoaringTreemap> = HashMap::new();
    for batch in read_whole(file, requests, false, wanted)? {
        let batch = batch?;
        let names = Vec::from_iter(batch.column(0).as_string_view());
        let mut positions = batch.column(1).as_primitive::<Int64Type>().values().iter();
        for run in names.chunk_by(|a, b| a == b) {
            let own = positions.by_ref().take(run.len()).map(|&position| position as u64);
            all.entry(run[0].unwrap_or_default().into()).or_default().extend(own);
        }
    }
    Ok(all)
}

fn framed_bitmap(bytes: &[u8]) -> Result<RoaringTreemap, String> {
    let parts = bytes
        .split_first_chunk()
        .and_then(|(length, rest)| Some((length, rest.split_last_chunk()?)));
    match parts {
        Some((length, (content, checksum)))
            if u32::from_be_bytes(*length) as usize == content.len()
                && u32::from_be_bytes(*checksum) == crc32fast::hash(content) =>
        {
            bitmap(content)
        }
        _ => Err("a deletion vector has the wrong length or checksum".into()),
    }
}

fn bitmap(bytes: &[u8]) -> Result<RoaringTreemap, String> {
    let portable = bytes.strip_prefix(&MAGIC).ok_or("a deletion vector is in an unknown format")?;
    RoaringTreemap::deserialize_from(portable)
        .map_err(|cause| format!("a deletion vector is damaged: {cause}"))
}

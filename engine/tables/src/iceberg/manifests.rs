//! Reads manifests and their lists. They are decoded by column, which is many times as fast as the
//! `iceberg` crate's way by record.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, UInt64Array};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Fields, Int32Type, Int64Type};
use arrow_avro::reader::{ReaderBuilder, read_header_info};
use arrow_avro::schema::AvroSchema;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use pelton_io::logged::Bounds;

use super::schema;

/// Field ids, each with the position of its value.
type Pairs = Vec<(i32, usize)>;
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The id of the column in a file of positions that names the data file.
const FILE_PATH_ID: i32 = 2147483546;
const DELETED: i64 = 2;

pub(super) struct Listed {
    pub path: String,
    pub spec: i32,
    pub sequence: i64,
}

#[derive(PartialEq)]
pub(super) enum Content {
    Data,
    Positions,
    Equalities,
}

pub(super) struct Entry {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub sequence: i64,
    pub partition: Vec<ScalarValue>,
    pub rows: u64,
    pub size: u64,
    pub is_encrypted: bool,
    pub equality_ids: Vec<i32>,
    /// The only data file that its deletes are for, if that is known.
    pub referenced: Option<String>,
    /// Where a deletion vector lies in the file, and its length.
    pub vector: Option<(u64, u64)>,
}

pub(super) struct Manifest {
    /// Those that are part of the snapshot.
    pub entries: Vec<Entry>,
    /// For each column, over those entries that are of data.
    pub bounds: Vec<Bounds>,
}

/// The rows of an Avro file, or the records in one of its columns.
struct Records(StructArray);

/// The schema of a manifest without partitions, less that record. The decoder fails on one with no fields.
fn without_empty_partition(bytes: &[u8]) -> Option<String> {
    let header = read_header_info(bytes).ok()?;
    let mut schema: serde_json::Value =
        serde_json::from_str(&header.writer_schema().ok()?.json_string).ok()?;
    let file = schema
        .get_mut("fields")?
        .as_array_mut()?
        .iter_mut()
        .find(|own| own["name"] == "data_file")?;
    let fields = file.get_mut("type")?.get_mut("fields")?.as_array_mut()?;
    let is_empty =
        |own: &serde_json::Value| own["type"]["fields"].as_array().is_some_and(Vec::is_empty);
    fields.remove(fields.iter().position(is_empty)?);
    Some(schema.to_string())
}

impl Records {
    fn read(bytes: &Bytes) -> Outcome<Self> {
        let mut builder = ReaderBuilder::new().with_batch_size(1024);
        if let Some(wanted) = without_empty_partition(bytes) {
            builder = builder.with_reader_schema(AvroSchema::new(wanted));
        }
        let reader = builder.build(&bytes[..])?;
        // The decoder would drop a last block that is cut short, and say nothing.
        if !bytes.ends_with(&reader.avro_header().sync()) {
            return Err("its last block is cut short".into());
        }
        let schema = reader.schema();
        Ok(Self(concat_batches(&schema, &reader.collect::<Result<Vec<RecordBatch>, _>>()?)?.into()))
    }

    /// One that the file's version lacks is null.
    fn column(&self, name: &str, data_type: &DataType) -> Outcome<ArrayRef> {
        match self.0.column_by_name(name) {
            Some(column) => Ok(cast(column, data_type)?),
            None => Ok(arrow::array::new_null_array(data_type, self.0.len())),
        }
    }

    fn numbers(&self, name: &str) -> Outcome<Vec<Option<i64>>> {
        Ok(self.column(name, &DataType::Int64)?.as_primitive::<Int64Type>().iter().collect())
    }

    fn texts(&self, name: &str) -> Outcome<Vec<Option<String>>> {
        Ok(self
            .column(name, &DataType::Utf8)?
            .as_string::<i32>()
            .iter()
            .map(|own| own.map(Into::into))
            .collect())
    }

    fn records(&self, name: &str) -> Outcome<Self> {
        let found = self.0.column_by_name(name).and_then(|own| own.as_struct_opt());
        Ok(Self(found.ok_or_else(|| format!("it lacks '{name}'"))?.clone()))
    }

    /// The values of a map from field ids, and the pairs of each row.
    fn map(&self, name: &str) -> Option<(&ArrayRef, impl Fn(usize) -> Pairs)> {
        let lists = self.0.column_by_name(name)?.as_list_opt::<i32>()?;
        let [ids, values] = lists.values().as_struct_opt()?.columns() else { return None };
        let ids = ids.as_primitive_opt::<Int32Type>()?;
        let pairs = move |row: usize| {
            let range =
                lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
            range.map(|at| (ids.value(at), at)).collect()
        };
        Some((values, pairs))
    }

    /// For each of the ids, its value in each of the rows.
    fn values_of<'a, T: Clone>(
        &'a self,
        name: &str,
        ids: &HashMap<i32, usize>,
        rows: &[usize],
        value: impl Fn(&'a ArrayRef, usize) -> Option<T>,
    ) -> Vec<Vec<Option<T>>> {
        let mut all = vec![vec![None; rows.len()]; ids.len()];
        if let Some((values, pairs)) = self.map(name) {
            for (slot, &row) in rows.iter().enumerate() {
                for (column, at) in
                    pairs(row).into_iter().filter_map(|(id, at)| Some((*ids.get(&id)?, at)))
                {
                    all[column][slot] = value(values, at);
                }
            }
        }
        all
    }

    fn bounds(&self, ids: &HashMap<i32, usize>, rows: &[usize]) -> [Vec<Vec<Option<&[u8]>>>; 2] {
        ["lower_bounds", "upper_bounds"].map(|name| {
            self.values_of(name, ids, rows, |all, at| Some(all.as_binary_opt::<i32>()?.value(at)))
        })
    }
}

pub(super) fn read_list(bytes: &Bytes) -> Outcome<Vec<Listed>> {
    let all = Records::read(bytes)?;
    let rows = itertools::izip!(
        all.texts("manifest_path")?,
        all.numbers("partition_spec_id")?,
        all.numbers("sequence_number")?
    );
    let listed = rows.map(|(path, spec, sequence)| {
        Some(Listed { path: path?, spec: spec? as i32, sequence: sequence.unwrap_or(0) })
    });
    Ok(listed.collect::<Option<_>>().ok_or("it is no list of manifests")?)
}

/// `ids` gives each column's position by its id. A field of the partition with no type keeps its own.
pub(super) fn read(
    bytes: &Bytes,
    listed: &Listed,
    partition_types: &[Option<DataType>],
    (columns, ids): (&Fields, &HashMap<i32, usize>),
) -> Outcome<Manifest> {
    let all = Records::read(bytes)?;
    let (files, statuses, sequences) =
        (all.records("data_file")?, all.numbers("status")?, all.numbers("sequence_number")?);
    let stored = files.records("partition").map(|own| own.0.columns().to_vec()).unwrap_or_default();
    if stored.len() != partition_types.len() {
        return Err("its partitions are not those of the table's metadata".into());
    }
    let keys = stored
        .iter()
        .zip(partition_types)
        .map(|(own, wanted)| cast(own, wanted.as_ref().unwrap_or(own.data_type())));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    let (contents, rows, sizes) = (
        files.numbers("content")?,
        files.numbers("record_count")?,
        files.numbers("file_size_in_bytes")?,
    );
    let (offsets, lengths) =
        (files.numbers("content_offset")?, files.numbers("content_size_in_bytes")?);
    let (mut paths, mut formats, mut referenced) = (
        files.texts("file_path")?,
        files.texts("file_format")?,
        files.texts("referenced_data_file")?,
    );
    let equality_ids = files.column("equality_ids", &DataType::new_list(DataType::Int32, true))?;
    let secrets = files.column("key_metadata", &DataType::Binary)?;
    let (mut entries, mut data_rows) = (Vec::new(), Vec::new());
    for row in (0..all.0.len()).filter(|&row| statuses[row] != Some(DELETED)) {
        let content = match contents[row].unwrap_or(0) {
            0 => Content::Data,
            1 => Content::Positions,
            2 => Content::Equalities,
            other => return Err(format!("files of the kind {other} are not supported").into()),
        };
        data_rows.extend((content == Content::Data).then_some(row));
        if content == Content::Positions && referenced[row].is_none() {
            let [lower, upper] =
                files.bounds(&HashMap::from([(FILE_PATH_ID, 0)]), &[row]).map(|own| own[0][0]);
            referenced[row] =
                lower.filter(|_| lower == upper).map(|name| String::from_utf8_lossy(name).into());
        }
        entries.push(Entry {
            path: paths[row].take().ok_or("a file has no path")?,
            format: formats[row].take().unwrap_or_default().to_lowercase(),
            sequence: sequences[row].unwrap_or(listed.sequence),
            partition: keys
                .iter()
                .map(|own| ScalarValue::try_from_array(own, row))
                .collect::<Result<_, _>>()?,
            rows: rows[row].ok_or("a file has no count of rows")?.try_into()?,
            size: sizes[row].ok_or("a file has no size")?.try_into()?,
            is_encrypted: secrets.is_valid(row),
            equality_ids: match content {
                Content::Equalities => equality_ids
                    .as_list::<i32>()
                    .value(row)
                    .as_primitive::<Int32Type>()
                    .values()
                    .to_vec(),
                _ => Vec::new(),
            },
            referenced: referenced[row].take(),
            vector: offsets[row]
                .zip(lengths[row])
                .map(|(offset, length)| (offset as u64, length as u64)),
            content,
        });
    }
    let [lower, upper] = files.bounds(ids, &data_rows);
    let nulls = files.values_of("null_value_counts", ids, &data_rows, |all, at| {
        u64::try_from(all.as_primitive_opt::<Int64Type>()?.value(at)).ok()
    });
    let bounds =
        itertools::izip!(columns, lower, upper, nulls).map(|(column, lower, upper, nulls)| {
            Bounds {
                min: schema::bounds(&lower, column),
                max: schema::bounds(&upper, column),
                nulls: Arc::new(UInt64Array::from(nulls)),
            }
        });
    Ok(Manifest { entries, bounds: bounds.collect() })
}

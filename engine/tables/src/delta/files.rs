//! Turns a log's state into the table's columns and files.

use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::ScalarValue;
use object_store::path::Path;
use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_io::logged::{
    Contents, DataFile, Deletes, Folder, Mapping, PartitionField, Transform, readable,
};

use super::actions::{Add, DeletionVector, Metadata, Protocol, decoded};
use super::features::COLUMN_MAPPING;
use super::statistics;
use crate::spark_schema::{self, Nested, SparkField, SparkType};

pub(super) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(super) const COLUMN_ID: &str = "delta.columnMapping.id";

/// The file at a URI that is absolute, or relative to a subfolder.
pub(super) fn locate(folder: &Folder, subfolder: &str, uri: &str) -> Result<Path> {
    let has_scheme = uri
        .split_once(":/")
        .is_some_and(|(scheme, _)| scheme.chars().all(|sign| sign.is_ascii_alphanumeric()));
    match has_scheme || uri.starts_with('/') {
        true => folder.locate(&decoded(uri)),
        false => folder.below(&format!("{subfolder}{}", decoded(uri.trim_start_matches("./")))),
    }
}

/// `name` or `id`, if files have other names for the columns.
pub(super) fn mapping_mode<'a>(metadata: &'a Metadata, protocol: &Protocol) -> Option<&'a str> {
    metadata
        .property(COLUMN_MAPPING)
        .filter(|mode| protocol.min_reader_version >= 2 && !mode.eq_ignore_ascii_case("none"))
}

fn mapping_of(field: &SparkField, is_mapped: bool) -> Mapping {
    fn named(name: &str, kind: &SparkType, is_mapped: bool) -> Mapping {
        let children = match kind {
            SparkType::Simple(_) => Vec::new(),
            SparkType::Nested(nested) => match nested.as_ref() {
                Nested::Struct { fields } => {
                    fields.iter().map(|own| mapping_of(own, is_mapped)).collect()
                }
                Nested::Array { element_type, .. } => {
                    vec![named("element", element_type, is_mapped)]
                }
                Nested::Map { key_type, value_type, .. } => {
                    vec![named("key", key_type, is_mapped), named("value", value_type, is_mapped)]
                }
            },
        };
        Mapping { name: name.into(), known_as: vec![name.into()], children, ..Mapping::default() }
    }
    let name = field.text(PHYSICAL_NAME).filter(|_| is_mapped).unwrap_or(&field.name);
    let id = field.metadata.get(COLUMN_ID).and_then(|id| id.as_i64()?.try_into().ok());
    Mapping { id: id.filter(|_| is_mapped), ..named(name, &field.kind, is_mapped) }
}

/// With no files yet.
pub(super) fn empty_table(
    folder: &Folder,
    metadata: &Metadata,
    protocol: &Protocol,
    fields: &[SparkField],
) -> Result<Contents> {
    let columns = spark_schema::to_arrow(fields).map_err(|cause| folder.error(cause))?;
    if metadata.format.provider != "parquet" {
        return Err(folder.error(format!(
            "a Delta table of {} files is not supported",
            metadata.format.provider
        )));
    }
    let key = |name: &String| {
        let found = fields.iter().position(|own| own.name.to_lowercase() == name.to_lowercase());
        let column = found.ok_or_else(|| {
            folder.error(format!("it is partitioned by '{name}', which is no column"))
        })?;
        Ok(PartitionField {
            name: fields[column].name.clone(),
            column,
            transform: Transform::Identity,
        })
    };
    let mode = mapping_mode(metadata, protocol);
    let properties = metadata
        .configuration
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
    Ok(Contents {
        format: "delta",
        folder: folder.clone(),
        identity: metadata.id.clone(),
        mappings: fields.iter().map(|field| mapping_of(field, mode.is_some())).collect(),
        goes_by_id: mode == Some("id"),
        partitioning: metadata.partition_columns.iter().map(key).collect::<Result<_>>()?,
        stores_partition_columns: false,
        data_folder: "",
        properties: properties.collect(),
        layout: format!("{metadata:?} {protocol:?}"),
        files: Vec::new(),
        bounds: vec![None; columns.len()],
        columns,
    })
}

pub(super) fn with_files(mut table: Contents, adds: &[Arc<Add>]) -> Result<Contents> {
    let unknown = || (vec![None; adds.len()], table.bounds.clone());
    let (rows, bounds) =
        statistics::read(adds, &table.columns, &table.mappings).unwrap_or_else(unknown);
    let keys = table
        .partitioning
        .iter()
        .map(|key| (&table.mappings[key.column].name, readable(&table.columns[key.column])));
    let (keys, folder) = (Vec::from_iter(keys), &table.folder);
    let file = |(add, rows): (&Arc<Add>, Option<u64>)| {
        let values = keys.iter().map(|(name, key)| {
            let mut all = add.partition_values.iter().flatten();
            let value = match all
                .find(|(own, _)| own.eq_ignore_ascii_case(name))
                .and_then(|(_, text)| text.as_deref())
            {
                None | Some("") => ScalarValue::try_from(key.data_type()),
                Some(text) => ScalarValue::try_from_string(text.into(), key.data_type()),
            };
            value.plain().map_err(|cause| {
                folder.error(format!("the partition of '{}' is not valid: {cause}", add.path))
            })
        });
        let vector = add.deletion_vector.as_deref();
        Ok(DataFile {
            path: locate(folder, "", &add.path)?,
            size: add.size.max(0) as u64,
            rows,
            deleted_rows: vector.map_or(Some(0), |own| own.cardinality.try_into().ok()),
            deletes: vector
                .map(|own| deletes(folder, own).map(Arc::new))
                .into_iter()
                .collect::<Result<_>>()?,
            partitioning: Arc::clone(&table.partitioning),
            partition: values.collect::<Result<_>>()?,
        })
    };
    table.files = adds.iter().zip(rows).map(file).collect::<Result<_>>()?;
    Ok(Contents { bounds, ..table })
}

pub(super) fn deletes(folder: &Folder, vector: &DeletionVector) -> Result<Deletes> {
    /// The characters of a UUID in Z85.
    const UUID_SIGNS: usize = 20;
    let (text, length) = (&vector.path_or_inline_dv, vector.size_in_bytes.max(0) as usize);
    let damaged = || folder.error(format!("the deletion vector '{text}' is not valid"));
    let decode = |text: &str| {
        text.len().is_multiple_of(5).then(|| z85::decode(text).ok()).flatten().ok_or_else(damaged)
    };
    let path = match vector.storage_type.as_str() {
        "i" => return Ok(Deletes::Inline(decode(text)?.get(..length).ok_or_else(damaged)?.into())),
        "p" => locate(folder, "", text)?,
        "u" => {
            let (prefix, id) = text
                .len()
                .checked_sub(UUID_SIGNS)
                .and_then(|at| text.split_at_checked(at))
                .ok_or_else(damaged)?;
            let id = uuid::Uuid::from_slice(&decode(id)?).map_err(|_| damaged())?;
            folder.below(format!("{prefix}/deletion_vector_{id}.bin").trim_start_matches('/'))?
        }
        _ => return Err(damaged()),
    };
    Ok(Deletes::Vector {
        path: path.into(),
        offset: vector.offset.unwrap_or(1).max(0) as u64,
        length: length as u64,
    })
}

/// A partition's value as the log has it.
pub(super) fn spell(value: &ScalarValue) -> Result<Option<String>> {
    if value.is_null() {
        return Ok(None);
    }
    let options = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
    let array = value.to_array().plain()?;
    let text =
        ArrayFormatter::try_new(&array, &options).and_then(|all| all.value(0).try_to_string());
    let text = text.map_err(Into::into).plain()?;
    Ok(Some(match value.data_type() {
        DataType::Float32 | DataType::Float64 => text.replace("inf", "Infinity"),
        _ => text,
    }))
}

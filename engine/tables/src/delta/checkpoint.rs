//! Checkpoints: a log's state as the rows of a Parquet file.

use std::sync::LazyLock;

use arrow::datatypes::DataType::{Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::actions::Action;

const BATCH_ROWS: usize = 8192;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

static COLUMNS: LazyLock<Fields> = LazyLock::new(|| {
    let record = |fields: &[(&str, &DataType)]| {
        DataType::Struct(
            fields.iter().map(|(name, kind)| Field::new(*name, (*kind).clone(), true)).collect(),
        )
    };
    let pair = vec![Field::new("key", Utf8, false), Field::new("value", Utf8, true)];
    let map = &DataType::Map(Field::new_struct("key_value", pair, false).into(), false);
    let list = &DataType::List(Field::new("element", Utf8, true).into());
    let vector = &record(&[
        ("storageType", &Utf8),
        ("pathOrInlineDv", &Utf8),
        ("offset", &Int32),
        ("sizeInBytes", &Int32),
        ("cardinality", &Int64),
    ]);
    let file = [
        ("path", &Utf8),
        ("partitionValues", map),
        ("size", &Int64),
        ("dataChange", &Boolean),
        ("deletionVector", vector),
    ];
    let format = &record(&[("provider", &Utf8), ("options", map)]);
    let kinds = [
        ("txn", record(&[("appId", &Utf8), ("version", &Int64), ("lastUpdated", &Int64)])),
        (
            "add",
            record(
                &[&file[..], &[("modificationTime", &Int64), ("stats", &Utf8), ("tags", map)]]
                    .concat(),
            ),
        ),
        (
            "remove",
            record(
                &[&file[..], &[("deletionTimestamp", &Int64), ("extendedFileMetadata", &Boolean)]]
                    .concat(),
            ),
        ),
        (
            "metaData",
            record(&[
                ("id", &Utf8),
                ("name", &Utf8),
                ("description", &Utf8),
                ("format", format),
                ("schemaString", &Utf8),
                ("partitionColumns", list),
                ("configuration", map),
                ("createdTime", &Int64),
            ]),
        ),
        (
            "protocol",
            record(&[
                ("minReaderVersion", &Int32),
                ("minWriterVersion", &Int32),
                ("readerFeatures", list),
                ("writerFeatures", list),
            ]),
        ),
        (
            "domainMetadata",
            record(&[("domain", &Utf8), ("configuration", &Utf8), ("removed", &Boolean)]),
        ),
    ];
    kinds.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect()
});

pub(super) fn read(bytes: Bytes) -> Outcome<Vec<Action>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes, options)?;
    let is_known = |path: &[String]| match path {
        [kind, field, ..] if kind == "sidecar" => field == "path",
        [kind, field, ..] => COLUMNS
            .find(kind)
            .is_some_and(|(_, own)| crate::types::children(own.data_type()).find(field).is_some()),
        _ => false,
    };
    let leaves = builder.parquet_schema().columns().iter().enumerate();
    let leaves =
        Vec::from_iter(leaves.filter(|(_, leaf)| is_known(leaf.path().parts())).map(|(at, _)| at));
    let known = ProjectionMask::leaves(builder.parquet_schema(), leaves);
    let mut actions = Vec::new();
    for batch in builder.with_projection(known).with_batch_size(BATCH_ROWS).build()? {
        actions.extend(serde_arrow::from_record_batch::<Vec<Action>>(&batch?)?);
    }
    Ok(actions)
}

pub(super) fn write(actions: &[Action]) -> Outcome<Bytes> {
    let schema = arrow::datatypes::Schema::new(COLUMNS.clone()).into();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties))?;
    for some in actions.chunks(BATCH_ROWS) {
        writer.write(&serde_arrow::to_record_batch(&COLUMNS, &some)?)?;
    }
    Ok(writer.into_inner()?.into())
}

//! Iceberg's metadata. Any table can be read, and one in a REST catalog can be changed.

mod commit;
mod files;
mod manifests;
mod metadata;
mod schema;
mod table_json;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use async_trait::async_trait;
use iceberg::spec::Schema;
use object_store::path::Path;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_io::logged::{Alteration, Change, Contents, Folder, Moment, Operation, Version};

pub(crate) use self::commit::definition;
use self::files::{Origin, Planner};
use self::metadata::{Metadata, Pointer};
use self::table_json::Snapshot;
use crate::catalog::TableName;
use crate::catalog::rest::Rest;

#[derive(Debug)]
struct Iceberg {
    metadata: Arc<Metadata>,
    schema: Arc<Schema>,
    contents: Contents,
    /// One for each of the files.
    origins: Vec<Origin>,
}

/// `place` is the table's folder, or a file of its metadata.
pub(crate) async fn open(place: Folder) -> Result<Option<Arc<dyn Version>>> {
    match place.place.path.filename().is_some_and(|name| name.contains(".metadata.json")) {
        true => {
            Iceberg::load(&Pointer::File(place.place.path.clone()), &place.above(2), None).await
        }
        false => Iceberg::load(&Pointer::Folder, &place, None).await,
    }
}

pub(crate) async fn open_in(
    catalog: Rest,
    name: TableName,
    folder: Folder,
) -> Result<Option<Arc<dyn Version>>> {
    Iceberg::load(&Pointer::Catalog(catalog, name), &folder, None).await
}

impl Iceberg {
    async fn load(
        pointer: &Pointer,
        folder: &Folder,
        known: Option<&Metadata>,
    ) -> Result<Option<Arc<dyn Version>>> {
        let Some(metadata) = Metadata::load(pointer, folder, known).await?.map(Arc::new) else {
            return Ok(None);
        };
        let table = &metadata.table;
        Self::of(&metadata, table.current_snapshot(), table.current_schema_id).await.map(Some)
    }

    async fn of(
        metadata: &Arc<Metadata>,
        snapshot: Option<&Snapshot>,
        schema_id: i32,
    ) -> Result<Arc<dyn Version>> {
        let schema = Arc::new(
            metadata.table.schema(schema_id).map_err(|cause| metadata.folder.error(cause))?,
        );
        let (contents, origins) = Planner::new(metadata, &schema)?.plan(snapshot).await?;
        Ok(Arc::new(Self { metadata: Arc::clone(metadata), schema, contents, origins }))
    }

    fn catalog(&self) -> Result<(&Rest, &TableName)> {
        match &self.metadata.pointer {
            Pointer::Catalog(catalog, name) => Ok((catalog, name)),
            _ => Err(self
                .contents
                .refusal("changing an Iceberg table other than through a REST catalog")),
        }
    }
}

#[async_trait]
impl Version for Iceberg {
    fn contents(&self) -> &Contents {
        &self.contents
    }

    async fn latest(self: Arc<Self>) -> Result<Arc<dyn Version>> {
        let newer =
            Self::load(&self.metadata.pointer, &self.metadata.folder, Some(&self.metadata)).await?;
        Ok(newer.unwrap_or(self))
    }

    async fn at(&self, moment: Moment) -> Result<Arc<dyn Version>> {
        let table = &self.metadata.table;
        let (found, wanted) = match &moment {
            Moment::Number(id) => (table.snapshot(*id), format!("{id}")),
            Moment::Name(name) => (
                table
                    .refs
                    .get(name)
                    .and_then(|own| table.snapshot(own["snapshot-id"].as_i64()?))
                    .or_else(|| table.snapshot(name.parse().ok()?)),
                format!("'{name}'"),
            ),
            Moment::Time(time) => {
                let then = table
                    .snapshot_log
                    .iter()
                    .rev()
                    .find(|entry| entry.timestamp_ms <= time.timestamp_millis());
                (
                    then.and_then(|entry| table.snapshot(entry.snapshot_id)),
                    format!("from {time} or before"),
                )
            }
        };
        let snapshot = found
            .ok_or_else(|| self.contents.folder.error(format!("it has no snapshot {wanted}")))?;
        Self::of(
            &self.metadata,
            Some(snapshot),
            snapshot.schema_id.unwrap_or(table.current_schema_id),
        )
        .await
    }

    fn check_write(&self, _: Operation) -> Result<()> {
        self.catalog()?;
        let table = &self.metadata.table;
        let is_stated = |key: &&str| table.properties.contains_key(*key);
        let format = table
            .properties
            .get("write.format.default")
            .filter(|name| !name.eq_ignore_ascii_case("parquet"));
        let feature = match ["write.data.path", "write.metadata.path", "encryption.key-id"]
            .into_iter()
            .find(is_stated)
        {
            _ if table.format_version >= 3 => {
                "version 3 of Iceberg's format, with its row lineage,".into()
            }
            _ if self
                .schema
                .field_id_to_fields()
                .values()
                .any(|own| own.write_default.is_some()) =>
            {
                "a column's default".into()
            }
            _ if let Some(format) = format => format!("an Iceberg table of {format} files"),
            Some(key) => format!("the property {key}"),
            None => return Ok(()),
        };
        Err(self.contents.refusal(feature))
    }

    async fn commit(&self, change: &Change) -> Result<bool> {
        self.commit_change(change).await
    }

    async fn alter(&self, alteration: &Alteration) -> Result<bool> {
        self.commit_alteration(alteration).await
    }

    async fn history(&self, limit: usize) -> Result<RecordBatch> {
        let table = &self.metadata.table;
        let entries = || table.snapshot_log.iter().rev().take(limit);
        let summaries = || entries().map(|entry| Some(&table.snapshot(entry.snapshot_id)?.summary));
        let metrics = summaries().map(|own| serde_json::to_string(own?).ok());
        let times = TimestampMicrosecondArray::from_iter_values(
            entries().map(|entry| entry.timestamp_ms.saturating_mul(1000)),
        );
        let nothing = || Arc::new(StringArray::new_null(entries().len()));
        let columns: [(&str, ArrayRef); 6] = [
            (
                "version",
                Arc::new(Int64Array::from_iter_values(entries().map(|entry| entry.snapshot_id))),
            ),
            ("timestamp", Arc::new(times.with_timezone("UTC"))),
            (
                "operation",
                Arc::new(StringArray::from_iter(
                    summaries().map(|own| own?.get("operation")?.as_str()),
                )),
            ),
            ("operationParameters", nothing()),
            ("operationMetrics", Arc::new(StringArray::from_iter(metrics))),
            ("engineInfo", nothing()),
        ];
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, own)| (name, own, true)))
            .map_err(Into::into)
            .plain()
    }

    async fn obsolete_files(&self, _: Option<f64>, _: bool) -> Result<Vec<Path>> {
        Err(Error::unsupported("VACUUM of an Iceberg table"))
    }
}

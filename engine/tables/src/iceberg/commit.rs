//! Changes a table through its catalog, which takes a commit only if the table is still as it was read.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use chrono::Utc;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, FormatVersion, Literal, Manifest,
    ManifestContentType, ManifestFile, ManifestList, ManifestListWriter, ManifestWriter,
    ManifestWriterBuilder, PartitionSpec, Schema, SchemaRef, Type,
};
use itertools::Itertools;
use object_store::path::Path;
use pelton_base::{Error, Result};
use pelton_io::commit::in_doubt;
use pelton_io::logged::{Alteration, Change, NewFile, Operation};
use serde_json::{Value, json};
use uuid::Uuid;

use super::metadata::Metadata;
use super::{Iceberg, schema};
use crate::catalog::TableEntry;
use crate::catalog::rest::Verdict;

pub(super) const FIRST_PARTITION_ID: i32 = 1000;

/// The request for a new table, less its name.
pub(crate) fn definition(table: &TableEntry) -> Result<Value> {
    let fields = schema::fields_json(&table.columns, &mut 0);
    let keys = table.partitioned_by.iter().zip(FIRST_PARTITION_ID..).map(|(key, id)| {
        let source = fields
            .iter()
            .find(|field| field["name"] == key.column.as_str())
            .map(|field| &field["id"]);
        let transform = key.transform.as_deref().unwrap_or("identity");
        let name = match transform.split('[').next().unwrap_or_default() {
            "identity" => key.column.clone(),
            "truncate" => format!("{}_trunc", key.column),
            word => format!("{}_{word}", key.column),
        };
        json!({"source-id": source, "field-id": id, "name": name, "transform": transform})
    });
    let spec = json!({"spec-id": 0, "fields": Vec::from_iter(keys)});
    let columns = json!({"type": "struct", "schema-id": 0, "fields": fields});
    // Not every catalog checks that a transform suits its column.
    let checked = serde_json::from_value::<Schema>(columns.clone())
        .and_then(|own| Ok((own, serde_json::from_value::<PartitionSpec>(spec.clone())?)));
    let (own_schema, own_spec) = checked.map_err(|cause| Error::sql(cause.to_string()))?;
    own_spec
        .partition_type(&own_schema)
        .map_err(|cause| Error::sql(format!("cannot partition so: {}", cause.message())))?;
    let mut properties = table.properties.clone();
    properties.entry("format-version".into()).or_insert_with(|| "2".into());
    properties.extend(table.comment.clone().map(|comment| ("comment".into(), comment)));
    let mut request = json!({"schema": columns, "partition-spec": spec, "properties": properties});
    if !table.is_managed {
        request["location"] = table.location.as_str().into();
    }
    Ok(request)
}

/// The manifests of a new snapshot, as they are written.
struct Draft<'a> {
    metadata: &'a Metadata,
    schema: &'a Schema,
    id: i64,
    /// The `iceberg` crate writes here, and the table's store gets the bytes.
    memory: FileIO,
    written: Vec<Path>,
}

impl Draft<'_> {
    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("cannot write to '{}': {cause}", self.metadata.folder.name))
    }

    fn location(&self, relative: &str) -> String {
        format!("{}/{relative}", self.metadata.table.location.trim_end_matches('/'))
    }

    fn is_first_version(&self) -> bool {
        self.metadata.table.format_version == 1
    }

    async fn store(&mut self, location: &str) -> Result<()> {
        let bytes = async { self.memory.new_input(location)?.read().await }
            .await
            .map_err(|cause| self.failed(cause))?;
        let path = self.metadata.locate(location)?;
        self.written.push(path.clone());
        self.metadata.folder.put(&path, bytes).await
    }

    async fn manifest(
        &mut self,
        columns: SchemaRef,
        spec: PartitionSpec,
        fill: impl FnOnce(&mut ManifestWriter) -> iceberg::Result<()>,
    ) -> Result<ManifestFile> {
        let location = self.location(&format!("metadata/{}-m0.avro", Uuid::new_v4()));
        let written = async {
            let builder = ManifestWriterBuilder::new(
                self.memory.new_output(&location)?,
                Some(self.id),
                columns,
                spec,
            );
            let mut writer =
                if self.is_first_version() { builder.build_v1() } else { builder.build_v2_data() };
            fill(&mut writer)?;
            writer.write_manifest_file().await
        };
        let manifest = written.await.map_err(|cause| self.failed(cause))?;
        self.store(&location).await.map(|()| manifest)
    }

    /// A copy of a manifest that marks some of its files as deleted.
    async fn without(
        &mut self,
        old: &ManifestFile,
        removed: &HashSet<&str>,
    ) -> Result<ManifestFile> {
        let bytes = self.metadata.folder.read(&self.metadata.locate(&old.manifest_path)?).await?;
        let (entries, own) =
            Manifest::parse_avro(&bytes).map_err(|cause| self.failed(cause))?.into_parts();
        let fill = |writer: &mut ManifestWriter| {
            entries.iter().filter(|entry| entry.is_alive()).try_for_each(|entry| {
                let (file, sequence) =
                    (entry.data_file.clone(), entry.sequence_number.unwrap_or(old.sequence_number));
                let of_file = Some(entry.file_sequence_number.unwrap_or(sequence));
                match removed.contains(entry.file_path()) {
                    true => writer.add_delete_file(file, sequence, of_file),
                    false => writer.add_existing_file(
                        file,
                        entry.snapshot_id.unwrap_or(old.added_snapshot_id),
                        sequence,
                        of_file,
                    ),
                }
            })
        };
        self.manifest(own.schema, own.partition_spec.with_spec_id(old.partition_spec_id), fill)
            .await
    }

    fn data_file(&self, file: &NewFile) -> Result<DataFile> {
        let table = &self.metadata.table;
        let primitive = |kind: &Type| kind.as_primitive_type().cloned();
        let partition =
            self.metadata.spec().partition_type(self.schema).map_err(|cause| self.failed(cause))?;
        let keys = partition.fields().iter().zip(&file.partition);
        let keys = keys.map(|(key, value)| {
            match primitive(&key.field_type).and_then(|kind| schema::datum(value, &kind)) {
                None if !value.is_null() => {
                    Err(self.failed(format!("partitioning by '{}' is not supported", key.name)))
                }
                datum => Ok(datum.map(Literal::from)),
            }
        });
        let (mut lower, mut upper, mut nulls, mut counts) =
            (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
        for (field, known) in self.schema.as_struct().fields().iter().zip(&file.statistics) {
            let Some(kind) = primitive(&field.field_type) else { continue };
            counts.insert(field.id, file.rows);
            nulls.extend(
                known
                    .null_count
                    .get_value()
                    .filter(|_| known.null_count.is_exact() == Some(true))
                    .map(|count| (field.id, *count as u64)),
            );
            // Bounds of floats would need the count of NaNs.
            for (all, bound) in [(&mut lower, &known.min_value), (&mut upper, &known.max_value)]
                .into_iter()
                .filter(|_| !field.field_type.is_floating_type())
            {
                all.extend(
                    bound
                        .get_value()
                        .and_then(|value| schema::datum(value, &kind))
                        .map(|datum| (field.id, datum)),
                );
            }
        }
        let built = DataFileBuilder::default()
            .content(DataContentType::Data)
            .file_path(self.location(&file.path))
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(table.default_spec_id)
            .partition(keys.collect::<Result<_>>()?)
            .record_count(file.rows)
            .file_size_in_bytes(file.size)
            .value_counts(counts)
            .null_value_counts(nulls)
            .lower_bounds(lower)
            .upper_bounds(upper)
            .build();
        built.map_err(|cause| self.failed(cause))
    }

    async fn list(&mut self, manifests: Vec<ManifestFile>) -> Result<String> {
        let (table, location) = (
            &self.metadata.table,
            self.location(&format!("metadata/snap-{}-1-{}.avro", self.id, Uuid::new_v4())),
        );
        let written = async {
            let (output, parent) = (
                self.memory.new_output(&location)?.writer().await?,
                table.current_snapshot().map(|own| own.snapshot_id),
            );
            let mut writer = match self.is_first_version() {
                true => ManifestListWriter::v1(output, self.id, parent),
                false => {
                    ManifestListWriter::v2(output, self.id, parent, table.last_sequence_number + 1)
                }
            };
            writer.add_manifests(manifests.into_iter())?;
            writer.close().await
        };
        written.await.map_err(|cause| self.failed(cause))?;
        self.store(&location).await.map(|()| location)
    }
}

impl Iceberg {
    pub(super) async fn commit_change(&self, change: &Change) -> Result<bool> {
        if change.added.is_empty() && change.removed.is_empty() {
            return Ok(true);
        }
        let (table, (high, low)) = (&self.metadata.table, Uuid::new_v4().as_u64_pair());
        let id = ((high ^ low) >> 1) as i64;
        let mut draft = Draft {
            metadata: &self.metadata,
            schema: &self.schema,
            id,
            memory: FileIO::new_with_memory(),
            written: Vec::new(),
        };
        let manifests = self.manifests_after(change, &mut draft).await?;
        let mut snapshot = json!({
            "snapshot-id": id,
            "timestamp-ms": Utc::now().timestamp_millis().max(table.last_updated_ms + 1),
            "manifest-list": draft.list(manifests).await?,
            "summary": self.summary(change),
            "schema-id": table.current_schema_id,
        });
        if let Some(parent) = table.current_snapshot().map(|own| own.snapshot_id) {
            snapshot["parent-snapshot-id"] = parent.into();
        }
        if !draft.is_first_version() {
            snapshot["sequence-number"] = (table.last_sequence_number + 1).into();
        }
        let mut branch =
            table.refs.get("main").and_then(Value::as_object).cloned().unwrap_or_default();
        let moved = [
            ("action", "set-snapshot-ref".into()),
            ("ref-name", "main".into()),
            ("type", "branch".into()),
            ("snapshot-id", id.into()),
        ];
        branch.extend(moved.map(|(key, value): (&str, Value)| (key.into(), value)));
        let updates = vec![json!({"action": "add-snapshot", "snapshot": snapshot}), branch.into()];
        let is_committed = self.request(updates, |now| now.table.snapshot(id).is_some()).await?;
        if !is_committed {
            self.metadata.folder.remove(draft.written).await.ok();
        }
        Ok(is_committed)
    }

    async fn manifests_after(
        &self,
        change: &Change,
        draft: &mut Draft<'_>,
    ) -> Result<Vec<ManifestFile>> {
        let (table, mut all) = (&self.metadata.table, Vec::new());
        if !change.added.is_empty() {
            let files = change
                .added
                .iter()
                .map(|file| draft.data_file(file))
                .collect::<Result<Vec<_>>>()?;
            // A new file takes the sequence number of its commit.
            let fill = |writer: &mut ManifestWriter| {
                files.into_iter().try_for_each(|file| writer.add_file(file, -1))
            };
            all.push(
                draft
                    .manifest(Arc::clone(&self.schema), self.metadata.spec().clone(), fill)
                    .await?,
            );
        }
        let Some(snapshot) = table.current_snapshot() else { return Ok(all) };
        let list = snapshot
            .manifest_list
            .as_ref()
            .ok_or_else(|| self.contents.refusal("a snapshot without a list of manifests"))?;
        let bytes = self.metadata.folder.read(&self.metadata.locate(list)?).await?;
        let version = if draft.is_first_version() { FormatVersion::V1 } else { FormatVersion::V2 };
        let list = ManifestList::parse_with_version(&bytes, version)
            .map_err(|cause| draft.failed(cause))?;
        let removed = change
            .removed
            .iter()
            .map(|&at| &self.origins[at])
            .map(|(manifest, path)| (&**manifest, path.as_str()))
            .into_grouping_map()
            .collect::<HashSet<_>>();
        let keeps_rows = change.removed.len() < self.origins.len();
        for old in list.entries() {
            let is_needed = (old.has_added_files() || old.has_existing_files())
                && (keeps_rows || old.content == ManifestContentType::Data);
            match removed.get(old.manifest_path.as_str()) {
                Some(paths) => all.push(draft.without(old, paths).await?),
                None => all.extend(is_needed.then(|| old.clone())),
            }
        }
        Ok(all)
    }

    fn summary(&self, Change { operation, added, removed, .. }: &Change) -> Value {
        let operation = match operation {
            Operation::Optimize => "replace",
            _ if removed.is_empty() => "append",
            _ if added.is_empty() => "delete",
            _ => "overwrite",
        };
        let sums = |files: Vec<(u64, u64)>| {
            [
                files.len() as u64,
                files.iter().map(|own| own.0).sum(),
                files.iter().map(|own| own.1).sum(),
            ]
        };
        let old =
            |at: usize| (self.contents.files[at].rows.unwrap_or(0), self.contents.files[at].size);
        let added = sums(added.iter().map(|file| (file.rows, file.size)).collect());
        let (gone, before) = (
            sums(removed.iter().copied().map(old).collect()),
            sums((0..self.origins.len()).map(old).collect()),
        );
        let mut summary = json!({"operation": operation, "engine-name": "pelton"});
        for (at, (what, taken)) in
            [("data-files", "deleted"), ("records", "deleted"), ("files-size", "removed")]
                .into_iter()
                .enumerate()
        {
            summary[format!("added-{what}")] = added[at].to_string().into();
            summary[format!("{taken}-{what}")] = gone[at].to_string().into();
            summary[format!("total-{what}")] =
                (before[at] + added[at] - gone[at]).to_string().into();
        }
        let last = self
            .metadata
            .table
            .current_snapshot()
            .filter(|_| gone[0] < before[0])
            .map(|own| &own.summary);
        for key in ["total-delete-files", "total-position-deletes", "total-equality-deletes"] {
            if let Some(count) = last.map_or(Some("0"), |all| all.get(key)?.as_str()) {
                summary[key] = count.into();
            }
        }
        summary
    }

    pub(super) async fn commit_alteration(&self, alteration: &Alteration) -> Result<bool> {
        let table = &self.metadata.table;
        match alteration {
            Alteration::AddColumns(columns) => {
                let (mut last_id, id) = (table.last_column_id, table.next_schema_id());
                let mut schema = table
                    .schema_json(table.current_schema_id)
                    .cloned()
                    .map_err(|cause| self.contents.folder.error(cause))?;
                schema["schema-id"] = id.into();
                schema["fields"]
                    .as_array_mut()
                    .into_iter()
                    .for_each(|all| all.extend(schema::fields_json(columns, &mut last_id)));
                let updates = vec![
                    json!({"action": "add-schema", "schema": schema, "last-column-id": last_id}),
                    json!({"action": "set-current-schema", "schema-id": -1}),
                ];
                self.request(updates, |now| {
                    columns.iter().all(|own| {
                        now.table
                            .schema(now.table.current_schema_id)
                            .is_ok_and(|all| all.field_by_name(own.name()).is_some())
                    })
                })
                .await
            }
            Alteration::SetProperties(all) => {
                if all.iter().any(|(key, _)| key == "format-version") {
                    return Err(Error::unsupported("changing an Iceberg table's format-version"));
                }
                let set = HashMap::<_, _>::from_iter(
                    all.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))),
                );
                let unset = Vec::from_iter(
                    all.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key),
                );
                let update = match unset.is_empty() {
                    true => json!({"action": "set-properties", "updates": set}),
                    false => json!({"action": "remove-properties", "removals": unset}),
                };
                self.request(vec![update], |now| {
                    all.iter().all(|(key, value)| now.table.properties.get(key) == value.as_ref())
                })
                .await
            }
        }
    }

    /// `has_landed` tells from newer metadata whether a request with no clear answer had its effect.
    async fn request(
        &self,
        updates: Vec<Value>,
        has_landed: impl Fn(&Metadata) -> bool,
    ) -> Result<bool> {
        let (table, (catalog, name)) = (&self.metadata.table, self.catalog()?);
        let requirements = vec![
            json!({"type": "assert-table-uuid", "uuid": table.table_uuid}),
            json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": table.current_snapshot().map(|own| own.snapshot_id)}),
            json!({"type": "assert-current-schema-id", "current-schema-id": table.current_schema_id}),
            json!({"type": "assert-last-assigned-field-id", "last-assigned-field-id": table.last_column_id}),
            json!({"type": "assert-default-spec-id", "default-spec-id": table.default_spec_id}),
        ];
        let verdict = catalog.commit(name, requirements, updates).await?;
        if let Verdict::Committed = verdict {
            return Ok(true);
        }
        // A proxy that repeats a request makes even a refusal uncertain.
        match (Metadata::load(&self.metadata.pointer, &self.metadata.folder, None).await, verdict) {
            (Ok(Some(now)), _) if has_landed(&now) => Ok(true),
            (_, Verdict::Unknown(cause)) | (Err(cause), _) => Err(Error::input(format!(
                "cannot write to '{name}': {}",
                in_doubt(io::Error::other(cause))
            ))),
            _ => Ok(false),
        }
    }
}

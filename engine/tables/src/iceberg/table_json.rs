//! What Pelton needs of a table's metadata, in any version of the format.
//!
//! The `iceberg` crate's own type refuses much that writers leave and other readers take, such as a
//! default in version 2, or a type that only an old schema has.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{NestedField, PartitionSpec, Schema};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableJson {
    pub format_version: u8,
    pub table_uuid: Option<String>,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    #[serde(default)]
    pub schemas: Vec<Value>,
    #[serde(default)]
    pub current_schema_id: i32,
    #[serde(default)]
    partition_specs: Vec<Value>,
    #[serde(default)]
    pub default_spec_id: i32,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    #[serde(default)]
    pub snapshot_log: Vec<LogEntry>,
    /// The branches and tags.
    #[serde(default)]
    pub refs: HashMap<String, Value>,
    /// Version 1 may have just one of each.
    schema: Option<Value>,
    partition_spec: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub snapshot_id: i64,
    pub manifest_list: Option<String>,
    /// In place of a list, in version 1.
    #[serde(default)]
    pub manifests: Vec<String>,
    pub schema_id: Option<i32>,
    #[serde(default)]
    pub summary: BTreeMap<String, Value>,
    pub key_id: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct LogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

impl TableJson {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let mut table: Self = serde_json::from_slice(json)
            .map_err(|cause| format!("its Iceberg metadata is damaged: {cause}"))?;
        if table.format_version > 3 {
            return Err(format!(
                "version {} of Iceberg's format is not supported",
                table.format_version
            ));
        }
        if table.schemas.is_empty() {
            table.schemas.extend(table.schema.take());
            table.current_schema_id = table.schemas.first().map_or(0, id_of);
        }
        if table.partition_specs.is_empty() {
            table.partition_specs.push(
                json!({"spec-id": 0, "fields": table.partition_spec.take().unwrap_or(json!([]))}),
            );
        }
        for fields in table
            .partition_specs
            .iter_mut()
            .filter_map(|spec| spec.get_mut("fields")?.as_array_mut())
        {
            for (field, id) in fields
                .iter_mut()
                .filter_map(Value::as_object_mut)
                .zip(super::commit::FIRST_PARTITION_ID..)
            {
                field.entry("field-id").or_insert(id.into());
            }
        }
        match table.current_snapshot_id.filter(|id| *id != -1 && table.snapshot(*id).is_none()) {
            Some(id) => Err(format!("its metadata lacks its current snapshot {id}")),
            None => Ok(table),
        }
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rev().find(|own| own.snapshot_id == id)
    }

    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id?)
    }

    pub fn schema_json(&self, id: i32) -> Result<&Value, String> {
        self.schemas
            .iter()
            .find(|own| id_of(own) == id)
            .ok_or_else(|| format!("its metadata lacks the schema {id}"))
    }

    pub fn next_schema_id(&self) -> i32 {
        self.schemas.iter().map(id_of).max().unwrap_or(0) + 1
    }

    pub fn schema(&self, id: i32) -> Result<Schema, String> {
        let json = self.schema_json(id)?;
        Schema::deserialize(json).map_err(|cause| {
            let mut fields = json["fields"].as_array().into_iter().flatten();
            match fields.find(|field| NestedField::deserialize(*field).is_err()) {
                Some(field) => format!(
                    "the column {} of type {} is not supported",
                    field["name"], field["type"]
                ),
                None => format!("its schema is damaged: {cause}"),
            }
        })
    }

    /// A column of any of its schemas, as the newest has it.
    pub fn any_column(&self, id: i32) -> Option<NestedField> {
        let fields = self.schemas.iter().rev().filter_map(|own| own["fields"].as_array()).flatten();
        fields
            .filter(|field| field["id"] == id)
            .find_map(|field| NestedField::deserialize(field).ok())
    }

    pub fn specs(&self) -> Result<HashMap<i32, PartitionSpec>, String> {
        let all = self
            .partition_specs
            .iter()
            .map(|json| PartitionSpec::deserialize(json).map(|own| (own.spec_id(), own)));
        let all: HashMap<_, _> = all
            .collect::<Result<_, _>>()
            .map_err(|cause| format!("its partitioning is not supported: {cause}"))?;
        if all.contains_key(&self.default_spec_id) {
            Ok(all)
        } else {
            Err("its metadata lacks its partitioning".into())
        }
    }
}

fn id_of(schema: &Value) -> i32 {
    schema["schema-id"].as_i64().unwrap_or(0) as i32
}

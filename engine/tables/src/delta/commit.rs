//! Adds commits to a Delta log. One takes effect when its file is created, which only one writer can do.

use std::sync::Arc;

use chrono::Utc;
use pelton_base::{Error, Result};
use pelton_io::logged::{Alteration, Change, NewFile, Operation};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use uuid::Uuid;

use super::actions::{Action, Add, FileFormat, Metadata, Protocol, Remove};
use super::features::{COLUMN_MAPPING, COMMIT_TIMES, is_settable};
use super::files::{COLUMN_ID, PHYSICAL_NAME, mapping_mode, spell};
use super::log::{commit_file, log_file};
use super::{Delta, checkpoint, history, statistics};
use crate::catalog::TableEntry;
use crate::spark_schema::{self, SparkField};

const LAST_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.');

/// Gives new fields their ids and their names in files.
fn map_columns(fields: &mut [SparkField], metadata: &mut Metadata) {
    let mut last =
        metadata.property(LAST_COLUMN_ID).and_then(|id| id.parse().ok()).unwrap_or(0_i64);
    for field in fields.iter_mut() {
        field.each(&mut |own| {
            last = last.max(own.metadata.get(COLUMN_ID).and_then(Value::as_i64).unwrap_or(0))
        });
    }
    for field in fields {
        field.each(&mut |own| {
            if !own.metadata.contains_key(COLUMN_ID) {
                last += 1;
                own.metadata.insert(COLUMN_ID.into(), last.into());
                own.metadata.insert(PHYSICAL_NAME.into(), format!("col-{}", Uuid::new_v4()).into());
            }
        });
    }
    metadata.configuration.insert(LAST_COLUMN_ID.into(), Some(last.to_string()));
}

fn check_property(key: &str, value: Option<&str>) -> Result<()> {
    if !is_settable(key, value) {
        return Err(Error::unsupported(format!("setting the property '{key}'")));
    }
    let is_valid = value.is_none_or(|value| match key {
        CHECKPOINT_INTERVAL => value.parse().is_ok_and(|count: i32| count > 0),
        "delta.appendOnly" => value.to_lowercase().parse::<bool>().is_ok(),
        _ => !key.ends_with("RetentionDuration") || history::hours_in(value).is_some(),
    });
    if is_valid {
        Ok(())
    } else {
        Err(Error::sql(format!(
            "'{}' is no value for the property '{key}'",
            value.unwrap_or_default()
        )))
    }
}

/// That of a new table, or of one that takes the place of `old`.
pub(super) fn definition(
    table: &TableEntry,
    old: Option<&Delta>,
) -> Result<(Metadata, Protocol, Vec<SparkField>)> {
    let mut metadata = Metadata {
        id: old.map_or_else(|| Uuid::new_v4().to_string(), |old| old.metadata.id.clone()),
        name: None,
        description: table.comment.clone(),
        format: FileFormat { provider: "parquet".into(), options: Some(Default::default()) },
        schema_string: String::new(),
        partition_columns: table.partitioned_by.iter().map(|key| key.column.clone()).collect(),
        created_time: Some(Utc::now().timestamp_millis()),
        configuration: Default::default(),
    };
    // These describe the log as a whole.
    let kept = old.iter().flat_map(|old| &old.metadata.configuration).filter(|(key, _)| {
        key.contains("nCommitTimestamp") || key.starts_with("delta.columnMapping.")
    });
    metadata.configuration.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
    for (key, value) in &table.properties {
        if key != COLUMN_MAPPING || !["id", "name"].contains(&value.as_str()) {
            check_property(key, Some(value))?;
        }
        metadata.configuration.insert(key.clone(), Some(value.clone()));
    }
    let mut fields = spark_schema::from_arrow(&table.columns);
    let maps_columns = metadata.property(COLUMN_MAPPING).is_some_and(|mode| mode != "none");
    if maps_columns {
        map_columns(&mut fields, &mut metadata);
    }
    metadata.schema_string = spark_schema::to_json(fields.clone());
    let first = Protocol {
        min_reader_version: 1,
        min_writer_version: 2,
        reader_features: None,
        writer_features: None,
    };
    let protocol =
        old.map_or(first, |old| old.protocol.as_ref().clone()).for_table(&fields, maps_columns);
    Ok((metadata, protocol, fields))
}

impl Delta {
    pub(super) async fn commit_change(&self, change: &Change) -> Result<bool> {
        let Change { operation, added, removed, has_read_table } = change;
        if added.is_empty() && removed.is_empty() && !self.is_new {
            return Ok(true);
        }
        let (now, data_change, none) =
            (Utc::now().timestamp_millis(), *operation != Operation::Optimize, Action::default);
        let mut actions = Vec::new();
        if self.is_new {
            actions.push(Action { protocol: Some(Arc::clone(&self.protocol)), ..none() });
            actions.push(Action { meta_data: Some(Arc::clone(&self.metadata)), ..none() });
        }
        for old in removed.iter().map(|&at| &self.adds[at]) {
            let remove = Remove {
                path: old.path.clone(),
                deletion_timestamp: Some(now),
                data_change,
                extended_file_metadata: Some(true),
                partition_values: Some(old.partition_values.clone().unwrap_or_default()),
                size: Some(old.size),
                deletion_vector: old.deletion_vector.clone(),
            };
            actions.push(Action { remove: Some(remove.into()), ..none() });
        }
        for file in added {
            let add = Add { modification_time: now, data_change, ..self.add_of(file)? };
            actions.push(Action { add: Some(add.into()), ..none() });
        }
        let (name, parameters) = match operation {
            _ if self.is_new => {
                let verb = if self.number < 0 { "CREATE TABLE" } else { "REPLACE TABLE" };
                (format!("{verb}{}", if added.is_empty() { "" } else { " AS SELECT" }), json!({}))
            }
            Operation::Append | Operation::Overwrite => {
                ("WRITE".into(), json!({"mode": format!("{operation:?}")}))
            }
            other => (format!("{other:?}").to_uppercase(), json!({})),
        };
        let metrics = json!({
            "numAddedFiles": added.len().to_string(),
            "numRemovedFiles": removed.len().to_string(),
            "numOutputRows": added.iter().map(|file| file.rows).sum::<u64>().to_string(),
        });
        let is_blind = *operation == Operation::Append && !has_read_table;
        let info = json!({"operation": name, "operationParameters": parameters, "operationMetrics": metrics, "isBlindAppend": is_blind});
        self.append(info, actions).await
    }

    fn add_of(&self, file: &NewFile) -> Result<Add> {
        let keys = self.contents.partitioning.iter().zip(&file.partition);
        let values = keys.map(|(key, value)| {
            let column = &self.contents.columns[key.column];
            if !column.is_nullable() && (value.is_null() || value.try_as_str() == Some(Some(""))) {
                return Err(self.contents.folder.error(format!(
                    "the partition column '{}' is NOT NULL, and Delta Lake stores empty text there as a null",
                    column.name()
                )));
            }
            Ok((self.contents.mappings[key.column].name.clone(), spell(value)?))
        });
        Ok(Add {
            path: utf8_percent_encode(&file.path, ESCAPED).to_string(),
            partition_values: Some(values.collect::<Result<_>>()?),
            size: file.size as i64,
            stats: Some(statistics::write(file, &self.contents)),
            ..Add::default()
        })
    }

    pub(super) async fn commit_alteration(&self, alteration: &Alteration) -> Result<bool> {
        let (mut metadata, mut protocol) =
            (self.metadata.as_ref().clone(), self.protocol.as_ref().clone());
        let name = match alteration {
            Alteration::AddColumns(columns) => {
                let mut fields = [self.fields.clone(), spark_schema::from_arrow(columns)].concat();
                if mapping_mode(&metadata, &protocol).is_some() {
                    map_columns(&mut fields, &mut metadata);
                }
                protocol = protocol.for_table(&fields, false);
                metadata.schema_string = spark_schema::to_json(fields);
                "ADD COLUMNS"
            }
            Alteration::SetProperties(all) => {
                for (key, value) in all {
                    check_property(key, value.as_deref())?;
                    metadata.configuration.insert(key.clone(), value.clone());
                }
                metadata.configuration.retain(|_, value| value.is_some());
                "SET TBLPROPERTIES"
            }
        };
        let mut actions = vec![Action { meta_data: Some(metadata.into()), ..Action::default() }];
        actions.extend(
            (protocol != *self.protocol)
                .then(|| Action { protocol: Some(protocol.into()), ..Action::default() }),
        );
        self.append(json!({"operation": name, "operationParameters": {}}), actions).await
    }

    async fn append(&self, mut info: Value, actions: Vec<Action>) -> Result<bool> {
        let (folder, number, now) = (self.folder(), self.number + 1, Utc::now().timestamp_millis());
        info["timestamp"] = now.into();
        info["engineInfo"] = concat!("Pelton/", env!("CARGO_PKG_VERSION")).into();
        info["txnId"] = Uuid::new_v4().to_string().into();
        if self.number >= 0 {
            info["readVersion"] = self.number.into();
        }
        if self.metadata.has(COMMIT_TIMES) {
            let last =
                history::infos(folder, vec![commit_file(folder, self.number)?]).await?.remove(0);
            info["inCommitTimestamp"] =
                now.max(last["inCommitTimestamp"].as_i64().unwrap_or(0) + 1).into();
        }
        let mut lines = json!({"commitInfo": info}).to_string() + "\n";
        for action in &actions {
            lines.extend([
                serde_json::to_string(action).expect("an action is plain data").as_str(),
                "\n",
            ]);
        }
        if !folder.create(&commit_file(folder, number)?, lines.into()).await? {
            return Ok(false);
        }
        let interval =
            self.metadata.property(CHECKPOINT_INTERVAL).and_then(|count| count.parse().ok());
        if number > 0
            && number % interval.unwrap_or(10_i64).max(1) == 0
            && let Err(cause) = self.write_checkpoint(actions).await
        {
            tracing::warn!("the commit has been made, but not its checkpoint: {cause}");
        }
        Ok(true)
    }

    /// For the version that these actions have made of this one.
    async fn write_checkpoint(&self, actions: Vec<Action>) -> Result<()> {
        // These ask for another kind of checkpoint, which the table's other writers make.
        let wants_structs =
            self.metadata.property("delta.checkpoint.writeStatsAsJson") == Some("false");
        if self.protocol.has_feature("v2Checkpoint") || wants_structs {
            return Ok(());
        }
        let (folder, number, mut state) = (self.folder(), self.number + 1, self.state.clone());
        actions.into_iter().for_each(|action| state.apply(action));
        let rows = state.summary(history::cutoff(self.retention()?));
        let bytes = checkpoint::write(&rows).map_err(|cause| folder.error(cause))?;
        folder.put(&log_file(folder, &format!("{number:020}.checkpoint.parquet"))?, bytes).await?;
        let hint = json!({"version": number, "size": rows.len()});
        folder.put(&log_file(folder, "_last_checkpoint")?, hint.to_string().into()).await
    }
}

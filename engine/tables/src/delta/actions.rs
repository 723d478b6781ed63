//! The entries of a Delta log, and the state that they add up to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

pub(super) type TextMap = BTreeMap<String, Option<String>>;

/// A line of a commit, or a row of a checkpoint. One field is set, unless it is of no concern here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<Arc<Add>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Arc<Remove>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Arc<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Arc<Protocol>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<Arc<Transaction>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_metadata: Option<Arc<Domain>>,
    #[serde(skip_serializing)]
    pub sidecar: Option<Arc<Sidecar>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Add {
    /// A URI, mostly a relative one.
    pub path: String,
    #[serde(default)]
    pub partition_values: Option<TextMap>,
    pub size: i64,
    #[serde(default)]
    pub modification_time: i64,
    #[serde(default)]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TextMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    #[serde(default)]
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<TextMap>,
    pub size: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: FileFormat,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    pub created_time: Option<i64>,
    #[serde(default)]
    pub configuration: TextMap,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileFormat {
    pub provider: String,
    pub options: Option<TextMap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

/// How far another program, such as a stream, has come.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Transaction {
    app_id: String,
    version: i64,
    last_updated: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Domain {
    domain: String,
    configuration: String,
    removed: bool,
}

/// A file that holds some of a checkpoint's adds and removes.
#[derive(Debug, Deserialize)]
pub(super) struct Sidecar {
    pub path: String,
}

impl Metadata {
    pub fn property(&self, key: &str) -> Option<&str> {
        self.configuration.get(key)?.as_deref()
    }

    pub fn has(&self, flag: &str) -> bool {
        self.property(flag).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

pub(super) fn decoded(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into()
}

/// The same file with another deletion vector is another entry.
type FileKey = (String, Option<(String, Option<i32>)>);

fn key(path: &str, vector: &Option<Box<DeletionVector>>) -> FileKey {
    (decoded(path), vector.as_ref().map(|own| (own.path_or_inline_dv.clone(), own.offset)))
}

#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub metadata: Option<Arc<Metadata>>,
    pub protocol: Option<Arc<Protocol>>,
    /// Each with its place in the log.
    adds: HashMap<FileKey, (usize, Arc<Add>)>,
    tombstones: HashMap<FileKey, Arc<Remove>>,
    transactions: BTreeMap<String, Arc<Transaction>>,
    domains: BTreeMap<String, Arc<Domain>>,
    applied: usize,
}

impl State {
    pub fn apply(&mut self, action: Action) {
        self.applied += 1;
        if let Some(add) = action.add {
            let key = key(&add.path, &add.deletion_vector);
            self.tombstones.remove(&key);
            self.adds.insert(key, (self.applied, add));
        }
        if let Some(remove) = action.remove {
            let key = key(&remove.path, &remove.deletion_vector);
            self.adds.remove(&key);
            self.tombstones.insert(key, remove);
        }
        self.metadata = action.meta_data.or(self.metadata.take());
        self.protocol = action.protocol.or(self.protocol.take());
        self.transactions.extend(action.txn.map(|own| (own.app_id.clone(), own)));
        self.domains.extend(action.domain_metadata.map(|own| (own.domain.clone(), own)));
    }

    /// In the order of the log.
    pub fn adds(&self) -> Vec<Arc<Add>> {
        self.adds
            .values()
            .sorted_unstable_by_key(|(at, _)| *at)
            .map(|(_, add)| Arc::clone(add))
            .collect()
    }

    /// Those of the files that were removed at this millisecond or later.
    pub fn tombstones_since(&self, time: i64) -> impl Iterator<Item = &Arc<Remove>> {
        self.tombstones.values().filter(move |own| own.deletion_timestamp.unwrap_or(0) >= time)
    }

    /// The actions that give this state, less the tombstones before some millisecond.
    pub fn summary(&self, since: i64) -> Vec<Action> {
        let none = Action::default;
        let mut all = vec![
            Action { protocol: self.protocol.clone(), ..none() },
            Action { meta_data: self.metadata.clone(), ..none() },
        ];
        all.extend(
            self.transactions.values().map(|own| Action { txn: Some(Arc::clone(own)), ..none() }),
        );
        let domains = self.domains.values().filter(|own| !own.removed);
        all.extend(domains.map(|own| Action { domain_metadata: Some(Arc::clone(own)), ..none() }));
        all.extend(self.adds().into_iter().map(|own| Action { add: Some(own), ..none() }));
        all.extend(
            self.tombstones_since(since)
                .map(|own| Action { remove: Some(Arc::clone(own)), ..none() }),
        );
        all
    }
}

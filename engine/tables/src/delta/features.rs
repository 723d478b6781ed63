//! The features of Delta's protocol that Pelton has. A table with any other is refused by its name.

use pelton_io::logged::Operation;

use super::actions::{Metadata, Protocol};
use crate::spark_schema::{SparkField, SparkType};

pub(super) const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
pub(super) const COMMIT_TIMES: &str = "delta.enableInCommitTimestamps";

/// A variant column is refused by its type.
const READABLE: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// The features that each older version of a writer has added.
const LEGACY: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// Beside those above. Some are refused where a table makes use of them.
const WRITABLE: [&str; 3] = ["allowColumnDefaults", "domainMetadata", "inCommitTimestamp"];

/// The starts of the keys in a column's metadata that ask something of a writer.
const COLUMN_RULES: [(&str, &str); 4] = [
    ("delta.invariants", "an invariant"),
    ("delta.generationExpression", "a generated column"),
    ("delta.identity.", "an identity column"),
    ("CURRENT_DEFAULT", "a column's default"),
];

/// The starts of the properties that Pelton heeds, or that bind no writer.
const SETTABLE: [&str; 8] = [
    "appendOnly",
    "autoOptimize.",
    "checkpointInterval",
    "dataSkipping",
    "deletedFileRetentionDuration",
    "logRetentionDuration",
    "targetFileSize",
    "tuneFileSizesForRewrites",
];

impl Protocol {
    pub fn unreadable(&self) -> Option<String> {
        let unknown =
            self.reader_features.iter().flatten().find(|own| !READABLE.contains(&own.as_str()));
        let too_new = (self.min_reader_version > 3)
            .then(|| format!("version {} of Delta's readers", self.min_reader_version));
        too_new.or(unknown.map(|name| format!("Delta's feature {name}")))
    }

    pub fn has_feature(&self, name: &str) -> bool {
        match &self.writer_features {
            Some(all) if self.min_writer_version >= 7 => all.iter().any(|own| own == name),
            _ => LEGACY
                .iter()
                .any(|(version, own)| *own == name && *version <= self.min_writer_version),
        }
    }

    /// What no change of the table can do without, even that of its properties or `VACUUM`.
    pub fn unwritable(&self) -> Option<String> {
        let is_known = |name: &str| {
            READABLE.contains(&name)
                || WRITABLE.contains(&name)
                || LEGACY.iter().any(|(_, own)| *own == name)
        };
        let unknown = self.writer_features.iter().flatten().find(|own| !is_known(own));
        let too_new = (self.min_writer_version > 7)
            .then(|| format!("version {} of Delta's writers", self.min_writer_version));
        too_new.or(unknown.map(|name| format!("Delta's feature {name}")))
    }

    /// With what a table of these columns needs.
    pub fn for_table(mut self, fields: &[SparkField], maps_columns: bool) -> Self {
        let is_local_time =
            |kind: &SparkType| matches!(kind, SparkType::Simple(name) if name == "timestamp_ntz");
        let has_local_times = fields.iter().any(|field| field.kind.holds(&is_local_time));
        let needed = [("timestampNtz", has_local_times), ("columnMapping", maps_columns)];
        for (name, _) in needed.into_iter().filter(|(_, is_needed)| *is_needed) {
            if self.has_feature(name) {
                continue;
            }
            if name == "columnMapping" && self.min_writer_version < 7 {
                (self.min_reader_version, self.min_writer_version) = (2, 5);
                continue;
            }
            let implied = LEGACY.iter().map(|(_, own)| *own).filter(|own| self.has_feature(own));
            let mut writers =
                self.writer_features.clone().unwrap_or_else(|| implied.map(Into::into).collect());
            writers.push(name.into());
            let readers =
                writers.iter().filter(|own| READABLE.contains(&own.as_str())).cloned().collect();
            self = Self {
                min_reader_version: 3,
                min_writer_version: 7,
                reader_features: Some(readers),
                writer_features: Some(writers),
            };
        }
        self
    }
}

/// What this operation would have to heed in a table, and cannot.
pub(super) fn unheeded(
    metadata: &Metadata,
    fields: &[SparkField],
    operation: Operation,
) -> Option<String> {
    use Operation::{Append, Delete, Merge, Optimize, Update};
    let mut rule = None;
    for mut field in fields.iter().cloned() {
        field.each(&mut |own| {
            let found = COLUMN_RULES
                .iter()
                .find(|(start, _)| own.metadata.keys().any(|key| key.starts_with(start)));
            rule = rule.take().or(found.map(|(_, what)| format!("{what} ('{}')", own.name)));
        });
    }
    let constraint =
        metadata.configuration.keys().find_map(|key| key.strip_prefix("delta.constraints."));
    match operation {
        Optimize => None,
        _ if operation != Append && metadata.has("delta.appendOnly") => {
            Some("removing rows from a table with delta.appendOnly".into())
        }
        Merge | Update | Delete if metadata.has("delta.enableChangeDataFeed") => Some(
            "changing rows of a table with a change data feed (delta.enableChangeDataFeed)".into(),
        ),
        Delete => None,
        _ => rule.or(constraint.map(|name| format!("a CHECK constraint ('{name}')"))),
    }
}

/// Whether Pelton can give a table this property. Many turn on a feature.
pub(super) fn is_settable(key: &str, value: Option<&str>) -> bool {
    let Some(key) = key.strip_prefix("delta.") else {
        // In another letter case, it would be stored and have no effect.
        return !key.to_lowercase().starts_with("delta.");
    };
    SETTABLE.iter().any(|start| key.starts_with(start))
        || (["enableChangeDataFeed", "enableDeletionVectors"].contains(&key)
            && value.is_none_or(|value| value.eq_ignore_ascii_case("false")))
        || (key.starts_with("constraints.") && value.is_none())
}

//! What the settings of Spark and Hive come to here.

use pelton_base::{Error, Result};

/// The starts of keys that only tune Spark or Hive.
const TUNING: &str = "spark.sql.adaptive. spark.sql.shuffle. spark.sql.autobroadcastjointhreshold spark.sql.broadcast \
    spark.sql.files.max spark.sql.files.min spark.sql.files.opencost spark.sql.optimizer. spark.sql.codegen. spark.sql.cbo. \
    spark.sql.statistics. spark.sql.join. spark.sql.crossjoin. spark.sql.execution. spark.sql.inmemory spark.sql.exchange. \
    spark.sql.parquet.enablevectorized spark.sql.parquet.filterpushdown spark.sql.parquet.mergeschema \
    spark.sql.parquet.columnarreader spark.sql.orc.enablevectorized spark.sql.orc.filterpushdown spark.sql.orc.impl \
    spark.sql.hive.convertmetastore spark.sql.hive.metastorepartitionpruning spark.sql.sources.bucketing. \
    spark.sql.sources.parallelpartition spark.sql.subexpressionelimination spark.sql.constraintpropagation. spark.sql.ui. \
    spark.sql.debug. spark.sql.planchangelog. spark.sql.windowexec. spark.sql.objecthashaggregate. spark.sql.limit. \
    spark.sql.leafnodedefault spark.sql.cli. spark.databricks.delta.optimize spark.databricks.delta.autocompact spark.databricks.io. \
    hive.exec. hive.merge. hive.auto. hive.optimize. hive.vectorized. hive.stats. hive.cbo. hive.tez. hive.execution. hive.map. \
    hive.groupby.skewindata hive.mapjoin. hive.cli. mapred. mapreduce. tez.";

/// The starts of keys that can decide an answer, or where data is.
const MEANINGFUL: [&str; 4] = ["spark.sql.", "spark.hadoop.", "spark.databricks.", "hive."];

/// Keys that change answers, with the values that Pelton behaves as.
const FIXED: [(&str, &[&str]); 13] = [
    ("spark.sql.ansi.enabled", &["true"]),
    ("spark.sql.casesensitive", &["false"]),
    ("spark.sql.decimaloperations.allowprecisionloss", &["true"]),
    ("spark.sql.files.ignorecorruptfiles", &["false"]),
    ("spark.sql.files.ignoremissingfiles", &["false"]),
    ("spark.sql.groupbyaliases", &["true"]),
    ("spark.sql.groupbyordinal", &["true"]),
    ("spark.sql.legacy.timeparserpolicy", &["corrected", "exception"]),
    ("spark.sql.mapkeydeduppolicy", &["exception"]),
    ("spark.sql.orderbyordinal", &["true"]),
    ("spark.sql.storeassignmentpolicy", &["ansi"]),
    ("spark.sql.timestamptype", &["timestamp_ltz"]),
    ("spark.sql.variable.substitute", &["true"]),
];

pub fn is_foreign_setting(key: &str) -> bool {
    let key = key.to_lowercase();
    ["spark.", "hive.", "mapred.", "mapreduce.", "tez.", "hivevar:", "hiveconf:"]
        .iter()
        .any(|start| key.starts_with(start))
}

/// The name under which `${name}` finds what a key was set to.
pub fn text_name(key: &str) -> String {
    let key = key.to_lowercase();
    ["hivevar:", "hiveconf:"]
        .iter()
        .find_map(|space| key.strip_prefix(space))
        .unwrap_or(&key)
        .into()
}

/// Pelton's setting for a key and its value, or none if it has no effect here. No value resets it.
pub fn own_setting(
    key: &str,
    value: Option<&str>,
) -> Result<Option<(&'static str, Option<String>)>> {
    let (name, given) = (text_name(key), value.map(|own| own.trim_matches(['\'', '"'])));
    let lower = given.map(str::to_lowercase);
    let refusal = |why: String| {
        Err(Error::setting(format!(
            "cannot set '{key}' to '{}': {why}",
            pelton_base::secrets::redact(given.unwrap_or_default())
        )))
    };
    let mapped = |own, value: Option<&str>| Ok(Some((own, value.map(String::from))));
    let wanted: &[&str] = match (name.as_str(), lower.as_deref()) {
        ("spark.sql.session.timezone", _) => return mapped("timezone", given),
        ("spark.sql.cterecursionlevellimit", _) => return mapped("planner.max_recursion", given),
        (
            "spark.sql.sources.partitionoverwritemode",
            mode @ (None | Some("dynamic" | "static")),
        ) => {
            return mapped(
                "write.overwrite_partitions",
                mode.map(|own| if own == "dynamic" { "true" } else { "false" }),
            );
        }
        ("spark.sql.sources.partitionoverwritemode", _) => &["dynamic", "static"],
        ("spark.sql.parquet.compression.codec", codec) => {
            let with_level = |own| match own {
                "none" => "uncompressed",
                "gzip" => "gzip(6)",
                "zstd" => "zstd(3)",
                "brotli" => "brotli(1)",
                other => other,
            };
            return mapped("datafusion.execution.parquet.compression", codec.map(with_level));
        }
        (_, None) => return Ok(None),
        _ if let Some((_, values)) = FIXED.iter().find(|(own, _)| *own == name) => values,
        _ if name.contains("rebasemode") => &["corrected", "exception"],
        _ if name.contains(".legacy") => &["false"],
        _ if TUNING.split(' ').any(|start| name.starts_with(start)) => return Ok(None),
        _ if MEANINGFUL.iter().any(|start| name.starts_with(start)) => {
            return refusal("Pelton has no such setting, and it could change an answer".into());
        }
        _ => return Ok(None),
    };
    match lower.is_some_and(|own| wanted.contains(&own.as_str())) {
        true => Ok(None),
        false => {
            refusal(format!("it would change answers, and Pelton has only {}", wanted.join(" or ")))
        }
    }
}

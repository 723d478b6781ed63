//! Tables and views as Hive and Spark record them in a metastore.
//!
//! Spark keeps its own schema and format among a table's parameters, since Hive's fields lose letter
//! case and know only Hive's formats.

use arrow::datatypes::{Field, Fields};
use hive_metastore::{FieldSchema, SerDeInfo, StorageDescriptor, Table};
use pelton_base::columns::COMMENT;
use pelton_base::{Error, Result};
use pelton_io::logged::from_hadoop;
use pilota::{AHashMap, FastStr};

use super::{Entry, PartitionKey, Properties, TableEntry, TableName, ViewEntry};
use crate::spark_schema;
use crate::types::{from_hive, hive_name, with_comment};

pub(super) const VIEW: &str = "VIRTUAL_VIEW";
const PROVIDER: &str = "spark.sql.sources.provider";
const SCHEMA: &str = "spark.sql.sources.schema";
const PARTITION_PROVIDER: &str = "spark.sql.partitionProvider";
/// Marks a view that is written in Pelton's dialect.
const DIALECT: &str = "pelton.dialect";
/// Older metastores cut a parameter at this length.
const LONGEST_PARAMETER: usize = 4000;

/// Each format with its SerDe, its input format and its output format, after `org.apache.hadoop.`.
const FORMATS: [[&str; 4]; 5] = [
    [
        "parquet",
        "hive.ql.io.parquet.serde.ParquetHiveSerDe",
        "hive.ql.io.parquet.MapredParquetInputFormat",
        "hive.ql.io.parquet.MapredParquetOutputFormat",
    ],
    [
        "orc",
        "hive.ql.io.orc.OrcSerde",
        "hive.ql.io.orc.OrcInputFormat",
        "hive.ql.io.orc.OrcOutputFormat",
    ],
    [
        "avro",
        "hive.serde2.avro.AvroSerDe",
        "hive.ql.io.avro.AvroContainerInputFormat",
        "hive.ql.io.avro.AvroContainerOutputFormat",
    ],
    [
        "textfile",
        "hive.serde2.lazy.LazySimpleSerDe",
        "mapred.TextInputFormat",
        "hive.ql.io.HiveIgnoreKeyTextOutputFormat",
    ],
    // What Spark records for a format that Hive lacks.
    [
        "sequencefile",
        "hive.serde2.lazy.LazySimpleSerDe",
        "mapred.SequenceFileInputFormat",
        "hive.ql.io.HiveSequenceFileOutputFormat",
    ],
];

type Parameters = AHashMap<FastStr, FastStr>;

pub(super) fn text(text: &str) -> FastStr {
    FastStr::new(text)
}

pub(super) fn to_hadoop(location: &str) -> FastStr {
    match location.split_once("://") {
        Some(("s3", rest)) => format!("s3a://{rest}").into(),
        Some(_) => text(location),
        None => format!("file:{location}").into(),
    }
}

pub(super) fn properties(parameters: &Option<Parameters>) -> Properties {
    parameters.iter().flatten().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub(super) fn parameters(properties: &Properties) -> Parameters {
    properties.iter().map(|(key, value)| (text(key), text(value))).collect()
}

/// The values of `stem0`, `stem1` and so on.
fn numbered(all: &Properties, stem: &str) -> Vec<String> {
    (0..).map_while(|at| all.get(&format!("{stem}{at}")).cloned()).collect()
}

fn number(all: &mut Properties, (count, stem): (&str, &str), values: Vec<String>) {
    all.insert(count.into(), values.len().to_string());
    all.extend(values.into_iter().enumerate().map(|(at, value)| (format!("{stem}{at}"), value)));
}

fn columns_of(table: &Table, all: &Properties) -> Result<Fields, String> {
    let json = all
        .get(SCHEMA)
        .cloned()
        .unwrap_or_else(|| numbered(all, &format!("{SCHEMA}.part.")).concat());
    let sparks = (!json.is_empty()).then(|| spark_schema::to_arrow(&spark_schema::parse(&json)?));
    let stored =
        table.sd.iter().flat_map(|storage| &storage.cols).chain(&table.partition_keys).flatten();
    let hives = stored.map(|FieldSchema { name, r#type, comment }| {
        let (name, kind) =
            (name.as_deref().unwrap_or_default(), r#type.as_deref().unwrap_or_default());
        let field = from_hive(name, kind)
            .ok_or_else(|| format!("the type {kind} of the column '{name}' is not supported"))?;
        Ok(with_comment(field, comment.as_deref()))
    });
    let hives: Result<Fields, String> = hives.collect();
    let names = |fields: &Fields| {
        Vec::from_iter(
            fields.iter().map(|own| (own.name().to_lowercase(), hive_name(own).to_lowercase())),
        )
    };
    match (sparks, hives) {
        // Hive has changed the table since Spark wrote its schema.
        (Some(Ok(sparks)), Ok(hives))
            if !all.contains_key(PROVIDER)
                && !is_view(table)
                && names(&sparks) != names(&hives) =>
        {
            Ok(hives)
        }
        (Some(sparks), _) => sparks,
        (None, hives) => hives,
    }
}

fn is_view(table: &Table) -> bool {
    table.table_type.as_deref() == Some(VIEW)
}

pub(super) fn entry_of(table: &Table) -> Entry {
    let mut all = properties(&table.parameters);
    let (columns, comment) = (columns_of(table, &all), all.remove("comment"));
    if is_view(table) {
        let namespace = numbered(&all, "view.catalogAndNamespace.part.").pop();
        let query = table.view_expanded_text.as_deref().or(table.view_original_text.as_deref());
        return Entry::View(ViewEntry {
            query: query.unwrap_or_default().into(),
            database: namespace
                .or(all.remove("view.default.database"))
                .or(table.db_name.clone().map(Into::into))
                .unwrap_or_default(),
            is_spark: !all.contains_key(DIALECT),
            columns: columns.unwrap_or_default(),
            query_columns: numbered(&all, "view.query.out.col."),
            comment,
        });
    }
    let storage = table.sd.clone().unwrap_or_default();
    let serde = storage.serde_info.unwrap_or_default();
    let mut options = Properties::from_iter(
        properties(&serde.parameters).into_iter().map(|(key, value)| (key.to_lowercase(), value)),
    );
    let says = |key: &str, wanted: &str| {
        all.get(key).is_some_and(|value| value.eq_ignore_ascii_case(wanted))
    };
    let provider = all.get(PROVIDER).map(|name| name.to_lowercase()).filter(|name| name != "hive");
    let path = options.remove("path").filter(|_| provider.is_some());
    let mut entry = TableEntry {
        location: from_hadoop(path.as_deref().or(storage.location.as_deref()).unwrap_or_default()),
        is_managed: table.table_type.as_deref() == Some("MANAGED_TABLE")
            && !says("EXTERNAL", "true"),
        is_hive_table: provider.is_none(),
        unreadable: columns.as_ref().err().cloned(),
        columns: columns.unwrap_or_default(),
        comment,
        ..TableEntry::default()
    };
    let mut keys = numbered(&all, &format!("{SCHEMA}.partCol."));
    if keys.is_empty() {
        keys.extend(
            table
                .partition_keys
                .iter()
                .flatten()
                .filter_map(|key| Some(key.name.as_ref()?.to_string())),
        );
    }
    entry.partitioned_by = keys.iter().map(|key| PartitionKey::of(key)).collect();
    entry.has_registry =
        !keys.is_empty() && (provider.is_none() || says(PARTITION_PROVIDER, "catalog"));
    let classes =
        [serde.serialization_lib, storage.input_format].map(|own| own.unwrap_or_default());
    let known = FORMATS
        .iter()
        .find(|[_, serde, input, _]| classes[0].ends_with(serde) && classes[1].ends_with(input));
    entry.format = match (provider, known) {
        _ if says("table_type", "iceberg") => {
            (entry.location, entry.unreadable) =
                (from_hadoop(all.get("metadata_location").map_or("", String::as_str)), None);
            "iceberg".into()
        }
        (Some(provider), _) => provider,
        (None, Some([format, ..])) => (*format).into(),
        (None, None)
            if classes[0].ends_with(".JsonSerDe")
                && options.keys().all(|key| key == "serialization.format") =>
        {
            "json".into()
        }
        (None, None) => {
            all.get("storage_handler").cloned().unwrap_or_else(|| classes[0].to_string())
        }
    };
    if entry.format == "textfile" {
        let of_table = [
            "skip.header.line.count",
            "skip.footer.line.count",
            "serialization.null.format",
            "serialization.encoding",
        ];
        options.extend(
            of_table.iter().filter_map(|key| Some((key.to_string(), all.get(*key)?.clone()))),
        );
    } else if entry.is_hive_table {
        options.clear();
    }
    options.remove("serialization.format");
    if entry.format == "csv" {
        options.entry("escape".into()).or_insert_with(|| "\\".into());
    }
    if says("transactional", "true") {
        entry.unreadable = Some("Hive ACID tables are not supported".into());
    }
    if storage.num_buckets.is_some_and(|count| count > 0)
        || all.contains_key(&format!("{SCHEMA}.numBuckets"))
    {
        entry.unwritable = Some("a table with buckets".into());
    }
    let is_internal = |key: &str| {
        ["spark.sql.", "last_modified_"].iter().any(|start| key.starts_with(start))
            || [
                "EXTERNAL",
                "transient_lastDdlTime",
                "numFiles",
                "numRows",
                "totalSize",
                "rawDataSize",
                "COLUMN_STATS_ACCURATE",
            ]
            .contains(&key)
    };
    all.retain(|key, _| !is_internal(key));
    Entry::Table(TableEntry { options, properties: all, ..entry })
}

fn hive_column(field: &Field) -> FieldSchema {
    let comment = field.metadata().get(COMMENT).map(|own| text(own));
    FieldSchema {
        name: Some(field.name().to_lowercase().into()),
        r#type: Some(hive_name(field).into()),
        comment,
    }
}

fn record_schema(all: &mut Properties, columns: &Fields) {
    let json = Vec::from_iter(spark_schema::to_json(spark_schema::from_arrow(columns)).chars());
    let parts = json.chunks(LONGEST_PARAMETER).map(String::from_iter).collect();
    number(all, (&format!("{SCHEMA}.numParts"), &format!("{SCHEMA}.part.")), parts);
}

pub(super) fn table_of(name: &TableName, entry: &Entry) -> Result<Table> {
    let mut table = Table {
        db_name: Some(text(&name.database)),
        table_name: Some(text(&name.table)),
        owner: std::env::var("HADOOP_USER_NAME")
            .or_else(|_| std::env::var("USER"))
            .ok()
            .map(Into::into),
        partition_keys: Some(Vec::new()),
        ..Table::default()
    };
    let mut storage = StorageDescriptor {
        num_buckets: Some(-1),
        serde_info: Some(SerDeInfo::default()),
        ..Default::default()
    };
    let (mut all, comment) = match entry {
        Entry::View(view) => {
            let mut all = Properties::new();
            record_schema(&mut all, &view.columns);
            let namespace = vec!["spark_catalog".into(), view.database.clone()];
            number(
                &mut all,
                ("view.catalogAndNamespace.numParts", "view.catalogAndNamespace.part."),
                namespace,
            );
            number(
                &mut all,
                ("view.query.out.numCols", "view.query.out.col."),
                view.query_columns.clone(),
            );
            all.extend((!view.is_spark).then(|| (DIALECT.into(), "pelton".into())));
            storage.cols = Some(view.columns.iter().map(|own| hive_column(own)).collect());
            (table.view_original_text, table.view_expanded_text) =
                (Some(text(&view.query)), Some(text(&view.query)));
            table.table_type = Some(VIEW.into());
            (all, &view.comment)
        }
        Entry::Table(own) => (describe_table(own, &mut table, &mut storage)?, &own.comment),
    };
    all.extend(comment.clone().map(|comment| ("comment".into(), comment)));
    Ok(Table { sd: Some(storage), parameters: Some(parameters(&all)), ..table })
}

/// Gives the table's parameters.
fn describe_table(
    own: &TableEntry,
    table: &mut Table,
    storage: &mut StorageDescriptor,
) -> Result<Properties> {
    if own.format == "iceberg" {
        return Err(Error::unsupported("changing an Iceberg table in a Hive metastore"));
    }
    let (mut all, mut options) = (own.properties.clone(), own.options.clone());
    record_schema(&mut all, &own.columns);
    let keys = Vec::from_iter(own.partitioned_by.iter().map(|key| key.column.clone()));
    let (stored, of_keys) = own.columns.split_at(own.columns.len().saturating_sub(keys.len()));
    table.partition_keys = Some(of_keys.iter().map(|own| hive_column(own)).collect());
    if !keys.is_empty() {
        number(&mut all, (&format!("{SCHEMA}.numPartCols"), &format!("{SCHEMA}.partCol.")), keys);
    }
    if !own.is_hive_table {
        all.insert(PROVIDER.into(), own.format.clone());
        all.extend((!of_keys.is_empty()).then(|| (PARTITION_PROVIDER.into(), "catalog".into())));
        options.insert("path".into(), to_hadoop(&own.location).into());
    }
    all.extend((!own.is_managed).then(|| ("EXTERNAL".into(), "TRUE".into())));
    table.table_type = Some(if own.is_managed { "MANAGED_TABLE" } else { "EXTERNAL_TABLE" }.into());
    let known = FORMATS.iter().find(|[format, ..]| *format == own.format);
    if known.is_none() && own.is_hive_table {
        return Err(Error::unsupported(format!(
            "STORED AS {} in a Hive metastore, as opposed to USING,",
            own.format
        )));
    }
    let stand_in = FieldSchema {
        name: Some("col".into()),
        r#type: Some("array<string>".into()),
        comment: None,
    };
    storage.cols =
        Some(known.map_or_else(
            || vec![stand_in],
            |_| stored.iter().map(|own| hive_column(own)).collect(),
        ));
    let [_, serde, input, output] =
        known.unwrap_or(&FORMATS[4]).map(|class| Some(format!("org.apache.hadoop.{class}").into()));
    options.entry("serialization.format".into()).or_insert_with(|| "1".into());
    storage.serde_info = Some(SerDeInfo {
        name: None,
        serialization_lib: serde,
        parameters: Some(parameters(&options)),
    });
    (storage.location, storage.input_format, storage.output_format) =
        (Some(to_hadoop(&own.location)), input, output);
    Ok(all)
}

/// Changes in a stored table only what differs between two that Pelton has described, so that
/// whatever Pelton does not know stays.
pub(super) fn with_changes(mut stored: Table, before: &Table, after: Table) -> Table {
    fn follow(
        stored: &mut Option<Parameters>,
        before: &Option<Parameters>,
        after: Option<Parameters>,
    ) {
        let (stored, before, after) = (
            stored.get_or_insert_default(),
            before.clone().unwrap_or_default(),
            after.unwrap_or_default(),
        );
        let is_new = |(key, value): (&FastStr, &FastStr)| before.get(key) != Some(value);
        let has_new_schema = after.iter().any(|pair| pair.0.starts_with(SCHEMA) && is_new(pair));
        let is_rewritten = |key: &FastStr| {
            has_new_schema
                && (key == SCHEMA
                    || key.contains(".schema.part.")
                    || key.ends_with(".schema.numParts"))
        };
        stored.retain(|key, _| {
            !is_rewritten(key) && (after.contains_key(key) || !before.contains_key(key))
        });
        stored.extend(
            after
                .iter()
                .filter(|pair| is_new(*pair) || is_rewritten(pair.0))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
    }
    follow(&mut stored.parameters, &before.parameters, after.parameters);
    (stored.view_original_text, stored.view_expanded_text) =
        (after.view_original_text, after.view_expanded_text);
    if let (Some(own), Some(before), Some(after)) = (&mut stored.sd, &before.sd, after.sd) {
        if before.cols != after.cols {
            own.cols = after.cols;
        }
        if before.location != after.location {
            own.location = after.location;
        }
        if let (Some(own), Some(before), Some(after)) =
            (&mut own.serde_info, &before.serde_info, after.serde_info)
        {
            follow(&mut own.parameters, &before.parameters, after.parameters);
        }
    }
    stored
}

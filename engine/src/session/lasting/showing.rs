//! The `SHOW` statements of databases and lasting tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Field;
use arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use pelton_base::columns::COMMENT;
use pelton_base::error::Plain;
use pelton_base::options::is_spark_dialect;
use pelton_base::secrets::redact;
use pelton_base::{Error, Result};
use pelton_io::FileTable;
use pelton_io::logged::{LoggedTable, Transform};
use pelton_sql::statements::Sql;
use pelton_sql::statements::commands::{Name, PartitionClause};
use pelton_tables::catalog::{Entry, PartitionKey, TableEntry};
use pelton_tables::{has_log, sql_name};
use percent_encoding::percent_decode_str;

use super::{SESSION_SCHEMA, lasting_name, log_at_path, no_database, no_table, position_of};
use crate::session::{DataFrame, Job};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Spark's patterns have `*` for any text, and `|` between choices. Letter case does not count.
fn pattern_test(column: &str, pattern: Option<String>) -> Sql {
    let Some(pattern) = pattern else { return Sql::fill("true", &[]) };
    let pattern = pattern.replace('\\', r"\\").replace('_', r"\_").replace('%', r"\%");
    let choices = pattern.split('|').map(|choice| {
        Sql::fill(
            "lower(?) LIKE ?",
            &[&Sql::name(column), &Sql::text(&choice.trim().to_lowercase().replace('*', "%"))],
        )
    });
    Sql::fill(
        "(?)",
        &[&choices.reduce(|all, next| Sql::fill("? OR ?", &[&all, &next])).unwrap_or_default()],
    )
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub(super) fn spell(value: &ScalarValue) -> Result<String> {
    match value.is_null() {
        true => Ok(NULL_PARTITION.into()),
        false => array_value_to_string(&value.to_array().plain()?, 0).map_err(Into::into).plain(),
    }
}

impl Job {
    pub(super) fn list_of(
        &self,
        column: &str,
        values: impl IntoIterator<Item = String>,
    ) -> Result<DataFrame> {
        self.frame_of_batch(RecordBatch::try_from_iter([(column, texts(values))]), true)
    }

    pub(super) async fn show_databases(&self, pattern: Option<String>) -> Result<DataFrame> {
        let own =
            self.state.catalog_list().catalog(&self.state.config_options().catalog.default_catalog);
        let own = own
            .into_iter()
            .flat_map(|own| own.schema_names())
            .filter(|name| name != SESSION_SCHEMA);
        let own = Vec::from_iter(own);
        let all = self.list_of(
            "namespace",
            BTreeSet::from_iter(self.catalog()?.databases().await?.into_iter().chain(own)),
        )?;
        let query = Sql::fill(
            "SELECT * FROM names WHERE ? ORDER BY 1",
            &[&pattern_test("namespace", pattern)],
        );
        self.query(self.plan_part(query, vec![("names", all.view())]).await?)
    }

    /// Gives the query that lists them.
    pub(super) async fn show_tables(
        &mut self,
        database: Option<String>,
        pattern: Option<String>,
        only_views: bool,
    ) -> Result<Sql> {
        let current = self.state.config_options().catalog.default_schema.clone();
        let named = database.clone().unwrap_or(current);
        let name = lasting_name(
            &datafusion::common::TableReference::partial(named.as_str(), ""),
            &self.state,
        )
        .ok_or_else(|| no_database(&named))?;
        let is_lasting = self.has_database(&named).await?;
        if !is_lasting
            && self
                .state
                .schema_for_ref(datafusion::common::TableReference::partial(named.as_str(), ""))
                .is_err()
        {
            return Err(no_database(&named));
        }
        self.state = self.with_lasting_tables(Some(&name.database), None).await?;
        let schemas = match database {
            Some(_) => Sql::fill("table_schema = ?", &[&Sql::text(&named)]),
            None if is_lasting => Sql::fill(
                "table_schema IN (?, ?)",
                &[&Sql::text(&named), &Sql::text(SESSION_SCHEMA)],
            ),
            None if only_views => Sql::fill("table_schema <> 'information_schema'", &[]),
            None => Sql::fill("true", &[]),
        };
        let kinds = Sql::fill(if only_views { "table_type = 'VIEW'" } else { "true" }, &[]);
        let template = "SELECT * FROM information_schema.tables WHERE ? AND ? AND ? ORDER BY table_schema = 'information_schema', 2, 3";
        Ok(Sql::fill(template, &[&schemas, &kinds, &pattern_test("table_name", pattern)]))
    }

    /// Each as its folders' names and values.
    pub(super) async fn partitions_of(
        &self,
        name: &Name,
        wanted: PartitionClause,
    ) -> Result<Vec<Vec<(String, String)>>> {
        let table = self.table(name).await?;
        let (fixed, schema) = (self.fixed_keys(name, &table, &wanted).await?, table.schema());
        let pairs = |folder: &str| {
            let pairs = folder.split('/').filter_map(|part| part.split_once('='));
            Vec::from_iter(pairs.map(|(key, value)| {
                (key.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned())
            }))
        };
        let registered = self.registry_of(name).await?;
        let all = match (table.downcast_ref::<FileTable>(), table.downcast_ref::<LoggedTable>()) {
            _ if let Some((registry, keys, _)) = registered => Vec::from_iter(
                registry
                    .list()
                    .await?
                    .into_iter()
                    .map(|own| keys.iter().cloned().zip(own.values).collect()),
            ),
            (Some(files), _) if files.is_key(schema.fields().len() - 1) => {
                files.partitions().iter().map(|folder| pairs(folder)).collect()
            }
            (_, Some(logged)) if !logged.contents().partitioning.is_empty() => {
                let spelled = |own: Vec<(String, ScalarValue)>| {
                    own.into_iter().map(|(key, value)| Ok((key, spell(&value)?))).collect()
                };
                logged.partitions().into_iter().map(spelled).collect::<Result<_>>()?
            }
            _ => {
                return Err(Error::sql(format!(
                    "the table '{}' is not partitioned",
                    name.reference
                )));
            }
        };
        let has = |own: &[(String, String)], (column, value): &(usize, ScalarValue)| {
            own.iter().any(|(key, text)| {
                let parsed = ScalarValue::try_from_string(text.clone(), &value.data_type());
                position_of(key, schema.fields()) == Some(*column)
                    && if text == NULL_PARTITION {
                        value.is_null()
                    } else {
                        parsed.is_ok_and(|own| own == *value)
                    }
            })
        };
        Ok(all
            .into_iter()
            .filter(|own| !own.is_empty() && fixed.iter().all(|key| has(own, key)))
            .sorted()
            .collect())
    }

    pub(super) async fn show_partitions(
        &self,
        name: &Name,
        wanted: PartitionClause,
    ) -> Result<DataFrame> {
        let folder = |own: Vec<(String, String)>| {
            let (keys, values): (Vec<_>, _) = own.into_iter().unzip();
            pelton_io::Partition { values, location: String::new() }
                .folder(&keys)
                .trim_end_matches('/')
                .to_owned()
        };
        self.list_of("partition", self.partitions_of(name, wanted).await?.into_iter().map(folder))
    }

    /// A table with a log has its columns, partitioning and properties there.
    async fn definition_of(&self, name: &Name) -> Result<Entry> {
        let mut table = match log_at_path(&name.reference) {
            Some((format, path)) => {
                TableEntry { format: format.into(), location: path.into(), ..TableEntry::default() }
            }
            None => match self
                .lasting()
                .entry(&name.reference, &self.state)
                .await?
                .ok_or_else(|| no_table(&name.reference))?
                .1
            {
                Entry::Table(table) if has_log(&table.format) => table,
                other => return Ok(other),
            },
        };
        if let Some(contents) = self.table(name).await?.downcast_ref().map(LoggedTable::contents) {
            let keys =
                contents.partitioning.iter().filter(|key| key.transform != Transform::Void).map(
                    |key| PartitionKey {
                        column: contents.columns[key.column].name().clone(),
                        transform: (key.transform != Transform::Identity)
                            .then(|| key.transform.to_string()),
                    },
                );
            (table.columns, table.partitioned_by) = (contents.columns.clone(), keys.collect());
            table.properties.clone_from(&contents.properties);
            table.properties.remove("delta.columnMapping.maxColumnId");
        }
        Ok(Entry::Table(table))
    }

    pub(super) async fn show_properties(&self, name: &Name) -> Result<DataFrame> {
        let all = if let Entry::Table(table) = self.definition_of(name).await? {
            table.properties
        } else {
            BTreeMap::new()
        };
        self.frame_of_batch(
            RecordBatch::try_from_iter([
                ("key", texts(all.keys())),
                ("value", texts(all.values())),
            ]),
            true,
        )
    }

    pub(super) async fn show_create(&self, name: &Name) -> Result<DataFrame> {
        let (spelling, defaults) = (
            Spelling(is_spark_dialect(self.state.config_options())),
            &self.state.config_options().catalog,
        );
        let mut own =
            lasting_name(&name.reference, &self.state).ok_or_else(|| no_table(&name.reference))?;
        if log_at_path(&name.reference).is_some() {
            own.table = name.reference.table().into();
        }
        let title = format!("{}.{}", spelling.name(&own.database), spelling.name(&own.table));
        let definition = match self.definition_of(name).await? {
            Entry::Table(table) => spelling.table(&title, &table),
            Entry::View(view) => {
                let columns =
                    view.columns.iter().map(|column| spelling.name(column.name())).join(", ");
                let comment = view
                    .comment
                    .map(|text| format!("\nCOMMENT {}", spelling.text(&text)))
                    .unwrap_or_default();
                format!("CREATE VIEW {title} ({columns}){comment}\nAS {}", view.query)
            }
        };
        let row = [
            ("table_catalog", &*defaults.default_catalog),
            ("table_schema", &own.database),
            ("table_name", &own.table),
            ("definition", &redact(&definition)),
        ];
        self.frame_of_batch(
            RecordBatch::try_from_iter(row.map(|(name, value)| (name, texts([value])))),
            true,
        )
    }
}

/// Writes SQL in Spark's dialect, or else in Pelton's.
struct Spelling(bool);

impl Spelling {
    fn name(&self, name: &str) -> String {
        let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
            && name
                .chars()
                .all(|sign| sign.is_ascii_lowercase() || sign.is_ascii_digit() || sign == '_');
        let quote = if self.0 { "`" } else { "\"" };
        if is_plain {
            name.into()
        } else {
            format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
        }
    }

    fn text(&self, text: &str) -> String {
        format!(
            "'{}'",
            if self.0 {
                text.replace('\\', "\\\\").replace('\'', "\\'")
            } else {
                text.replace('\'', "''")
            }
        )
    }

    fn column(&self, column: &Field) -> String {
        let comment =
            column.metadata().get(COMMENT).map(|text| format!(" COMMENT {}", self.text(text)));
        let rule = if column.is_nullable() { "" } else { " NOT NULL" };
        format!(
            "{} {}{rule}{}",
            self.name(column.name()),
            sql_name(column, &|name| self.name(name)),
            comment.unwrap_or_default()
        )
    }

    fn table(&self, title: &str, table: &TableEntry) -> String {
        let pairs = |all: &BTreeMap<String, String>| {
            all.iter()
                .map(|(key, value)| format!("{} = {}", self.text(key), self.text(value)))
                .join(", ")
        };
        let key = |key: &PartitionKey| match key
            .transform
            .as_deref()
            .map(|own| own.trim_end_matches(')').split_once('(').unwrap_or((own, "")))
        {
            None => self.name(&key.column),
            Some((unit, "")) => format!("{unit}({})", self.name(&key.column)),
            Some((word, size)) => format!("{word}({size}, {})", self.name(&key.column)),
        };
        let columns =
            table.columns.iter().map(|column| format!("  {}", self.column(column))).join(",\n");
        let mut lines = vec![format!("CREATE TABLE {title} (\n{columns})")];
        lines.push(format!(
            "{} {}",
            if table.is_hive_table { "STORED AS" } else { "USING" },
            table.format
        ));
        lines.extend(
            (!table.options.is_empty()).then(|| format!("OPTIONS ({})", pairs(&table.options))),
        );
        lines.extend((!table.partitioned_by.is_empty()).then(|| {
            format!("PARTITIONED BY ({})", table.partitioned_by.iter().map(key).join(", "))
        }));
        lines.extend(table.comment.as_ref().map(|text| format!("COMMENT {}", self.text(text))));
        lines.extend(
            (!table.is_managed).then(|| format!("LOCATION {}", self.text(&table.location))),
        );
        lines.extend(
            (!table.properties.is_empty())
                .then(|| format!("TBLPROPERTIES ({})", pairs(&table.properties))),
        );
        lines.join("\n")
    }
}

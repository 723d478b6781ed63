//! `COPY … TO`, as it was asked for. Pelton, not DataFusion, decides what its clauses mean.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::GetExt;
use datafusion::common::file_options::file_type::FileType;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::Value;
use pelton_base::options::Bytes;
use pelton_base::{Error, Result};

use super::formats::{Kind, extensions};
use super::options::{Options, WriteSettings};
use super::plan::{Write, check_output, executed, unwritable};
use super::task::Column;
use crate::Access;
use crate::commit::{Target, WriteMode};
use crate::stores::resolve;

#[derive(Clone, Debug, Default)]
pub struct CopyRequest {
    pub path: String,
    pub format: Option<String>,
    /// As in SQL, so perhaps in quotes.
    pub partition_by: Vec<String>,
    pub mode: WriteMode,
    pub options: Options,
}

impl CopyRequest {
    /// Takes the clauses out of a `COPY`, so that only its query is left to be planned.
    pub fn detach(statement: &mut Statement) -> Result<Option<Self>> {
        let copy = match statement {
            Statement::Explain(explain) => return Self::detach(&mut explain.statement),
            Statement::CopyTo(copy) => copy,
            _ => return Ok(None),
        };
        let mut options = Options::default();
        for (key, value) in std::mem::take(&mut copy.options) {
            match value {
                Value::Number(..) | Value::Boolean(_) => options.set(&key, &value.to_string()),
                other => {
                    let refusal = || Error::sql(format!("the option '{key}' takes text in quotes"));
                    options.set(&key, &other.into_string().ok_or_else(refusal)?);
                }
            }
        }
        Ok(Some(Self {
            path: copy.target.clone(),
            format: copy.stored_as.replace("PARQUET".into()),
            partition_by: std::mem::take(&mut copy.partitioned_by),
            mode: WriteMode::default(),
            options,
        }))
    }

    /// Puts the clauses back, into the statement's plan.
    pub fn attach(self, plan: &mut LogicalPlan) {
        if let LogicalPlan::Copy(copy) = executed(plan) {
            copy.file_type = Arc::new(self);
        }
    }

    pub fn plan(self, rows: LogicalPlan) -> LogicalPlan {
        let path = self.path.clone();
        LogicalPlan::Copy(CopyTo::new(
            Arc::new(rows),
            path,
            Vec::new(),
            Arc::new(self),
            HashMap::new(),
        ))
    }

    pub fn is_to_delta(&self) -> bool {
        self.format.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("delta"))
    }

    /// For a write that its own planner resolves: the mode, and the positions of the keys.
    pub fn mode_and_keys(&self, rows: &Schema, what: &str) -> Result<(WriteMode, Vec<usize>)> {
        let mut options = self.options.clone();
        let mode = options.parse("mode", MODES, parse_mode)?.unwrap_or(self.mode);
        options.refuse_rest(what)?;
        Ok((
            mode,
            self.partition_by.iter().map(|key| find_column(key, rows)).collect::<Result<_>>()?,
        ))
    }

    pub(super) async fn resolve(&self, rows: &Schema, state: &SessionState) -> Result<Write> {
        let (path, mut options) = (&self.path, self.options.clone());
        let refusal = |cause: &str| Error::sql(format!("cannot write to '{path}': {cause}"));
        let place = resolve(path, state.runtime_env())?;
        Access::check(state, path, Some(&place))?;
        check_output(path, &place)?;
        let keys = self.partition_by.iter().map(|key| find_column(key, rows));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let mode = options.parse("mode", MODES, parse_mode)?.unwrap_or(self.mode);
        let size = options.parse("file_size", "a size such as 128M", |text| text.parse().ok())?;
        let (extension, suffix) = extensions(place.path.filename().unwrap_or_default());
        let needs_folder = path.ends_with('/') || !keys.is_empty() || size.is_some();
        let is_single = match options.flag("single_file")? {
            Some(true) if needs_folder => {
                return Err(refusal(
                    "a single file has no partitions, no 'file_size' and no '/' at its end",
                ));
            }
            Some(is_single) => is_single,
            None if needs_folder || extension.or(suffix).is_none() => false,
            None => !Target::is_folder(&place).await.map_err(unwritable(path))?,
        };
        let kind = match (&self.format, extension.and_then(Kind::named)) {
            (Some(name), _) => Kind::named(name).ok_or_else(|| unknown_format(name))?,
            (None, Some(kind)) => kind,
            (None, None) if !is_single && !matches!(extension, Some("orc" | "avro")) => {
                Kind::Parquet
            }
            (None, None) => {
                return Err(refusal(&format!(
                    "its name says none of {FORMATS}. Give one with STORED AS"
                )));
            }
        };
        match mode {
            WriteMode::OverwritePartitions if keys.is_empty() => {
                return Err(refusal("the mode 'overwrite_partitions' needs PARTITIONED BY"));
            }
            WriteMode::Append if is_single => {
                return Err(refusal("only a folder can be appended to. End its name with '/'"));
            }
            _ => {}
        }
        let Bytes(size) = size.unwrap_or(WriteSettings::of(state.config_options()).file_size);
        Ok(Write {
            name: path.clone(),
            suffix: suffix.map(Into::into),
            place,
            kind,
            is_single_task: options.flag("single_task")?.unwrap_or(false),
            options,
            mode,
            columns: rows.fields().iter().map(|field| Column::of(field)).collect(),
            keys,
            file_size: (!is_single).then_some(size),
            statement: "COPY",
            selection: Vec::new(),
            table: None,
        })
    }
}

const FORMATS: &str = "PARQUET, CSV, TSV, JSON, ARROW and TEXT";
const MODES: &str = "error, overwrite, overwrite_partitions, append or ignore";

pub(super) fn unknown_format(name: &str) -> Error {
    Error::sql(format!("writing {} is not supported, only {FORMATS}", name.to_uppercase()))
}

fn parse_mode(text: &str) -> Option<WriteMode> {
    Some(match text.to_lowercase().as_str() {
        "error" | "errorifexists" => WriteMode::Error,
        "overwrite" => WriteMode::Overwrite,
        "overwrite_partitions" => WriteMode::OverwritePartitions,
        "append" => WriteMode::Append,
        "ignore" => WriteMode::Ignore,
        _ => return None,
    })
}

/// A name without quotes matches in any letter case, unless that is ambiguous.
fn find_column(name: &str, schema: &Schema) -> Result<usize> {
    let unquoted = ['"', '`'].into_iter().find_map(|quote| {
        let inner = name.strip_prefix(quote)?.strip_suffix(quote)?;
        Some(inner.replace(&format!("{quote}{quote}"), &quote.to_string()))
    });
    let names = || schema.fields().iter().map(|field| field.name()).enumerate();
    let exact = names().find(|(_, other)| *other == unquoted.as_deref().unwrap_or(name));
    let similar: Vec<_> =
        names().filter(|(_, other)| other.to_lowercase() == name.to_lowercase()).collect();
    match (exact, similar.as_slice()) {
        (Some((index, _)), _) | (None, &[(index, _)]) => Ok(index),
        (None, []) => Err(Error::sql(format!("PARTITIONED BY names '{name}', which is no column"))),
        (None, _) => {
            Err(Error::sql(format!("PARTITIONED BY names '{name}', which several columns match")))
        }
    }
}

/// This is how the request travels in DataFusion's plan.
impl FileType for CopyRequest {
    fn as_any(&self) -> &dyn Any {
        self
    }
}

impl GetExt for CopyRequest {
    fn get_ext(&self) -> String {
        self.format.as_deref().unwrap_or_default().to_lowercase()
    }
}

impl fmt::Display for CopyRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.get_ext())
    }
}

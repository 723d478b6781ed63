//! Refuses a `COPY` that would mix with older files, or ignore part of what it was told.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::DataFusionError;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast, lit, when};
use walkdir::WalkDir;

use super::listing::local_path;
use super::partitions::NULL;
use crate::error::Plain;
use crate::{Error, Result};

/// DataFusion refuses to write Hive's name for a null, so its folders have this one until the end.
const NULL_STAND_IN: &str = "\0null";
const NULL_STAND_IN_ESCAPED: &str = "=%00null";

/// Checks the `COPY` that running this plan would carry out, if there is one.
pub(crate) fn prepare_output(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    match &mut plan {
        LogicalPlan::Analyze(analyze) => {
            analyze.input = Arc::new(prepare_output(analyze.input.as_ref().clone())?);
        }
        LogicalPlan::Copy(copy) => {
            check_copy(copy)?;
            name_null_partitions(copy).plain()?;
        }
        _ => {}
    }
    Ok(plan)
}

/// Completes the output of a plan that has run.
pub(crate) fn finish_output(plan: &LogicalPlan) -> Result<()> {
    let copy = match plan {
        LogicalPlan::Analyze(analyze) => return finish_output(&analyze.input),
        LogicalPlan::Copy(copy) if !copy.partition_by.is_empty() => copy,
        _ => return Ok(()),
    };
    let failed = |cause: std::io::Error| {
        Error::input(format!("cannot write to '{}': {cause}", copy.output_url))
    };
    let root = local_path(&copy.output_url)?;
    if !root.exists() {
        return Ok(());
    }
    for entry in WalkDir::new(root).min_depth(1).contents_first(true) {
        let entry = entry.map_err(|cause| failed(cause.into()))?;
        if let Some(key) = entry.file_name().to_string_lossy().strip_suffix(NULL_STAND_IN_ESCAPED) {
            let folder = entry.path().with_file_name(format!("{key}={NULL}"));
            std::fs::rename(entry.path(), folder).map_err(failed)?;
        }
    }
    Ok(())
}

/// DataFusion would file a null under whatever value lies beneath it in memory.
fn name_null_partitions(copy: &mut CopyTo) -> Result<(), DataFusionError> {
    let schema = copy.input.schema();
    let is_nullable_key =
        |field: &Field| field.is_nullable() && copy.partition_by.contains(field.name());
    if !schema.fields().iter().any(|field| is_nullable_key(field)) {
        return Ok(());
    }
    let columns = schema.iter().map(|(relation, field)| {
        let column = Expr::from((relation, field));
        if !is_nullable_key(field) {
            return Ok(column);
        }
        let folder = when(column.clone().is_null(), lit(NULL_STAND_IN))
            .otherwise(cast(column, DataType::Utf8))?;
        Ok(folder.alias(field.name()))
    });
    let columns = columns.collect::<Result<_, DataFusionError>>()?;
    let projection = Projection::try_new(columns, Arc::clone(&copy.input))?;
    copy.input = Arc::new(LogicalPlan::Projection(projection));
    Ok(())
}

fn check_copy(copy: &CopyTo) -> Result<()> {
    for key in copy.options.keys() {
        // The writers refuse the other `format.` keys that they do not know. Arrow's knows none.
        let known = key.starts_with("format.")
            && key != "format.mode"
            && copy.file_type.get_ext() != "arrow";
        if !known {
            let name = key.trim_start_matches("format.");
            return Err(Error::unsupported(format!("the option '{name}' of COPY")));
        }
    }
    let target = &copy.output_url;
    let path = local_path(target)?;
    if target.contains(['*', '?', '[']) {
        return Err(Error::sql(format!("cannot write to '{target}': it is a pattern")));
    }
    let occupied = match path.read_dir() {
        Ok(mut entries) => entries.next().is_some(),
        Err(_) => path.symlink_metadata().is_ok(),
    };
    if occupied {
        return Err(Error::input(format!(
            "cannot write to '{target}': it already exists. Remove it, or choose another path"
        )));
    }
    Ok(())
}

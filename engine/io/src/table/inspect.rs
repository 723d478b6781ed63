//! Decides which of a table's files are looked into, and which columns come from their folders.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::DFSchema;
use datafusion::datasource::listing::helpers::filter_partitioned_file;
use datafusion::logical_expr::Expr;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use super::extent::{Extent, Files, files_in_head, likeliest};
use super::snapshot::{file_column, with_keys};
use crate::contents::{Contents, Inspection};
use crate::file::File;
use crate::text::Depth;
use crate::{names, partitions};

/// How many files are tried for their columns, if the likeliest cannot be read.
const GLANCED_FILES: usize = 4;

/// The declared columns that come from the folders' names, if there are declared ones.
type DeclaredKeys = Option<Vec<FieldRef>>;

pub(super) async fn inspect(inspection: Inspection<'_>) -> Result<(Contents, DeclaredKeys)> {
    match &inspection.declaration.schema {
        None => Ok((inspection.run(None).await?, None)),
        Some(schema) => inspect_declared(&inspection, schema)
            .await
            .map(|(contents, keys)| (contents, Some(keys))),
    }
}

/// Surveys some text, and says how much that was. Gives `None` if only all files can tell the columns.
pub(super) async fn inspect_part(
    all: Inspection<'_>,
    extent: &Extent,
) -> Result<Option<(Contents, DeclaredKeys, Extent)>> {
    let (declared, mut depth) = (all.declaration, extent.depth);
    let (mut files, statement) = match &extent.files {
        Files::All => (all.files.to_vec(), ""),
        Files::Passing(filters) => (passing(&all, filters)?, ""),
        Files::Few(statement) => (Vec::new(), statement.as_ref()),
    };
    let is_glance =
        files.is_empty() && (declared.schema.is_none() || declared.partition_columns.is_empty());
    if is_glance {
        (files, depth) = (Vec::from_iter(likeliest(all.files, statement)), Depth::FirstRows(0));
    }
    let mut found = inspect_first(Inspection { files: &files, depth, ..all }).await;
    if is_glance {
        // The statement may not read that file.
        let mut others = all.files.chunks(1).take(GLANCED_FILES);
        while found.is_err() {
            let Some(files) = others.next() else { return Ok(None) };
            found = inspect_first(Inspection { files, depth, ..all }).await;
        }
    }
    let (contents, keys, count) = found?;
    let is_whole = count == all.files.len() && !contents.is_cut_short;
    let is_telling =
        is_whole || (contents.stored_keys.is_empty() && !contents.schema.fields().is_empty());
    Ok(is_telling.then(|| (contents, keys, if is_whole { Extent::WHOLE } else { extent.clone() })))
}

/// Takes no more files than its depth needs, and says how many those were.
async fn inspect_first(all: Inspection<'_>) -> Result<(Contents, DeclaredKeys, usize)> {
    let Depth::FirstRows(wanted) = all.depth else {
        return inspect(all).await.map(|(contents, keys)| (contents, keys, all.files.len()));
    };
    let mut count = files_in_head(all.files);
    loop {
        let (contents, keys) =
            inspect(Inspection { files: &all.files[..count], older: None, ..all }).await?;
        let rows: usize =
            contents.parts.iter().filter_map(|part| part.statistics.num_rows.get_value()).sum();
        if rows >= wanted || count == all.files.len() {
            return Ok((contents, keys, count));
        }
        count = all.files.len().min(2 * count);
    }
}

fn passing<'a>(all: &Inspection<'a>, alternatives: &[Vec<Expr>]) -> Result<Vec<&'a File>> {
    let keys = Vec::from_iter(all.keys.iter().map(String::as_str));
    let mut columns: Vec<FieldRef> = match &all.declaration.schema {
        Some(schema) => {
            let declared = names::align(&names::of(schema.fields()), &keys).into_iter().flatten();
            declared.map(|at| schema.field(at).clone().with_nullable(true).into()).collect()
        }
        None => keys.iter().map(|key| partitions::infer_field(key, all.files).into()).collect(),
    };
    columns.extend(all.declaration.names_files.then(|| file_column(all.declaration)));
    let schema =
        DFSchema::from_unqualified_fields(columns.clone().into(), Default::default()).plain()?;
    let mut passing = Vec::new();
    for &file in all.files {
        let keyed = with_keys(file, &columns, all.declaration)?;
        for filters in alternatives {
            if filter_partitioned_file(keyed.clone(), filters, &schema).plain()?.is_some() {
                passing.push(file);
                break;
            }
        }
    }
    Ok(passing)
}

/// Also gives the declared columns that come from the folders' names. Without `PARTITIONED BY`,
/// those are the ones that are named as a folder's key is, unless every file holds them itself.
async fn inspect_declared(
    inspection: &Inspection<'_>,
    schema: &Schema,
) -> Result<(Contents, Vec<FieldRef>)> {
    let is_stated = !inspection.declaration.partition_columns.is_empty();
    let keys = Vec::from_iter(inspection.keys.iter().map(String::as_str));
    let positions = names::align(&names::of(schema.fields()), &keys);
    if let Some(at) = positions.iter().position(Option::is_none).filter(|_| is_stated) {
        return Err(Error::sql(format!("PARTITIONED BY names '{}', which is no column", keys[at])));
    }
    let run = |stored_keys: &[String]| {
        let lent =
            positions.iter().zip(inspection.keys).filter(|(_, key)| !stored_keys.contains(key));
        let lent = Vec::from_iter(lent.filter_map(|(position, _)| *position));
        let in_files = (0..schema.fields().len()).filter(|at| !lent.contains(at));
        let in_files = Schema::new(Vec::from_iter(in_files.map(|at| schema.field(at).clone())));
        let lent = lent.iter().map(|&at| Arc::new(schema.field(at).clone().with_nullable(true)));
        let lent = Vec::from_iter(lent);
        async move { Ok::<_, Error>((inspection.run(Some(in_files.into())).await?, lent)) }
    };
    match run(&[]).await {
        outcome if is_stated || positions.iter().all(Option::is_none) => outcome,
        Ok((contents, _)) if !contents.stored_keys.is_empty() => run(&contents.stored_keys).await,
        // CSV files whose columns go by position show that they hold a key only by their width.
        Err(error) => run(inspection.keys).await.map_err(|_| error),
        outcome => outcome,
    }
}

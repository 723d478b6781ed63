//! Merges the schemas of a table's Parquet or Arrow files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::binary::binary_numeric_coercion;

use super::listing::File;
use crate::{Error, Result};

/// Matches columns by name. One that some files lack is null there.
pub(super) fn merge<'a>(
    schemas: impl IntoIterator<Item = (&'a File, &'a SchemaRef)>,
) -> Result<SchemaRef> {
    let mut columns: Vec<(Field, &File, usize)> = Vec::new();
    let mut positions = HashMap::new();
    let mut file_count = 0;
    for (file, schema) in schemas {
        file_count += 1;
        for field in schema.fields() {
            let position = *positions.entry(field.name()).or_insert(columns.len());
            if position == columns.len() {
                columns.push((field.as_ref().clone(), file, 0));
            }
            let (merged, origin, files_with_it) = &mut columns[position];
            *files_with_it += 1;
            if *files_with_it > file_count {
                let cause = format!("it has two columns named '{}'", field.name());
                return Err(Error::unreadable(&file.name, cause));
            }
            if !widen(merged, field) {
                return Err(Error::input(format!(
                    "the column '{}' is {} in '{}' but {} in '{}'",
                    field.name(),
                    merged.data_type(),
                    origin.name,
                    field.data_type(),
                    file.name
                )));
            }
        }
    }
    let fields = columns.into_iter().map(|(field, _, files_with_it)| {
        let nullable = field.is_nullable() || files_with_it < file_count;
        field.with_nullable(nullable)
    });
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

/// Makes `merged` hold the values of `field` too, if there is a type that does.
fn widen(merged: &mut Field, field: &Field) -> bool {
    if merged.try_merge(field).is_ok() {
        return true;
    }
    let common = match (merged.data_type(), field.data_type()) {
        (DataType::Timestamp(a, zone), DataType::Timestamp(b, other)) if zone == other => {
            Some(DataType::Timestamp(*a.max(b), zone.clone()))
        }
        (a, b) => binary_numeric_coercion(a, b).filter(|_| a.is_floating() == b.is_floating()),
    };
    let Some(common) = common else { return false };
    merged.set_data_type(common);
    merged.set_nullable(merged.is_nullable() || field.is_nullable());
    true
}

/// Spells declared columns as the files do. One in another letter case would be read as null.
pub(super) fn respell(declared: &Schema, schemas: &[SchemaRef]) -> SchemaRef {
    let stored = || schemas.iter().flat_map(|schema| schema.fields()).map(|field| field.name());
    let fields = declared.fields().iter().map(|field| {
        let exact = stored().find(|&name| name == field.name());
        let found = exact.or_else(|| stored().find(|name| name.eq_ignore_ascii_case(field.name())));
        Field::clone(field).with_name(found.unwrap_or(field.name()))
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

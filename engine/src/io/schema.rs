//! Merges the schemas of a table's files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::binary::binary_numeric_coercion;

use super::listing::File;
use crate::{Error, Result};

/// Matches columns by name. One that some files lack is null there.
///
/// CSV is read by position, so its files must agree on the names and their order.
pub(super) fn merge<'a>(
    schemas: impl IntoIterator<Item = (&'a File, &'a SchemaRef)>,
    format: &str,
) -> Result<SchemaRef> {
    let mut columns: Vec<(Field, &File, usize)> = Vec::new();
    let mut positions = HashMap::new();
    let mut first = None;
    let mut file_count = 0;
    for (file, schema) in schemas {
        file_count += 1;
        let (first_file, first_schema) = *first.get_or_insert((file, schema));
        let names = |schema: &'a Schema| schema.fields().iter().map(|field| field.name());
        if format == "csv" && !names(schema).eq(names(first_schema)) {
            return Err(Error::input(format!(
                "'{}' and '{}' have different headers, so they cannot be one table. Combine them \
                 with UNION ALL BY NAME",
                first_file.name, file.name
            )));
        }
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
            if !widen(merged, field, format) {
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
        // With no value to go by, text is the type that any later value fits.
        let untyped = format == "csv" && field.data_type().is_null();
        if untyped { field.with_data_type(DataType::Utf8) } else { field }.with_nullable(nullable)
    });
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

/// Makes `merged` hold the values of `field` too, if there is a type that does.
fn widen(merged: &mut Field, field: &Field, format: &str) -> bool {
    if merged.try_merge(field).is_ok() {
        return true;
    }
    let (a, b) = (merged.data_type(), field.data_type());
    let from_text = matches!(format, "csv" | "json");
    let common = binary_numeric_coercion(a, b)
        .filter(|_| from_text || a.is_floating() == b.is_floating())
        .or((format == "csv").then_some(DataType::Utf8));
    let Some(common) = common else { return false };
    merged.set_data_type(common);
    merged.set_nullable(merged.is_nullable() || field.is_nullable());
    true
}

//! Merges the schemas of files that each have one, and restates their statistics to match.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::stats::{NdvFallback, Precision};
use datafusion::common::{ColumnStatistics, DataFusionError, ScalarValue, Statistics};
use datafusion::logical_expr::binary::binary_numeric_coercion;

use super::binary::Description;
use super::listing::File;
use crate::{Error, Result};

/// Matches columns by name. One that some files lack is null there.
pub(super) fn merge(files: &[File], descriptions: &[Arc<Description>]) -> Result<SchemaRef> {
    /// A column so far, the first file of each type that it has had, and the last file to have it.
    struct Merged<'a>(Field, Vec<(&'a File, &'a DataType)>, usize, Option<usize>);
    let (mut columns, mut positions) = (Vec::<Merged>::new(), HashMap::new());
    for (number, (file, description)) in files.iter().zip(descriptions).enumerate() {
        for field in description.schema.fields() {
            let position = *positions.entry(field.name()).or_insert(columns.len());
            if position == columns.len() {
                columns.push(Merged(field.as_ref().clone(), Vec::new(), 0, None));
            }
            let Merged(merged, origins, files_with_it, last) = &mut columns[position];
            *files_with_it += 1;
            if last.replace(number) == Some(number) {
                let cause = format!("it has two columns named '{}'", field.name());
                return Err(Error::unreadable(&file.name, cause));
            }
            merged.set_nullable(merged.is_nullable() || field.is_nullable());
            let stored = field.data_type();
            if origins.iter().any(|(_, known)| *known == stored) {
                continue;
            }
            let widened = common(merged.data_type(), stored).or_else(|| {
                let types = [merged.data_type(), stored];
                let are_numbers = types.iter().all(|t| t.is_integer() || t.is_floating());
                let is_exact = || descriptions.iter().all(|file| fits_double(file, field.name()));
                (are_numbers && is_exact()).then_some(DataType::Float64)
            });
            let Some(widened) = widened else {
                let other = origins.iter().find(|(_, known)| common(known, stored).is_none());
                let (origin, known) = other.unwrap_or(&origins[0]);
                return Err(Error::input(format!(
                    "the column '{}' is {known} in '{}' but {stored} in '{}'",
                    field.name(),
                    origin.name,
                    file.name
                )));
            };
            merged.set_data_type(widened);
            origins.push((file, stored));
        }
    }
    let fields = columns.into_iter().map(|Merged(field, _, files_with_it, _)| {
        let nullable = field.is_nullable() || files_with_it < files.len();
        field.with_nullable(nullable)
    });
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

/// A type that holds every value of both, if there is one.
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Dictionary, Float64, LargeList, List, Null, Struct, Timestamp};
    let is_short = |integer: &DataType| integer.primitive_width().is_some_and(|bytes| bytes <= 4);
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => common(values, other)?,
        _ if a.is_string() && b.is_string() => DataType::Utf8View,
        _ if a.is_binary() && b.is_binary() => DataType::BinaryView,
        // The values are instants whatever the zone, if there is one.
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (List(a) | LargeList(a), List(b) | LargeList(b)) => {
            DataType::new_list(common(a.data_type(), b.data_type())?, true)
        }
        (Struct(a), Struct(b)) => Struct(common_fields(a, b)?),
        (integer, float) | (float, integer) if integer.is_integer() && float.is_floating() => {
            is_short(integer).then_some(Float64)?
        }
        _ => binary_numeric_coercion(a, b).filter(|_| a.is_floating() == b.is_floating())?,
    })
}

fn common_fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let only_in_b = b.iter().filter(|field| a.find(field.name()).is_none());
    let widened = a.iter().chain(only_in_b).map(|field| {
        let other = b.find(field.name()).map_or(field, |(_, other)| other);
        Some(Field::new(field.name(), common(field.data_type(), other.data_type())?, true))
    });
    widened.collect()
}

/// Whether a double holds a file's values in a column. pandas saves whole numbers as doubles in
/// just those files where one is missing.
fn fits_double(file: &Description, column: &str) -> bool {
    let Some((position, field)) = file.schema.fields().find(column) else { return true };
    let known = &file.statistics.column_statistics[position];
    let is_small = |bound: &Precision<ScalarValue>| {
        let bound = bound.get_value().and_then(|bound| bound.cast_to(&DataType::Int64).ok());
        matches!(bound, Some(ScalarValue::Int64(Some(n))) if n.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS)
    };
    common(field.data_type(), &DataType::Float64).is_some()
        || file.statistics.num_rows == Precision::Exact(0)
        || (is_small(&known.min_value) && is_small(&known.max_value))
}

/// Spells declared columns as the files do. One in another letter case would be read as null.
pub(super) fn respell(declared: &Schema, files: &[Arc<Description>]) -> SchemaRef {
    let stored = || files.iter().flat_map(|file| file.schema.fields()).map(|field| field.name());
    let fields = declared.fields().iter().map(|field| {
        let exact = stored().find(|&name| name == field.name());
        let found = exact.or_else(|| stored().find(|name| name.eq_ignore_ascii_case(field.name())));
        Field::clone(field).with_name(found.unwrap_or(field.name()))
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The statistics of some files together, which all have the columns of `schema`.
pub(super) fn merge_statistics<'a>(
    parts: impl IntoIterator<Item = &'a Statistics>,
    schema: &Schema,
) -> Result<Statistics, DataFusionError> {
    Statistics::try_merge_iter_with_ndv_fallback(parts, schema, NdvFallback::Max)
}

/// A file's statistics for the columns of its table.
pub(super) fn restate(file: &Description, table: &Schema) -> Arc<Statistics> {
    if file.schema.fields() == table.fields() {
        return Arc::clone(&file.statistics);
    }
    let Statistics { num_rows, total_byte_size, .. } = *file.statistics;
    let positions: HashMap<_, _> =
        file.schema.fields().iter().enumerate().map(|(at, field)| (field.name(), at)).collect();
    let column = |field: &Arc<Field>| {
        let Some(&position) = positions.get(field.name()) else {
            return ColumnStatistics::new_unknown().with_null_count(num_rows);
        };
        let known = &file.statistics.column_statistics[position];
        let (stored, wanted) = (file.schema.field(position).data_type(), field.data_type());
        // Another cast, such as from text to a number, need not keep the values' order.
        let keeps_order = common(stored, wanted).is_some();
        let bound = |bound: &Precision<ScalarValue>| match keeps_order {
            true => bound.cast_to(wanted).unwrap_or_default(),
            false => Precision::Absent,
        };
        ColumnStatistics::new_unknown()
            .with_null_count(known.null_count)
            .with_byte_size(known.byte_size)
            .with_distinct_count(known.distinct_count.to_inexact())
            .with_min_value(bound(&known.min_value))
            .with_max_value(bound(&known.max_value))
    };
    let column_statistics = table.fields().iter().map(column).collect();
    Arc::new(Statistics { num_rows, total_byte_size, column_statistics })
}

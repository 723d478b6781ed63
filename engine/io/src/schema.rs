//! Merges the schemas of files that each have one, and restates their statistics to match.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::logical_expr::binary::binary_numeric_coercion;
use itertools::Itertools;
use pelton_base::{Error, Result};

use crate::binary::Description;
use crate::file::File;
use crate::names;

/// Matches columns by name. One that some files lack is null there.
pub(super) fn merge(files: &[File], descriptions: &[Arc<Description>]) -> Result<SchemaRef> {
    /// A column so far, the first file of each type that it has had, and how many files have it.
    struct Merged<'a>(Field, Vec<(&'a File, &'a DataType)>, usize);
    let all = names::union(descriptions.iter().map(|file| names::of(file.schema.fields())));
    let mut columns = Vec::from_iter(all.iter().map(|_| None));
    for (file, description) in files.iter().zip(descriptions) {
        let fields = description.schema.fields();
        for (field, position) in fields.iter().zip(names::align(&all, &names::of(fields))) {
            let position = position.expect("each name is among those of all files");
            let first = || Merged(field.as_ref().clone().with_name(all[position]), Vec::new(), 0);
            let Merged(merged, origins, files_with_it) =
                columns[position].get_or_insert_with(first);
            *files_with_it += 1;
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
    let fields = columns.into_iter().flatten().map(|Merged(field, _, files_with_it)| {
        let nullable = field.is_nullable() || files_with_it < files.len();
        field.with_nullable(nullable)
    });
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

/// A type that holds every value of both, if there is one. A decimal stops at 38 digits, and a
/// value that does not fit it fails the scan.
pub(super) fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Dictionary, Float64, LargeList, List, Map, Null, Struct, Timestamp};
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
        (Map(pair, _), Map(other, _)) => {
            let (Struct(a), Struct(b)) = (pair.data_type(), other.data_type()) else { return None };
            let widened = a.iter().zip(b).map(|(a, b)| {
                let data_type = common(a.data_type(), b.data_type())?;
                Some(Field::new(a.name(), data_type, a.is_nullable() || b.is_nullable()))
            });
            let widened: Fields = widened.collect::<Option<_>>()?;
            Map(Field::new_struct(pair.name(), widened, false).into(), false)
        }
        (integer, float) | (float, integer) if integer.is_integer() && float.is_floating() => {
            is_short(integer).then_some(Float64)?
        }
        _ => binary_numeric_coercion(a, b).filter(|_| a.is_floating() == b.is_floating())?,
    })
}

fn common_fields(a: &Fields, b: &Fields) -> Option<Fields> {
    let mut all = Vec::from_iter(a.iter().map(|own| (own.name(), own.data_type().clone())));
    for (other, position) in b.iter().zip(names::align(&names::of(a), &names::of(b))) {
        match position {
            Some(at) => all[at].1 = common(&all[at].1, other.data_type())?,
            None => all.push((other.name(), other.data_type().clone())),
        }
    }
    Some(all.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect())
}

/// Whether a double holds a file's values in a column. pandas saves whole numbers as doubles in
/// just those files where one is missing.
fn fits_double(file: &Description, column: &str) -> bool {
    let fields = file.schema.fields();
    let Some(position) = names::align(&names::of(fields), &[column])[0] else { return true };
    let field = &fields[position];
    let known = &file.statistics.column_statistics[position];
    let is_small = |bound: &Precision<ScalarValue>| {
        let bound = bound.get_value().and_then(|bound| bound.cast_to(&DataType::Int64).ok());
        matches!(bound, Some(ScalarValue::Int64(Some(n))) if n.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS)
    };
    common(field.data_type(), &DataType::Float64).is_some()
        || file.statistics.num_rows == Precision::Exact(0)
        || (is_small(&known.min_value) && is_small(&known.max_value))
}

/// Spells declared columns as the files do. A `TIMESTAMP` keeps the zone that makes it an instant in
/// them, since Spark and Hive declare instants so.
pub(super) fn respell(declared: &Schema, files: &[Arc<Description>]) -> SchemaRef {
    let schemas = files.iter().map(|file| file.schema.fields()).dedup();
    let stored = names::union(schemas.clone().map(names::of));
    let spellings = names::align(&stored, &names::of(declared.fields()));
    let fields = declared.fields().iter().zip(spellings).map(|(field, spelling)| {
        let name = spelling.map_or(field.name().as_str(), |at| stored[at]);
        let zone = || match schemas.clone().find_map(|fields| fields.find(name))?.1.data_type() {
            DataType::Timestamp(_, zone) => zone.clone(),
            _ => None,
        };
        let data_type = match field.data_type() {
            DataType::Timestamp(unit, None) => DataType::Timestamp(*unit, zone()),
            other => other.clone(),
        };
        Field::clone(field).with_name(name).with_data_type(data_type)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Refuses declared columns of which no file has any: every value would be null.
pub(super) fn check_overlap(
    declared: &Schema,
    files: &[File],
    descriptions: &[Arc<Description>],
) -> Result<()> {
    let wanted = names::of(declared.fields());
    let stored = || descriptions.iter().map(|file| names::of(file.schema.fields()));
    let has_any = |own: Vec<&str>| names::align_columns(&wanted, &own).iter().any(Option::is_some);
    match files.iter().zip(stored()).find(|(_, own)| !own.is_empty()) {
        Some((file, own)) if !wanted.is_empty() && !stored().any(has_any) => {
            Err(Error::unreadable(
                &file.name,
                format!("it has none of the declared columns. Its own are {}", own.join(", ")),
            ))
        }
        _ => Ok(()),
    }
}

/// A file's statistics for the columns of its table.
pub(super) fn restate(file: &Description, table: &Schema) -> Arc<Statistics> {
    if file.schema.fields() == table.fields() {
        return Arc::clone(&file.statistics);
    }
    let Statistics { num_rows, total_byte_size, .. } = *file.statistics;
    let mut positions = vec![None; table.fields().len()];
    let columns =
        names::align_columns(&names::of(table.fields()), &names::of(file.schema.fields()));
    for (position, column) in columns.into_iter().enumerate() {
        if let Some(column) = column {
            positions[column] = Some(position);
        }
    }
    let column = |(field, position): (&Arc<Field>, Option<usize>)| {
        let Some(position) = position else {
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
    let column_statistics = table.fields().iter().zip(positions).map(column).collect();
    Arc::new(Statistics { num_rows, total_byte_size, column_statistics })
}

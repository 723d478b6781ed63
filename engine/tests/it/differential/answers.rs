//! Decides whether two results are the same answer.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{SortColumn, cast, concat_batches, lexsort_to_indices, take};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

/// Says how `found` differs from `expected`, if it does. Floats may differ in their last digits, so
/// columns that tell the rows apart must come before any inexact one.
pub fn difference(expected: &RecordBatch, found: &RecordBatch, is_ordered: bool) -> Option<String> {
    let types = |batch: &RecordBatch| -> Vec<_> {
        batch.columns().iter().map(|column| column.data_type().clone()).collect()
    };
    if types(expected) != types(found) {
        return Some(format!("expected the types {:?}, found {:?}", types(expected), types(found)));
    }
    let (rows, found_rows) = (expected.num_rows(), found.num_rows());
    let [expected, found] = [expected, found].map(|batch| canonical(batch, is_ordered));
    let first_differences = expected.iter().zip(&found).map(|(a, b)| first_difference(a, b));
    let first = first_differences.enumerate().filter_map(|(c, row)| Some((row?, c))).min();
    let place = first.map(|(row, column)| {
        let (expected, found) = (describe(&expected, row), describe(&found, row));
        format!("row {row} differs in column {column}\n  expected {expected}\n  found    {found}")
    });
    if rows == found_rows {
        return place;
    }
    Some(format!("expected {rows} rows, found {found_rows}. {}", place.unwrap_or_default()))
}

/// Joins batches, whose fields may differ from the query's in whether they are nullable.
pub fn concatenate(empty: RecordBatch, batches: &[RecordBatch]) -> RecordBatch {
    let Some(first) = batches.first() else { return empty };
    let columns = first.columns().iter().map(|column| ("", column.clone(), true));
    let schema = RecordBatch::try_from_iter_with_nullable(columns).unwrap().schema();
    concat_batches(&schema, batches).unwrap()
}

fn canonical(batch: &RecordBatch, is_ordered: bool) -> Vec<ArrayRef> {
    let plain = |column: &ArrayRef| match column.data_type() {
        DataType::Dictionary(_, values) => cast(column, values).unwrap(),
        kind if kind.is_floating() => {
            let doubles = cast(column, &DataType::Float64).unwrap();
            let one_form = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(one_form))
        }
        _ => column.clone(),
    };
    let columns: Vec<_> = batch.columns().iter().map(plain).collect();
    if is_ordered {
        return columns;
    }
    let keys: Vec<_> =
        columns.iter().map(|values| SortColumn { values: values.clone(), options: None }).collect();
    let order = lexsort_to_indices(&keys, None).unwrap();
    columns.iter().map(|column| take(column, &order, None).unwrap()).collect()
}

fn first_difference(expected: &ArrayRef, found: &ArrayRef) -> Option<usize> {
    if expected == found {
        return None;
    }
    let Some(expected) = expected.as_primitive_opt::<Float64Type>() else {
        let rows = expected.len().min(found.len());
        return (0..rows).find(|&row| *expected.slice(row, 1) != *found.slice(row, 1));
    };
    let close = |a: f64, b: f64| {
        a.to_bits() == b.to_bits() || (a - b).abs() <= 1e-10 * a.abs().min(b.abs()).max(1e-3)
    };
    expected.iter().zip(found.as_primitive::<Float64Type>()).position(|pair| match pair {
        (Some(a), Some(b)) => !close(a, b),
        (a, b) => a != b,
    })
}

fn describe(columns: &[ArrayRef], row: usize) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let cell = |column: &ArrayRef| {
        let text = ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
        text.escape_debug().take(60).collect::<String>()
    };
    columns.iter().map(cell).collect::<Vec<_>>().join(" | ")
}

#[test]
fn only_order_and_the_last_digits_may_differ() {
    let batch = |values: &[Option<f64>]| {
        let column: ArrayRef = Arc::new(arrow::array::Float64Array::from(values.to_vec()));
        RecordBatch::try_from_iter([("x", column)]).unwrap()
    };
    let expected = batch(&[Some(1.0), Some(f64::NAN), Some(0.0), None]);
    let shuffled = batch(&[None, Some(-0.0), Some(-f64::NAN), Some(1.0 + 1e-13)]);
    assert_eq!(difference(&expected, &shuffled, false), None);
    assert!(difference(&expected, &shuffled, true).is_some());
    assert!(difference(&expected, &expected.slice(0, 3), true).is_some());
    for wrong in [Some(1.000_001), Some(f64::INFINITY), None] {
        let found = batch(&[wrong, Some(f64::NAN), Some(0.0), None]);
        assert!(difference(&expected, &found, true).is_some());
    }
}

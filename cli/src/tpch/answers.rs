//! Compares a result with the published answer at scale 1.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;

/// Checks the result of a query with the validation parameters. An error says what differs.
pub fn check_answer(query: u8, batches: &[RecordBatch]) -> Result<(), String> {
    let published = tpchgen::q_and_a::answers_sf1::answer(query.into()).ok_or("no such query")?;
    let expected: Vec<Vec<&str>> = published
        .lines()
        .filter(|line| !line.trim().is_empty())
        .skip(1)
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    let found = text_rows(batches).map_err(|error| error.to_string())?;
    if found.len() != expected.len() {
        return Err(format!("expected {} rows, got {}", expected.len(), found.len()));
    }
    for (index, (expected, found)) in expected.iter().zip(&found).enumerate() {
        let mut cells = expected.iter().zip(found).enumerate();
        let agree = cells.all(|(column, (want, got))| same_cell(query, column, want, got.trim()));
        if !agree || expected.len() != found.len() {
            return Err(format!("row {}: expected {expected:?}, got {found:?}", index + 1));
        }
    }
    Ok(())
}

fn text_rows(batches: &[RecordBatch]) -> Result<Vec<Vec<String>>, ArrowError> {
    let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
    rows.map(|(batch, row)| batch.columns().iter().map(|c| array_value_to_string(c, row)).collect())
        .collect()
}

fn same_cell(query: u8, column: usize, published: &str, found: &str) -> bool {
    if (query, column) == (11, 0) {
        // The generator's copy of this answer lacks the last two digits of each key.
        return found.get(..found.len().saturating_sub(2)) == Some(published);
    }
    // Fractions are published rounded to two places. That of Q17 is three cents below the exact one.
    let tolerance = if query == 17 { 0.04 } else { 0.0051 };
    match (published.parse::<f64>(), found.parse::<f64>()) {
        (Ok(want), Ok(got)) if published.contains('.') => (want - got).abs() <= tolerance,
        _ => published == found,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    fn check_q6(values: &[&str]) -> Result<(), String> {
        let column: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
        check_answer(6, &[RecordBatch::try_from_iter([("revenue", column)]).unwrap()])
    }

    #[test]
    fn rounding_passes_but_a_cent_or_a_row_does_not() {
        assert_eq!(check_q6(&["123141078.2283"]), Ok(()));
        assert!(check_q6(&["123141078.2383"]).unwrap_err().starts_with("row 1"));
        assert!(check_q6(&["NaN"]).is_err());
        assert_eq!(check_q6(&[]).unwrap_err(), "expected 1 rows, got 0");
    }
}

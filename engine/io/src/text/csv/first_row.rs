//! Tells a header from a first row of data, where no option says which a file has.

use arrow::datatypes::Schema;

use super::header::Header;
use super::survey::Tally;
use super::values::{TEXT, is_typed};
use crate::names::are_alike;
use crate::text::Options;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FirstRow {
    Names,
    Values,
    /// It is taken for names, but could as well be values.
    Doubtful,
}

impl FirstRow {
    /// `columns` are what the other rows hold.
    pub fn of(header: &Header, columns: &[Tally], options: &Options) -> Self {
        if !options.has_header || options.is_header_stated || header.names.is_empty() {
            return Self::Names;
        }
        let cells = match &options.declared {
            Some(declared) => above_declared_types(header, declared),
            None => above_found_types(header, columns, options),
        };
        let Some(cells) = cells else { return Self::Names };
        let is_null = |cell: &str| cell.is_empty() || options.null_value.as_deref() == Some(cell);
        let cells = Vec::from_iter(cells.into_iter().filter(|(cell, _)| !is_null(cell)));
        let values = Vec::from_iter(cells.iter().map(|(cell, _)| *cell));
        if !cells.iter().all(|(_, fits)| *fits) {
            Self::Names
        } else if values.is_empty() || header.title_line.is_some() || are_labels(&values, header) {
            Self::Doubtful
        } else {
            Self::Values
        }
    }
}

/// The first row's cells in the columns that are not text, each with whether it could be one of its
/// column's values. `None` if the row is plainly a header.
type Cells<'a> = Option<Vec<(&'a str, bool)>>;

fn above_declared_types<'a>(header: &'a Header, declared: &Schema) -> Cells<'a> {
    let is_declared =
        |cell: &String| declared.fields().iter().any(|own| are_alike(own.name(), cell));
    let is_value =
        |cell: &str| is_typed(cell) || cell.starts_with(|first: char| first.is_ascii_digit());
    let cells = header.names.iter().zip(declared.fields());
    let cells = cells.filter(|(_, field)| !field.data_type().is_string());
    let cells = cells.map(|(cell, _)| (cell.as_str(), is_value(cell)));
    (!header.names.iter().any(is_declared)).then(|| cells.collect())
}

fn above_found_types<'a>(header: &'a Header, columns: &[Tally], options: &Options) -> Cells<'a> {
    // pandas leaves the column that counts its rows without a name.
    let counts_rows = header.names[0].is_empty()
        && columns[0].witness.as_ref().is_some_and(|(_, first)| first == "0");
    let is_alone = columns.iter().all(|column| column.is_empty);
    let cells =
        header.names.iter().zip(columns).skip(counts_rows.into()).filter(|(cell, column)| {
            if is_alone { is_typed(cell) } else { column.fits != TEXT && !column.is_empty }
        });
    let fits = |cell: &str, column: &Tally| is_alone || column.fits.fitting(cell, options) != TEXT;
    let cells = Vec::from_iter(cells.map(|(cell, column)| (cell.as_str(), fits(cell, column))));
    (!cells.is_empty()).then_some(cells)
}

/// Whether values look like the names of a table's columns: years, or a count of the columns.
fn are_labels(values: &[&str], header: &Header) -> bool {
    let numbers: Option<Vec<i32>> = values.iter().map(|value| value.parse().ok()).collect();
    numbers.is_some_and(|numbers| {
        let is_count = numbers.is_sorted_by(|a, b| a.checked_add(1) == Some(*b));
        let has_caption = numbers.len() > 2 && numbers.len() < header.names.len();
        numbers.iter().all(|number| (1900..2100).contains(number))
            || (is_count && (has_caption || (numbers.len() > 1 && numbers[0] == 0)))
    })
}

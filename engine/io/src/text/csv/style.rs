//! How the CSV files of a table are written, so that new ones can be written alike.

use super::survey::Survey;
use super::values::{DECIMAL_COMMA, INTEGER, Spellings};

#[derive(Clone, Debug)]
pub(crate) struct Style {
    pub delimiter: u8,
    pub escape: Option<u8>,
    pub has_header: bool,
    /// The columns whose fractions follow a comma.
    pub decimal_commas: Vec<String>,
    /// The columns whose dates are not in the ISO order, each with its format.
    pub date_formats: Vec<(String, String)>,
}

impl Style {
    /// `columns` are those whose types were guessed.
    pub(super) fn of(surveys: &[&Survey], columns: &[(&str, Spellings)]) -> Option<Self> {
        let first = surveys.iter().find(|survey| !survey.header.names.is_empty())?;
        let has_commas = columns.iter().any(|(_, spelling)| *spelling == DECIMAL_COMMA);
        let with_commas = columns
            .iter()
            .filter(|(_, spelling)| has_commas && matches!(*spelling, DECIMAL_COMMA | INTEGER));
        let date_format = |(name, spelling): &(&str, Spellings)| {
            Some((name.to_string(), spelling.date_format(&first.options)?))
        };
        Some(Self {
            delimiter: first.header.dialect.delimiter,
            escape: surveys.iter().find_map(|survey| survey.header.dialect.escape),
            has_header: first.options.has_header,
            decimal_commas: with_commas.map(|(name, _)| name.to_string()).collect(),
            date_formats: columns.iter().filter_map(date_format).collect(),
        })
    }
}

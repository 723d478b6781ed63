//! Tells a title above a table from the header of one column whose text holds delimiters.

use super::header::Row;
use super::values::is_typed;

/// What the mostly empty rows at the top of a file are, and how many there are of them.
#[derive(Clone, Copy)]
pub(super) enum Title {
    Absent,
    Present(usize),
    /// The file reads as well with a title as it does as one column.
    Doubtful(usize),
}

impl Title {
    pub fn find(rows: &[Row]) -> Self {
        let fullest = rows.iter().map(Row::filled).max().unwrap_or(0);
        let count = rows.iter().take_while(|row| row.filled() < fullest.div_ceil(2).max(2)).count();
        let ([first, ..], [header, data @ ..]) = rows.split_at(count) else { return Self::Absent };
        let width = header.cells.len();
        let has_values = |row: &Row| row.cells.iter().any(|cell| is_typed(cell.trim()));
        let is_regular = data.iter().all(|row| row.cells.len() == width || row.filled() < 2);
        if header.filled() < fullest || has_values(header) || !is_regular {
            return Self::Absent;
        }
        let is_full_width = first.cells.len() == width;
        // With two columns, either also fits a table whose header lacks a name.
        if fullest > 2 && (is_full_width || data.iter().any(has_values)) {
            return Self::Present(count);
        }
        let body: Vec<_> = data.iter().filter(|row| row.cells.len() == width).collect();
        if body.len() < count || 2 * body.len() <= data.len() {
            return Self::Absent;
        }
        let gap_above = |index: usize| rows[index].start.line > rows[index - 1].after.line;
        let is_set_apart = gap_above(count) && !(count + 1..rows.len()).all(gap_above);
        let has_typed_column = (0..width).any(|column| {
            let mut cells = body.iter().map(|row| row.cells[column].trim());
            cells.clone().any(|cell| !cell.is_empty())
                && cells.all(|cell| cell.is_empty() || is_typed(cell))
        });
        let quotes_fields = !is_full_width && body.iter().any(|row| row.quoted > 0);
        let is_prose = header.has_space_after_delimiters();
        if is_set_apart || has_typed_column || quotes_fields {
            Self::Present(count)
        } else if is_full_width || is_prose {
            Self::Absent
        } else {
            Self::Doubtful(count)
        }
    }

    /// How many rows to skip.
    pub fn rows(self) -> usize {
        if let Self::Present(count) = self { count } else { 0 }
    }
}

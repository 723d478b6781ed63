//! Finds a file's delimiter and its header, from its first records.

use std::collections::HashSet;

use super::records::{Dialect, Records};
use super::values::is_typed;
use crate::Result;
use crate::io::text::Options;
use crate::io::text::input::Input;
use crate::io::text::pieces::Place;

const SAMPLED_RECORDS: usize = 40;
const MAX_COLUMNS: usize = 100_000;

#[derive(Debug)]
pub(super) struct Header {
    pub dialect: Dialect,
    /// As the file has them, but trimmed. Empty for a file with no records.
    pub names: Vec<String>,
    /// Whether a space follows each delimiter.
    pub is_padded: bool,
    /// Whether any record stands above it, and the line of the last that was taken for a title.
    pub has_preamble: bool,
    pub title_line: Option<u64>,
    /// The first record of data.
    pub data: Place,
}

struct Row {
    start: Place,
    after: Place,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

impl Header {
    /// Tries each delimiter, and takes the one under which the records agree best.
    pub fn find(input: &Input, options: &Options, usual: Dialect) -> Result<Self> {
        let (mut start, mut skipped) = (Place { byte: input.start, line: 1 }, options.skip_rows);
        let (mut text, mut line) = (input.open(start.byte)?, Vec::new());
        let mut given = options.delimiter;
        for _ in 0..skipped.unwrap_or(1) {
            let length = input.read_line(&mut text, &mut line)? as u64;
            match line.trim_ascii_end().strip_prefix(b"sep=") {
                _ if length == 0 => break,
                Some(&[delimiter]) => (given, skipped) = (given.or(Some(delimiter)), Some(1)),
                _ if skipped.is_none() => break,
                _ => {}
            }
            start = Place { byte: start.byte + length, line: start.line + 1 };
        }
        let delimiters = match given {
            Some(delimiter) => vec![delimiter],
            None if options.declared_columns == Some(1) && !options.has_header => {
                vec![usual.delimiter]
            }
            None => vec![b'|', b'\t', b';', b',', usual.delimiter],
        };
        let mut candidates = Vec::new();
        for delimiter in delimiters {
            let dialect = Dialect { delimiter, ..usual };
            let rows = sample(Records::open(input, start.byte, dialect)?, start, options);
            let titles = if skipped.is_none() && options.has_header { titles(&rows) } else { 0 };
            let width = rows.get(titles).map_or(0, |header| header.cells.len());
            let agreeing = rows[titles..].iter().filter(|row| row.cells.len() == width).count();
            let is_regular = 2 * agreeing > rows.len() - titles;
            let merit = (width > 1, is_regular, titles == 0, agreeing, width);
            candidates.push((merit, dialect, rows, titles));
        }
        let best = candidates.into_iter().max_by_key(|(merit, ..)| *merit);
        let (_, dialect, rows, titles) = best.expect("there is a delimiter to try");
        let first = rows.get(titles);
        let cells = first.map_or(&[][..], |first| &first.cells);
        if cells.len() > MAX_COLUMNS {
            return Err(input.error(format!("it has more than the limit of {MAX_COLUMNS} columns")));
        }
        let header = first.filter(|_| options.has_header);
        let name =
            |cell: &String| if options.has_header { cell.trim().into() } else { String::new() };
        Ok(Self {
            dialect,
            names: cells.iter().map(name).collect(),
            is_padded: header.is_some()
                && cells.len() > 1
                && cells[1..].iter().all(|cell| cell.starts_with(' ')),
            has_preamble: header.map_or(start, |header| header.start).byte > input.start,
            title_line: titles.checked_sub(1).map(|last| rows[last].start.line),
            data: header.map_or(start, |header| header.after),
        })
    }

    /// A name for each column, none of them empty or repeated.
    pub fn distinct_names(&self) -> Vec<String> {
        let (written, mut given): (HashSet<_>, _) = (self.names.iter().collect(), HashSet::new());
        let distinct = |(index, name): (usize, &String)| {
            let mut chosen = name.clone();
            while chosen.is_empty()
                || given.contains(&chosen)
                || (chosen != *name && written.contains(&chosen))
            {
                chosen =
                    format!("{}_{}", if chosen.is_empty() { "column" } else { &chosen }, index + 1);
            }
            given.insert(chosen.clone());
            chosen
        };
        self.names.iter().enumerate().map(distinct).collect()
    }
}

/// The first records, up to any fault. The survey will meet that again.
fn sample(mut records: Records, start: Place, options: &Options) -> Vec<Row> {
    let mut rows = Vec::new();
    while rows.len() < SAMPLED_RECORDS {
        let byte = records.position;
        let Ok(Some(record)) = records.next() else { break };
        if !(record.is_blank() && options.has_header) {
            let cells = record.fields().take(MAX_COLUMNS + 1).map(Into::into).collect();
            let begin = Place { byte, line: start.line + record.line };
            let after = Place { byte: records.position, line: start.line + records.lines };
            rows.push(Row { start: begin, after, cells });
        }
    }
    rows
}

/// How many rows are titles: those that are mostly empty, above one that is nothing but names.
fn titles(rows: &[Row]) -> usize {
    let fullest = rows.iter().map(Row::filled).max().unwrap_or(0);
    let count = rows.iter().take_while(|row| 2 * row.filled() < fullest).count();
    let has_values = |row: &Row| row.cells.iter().any(|cell| is_typed(cell.trim()));
    let [header, data @ ..] = &rows[count..] else { return 0 };
    // Else it may be one column, under its header, of text that holds delimiters.
    let is_table = data.iter().any(has_values) || rows[0].cells.len() == header.cells.len();
    let is_regular =
        data.iter().all(|row| row.cells.len() == header.cells.len() || row.filled() < 2);
    if header.filled() == fullest && !has_values(header) && is_table && is_regular {
        count
    } else {
        0
    }
}

//! Spreadsheets. A sheet is copied as CSV, so that its titles, header and types are found as they are there.

use std::collections::BTreeSet;
use std::io::{Cursor, Read, Seek};

use calamine::{Data, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto_from_rs};
use chrono::NaiveTime;
use datafusion::execution::SessionState;
use itertools::Itertools;
use pelton_base::Result;
use pelton_base::error::Plain;

use crate::blob::Blob;
use crate::declaration::Declaration;
use crate::format::extensions;
use crate::listing::Listing;
use crate::stores::Spooled;

const EXTENSIONS: [&str; 5] = ["ods", "xls", "xlsb", "xlsm", "xlsx"];

/// A cell's row and column, and its text.
type Cell = ((u32, u32), String);

/// Makes the declaration of a spreadsheet that of its copy. Any other stays as it is.
pub(crate) fn declare(mut declaration: Declaration, locations: &[String]) -> Declaration {
    let is_named = |location: &String| {
        extensions(location).first().is_some_and(|last| EXTENSIONS.contains(&last.as_str()))
    };
    if declaration
        .format
        .as_deref()
        .map_or_else(|| locations.iter().all(is_named), |format| format == "excel")
    {
        declaration.sheet = Some(declaration.options.remove("format.sheet"));
        declaration.format = Some("csv".into());
        declaration.unwritable = Some("a spreadsheet".into());
        declaration.options.insert("format.delimiter".into(), ",".into());
        declaration.options.entry("format.decimal_separator".into()).or_insert_with(|| ".".into());
    }
    declaration
}

pub(crate) async fn as_csv(
    books: Listing,
    sheet: Option<&str>,
    state: &SessionState,
) -> Result<Listing> {
    let store = state.runtime_env().object_store(&books.url).plain()?;
    let mut listing = Listing { url: Spooled::store_url(), files: Vec::new(), copies: Vec::new() };
    // Excel marks an open book with such a file.
    for mut file in books
        .files
        .into_iter()
        .filter(|own| !own.meta.location.filename().is_some_and(|name| name.starts_with("~$")))
    {
        let blob = Blob::new(&file.name, &file.meta, &books.url, &store);
        let bytes = blob.bytes(0..file.meta.size).map_err(|cause| blob.error(cause))?;
        let cells = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let book = open_workbook_auto_from_rs(Cursor::new(bytes));
            cells_of(
                book.map_err(|_| "it is damaged, has a password, or is no spreadsheet")?,
                sheet,
            )
        }));
        let cells = cells
            .unwrap_or_else(|_| Err("it is damaged".into()))
            .map_err(|cause| blob.error(cause))?;
        let copy = Spooled::copy(csv_of(cells).as_bytes()).map_err(|cause| blob.error(cause))?;
        file.meta = copy.meta.clone();
        listing.files.push(file);
        listing.copies.push(copy);
    }
    Ok(listing)
}

fn cells_of(mut book: Sheets<impl Read + Seek>, wanted: Option<&str>) -> Result<Vec<Cell>, String> {
    let sheets = || book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let found = match wanted {
        Some(name) => sheets().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase()),
        None => sheets().find(|sheet| sheet.visible == SheetVisible::Visible),
    };
    let Some(name) = found.map(|sheet| sheet.name.clone()) else {
        let all = sheets().map(|sheet| format!("'{}'", sheet.name)).join(", ");
        return Err(format!(
            "it has no sheet '{}'. Its sheets are {all}",
            wanted.unwrap_or("that is shown")
        ));
    };
    let failed = |cause: &dyn ToString| cause.to_string();
    let mut cells = Vec::new();
    if let Sheets::Xlsx(book) = &mut book {
        // One stray cell far out would make a whole range huge.
        let mut reader = book.worksheet_cells_reader(&name).map_err(|cause| failed(&cause))?;
        while let Some(cell) = reader.next_cell().map_err(|cause| failed(&cause))? {
            cells.push((cell.get_position(), text_of(&cell.get_value().clone().into())));
        }
    } else {
        let range = book.worksheet_range(&name).map_err(|cause| failed(&cause))?;
        let (top, left) = range.start().unwrap_or_default();
        let used = range.used_cells();
        cells.extend(used.map(|(row, column, value)| {
            ((top + row as u32, left + column as u32), text_of(value))
        }));
    }
    cells.retain(|(_, text)| !text.is_empty());
    cells.sort_by_key(|(position, _)| *position);
    Ok(cells)
}

fn text_of(value: &Data) -> String {
    let Data::DateTime(moment) = value else { return value.to_string() };
    match moment.as_datetime() {
        _ if moment.is_duration() => {
            let seconds = (moment.as_f64() * 86_400.0).round() as i64;
            let (sign, whole) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
            format!("{sign}{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60)
        }
        Some(time) if (0.0..1.0).contains(&moment.as_f64()) => time.time().to_string(),
        Some(time) if time.time() == NaiveTime::MIN => time.date().to_string(),
        Some(time) => time.to_string(),
        None => moment.as_f64().to_string(),
    }
}

/// Empty columns are left out. An empty row is an empty line, so that lines are counted as rows are.
fn csv_of(cells: Vec<Cell>) -> String {
    /// Excel's own limit.
    const MOST_ROWS: u32 = 1 << 20;
    let columns = BTreeSet::from_iter(cells.iter().map(|((_, column), _)| *column));
    let (mut csv, mut next_row) = (String::new(), 0);
    for row in cells.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let ((number, _), _) = row[0];
        csv += &"\n".repeat((number.min(MOST_ROWS).saturating_sub(next_row)) as usize);
        let mut fields = columns.iter().map(|column| {
            let found = row.binary_search_by_key(column, |((_, own), _)| *own).ok();
            match found.map_or("", |at| &row[at].1) {
                text if text.contains([',', '"', '\n', '\r']) => {
                    format!("\"{}\"", text.replace('"', "\"\""))
                }
                text => text.into(),
            }
        });
        csv.extend([fields.join(",").as_str(), "\n"]);
        next_row = number.saturating_add(1);
    }
    csv
}

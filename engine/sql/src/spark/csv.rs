//! `from_csv`, `to_csv` and `schema_of_csv`, of one record each.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringArray, StructArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::options::Options;
use super::plain::by_rows;
use crate::calendar::parse::parse;
use crate::intrinsic::Intrinsic;

/// Takes options and text.
pub(super) static FROM_CSV: Intrinsic = Intrinsic::new("spark_from_csv", |all, kind| {
    let (options, rows) = (Options::of(&all[0])?, all[1].as_string::<i32>());
    let DataType::Struct(fields) = kind else {
        return exec_err!("the schema of from_csv must be columns");
    };
    let records = records(rows, &options)?;
    let (null, mut columns) = (options.get("nullvalue").unwrap_or_default(), Vec::new());
    let mut bad = records
        .iter()
        .enumerate()
        .position(|(row, own)| rows.is_valid(row) && own.len() != fields.len());
    for (at, field) in fields.iter().enumerate() {
        let is_padded = |own: &&str| field.data_type().is_integer() && own.trim() != *own;
        let given = StringArray::from_iter(
            records.iter().map(|own| own.get(at).filter(|own| *own != null)),
        );
        let values = options.read(
            given.iter().map(|own| own.filter(|own| !is_padded(own))).collect(),
            field.data_type(),
        )?;
        bad =
            bad.or_else(|| (0..rows.len()).find(|&row| given.is_valid(row) && values.is_null(row)));
        columns.push(values);
    }
    match bad.filter(|_| options.is("mode", "failfast")) {
        Some(row) => exec_err!("from_csv cannot read '{}'", rows.value(row)),
        None => Ok(Arc::new(StructArray::try_new(fields.clone(), columns, rows.nulls().cloned())?)),
    }
})
.with_constants(1);

pub(super) static TO_CSV: Intrinsic = Intrinsic::new("spark_to_csv", |all, _| {
    let options = Options::of(&all[0])?;
    let Some(rows) = all[1].as_struct_opt() else { return exec_err!("to_csv takes a struct") };
    let ([separator, quote], null) =
        (signs(&options)?.map(char::from), options.get("nullvalue").unwrap_or_default());
    let columns: Vec<_> = rows.columns().iter().map(|own| options.write(own)).try_collect()?;
    // Spark escapes a quote with a backslash, and quotes empty text to tell it from a null.
    let cell =
        |column: &StringArray, row| match column.is_valid(row).then(|| column.value(row).trim()) {
            None => null.to_owned(),
            Some(text) if !text.is_empty() && !text.contains([separator, quote, '\n', '\r']) => {
                text.into()
            }
            Some(text) => format!(
                "{quote}{}{quote}",
                text.replace('\\', r"\\").replace(quote, &format!("\\{quote}"))
            ),
        };
    let record = |row| {
        rows.is_valid(row)
            .then(|| columns.iter().map(|own| cell(own, row)).join(&separator.to_string()))
    };
    Ok(Arc::new(StringArray::from_iter((0..rows.len()).map(record))))
})
.with_constants(1);

pub(super) static SCHEMA_OF: Intrinsic = Intrinsic::new("spark_schema_of_csv", |all, _| {
    let records = records(all[1].as_string(), &Options::of(&all[0])?)?;
    let kind = |text: &str| match text {
        _ if text.parse::<i32>().is_ok() => "INT",
        _ if text.parse::<i64>().is_ok() => "BIGINT",
        _ if text.trim().parse::<f64>().is_ok() => "DOUBLE",
        _ if parse(text, true).is_some() => ["DATE", "TIMESTAMP"][usize::from(text.contains(':'))],
        _ if text.to_lowercase().parse::<bool>().is_ok() => "BOOLEAN",
        _ => "STRING",
    };
    by_rows::<StringArray, _>(&all[1..], |row| {
        let columns = records[row.1]
            .iter()
            .enumerate()
            .map(|(at, text)| format!("_c{at}: {}", kind(text)))
            .join(", ");
        row.text(0).map(|_| Ok(format!("STRUCT<{columns}>")))
    })
})
.with_constants(1);

/// The separator and the quote.
fn signs(options: &Options) -> Result<[u8; 2]> {
    let separator =
        options.get("sep").or(options.get("delimiter")).unwrap_or(",").replace(r"\t", "\t");
    match (separator.as_bytes(), options.get("quote").unwrap_or("\"").as_bytes()) {
        (&[separator], &[quote]) => Ok([separator, quote]),
        _ => exec_err!("a separator and a quote of CSV must be one ASCII character each"),
    }
}

fn records(rows: &StringArray, options: &Options) -> Result<Vec<csv::StringRecord>> {
    let ([separator, quote], mut builder) = (signs(options)?, csv::ReaderBuilder::new());
    builder
        .has_headers(false)
        .delimiter(separator)
        .quote(quote)
        .escape(Some(b'\\'))
        .buffer_capacity(256);
    let record = |text: &str| match text.contains([quote.into(), '\n', '\r']) {
        // To make a reader takes far longer than to read one record.
        false => Some(text.split(char::from(separator)).collect()),
        true => builder.from_reader(text.as_bytes()).into_records().next()?.ok(),
    };
    Ok(rows.iter().map(|text| text.and_then(record).unwrap_or_default()).collect())
}

//! Makes one table of surveyed files: matches their columns by name, and chooses their types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::config::CsvOptions;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;

use super::read::CsvReader;
use super::survey::{Survey, Tally};
use super::values::{ANY, DECIMAL_COMMA, DOUBLE, Spellings, TEXT};
use crate::Result;
use crate::io::text::{Options, Reader, Table};

/// A column's place and spelling in one file, if that has it.
pub(super) type Cell = Option<(usize, Spellings)>;

pub(in crate::io::text) fn table(
    surveys: &[Arc<Survey>],
    declared: Option<&SchemaRef>,
    options: &Options,
) -> Result<Table> {
    let (schema, layouts) = match declared {
        Some(schema) => {
            let layouts = surveys.iter().map(|survey| declared_layout(survey, schema));
            (Arc::clone(schema), layouts.collect::<Result<_>>()?)
        }
        None => infer(surveys),
    };
    let formats: Vec<_> = (surveys.iter().zip(&layouts))
        .map(|(survey, cells)| stock_options(survey, cells, options))
        .collect();
    let stock = formats
        .first()
        .cloned()
        .flatten()
        .filter(|_| formats.iter().all(|other| *other == formats[0]));
    let stock = stock
        .map(|options| Arc::new(CsvFormat::default().with_options(options)) as Arc<dyn FileFormat>);
    let reader = |(survey, cells): (&Arc<Survey>, Vec<Cell>)| -> Arc<dyn Reader> {
        Arc::new(CsvReader { survey: Arc::clone(survey), schema: Arc::clone(&schema), cells })
    };
    let readers = surveys.iter().zip(layouts).map(reader).collect();
    Ok(Table { schema, stock, readers })
}

/// The names of a file's columns, but for an empty one that only a delimiter at each line's end makes.
fn names(survey: &Survey) -> Vec<String> {
    let mut names = survey.header.distinct_names();
    let is_unnamed = survey.header.names.last().is_some_and(String::is_empty);
    if names.len() > 1 && is_unnamed && survey.columns[names.len() - 1].is_empty {
        names.pop();
    }
    names
}

fn infer(surveys: &[Arc<Survey>]) -> (SchemaRef, Vec<Vec<Cell>>) {
    let (mut columns, mut positions) = (Vec::<(String, Vec<_>)>::new(), HashMap::new());
    for (file, survey) in surveys.iter().enumerate() {
        let names = names(survey);
        let mut spelt = HashMap::<_, usize>::new();
        names.iter().for_each(|name| *spelt.entry(name.to_lowercase()).or_default() += 1);
        for (index, name) in names.into_iter().enumerate() {
            // Letter case tells columns apart only where one file has both.
            let folded = name.to_lowercase();
            let keys = [Some(name.clone()), (spelt[&folded] == 1).then_some(folded)];
            let position = keys.iter().flatten().find_map(|key| positions.get(key).copied());
            let position = position.unwrap_or(columns.len());
            if position == columns.len() {
                columns.push((name, Vec::new()));
            }
            positions.extend(keys.into_iter().flatten().map(|key| (key, position)));
            columns[position].1.push((file, index));
        }
    }
    let has_commas: Vec<_> = surveys.iter().map(|survey| has_decimal_commas(survey)).collect();
    let mut layouts = vec![vec![None; columns.len()]; surveys.len()];
    let mut fields = Vec::new();
    for (position, (name, places)) in columns.into_iter().enumerate() {
        let parts: Vec<_> = places
            .iter()
            .map(|&(file, index)| (&*surveys[file], &surveys[file].columns[index]))
            .collect();
        let spelling = choose(&name, &parts, places.iter().any(|&(file, _)| has_commas[file]));
        for (file, index) in places {
            layouts[file][position] = Some((index, spelling));
        }
        fields.push(Field::new(name, spelling.data_type(), true));
    }
    (Arc::new(Schema::new(fields)), layouts)
}

fn has_decimal_commas(survey: &Survey) -> bool {
    survey.header.dialect.delimiter != b','
        && survey.columns.iter().any(|column| column.fits.choose() == Ok(DECIMAL_COMMA))
}

/// A column's spelling in all its files. Where that is text against expectation, it says why.
fn choose(name: &str, parts: &[(&Survey, &Tally)], among_decimal_commas: bool) -> Spellings {
    let (mut fits, mut culprit) = (ANY, None);
    for (survey, column) in parts.iter().filter(|(_, column)| !column.is_empty) {
        if fits & column.fits != fits {
            (fits, culprit) =
                (fits & column.fits, column.witness.as_ref().map(|witness| (survey, witness)));
        }
    }
    let Some((survey, (line, value))) = culprit else { return TEXT };
    let is_guess = survey.options.decimal_separator.is_none();
    let chosen = match fits.choose() {
        // `1.700` beside `2,5`, and `"1,2"` among commas, which is as likely a list.
        Ok(DOUBLE) if among_decimal_commas && fits.has(DECIMAL_COMMA) => Err("decimal_separator"),
        Ok(DECIMAL_COMMA) if is_guess && survey.header.dialect.delimiter == b',' => {
            Err("decimal_separator")
        }
        chosen => chosen,
    };
    let (sampled, typed) = parts.iter().fold((0, 0), |(sampled, typed), (_, column)| {
        (sampled + u64::from(column.sampled), typed + u64::from(column.typed))
    });
    let is_code = value.bytes().all(|byte| byte.is_ascii_digit()) && value.starts_with('0');
    let why = match chosen {
        Err(option) => format!("can be read in two ways. The option '{option}' says which"),
        Ok(TEXT) if 2 * typed >= sampled && !is_code => {
            "is not like its other values. If that means null, give the option 'null_value'".into()
        }
        Ok(spelling) => return spelling,
    };
    let file = &survey.input.name;
    tracing::warn!(
        "'{file}': the column '{name}' is read as text, since '{value}' on line {line} {why}"
    );
    TEXT
}

/// Declared columns go by name if all of them, or all of the header's, are found so. Else by position.
fn declared_layout(survey: &Survey, schema: &Schema) -> Result<Vec<Cell>> {
    let (header, fields) = (&survey.header.names, schema.fields());
    let find = |field: &Arc<Field>| {
        let exact = header.iter().position(|name| name == field.name());
        exact.or_else(|| header.iter().position(|name| name.eq_ignore_ascii_case(field.name())))
    };
    let mut places: Vec<_> = fields.iter().map(find).collect();
    let (found, width) = (places.iter().flatten().count(), names(survey).len());
    if found < fields.len().min(width) {
        let fits = (width..=header.len()).contains(&fields.len());
        if !(fits || (header.len() < fields.len() && survey.options.truncated_rows)) {
            let cause = format!("it has {width} columns, but {} are declared", fields.len());
            return Err(survey.input.error(cause));
        }
        places = (0..fields.len()).map(Some).collect();
    }
    let cell = |(place, field): (Option<usize>, &Arc<Field>)| {
        Some((place?, Spellings::declared(field.data_type(), &survey.options)))
    };
    Ok(places.into_iter().zip(fields).map(cell).collect())
}

/// The options under which DataFusion reads a file as its own reader would, if there are any.
fn stock_options(survey: &Survey, cells: &[Cell], options: &Options) -> Option<CsvOptions> {
    let (header, dialect) = (&survey.header, survey.header.dialect);
    let is_in_place = |(position, cell): (usize, &Cell)| {
        cell.is_some_and(|(index, spelling)| index == position && spelling.is_standard())
    };
    let is_tidy = !(survey.is_untidy || header.has_preamble || header.is_padded)
        && survey.input.encoding.is_none()
        && options.null_value.is_none()
        && cells.len() == header.names.len()
        && cells.iter().enumerate().all(is_in_place);
    is_tidy.then_some(CsvOptions {
        has_header: Some(options.has_header),
        delimiter: dialect.delimiter,
        quote: dialect.quote?,
        escape: dialect.escape,
        terminator: dialect.terminator,
        comment: dialect.comment,
        truncated_rows: Some(options.truncated_rows),
        newlines_in_values: Some(false),
        compression: survey.input.compression,
        ..CsvOptions::default()
    })
}

//! Makes one table of surveyed files: matches their columns by name, and chooses their types.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use pelton_base::{Error, Result};

use super::header::Header;
use super::read::Reader;
use super::style::Style;
use super::survey::{Survey, Tally};
use super::values::{ANY, DECIMAL_COMMA, DOUBLE, Spellings, TEXT};
use crate::names::{align, are_alike, union};
use crate::text;
use crate::text::{Contents, Options, Records};

/// A column's place and spelling in one file, if that has it.
pub(super) type Cell = Option<(usize, Spellings)>;

/// So many of the files' own guesses are reported.
const MOST_GUESSES: usize = 20;

pub(in crate::text) fn table(
    files: &[Arc<text::Survey>],
    options: &Options,
    keys: &[String],
    guesses: &mut Vec<String>,
) -> Result<(SchemaRef, Vec<Records>, Option<Style>)> {
    let surveys = files.iter().filter_map(|file| match &file.contents {
        Contents::Csv(survey) => Some(survey),
        _ => None,
    });
    let surveys: Vec<_> = surveys.collect();
    let mut own = surveys.iter().flat_map(|survey| &survey.guesses);
    guesses.extend(own.by_ref().take(MOST_GUESSES).cloned());
    if let more @ 1.. = own.count() {
        guesses.push(format!(
            "there are {more} more such warnings for '{}' and its table",
            surveys[0].name
        ));
    }
    if options.declared.is_none() && !options.is_header_stated {
        guesses.extend(doubt_headers(&surveys, files.iter().all(|file| file.rows == 0)));
    }
    let (schema, layouts, style) = match &options.declared {
        Some(schema) => {
            let layout = |survey: &&Survey| {
                let cells = declared_layout(&survey.header, names(survey).len(), schema, options);
                cells.map_err(|cause| Error::unreadable(&survey.name, cause))
            };
            let layouts = surveys.iter().map(layout).collect::<Result<_>>()?;
            (Arc::clone(schema), layouts, Style::of(&surveys, &[]))
        }
        None => infer(&surveys, keys, guesses),
    };
    let reader = |(survey, cells): (&&Survey, _)| {
        Records::Csv(Reader::new(&survey.header, &survey.options, cells))
    };
    Ok((schema, surveys.iter().zip(layouts).map(reader).collect(), style))
}

/// A first row of nothing but text looks like a header by itself, but may not among its table's files.
fn doubt_headers(surveys: &[&Survey], has_no_rows: bool) -> Option<String> {
    let mut headed =
        surveys.iter().filter(|survey| survey.header.names.iter().any(|name| !name.is_empty()));
    let first = headed.next()?;
    let is_unrelated = |other: &&&Survey| !other.header.names.iter().any(|name| first.holds(name));
    let doubt = match headed.find(is_unrelated) {
        Some(other) => format!("its first row has no name in common with that of '{}'", other.name),
        None if has_no_rows && !first.name.contains("/part-") => {
            "its only row is read as the header".into()
        }
        None => return None,
    };
    Some(format!(
        "'{}': {doubt}. If there is no header, set the option 'has_header' to false",
        first.name
    ))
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

fn infer(
    surveys: &[&Survey],
    keys: &[String],
    guesses: &mut Vec<String>,
) -> (SchemaRef, Vec<Vec<Cell>>, Option<Style>) {
    let own = Vec::from_iter(surveys.iter().map(|survey| names(survey)));
    let own = || own.iter().map(|names| Vec::from_iter(names.iter().map(String::as_str)));
    let mut all = union(own());
    all.retain(|name| !keys.iter().any(|key| are_alike(key, name)));
    let mut columns = Vec::from_iter(all.iter().map(|&name| (name, Vec::new())));
    for (file, names) in own().enumerate() {
        for (index, position) in align(&all, &names).into_iter().enumerate() {
            if let Some(position) = position {
                columns[position].1.push((file, index));
            }
        }
    }
    let has_commas: Vec<_> = surveys.iter().map(|survey| has_decimal_commas(survey)).collect();
    let mut layouts = vec![vec![None; columns.len()]; surveys.len()];
    let mut spellings = Vec::new();
    for (position, (name, places)) in columns.into_iter().enumerate() {
        let parts: Vec<_> = places
            .iter()
            .map(|&(file, index)| (surveys[file], &surveys[file].columns[index]))
            .collect();
        let among_decimal_commas = places.iter().any(|&(file, _)| has_commas[file]);
        let spelling = choose(name, &parts, among_decimal_commas, guesses);
        for (file, index) in places {
            layouts[file][position] = Some((index, spelling));
        }
        spellings.push((name, spelling));
    }
    let fields =
        spellings.iter().map(|(name, spelling)| Field::new(*name, spelling.data_type(), true));
    (Arc::new(Schema::new(Vec::from_iter(fields))), layouts, Style::of(surveys, &spellings))
}

fn has_decimal_commas(survey: &Survey) -> bool {
    survey.header.dialect.delimiter != b','
        && survey.columns.iter().any(|column| column.fits.choose() == Ok(DECIMAL_COMMA))
}

/// A column's spelling in all its files. Where that is text against expectation, it says why.
fn choose(
    name: &str,
    parts: &[(&Survey, &Tally)],
    among_decimal_commas: bool,
    guesses: &mut Vec<String>,
) -> Spellings {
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
            let is_at_top = *line <= survey.header.data.line + 2;
            let or_skip = ", and if the header is further down, 'skip_rows'";
            format!(
                "is not like its other values. If that means null, give the option 'null_value'{}",
                if is_at_top { or_skip } else { "" }
            )
        }
        Ok(spelling) => return spelling,
    };
    let file = &survey.name;
    guesses.push(format!(
        "'{file}': the column '{name}' is read as text, since '{value}' on line {line} {why}"
    ));
    TEXT
}

/// Declared columns go by name if all of them, or all of the header's, are found so. Else by position.
/// The file has `width` columns, which is one fewer than its header if each line ends with a delimiter.
pub(super) fn declared_layout(
    header: &Header,
    width: usize,
    schema: &Schema,
    options: &Options,
) -> Result<Vec<Cell>, String> {
    let (header, fields) = (&header.names, schema.fields());
    let find = |field: &Arc<Field>| {
        let exact = header.iter().position(|name| name == field.name());
        exact.or_else(|| header.iter().position(|name| are_alike(name, field.name())))
    };
    let mut places: Vec<_> = fields.iter().map(find).collect();
    if places.iter().flatten().count() < fields.len().min(width) {
        let fits = (width..=header.len()).contains(&fields.len());
        if !(fits || (header.len() < fields.len() && options.truncated_rows)) {
            return Err(format!("it has {width} columns, but {} are declared", fields.len()));
        }
        places = (0..fields.len()).map(Some).collect();
    }
    let cell = |(place, field): (Option<usize>, &Arc<Field>)| {
        Some((place?, Spellings::declared(field.data_type(), options)))
    };
    Ok(places.into_iter().zip(fields).map(cell).collect())
}

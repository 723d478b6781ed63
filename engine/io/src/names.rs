//! Matches the names in a file with those of its table, be they of columns or of a struct's fields.
//!
//! Letter case tells two names apart only where one file has both.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Fields};

pub(super) fn are_alike(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => a.to_lowercase() == b.to_lowercase(),
    }
}

pub(super) fn of(fields: &Fields) -> Vec<&str> {
    fields.iter().map(|field| field.name().as_str()).collect()
}

/// For each stored name, its position among the known ones. No position is given twice.
pub(super) fn align(known: &[&str], stored: &[&str]) -> Vec<Option<usize>> {
    if known == stored {
        return (0..stored.len()).map(Some).collect();
    }
    let mut free: HashMap<&str, usize> = known.iter().copied().zip(0..).collect();
    let mut positions = Vec::from_iter(stored.iter().map(|name| free.remove(name)));
    if free.is_empty() || !positions.contains(&None) {
        return positions;
    }
    let mut similar: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, name) in known.iter().enumerate().rev().filter(|(_, name)| free.contains_key(*name)) {
        similar.entry(name.to_lowercase()).or_default().push(at);
    }
    for (position, name) in positions.iter_mut().zip(stored) {
        *position = position.or_else(|| similar.get_mut(&name.to_lowercase())?.pop());
    }
    positions
}

/// [`align`] for a file's columns. Hive's ORC files can name theirs `_col0`, `_col1` and so on,
/// and those go by position.
pub(super) fn align_columns(table: &[&str], stored: &[&str]) -> Vec<Option<usize>> {
    let positions = align(table, stored);
    let is_numbered = |(at, name): (usize, &&str)| *name == format!("_col{at}");
    match positions.iter().all(Option::is_none) && stored.iter().enumerate().all(is_numbered) {
        true => (0..stored.len()).map(|at| (at < table.len()).then_some(at)).collect(),
        false => positions,
    }
}

/// The names of a table whose files have these, each as it is first spelt.
pub(super) fn union<'a>(files: impl IntoIterator<Item = Vec<&'a str>>) -> Vec<&'a str> {
    let mut all = Vec::new();
    for stored in files {
        let positions = align(&all, &stored);
        all.extend(stored.iter().zip(positions).filter(|(_, at)| at.is_none()).map(|new| *new.0));
    }
    all
}

/// A name for each column, none of them empty or repeated.
pub(super) fn distinct(names: &[&str]) -> Vec<String> {
    let (written, mut given): (HashSet<&str>, _) =
        (names.iter().copied().collect(), HashSet::new());
    let distinct = |(index, &name): (usize, &&str)| {
        let mut chosen = name.to_owned();
        while chosen.is_empty()
            || given.contains(&chosen)
            || (chosen != name && written.contains(chosen.as_str()))
        {
            chosen =
                format!("{}_{}", if chosen.is_empty() { "column" } else { &chosen }, index + 1);
        }
        given.insert(chosen.clone());
        chosen
    };
    names.iter().enumerate().map(distinct).collect()
}

/// Whether a reader that matches names exactly would miss a column of a file, or a field in one.
pub(super) fn are_respelt(table: &Fields, stored: &Fields) -> bool {
    let positions = align_columns(&of(table), &of(stored));
    stored.iter().zip(positions).any(|(own, position)| {
        position.map(|at| &table[at]).is_some_and(|field| {
            field.name() != own.name() || has_respelt_fields(field.data_type(), own.data_type())
        })
    })
}

fn has_respelt_fields(table: &DataType, stored: &DataType) -> bool {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    match (table, stored) {
        (Struct(table), Struct(stored)) => are_respelt(table, stored),
        (
            List(a) | LargeList(a) | FixedSizeList(a, _),
            List(b) | LargeList(b) | FixedSizeList(b, _),
        ) => has_respelt_fields(a.data_type(), b.data_type()),
        // Arrow's cast of a map does not match the fields in its values by name at all.
        (Map(a, _), Map(b, _)) => {
            let (a, b) = (a.data_type(), b.data_type());
            !a.equals_datatype(b) || has_respelt_fields(a, b)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_name_goes_first_and_no_column_is_taken_twice() {
        assert_eq!(align(&["ID", "É"], &["é", "id", "ID"]), [Some(1), None, Some(0)]);
        assert_eq!(union([vec!["Id"], vec!["id", "ID"], vec!["iD", "n"]]), ["Id", "ID", "n"]);
    }
}

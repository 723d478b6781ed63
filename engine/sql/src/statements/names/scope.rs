//! The columns that are in sight, and which of them a name means.

use arrow::datatypes::{DataType, Fields};
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use pelton_base::{Error, Result};

#[derive(Clone, Default)]
pub(super) struct Column {
    pub name: String,
    /// Known only for a table's own columns, wherever they are passed on unchanged.
    pub data_type: Option<DataType>,
    /// For a key that the sides of a join share: the columns whose first known value it has.
    pub sources: Vec<Expr>,
    /// A shared key has taken its place, so it needs its table's name.
    pub hidden: bool,
}

impl Column {
    pub fn named(name: &Ident) -> Self {
        Self { name: normalized(name), ..Self::default() }
    }

    pub fn all_of(fields: &Fields) -> Vec<Self> {
        let column = |field: &arrow::datatypes::FieldRef| Self {
            name: field.name().clone(),
            data_type: Some(field.data_type().clone()),
            ..Self::default()
        };
        fields.iter().map(column).collect()
    }
}

/// An item of a `FROM` clause, or the keys that a join's sides share. Columns that no plain name can mean may be left out.
#[derive(Clone, Default)]
pub(super) struct Relation {
    pub name: Option<String>,
    /// The catalog and schema that were written before the name.
    pub qualifiers: Vec<Ident>,
    pub columns: Vec<Column>,
}

impl Relation {
    pub fn unnamed(columns: Vec<Column>) -> Self {
        Self { columns, ..Self::default() }
    }

    pub fn full_name(&self) -> Option<Vec<Ident>> {
        Some(self.qualifiers.iter().cloned().chain([quoted(self.name.as_ref()?)]).collect())
    }

    pub fn visible(&self) -> impl Iterator<Item = &Column> + Clone {
        self.columns.iter().filter(|column| !column.hidden)
    }
}

pub(in crate::statements) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// The name that DataFusion reads an identifier as.
pub(in crate::statements) fn normalized(name: &Ident) -> String {
    match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_ascii_lowercase(),
    }
}

pub(super) fn same_letters(a: &str, b: &str) -> bool {
    match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => a.to_lowercase() == b.to_lowercase(),
    }
}

/// The column that a name means. Among columns that differ only in case, it must be spelt as one.
pub(super) fn pick<'a>(
    columns: impl IntoIterator<Item = &'a Column> + Clone,
    name: &Ident,
) -> Result<Option<&'a Column>> {
    let exact = columns.clone().into_iter().find(|column| column.name == name.value);
    if exact.is_some() || name.quote_style.is_some() {
        return Ok(exact);
    }
    only(columns.into_iter().filter(|column| same_letters(&column.name, &name.value)), name)
}

/// The column of any of these relations that a name means.
pub(super) fn pick_among<'a>(
    relations: &'a [Relation],
    name: &Ident,
) -> Result<Option<&'a Column>> {
    let picked = relations.iter().filter_map(|relation| pick(relation.visible(), name).transpose());
    only(picked.collect::<Result<Vec<_>>>()?.into_iter(), name)
}

/// Columns of one spelling are left for DataFusion to tell apart.
fn only<'a>(
    mut matches: impl Iterator<Item = &'a Column>,
    name: &Ident,
) -> Result<Option<&'a Column>> {
    let Some(first) = matches.next() else { return Ok(None) };
    match matches.find(|other| other.name != first.name) {
        None => Ok(Some(first)),
        Some(other) => Err(Error::sql(format!(
            "the name {name}{} is ambiguous: it matches \"{}\" and \"{}\". Put the one you mean in \
             double quotes",
            name.span.start, first.name, other.name
        ))),
    }
}

/// Rewrites a name so that DataFusion reads it as the column's.
pub(super) fn respell(name: &mut Ident, column: &Column) {
    name.value.clone_from(&column.name);
    if normalized(name) != column.name {
        name.quote_style = Some('"');
    }
}

/// Follows `column.name`, if the column is a struct or a list of them.
pub(super) fn descend(column: &Column, name: &mut Ident) -> Result<Option<Column>> {
    let mut data_type = column.data_type.as_ref();
    while let Some(
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
    ) = data_type
    {
        data_type = Some(item.data_type());
    }
    let Some(DataType::Struct(fields)) = data_type else { return Ok(None) };
    let field = pick(&Column::all_of(fields), name)?.cloned();
    Ok(field.inspect(|field| respell(name, field)))
}

//! Makes the files that a `COPY` adds to a folder like those that are there: in their names and
//! types, and for CSV in their header, order and spellings. Other engines could not read a mix.

use std::io;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use pelton_base::Result;
use pelton_base::error::Plain;

use super::formats::Kind;
use super::options::Options;
use super::plan::{Write, unwritable};
use super::task::Instructions;
use crate::commit::{Target, WriteMode};
use crate::schema::common;
use crate::text::Style;
use crate::{Declaration, FileTable, Source, names};

/// So many of a folder's last files are tried as its model.
const TRIED_FILES: usize = 8;

/// Gives the rows in the order of columns that `write` then has.
pub(super) async fn follow_old_files(
    write: &mut Write,
    rows: LogicalPlan,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let keeps_files = matches!(write.mode, WriteMode::Append | WriteMode::OverwritePartitions);
    if !keeps_files || matches!(write.kind, Kind::Json | Kind::Text) {
        return Ok(rows);
    }
    let Some((name, old)) = model(write, rows.schema().as_arrow(), state).await? else {
        return Ok(rows);
    };
    let (schema, stored) =
        (old.snapshot.schema.file_schema(), Instructions::stored(write.columns.len(), &write.keys));
    let new = Vec::from_iter(stored.iter().map(|&at| write.columns[at].name.as_str()));
    let positions = names::align(&names::of(schema.fields()), &new);
    let output = write.name.clone();
    let refusal = |cause: String| unwritable(&output)(io::Error::other(cause));
    for (&at, position) in stored.iter().zip(&positions) {
        let Some(field) = position.map(|position| schema.field(position)) else { continue };
        let (column, given) = (&mut write.columns[at], rows.schema().field(at).data_type());
        column.name.clone_from(field.name());
        if matches!(write.kind, Kind::Parquet | Kind::Arrow) {
            let known = field.data_type();
            common(known, given).ok_or_else(|| {
                refusal(format!(
                    "the column '{}' is {known} in '{name}', but would be {given} in new files. Cast it",
                    column.name
                ))
            })?;
            column.stored_as = Some(joined_type(known, given));
        }
    }
    match &old.snapshot.remarks.style {
        Some(style) => {
            let old = OldCsv { name: &name, style, columns: names::of(schema.fields()) };
            old.set_options(write, &stored, &positions).map_err(refusal)?;
            // Spark reads all files of a folder by the positions in one header.
            let order =
                stored.iter().zip(&positions).sorted_by_key(|(_, old)| old.unwrap_or(usize::MAX));
            let order = Vec::from_iter(order.map(|(at, _)| *at));
            if order == stored { Ok(rows) } else { reorder(write, rows, order) }
        }
        None => Ok(rows),
    }
}

/// The files that stand for all of the folder's, and the name of one.
async fn model(
    write: &Write,
    new: &Schema,
    state: &SessionState,
) -> Result<Option<(String, FileTable)>> {
    let target = Target::folder(&write.place).await.map_err(unwritable(&write.name))?;
    let files = target.data_files().await.map_err(unwritable(&write.name))?;
    let start = if write.place.local_path().is_some() { "/" } else { write.place.url.as_str() };
    let open = |below: &str| {
        let given = ["quote", "escape", "null_value"].into_iter();
        let options = given.filter_map(|name| Some((name.into(), write.options.get(name)?.into())));
        let mut declaration =
            Declaration { options: options.collect(), is_quiet: true, ..Declaration::default() };
        if let Some(rare) = write
            .options
            .get("delimiter")
            .filter(|sign| !matches!(*sign, "," | ";" | "|" | "\t" | "\\t"))
        {
            declaration.options.insert("delimiter".into(), rare.into());
        }
        let kind = if write.kind == Kind::Tsv { Kind::Csv } else { write.kind };
        declaration.format = Some(kind.extension().into());
        let path = format!("{start}{}/{below}", write.place.path);
        async move { Source::new(&[path], declaration)?.open(state).await }
    };
    // A file may be empty, on the move, or in another format, which the commit will refuse.
    for name in files.iter().rev().take(TRIED_FILES) {
        let Ok(file) = open(name).await else { continue };
        let needs_all = files.len() > 1 && leaves_decimal_sign_open(&file, new);
        let all = if needs_all { open("").await.ok() } else { None };
        return Ok(Some((name.clone(), all.unwrap_or(file))));
    }
    Ok(None)
}

/// Whether other files could have decimal commas where this one has fewer columns of fractions.
fn leaves_decimal_sign_open(file: &FileTable, new: &Schema) -> bool {
    let fractions = |schema: &Schema| {
        let types = schema.fields().iter().map(|field| field.data_type());
        types.filter(|own| own.is_floating() || own.is_decimal()).count()
    };
    file.snapshot.remarks.style.as_ref().is_some_and(|style| style.delimiter != b',')
        && fractions(file.snapshot.schema.file_schema()) < fractions(new)
}

struct OldCsv<'a> {
    name: &'a str,
    style: &'a Style,
    columns: Vec<&'a str>,
}

impl OldCsv<'_> {
    /// `positions` has the old column, if any, of each new one in `stored`.
    fn set_options(
        &self,
        write: &mut Write,
        stored: &[usize],
        positions: &[Option<usize>],
    ) -> Result<(), String> {
        let (name, width, count) = (self.name, self.columns.len(), stored.len());
        if let Some(given) = write.options.get("delimiter").filter(|_| width > 1)
            && given.replace("\\t", "\t").as_bytes() != [self.style.delimiter]
        {
            let sign = char::from(self.style.delimiter);
            return Err(format!(
                "'{name}' has the delimiter {sign:?}, and new files would have '{given}'"
            ));
        }
        let has_header = self.has_header(&write.options, positions.iter().any(Option::is_some))?;
        if !has_header && count != width {
            return Err(format!(
                "'{name}' has {width} columns and no header, and new files would have {count}"
            ));
        }
        let own_name = |old: &str| {
            let old = self.columns.iter().position(|name| *name == old)?;
            let at =
                if has_header { positions.iter().position(|own| *own == Some(old))? } else { old };
            Some(write.columns[stored[at]].name.clone())
        };
        adopt(self.style, own_name, &mut write.options);
        Ok(())
    }

    /// Whether new files get a header, or else why they cannot be written.
    fn has_header(&self, options: &Options, shares_names: bool) -> Result<bool, String> {
        let given = options.get("has_header").map(|flag| flag.eq_ignore_ascii_case("true"));
        let name = self.name;
        match (given, self.style.has_header, shares_names) {
            (Some(true), false, _) => {
                Err(format!("'{name}' has no header, and new files would have one"))
            }
            (Some(false), true, true) => {
                Err(format!("'{name}' has a header, and new files would have none"))
            }
            (None, true, false) => Err(format!(
                "the first row of '{name}' names none of the new columns. If the files have no \
                 header, set the option 'has_header' to false"
            )),
            _ => Ok(given.unwrap_or(self.style.has_header)),
        }
    }
}

/// Sets the options of CSV that the user has left open. `own_name` gives the new column for an old one.
pub(super) fn adopt(
    style: &Style,
    own_name: impl Fn(&str) -> Option<String>,
    options: &mut Options,
) {
    options.suggest("has_header", &style.has_header.to_string());
    options.suggest("delimiter", &char::from(style.delimiter).to_string());
    if let Some(escape) = style.escape {
        options.suggest("escape", &char::from(escape).to_string());
    }
    for name in style.decimal_commas.iter().filter_map(|name| own_name(name)) {
        options.suggest(&format!("decimal_separator::{name}"), ",");
    }
    if options.get("date_format").or(options.get("timestamp_format")).is_none() {
        for (name, format) in &style.date_formats {
            if let Some(name) = own_name(name) {
                options.suggest(&format!("date_format::{name}"), format);
            }
        }
    }
}

/// `order` lists the columns that are in the files. The keys follow them.
fn reorder(write: &mut Write, rows: LogicalPlan, mut order: Vec<usize>) -> Result<LogicalPlan> {
    let first_key = order.len();
    order.extend(&write.keys);
    write.columns = order.iter().map(|&at| write.columns[at].clone()).collect();
    write.keys = (first_key..order.len()).collect();
    let columns = rows.schema().columns();
    let columns = order.iter().map(|&at| Expr::Column(columns[at].clone()));
    LogicalPlanBuilder::new(rows).project(columns).and_then(LogicalPlanBuilder::build).plain()
}

/// The type in which values of the type `new` are stored beside files that have `old`. It is the
/// old one, but for the differences that every reader of Parquet bridges.
pub(super) fn joined_type(old: &DataType, new: &DataType) -> DataType {
    use DataType::{Dictionary, FixedSizeList, LargeList, List, Map, Null, Struct, Timestamp};
    match (old, new) {
        (Null, _) => new.clone(),
        (Dictionary(_, values), _) => joined_type(values, new),
        (_, Dictionary(_, values)) => joined_type(old, values),
        _ if (old.is_string() && new.is_string()) || (old.is_binary() && new.is_binary()) => {
            new.clone()
        }
        (Timestamp(old, zone), Timestamp(new, _)) => {
            Timestamp(*old.max(new.min(&TimeUnit::Microsecond)), zone.clone())
        }
        (List(old) | LargeList(old), List(new) | LargeList(new) | FixedSizeList(new, _)) => {
            DataType::new_list(joined_type(old.data_type(), new.data_type()), true)
        }
        (Struct(old), Struct(new)) => Struct(joined_fields(old, new)),
        (Map(old, _), Map(pair, is_sorted)) => {
            let (Struct(old), Struct(new)) = (old.data_type(), pair.data_type()) else {
                return new.clone();
            };
            let parts = old.iter().zip(new).map(|(old, new)| {
                Field::clone(new).with_data_type(joined_type(old.data_type(), new.data_type()))
            });
            Map(Field::new_struct(pair.name(), Fields::from_iter(parts), false).into(), *is_sorted)
        }
        _ => old.clone(),
    }
}

/// A field that the old files lack is kept.
fn joined_fields(old: &Fields, new: &Fields) -> Fields {
    let positions = names::align(&names::of(old), &names::of(new));
    let fields =
        new.iter().zip(positions).map(|(field, position)| match position.map(|at| &old[at]) {
            Some(old) => {
                Field::new(old.name(), joined_type(old.data_type(), field.data_type()), true)
            }
            None => Field::clone(field),
        });
    fields.collect()
}

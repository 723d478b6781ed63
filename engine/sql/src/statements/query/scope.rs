//! The columns that are in sight, and which of them a name means.

use std::sync::Arc;

use datafusion::common::{
    Column, DFSchema, DFSchemaRef, DataFusionError, Diagnostic, Result, SchemaError, Span,
    TableReference, plan_err,
};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::Ident;
use itertools::Itertools;
use pelton_base::options::is_spark_dialect;

use crate::members::{member, same_letters};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    Shown,
    /// Another column has taken its place, so it needs its table's name.
    Qualified,
    /// A second name of a column, or one that a function reads. `*` leaves it out.
    Synonym,
}

/// A value that a name can mean.
#[derive(Clone)]
pub(super) struct Named {
    /// Its table's name, after any catalog and schema.
    pub table: Arc<[String]>,
    pub name: String,
    pub value: Expr,
    pub visibility: Visibility,
}

impl Named {
    pub fn new(name: impl Into<String>, value: Expr) -> Self {
        Self { table: Arc::default(), name: name.into(), value, visibility: Visibility::Shown }
    }

    /// One that `*` leaves out.
    pub fn hidden(name: &str, value: Expr) -> Self {
        Self { visibility: Visibility::Synonym, ..Self::new(name, value) }
    }

    pub fn without_table(&self) -> Self {
        Self::new(&self.name, self.value.clone())
    }

    pub fn is_shown(&self) -> bool {
        self.visibility == Visibility::Shown
    }
}

/// Rows, and what their columns are called. The plan may have further columns, and other names.
#[derive(Clone)]
pub(super) struct Relation {
    pub plan: LogicalPlan,
    pub columns: Vec<Named>,
}

impl Relation {
    pub fn of(plan: LogicalPlan) -> Self {
        let columns =
            plan.schema().iter().map(|own| Named::new(own.1.name(), own.into())).collect();
        Self { plan, columns }
    }

    pub fn shown(&self) -> impl Iterator<Item = &Named> + Clone {
        self.columns.iter().filter(|column| column.is_shown())
    }

    pub fn in_table(mut self, table: Arc<[String]>) -> Self {
        self.columns.iter_mut().for_each(|column| column.table = Arc::clone(&table));
        self
    }

    pub fn scope(&self) -> Scope {
        Scope::of(Arc::clone(self.plan.schema()), self.columns.clone())
    }
}

/// How a clause sees the columns that its `SELECT` gives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    /// The clause comes before them, as `WHERE` does.
    Hidden,
    /// Behind the columns of `FROM`, as in `GROUP BY`.
    Behind,
    /// Behind those of outer queries too.
    Last,
    /// In front of them, except inside an aggregate, as in `ORDER BY`.
    InFront,
}

#[derive(Clone)]
pub(super) struct Scope {
    pub schema: DFSchemaRef,
    pub columns: Vec<Named>,
    pub outputs: Vec<Named>,
    pub sight: Sight,
}

impl Scope {
    pub fn of(schema: DFSchemaRef, columns: Vec<Named>) -> Self {
        Self { schema, columns, outputs: Vec::new(), sight: Sight::Hidden }
    }

    pub fn empty() -> Self {
        Self::of(Arc::new(DFSchema::empty()), Vec::new())
    }

    pub fn no_column(&self, path: &[Ident], spelling: Spelling) -> DataFusionError {
        let mut parts = Vec::from_iter(path.iter().map(|part| spelling.stored(part)));
        let name = parts.pop().unwrap_or_default();
        let field =
            Column::new((!parts.is_empty()).then(|| TableReference::bare(parts.join("."))), name);
        let known = self.columns.iter().filter(|own| own.visibility != Visibility::Synonym);
        let valid_fields = known.chain(&self.outputs).map(|column| {
            Column::new(column.table.last().map(|own| TableReference::bare(&**own)), &column.name)
        });
        let error = SchemaError::FieldNotFound {
            field: field.into(),
            valid_fields: valid_fields.collect(),
        };
        placed(DataFusionError::SchemaError(error.into(), None.into()), &path[0])
    }
}

/// Tells where in the statement an error is.
pub(super) fn placed(error: DataFusionError, name: &Ident) -> DataFusionError {
    error.with_diagnostic(Diagnostic::new_error("", Span::try_from_sqlparser_span(name.span)))
}

/// Whether letter case counts in names.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    always_counts: bool,
    /// Spark keeps the case of a name, and heeds it not even in quotes.
    is_spark: bool,
}

impl Spelling {
    pub fn of(options: &ConfigOptions) -> Self {
        let always_counts = !options.sql_parser.enable_ident_normalization;
        Self { always_counts, is_spark: is_spark_dialect(options) }
    }

    pub fn is_exact(self, name: &Ident) -> bool {
        self.always_counts || (name.quote_style.is_some() && !self.is_spark)
    }

    /// The name that an alias gives.
    pub fn stored(self, name: &Ident) -> String {
        match self.is_spark || self.is_exact(name) {
            true => name.value.clone(),
            false => name.value.to_ascii_lowercase(),
        }
    }

    pub fn matches(self, name: &Ident, stored: &str) -> bool {
        name.value == stored || (!self.is_exact(name) && same_letters(&name.value, stored))
    }

    pub fn is_of(self, column: &Named, table: &[Ident]) -> bool {
        let mut pairs = table.iter().rev().zip(column.table.iter().rev()).enumerate();
        table.len() <= column.table.len()
            && pairs.all(|(at, (name, stored))| {
                self.matches(name, stored) || name.value == ["", "default", "spark_catalog"][at]
            })
    }

    /// The position of the column that a name means. Among those of a table that differ only in
    /// case, it must be spelt as one.
    pub fn position(self, all: &[Named], table: &[Ident], name: &Ident) -> Result<Option<usize>> {
        let is_meant = |column: &Named| {
            self.matches(name, &column.name)
                && self.is_of(column, table)
                && (column.visibility != Visibility::Qualified || !table.is_empty())
        };
        let mut found = Vec::from_iter(all.iter().positions(is_meant));
        let prefer = |found: &mut Vec<usize>, test: &dyn Fn(&Named) -> bool| {
            if found.iter().any(|&at| test(&all[at])) {
                found.retain(|&at| test(&all[at]));
            }
        };
        prefer(&mut found, &|column| column.visibility != Visibility::Synonym);
        if found.iter().map(|&at| &all[at].table).all_equal() {
            prefer(&mut found, &|column| column.name == name.value);
        }
        let Some(&first) = found.first() else { return Ok(None) };
        let Some(&other) = found.iter().find(|&&at| all[at].value != all[first].value) else {
            return Ok(Some(first));
        };
        let (first, other, place) = (&all[first], &all[other], name.span.start);
        match (first.table.last(), other.table.last()) {
            _ if first.name != other.name && !self.is_spark => plan_err!(
                "the name {name}{place} is ambiguous: it matches \"{}\" and \"{}\". Put the one you \
                 mean in double quotes",
                first.name,
                other.name
            ),
            (Some(a), Some(b)) if a != b => {
                plan_err!("the name {name}{place} is ambiguous: write {a}.{name} or {b}.{name}")
            }
            _ => plan_err!("the name {name}{place} is ambiguous: several columns have it"),
        }
    }

    /// Where a path's column is, and the names of the fields that follow it.
    pub fn locate<'a>(
        self,
        all: &[Named],
        path: &'a [Ident],
    ) -> Result<Option<(usize, &'a [Ident])>> {
        const MOST_QUALIFIERS: usize = 3;
        for start in (0..path.len().min(MOST_QUALIFIERS + 1)).rev() {
            if let Some(at) = self.position(all, &path[..start], &path[start])? {
                return Ok(Some((at, &path[start + 1..])));
            }
        }
        Ok(None)
    }

    /// What `column`, `table.column`, `column.field` or a longer path ends at.
    pub fn find(self, all: &[Named], path: &[Ident], schema: &DFSchema) -> Result<Option<Named>> {
        let Some((at, fields)) = self.locate(all, path)? else { return Ok(None) };
        self.descend(all[at].without_table(), fields, schema).map(Some)
    }

    pub fn descend(self, column: Named, fields: &[Ident], schema: &DFSchema) -> Result<Named> {
        fields.iter().try_fold(column, |parent, field| {
            let found = member(parent.value, &field.value, self.is_exact(field), schema);
            let (value, name) = found.map_err(|error| placed(error, field))?;
            Ok(Named::new(name, value))
        })
    }
}

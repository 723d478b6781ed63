//! The columns that stand for a Rust type.

use std::any::type_name;
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use pelton_base::{Error, Result};
use pelton_operators::drops_fraction;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::utils::{Item, Items};

use crate::steps::Data;

pub(super) struct Shape<T> {
    /// The items as one column.
    whole: FieldRef,
    schema: SchemaRef,
    kind: Kind,
    items: PhantomData<fn() -> T>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Single,
    Tuple,
    Struct,
}

fn misfit<T>(cause: impl Display) -> Error {
    Error::input(format!("columns and the type {} do not go together: {cause}", type_name::<T>()))
}

impl<T: Data> Shape<T> {
    pub fn of() -> Result<Self> {
        let options = TracingOptions::new()
            .allow_null_fields(true)
            .map_as_struct(false)
            .sequence_as_large_list(false)
            .enums_without_data_as_strings(true);
        let whole = Vec::<FieldRef>::from_type::<Item<T>>(options).map_err(misfit::<T>)?.remove(0);
        let renamed = |field: &Field, name: String| field.clone().with_name(name);
        let (kind, fields) = match whole.data_type() {
            DataType::Struct(parts) if !whole.is_nullable() && !parts.is_empty() => {
                let is_tuple = parts[0].name() == "0";
                let name = |at: usize| {
                    if is_tuple { format!("_{}", at + 1) } else { parts[at].name().clone() }
                };
                let fields = parts.iter().enumerate().map(|(at, part)| renamed(part, name(at)));
                (if is_tuple { Kind::Tuple } else { Kind::Struct }, fields.collect())
            }
            _ => (Kind::Single, vec![renamed(&whole, "value".into())]),
        };
        Ok(Self { whole, schema: Arc::new(Schema::new(fields)), kind, items: PhantomData })
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub fn batch(&self, items: &[T]) -> Result<RecordBatch> {
        let whole = serde_arrow::to_arrow(std::slice::from_ref(&self.whole), Items(items));
        let whole = whole.map_err(misfit::<T>)?;
        let columns = match self.kind {
            Kind::Single => whole,
            _ => whole[0].as_struct().columns().to_vec(),
        };
        let columns =
            columns.iter().map(pelton_base::columns::spread_nulls).collect::<Result<_, _>>();
        columns
            .and_then(|columns| RecordBatch::try_new(self.schema(), columns))
            .map_err(misfit::<T>)
    }

    pub fn items(&self, batch: &RecordBatch) -> Result<Vec<T>> {
        let (wanted, given) = (self.schema.fields().len(), batch.num_columns());
        if self.kind != Kind::Struct && wanted != given {
            return Err(misfit::<T>(format!("it takes {wanted} of them, and there are {given}")));
        }
        let columns = (0..wanted).map(|at| self.column(batch, at)).collect::<Result<Vec<_>>>()?;
        let whole = match self.whole.data_type() {
            DataType::Struct(parts) if self.kind != Kind::Single => {
                let whole = StructArray::try_new(parts.clone(), columns, None);
                vec![Arc::new(whole.map_err(misfit::<T>)?) as ArrayRef]
            }
            _ => columns,
        };
        let items = serde_arrow::from_arrow(std::slice::from_ref(&self.whole), &whole);
        items.map(|Items(items)| items).map_err(misfit::<T>)
    }

    fn column(&self, batch: &RecordBatch, at: usize) -> Result<ArrayRef> {
        let (wanted, given) = (self.schema.field(at), batch.schema_ref().fields());
        let at = if self.kind == Kind::Struct { position::<T>(wanted.name(), given)? } else { at };
        let (column, to) = (batch.column(at), wanted.data_type());
        let fault = |cause: &dyn Display| misfit::<T>(format!("'{}': {cause}", given[at].name()));
        if drops_fraction(column.data_type(), to) {
            return Err(fault(&format!("{} has fractions, and {to} has none", column.data_type())));
        } else if !wanted.is_nullable() && column.logical_null_count() > 0 {
            return Err(fault(&"it has a null, which needs an `Option`"));
        }
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(column, to, &exactly).map_err(|cause| fault(&cause))
    }
}

/// A name matches in any letter case, unless that is ambiguous.
fn position<T>(name: &str, given: &[FieldRef]) -> Result<usize> {
    let matching = |is_match: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..given.len()).filter(|&at| is_match(given[at].name())))
    };
    let similar = matching(&|other| other.to_lowercase() == name.to_lowercase());
    match (&matching(&|other| other == name)[..], &similar[..]) {
        (&[at], _) | (_, &[at]) => Ok(at),
        (_, []) => Err(misfit::<T>(format!("there is no column '{name}'"))),
        _ => Err(misfit::<T>(format!("several columns are named '{name}'"))),
    }
}

//! Casts of structs by the positions of their fields, as Spark has them.

use std::sync::Arc;

use arrow::array::{ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::Expr;

use crate::intrinsic::Intrinsic;

/// Gives the fields within a value the names that the result's type has.
pub(super) static RENAME: Intrinsic =
    Intrinsic::new("spark_rename", |all, kind| relabel(&all[0], kind));

pub(super) fn children(kind: &DataType) -> &[FieldRef] {
    match kind {
        DataType::Struct(fields) => fields,
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
            std::slice::from_ref(item)
        }
        _ => &[],
    }
}

fn relabel(values: &ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    let data = values.to_data();
    if children(kind).is_empty() {
        return Ok(Arc::clone(values));
    }
    let inner = data.child_data().iter().zip(children(kind));
    let inner = inner
        .map(|(own, field)| Ok(relabel(&make_array(own.clone()), field.data_type())?.to_data()));
    let inner = inner.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(kind.clone()).child_data(inner).build()?))
}

/// The type with the names of another's fields, wherever the two have one shape.
fn with_names(own: &DataType, other: &DataType) -> DataType {
    let field = |own: &FieldRef, other: &FieldRef| {
        own.as_ref().clone().with_data_type(with_names(own.data_type(), other.data_type()))
    };
    match (own, other) {
        (DataType::Struct(a), DataType::Struct(b)) if a.len() == b.len() => DataType::Struct(
            a.iter().zip(b).map(|(a, b)| field(a, b).with_name(b.name())).collect(),
        ),
        (DataType::List(a), DataType::List(b) | DataType::LargeList(b)) => {
            DataType::List(field(a, b).into())
        }
        (DataType::Map(a, is_sorted), DataType::Map(b, _)) => {
            DataType::Map(field(a, b).into(), *is_sorted)
        }
        _ => own.clone(),
    }
}

/// Makes DataFusion, which goes by names, pair a value's fields with those of a type by position.
pub fn by_position(value: &mut Expr, own: &DataType, other: &DataType) -> bool {
    let renamed = with_names(own, other);
    let is_changed = renamed != *own;
    if is_changed {
        *value = RENAME.call(vec![std::mem::take(value)], renamed);
    }
    is_changed
}

//! Columns that are declared `CHAR(n)`. Their values are padded with spaces when they are read or
//! written, and so is what they are compared with.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference, exec_err};
use datafusion::logical_expr::{DmlStatement, Expr, ExprSchemable, LogicalPlan, Projection, lit};
use pelton_base::columns::CHAR_WIDTH;

use crate::intrinsic::Intrinsic;

/// Takes text and a width. Longer text stays as it is.
pub(super) static PAD: Intrinsic = Intrinsic::new("spark_pad", |all, kind| pad(all, kind, false));

/// The same for a value that is stored, which must fit but for its spaces.
pub(super) static FIT: Intrinsic = Intrinsic::new("spark_fit", |all, kind| pad(all, kind, true));

pub(super) fn field(width: u64) -> Field {
    let metadata = HashMap::from([(CHAR_WIDTH.into(), width.to_string())]);
    Field::new("", DataType::Utf8View, true).with_metadata(metadata)
}

fn width(field: &Field) -> Option<i64> {
    field.metadata().get(CHAR_WIDTH)?.parse().ok()
}

/// Gives such columns and literals one width, if there are no other operands.
pub(super) fn pad_alike(operands: &mut [&mut Expr], schema: &DFSchema) {
    let declared = |operand: &Expr| match operand {
        Expr::Column(_) | Expr::OuterReferenceColumn(..) => {
            width(&operand.to_field(schema).ok()?.1)
        }
        _ => None,
    };
    if operands.iter().all(|operand| declared(operand).is_none()) {
        return;
    }
    let length = |operand: &Expr| match operand.as_literal() {
        Some(ScalarValue::Null) => Some(None),
        Some(value) => Some(value.try_as_str()?.map(|text| text.chars().count() as i64)),
        None => declared(operand).map(Some),
    };
    let Some(lengths) = operands.iter().map(|own| length(own)).collect::<Option<Vec<_>>>() else {
        return;
    };
    let widest = lengths.iter().copied().max().flatten();
    for (operand, own) in operands.iter_mut().zip(lengths) {
        if own.is_some() && own != widest {
            **operand = PAD.call(
                vec![std::mem::take(*operand), lit(ScalarValue::Int64(widest))],
                DataType::Utf8View,
            );
        }
    }
}

/// Pads the columns of a table's scan.
pub(super) fn on_read(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = Arc::clone(plan.schema());
    if !matches!(plan, LogicalPlan::TableScan(_)) || schema.iter().all(|own| width(own.1).is_none())
    {
        return Ok(Transformed::no(plan));
    }
    let columns = schema.iter().map(|(table, field)| {
        let column = Expr::Column(Column::from((table, field)));
        applied(&PAD, column, table, field)
    });
    let projection = Projection::try_new(columns.collect(), plan.into())?;
    Ok(Transformed::yes(LogicalPlan::Projection(projection)))
}

/// Pads the values of an `INSERT` or an `UPDATE`.
pub(super) fn on_write(change: &mut DmlStatement) -> Result<()> {
    let target = change.target.schema();
    if let LogicalPlan::Projection(values) = change.input.as_ref()
        && target.fields().iter().any(|field| width(field).is_some())
    {
        let columns = values.expr.iter().zip(target.fields());
        let columns = columns.map(|(value, field)| applied(&FIT, value.clone(), None, field));
        let projection = Projection::try_new(columns.collect(), Arc::clone(&values.input))?;
        change.input = LogicalPlan::Projection(projection).into();
    }
    Ok(())
}

fn applied(
    function: &'static Intrinsic,
    value: Expr,
    table: Option<&TableReference>,
    field: &Field,
) -> Expr {
    let Some(width) = width(field) else { return value };
    function
        .call(vec![value.unalias(), lit(width)], field.data_type().clone())
        .alias_qualified_with_metadata(
            table.cloned(),
            field.name(),
            Some(FieldMetadata::from(field.metadata())),
        )
}

fn pad(columns: &[ArrayRef], kind: &DataType, must_fit: bool) -> Result<ArrayRef> {
    let texts = cast(&columns[0], &DataType::Utf8)?;
    let rows = texts.as_string::<i32>().iter().zip(columns[1].as_primitive::<Int64Type>().values());
    let padded = rows.map(|(text, width)| {
        let (Some(text), width) = (text, *width as usize) else { return Ok(None) };
        let text = if must_fit { text.trim_end_matches(' ') } else { text };
        match text.chars().count() {
            length if must_fit && length > width => {
                exec_err!("'{text}' is too long for CHAR({width})")
            }
            length => Ok(Some(text.to_owned() + &" ".repeat(width.saturating_sub(length)))),
        }
    });
    Ok(cast(&padded.collect::<Result<StringArray>>()?, kind)?)
}

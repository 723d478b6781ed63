//! What Spark's dialect changes in a statement's whole plan.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, Projection, Union, WriteOp, cast};

use super::characters;
use super::coercion::type_of;

pub fn settle(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.apply_with_subqueries(|node| check_types(node).map(|()| TreeNodeRecursion::Continue))?;
    // These need their table's scan as it is.
    let changes_rows = plan.exists(|node| {
        Ok(matches!(node, LogicalPlan::Dml(own) if !matches!(own.op, WriteOp::Insert(_))))
    })?;
    let padded = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Dml(mut change) => {
            characters::on_write(&mut change)?;
            Ok(Transformed::yes(LogicalPlan::Dml(change)))
        }
        LogicalPlan::Union(union) => widen_floats(union),
        other if changes_rows => Ok(Transformed::no(other)),
        other => characters::on_read(other),
    })?;
    Ok(padded.data)
}

/// A `FLOAT` that meets an integer becomes a `DOUBLE`.
fn widen_floats(mut union: Union) -> Result<Transformed<LogicalPlan>> {
    let has = |at: usize, test: fn(&DataType) -> bool| {
        union.inputs.iter().any(|input| test(input.schema().field(at).data_type()))
    };
    let is_mixed = |at| has(at, |own| *own == DataType::Float32) && has(at, DataType::is_integer);
    let mixed = Vec::from_iter((0..union.schema.fields().len()).map(is_mixed));
    if !mixed.contains(&true) {
        return Ok(Transformed::no(LogicalPlan::Union(union)));
    }
    for input in &mut union.inputs {
        let columns =
            input.schema().columns().into_iter().zip(&mixed).map(
                |(own, is_mixed)| match is_mixed {
                    true => cast(own.clone().into(), DataType::Float64)
                        .alias_qualified(own.relation, own.name),
                    false => own.into(),
                },
            );
        *input =
            LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::clone(input))?)
                .into();
    }
    Ok(Transformed::yes(LogicalPlan::Union(union)))
}

/// Where text meets a number, Spark reads it as a `BIGINT` or a `DOUBLE`. DataFusion would make the
/// number text in a union, and elsewhere round the text to the number's type.
fn check_types(plan: &LogicalPlan) -> Result<()> {
    let rounds = |kind: &DataType| kind.is_decimal() || *kind == DataType::Float32;
    let meet = |a: &DataType, b: &DataType, is_number: &dyn Fn(&DataType) -> bool| match a
        .is_string()
        && is_number(b)
        || b.is_string() && is_number(a)
    {
        true => plan_err!("a column of {a} meets one of {b}. Cast one of them"),
        false => Ok(()),
    };
    match plan {
        LogicalPlan::Union(union) => {
            for pair in union.inputs.windows(2) {
                for (a, b) in pair[0].schema().fields().iter().zip(pair[1].schema().fields()) {
                    meet(a.data_type(), b.data_type(), &DataType::is_numeric)?;
                }
            }
        }
        LogicalPlan::Join(join) => {
            for (a, b) in &join.on {
                meet(&type_of(a, join.left.schema()), &type_of(b, join.right.schema()), &rounds)?;
            }
        }
        _ => {}
    }
    Ok(())
}

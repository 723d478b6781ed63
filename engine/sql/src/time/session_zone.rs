//! Puts the instants of a table in the session's zone, whatever zone they were stored with.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, WriteOp, cast};
use pelton_base::options::{UTC, session_zone};
use pelton_base::plans::input_schema;

/// Changes the zones in the types of a table's scan. Any other plan stays as it is.
pub fn in_session_zone(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let LogicalPlan::TableScan(scan) = &plan else { return Ok(plan) };
    let (schema, zone) = (plan.schema(), session_zone(options));
    let is_recursion = source_as_provider(&scan.source).is_ok_and(|own| own.is::<CteWorkTable>());
    if is_recursion || schema.fields().iter().all(|own| relabelled(own.data_type(), zone).is_none())
    {
        return Ok(plan);
    }
    let columns = schema.iter().map(|(table, field)| {
        let column = Expr::from((table, field));
        match relabelled(field.data_type(), zone) {
            Some(shown) => cast(column, shown).alias_qualified(table.cloned(), field.name()),
            None => column,
        }
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), plan.into())?))
}

/// The type with every instant in this zone, if that is another type.
fn relabelled(data_type: &DataType, zone: &str) -> Option<DataType> {
    let field = |field: &FieldRef| {
        Some(Arc::new(field.as_ref().clone().with_data_type(relabelled(field.data_type(), zone)?)))
    };
    let is_utc = |name: &str| name == UTC || name == "UTC";
    Some(match data_type {
        DataType::Timestamp(_, Some(own)) if **own == *zone || (is_utc(own) && is_utc(zone)) => {
            return None;
        }
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
        DataType::Dictionary(_, values) => relabelled(values, zone)?,
        DataType::List(item) => DataType::List(field(item)?),
        DataType::LargeList(item) => DataType::LargeList(field(item)?),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(item)?, *size),
        DataType::Map(entry, is_sorted) => DataType::Map(field(entry)?, *is_sorted),
        DataType::Struct(fields) if fields.iter().any(|own| field(own).is_some()) => {
            DataType::Struct(
                fields.iter().map(|own| field(own).unwrap_or_else(|| Arc::clone(own))).collect(),
            )
        }
        _ => return None,
    })
}

/// Makes a statement that changes a table read local times in the session's zone, not the table's.
pub fn write_in_session_zone(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let zone = session_zone(options);
    let LogicalPlan::Dml(mut change) = plan else {
        return match plan {
            LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::Statement(_) => plan
                .map_children(|inner| write_in_session_zone(inner, options).map(Transformed::yes))
                .data(),
            other => Ok(other),
        };
    };
    let target = change.target.schema();
    if target.fields().iter().any(|field| relabelled(field.data_type(), zone).is_some()) {
        let rows = Arc::unwrap_or_clone(change.input);
        change.input = Arc::new(match change.op {
            WriteOp::Insert(_) => store(rows, zone)?,
            WriteOp::Update => {
                let rows = rows.map_children(without_relabelling).data()?;
                store(read_in_place(rows, zone)?, zone)?
            }
            _ => read_in_place(rows, zone)?,
        });
    }
    Ok(LogicalPlan::Dml(change))
}

/// A table in memory takes only the expressions of an `UPDATE`, and applies them to its own columns.
fn without_relabelling(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up(|plan| match plan {
        LogicalPlan::Projection(own) if matches!(*own.input, LogicalPlan::TableScan(_)) => {
            Ok(Transformed::yes(Arc::unwrap_or_clone(own.input)))
        }
        other => other.recompute_schema().map(Transformed::yes),
    })
}

/// Changes the zone of each column where an expression uses it.
fn read_in_place(plan: LogicalPlan, zone: &str) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up(|plan| {
        let schema = input_schema(&plan)?;
        let relabel = |part: Expr| {
            let stored = matches!(part, Expr::Column(_)).then(|| part.get_type(&schema).ok());
            Ok(match stored.flatten().and_then(|stored| relabelled(&stored, zone)) {
                Some(shown) => Transformed::yes(cast(part, shown)),
                None => Transformed::no(part),
            })
        };
        plan.map_expressions(|expr| {
            let Expr::Alias(assignment) = &expr else { return expr.transform_up(relabel) };
            let stored = assignment.expr.get_type(&schema)?;
            expr.map_children(|value| match value {
                Expr::Column(_) => Ok(Transformed::no(value)),
                _ => value.transform_up(relabel)?.map_data(|own| own.cast_to(&stored, &schema)),
            })
        })
    });
    rewritten.data()
}

/// Sends each cast to a column's type by way of the session's zone.
fn store(plan: LogicalPlan, zone: &str) -> Result<LogicalPlan> {
    let plan = match &plan {
        LogicalPlan::Projection(own) if matches!(*own.input, LogicalPlan::Values(_)) => {
            plan.map_children(|rows| store(rows, zone).map(Transformed::yes)).data()?
        }
        LogicalPlan::Projection(_) | LogicalPlan::Values(_) => plan,
        _ => return Ok(plan),
    };
    let schema = input_schema(&plan)?;
    plan.map_expressions(|expr| by_way_of(expr, zone, &schema)).data()
}

fn by_way_of(expr: Expr, zone: &str, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        Expr::Alias(_) => expr.map_children(|value| by_way_of(value, zone, schema)),
        Expr::Cast(mut last) if let Some(shown) = relabelled(last.field.data_type(), zone) => {
            *last.expr = std::mem::take(&mut *last.expr).cast_to(&shown, schema)?;
            Ok(Transformed::yes(Expr::Cast(last)))
        }
        other => Ok(Transformed::no(other)),
    }
}

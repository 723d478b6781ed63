//! Comparisons of timestamps outside the years 1677 to 2262.
//!
//! DataFusion compares a timestamp with text, a date or a literal in nanoseconds, which cannot hold
//! such a year. Where no operand needs them, microseconds give the same answer for any year.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, cast};

use crate::corrections::is_comparison;

pub(super) fn compare(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => vec![left, right],
        Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
        Expr::InList(test) => test.list.iter_mut().chain([test.expr.as_mut()]).collect(),
        _ => vec![],
    };
    let Some(zone) = operands.iter().find_map(|operand| match operand {
        Expr::Cast(cast) => match cast.field.data_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => Some(zone.clone()),
            _ => None,
        },
        _ => None,
    }) else {
        return Ok(Transformed::no(expr));
    };
    let mut narrowed: Vec<_> =
        operands.iter().map(|operand| in_microseconds(operand, schema)).collect();
    // No instant in nanoseconds comes near a far literal, so cutting its digits off changes nothing.
    if operands.len() == 2 && operands.iter().any(|operand| is_far_literal(operand)) {
        let target = DataType::Timestamp(TimeUnit::Microsecond, zone);
        for (narrow, operand) in narrowed.iter_mut().zip(&operands) {
            narrow.get_or_insert_with(|| cast(Expr::clone(operand), target.clone()));
        }
    }
    let Some(narrowed) = narrowed.into_iter().collect::<Option<Vec<_>>>() else {
        return Ok(Transformed::no(expr));
    };
    for (operand, narrow) in operands.into_iter().zip(narrowed) {
        *operand = narrow;
    }
    Ok(Transformed::yes(expr))
}

/// A cast to nanoseconds as one to microseconds, if that loses nothing.
fn in_microseconds(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::Cast(widening) = expr else { return None };
    let DataType::Timestamp(TimeUnit::Nanosecond, zone) = widening.field.data_type() else {
        return None;
    };
    let inner = widening.expr.as_ref();
    let source = match inner.get_type(schema).ok()? {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => in_microseconds(inner, schema)?,
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 | DataType::Null => {
            inner.clone()
        }
        _ if instant(inner)?.timestamp_subsec_nanos().is_multiple_of(1000) => inner.clone(),
        _ => return None,
    };
    let target = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
    Some(if source.get_type(schema).ok()? == target { source } else { cast(source, target) })
}

fn instant(literal: &Expr) -> Option<DateTime<Utc>> {
    string_to_datetime(&Utc, literal.as_literal()?.try_as_str()??).ok()
}

fn is_far_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(cast) => is_far_literal(&cast.expr),
        other => instant(other).is_some_and(|instant| instant.timestamp_nanos_opt().is_none()),
    }
}

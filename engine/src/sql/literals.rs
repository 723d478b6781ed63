//! Gives a literal a type that holds it, where DataFusion's choice would not.

use std::ops::ControlFlow;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, DataType, ExactNumberInfo, Expr, TypedString, Value, ValueWithSpan, VisitorMut,
};

use crate::{Error, Result};

pub(super) fn retype(statement: &mut Statement) -> Result<()> {
    match statement {
        Statement::Statement(inner) if matches!(**inner, ast::Statement::Set(_)) => Ok(()),
        _ => super::visit(statement, &mut Literals),
    }
}

struct Literals;

impl VisitorMut for Literals {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            // With an exponent a number is a double, as in standard SQL.
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span })
                if digits.contains(['e', 'E']) =>
            {
                *expr = Expr::TypedString(TypedString {
                    data_type: DataType::Double(ExactNumberInfo::None),
                    value: Value::SingleQuotedString(digits.replace('_', "")).with_span(*span),
                    uses_odbc_syntax: false,
                });
            }
            Expr::TypedString(literal) => widen_timestamp(&mut literal.data_type, &literal.value),
            Expr::Cast { expr, data_type, .. } => match expr.as_ref() {
                Expr::Value(value) | Expr::TypedString(TypedString { value, .. }) => {
                    widen_timestamp(data_type, value);
                }
                _ => {}
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Nanoseconds reach only from 1677 to 2262. Beyond that, a timestamp is in microseconds.
fn widen_timestamp(data_type: &mut DataType, literal: &ValueWithSpan) {
    if let DataType::Timestamp(precision @ None, _) = data_type
        && let Value::SingleQuotedString(text) = &literal.value
        && string_to_datetime(&Utc, text).is_ok_and(|time| time.timestamp_nanos_opt().is_none())
    {
        *precision = Some(6);
    }
}

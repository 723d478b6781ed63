//! Gives a literal a type that holds it, where DataFusion's choice would not.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    DataType, ExactNumberInfo, Expr, Interval, Query, SetExpr, TypedString, UnaryOperator, Value,
    ValueWithSpan, Values, VisitorMut,
};
use pelton_base::Error;

use crate::marks::take;

pub(super) struct Literals;

impl VisitorMut for Literals {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let SetExpr::Values(values) = query.body.as_mut() {
            unify_floats(values);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            // With an exponent a number is a double, as in standard SQL.
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. })
                if digits.contains(['e', 'E']) =>
            {
                to_double(expr);
            }
            // DataFusion would put the sign into the text, where it counts for the first part alone.
            Expr::UnaryOp { op: UnaryOperator::Minus, expr }
                if matches!(**expr, Expr::Interval(_)) =>
            {
                **expr = Expr::Nested(take(expr).into());
            }
            // A window's frame takes only a quoted count.
            Expr::Interval(Interval { value, leading_field: Some(_), .. }) => {
                if let Expr::Value(count) = value.as_mut()
                    && let Value::Number(digits, _) = &count.value
                {
                    count.value = Value::SingleQuotedString(digits.clone());
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn to_double(expr: &mut Expr) {
    if let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span }) = expr {
        *expr = Expr::TypedString(TypedString {
            data_type: DataType::Double(ExactNumberInfo::None),
            value: Value::SingleQuotedString(digits.replace('_', "")).with_span(*span),
            uses_odbc_syntax: false,
        });
    }
}

/// In a column of floats and decimal literals, DataFusion would round the floats to decimals.
fn unify_floats(values: &mut Values) {
    fn unsigned(expr: &mut Expr) -> &mut Expr {
        match expr {
            Expr::UnaryOp { expr, .. } | Expr::Nested(expr) => unsigned(expr),
            other => other,
        }
    }
    let is_float = |expr: &mut Expr| match unsigned(expr) {
        Expr::TypedString(TypedString { data_type, .. }) | Expr::Cast { data_type, .. } => {
            use DataType::{Double, DoublePrecision, Float, Float4, Float8, Real};
            matches!(data_type, Double(_) | DoublePrecision | Float(_) | Float4 | Float8 | Real)
        }
        _ => false,
    };
    for column in 0..values.rows.first().map_or(0, |row| row.len()) {
        if values.rows.iter_mut().filter_map(|row| row.get_mut(column)).any(is_float) {
            let cells = values.rows.iter_mut().filter_map(|row| row.get_mut(column)).map(unsigned);
            let has_point = |cell: &&mut Expr| matches!(cell, Expr::Value(literal) if literal.to_string().contains('.'));
            cells.filter(has_point).for_each(to_double);
        }
    }
}

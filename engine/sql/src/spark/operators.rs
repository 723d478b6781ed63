//! The signs and forms to which Spark gives another meaning.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, Subscript,
    TimezoneInfo, UnaryOperator, Value, ValueWithSpan,
};

use super::typed;
use crate::statements::calls::call_of;

pub(super) fn null() -> Expr {
    Expr::value(Value::Null)
}

fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// Its parts have been rewritten. A call that it gives is then rewritten as any other.
pub(super) fn rewrite(whole: &mut Expr) {
    const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
    *whole = match std::mem::replace(whole, null()) {
        // Without its `L`, it would become an `INT`.
        Expr::Value(ValueWithSpan { value: Value::Number(digits, true), .. })
            if digits.parse::<u32>().is_ok() =>
        {
            typed::call("long", [Expr::value(Value::Number(digits, false))])
        }
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            typed::call("concat", [*left, *right])
        }
        Expr::UnaryOp { op: UnaryOperator::BangNot, expr } => {
            Expr::UnaryOp { op: UnaryOperator::Not, expr }
        }
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => call_of("bitwise_not", [*expr]),
        Expr::Cast {
            expr,
            data_type:
                DataType::String(None)
                | DataType::Char(_)
                | DataType::Character(_)
                | DataType::Varchar(_),
            format: None,
            ..
        } => typed::call("text", [*expr]),
        Expr::Cast {
            kind: CastKind::Cast | CastKind::DoubleColon,
            expr,
            data_type: DataType::Timestamp(_, TimezoneInfo::None),
            format: None,
            ..
        } => typed::call("instant", [*expr]),
        Expr::Cast {
            kind: CastKind::TryCast,
            expr,
            data_type: DataType::Timestamp(_, TimezoneInfo::None),
            format: None,
            ..
        } => typed::call("try_instant", [*expr]),
        Expr::Cast {
            kind,
            expr,
            data_type: DataType::Interval { fields, .. },
            format: None,
            ..
        } => {
            let units = text(fields.map(|own| own.to_string()).unwrap_or_default());
            call_of(
                if kind == CastKind::TryCast { "try_cast_to_interval" } else { "cast_to_interval" },
                [*expr, units],
            )
        }
        Expr::Ceil { expr, field: CeilFloorKind::Scale(places) } => {
            call_of("ceil", [*expr, Expr::Value(places)])
        }
        Expr::Floor { expr, field: CeilFloorKind::Scale(places) } => {
            call_of("floor", [*expr, Expr::Value(places)])
        }
        Expr::RLike { negated, expr, pattern, .. } => {
            match call_of("regexp_like", [*expr, *pattern]) {
                matches if negated => {
                    Expr::UnaryOp { op: UnaryOperator::Not, expr: matches.into() }
                }
                matches => matches,
            }
        }
        Expr::Ceil { expr, field } if field == WHOLE => call_of("ceil", [*expr]),
        Expr::Floor { expr, field } if field == WHOLE => call_of("floor", [*expr]),
        Expr::Extract { field, expr, .. } => {
            call_of("date_part", [text(field.to_string().trim_matches('\'')), *expr])
        }
        Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => call_of(
            "substring",
            [*expr, *from].into_iter().chain(substring_for.map(|length| *length)),
        ),
        Expr::CompoundFieldAccess { root, access_chain } => {
            access_chain.into_iter().fold(*root, access)
        }
        Expr::Struct { values, fields } if fields.is_empty() => named_struct(values),
        other => other,
    };
}

/// A list's positions count from 0.
fn access(root: Expr, step: AccessExpr) -> Expr {
    match (root, step) {
        (root, AccessExpr::Subscript(Subscript::Index { index })) => {
            typed::call("subscript", [root, index])
        }
        (root, step) => Expr::CompoundFieldAccess { root: root.into(), access_chain: vec![step] },
    }
}

fn named_struct(values: Vec<Expr>) -> Expr {
    let field = |(at, value): (usize, Expr)| match value {
        Expr::Named { expr, name } => [text(name.value), *expr],
        value => [text(format!("col{}", at + 1)), value],
    };
    call_of("named_struct", values.into_iter().enumerate().flat_map(field))
}

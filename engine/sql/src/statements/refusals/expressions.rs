//! Expressions and types.

use datafusion::sql::sqlparser::ast::{
    Array, ArrayElemTypeDef, DataType, Expr, Interval, LambdaFunction, StructField, TypedString,
};
use pelton_base::{Error, Result};

use super::refuse;

/// Checks one node, and not its operands.
pub(super) fn check(expr: &Expr, is_spark: bool) -> Result<()> {
    match expr {
        Expr::Function(_) => Ok(()),
        Expr::RLike { negated: _, expr: _, pattern: _, regexp: _ } if is_spark => Ok(()),
        Expr::Cast { kind: _, expr: _, data_type, array: _, format: _ }
        | Expr::TypedString(TypedString { data_type, value: _, uses_odbc_syntax: _ }) => {
            check_type(data_type)
        }
        Expr::Trim { trim_where: _, trim_what: _, expr: _, trim_characters } => refuse(&[(
            trim_characters.as_ref().is_some_and(|sets| sets.len() > 1),
            "TRIM with more than two arguments",
        )]),
        Expr::Collate { .. } => Err(Error::unsupported("COLLATE")),
        // Engines disagree on what `%`, `_` and `.` mean in its patterns.
        Expr::SimilarTo { .. } => Err(Error::sql(
            "SIMILAR TO is not supported. Use LIKE, or match a whole value with ~ '^(...)$'",
        )),
        Expr::AllOp { left: _, compare_op: _, right: _ }
        | Expr::AnyOp { left: _, compare_op: _, right: _, is_some: _ }
        | Expr::Array(Array { elem: _, named: _ })
        | Expr::AtTimeZone { timestamp: _, time_zone: _ }
        | Expr::Between { expr: _, negated: _, low: _, high: _ }
        | Expr::BinaryOp { left: _, op: _, right: _ }
        | Expr::Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ }
        | Expr::Ceil { expr: _, field: _ }
        | Expr::CompoundFieldAccess { root: _, access_chain: _ }
        | Expr::CompoundIdentifier(_)
        | Expr::Cube(_)
        | Expr::Dictionary(_)
        | Expr::Exists { subquery: _, negated: _ }
        | Expr::Extract { field: _, syntax: _, expr: _ }
        | Expr::Floor { expr: _, field: _ }
        | Expr::GroupingSets(_)
        | Expr::Identifier(_)
        | Expr::ILike { negated: _, any: _, expr: _, pattern: _, escape_char: _ }
        | Expr::InList { expr: _, list: _, negated: _ }
        | Expr::InSubquery { expr: _, subquery: _, negated: _ }
        | Expr::Interval(Interval {
            value: _,
            leading_field: _,
            leading_precision: _,
            last_field: _,
            fractional_seconds_precision: _,
        })
        | Expr::IsDistinctFrom(_, _)
        | Expr::IsFalse(_)
        | Expr::IsNotDistinctFrom(_, _)
        | Expr::IsNotFalse(_)
        | Expr::IsNotNull(_)
        | Expr::IsNotTrue(_)
        | Expr::IsNotUnknown(_)
        | Expr::IsNull(_)
        | Expr::IsTrue(_)
        | Expr::IsUnknown(_)
        | Expr::JsonAccess { value: _, path: _ }
        | Expr::Lambda(LambdaFunction { params: _, body: _, syntax: _ })
        | Expr::Like { negated: _, any: _, expr: _, pattern: _, escape_char: _ }
        | Expr::Map(_)
        | Expr::Named { expr: _, name: _ }
        | Expr::Nested(_)
        | Expr::Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
        | Expr::Position { expr: _, r#in: _ }
        | Expr::Rollup(_)
        | Expr::Struct { values: _, fields: _ }
        | Expr::Subquery(_)
        | Expr::Substring {
            expr: _,
            substring_from: _,
            substring_for: _,
            special: _,
            shorthand: _,
        }
        | Expr::Tuple(_)
        | Expr::UnaryOp { op: _, expr: _ }
        | Expr::Value(_) => Ok(()),
        other => Err(Error::unsupported(format!("the expression {other}"))),
    }
}

/// DataFusion names every type, and refuses those that it does not have.
pub(super) fn check_type(data_type: &DataType) -> Result<()> {
    match data_type {
        DataType::Array(
            ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, _),
        ) => check_type(item),
        DataType::Struct(fields, _) => {
            fields.iter().try_for_each(|StructField { field_name: _, field_type, options }| {
                refuse(&[(options.is_some(), "an option of a struct's field")])?;
                check_type(field_type)
            })
        }
        _ => Ok(()),
    }
}

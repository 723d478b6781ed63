//! The signs and forms to which Spark gives another meaning.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr,
    FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Select, Subscript, TimezoneInfo,
    UnaryOperator, Value, ValueWithSpan,
};
use datafusion::sql::sqlparser::parser::Parser;
use pelton_base::Result;

use super::{parse, typed};

pub(super) fn null() -> Expr {
    Expr::value(Value::Null)
}

fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    let mut call = parse(&format!("`{name}`()"), Parser::parse_expr)?;
    if let Expr::Function(call) = &mut call
        && let FunctionArguments::List(list) = &mut call.args
    {
        list.args
            .extend(arguments.into_iter().map(FunctionArgExpr::Expr).map(FunctionArg::Unnamed));
    }
    Ok(call)
}

/// Its parts have been rewritten. A call that it gives is then rewritten as any other.
pub(super) fn rewrite(whole: &mut Expr) -> Result<()> {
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
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => call("bitwise_not", [*expr])?,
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
        Expr::RLike { negated, expr, pattern, .. } => match call("regexp_like", [*expr, *pattern])?
        {
            matches if negated => Expr::UnaryOp { op: UnaryOperator::Not, expr: matches.into() },
            matches => matches,
        },
        Expr::Ceil { expr, field } if field == WHOLE => call("ceil", [*expr])?,
        Expr::Floor { expr, field } if field == WHOLE => call("floor", [*expr])?,
        Expr::Extract { field, expr, .. } => call("date_part", [text(field.to_string()), *expr])?,
        Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => call(
            "substring",
            [*expr, *from].into_iter().chain(substring_for.map(|length| *length)),
        )?,
        Expr::CompoundFieldAccess { root, access_chain } => {
            access_chain.into_iter().fold(*root, access)
        }
        Expr::Struct { values, fields } if fields.is_empty() => named_struct(values)?,
        other => other,
    };
    Ok(())
}

/// Over no rows, Spark's `ROLLUP`, `CUBE` and `GROUPING SETS` give no grand total.
pub(super) fn drop_empty_total(select: &mut Select) -> Result<()> {
    let is_several =
        |key: &Expr| matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_));
    if matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.iter().any(is_several))
    {
        let has_rows = parse("count(*) > 0", Parser::parse_expr)?;
        select.having = Some(match select.having.take() {
            Some(own) => Expr::BinaryOp {
                left: Expr::Nested(own.into()).into(),
                op: BinaryOperator::And,
                right: has_rows.into(),
            },
            None => has_rows,
        });
    }
    Ok(())
}

/// A list's positions count from 0.
fn access(root: Expr, step: AccessExpr) -> Expr {
    match (root, step) {
        (root, AccessExpr::Subscript(Subscript::Index { index })) => {
            typed::call("subscript", [root, index])
        }
        (Expr::Identifier(table), AccessExpr::Dot(Expr::Identifier(name))) => {
            Expr::CompoundIdentifier(vec![table, name])
        }
        (Expr::CompoundIdentifier(path), AccessExpr::Dot(Expr::Identifier(name))) => {
            Expr::CompoundIdentifier([path, vec![name]].concat())
        }
        (root, AccessExpr::Dot(Expr::Identifier(name))) => {
            typed::call("subscript", [root, text(name.value)])
        }
        (root, step) => Expr::CompoundFieldAccess { root: root.into(), access_chain: vec![step] },
    }
}

fn own_name(value: &Expr) -> Option<String> {
    match value {
        Expr::Identifier(name) | Expr::Named { name, .. } => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => Some(parts.last()?.value.clone()),
        _ => None,
    }
}

/// A field has the name of its column.
fn named_struct(values: Vec<Expr>) -> Result<Expr> {
    let field = |(at, value): (usize, Expr)| {
        let name = text(own_name(&value).unwrap_or_else(|| format!("col{}", at + 1)));
        [name, if let Expr::Named { expr, .. } = value { *expr } else { value }]
    };
    call("named_struct", values.into_iter().enumerate().flat_map(field))
}

//! Spark's implicit casts.
//!
//! A whole literal is an `INT` if it fits. Text that meets a number becomes a `BIGINT` or a `DOUBLE`,
//! and a `FLOAT` that meets another type of number becomes a `DOUBLE`. A value that stands where text
//! is wanted is written as Spark writes it.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::functions::string::btrim;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, cast, lit, when};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::VisitorMut;
use datafusion_spark::function::string::length;
use pelton_base::Error;

use super::text::{is_plain, item_texts, item_type, text};
use super::{arithmetic, casts, characters, reshaping, strings, typed};
use crate::marks::take;

/// The functions that bring their arguments to one type.
const UNIFYING: &[&str] = &["array", "coalesce", "greatest", "least", "make_array", "nvl", "pmod"];

/// The other functions whose result shows the type of a whole literal.
const KEEPING_TYPES: &[&str] = &[
    "abs",
    "array_append",
    "array_prepend",
    "array_remove_all",
    "array_repeat",
    "bitwise_not",
    "named_struct",
    "shiftleft",
    "shiftright",
    "shiftrightunsigned",
    "struct",
    "xxhash64",
];

/// These give an `INT`.
const RANKS: &[&str] = &["dense_rank", "ntile", "rank", "row_number"];

/// Marks what [`coerce`] must see. It runs last, so that other rewrites see plain syntax.
pub struct Coercions;

impl VisitorMut for Coercions {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        use ast::Expr::{
            Between, Case, Cast, Function, ILike, InList, IsDistinctFrom, IsNotDistinctFrom, Like,
            Overlay, Position, Substring, Trim,
        };
        let has_operands = matches!(
            expr,
            Between { .. }
                | Case { .. }
                | Cast { .. }
                | Function(_)
                | ILike { .. }
                | InList { .. }
                | IsDistinctFrom(..)
                | IsNotDistinctFrom(..)
                | Like { .. }
                | Overlay { .. }
                | Position { .. }
                | Substring { .. }
                | Trim { .. }
        );
        if has_operands {
            *expr = typed::call("coerce", [take(expr)]);
        }
        ControlFlow::Continue(())
    }
}

/// A mismatch is left for type coercion to report.
pub(super) fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    match expr.get_type(schema) {
        Ok(DataType::Dictionary(_, values)) => *values,
        other => other.unwrap_or(DataType::Null),
    }
}

pub fn narrow(expr: &mut Expr) {
    if let Expr::Literal(value, _) = expr
        && let ScalarValue::Int64(Some(whole)) = *value
        && let Ok(whole) = i32::try_from(whole)
    {
        *value = whole.into();
    }
}

/// Casts those operands that DataFusion would bring to another common type than Spark.
pub fn unify(mut operands: Vec<&mut Expr>, schema: &DFSchema) {
    operands.iter_mut().for_each(|operand| narrow(operand));
    let types = Vec::from_iter(operands.iter().map(|operand| type_of(operand, schema)));
    unify_typed(operands, &types);
}

/// The same for a column of each side of a set operation. Says whether either was cast.
pub fn unify_sides([left, right]: [&mut Expr; 2], schemas: [&DFSchema; 2]) -> bool {
    let types = [type_of(left, schemas[0]), type_of(right, schemas[1])];
    unify_typed(vec![&mut *left, &mut *right], &types);
    left.try_as_col().is_none() || right.try_as_col().is_none()
}

/// A value that no rule takes for a literal that was written.
pub fn with_its_type(value: ScalarValue) -> Expr {
    if let ScalarValue::Int64(_) = value { cast(lit(value), DataType::Int64) } else { lit(value) }
}

fn unify_typed(mut operands: Vec<&mut Expr>, types: &[DataType]) {
    if let Some(first) = types.iter().find(|own| own.is_nested()) {
        operands
            .iter_mut()
            .zip(types)
            .for_each(|(operand, own)| _ = reshaping::by_position(operand, own, first));
        return;
    }
    let has = |test: fn(&DataType) -> bool| types.iter().any(test);
    let common =
        if has(DataType::is_floating) || has(DataType::is_decimal) && has(DataType::is_string) {
            DataType::Float64
        } else if has(DataType::is_integer) && has(DataType::is_string) {
            DataType::Int64
        } else {
            return;
        };
    if types.iter().all(|own| matches!(own, DataType::Float32 | DataType::Null)) {
        return;
    }
    for (operand, own) in operands.into_iter().zip(types).filter(|(_, own)| **own != common) {
        if own.is_string() {
            *operand = cast(trimmed(std::mem::take(operand)), common.clone());
        } else if own.is_numeric() {
            *operand = cast(std::mem::take(operand), common.clone());
        }
    }
}

/// Spark reads a number or a truth value through the white space around it.
pub(super) fn trimmed(text: Expr) -> Expr {
    btrim().call(vec![text, lit(" \t\n\r\x0b\x0c")])
}

pub fn compare(mut operands: Vec<&mut Expr>, schema: &DFSchema) {
    characters::pad_alike(&mut operands, schema);
    unify(operands, schema);
}

/// Gives the operands of one node their casts.
pub(super) fn coerce(mut expr: Expr, schema: &DFSchema, instant: &DataType) -> Result<Expr> {
    match &mut expr {
        // A function that is called by another of its names.
        Expr::Alias(_) => {
            let inner = |call| coerce(call, schema, instant).map(Transformed::yes);
            return Ok(expr.map_children(inner)?.data);
        }
        Expr::Cast(_) | Expr::TryCast(_) => return casts::convert(expr, schema, instant),
        Expr::ScalarFunction(call) => {
            if let Some(new) = in_call(call, schema)? {
                return Ok(new);
            }
        }
        Expr::AggregateFunction(call) if call.func.name() == "string_agg" => {
            call.params.args.iter_mut().try_for_each(|own| as_text(own, schema, "string_agg"))?;
            // The order is open, and would otherwise change from run to run.
            if call.params.distinct && call.params.order_by.is_empty() {
                let first = call.params.args.first().map(|own| own.clone().sort(true, true));
                call.params.order_by.extend(first);
            }
        }
        Expr::WindowFunction(call) if RANKS.contains(&call.fun.name()) => {
            return Ok(cast(expr, DataType::Int32));
        }
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => compare(vec![left, right], schema),
        Expr::Between(range) => {
            compare(vec![&mut range.expr, &mut range.low, &mut range.high], schema);
        }
        Expr::InList(test) => {
            compare(test.list.iter_mut().chain([test.expr.as_mut()]).collect(), schema);
        }
        Expr::Case(case) => {
            let (mut choices, mut results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(a, b)| (a.as_mut(), b.as_mut())).unzip();
            results.extend(case.else_expr.as_deref_mut());
            unify(results, schema);
            if let Some(operand) = case.expr.as_deref_mut() {
                choices.push(operand);
                compare(choices, schema);
            }
        }
        Expr::HigherOrderFunction(call) => {
            for argument in &mut call.args {
                narrow(if let Expr::Lambda(own) = argument { &mut own.body } else { argument });
            }
        }
        Expr::Like(like) => as_text(&mut like.expr, schema, "LIKE")?,
        _ => {}
    }
    Ok(expr)
}

/// Gives what replaces the call, if anything does.
fn in_call(call: &mut ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    let function = call.func.clone();
    match (function.name(), call.args.as_mut_slice()) {
        // The result has the type of the first argument, whatever type they are compared in.
        ("nullif", [value, other]) => {
            narrow(value);
            narrow(other);
            let kind = type_of(value, schema);
            if let Some(zero @ ScalarValue::Int32(Some(0))) = other.as_literal()
                && kind.is_numeric()
            {
                *other = lit(zero.cast_to(&kind)?);
            } else if kind != type_of(other, schema) && !kind.is_null() && !value.is_volatile() {
                let (mut left, mut right) = (value.clone(), other.clone());
                compare(vec![&mut left, &mut right], schema);
                return when(left.eq(right).is_not_true(), value.clone()).end().map(Some);
            }
        }
        ("left" | "overlay", [first, ..]) if type_of(first, schema).is_binary() => {
            return plan_err!("{} of bytes is not supported. Use substring", function.name());
        }
        ("overlay", [_, new, _, count]) => {
            let own_length = length().call(vec![new.clone()]);
            *count = when(count.clone().lt(lit(0)), own_length).otherwise(count.clone())?;
        }
        ("bit_length" | "octet_length", [bytes]) if type_of(bytes, schema).is_binary() => {
            let unit = if function.name() == "bit_length" { 8 } else { 1 };
            return Ok(Some(length().call(vec![bytes.clone()]) * lit(unit)));
        }
        ("if" | "nvl2", [_, results @ ..]) => unify(results.iter_mut().collect(), schema),
        ("map", lists) => {
            for list in lists {
                if let Expr::ScalarFunction(items) = list {
                    in_call(items, schema)?;
                }
            }
        }
        ("format_string", [format, values @ ..]) => {
            values.iter_mut().for_each(narrow);
            strings::cast_formatted(format, values, schema)?;
        }
        ("lower" | "upper", [value]) => as_text(value, schema, function.name())?,
        ("substr" | "substring", [value, ..]) => as_text(value, schema, "substring")?,
        ("array_to_string", [list, ..]) => as_item_texts(list, schema),
        (name, arguments) if UNIFYING.contains(&name) => {
            unify(arguments.iter_mut().collect(), schema);
            if let ("pmod", [left, right]) = (name, arguments)
                && type_of(right, schema).is_floating()
            {
                let result = function.call(vec![left.clone(), right.clone()]);
                return arithmetic::unless_zero(left.clone(), right.clone(), result).map(Some);
            }
        }
        (name, arguments) if KEEPING_TYPES.contains(&name) => arguments.iter_mut().for_each(narrow),
        (name, arguments) => {
            let given = arguments.iter().map(|own| Ok(own.to_field(schema)?.1));
            let Ok(given) = given.collect::<Result<Vec<_>>>() else { return Ok(None) };
            if given.iter().all(|own| is_plain(own.data_type())) {
                return Ok(None);
            }
            let wanted = fields_with_udf(&given, function.as_ref()).unwrap_or_default();
            for (argument, wanted) in arguments.iter_mut().zip(wanted) {
                if wanted.data_type().is_string() {
                    as_text(argument, schema, name)?;
                } else if name == "concat_ws" {
                    as_item_texts(argument, schema);
                }
            }
        }
    }
    Ok(None)
}

fn as_text(argument: &mut Expr, schema: &DFSchema, place: &str) -> Result<()> {
    let kind = type_of(argument, schema);
    if kind.is_nested() {
        return plan_err!("{place} takes text, and not {kind}");
    }
    if !(kind.is_string() || kind.is_binary() || kind.is_null()) {
        *argument = text(std::mem::take(argument), &kind);
    }
    Ok(())
}

fn as_item_texts(list: &mut Expr, schema: &DFSchema) {
    if item_type(&type_of(list, schema)).is_some_and(|item| !is_plain(item)) {
        *list = item_texts(std::mem::take(list));
    }
}

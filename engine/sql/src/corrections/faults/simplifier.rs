//! Respells the expressions that DataFusion would simplify wrongly.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::expr_fn::nullif;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit, when};

use crate::corrections::{subquery_of, unknown};

/// A larger operand is not repeated, or nested lists would grow it without bound.
const MOST_REPEATED_NODES: usize = 100;

pub(in crate::corrections) fn respell(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::InList(test) => {
            return Ok(split_list(test, schema)?.map_or(Transformed::no(expr), Transformed::yes));
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::BitwiseXor, right })
            if !left.column_refs().is_disjoint(&right.column_refs()) =>
        {
            // `x ^ x` would become zero, which is never null.
            let are_known = left.clone().is_not_null().and(right.clone().is_not_null());
            return when(are_known, expr).end().map(Transformed::yes);
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "log" | "power") => {
            hide_inverse(&mut call.args, schema)?
        }
        Expr::BinaryExpr(BinaryExpr {
            op:
                Operator::RegexMatch
                | Operator::RegexIMatch
                | Operator::RegexNotMatch
                | Operator::RegexNotIMatch,
            right,
            ..
        }) => in_pattern(right),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            keep_apart(left, *op, right, schema)?
        }
        Expr::ScalarFunction(call) if call.name() == "regexp_like" => {
            call.args.get_mut(1).is_some_and(in_pattern)
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// `log(b, b)` would become 1 and `power(b, log(b, x))` would become `x`, even where they are NaN.
fn hide_inverse(arguments: &mut [Expr], schema: &DFSchema) -> Result<bool> {
    let [base, operand] = arguments else { return Ok(false) };
    let is_inverse =
        matches!(operand, Expr::ScalarFunction(call) if matches!(call.name(), "log" | "power"));
    if !is_inverse && base != operand {
        return Ok(false);
    }
    let null = ScalarValue::try_new_null(&operand.get_type(schema)?)?;
    *operand = nullif(std::mem::take(operand), lit(null));
    Ok(true)
}

/// `x ~ '.*'` would become `x IS NOT NULL`, which is never null. The empty pattern matches as much.
/// One that matches a backslash would become a `LIKE`, where that is the escape character.
fn in_pattern(pattern: &mut Expr) -> bool {
    const OR_NOTHING: &str = r"|\b\B";
    match pattern {
        Expr::Cast(cast) => in_pattern(&mut cast.expr),
        Expr::Literal(ScalarValue::Utf8(Some(text)) | ScalarValue::Utf8View(Some(text)), _)
            if text == ".*" =>
        {
            text.clear();
            true
        }
        Expr::Literal(ScalarValue::Utf8(Some(text)) | ScalarValue::Utf8View(Some(text)), _)
            if [r"\\", r"\x", r"\u"].iter().any(|escape| text.contains(escape))
                && !text.ends_with(OR_NOTHING) =>
        {
            text.push_str(OR_NOTHING);
            true
        }
        _ => false,
    }
}

/// Two lists that leave no value between them would become a constant, which is never null.
fn keep_apart(left: &Expr, op: Operator, right: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let is_single = |test: &Expr| {
        matches!(test, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq | Operator::NotEq, .. }))
    };
    if !is_single(left)
        && !is_single(right)
        && let Some((other, is_other_negated)) = as_list(right)
        && let Some((operand, is_negated)) = as_list(left)
        && operand == other
        && !is_union(op, [is_negated, is_other_negated])
        && operand.nullable(schema)?
    {
        let if_null = operand.clone().is_null().and(unknown());
        *right = std::mem::take(right).or(if_null);
        return Ok(true);
    }
    Ok(false)
}

fn is_union(op: Operator, are_negated: [bool; 2]) -> bool {
    are_negated == [op == Operator::And; 2]
}

/// The operand of a test that would become one list, and whether that is negated.
fn as_list(test: &Expr) -> Option<(&Expr, bool)> {
    match test {
        Expr::InList(test) => Some((&test.expr, test.negated)),
        Expr::ScalarFunction(call) if call.name() == "array_has" => {
            Some((call.args.get(1)?, false))
        }
        Expr::Not(test) => as_list(test).map(|(operand, negated)| (operand, !negated)),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq | Operator::NotEq => {
                Some((if left.any_column_refs() { left } else { right }, *op == Operator::NotEq))
            }
            Operator::And | Operator::Or => {
                let last = as_list(right).filter(|(_, negated)| is_union(*op, [*negated; 2]))?;
                as_list(left).filter(|earlier| *earlier == last)
            }
            _ => None,
        },
        _ => None,
    }
}

/// Two lists for one operand would be merged as sets, as if items that are written differently were
/// different and not null. So any item but a known constant gets a comparison of its own.
fn split_list(test: &InList, schema: &DFSchema) -> Result<Option<Expr>> {
    let is_constant = |item: &Expr| {
        let reads_rows = |part: &Expr| {
            let is_column = matches!(part, Expr::Column(_) | Expr::OuterReferenceColumn(..));
            Ok(is_column || subquery_of(part).is_some())
        };
        !item.exists(reads_rows).unwrap_or(true) && !item.nullable(schema).unwrap_or(true)
    };
    let mut nodes = 0;
    let is_large = test.expr.exists(|_| {
        nodes += 1;
        Ok(nodes > MOST_REPEATED_NODES)
    })?;
    if is_large || test.expr.is_volatile() || test.list.iter().all(is_constant) {
        return Ok(None);
    }
    let operand = || test.expr.as_ref().clone();
    let (constants, others): (Vec<_>, Vec<_>) = test.list.iter().cloned().partition(is_constant);
    let mut terms = Vec::from_iter(others.into_iter().map(|item| operand().eq(item)));
    terms.extend((!constants.is_empty()).then(|| operand().in_list(constants, false)));
    Ok(any(terms).map(|found| if test.negated { !found } else { found }))
}

/// As a balanced tree, since a list can be longer than the stack is deep.
fn any(mut terms: Vec<Expr>) -> Option<Expr> {
    if terms.len() < 2 {
        return terms.pop();
    }
    let second_half = terms.split_off(terms.len() / 2);
    Some(any(terms)?.or(any(second_half)?))
}

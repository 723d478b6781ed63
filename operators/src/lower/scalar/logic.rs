//! Comparisons, three-valued logic and choices.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr};
use pelton_gpu::ir::{Comparison, Expr, Function, Type};

use super::{MAX_DEPTH, Physical, Scope, boolean, too_deep};
use crate::lower::types::{Typed, ir_type, unify};
use crate::lower::{Lowered, refuse};

impl Scope<'_> {
    /// Lowers a run of `AND` or of `OR`, however long, into a shallow tree.
    pub(super) fn chain(&mut self, chain: &BinaryExpr) -> Lowered<Typed> {
        let terms =
            operands(chain).into_iter().map(|own| self.lower(own)?.matching(&DataType::Boolean));
        let terms = terms.collect::<Lowered<Vec<_>>>()?;
        let function = if *chain.op() == Operator::And { Function::And } else { Function::Or };
        Ok(boolean(balanced(&terms, &|a, b| function.clone().of([a, b])), false))
    }

    pub(super) fn case(&mut self, case: &CaseExpr) -> Lowered<Typed> {
        if case.when_then_expr().len() > MAX_DEPTH {
            return too_deep();
        }
        let operand = case.expr().map(|operand| self.lower(operand)).transpose()?;
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for (when, then) in case.when_then_expr() {
            let when = self.lower(when)?;
            conditions.push(match &operand {
                Some(operand) => compare(operand.clone(), Operator::Eq, when)?,
                None => when.matching(&DataType::Boolean)?,
            });
            results.push(self.lower(then)?);
        }
        results.extend(self.lower_all(case.else_expr())?);
        let (data_type, mut results) = unify(results)?;
        let otherwise = case.else_expr().and_then(|_| results.pop());
        let otherwise = otherwise.unwrap_or(Expr::Null(ir_type(&data_type)?));
        let branches = conditions.into_iter().zip(results);
        let chosen = branches.rfold(otherwise, |rest, (when, then)| then.when(when, rest));
        Ok(Typed::new(chosen, &data_type))
    }
}

/// The operands of a run of one operator, in order.
pub(super) fn operands(chain: &BinaryExpr) -> Vec<&Physical> {
    let (mut operands, mut pending) = (Vec::new(), vec![chain.right(), chain.left()]);
    while let Some(expr) = pending.pop() {
        match expr.downcast_ref::<BinaryExpr>() {
            Some(link) if link.op() == chain.op() => pending.extend([link.right(), link.left()]),
            _ => operands.push(expr),
        }
    }
    operands
}

/// Combines one or more terms, keeping their order.
fn balanced(terms: &[Expr], combine: &dyn Fn(Expr, Expr) -> Expr) -> Expr {
    match terms.split_at(terms.len() / 2) {
        ([], only) => only[0].clone(),
        (left, right) => combine(balanced(left, combine), balanced(right, combine)),
    }
}

pub(super) fn compare(left: Typed, operator: Operator, right: Typed) -> Lowered<Expr> {
    let function = match operator {
        Operator::Eq => Function::Compare(Comparison::Equal),
        Operator::NotEq => Function::Compare(Comparison::NotEqual),
        Operator::Lt => Function::Compare(Comparison::Less),
        Operator::LtEq => Function::Compare(Comparison::LessOrEqual),
        Operator::Gt => Function::Compare(Comparison::Greater),
        Operator::GtEq => Function::Compare(Comparison::GreaterOrEqual),
        _ => Function::Same,
    };
    let test = Expr::Call(function, unify(vec![left, right])?.1.into());
    Ok(if operator == Operator::IsDistinctFrom { !test } else { test })
}

pub(super) fn is_in(value: Typed, list: Vec<Typed>) -> Lowered<Expr> {
    let (_, mut list) = unify(list.into_iter().chain([value]).collect())?;
    let Some(value) = list.pop().filter(|_| !list.is_empty()) else {
        return refuse!("an IN list is empty");
    };
    let (mut literals, mut tests) = (Vec::new(), Vec::new());
    for item in list {
        match item {
            Expr::Literal(literal) => literals.push(literal),
            Expr::Null(_) => tests.push(Expr::Null(Type::Int)),
            other => tests.push(value.clone().compare(Comparison::Equal, other)),
        }
    }
    if !literals.is_empty() {
        tests.insert(0, Function::In(literals.into()).of([value]));
    }
    Ok(balanced(&tests, &|a, b| a | b))
}

pub(super) fn call(name: &str, arguments: Vec<Typed>) -> Lowered<Expr> {
    let (data_type, values) = unify(arguments)?;
    let better = |comparison| {
        move |a: Expr, b: Expr| {
            let keep = b.clone().is_null() | a.clone().compare(comparison, b.clone());
            a.when(keep, b)
        }
    };
    Ok(match (name, values.as_slice()) {
        ("coalesce" | "nvl", [_, ..]) => balanced(&values, &|a, b| b.when(a.clone().is_null(), a)),
        ("greatest", [_, ..]) => balanced(&values, &better(Comparison::GreaterOrEqual)),
        ("least", [_, ..]) => balanced(&values, &better(Comparison::LessOrEqual)),
        ("nullif", [value, marker]) => {
            let marked = value.clone().compare(Comparison::Equal, marker.clone());
            Expr::Null(ir_type(&data_type)?).when(marked, value.clone())
        }
        _ => return refuse!("the GPU has no {name} of {} values", values.len()),
    })
}

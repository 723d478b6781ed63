//! Respells the calls whose arguments DataFusion would refuse or misread.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, NullTreatment, Value, VisitorMut,
};
use pelton_base::Error;

use super::syntax::{ALL_PATTERNS, ANY_PATTERN};

/// Fails on an argument that has a name, or is a `*`.
pub(crate) fn plain_arguments(
    arguments: Vec<FunctionArg>,
) -> datafusion::common::Result<Vec<Expr>> {
    let plain = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => datafusion::common::plan_err!("the argument {other} is not supported here"),
    };
    arguments.into_iter().map(plain).collect()
}

pub(crate) fn call_of(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(FunctionArgExpr::Expr).map(FunctionArg::Unnamed).collect();
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn case(condition: Expr, result: Expr, otherwise: Option<Expr>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen { condition, result }],
        else_result: otherwise.map(Box::new),
    }
}

pub(super) fn joined(terms: impl Iterator<Item = Expr>, op: &BinaryOperator) -> Option<Expr> {
    terms.reduce(|left, right| Expr::BinaryOp {
        left: left.into(),
        op: op.clone(),
        right: right.into(),
    })
}

/// `count(a, b)` counts the rows in which neither is null.
fn count_rows(call: &mut Function) {
    if let FunctionArguments::List(list) = &mut call.args
        && list.args.len() > 1
        && call.name.to_string().eq_ignore_ascii_case("count")
        && let Ok(values) = plain_arguments(list.args.clone())
        && let Some(known) = joined(
            values.iter().map(|own| Expr::IsNotNull(own.clone().into())),
            &BinaryOperator::And,
        )
    {
        list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(case(
            known,
            call_of("struct", values),
            None,
        )))];
    }
}

/// `LIKE ANY` and `LIKE ALL` as a test for each pattern, and a pattern with the usual escape.
fn of_patterns(test: &Expr) -> Option<Expr> {
    let (Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. }) = test
    else {
        return None;
    };
    let with = |new: Expr| {
        let mut own = test.clone();
        if let Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } =
            &mut own
        {
            let escape = escape_char.take().map(Expr::Value);
            **pattern = escape.into_iter().fold(new, crate::spark::with_escape);
        }
        own
    };
    match pattern.as_ref() {
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if let name @ (ANY_PATTERN | ALL_PATTERNS) = super::idents(name)[0].value.as_str() =>
        {
            let link = if name == ANY_PATTERN { BinaryOperator::Or } else { BinaryOperator::And };
            joined(plain_arguments(list.args.clone()).ok()?.into_iter().map(with), &link)
        }
        other => escape_char.is_some().then(|| with(other.clone())),
    }
}

pub(super) struct Calls;

impl VisitorMut for Calls {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Some(new) = of_patterns(expr) {
            *expr = new;
        } else if let Expr::Function(call) = expr {
            count_rows(call);
            drop_numbers_from_order(call);
            if let Some(choice) = with_computed_default(call) {
                *expr = choice;
            }
        }
        ControlFlow::Continue(())
    }
}

/// Inside a call, `ORDER BY 1` is a constant. DataFusion would sort by the table's first column.
fn drop_numbers_from_order(call: &mut Function) {
    let FunctionArguments::List(list) = &mut call.args else { return };
    for clause in &mut list.clauses {
        if let FunctionArgumentClause::OrderBy(keys) = clause {
            keys.retain(|key| !matches!(literal(&key.expr), Some(Value::Number(..))));
        }
    }
}

fn literal(expr: &Expr) -> Option<&Value> {
    match expr {
        Expr::Value(literal) => Some(&literal.value),
        Expr::UnaryOp { expr, .. } => literal(expr),
        _ => None,
    }
}

/// `lag` or `lead` as a `CASE`. DataFusion takes only a constant for the default, and cuts it to the
/// type of the values.
fn with_computed_default(call: &Function) -> Option<Expr> {
    let (FunctionArguments::List(list), Some(_)) = (&call.args, &call.over) else { return None };
    let [value, offset, FunctionArg::Unnamed(FunctionArgExpr::Expr(default))] = &list.args[..]
    else {
        return None;
    };
    let is_taken = literal(default).is_some_and(|literal| match literal {
        Value::Number(digits, _) => digits.parse::<i64>().is_ok(),
        _ => true,
    });
    if is_taken || !matches!(call.name.to_string().to_lowercase().as_str(), "lag" | "lead") {
        return None;
    }
    let shifted = |value: FunctionArg| {
        let mut list = list.clone();
        list.args = vec![value, offset.clone()];
        Expr::Function(Function { args: FunctionArguments::List(list), ..call.clone() })
    };
    let skip = NullTreatment::IgnoreNulls;
    let skips_nulls = call.null_treatment == Some(skip)
        || list.clauses.contains(&FunctionArgumentClause::IgnoreOrRespectNulls(skip));
    // It is null only where there is no row to take a value from.
    let witness = match skips_nulls {
        true => value.clone(),
        false => FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::value(Value::Boolean(true)))),
    };
    let condition = Expr::IsNotNull(shifted(witness).into());
    Some(case(condition, shifted(value.clone()), Some(default.clone())))
}

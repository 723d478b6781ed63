//! Respells the calls whose arguments DataFusion would refuse or misread.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    CaseWhen, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, NullTreatment, Value, VisitorMut,
};
use pelton_base::Error;

pub(super) struct Calls;

impl VisitorMut for Calls {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Function(call) = expr {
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
    Some(Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen { condition, result: shifted(value.clone()) }],
        else_result: Some(default.clone().into()),
    })
}

//! `EXCLUDE` in a window's frame: the aggregate is computed over the parts that are left.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::WindowFrameBound::{CurrentRow, Following, Preceding};
use datafusion::sql::sqlparser::ast::WindowFrameUnits::{Groups, Range, Rows};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArguments, Ident, OrderByExpr, Value, VisitorMut,
    WindowFrame, WindowFrameBound, WindowSpec, WindowType,
};
use pelton_base::{Error, Result};

use super::calls::{call_of, case, joined};
use super::syntax::EXCLUSIONS;
use crate::marks::flow;

/// The exclusion that a key of a window's order stands for.
pub(super) fn exclusion(key: &OrderByExpr) -> Option<&'static str> {
    let Expr::Identifier(name) = &key.expr else { return None };
    EXCLUSIONS.into_iter().find(|own| *own == name.value)
}

pub(super) struct Exclusions;

impl VisitorMut for Exclusions {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Function(call) = expr
            && let Some(WindowType::WindowSpec(window)) = &mut call.over
            && let Some(name) = window.order_by.last().and_then(exclusion)
        {
            window.order_by.pop();
            let window = window.clone();
            let new = parts(&window, name).and_then(|parts| combine(call, &window, &parts, name));
            return flow(new.map(|new| *expr = new));
        }
        ControlFlow::Continue(())
    }
}

fn number(digits: &str) -> Expr {
    Expr::value(Value::Number(digits.into(), false))
}

/// Whether a bound is before the current row or group, at it, or after it.
fn side(bound: &WindowFrameBound) -> i8 {
    match bound {
        Preceding(Some(offset)) | Following(Some(offset)) if **offset == number("0") => 0,
        Preceding(_) => -1,
        CurrentRow => 0,
        Following(_) => 1,
    }
}

fn parts(window: &WindowSpec, name: &str) -> Result<Vec<WindowFrame>> {
    let Some(WindowFrame { units, start_bound: start, end_bound }) = window.window_frame.clone()
    else {
        return Err(Error::sql(format!("{name} needs a frame")));
    };
    let (end, wanted) =
        (end_bound.unwrap_or(CurrentRow), if name == EXCLUSIONS[0] { Rows } else { Groups });
    let means_the_same = |bound: &WindowFrameBound| match bound {
        Preceding(None) | Following(None) => true,
        CurrentRow => units == Range && wanted == Groups,
        _ => false,
    };
    if units != wanted && !(means_the_same(&start) && means_the_same(&end)) {
        return Err(Error::unsupported(format!("{name} in a frame of {units} with these bounds")));
    }
    let frame = |units, start_bound, end| WindowFrame { units, start_bound, end_bound: Some(end) };
    if side(&start) > 0 || side(&end) < 0 {
        return Ok(vec![frame(wanted, start, end)]);
    }
    let one = || Some(number("1").into());
    let before = (side(&start) < 0).then(|| frame(wanted, start, Preceding(one())));
    let own = (name == EXCLUSIONS[2]).then(|| frame(Rows, CurrentRow, CurrentRow));
    let after = (side(&end) > 0).then(|| frame(wanted, Following(one()), end));
    Ok([before, own, after].into_iter().flatten().collect())
}

fn combine(
    call: &Function,
    window: &WindowSpec,
    parts: &[WindowFrame],
    clause: &str,
) -> Result<Expr> {
    let name = call.name.to_string().to_lowercase();
    let each = |name: &str| {
        Vec::from_iter(parts.iter().map(|frame| {
            let window = WindowSpec { window_frame: Some(frame.clone()), ..window.clone() };
            let (name, over) =
                (vec![Ident::new(name)].into(), Some(WindowType::WindowSpec(window)));
            Expr::Function(Function { name, over, ..call.clone() })
        }))
    };
    let total =
        |terms: Vec<Expr>| joined(terms.into_iter(), &BinaryOperator::Plus).unwrap_or(number("0"));
    let sum = || {
        let is_known = Expr::IsNotNull(call_of("coalesce", each("sum")).into());
        let terms = each("sum").into_iter().map(|own| call_of("coalesce", [own, number("0")]));
        case(is_known, total(terms.collect()), None)
    };
    let is_plain =
        matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_none());
    Ok(match (name.as_str(), parts.len()) {
        (_, 1) => each(&name).remove(0),
        ("count", _) if is_plain => Expr::Nested(total(each("count")).into()),
        (
            "sum" | "avg" | "min" | "max" | "bool_and" | "bool_or" | "first_value" | "last_value"
            | "nth_value",
            0,
        ) => Expr::value(Value::Null),
        ("sum", _) if is_plain => sum(),
        ("avg", _) if is_plain => {
            // The factor keeps integers from being divided as such.
            let sum = joined([sum(), number("1e0")].into_iter(), &BinaryOperator::Multiply);
            let count = Expr::Nested(total(each("count")).into());
            let quotient = joined(sum.into_iter().chain([count]), &BinaryOperator::Divide);
            Expr::Nested(quotient.unwrap_or(number("0")).into())
        }
        ("min" | "bool_and", _) => call_of("least", each(&name)),
        ("max" | "bool_or", _) => call_of("greatest", each(&name)),
        _ => {
            return Err(Error::unsupported(format!("{clause} in the middle of a frame of {name}")));
        }
    })
}

//! The functions that make strings.

use arrow::datatypes::DataType;
use pelton_gpu::ir::Comparison::Equal;
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{Expr, Function, LetterCase, Literal, Maker};

use super::text::{END, length, slice};
use crate::lower::Lowered;
use crate::lower::types::Typed;

pub(super) fn text(fixed: &str) -> Expr {
    Expr::Literal(Literal::Text(fixed.into()))
}

pub(super) fn concat(parts: Vec<Expr>, skips_nulls: bool) -> Expr {
    Expr::Call(Function::Make(Maker::Concat { skips_nulls }), parts.into())
}

fn texts(values: &[Typed]) -> Lowered<Vec<Expr>> {
    values.iter().map(|value| value.clone().matching(&DataType::Utf8)).collect()
}

/// The operator `||`, and Spark's `concat`.
pub(super) fn joined(values: Vec<Typed>) -> Lowered<Typed> {
    Ok(Typed::new(concat(texts(&values)?, false), &DataType::Utf8View))
}

/// `None` if there is no such function for these arguments.
pub(super) fn call(name: &str, arguments: &[Typed]) -> Option<Expr> {
    let all = || texts(arguments).ok();
    let make = |maker| Some(Expr::Call(Function::Make(maker), all()?.into()));
    let cycle = |text: Expr, count| Function::Make(Maker::Cycle).of([text, count]);
    match (name, arguments) {
        ("upper", [_]) => make(Maker::Case(LetterCase::Upper)),
        ("lower", [_]) => make(Maker::Case(LetterCase::Lower)),
        ("initcap", [_]) => make(Maker::Case(LetterCase::Initials)),
        ("reverse", [_]) => make(Maker::Reverse),
        ("replace", [_, _, _]) => make(Maker::Replace),
        ("translate", [_, _, _]) => make(Maker::Translate),
        ("concat", _) => Some(concat(all()?, true)),
        ("concat_ws", [_, ..]) => {
            // Each value gets a separator in front, and the first of those is cut off.
            let all = all()?;
            let null = Expr::Null(pelton_gpu::ir::Type::Text);
            let pairs = all[1..].iter().flat_map(|own| {
                [null.clone().when(own.clone().is_null(), all[0].clone()), own.clone()]
            });
            Some(slice(concat(pairs.collect(), true), length(&all[0]), END))
        }
        ("repeat", [own, count]) if own.data_type.is_string() && count.data_type.is_integer() => {
            Some(cycle(own.expr.clone(), count.expr.clone() * length(&own.expr)))
        }
        ("lpad" | "rpad", [own, count, fill @ ..]) if count.data_type.is_integer() => {
            let own = own.clone().matching(&DataType::Utf8).ok()?;
            let fill = texts(fill).ok()?.pop().unwrap_or_else(|| text(" "));
            let padding = cycle(fill, count.expr.clone() - length(&own));
            let kept = slice(own, Constant(0), count.expr.clone());
            Some(concat(
                if name == "lpad" { vec![padding, kept] } else { vec![kept, padding] },
                false,
            ))
        }
        ("split_part", [own, delimiter, number]) if number.data_type.is_integer() => {
            let [own, delimiter] =
                texts(&[own.clone(), delimiter.clone()]).ok()?.try_into().ok()?;
            let number = match number.known_integer() {
                Some(0) | None => {
                    let is_zero = number.expr.clone().compare(Equal, Constant(0));
                    let is_used = !own.clone().is_null() & !delimiter.clone().is_null();
                    Function::FailIf.of([is_zero & is_used, number.expr.clone()])
                }
                Some(_) => number.expr.clone(),
            };
            Some(Function::SplitPart.of([own, delimiter, number]))
        }
        _ => None,
    }
}

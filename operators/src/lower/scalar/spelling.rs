//! Casts to text, as Arrow spells each type.

use arrow::datatypes::DataType;
use pelton_gpu::Range;
use pelton_gpu::ir::Comparison::{Equal, NotEqual};
use pelton_gpu::ir::Expr::Constant;
use pelton_gpu::ir::{DatePart, Expr, Function, Maker, Type};

use super::calendar::{Clock, DAY_SECONDS, part};
use super::making::{concat, text};
use crate::lower::types::{Typed, scale, times};
use crate::lower::{Lowered, refuse};

/// The days of the years 0 to 9999. Other years have a sign.
const PLAIN_DAYS: Range = Range::new(-719_528, 2_932_896);

/// The value itself, or the text that it stands for.
pub(in crate::lower) fn with_text_made(value: Typed) -> Lowered<Typed> {
    Ok(if value.as_text { Typed::new(text_of(value)?, &DataType::Utf8View) } else { value })
}

fn digits(value: Expr, width: u8) -> Expr {
    Function::Make(Maker::Digits { places: 0, width }).of([value])
}

pub(super) fn text_of(Typed { expr, data_type, .. }: Typed) -> Lowered<Expr> {
    Ok(match &data_type {
        DataType::Null => Expr::Null(Type::Text),
        DataType::Boolean => {
            text("true").when(expr.clone(), text("false").when(!expr, Expr::Null(Type::Text)))
        }
        own if own.is_integer() => digits(expr, 0),
        own if own.is_decimal()
            && let Ok(places) = u8::try_from(scale(own)) =>
        {
            Function::Make(Maker::Digits { places, width: 0 }).of([expr])
        }
        DataType::Date32 => concat(date(expr), false),
        DataType::Timestamp(_, zone) if Clock::of(&data_type)?.offset == 0 => {
            let clock = Clock::of(&data_type)?;
            let mut parts = date(clock.days(expr.clone()));
            parts.push(text("T"));
            parts.extend(time(clock.time_of_day(expr), clock.per_day / DAY_SECONDS));
            parts.extend(zone.as_ref().map(|_| text("Z")));
            concat(parts, false)
        }
        other => return refuse!("the GPU cannot cast {other} to text"),
    })
}

fn date(days: Expr) -> Vec<Expr> {
    let days = days.within(PLAIN_DAYS);
    let field = |which, width| digits(part(which, &days), width);
    vec![
        field(DatePart::Year, 4),
        text("-"),
        field(DatePart::Month, 2),
        text("-"),
        field(DatePart::Day, 2),
    ]
}

/// Its fraction has no, three, six or nine digits.
fn time(ticks: Expr, per_second: i128) -> Vec<Expr> {
    let seconds = ticks.clone() / Constant(per_second);
    let field = |unit, count| digits(seconds.clone() / Constant(unit) % Constant(count), 2);
    let nanos = times(ticks % Constant(per_second), 1_000_000_000 / per_second);
    let ends_at = |unit| (nanos.clone() % Constant(unit)).compare(Equal, Constant(0));
    let length =
        Constant(4).when(ends_at(1_000_000), Constant(7).when(ends_at(1000), Constant(10)));
    let length = length.when(nanos.clone().compare(NotEqual, Constant(0)), Constant(0));
    let fraction = concat(vec![text("."), digits(nanos, 9)], false);
    let fraction = Function::Slice.of([fraction, Constant(0), length]);
    vec![field(3600, 24), text(":"), field(60, 60), text(":"), field(1, 60), fraction]
}

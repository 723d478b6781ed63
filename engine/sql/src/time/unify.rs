//! Brings dates, timestamps and text to one type.
//!
//! DataFusion would choose nanoseconds, which hold only the years 1677 to 2262, and would drop the
//! zone of an instant that meets a date.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Values, cast,
};

use crate::calendar::moment::{Clock, Moment, ticks_of};
use crate::calendar::parse::parse;
use crate::calendar::types::plain;
use crate::casts;

const NANOSECONDS: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

/// The timestamp that holds values of all these types, if one is a timestamp and none is of another kind.
pub fn common_type<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Option<DataType> {
    let (mut finest, mut first_zone, mut has_others) = (None, None, false);
    for data_type in types {
        match plain(data_type.clone()) {
            DataType::Timestamp(unit, zone) => {
                finest = finest.max(Some(unit));
                first_zone = first_zone.or(zone);
            }
            DataType::Null | DataType::Date32 => {}
            other if other.is_string() || other == DataType::Date64 => has_others = true,
            _ => return None,
        }
    }
    let least = if has_others { TimeUnit::Microsecond } else { TimeUnit::Second };
    Some(DataType::Timestamp(finest?.max(least), first_zone))
}

/// Casts the branches of a `CASE`, the arguments of `coalesce` and the like. Says whether it did.
pub fn unify_values(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let Some((types, mut common)) = survey(&operands, schema) else { return false };
    if let DataType::Timestamp(unit @ TimeUnit::Nanosecond, _) = &mut common
        && operands.iter().any(|operand| is_far(operand))
    {
        *unit = TimeUnit::Microsecond;
    }
    convert(operands, &types, |operand, from| match from {
        _ if *from == common => None,
        _ if is_in_nanoseconds(from) && !is_in_nanoseconds(&common) => {
            Some(casts::LOSSLESS.call(vec![std::mem::take(operand)], common.clone()))
        }
        _ => Some(cast(std::mem::take(operand), common.clone())),
    })
}

/// Undoes the nanoseconds that DataFusion chooses where a column of `VALUES` mixes dates and timestamps.
pub fn unify_rows(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Values(Values { schema, values }) = plan else { return Ok(None) };
    let no_columns = DFSchema::empty();
    let written = |cell: &Expr| match cell {
        Expr::Cast(cast) if *cast.field.data_type() == NANOSECONDS => cast.expr.as_ref().clone(),
        Expr::Literal(value, _) if value.is_null() => Expr::default(),
        other => other.clone(),
    };
    let mut rows = None;
    for at in (0..schema.fields().len()).filter(|at| *schema.field(*at).data_type() == NANOSECONDS)
    {
        let mut cells = Vec::from_iter(values.iter().map(|row| written(&row[at])));
        let has_date =
            cells.iter().any(|cell| matches!(cell.get_type(&no_columns), Ok(DataType::Date32)));
        if has_date && unify_values(cells.iter_mut().collect(), &no_columns) {
            let rows: &mut Vec<Vec<Expr>> = rows.get_or_insert_with(|| values.clone());
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row[at] = cell);
        }
    }
    rows.map(|rows| LogicalPlanBuilder::values(rows)?.build()).transpose()
}

/// Casts a value, which comes first, and those that it is compared with. Says whether it did.
pub fn unify_compared(operands: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let Some((types, common)) = survey(&operands, schema) else { return false };
    let DataType::Timestamp(_, zone) = &common else { return false };
    // Two far values would become the same, so one side of each comparison must be near.
    let saturates = is_in_nanoseconds(&types[0]) || types[1..].iter().all(is_in_nanoseconds);
    let coarse = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
    convert(operands, &types, |operand, from| {
        if *from == common {
            return None;
        }
        let is_fine = is_in_nanoseconds(from) || (from.is_string() && !is_far(operand));
        let operand = std::mem::take(operand);
        Some(match from {
            _ if !saturates || is_fine => cast(operand, common.clone()),
            DataType::Timestamp(..) => casts::SATURATING.call(vec![operand], common.clone()),
            _ => casts::SATURATING.call(vec![cast(operand, coarse.clone())], common.clone()),
        })
    })
}

/// The operands' types, and the timestamp that holds them all, unless they have it already.
fn survey(operands: &[&mut Expr], schema: &DFSchema) -> Option<(Vec<DataType>, DataType)> {
    let types = operands.iter().map(|operand| operand.get_type(schema).ok().map(plain));
    let types: Vec<_> = types.collect::<Option<_>>()?;
    let mut common = common_type(&types)?;
    if let DataType::Timestamp(unit, _) = &mut common
        && operands.iter().any(|operand| needs_nanoseconds(operand))
    {
        *unit = TimeUnit::Nanosecond;
    }
    Some((types, common))
}

fn convert(
    operands: Vec<&mut Expr>,
    types: &[DataType],
    converted: impl Fn(&mut Expr, &DataType) -> Option<Expr>,
) -> bool {
    // A placeholder takes its type from the other operands, and a null any type.
    let typed = operands.into_iter().zip(types).filter(|(_, from)| !from.is_null());
    typed.fold(false, |any, (operand, from)| {
        converted(operand, from).map(|converted| *operand = converted).is_some() || any
    })
}

fn is_in_nanoseconds(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

/// Whether it is text with more than six places of a second.
pub(super) fn needs_nanoseconds(expr: &Expr) -> bool {
    let text = expr.as_literal().and_then(ScalarValue::try_as_str).flatten();
    text.and_then(|text| parse(text, false)).is_some_and(|own| own.reading.nanos % 1000 != 0)
}

fn is_far(expr: &Expr) -> bool {
    let near = Clock::of(&NANOSECONDS).ok().zip(constant(expr));
    near.is_some_and(|(clock, moment)| clock.ticks(moment).is_none())
}

/// The value of a literal date or timestamp, give or take its zone.
fn constant(expr: &Expr) -> Option<Moment> {
    match expr {
        Expr::Cast(cast) => constant(&cast.expr),
        Expr::Literal(ScalarValue::Date32(days), _) => Some(Moment::midnight((*days)?.into())),
        Expr::Literal(value, _) if let Ok(clock) = Clock::of(&value.data_type()) => {
            Some(clock.moment(ticks_of(&value.to_array().ok()?).ok()?.iter().next()??))
        }
        _ => Some(parse(expr.as_literal()?.try_as_str()??, false)?.reading),
    }
}

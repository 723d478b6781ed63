//! The rewrites that need the value of an argument while the statement is planned.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, cast, lit};

use super::number_formats::{Format, TO_NUMBER};
use super::options::Options;
use super::patterns::Pattern;
use super::text::{item_type, text};
use super::timestamps::{FORMAT, PARSE, WINDOW_STARTS, length_of};
use super::{csv, json, statistics, types};
use crate::calendar::interval_text::of_words;
use crate::calendar::intervals::{INTERVAL, Parts};
use crate::calendar::types::{CLOCK_READING, instant};
use crate::constants::constant;
use crate::time::JUSTIFY_HOURS;
use crate::time::formats::{java, to_char};

/// A time is in no more windows than this.
const MOST_WINDOWS: i64 = 100_000;

pub(super) struct Planned<'a>(pub &'a ConfigOptions);

impl Planned<'_> {
    fn text(&self, argument: &Expr, what: &str) -> Result<Option<String>> {
        match &constant(argument, self.0) {
            Some(value) if value.is_null() => Ok(None),
            Some(value) if let Some(text) = value.try_as_str() => Ok(text.map(String::from)),
            _ => plan_err!("{what} must be constant text"),
        }
    }

    /// Gives `None` for a name that is none of these.
    pub fn call(&self, name: &str, all: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
        let utf8 = |at: usize| cast(text(all[at].clone(), &types[at]), DataType::Utf8);
        let item = || item_type(&types[0]).cloned().unwrap_or(DataType::Null);
        Ok(Some(match (name, all) {
            ("from_json" | "from_csv", [_, schema, options]) => {
                let schema = self.text(schema, "a schema")?.unwrap_or_default();
                let function = if name == "from_json" { &json::FROM_JSON } else { &csv::FROM_CSV };
                function.call(
                    vec![Options::literal(options, self.0)?, utf8(0)],
                    types::of_schema(&schema, self.0)?,
                )
            }
            ("to_number", [_, format, is_lenient]) => {
                let Some(format) = self.text(format, "the format of a number")? else {
                    return Ok(Some(Expr::default()));
                };
                let kind = Format::of(&format)?.data_type();
                cast(
                    TO_NUMBER.call(vec![utf8(0), lit(format), is_lenient.clone()], DataType::Utf8),
                    kind,
                )
            }
            ("parse" | "parse_clock", [time, _, is_lenient]) => {
                let kind = if name == "parse" { instant(self.0) } else { CLOCK_READING };
                match types[0].is_temporal() {
                    true => cast(time.clone(), kind),
                    false => PARSE.call(vec![utf8(0), utf8(1), is_lenient.clone()], kind),
                }
            }
            ("format", [time, pattern]) => {
                self.format(time.clone(), &types[0], pattern, utf8(1))?
            }
            ("part", [part, value]) => match self.text(part, "the unit of date_part")? {
                Some(part) => part_of(&part, value.clone(), &types[1])?,
                None => Expr::default(),
            },
            ("one_unit", [unit]) => {
                let Parts { months, days, nanos } =
                    length_of(&self.text(unit, "a unit")?.unwrap_or_default())?;
                lit(ScalarValue::new_interval_mdn(months as i32, days as i32, nanos as i64))
            }
            ("window", [time, lengths @ ..]) => self.window(time.clone(), &types[0], lengths)?,
            ("percentile" | "percentile_disc", [values, shares, descends]) => {
                let (function, kind) = match item() {
                    kind if name == "percentile_disc" => (&statistics::DISCRETE, kind),
                    DataType::Interval(_) | DataType::Duration(_) => {
                        (&statistics::CONTINUOUS, INTERVAL)
                    }
                    _ => (&statistics::CONTINUOUS, DataType::Float64),
                };
                let list = DataType::new_list(kind.clone(), true);
                let arguments =
                    vec![cast(values.clone(), list.clone()), shares.clone(), descends.clone()];
                function.call(arguments, if types[1].is_list() { list } else { kind })
            }
            ("mode", _) => statistics::MODE.call(all.to_vec(), item()),
            ("moment_of", _) => statistics::MOMENT.call(all.to_vec(), DataType::Float64),
            _ => return Ok(None),
        }))
    }

    fn format(&self, time: Expr, kind: &DataType, pattern: &Expr, as_text: Expr) -> Result<Expr> {
        if let Ok(Some(written)) = self.text(pattern, "a pattern") {
            Pattern::of(&written)?;
            // The GPU has the patterns of `strftime`. One without a `%` would be taken for Java's again.
            if let Some(own) = java::pieces(&written)
                .ok()
                .map(|own| java::strftime(&own))
                .filter(|own| own.contains('%'))
                && (matches!(kind, DataType::Timestamp(_, Some(_)))
                    || !written.contains(['Z', 'x']))
            {
                return Ok(to_char().call(vec![time, lit(own)]));
            }
        }
        let kind = if matches!(kind, DataType::Timestamp(_, None)) {
            CLOCK_READING
        } else {
            instant(self.0)
        };
        Ok(FORMAT.call(vec![cast(time, kind), as_text], DataType::Utf8))
    }

    /// `lengths` are that of a window, the step from one to the next, and the offset of their starts.
    fn window(&self, time: Expr, kind: &DataType, lengths: &[Expr]) -> Result<Expr> {
        let micros = |own: &Expr| {
            let text = self.text(own, "the length of a window")?.unwrap_or_default();
            match of_words(&text)
                .filter(|own| own.months == 0)
                .and_then(|own| i64::try_from(own.length() / 1000).ok())
            {
                Some(micros) => Ok(micros),
                None => plan_err!("'{text}' is no length of a window, such as '10 minutes'"),
            }
        };
        let [length @ (1..), step @ (1..), offset] =
            lengths.iter().map(micros).collect::<Result<Vec<_>>>()?[..]
        else {
            return plan_err!("the length and the step of a window must be positive");
        };
        if step > length || length / step > MOST_WINDOWS {
            return plan_err!("the length of a window must be 1 to {MOST_WINDOWS} of its steps");
        }
        let kind = if matches!(kind, DataType::Timestamp(_, None)) {
            CLOCK_READING
        } else {
            instant(self.0)
        };
        let ticks = cast(cast(time, kind.clone()), DataType::Int64);
        let starts = WINDOW_STARTS.call(
            vec![ticks, lit(length), lit(step), lit(offset)],
            DataType::new_list(DataType::Int64, true),
        );
        let start = Expr::Unnest(Unnest::new(starts));
        Ok(named_struct(vec![
            lit("start"),
            cast(start.clone(), kind.clone()),
            lit("end"),
            cast(start + lit(length), kind),
        ]))
    }
}

fn part_of(name: &str, value: Expr, kind: &DataType) -> Result<Expr> {
    let is_length = matches!(kind, DataType::Duration(_) | DataType::Interval(_));
    let value = if is_length { JUSTIFY_HOURS.call(vec![value], INTERVAL) } else { value };
    let part = |name: &str| date_part(lit(name), value.clone());
    Ok(match name.to_lowercase().as_str() {
        "y" | "year" | "years" | "yr" | "yrs" => part("year"),
        "mon" | "mons" | "month" | "months" if is_length => part("month") % lit(12),
        "mon" | "mons" | "month" | "months" => part("month"),
        "d" | "day" | "days" => part("day"),
        "h" | "hour" | "hours" | "hr" | "hrs" => part("hour"),
        "m" | "min" | "mins" | "minute" | "minutes" => part("minute"),
        "s" | "sec" | "secs" | "second" | "seconds" => {
            let micros = cast(part("microsecond"), DataType::Decimal128(10, 0));
            cast(micros * lit(ScalarValue::Decimal128(Some(1), 6, 6)), DataType::Decimal128(8, 6))
        }
        _ if is_length => return plan_err!("an interval has no part '{name}'"),
        "yearofweek" => part("isoyear"),
        "qtr" | "quarter" => part("quarter"),
        "w" | "week" | "weeks" => part("week"),
        "dow" | "dayofweek" => part("dow") + lit(1),
        "dow_iso" | "dayofweek_iso" => (part("dow") + lit(6)) % lit(7) + lit(1),
        "doy" => part("doy"),
        _ => return plan_err!("a date has no part '{name}'"),
    })
}

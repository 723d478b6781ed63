//! The options of the functions of JSON and CSV, and values as the text that those formats have.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, lit};

use super::patterns::Pattern;
use super::text::texts;
use crate::calendar::moment::{Clock, of_ticks, ticks_of};
use crate::calendar::ticks::Misfit;
use crate::calendar::types::CLOCK_READING;
use crate::casts::Conversion;
use crate::constants::constant;

const KNOWN: &str = "dateformat timestampformat timestampntzformat mode ignorenullfields primitivesasstring sep delimiter nullvalue quote";

/// Their names are in lower case.
pub(super) struct Options(BTreeMap<String, String>);

impl Options {
    /// A literal that holds a constant map. A null holds no option.
    pub fn literal(map: &Expr, session: &ConfigOptions) -> Result<Expr> {
        let mut all = BTreeMap::new();
        match constant(map, session) {
            Some(ScalarValue::Map(map)) => {
                for (key, value) in texts(map.keys())?.iter().zip(&texts(map.values())?) {
                    let name = key.unwrap_or_default().to_lowercase();
                    if !KNOWN.split(' ').any(|own| own == name) {
                        return plan_err!(
                            "the option '{}' is not supported here",
                            key.unwrap_or_default()
                        );
                    }
                    all.insert(name, value.unwrap_or_default().to_owned());
                }
            }
            Some(ScalarValue::Null) => {}
            _ => {
                return plan_err!(
                    "options must be a constant map, such as map('mode', 'FAILFAST')"
                );
            }
        }
        Ok(lit(serde_json::json!(all).to_string()))
    }

    pub fn of(literal: &ArrayRef) -> Result<Self> {
        let all = serde_json::from_str(literal.as_string::<i32>().value(0));
        all.map(Self).map_err(|cause| exec_datafusion_err!("{cause}"))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }

    /// The pattern for a type of time, Spark's default for writing it, and the timestamps to go by.
    fn pattern_for(&self, kind: &DataType) -> Option<(Option<&str>, &'static str, DataType)> {
        Some(match kind {
            DataType::Date32 => (self.get("dateformat"), "yyyy-MM-dd", CLOCK_READING),
            DataType::Timestamp(_, None) => {
                (self.get("timestampntzformat"), "yyyy-MM-dd'T'HH:mm:ss.SSS", CLOCK_READING)
            }
            DataType::Timestamp(_, zone) => (
                self.get("timestampformat"),
                "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
            ),
            _ => return None,
        })
    }

    pub fn write(&self, values: &ArrayRef) -> Result<StringArray> {
        let Some((given, default, kind)) = self.pattern_for(values.data_type()) else {
            return texts(values);
        };
        let (pattern, clock) = (Pattern::of(given.unwrap_or(default))?, Clock::of(&kind)?);
        let ticks = ticks_of(&cast(values, &kind)?)?;
        ticks
            .iter()
            .map(|own| own.map(|own| pattern.write(clock, clock.moment(own))).transpose())
            .collect()
    }

    /// Text that is no such value is a null.
    pub fn read(&self, texts: StringArray, to: &DataType) -> Result<ArrayRef> {
        if let Some((Some(given), _, kind)) = self.pattern_for(to) {
            let (pattern, clock) = (Pattern::of(given)?.for_reading()?, Clock::of(&kind)?);
            let ticks = Int64Array::from_iter(
                texts.iter().map(|own| clock.ticks(pattern.read(own?, clock)?)),
            );
            return Ok(cast(&of_ticks(&ticks, &kind)?, to)?);
        }
        let texts: ArrayRef = Arc::new(texts);
        Conversion { misfit: Misfit::Null, is_spark: true, zone: "UTC" }.apply(&texts, to)
    }
}

//! The patterns of `to_char` and `date_format`.
//!
//! One with a `%` is `strftime`'s. DataFusion would give any other back as it is, so that is read as
//! Java's or PostgreSQL's, and is an error if it is neither.

pub mod java;
mod postgres;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::functions::datetime::to_char::ToCharFunc;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use self::java::Piece;
use crate::calendar::ticks::readings;

/// Puts Pelton's `to_char` in place of DataFusion's.
pub(super) fn replace(functions: &mut [Arc<ScalarUDF>]) {
    for function in functions.iter_mut().filter(|own| own.inner().is::<ToCharFunc>()) {
        *function = Arc::new(to_char());
    }
}

pub fn to_char() -> ScalarUDF {
    ToChar(ToCharFunc::new(), Signature::user_defined(Volatility::Immutable)).into()
}

/// The pattern of `strftime` that means the same.
pub(super) fn strftime(pattern: &str) -> Result<Cow<'_, str>> {
    if pattern.contains('%') || !pattern.contains(char::is_alphabetic) {
        return Ok(pattern.into());
    }
    let from_java = java::pieces(pattern).ok().filter(|pieces| is_meant_as_java(pieces));
    let new =
        from_java.map(|pieces| java::strftime(&pieces)).or_else(|| postgres::strftime(pattern));
    new.filter(|new| new.contains('%')).map(Cow::Owned).ok_or_else(|| {
        exec_datafusion_err!(
            "cannot tell what the pattern '{pattern}' means. Write it with %, as in '%Y-%m-%d %H:%M:%S'"
        )
    })
}

/// In Java, `D` is the day of the year and `mm` the minute. Those who write `MM/DD`, `yyyy-mm-dd` or
/// `HH:MM` mean something else.
fn is_meant_as_java(pieces: &[Piece]) -> bool {
    let has = |letters: &str| {
        pieces
            .iter()
            .any(|own| matches!(own, Piece::Field(letter, ..) if letters.contains(*letter)))
    };
    let minutes_are_clear = !has("m") || has("Hhs");
    let colon_before_month = pieces.windows(2).any(
        |pair| matches!(pair, [Piece::Text(text), Piece::Field('M', ..)] if text.ends_with(':')),
    );
    let repeats_minutes =
        pieces.iter().filter(|own| matches!(own, Piece::Field('m', ..))).count() > 1;
    !has("D") && minutes_are_clear && !colon_before_month && !repeats_minutes
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToChar(ToCharFunc, Signature);

impl ScalarUDFImpl for ToChar {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    /// DataFusion would cast an instant to nanoseconds, which end in 2262.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let fields =
            Vec::from_iter(given.iter().map(|own| Field::new("", own.clone(), true).into()));
        let wanted = fields_with_udf(&fields, &ScalarUDF::from(ToCharFunc::new()))?;
        let pairs = given.iter().zip(&wanted).map(|(own, wanted)| match own {
            DataType::Timestamp(..) => own.clone(),
            _ => wanted.data_type().clone(),
        });
        Ok(pairs.collect())
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_elapsed = matches!(call.args[0].data_type(), DataType::Duration(_));
        let translate = |pattern: &str| match pattern.to_lowercase().as_str() {
            "pretty" | "iso8601" if is_elapsed => Ok(pattern.to_owned()),
            _ if is_elapsed => exec_err!("the pattern of elapsed time is 'pretty' or 'ISO8601'"),
            _ => strftime(pattern).map(Cow::into_owned),
        };
        match &mut call.args[1] {
            ColumnarValue::Scalar(ScalarValue::Utf8(Some(pattern))) => {
                *pattern = translate(pattern)?;
                // These letters stand for a zone, an offset or the time since 1970.
                if !pattern.contains(['z', 'Z', 's', '+']) {
                    call.args[0] = readings(&call.args[0].to_array(call.number_rows)?)?.into();
                }
            }
            ColumnarValue::Scalar(_) => {}
            ColumnarValue::Array(patterns) => {
                let new =
                    patterns.as_string::<i32>().iter().map(|own| own.map(translate).transpose());
                *patterns = Arc::new(new.collect::<Result<StringArray>>()?);
                // With a constant time, DataFusion would use only the first row's pattern.
                call.args[0] = call.args[0].to_array(call.number_rows)?.into();
            }
        }
        self.0.invoke_with_args(call)
    }
}

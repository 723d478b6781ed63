//! Numbers to and from text by a format such as `$9,990.00MI`, with groups of digits, and in other bases.

use arrow::array::StringArray;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_datafusion_err};
use itertools::Itertools;
use regex::Regex;

use super::plain::{by_rows, unless_lenient};
use super::rounding::half_even;
use crate::intrinsic::Intrinsic;

/// Takes text, a format, and whether a failure is a null. Gives the plain digits.
pub(super) static TO_NUMBER: Intrinsic = Intrinsic::new("spark_to_number", |all, _| {
    let mut known = None;
    by_rows::<StringArray, _>(all, |row| {
        let (text, written) = (row.text(0)?, row.text(1)?);
        let format = known.get_or_insert_with(|| Format::of(written)).as_ref().ok()?;
        let number = format
            .read(text)
            .ok_or_else(|| exec_datafusion_err!("'{text}' does not fit the format '{written}'"));
        unless_lenient(number, row.flag(2)?)
    })
})
.making_nulls();

/// Takes the plain digits, and a format.
pub(super) static TO_CHAR: Intrinsic = Intrinsic::new("spark_number_text", |all, _| {
    let mut known: Option<(&str, Format)> = None;
    by_rows::<StringArray, _>(all, |row| {
        let (digits, written) = (row.text(0)?, row.text(1)?);
        if known.as_ref().is_none_or(|(own, _)| *own != written) {
            match Format::of(written) {
                Ok(format) => known = Some((written, format)),
                Err(error) => return Some(Err(error)),
            }
        }
        Some(Ok(known.as_ref()?.1.write(digits)))
    })
});

/// `format_number` of the plain digits.
pub(super) static GROUPED: Intrinsic = Intrinsic::new("spark_format_number", |all, _| {
    by_rows::<StringArray, _>(all, |row| {
        let rounded = half_even(row.text(0)?, Some(row.long(1)?).filter(|own| *own >= 0)?.min(340));
        let (sign, digits) = rounded.split_at(rounded.starts_with('-').into());
        let (whole, fraction) =
            digits.split_at(digits.find(|own: char| !own.is_ascii_digit()).unwrap_or(digits.len()));
        let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
        Some(Ok(format!("{sign}{groups}{}", fraction.replace("inf", "∞"))))
    })
})
.making_nulls();

/// `conv`. A negative number counts as one of 64 bits without a sign, unless the new base is negative.
pub(super) static CONVERT: Intrinsic = Intrinsic::new("spark_conv", |all, _| {
    by_rows::<StringArray, _>(all, |row| {
        let (text, from, to) = (row.text(0)?.trim_matches(' '), row.long(1)?, row.long(2)?);
        if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.unsigned_abs()) {
            return None;
        }
        let (is_negative, base) = (text.starts_with('-'), to.unsigned_abs());
        let mut digits =
            text[is_negative.into()..].chars().map_while(|own| own.to_digit(from as u32));
        let Some(size) = digits
            .try_fold(0_u64, |all, own| all.checked_mul(from as u64)?.checked_add(own.into()))
        else {
            return Some(exec_err!("overflow: '{text}' has more than 64 bits"));
        };
        let (sign, size) = match (to > 0, is_negative, size.cast_signed() < 0) {
            (true, true, true) => ("", u64::MAX),
            (true, true, false) => ("", size.wrapping_neg()),
            (false, _, true) => ("-", size.wrapping_neg()),
            (false, true, false) => ("-", size),
            _ => ("", size),
        };
        let rests =
            std::iter::successors(Some(size), |rest| Some(rest / base).filter(|own| *own > 0));
        let digits =
            Vec::from_iter(rests.filter_map(|own| char::from_digit((own % base) as u32, 36)));
        Some(Ok(format!("{sign}{}", String::from_iter(digits.iter().rev()).to_uppercase())))
    })
})
.making_nulls();

pub(super) struct Format {
    /// Signs and a `$` before the digits, the whole digits and their commas, and the signs after them.
    before: String,
    whole: String,
    places: Option<usize>,
    after: String,
    shape: Regex,
}

impl Format {
    pub fn of(written: &str) -> Result<Self> {
        let invalid = || plan_datafusion_err!("'{written}' is no format of a number");
        let grammar =
            Regex::new(r"^((?:MI|S)?\$?)((?:[09]+(?:,[09]+)*)?)(\.[09]*)?(\$?(?:MI|S|PR)?)$")
                .map_err(|_| invalid())?;
        let plain = written.to_uppercase().replace('G', ",").replace('D', ".");
        let parts =
            grammar.captures(&plain).filter(|_| plain.contains(['0', '9'])).ok_or_else(invalid)?;
        let (before, whole, after) =
            (parts[1].to_owned(), parts[2].to_owned(), parts[4].to_owned());
        let places = parts.get(3).map(|own| own.len() - 1);
        let signs = |own: &str| {
            own.replace('$', r"\$").replace("MI", r"\-?").replace('S', "[-+]?").replace("PR", ">?")
        };
        let groups = Vec::from_iter(whole.split(',').map(str::len));
        let (first, rest) = (groups[0], &groups[1..]);
        let digits = match whole.starts_with('0') {
            true => groups.iter().map(|count| format!("[0-9]{{{count}}}")).join(","),
            false => rest.iter().fold(format!("[0-9]{{0,{first}}}"), |left, count| {
                format!("(?:{left},[0-9]{{{count}}}|[0-9]{{0,{count}}})")
            }),
        };
        let fraction = places.map(|most| format!(r"(?:\.[0-9]{{0,{most}}})?")).unwrap_or_default();
        let open = if after.ends_with("PR") { "<?" } else { "" };
        let shape =
            Regex::new(&format!("^{open}{}{digits}{fraction}{}$", signs(&before), signs(&after)))
                .map_err(|_| invalid())?;
        Ok(Self { before, whole, places, after, shape })
    }

    pub fn data_type(&self) -> DataType {
        let (whole, places) = (self.whole.replace(',', "").len(), self.places.unwrap_or(0));
        DataType::Decimal128((whole + places).min(38) as u8, places.min(38) as i8)
    }

    fn read(&self, text: &str) -> Option<String> {
        let text = text.replace(char::is_whitespace, "");
        let fits = self.shape.is_match(&text)
            && text.contains(|own: char| own.is_ascii_digit())
            && text.contains('<') == text.contains('>');
        let sign = if text.matches(['-', '<']).count() % 2 == 1 { "-0" } else { "0" };
        fits.then(|| {
            format!("{sign}{}", text.replace(|own: char| !own.is_ascii_digit() && own != '.', ""))
        })
    }

    fn write(&self, digits: &str) -> String {
        let (is_negative, digits) = (digits.starts_with('-'), digits.trim_start_matches('-'));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let (places, fraction) = (self.places.unwrap_or(0), fraction.trim_end_matches('0'));
        let whole = if whole == "0" && (self.whole.is_empty() || self.places.is_none()) {
            ""
        } else {
            whole
        };
        let fits = whole.len() <= self.whole.replace(',', "").len() && fraction.len() <= places;
        let (mut rest, mut body) = (whole.chars().rev().peekable(), Vec::new());
        for sign in self.whole.chars().rev() {
            let is_shown = !fits || rest.peek().is_some() || self.whole.starts_with('0');
            body.push(match sign {
                _ if !is_shown => ' ',
                ',' if fits => ',',
                ',' => ' ',
                _ if !fits => '#',
                _ => rest.next().unwrap_or('0'),
            });
        }
        let body = String::from_iter(body.iter().rev());
        let fraction = if fits { format!("{fraction:0<places$}") } else { "#".repeat(places) };
        let point = ["", " ", "."][self.places.map_or(0, |own| own.min(1) + 1)];
        let signs = |own: &str| match is_negative {
            true => own.replace("MI", "-").replace('S', "-").replace("PR", ">"),
            false => own.replace("MI", " ").replace('S', "+").replace("PR", "  "),
        };
        let open = if is_negative && self.after.ends_with("PR") { "<" } else { "" };
        // A sign stands next to the digits, and a currency where the format has it.
        let (blanks, body) = body.split_at(body.len() - body.trim_start().len());
        let before = format!("{open}{}", signs(&self.before));
        let start = if before.ends_with('$') {
            format!("{before}{blanks}")
        } else {
            format!("{blanks}{before}")
        };
        format!("{start}{body}{point}{fraction}{}", signs(&self.after))
    }
}

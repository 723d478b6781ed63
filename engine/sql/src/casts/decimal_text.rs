//! Spells a number in the one way that Arrow's cast to a decimal reads.

use std::borrow::Cow;

/// Past this, a number is zero or too large for every decimal type.
const MOST_ZEROS: i64 = 200;

/// The number with its exponent written out. Text that is no number stays none.
pub(super) fn plain(text: &str) -> Cow<'_, str> {
    // Arrow would read a sign or a point alone as zero.
    if !text.bytes().any(|byte| byte.is_ascii_digit()) {
        return format!("'{text}'").into();
    }
    without_exponent(text).map_or(text.into(), Cow::Owned)
}

fn without_exponent(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E'])?;
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let mantissa = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let zeros = |count: i64| "0".repeat(count.min(MOST_ZEROS) as usize);
    let (point, length) = (whole.len() as i64 + exponent, digits.len() as i64);
    Some(match usize::try_from(point) {
        Err(_) => format!("{sign}0.{}{digits}", zeros(-point)),
        Ok(_) if point >= length => format!("{sign}{digits}{}", zeros(point - length)),
        Ok(point) => format!("{sign}0{}.{}", &digits[..point], &digits[point..]),
    })
}

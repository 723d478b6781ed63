//! Quick tests for the plainest values of a type, which spare most values a closer look.

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Shortcut {
    #[default]
    Nothing,
    Text,
    Boolean,
    Integer,
    Fraction,
    Date,
    Time,
    ZonedTime,
}

impl Shortcut {
    #[inline(always)]
    pub fn passes(self, value: &[u8]) -> bool {
        match self {
            Self::Nothing => false,
            Self::Text => true,
            Self::Boolean => matches!(value, b"true" | b"false" | b"True" | b"False"),
            Self::Integer => is_plain_number(value, false),
            Self::Fraction => is_plain_number(value, true),
            Self::Date => is_plain_date(value),
            Self::Time => is_plain_time(value),
            Self::ZonedTime => value.strip_suffix(b"Z").is_some_and(is_plain_time),
        }
    }
}

/// At most fifteen digits before any point, with no leading zero.
#[inline(always)]
fn is_plain_number(value: &[u8], may_have_point: bool) -> bool {
    let unsigned = value.strip_prefix(b"-").unwrap_or(value);
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let ends_well = match &unsigned[whole..] {
        [] => true,
        [b'.', fraction @ ..] => may_have_point && fraction.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    ends_well && (whole == 1 || ((2..16).contains(&whole) && unsigned[0] != b'0'))
}

/// Two digits' value, or else more than 99.
#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> u8 {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    if tens <= 9 && ones <= 9 { 10 * tens + ones } else { u8::MAX }
}

/// `2024-01-31`, in a century that nanoseconds can count, and not a leap day.
#[inline(always)]
fn is_plain_date(value: &[u8]) -> bool {
    const DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let &[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2] = value else { return false };
    let days = DAYS.get(usize::from(two_digits(m1, m2))).copied().unwrap_or(0);
    (17..=21).contains(&two_digits(c1, c2))
        && two_digits(y1, y2) <= 99
        && two_digits(d1, d2).wrapping_sub(1) < days
}

/// Such a date, and a time of day with at most six digits after its seconds.
#[inline(always)]
fn is_plain_time(value: &[u8]) -> bool {
    let Some((date, &[b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..])) =
        value.split_at_checked(10)
    else {
        return false;
    };
    let ends_well = match rest {
        [b'.', digits @ ..] => {
            (1..=6).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit)
        }
        rest => rest.is_empty(),
    };
    let (hour, minute, second) = (two_digits(h1, h2), two_digits(m1, m2), two_digits(s1, s2));
    ends_well && is_plain_date(date) && hour < 24 && minute < 60 && second < 60
}

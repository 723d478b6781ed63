//! Passes a member that is written as in an earlier object, and has an everyday value, in a few steps.
//! Whatever else it meets it leaves to the [`Cursor`].

use std::ops::Range;

use super::cursor::{Cursor, Token};
use crate::text::search::{LANES, equal, find};

const LEAD_BYTES: usize = 2 * LANES;

/// What stood before a member's value: a comma, the key, a colon and any spaces.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lead {
    bytes: [[u8; LANES]; 2],
    /// A bit for each of those that count. With none, no text has this lead.
    mask: u32,
    length: u8,
    is_first: bool,
}

impl Lead {
    /// That from `start` on of the member at `index`, whose key the cursor has just passed.
    pub fn of(cursor: &mut Cursor, start: usize, index: usize) -> Self {
        cursor.peek();
        let (passed, mut lead) = (&cursor.text[start..cursor.at], Self::default());
        if passed.len() < LEAD_BYTES {
            lead.bytes.as_flattened_mut()[..passed.len()].copy_from_slice(passed);
            (lead.mask, lead.length, lead.is_first) =
                ((1 << passed.len()) - 1, passed.len() as u8, index == 0);
        }
        lead
    }

    /// The value of the member at `index`, which begins at `at`. Unless it `CHECKS`, the text must be
    /// known to be valid, and a number or a boolean is called an integer.
    #[inline(always)]
    pub fn value<const CHECKS: bool>(
        &self,
        text: &[u8],
        at: usize,
        index: usize,
    ) -> Option<(Token, Range<usize>)> {
        let window: &[u8; LEAD_BYTES + LANES + 1] = text.get(at..)?.first_chunk()?;
        let (halves, length) =
            (window.as_chunks::<LANES>().0, usize::from(self.length) % LEAD_BYTES);
        let mut same = u32::from(equal(&halves[0], &self.bytes[0]));
        if length > LANES {
            same |= u32::from(equal(&halves[1], &self.bytes[1])) << LANES;
        }
        (same & self.mask == self.mask && length > 0 && self.is_first == (index == 0))
            .then_some(())?;
        let (start, [first, after @ ..]) =
            (at + length, window[length..].first_chunk::<{ LANES + 1 }>()?);
        let (token, length) = if *first == b'"' {
            (Token::Text { has_escapes: false }, text_length(&text[start..], after)?)
        } else if *first > b'9' {
            match (first, after) {
                (b'n', [b'u', b'l', b'l', ..]) => (Token::Null, 4),
                (b't' | b'f', _) if !CHECKS => (Token::Integer, 4 + usize::from(*first == b'f')),
                (b't', [b'r', b'u', b'e', ..]) => (Token::Boolean, 4),
                (b'f', [b'a', b'l', b's', b'e', ..]) => (Token::Boolean, 5),
                _ => return None,
            }
        } else if CHECKS {
            let sign = usize::from(*first == b'-');
            let (token, length) = number(window[length + sign..].first_chunk()?)?;
            (token, sign + length)
        } else {
            let ends =
                Some(find(after, [b',', b'}'], b'!')).filter(|ends| *ends != 0 && *first > b' ')?;
            (Token::Integer, 1 + ends.trailing_zeros() as usize)
        };
        Some((token, start..start + length))
    }
}

/// That of a string with its quotes, unless it has an escape. `first` follows its opening quote.
#[inline(always)]
fn text_length<'a>(text: &'a [u8], mut first: &'a [u8; LANES]) -> Option<usize> {
    let mut at = 1;
    loop {
        if let found @ 1.. = find(first, [b'"', b'\\'], b' ') {
            let offset = found.trailing_zeros() as usize % LANES;
            return (first[offset] == b'"').then_some(at + offset + 1);
        }
        at += LANES;
        first = text.get(at..)?.first_chunk()?;
    }
}

/// One of at most 15 characters with no sign and no exponent. How many digits it has decides no branch.
#[inline(always)]
fn number(bytes: &[u8; LANES]) -> Option<(Token, usize)> {
    let (digits, points) =
        (find(bytes, [], b'9' + 1) & !find(bytes, [], b'0'), find(bytes, [b'.'], 0));
    let length = (digits | points).trailing_ones() as usize;
    let (after, own) = (*bytes.get(length)?, (1_u16 << length) - 1);
    let (digits, points) = (digits & own, points & own);
    let is_plain = (points & points.wrapping_sub(1) == 0)
        & (points << 1 & !digits == 0)
        & (digits & 1 != 0)
        & ((bytes[0] != b'0') | (digits & 2 == 0))
        & (after | 0x20 != b'e');
    is_plain.then_some((if points == 0 { Token::Integer } else { Token::Fraction }, length))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::text::mutated;

    #[test]
    fn what_it_passes_the_cursor_passes_alike() {
        let (mut random, mut passed) = (StdRng::seed_from_u64(1), 0);
        let values = [
            "0",
            "-10",
            "20.75",
            "true",
            "false",
            "null",
            r#""a text that is long""#,
            r#""\n""#,
            "1e5",
        ];
        for (round, value) in values.into_iter().cycle().take(20_000).enumerate() {
            let model = format!(r#", "{}": {value}}}"#, ["k", "a key that is longer"][round % 2]);
            let mut cursor = Cursor::new(model.as_bytes());
            cursor.key(1).unwrap();
            let (lead, mut text) =
                (Lead::of(&mut cursor, 0, 1), mutated(&model, b",}\"\\0.-e \x01", &mut random));
            text.extend([b' '; 64]);
            let mut cursor = Cursor::new(&text);
            let slow = cursor.key(1).and_then(|_| cursor.value(1)).ok();
            if let Some((token, span)) = lead.value::<true>(&text, 0, 1) {
                assert_eq!(slow, Some((token, &text[span])), "{}", text.escape_ascii());
                passed += 1;
            }
            if let Some(((_, value), (_, span))) = slow
                .zip(lead.value::<false>(&text, 0, 1))
                .filter(|_| matches!(cursor.peek(), Some(b',' | b'}')))
            {
                assert_eq!(value, &text[span], "{}", text.escape_ascii());
            }
        }
        assert!(passed > 2000, "{passed}");
    }
}

//! Steps through JSON text and checks it, without building values.
//!
//! A parser that gives values would lose how a number was written, and spend most of its time on
//! columns that no query reads. `NaN` and `Infinity` count as numbers, as Python writes them.

use std::borrow::Cow;

use crate::text::search::{LANES, find};

pub(super) const MAX_DEPTH: usize = 127;

/// What was expected where the cursor has stopped.
pub(super) type Stopped<T> = Result<T, &'static str>;

pub(super) const TOO_DEEP: &str = "less nesting";

/// The start of a value. The cursor is after a plain one, and inside a list or an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token {
    Null,
    Boolean,
    Integer,
    Fraction,
    Text { has_escapes: bool },
    List,
    Object,
}

pub(super) struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// Moves to the next byte that is not white space, and gives it.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte @ 33.. => return Some(byte),
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    pub fn skip_if(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.at += usize::from(is_there);
        is_there
    }

    /// The next value's token, and its text if it is plain.
    #[inline(always)]
    pub fn token(&mut self) -> Stopped<(Token, &'a [u8])> {
        let first = self.peek().ok_or("a value")?;
        let start = self.at;
        let token = match first {
            b'"' => Token::Text { has_escapes: self.string()? },
            b'0'..=b'9' | b'-' => self.number()?,
            b'{' => self.word(b"{", Token::Object)?,
            b'[' => self.word(b"[", Token::List)?,
            b't' => self.word(b"true", Token::Boolean)?,
            b'f' => self.word(b"false", Token::Boolean)?,
            b'N' => self.word(b"NaN", Token::Fraction)?,
            b'I' => self.word(b"Infinity", Token::Fraction)?,
            _ => self.word(b"null", Token::Null)?,
        };
        Ok((token, &self.text[start..self.at]))
    }

    /// The next value's token, and all its text. It lies within `depth` lists and objects.
    #[inline(always)]
    pub fn value(&mut self, depth: usize) -> Stopped<(Token, &'a [u8])> {
        let (token, text) = self.token()?;
        let start = self.at - text.len();
        if matches!(token, Token::List | Token::Object) {
            self.pass_contents(token, depth + 1)?;
        }
        Ok((token, &self.text[start..self.at]))
    }

    fn pass_contents(&mut self, opened: Token, depth: usize) -> Stopped<()> {
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        for index in 0.. {
            let has_more = match opened {
                Token::List => self.has_item(index)?,
                _ => self.key(index)?.is_some(),
            };
            if !has_more {
                break;
            }
            self.value(depth)?;
        }
        Ok(())
    }

    /// Moves to a list's item, or else past the list.
    #[inline(always)]
    pub fn has_item(&mut self, index: usize) -> Stopped<bool> {
        match self.skip_if(b']') {
            true => Ok(false),
            false if index == 0 || self.skip_if(b',') => Ok(true),
            false => Err("',' or ']'"),
        }
    }

    /// Moves to a member's value and gives its key as it is written, or else moves past the object.
    #[inline(always)]
    pub fn key(&mut self, index: usize) -> Stopped<Option<&'a [u8]>> {
        if !(index > 0 && self.skip_if(b',')) {
            if self.skip_if(b'}') {
                return Ok(None);
            } else if index > 0 {
                return Err("',' or '}'");
            }
        }
        if self.peek() != Some(b'"') {
            return Err("a key in double quotes");
        }
        let start = self.at;
        self.string()?;
        let key = &self.text[start..self.at];
        if self.skip_if(b':') { Ok(Some(key)) } else { Err("':'") }
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N], token: Token) -> Stopped<Token> {
        if self.text[self.at..].first_chunk() != Some(word) {
            return Err("a value");
        }
        self.at += N;
        Ok(token)
    }

    /// Says whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Stopped<bool> {
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        loop {
            while let Some(bytes) = self.text.get(self.at..).and_then(<[u8]>::first_chunk) {
                let found = find(bytes, [b'"', b'\\'], b' ');
                self.at += found.trailing_zeros() as usize;
                if found.trailing_zeros() < LANES as u32 {
                    break;
                }
            }
            match self.text.get(self.at) {
                Some(b'"') => break,
                Some(b'\\') => (self.at, has_escapes) = (self.text.len().min(self.at + 2), true),
                Some(b' '..) => self.at += 1,
                _ => return Err("a closing quote"),
            }
        }
        self.at += 1;
        if has_escapes && serde_json::from_slice::<String>(&self.text[start..self.at]).is_err() {
            return Err("a string of UTF-8 with valid escapes");
        }
        Ok(has_escapes)
    }

    #[inline(always)]
    fn number(&mut self) -> Stopped<Token> {
        self.at += usize::from(self.text[self.at] == b'-');
        match self.text.get(self.at) {
            Some(b'0') => self.at += 1,
            Some(b'I') => return self.word(b"Infinity", Token::Fraction),
            _ => self.digits()?,
        }
        let whole_end = self.at;
        if self.text.get(self.at) == Some(&b'.') {
            self.at += 1;
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.text.get(self.at) {
            self.at += 1 + usize::from(matches!(self.text.get(self.at + 1), Some(b'+' | b'-')));
            self.digits()?;
        }
        match self.at {
            // It may go on in text that has not been read yet.
            end if end == self.text.len() => Err("the end of a number"),
            end if end == whole_end => Ok(Token::Integer),
            _ => Ok(Token::Fraction),
        }
    }

    #[inline(always)]
    fn digits(&mut self) -> Stopped<()> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Ok(()) } else { Err("a digit") }
    }
}

/// The text of a string that the cursor has passed, unless it is not UTF-8.
#[inline]
pub(super) fn unquote(written: &[u8], has_escapes: bool) -> Option<Cow<'_, str>> {
    match has_escapes {
        true => serde_json::from_slice(written).ok().map(Cow::Owned),
        false => str::from_utf8(&written[1..written.len() - 1]).ok().map(Cow::Borrowed),
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::text::mutated;

    #[test]
    fn it_accepts_what_serde_json_accepts() {
        let model =
            r#"{"a": [1, -0.5e+3, {}], "a long key, é\n\u00e9": {"b": [null, true]}, "c": ""}"#;
        let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..10_000 {
            let text = mutated(model, b"{}[],:\"\\0.-e \t\x01", &mut random);
            let mut cursor = Cursor::new(&text);
            let is_valid =
                cursor.value(0).is_ok() && cursor.peek().is_none() && str::from_utf8(&text).is_ok();
            let reference = serde_json::from_slice::<serde_json::Value>(&text);
            assert_eq!(is_valid, reference.is_ok(), "{}", String::from_utf8_lossy(&text));
            accepted += usize::from(is_valid);
        }
        assert!((1000..9000).contains(&accepted), "{accepted}");
    }
}

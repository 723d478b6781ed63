//! The functions that make strings, and those that read values from them.

use std::fmt;
use std::sync::Arc;

use super::Literal;
use crate::range::Range;
use crate::regex::Regex;

/// A function whose result is a new string. One of 16 MiB or more is an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Maker {
    /// Its arguments end to end.
    Concat {
        /// Whether a null is left out. Otherwise it makes the result null.
        skips_nulls: bool,
    },
    /// The text in another letter case, as Rust's standard library maps it.
    Case(LetterCase),
    /// The first text, with the third in place of each occurrence of the second.
    Replace,
    /// The first text, with each character of the second changed to the one at its place in the
    /// third, or dropped if there is none.
    Translate,
    /// A text's characters from the last to the first.
    Reverse,
    /// The first so many characters of a text that is repeated without end. Empty if the text is.
    Cycle,
    /// An integer in decimal digits.
    Digits {
        /// How many come after a point.
        places: u8,
        /// The fewest digits, for which zeros are put in front.
        width: u8,
    },
    /// A text, with these pieces in place of some matches of a regular expression whose first
    /// capture is the whole match.
    ReplaceMatches(Arc<Regex>, Arc<[Replacement]>, Matches),
}

impl Maker {
    pub(crate) const COPY: Self = Self::Concat { skips_nulls: false };
}

/// Which letters are capitals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LetterCase {
    /// All.
    Upper,
    /// None.
    Lower,
    /// Those that follow no letter or digit.
    Initials,
}

/// A piece of what replaces a match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// A fixed string.
    Text(String),
    /// A capture, by its place among those that the expression was built for.
    Capture(usize),
}

/// Which matches are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matches {
    /// Only the first.
    First,
    /// All but an empty one that directly follows another, as in Rust.
    Apart,
    /// All, as in Java.
    All,
}

/// Reads a value from text, and gives null if there is none. The device reads the plainest spelling
/// of its form, and leaves any other to the host.
#[derive(Clone)]
pub struct Parser {
    /// The plain spelling.
    pub form: Form,
    /// The values, unless they are `f64`s.
    pub limits: Option<Range>,
    /// Tells it from parsers whose hosts give other values.
    pub name: String,
    /// Gives the value of each text.
    pub on_host: HostParser,
}

type HostParser = Arc<dyn Fn(&[&str]) -> Vec<Option<Literal>> + Send + Sync>;

/// A spelling that the device can read, with spaces around it. Text with no digit is no value of
/// any form but the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As `-12`.
    Integer,
    /// As `-12.5`, in units of so many places. Halves are rounded away from zero.
    Decimal(u8),
    /// As `2024-12-31`, in days.
    Date,
    /// The same or as `2024-12-31 23:59:59.5`, in units of so many places of a second.
    Timestamp(u8),
    /// As `-12.5`.
    Float64,
    /// None.
    Other,
}

impl PartialEq for Parser {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Parser {}

impl fmt::Debug for Parser {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

//! Functions of text that lies in a heap.

use super::{CType, Cost, Value};
use crate::column::{Encoding, TEXT_LENGTH_BITS};
use crate::range::Range;
use crate::runtime::Buffer;

pub(super) const LENGTHS: Range = Range::new(0, 1 << TEXT_LENGTH_BITS);

/// The pieces between the `%` signs of a LIKE pattern, unless it has a `_`.
pub(crate) fn literal_pieces(pattern: &str) -> Option<Vec<String>> {
    let mut pieces = vec![String::new()];
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '_' => return None,
            '%' => pieces.push(String::new()),
            '\\' => pieces.last_mut()?.push(characters.next().unwrap_or('\\')),
            plain => pieces.last_mut()?.push(plain),
        }
    }
    Some(pieces)
}

impl Value {
    /// The heap that this text refers to.
    pub(in crate::codegen) fn heap(&self) -> Self {
        match &self.encoding {
            Encoding::Text(heap) => Self::input(heap, "ulong"),
            other => unreachable!("{other:?} is not text in a heap"),
        }
    }

    /// A function of `text.cl` that gives a part of this text.
    fn text_part(&self, template: String, more: &[&Self]) -> Self {
        let heap = self.heap();
        let operands = [&[&heap, self], more].concat();
        Self::apply(Cost::Loop, template, &operands, CType::Long, self.encoding.clone())
    }

    /// A function of `text.cl` that gives a length or a position.
    fn text_measure(template: &'static str, operands: &[&Self]) -> Self {
        Self::apply(Cost::Loop, template, operands, CType::Int, Encoding::Int(LENGTHS))
    }

    pub(crate) fn byte_length(&self) -> Self {
        Self::cheap("text_length($0)", &[self], CType::Int, Encoding::Int(LENGTHS))
    }

    pub(crate) fn character_length(&self) -> Self {
        Self::text_measure("text_characters($0, $1)", &[&self.heap(), self])
    }

    pub(crate) fn position(&self, part: &Self) -> Self {
        Self::text_measure(
            "text_position($0, $1, $2, $3)",
            &[&self.heap(), self, &part.heap(), part],
        )
    }

    pub(crate) fn slice(&self, from: &Self, to: &Self) -> Self {
        let [from, to] = [from, to].map(|position| position.saturate(LENGTHS).to(CType::Int));
        self.text_part("text_slice($0, $1, $2, $3)".to_owned(), &[&from, &to])
    }

    pub(crate) fn trim(&self, start: bool, end: bool) -> Self {
        self.text_part(format!("text_trim($0, $1, {}, {})", u8::from(start), u8::from(end)), &[])
    }

    pub(crate) fn trim_any(&self, characters: &Self, start: bool, end: bool) -> Self {
        let template =
            format!("text_trim_any($0, $1, $2, $3, {}, {})", u8::from(start), u8::from(end));
        self.text_part(template, &[&characters.heap(), characters])
    }

    pub(crate) fn split_part(&self, delimiter: &Self, number: &Self) -> Self {
        let number = number.saturate(Range::new(-2 * LENGTHS.max, 2 * LENGTHS.max)).to(CType::Int);
        let template = "text_split_part($0, $1, $2, $3, $4)".to_owned();
        self.text_part(template, &[&delimiter.heap(), delimiter, &number])
    }

    /// `table` is that of a [`Regex`](crate::Regex).
    pub(crate) fn is_match(&self, table: &Buffer) -> Self {
        let operands = [&Self::input(table, "uint"), &self.heap(), self];
        Self::test(Cost::Loop, "regex_is_match($0, $1, $2)", &operands)
    }

    pub(crate) fn first_capture(&self, table: &Buffer) -> Self {
        self.text_part("regex_first_capture($2, $0, $1)".to_owned(), &[&Self::input(table, "uint")])
    }

    pub(crate) fn like(&self, pattern: &Self, any_case: bool) -> Self {
        let template = format!("text_like($0, $1, $2, $3, {})", u8::from(any_case));
        Self::test(Cost::Loop, template, &[&self.heap(), self, &pattern.heap(), pattern])
    }

    /// `LIKE 'prefix%first%second%suffix'`, by searching for whole pieces.
    pub(crate) fn like_pieces(
        &self,
        prefix: Option<Self>,
        middle: &[Self],
        suffix: Option<Self>,
    ) -> Self {
        let steps = (prefix.iter().map(|piece| ("text_strip_prefix", piece)))
            .chain(suffix.iter().map(|piece| ("text_strip_suffix", piece)))
            .chain(middle.iter().map(|piece| ("text_after", piece)));
        let rest = steps.fold(self.clone(), |rest, (function, piece)| {
            rest.text_part(format!("{function}($0, $1, $2, $3)"), &[&piece.heap(), piece])
        });
        Self::test(Cost::Cheap, "$0 >= 0", &[&rest])
    }
}

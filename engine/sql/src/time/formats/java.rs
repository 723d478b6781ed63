//! Java's patterns for dates and times, such as `yyyy-MM-dd`, as those of `strftime`.

use itertools::Itertools;

/// A part of a pattern.
pub enum Piece {
    Text(String),
    /// A letter, how often it is repeated, and what `strftime` calls that.
    Field(char, usize, &'static str),
}

/// Fails with the letters that have no counterpart.
pub fn pieces(pattern: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut is_quoted) = (Vec::new(), false);
    for (count, sign) in pattern.chars().dedup_with_count() {
        let run = sign.to_string().repeat(count);
        pieces.push(if sign == '\'' {
            is_quoted ^= count % 2 == 1;
            Piece::Text("'".repeat(count / 2))
        } else if is_quoted || !(sign.is_ascii_alphabetic() || "[]#{}".contains(sign)) {
            Piece::Text(run)
        } else {
            Piece::Field(sign, count, field(sign, count).ok_or(run)?)
        });
    }
    Ok(pieces)
}

pub fn strftime(pieces: &[Piece]) -> String {
    let spelled = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => text.replace('%', "%%"),
        Piece::Field(.., field) => (*field).into(),
    });
    spelled.collect()
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    let by_count: &[&str] = match letter {
        'y' => &["%-Y", "%y", "", "%Y"],
        'M' | 'L' => &["%-m", "%m", "%b", "%B"],
        'd' => &["%-d", "%d"],
        'D' => &["%-j", "", "%j"],
        'E' => &["%a", "%a", "%a", "%A"],
        'Q' | 'q' => &["%q", "0%q"],
        'H' => &["%-H", "%H"],
        'h' => &["%-I", "%I"],
        'm' => &["%-M", "%M"],
        's' => &["%-S", "%S"],
        'S' => &["", "", "%3f", "", "", "%6f", "", "", "%9f"],
        'a' => &["%p"],
        'Z' => &["%z", "%z", "%z"],
        'x' => &["", "%z", "%:z"],
        _ => &[],
    };
    by_count.get(count - 1).copied().filter(|field| !field.is_empty())
}

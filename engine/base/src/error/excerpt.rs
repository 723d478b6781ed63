//! Shows the place in a statement that an error names.

use unicode_width::UnicodeWidthStr;

use crate::secrets::shown_statement;

/// On each side of the place.
const SHOWN_CHARACTERS: usize = 38;

pub fn excerpt(message: &str, sql: &str) -> Option<String> {
    let (line, rest) = message.split_once(" at Line: ")?.1.split_once(", Column: ")?;
    let column = rest.split(|sign: char| !sign.is_ascii_digit()).next()?;
    let [line, column] = [line, column].map(|number| number.parse::<usize>().ok()?.checked_sub(1));
    let line = sql.lines().nth(line?).filter(|_| shown_statement(sql) == sql)?;
    let signs = Vec::from_iter(line.chars().map(|sign| if sign.is_control() { ' ' } else { sign }));
    let (before, after) = signs.split_at_checked(column?)?;
    let cut = |length: usize| if length > SHOWN_CHARACTERS { "…" } else { "" };
    let (start, end) = (cut(before.len()), cut(after.len()));
    let before = String::from_iter(&before[before.len().saturating_sub(SHOWN_CHARACTERS)..]);
    let after = String::from_iter(after.iter().take(SHOWN_CHARACTERS));
    let indent = " ".repeat(start.width() + before.width());
    Some(format!("  {start}{before}{after}{end}\n  {indent}^"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_stands_under_the_place() {
        let at =
            |line, column, sql| excerpt(&format!("no at Line: {line}, Column: {column}."), sql);
        assert_eq!(at(2, 7, "SELECT\n\t'日本',x").unwrap(), "   '日本',x\n          ^");
        let long = format!("{}x{}", "a".repeat(99), "b".repeat(99));
        let shown = format!("  …{}x{}…\n{}^", "a".repeat(38), "b".repeat(37), " ".repeat(41));
        assert_eq!(at(1, 100, &long).unwrap(), shown);
        assert_eq!(at(1, 1, "x FROM 'https://host/a.csv?sig=secret'"), None);
        assert_eq!((at(0, 0, "x"), at(2, 1, "x"), at(1, 3, "x")), (None, None, None));
    }
}

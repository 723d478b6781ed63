//! PostgreSQL's and Oracle's patterns, such as `YYYY-MM-DD`, as those of `strftime`.

/// Longer names come first. Those of numbers match in any letter case. `HH` is left out: it means
/// the hours to 12 there, and is mostly written by those who want the hours to 24.
const NUMBERS: [(&str, &str); 14] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("DDD", "%j"),
    ("YY", "%y"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("MI", "%M"),
    ("SS", "%S"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("IW", "%V"),
    ("Q", "%q"),
];

/// The letter case of these is that of the result.
const WORDS: [(&str, &str); 8] = [
    ("FMMonth", "%B"),
    ("FMDay", "%A"),
    ("Mon", "%b"),
    ("Dy", "%a"),
    ("AM", "%p"),
    ("PM", "%p"),
    ("am", "%P"),
    ("pm", "%P"),
];

/// Gives nothing if some letters have no counterpart.
pub(super) fn strftime(mut rest: &str) -> Option<String> {
    let (mut new, mut latest) = (String::new(), "");
    while let Some(sign) = rest.chars().next() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (text, after) = quoted.split_once('"')?;
            (new, rest, latest) = (new + text, after, "");
        } else if sign.is_ascii_alphabetic() {
            let starts = |name: &str| {
                rest.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name))
            };
            let number = NUMBERS.iter().find(|(name, _)| starts(name));
            let (name, field) = number.or(WORDS.iter().find(|(name, _)| rest.starts_with(name)))?;
            rest = &rest[name.len()..];
            // `SSSS` is a field of its own, and a month beside a colon was meant as minutes.
            if *name == latest || *name == "MM" && (new.ends_with(':') || rest.starts_with(':')) {
                return None;
            }
            (new, latest) = (new + field, name);
        } else {
            new.push(sign);
            (rest, latest) = (&rest[sign.len_utf8()..], "");
        }
    }
    Some(new)
}

//! What Tab offers: the session's tables and columns, and keywords.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use pelton::{Session, Wait};

const KEYWORDS: &str = "ALL ANALYZE AND AS ASC BETWEEN BY CASE CAST COPY CREATE CROSS DESC \
    DESCRIBE DISTINCT DROP ELSE END EXCEPT EXISTS EXPLAIN EXTERNAL FALSE FILTER FROM FULL FUNCTION \
    GROUP HAVING ILIKE IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT LOCATION NOT \
    NULL OFFSET ON OPTIONS OR ORDER OUTER OVER PARTITION PARTITIONED QUALIFY RECURSIVE RIGHT SELECT \
    SET SHOW STORED TABLE TABLES THEN TO TRUE UNION USING VALUES VIEW WHEN WHERE WINDOW WITH";

/// Where the last word of `text` starts, and what can replace it.
pub fn complete(session: &Session, text: &str) -> (usize, Vec<String>) {
    let start = text.trim_end_matches(is_word_character).len();
    let typed = &text[start..];
    let lower_case = typed.to_lowercase();
    let fits = |word: &str| word.to_lowercase().starts_with(&lower_case);
    let names = names(session).unwrap_or_default().into_iter().filter(|name| fits(name));
    let keywords = KEYWORDS.split_whitespace().filter(|word| !typed.is_empty() && fits(word));
    let as_typed = |word: &str| if typed == lower_case { word.to_lowercase() } else { word.into() };
    (start, names.map(quoted).chain(keywords.map(as_typed)).collect())
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn names(session: &Session) -> pelton::Result<BTreeSet<String>> {
    let frame = session.sql("SELECT table_name, column_name FROM information_schema.columns");
    let mut names = BTreeSet::new();
    for batch in frame.wait()?.collect().wait()? {
        let columns = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
        names.extend(columns.flatten().flatten().map(String::from));
    }
    // A file's header could steer the terminal.
    names.retain(|name| !name.contains(char::is_control));
    Ok(names)
}

fn quoted(name: String) -> String {
    let is_keyword = KEYWORDS.split_whitespace().any(|word| word.eq_ignore_ascii_case(&name));
    let is_word = name.chars().all(is_word_character) && !name.starts_with(char::is_numeric);
    if is_word && !is_keyword && name == name.to_lowercase() {
        return name;
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

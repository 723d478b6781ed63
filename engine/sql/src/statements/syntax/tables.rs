//! `TABLE name`, `VALUES` without brackets or with an alias, and a sample before its table's alias.

use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tree::{Node, flatten, nest, replace, words};

/// How many nodes at the start are an alias, with any names of columns.
fn alias_length(nodes: &[Node]) -> usize {
    let start = usize::from(nodes.first().is_some_and(|own| own.is("AS")));
    let is_name = match nodes.get(start).map(Node::token) {
        Some(Token::Word(word)) => {
            start == 1
                || !(RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword) || nodes[0].is("RETURNING"))
        }
        _ => false,
    };
    if is_name {
        start + 1 + usize::from(nodes.get(start + 1).is_some_and(|own| own.inner().is_some()))
    } else {
        0
    }
}

/// Whether a query can start after these nodes.
fn can_start_query(done: &[Node]) -> bool {
    let Some((last, earlier)) = done.split_last() else { return true };
    let follows_operator = earlier.last().is_some_and(|own| own.is("UNION INTERSECT EXCEPT MINUS"));
    last.is("UNION INTERSECT EXCEPT MINUS AS")
        || (last.is("ALL DISTINCT") && follows_operator)
        || (done[0].is("WITH") && last.inner().is_some())
        || (done[0].is("INSERT")
            && !last.is("INTO OVERWRITE")
            && !done.iter().any(|own| own.is("SELECT FROM")))
        || (done[0].is("EXPLAIN") && done.len() == 1)
}

fn can_start_table(done: &[Node]) -> bool {
    let is_in_from = || {
        done.iter()
            .rev()
            .find(|own| own.is("FROM SELECT WHERE BY HAVING"))
            .is_some_and(|own| own.is("FROM"))
    };
    done.last().is_some_and(|last| {
        last.is("FROM JOIN LATERAL") || (*last.token() == Token::Comma && is_in_from())
    })
}

/// How many nodes at the start are a row without brackets.
fn bare_row_length(nodes: &[Node], dialect: &dyn Dialect) -> Option<usize> {
    let first = nodes.first()?;
    let is_value = match first.token() {
        Token::Word(_) if first.is("IN LIKE ILIKE AND OR NOT IS AS BETWEEN ON USING WHERE") => {
            false
        }
        Token::Word(_) => {
            first.is("NULL TRUE FALSE INTERVAL CASE")
                || nodes.get(1).is_some_and(|own| {
                    matches!(own.token(), Token::LParen | Token::SingleQuotedString(_))
                })
        }
        other => matches!(
            other,
            Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::HexStringLiteral(_)
                | Token::Minus
        ),
    };
    let tokens =
        flatten(nodes.split(|own| *own.token() == Token::Comma).next().filter(|_| is_value)?);
    let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens.clone());
    parser.parse_expr().ok()?;
    Some(nest(&tokens[..parser.index().min(tokens.len())])?.len())
}

fn values(
    done: &[Node],
    rest: &[Node],
    dialect: &dyn Dialect,
    is_spark: bool,
) -> Option<(usize, Vec<Node>)> {
    let is_table = can_start_table(done);
    let (mut rows, mut at) =
        ((is_table || can_start_query(done)).then(|| vec![rest[0].clone()])?, 1);
    loop {
        // In Pelton's dialect, `values - 1` can be about a column.
        let (row, length) = match rest.get(at)? {
            row if *row.token() == Token::LParen => (row.clone(), 1),
            sign if *sign.token() == Token::Minus && at == 1 && !is_spark => return None,
            _ => bare_row_length(&rest[at..], dialect)
                .map(|count| (Node::group(rest[at..at + count].to_vec()), count))?,
        };
        rows.push(row);
        at += length;
        match &rest[at..] {
            [comma, next @ ..]
                if *comma.token() == Token::Comma
                    && (next.first().is_some_and(|own| *own.token() == Token::LParen)
                        || bare_row_length(next, dialect).is_some()) =>
            {
                rows.push(comma.clone());
                at += 1;
            }
            _ => break,
        }
    }
    let has_only_columns = matches!(&rest[at..], [word, Node::Group(..), ..] if word.is("AS"));
    let has_alias = has_only_columns || alias_length(&rest[at..]) > 0;
    let mut new = match (is_table, has_alias) {
        (true, _) => vec![Node::group(rows)],
        (false, true) => [words("SELECT * FROM"), vec![Node::group(rows)]].concat(),
        (false, false) => rows,
    };
    if has_only_columns {
        new.extend([rest[at].clone(), Node::name("values")]);
        at += 1;
    }
    Some((at, new))
}

pub(super) fn respell(nodes: Vec<Node>, dialect: &dyn Dialect, is_spark: bool) -> Vec<Node> {
    replace(nodes, |done, rest| match rest {
        [table, name, ..]
            if table.is("TABLE")
                && matches!(name.token(), Token::Word(_) | Token::SingleQuotedString(_)) =>
        {
            // After a `SELECT`, a pipe operator would not know the table's name.
            let is_piped =
                rest.get(2).is_some_and(|own| *own.token() == Token::VerticalBarRightAngleBracket);
            let start = if is_piped && done.is_empty() { "FROM" } else { "SELECT * FROM" };
            can_start_query(done).then(|| (1, words(start)))
        }
        [word, ..] if word.is("VALUES") => values(done, rest, dialect, is_spark),
        [word, Node::Group(..), after @ ..] if word.is("TABLESAMPLE") => {
            let end = if after.len() > 1 && after[0].is("REPEATABLE") { 4 } else { 2 };
            let all = end + alias_length(&rest[end..]);
            Some((all, [&rest[end..all], &rest[..end]].concat()))
        }
        _ => None,
    })
}

//! DuckDB's `SUMMARIZE`, its options of `COPY`, and its operators for JSON.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tree::{Node, replace, words};

/// The table function that stands for `SUMMARIZE`.
pub(in crate::statements) const SUMMARIZE: &str = "#summarize";
/// The calls in a subscript that stand for the operators, which the parser binds too loosely.
pub(in crate::statements) const JSON_VALUE: &str = "->";
pub(in crate::statements) const JSON_TEXT: &str = "->>";

pub(super) fn respell_operators(nodes: Vec<Node>) -> Vec<Node> {
    replace(nodes, |_, rest| {
        let [arrow, key, ..] = rest else { return None };
        let name = match (arrow.token(), key.token()) {
            (Token::LongArrow, _) => JSON_TEXT,
            (Token::Arrow, Token::SingleQuotedString(_) | Token::Number(..)) => JSON_VALUE,
            _ => return None,
        };
        let call = vec![Node::name(name), Node::group(vec![key.clone()])];
        let [open, close] = [Token::LBracket, Token::RBracket].map(TokenWithSpan::wrap);
        Some((2, vec![Node::Group(open, call, close)]))
    })
}

/// Takes a whole statement.
pub(super) fn respell_statement(nodes: Vec<Node>) -> Vec<Node> {
    match &nodes[..] {
        [word, rest @ ..] if word.is("EXPLAIN") => {
            let modes = rest.iter().take(2).take_while(|own| own.is("ANALYZE VERBOSE")).count();
            let (start, explained) = nodes.split_at(1 + modes);
            match explained.first().is_some_and(|own| own.is("EXPLAIN")) {
                true => nodes,
                false => [start, &respell_statement(explained.to_vec())].concat(),
            }
        }
        [verb, first, ..]
            if verb.is("SUMMARIZE") && !first.is("AS IS IN AND OR NOT LIKE BETWEEN") =>
        {
            let start = match first.token() {
                _ if first.is("SELECT FROM WITH VALUES") => Vec::new(),
                Token::Word(_) | Token::SingleQuotedString(_) | Token::LParen => {
                    words("SELECT * FROM")
                }
                _ => return nodes,
            };
            let query = Node::group([&start, &nodes[1..]].concat());
            [words("SELECT * FROM"), vec![Node::name(SUMMARIZE), Node::group(vec![query])]].concat()
        }
        [start @ .., Node::Group(_, options, _)] if nodes[0].is("COPY") => {
            let start = if start.last().is_some_and(|own| own.is("WITH")) {
                &start[..start.len() - 1]
            } else {
                start
            };
            match start {
                [.., to, _] if to.is("TO") => {
                    copy_clauses(options).map_or(nodes.clone(), |own| [start, &own].concat())
                }
                _ => nodes,
            }
        }
        _ => nodes,
    }
}

fn text_of(node: &Node) -> Option<String> {
    match node.token() {
        Token::Word(word) => Some(word.value.to_lowercase()),
        Token::SingleQuotedString(text) | Token::Number(text, _) => Some(text.clone()),
        _ => None,
    }
}

fn copy_clauses(list: &[Node]) -> Option<Vec<Node>> {
    let (mut clauses, mut options) = (Vec::new(), Vec::new());
    for option in list.split(|own| *own.token() == Token::Comma) {
        let (name, value) = match option {
            [name] => (name, None),
            [name, value] => (name, Some(value)),
            _ => return None,
        };
        let text = || value.map_or(Some("true".into()), text_of);
        let pair = match text_of(name)?.as_str() {
            "format" => {
                clauses.extend(
                    [words("STORED AS"), vec![Node::of(Token::make_word(&text()?, None))]].concat(),
                );
                continue;
            }
            "partition_by" => {
                let keys = value?.inner().unwrap_or(std::slice::from_ref(value?));
                clauses
                    .extend([words("PARTITIONED BY"), vec![Node::group(keys.to_vec())]].concat());
                continue;
            }
            mode @ ("append" | "overwrite") if text()? == "true" => ["mode".into(), mode.into()],
            "header" => ["has_header".into(), text()?],
            "delim" | "sep" => ["delimiter".into(), text()?],
            other => [other.into(), text()?],
        };
        options.push(Vec::from(pair.map(|own| Node::of(Token::SingleQuotedString(own)))));
    }
    if !options.is_empty() {
        clauses.extend(
            [words("OPTIONS"), vec![Node::group(options.join(&Node::of(Token::Comma)))]].concat(),
        );
    }
    Some(clauses)
}

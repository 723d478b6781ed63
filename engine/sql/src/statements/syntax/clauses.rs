//! Parts of a `SELECT` that the parser lacks, or wants in another place.

use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::tree::{Node, replace, words};

/// The calls that stand for the lists of `LIKE ANY` and `LIKE ALL`.
pub(in crate::statements) const ANY_PATTERN: &str = "#any";
pub(in crate::statements) const ALL_PATTERNS: &str = "#all";
/// Joins the parts of a path in `* EXCEPT`, where the parser takes one name.
pub(in crate::statements) const PATH_SEPARATOR: &str = "\0";

pub(in crate::statements) const EXCLUSIONS: [&str; 3] =
    ["EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"];
const FRAME_UNITS: &str = "ROWS RANGE GROUPS";

fn is_comma(node: &Node) -> bool {
    *node.token() == Token::Comma
}

fn with_joined_paths(list: &[Node]) -> Vec<Node> {
    let join = |path: &[Node]| match path {
        [_, dot, _, ..] if *dot.token() == Token::Period => {
            let mut names = path.iter().filter_map(|own| {
                if let Token::Word(word) = own.token() { Some(&word.value) } else { None }
            });
            vec![Node::name(&names.join(PATH_SEPARATOR))]
        }
        other => other.to_vec(),
    };
    Vec::from_iter(list.split(is_comma).map(join)).join(&Node::of(Token::Comma))
}

/// Whether the brackets after `EXISTS` have a list and a lambda.
fn is_about_list(nodes: &[Node]) -> bool {
    nodes.iter().any(|own| *own.token() == Token::Arrow)
        && !nodes.iter().any(|own| own.is("SELECT FROM VALUES"))
}

/// Whether these are several values or a formula, with a query in brackets at their start.
fn starts_with_subquery(nodes: &[Node]) -> bool {
    let [Node::Group(_, first, _), next, ..] = nodes else { return false };
    first.first().is_some_and(|own| own.is("SELECT WITH FROM"))
        && !matches!(next.token(), Token::Word(_) | Token::VerticalBarRightAngleBracket)
}

/// How many nodes the keys of a `DISTRIBUTE BY` are.
fn length_of_keys(rest: &[Node]) -> usize {
    let ends = |own: &Node| {
        own.is("SORT ORDER LIMIT OFFSET WINDOW UNION INTERSECT EXCEPT MINUS")
            || *own.token() == Token::VerticalBarRightAngleBracket
    };
    rest.iter().position(ends).unwrap_or(rest.len())
}

/// Makes a last key of a window's order of the `EXCLUDE` that ends its frame.
fn with_exclusion(done: &[Node], frame: &[Node]) -> Option<(usize, Vec<Node>)> {
    let (name, length) = EXCLUSIONS.iter().find_map(|name| {
        let mut pairs = name.rsplit(' ').zip(frame.iter().rev());
        let length = name.split(' ').count();
        (frame.len() > length && pairs.all(|(word, own)| own.is(word))).then_some((name, length))
    })?;
    let start = match done.iter().any(|own| own.is("ORDER")) {
        true => vec![Node::of(Token::Comma)],
        false => words("ORDER BY"),
    };
    Some((frame.len(), [&start, &[Node::name(name)][..], &frame[..frame.len() - length]].concat()))
}

pub(super) fn respell(nodes: Vec<Node>) -> Vec<Node> {
    let is_query = |done: &[Node]| {
        done.iter().any(|own| {
            own.is("SELECT FROM VALUES") || *own.token() == Token::VerticalBarRightAngleBracket
        })
    };
    let is_window = nodes.first().is_some_and(|own| own.is("PARTITION DISTRIBUTE SORT"));
    replace(nodes, |done, rest| match rest {
        [verb, by, keys @ ..] if by.is("BY") && verb.is("DISTRIBUTE SORT CLUSTER") => {
            match verb.is("DISTRIBUTE") {
                true if is_window => Some((1, words("PARTITION"))),
                // It only says which task gets a row.
                true if is_query(done) => Some((2 + length_of_keys(keys), Vec::new())),
                // Rows that are all in order are so within each task too.
                false if is_window || is_query(done) => Some((1, words("ORDER"))),
                _ => None,
            }
        }
        [like, quantifier, list @ Node::Group(..), ..]
            if like.is("LIKE ILIKE") && quantifier.is("ANY SOME ALL") =>
        {
            let name = if quantifier.is("ALL") { ALL_PATTERNS } else { ANY_PATTERN };
            Some((3, vec![like.clone(), Node::name(name), list.clone()]))
        }
        [star, except, Node::Group(_, list, _), ..]
            if *star.token() == Token::Mul
                && except.is("EXCEPT")
                && !list.first().is_some_and(|own| own.is("SELECT")) =>
        {
            Some((3, vec![star.clone(), except.clone(), Node::group(with_joined_paths(list))]))
        }
        [grouping, sets, Node::Group(_, list, _), ..]
            if grouping.is("GROUPING") && sets.is("SETS") =>
        {
            let flat = replace(list.clone(), |_, rest| match rest {
                [grouping, sets, Node::Group(_, inner, _), ..]
                    if grouping.is("GROUPING") && sets.is("SETS") =>
                {
                    Some((3, inner.clone()))
                }
                _ => None,
            });
            Some((3, vec![grouping.clone(), sets.clone(), Node::group(flat)]))
        }
        // The parser would take the first item for the query of all of them.
        [word, Node::Group(_, list, _), ..] if word.is("IN") && starts_with_subquery(list) => {
            let call = [&words("COALESCE"), &[Node::group(list[..1].to_vec())][..], &list[1..]];
            Some((2, vec![word.clone(), Node::group(call.concat())]))
        }
        // In quotes, a keyword is the name of a function.
        [word, Node::Group(_, list, _), ..]
            if (word.is("CURRENT_CATALOG") && list.is_empty())
                || (word.is("EXISTS") && is_about_list(list)) =>
        {
            Some((1, vec![Node::name(&word.token().to_string().to_lowercase())]))
        }
        [side, from, ..]
            if done.is_empty() && side.is("BOTH LEADING TRAILING") && from.is("FROM") =>
        {
            Some((1, vec![side.clone(), Node::of(Token::SingleQuotedString(" ".into()))]))
        }
        // As a call of a function, it can take a `*`.
        [word, Node::Group(_, list, _), ..]
            if word.is("STRUCT")
                && list
                    .split(is_comma)
                    .any(|own| own.last().is_some_and(|own| *own.token() == Token::Mul)) =>
        {
            Some((1, vec![Node::name("struct")]))
        }
        [unit, .., exclude, no, others]
            if unit.is(FRAME_UNITS)
                && exclude.is("EXCLUDE")
                && no.is("NO")
                && others.is("OTHERS") =>
        {
            Some((rest.len(), rest[..rest.len() - 3].to_vec()))
        }
        [unit, start, ..]
            if unit.is(FRAME_UNITS)
                && (start.is("BETWEEN UNBOUNDED CURRENT")
                    || matches!(start.token(), Token::Number(..))) =>
        {
            with_exclusion(done, rest)
        }
        _ => None,
    })
}

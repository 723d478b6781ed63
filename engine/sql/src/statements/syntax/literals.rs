//! Intervals of several units, literals of Spark's timestamp types, and `MAP<key, value>`.

use datafusion::sql::sqlparser::tokenizer::Token;
use pelton_base::{Error, Result};

use super::tree::{Node, replace, words};
use crate::calendar::interval_text::{Unit, of_count, of_range};
use crate::calendar::intervals::Parts;

fn unit(node: &Node) -> Option<Unit> {
    if let Token::Word(word) = node.token() {
        Unit::named(&word.value).filter(|_| word.quote_style.is_none())
    } else {
        None
    }
}

/// A count with its sign, its unit, and how many nodes they are.
fn amount(nodes: &[Node]) -> Option<(i64, &str, Unit, usize)> {
    let (sign, start) = match nodes.first()?.token() {
        Token::Minus => (-1, 1),
        Token::Plus => (1, 1),
        _ => (1, 0),
    };
    let (Token::Number(count, _) | Token::SingleQuotedString(count)) = nodes.get(start)?.token()
    else {
        return None;
    };
    Some((sign, count, unit(nodes.get(start + 1)?)?, start + 2))
}

/// Gives how many nodes follow `INTERVAL`, and their value if they are valid.
fn interval(nodes: &[Node]) -> Option<(usize, Option<Parts>)> {
    let (sign, count, first, mut end) = amount(nodes)?;
    if let [to, last, ..] = &nodes[end..]
        && to.is("TO")
    {
        return Some((end + 2, of_range(count, first, unit(last)?).map(|own| own.times(sign))));
    }
    let (mut sum, is_signed, start) =
        (of_count(count, first).map(|own| own.times(sign)), end > 2, end);
    while let Some((sign, count, unit, length)) = amount(&nodes[end..]) {
        sum = sum.zip(of_count(count, unit)).map(|(all, own)| all.plus(own.times(sign)));
        end += length;
    }
    let is_wide = sum.is_some_and(|own| own.nanos != own.fitted().nanos);
    (end > start || ((is_signed || is_wide) && sum.is_some())).then_some((end, sum))
}

/// The nodes of `MAP<key, value>` with round brackets, and how many they were.
fn map_type(nodes: &[Node]) -> Option<(usize, Vec<Node>)> {
    let (mut depth, mut inner, mut commas) = (1, Vec::new(), 0);
    for (at, node) in nodes.iter().enumerate().skip(2) {
        let closes = match node.token() {
            Token::Lt => -1,
            Token::Gt => 1,
            Token::ShiftRight => 2,
            Token::Word(_) | Token::Comma | Token::Colon | Token::LParen => 0,
            _ => return None,
        };
        commas += usize::from(depth == 1 && *node.token() == Token::Comma);
        if closes < depth {
            depth -= closes;
            inner.push(node.clone());
            continue;
        }
        inner.extend((depth == 2).then(|| Node::of(Token::Gt)));
        let inner = replace(inner, |_, rest| is_map(rest).then(|| map_type(rest))?);
        let new = [nodes[0].clone(), Node::group(inner)]
            .into_iter()
            .chain((closes > depth).then(|| Node::of(Token::Gt)));
        return (commas == 1).then(|| (at + 1, new.collect()));
    }
    None
}

fn is_map(nodes: &[Node]) -> bool {
    matches!(nodes, [map, open, ..] if map.is("MAP") && *open.token() == Token::Lt)
}

pub(super) fn respell(nodes: Vec<Node>) -> Result<Vec<Node>> {
    let mut fault = None;
    let new = replace(nodes, |done, rest| match rest {
        _ if done.last().is_some_and(|own| *own.token() == Token::Period) => None,
        [word @ Node::Token(place), after @ ..] if word.is("INTERVAL") => {
            let (count, value) = interval(after)?;
            let Some(Parts { months, days, nanos }) = value.map(Parts::fitted) else {
                fault = Some(Error::sql(format!(
                    "syntax error: the interval{} does not fit its units",
                    place.span.start
                )));
                return None;
            };
            let parts = [(months, "months"), (days, "days"), (nanos, "nanoseconds")]
                .map(|(count, unit)| format!("{count} {unit}"));
            Some((
                count + 1,
                vec![word.clone(), Node::of(Token::SingleQuotedString(parts.join(" ")))],
            ))
        }
        [kind, text, ..]
            if kind.is("TIMESTAMP_LTZ TIMESTAMP_NTZ")
                && matches!(text.token(), Token::SingleQuotedString(_)) =>
        {
            let cast = [vec![text.clone()], words("AS"), vec![kind.clone()]].concat();
            Some((2, [words("CAST"), vec![Node::group(cast)]].concat()))
        }
        _ if is_map(rest)
            && !done.last().is_some_and(|own| {
                own.is("SELECT DISTINCT BY") || *own.token() == Token::Comma
            }) =>
        {
            map_type(rest)
        }
        _ => None,
    });
    fault.map_or(Ok(new), Err)
}

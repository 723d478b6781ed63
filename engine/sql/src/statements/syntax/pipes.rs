//! Makes a query of each pipe operator that is a clause of one.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::tree::{Node, replace, words};
use crate::statements::query::{ALL_COLUMNS, INPUT, STEP};

fn as_query(step: &[Node]) -> Option<Vec<Node>> {
    let from = [words("FROM"), vec![Node::name(INPUT)]].concat();
    let all = [words("SELECT"), vec![Node::name(ALL_COLUMNS)]].concat();
    let (items, windows) = step.split_at(
        step.windows(3)
            .position(|own| own[0].is("WINDOW") && own[2].is("AS"))
            .unwrap_or(step.len()),
    );
    Some(match step {
        [] => [all, from].concat(),
        [verb, ..] if verb.is("SET DROP AS RENAME AGGREGATE CALL") => return None,
        [verb, ..] if verb.is("SELECT") => [items, &from, windows].concat(),
        [verb, ..] if verb.is("EXTEND") => {
            [&all, &[Node::of(Token::Comma)][..], &items[1..], &from, windows].concat()
        }
        [verb, rest @ ..] if verb.is("UNION INTERSECT EXCEPT MINUS") => {
            let operator =
                &step[..1 + rest.iter().take_while(|own| own.is("ALL DISTINCT BY NAME")).count()];
            let each = replace(step.to_vec(), |done, rest| match rest {
                [comma, Node::Group(..), ..]
                    if *comma.token() == Token::Comma
                        && !done.iter().any(|own| own.is("SELECT VALUES")) =>
                {
                    Some((1, operator.to_vec()))
                }
                _ => None,
            });
            [words("SELECT *"), from, each].concat()
        }
        _ => [&all, &from, step].concat(),
    })
}

pub(super) fn respell(nodes: Vec<Node>) -> Vec<Node> {
    let is_pipe = |own: &Node| *own.token() == Token::VerticalBarRightAngleBracket;
    replace(nodes, |_, rest| {
        let (pipe, after) = rest.split_first().filter(|(first, _)| is_pipe(first))?;
        let step = after.split(is_pipe).next()?;
        let call = [Node::name(STEP), Node::group(vec![Node::group(as_query(step)?)])];
        Some((1 + step.len(), [&[pipe.clone()][..], &words("CALL"), &call].concat()))
    })
}

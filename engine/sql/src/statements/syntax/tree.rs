//! Tokens without white space, in which all between two brackets is one node.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

#[derive(Clone, PartialEq)]
pub(super) enum Node {
    Token(TokenWithSpan),
    Group(TokenWithSpan, Vec<Node>, TokenWithSpan),
}

impl Node {
    pub fn of(token: Token) -> Self {
        Self::Token(TokenWithSpan::wrap(token))
    }

    pub fn name(name: &str) -> Self {
        Self::of(Token::make_word(name, Some('"')))
    }

    pub fn group(inner: Vec<Self>) -> Self {
        Self::Group(TokenWithSpan::wrap(Token::LParen), inner, TokenWithSpan::wrap(Token::RParen))
    }

    /// That of a group is its opening bracket.
    pub fn token(&self) -> &Token {
        let (Self::Token(own) | Self::Group(own, ..)) = self;
        &own.token
    }

    pub fn inner(&self) -> Option<&[Self]> {
        if let Self::Group(_, inner, _) = self { Some(inner) } else { None }
    }

    /// `words` have a space between each.
    pub fn is(&self, words: &str) -> bool {
        matches!(self.token(), Token::Word(own)
            if own.quote_style.is_none() && words.split(' ').any(|word| own.value.eq_ignore_ascii_case(word)))
    }
}

pub(super) fn words(text: &str) -> Vec<Node> {
    let token = |word| if word == "*" { Token::Mul } else { Token::make_keyword(word) };
    text.split(' ').map(token).map(Node::of).collect()
}

/// Gives `None` if the brackets do not match, which the parser reports.
pub(super) fn nest(tokens: &[TokenWithSpan]) -> Option<Vec<Node>> {
    let (mut outer, mut nodes) = (Vec::new(), Vec::new());
    for own in tokens {
        match own.token {
            Token::Whitespace(_) => {}
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push((own.clone(), std::mem::take(&mut nodes)))
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let (open, earlier) = outer.pop()?;
                let inner = std::mem::replace(&mut nodes, earlier);
                nodes.push(Node::Group(open, inner, own.clone()));
            }
            _ => nodes.push(Node::Token(own.clone())),
        }
    }
    outer.is_empty().then_some(nodes)
}

pub(super) fn flatten(nodes: &[Node]) -> Vec<TokenWithSpan> {
    fn add(nodes: &[Node], tokens: &mut Vec<TokenWithSpan>) {
        for node in nodes {
            match node {
                Node::Token(own) => tokens.push(own.clone()),
                Node::Group(open, inner, close) => {
                    tokens.push(open.clone());
                    add(inner, tokens);
                    tokens.push(close.clone());
                }
            }
        }
    }
    let mut tokens = Vec::new();
    add(nodes, &mut tokens);
    tokens
}

/// Goes through nodes from the left. `rule` gets those that are done and the rest, and may give how
/// many of the rest to replace, and with what.
pub(super) fn replace(
    nodes: Vec<Node>,
    mut rule: impl FnMut(&[Node], &[Node]) -> Option<(usize, Vec<Node>)>,
) -> Vec<Node> {
    let (mut done, mut rest) = (Vec::with_capacity(nodes.len()), nodes.into_iter());
    while !rest.as_slice().is_empty() {
        match rule(&done, rest.as_slice()) {
            Some((count, new)) => {
                rest.nth(count - 1);
                done.extend(new);
            }
            None => done.extend(rest.next()),
        }
    }
    done
}

//! `WITH t AS [NOT] MATERIALIZED (...)`, which the parser knows only in PostgreSQL's dialect.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{CteAsMaterialized, Query, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Whitespace};
use pelton_base::Error;

/// The closing brackets of the tables that are to be materialized.
#[derive(Default)]
pub(super) struct Materialized(pub Vec<Span>);

impl Materialized {
    /// Blanks out those words.
    pub fn take_from(tokens: &mut [TokenWithSpan]) -> Self {
        use Keyword::{AS, FROM, MATERIALIZED, NOT, SELECT, VALUES, WITH};
        let is_shown = |at: &usize| !matches!(tokens[*at].token, Token::Whitespace(_));
        let shown = Vec::from_iter((0..tokens.len()).filter(is_shown));
        let (mut ends, mut open, mut blanks) = (Vec::new(), Vec::new(), Vec::new());
        for (at, &place) in shown.iter().enumerate() {
            let token = |offset| Some(&tokens[*shown.get(at.checked_add_signed(offset)?)?].token);
            let word = |offset| match token(offset) {
                Some(Token::Word(word)) => word.keyword,
                _ => Keyword::NoKeyword,
            };
            match tokens[place].token {
                Token::LParen => {
                    // Otherwise it is an alias with the names of its columns.
                    let has_query = matches!(word(1), SELECT | WITH | FROM | VALUES)
                        || token(1) == Some(&Token::LParen);
                    let words = match [word(-3), word(-2), word(-1)] {
                        [_, AS, MATERIALIZED] if has_query => 1,
                        [AS, NOT, MATERIALIZED] => 2,
                        _ => 0,
                    };
                    blanks.extend_from_slice(&shown[at - words..at]);
                    open.push(words == 1);
                }
                Token::RParen if open.pop() == Some(true) => ends.push(tokens[place].span),
                _ => {}
            }
        }
        blanks.into_iter().for_each(|at| tokens[at].token = Token::Whitespace(Whitespace::Space));
        Self(ends)
    }
}

impl VisitorMut for Materialized {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if self.0.contains(&table.closing_paren_token.0.span) {
                table.materialized = Some(CteAsMaterialized::Materialized);
            }
        }
        ControlFlow::Continue(())
    }
}

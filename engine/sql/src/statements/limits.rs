//! How deep a statement may be. Its trees are walked by recursion, often more than once a level.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Expr, Query, Visit, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pelton_base::error::{MAX_NESTING, too_deeply_nested};
use pelton_base::{Error, Result};

use super::normalized;
use crate::walk::each_relation;

/// The levels of subqueries within expressions. Each doubles the time of DataFusion's checks.
const MAX_SUBQUERIES: usize = 16;
/// The operators in a chain such as `a OR b OR c`, and the set operations or joins of a statement.
const MAX_CHAIN: usize = 2000;
/// Each column of a `CUBE` doubles its grouping sets.
const MAX_CUBE_COLUMNS: usize = 16;
/// Each reading of a `WITH` table is a copy of its plan, with all the readings in that.
const MAX_READINGS: usize = 10_000;
/// Even to drop a parsed chain takes stack, so a hopeless one must not be parsed.
const MAX_UNBROKEN_TOKENS: usize = 200_000;

/// The parser spends up to three of its levels on each of a statement's.
pub(super) const PARSER_RECURSION: usize = 3 * MAX_NESTING + 16;

fn too_long(what: &str, limit: usize) -> Error {
    Error::sql(format!("the statement is nested too deeply: the limit is {limit} {what}"))
}

/// The tokens between a pair of brackets. A tree made of them is no deeper than their longest run
/// without a comma, where inner brackets count as their own longest run.
#[derive(Default)]
struct Runs {
    current: usize,
    longest: usize,
}

pub(crate) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut runs) = (Vec::new(), Runs::default());
    let (mut set_operations, mut joins, mut cases) = (0, 0, 0_usize);
    for token in tokens {
        match &token.token {
            Token::Whitespace(_) => continue,
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut runs))
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let inner = std::mem::replace(&mut runs, outer.pop().unwrap_or_default());
                runs.current += inner.longest;
            }
            Token::Comma => runs.current = 0,
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS => {
                    set_operations += 1;
                }
                Keyword::JOIN => joins += 1,
                Keyword::CASE => cases += 1,
                Keyword::END => cases = cases.saturating_sub(1),
                _ => {}
            },
            _ => {}
        }
        runs.current += 1;
        runs.longest = runs.longest.max(runs.current);
        if outer.len() + cases > MAX_NESTING {
            return Err(too_deeply_nested());
        } else if runs.longest > MAX_UNBROKEN_TOKENS {
            return Err(too_long("words and signs in one expression", MAX_UNBROKEN_TOKENS));
        } else if set_operations > MAX_CHAIN {
            return Err(too_long("set operations", MAX_CHAIN));
        } else if joins > MAX_CHAIN {
            return Err(too_long("joins", MAX_CHAIN));
        }
    }
    Ok(())
}

pub(super) fn check_depth(statement: &mut Statement) -> Result<()> {
    super::visit(statement, &mut Depth::default())
}

#[derive(Default)]
struct Depth {
    expressions: usize,
    subqueries: usize,
    /// For each `WITH` table so far, how many readings of tables it stands for.
    readings: HashMap<String, usize>,
}

impl Depth {
    fn readings_in(&self, query: &impl Visit) -> usize {
        let mut readings = 0;
        each_relation(query, &mut |name| {
            let own = name.0.first().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1);
            readings += 1 + own.and_then(|own| self.readings.get(&normalized(own))).unwrap_or(&0);
        });
        readings
    }
}

fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. })
}

impl VisitorMut for Depth {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let readings = self.readings_in(&table.query);
            if readings > MAX_READINGS {
                return ControlFlow::Break(Error::sql(format!(
                    "the WITH table {} stands for more than {MAX_READINGS} readings of other tables. \
                     Keep the rows of an earlier one with CREATE TABLE ... AS",
                    table.alias.name
                )));
            }
            self.readings.insert(normalized(&table.alias.name), readings);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.expressions += 1;
        self.subqueries += usize::from(is_subquery(expr));
        if self.expressions > MAX_CHAIN + 1 {
            return ControlFlow::Break(too_long("operators in a chain", MAX_CHAIN));
        } else if self.subqueries > MAX_SUBQUERIES {
            return ControlFlow::Break(too_long("subqueries within expressions", MAX_SUBQUERIES));
        } else if matches!(expr, Expr::Cube(columns) if columns.len() > MAX_CUBE_COLUMNS) {
            return ControlFlow::Break(Error::sql(format!(
                "a CUBE takes at most {MAX_CUBE_COLUMNS} columns"
            )));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.expressions -= 1;
        self.subqueries -= usize::from(is_subquery(expr));
        ControlFlow::Continue(())
    }
}

//! `table VERSION AS OF n` and `table TIMESTAMP AS OF time`.
//!
//! The parser's dialects know only some of their spellings, so each becomes a call of the table.

use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr as Planned;
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, SelectItem, SetExpr, Statement,
    TableAlias, TableFactor, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use super::catalog::as_path;
use super::{Sql, parse_fragment};
use crate::resolver::Resolver;

/// The call's first argument. Its second is the moment.
const MARK: &str = "#as of";

pub(super) fn respell(
    mut tokens: Vec<TokenWithSpan>,
    dialect: &dyn Dialect,
) -> Result<Vec<TokenWithSpan>> {
    let is = |token: &TokenWithSpan, words: &[&str]| matches!(&token.token, Token::Word(own) if own.quote_style.is_none() && words.iter().any(|word| own.value.eq_ignore_ascii_case(word)));
    // From the end, so that the positions still to come stay as they are.
    for of in Vec::from_iter((0..tokens.len()).rev().filter(|&at| is(&tokens[at], &["OF"]))) {
        let shown = (0..of).rev().filter(|&at| !matches!(tokens[at].token, Token::Whitespace(_)));
        let [r#as, kind, before] = Vec::from_iter(shown.take(3))[..] else { continue };
        let is_time = is(&tokens[kind], &["TIMESTAMP", "SYSTEM_TIME"]);
        if !is(&tokens[r#as], &["AS"])
            || !(is_time || is(&tokens[kind], &["VERSION", "SYSTEM_VERSION"]))
        {
            continue;
        }
        let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens[of + 1..].to_vec());
        // `SELECT a, version AS of FROM t` names a column.
        let follows_name =
            matches!(&tokens[before].token, Token::Word(_) | Token::SingleQuotedString(_))
                && !is(&tokens[before], &["SELECT", "DISTINCT"]);
        if !follows_name || is(&parser.peek_token(), &["FROM"]) || parser.parse_expr().is_err() {
            continue;
        }
        let end = tokens.len().min(of + 1 + parser.index());
        let template =
            if is_time { "(?, CAST(? AS TIMESTAMP WITH TIME ZONE)) " } else { "(?, ?) " };
        let call = Sql::fill(template, &[&Sql::name(MARK), &Sql(tokens[of + 1..end].to_vec())]);
        let start = if is(&tokens[before], &["FOR"]) { before } else { kind };
        tokens.splice(start..end, call.0);
    }
    Ok(tokens)
}

pub(super) struct Travel {
    /// The name that stands for it in the statement.
    pub stand_in: String,
    pub table: ObjectName,
    moment: Expr,
}

/// Swaps each such call for a name, and lists them.
#[derive(Default)]
pub(super) struct Travels(pub Vec<Travel>);

impl VisitorMut for Travels {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        use FunctionArg::Unnamed;
        if let TableFactor::Table { name, args, alias, .. } = table
            && let Some(
                [
                    Unnamed(FunctionArgExpr::Expr(Expr::Identifier(mark))),
                    Unnamed(FunctionArgExpr::Expr(moment)),
                ],
            ) = args.as_ref().map(|own| &own.args[..])
            && mark.value == MARK
        {
            let stand_in = format!("version({})", self.0.len() + 1);
            let last = name
                .0
                .last()
                .and_then(|part| part.as_ident())
                .filter(|_| as_path(name).is_none())
                .cloned();
            *alias = alias.take().or(last.map(|name| TableAlias {
                explicit: true,
                name,
                columns: Vec::new(),
                at: None,
            }));
            let table = std::mem::replace(name, vec![Ident::with_quote('"', &stand_in)].into());
            self.0.push(Travel { stand_in, table, moment: moment.clone() });
            *args = None;
        }
        ControlFlow::Continue(())
    }
}

impl Travel {
    pub async fn moment(
        &self,
        state: &SessionState,
        resolver: &dyn Resolver,
    ) -> Result<ScalarValue> {
        let mut query = parse_fragment("SELECT 1", state, |parser| parser.parse_query())?;
        if let SetExpr::Select(select) = query.body.as_mut() {
            select.projection = vec![SelectItem::UnnamedExpr(self.moment.clone())];
        }
        let statement = Parsed::Statement(Statement::Query(query).into());
        let plan = Box::pin(super::plan(statement, Vec::new(), state, resolver)).await?;
        match state
            .optimize(&plan)
            .plain()?
            .expressions()
            .pop()
            .map(|value| value.unalias_nested().data)
        {
            Some(Planned::Literal(value, _)) if !value.is_null() => Ok(value),
            _ => Err(Error::sql("AS OF takes a constant: a version, or a time")),
        }
    }
}

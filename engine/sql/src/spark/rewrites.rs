//! Applies `rewrites.txt` to a statement's calls.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    CaseWhen, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, Value, VisitorMut,
};
use datafusion::sql::sqlparser::parser::Parser;
use pelton_base::options::is_spark_dialect;
use pelton_base::{Error, Result};

use super::functions::{is_built_in, is_taken};
use super::{operators, parse, typed};
use crate::marks::{flow, outcome};
use crate::walk::{change_expressions, each_expression};

/// A template that repeats an argument doubles it, so nested calls could grow without end.
const MOST_REPEATED_PARTS: usize = 100_000;

struct Rule {
    /// None stand for any.
    parameters: Option<Vec<&'static str>>,
    template: &'static str,
    is_aggregate: bool,
}

static RULES: LazyLock<HashMap<&str, Vec<Rule>>> = LazyLock::new(|| {
    let mut rules = HashMap::<_, Vec<_>>::new();
    let mut is_aggregate = false;
    for line in include_str!("rewrites.txt").lines() {
        let Some((call, template)) = line.split_once(" = ").filter(|_| !line.starts_with('#'))
        else {
            is_aggregate = line.starts_with("# Aggregates");
            continue;
        };
        let (names, list) =
            call.split_once('(').map_or((call, None), |(names, list)| (names, Some(list)));
        let words = |list: &'static str| {
            Vec::from_iter(list.split([',', ' ', ')']).filter(|word| !word.is_empty()))
        };
        for name in words(names) {
            rules.entry(name).or_default().push(Rule {
                parameters: list.map(words),
                template,
                is_aggregate,
            });
        }
    }
    rules
});

pub fn rewritten_names() -> impl Iterator<Item = &'static str> {
    RULES.keys().copied()
}

pub fn is_aggregate(call: &Function, state: &SessionState) -> bool {
    let is_rewritten = |name: &str| RULES.get(name).is_some_and(|rules| rules[0].is_aggregate);
    name_of(call)
        .is_some_and(|name| state.aggregate_functions().contains_key(&name) || is_rewritten(&name))
}

/// Whether a call of this name means something already.
pub fn is_function(name: &str, state: &SessionState) -> bool {
    RULES.contains_key(name)
        || state.scalar_functions().contains_key(name)
        || state.aggregate_functions().contains_key(name)
        || state.window_functions().contains_key(name)
        || state.table_functions().contains_key(name)
}

/// Whether the first of three arguments is a unit of time, which is written as a name.
pub fn takes_unit(name: &str) -> bool {
    ["date_add", "date_diff", "dateadd", "datediff", "timediff", "timestampadd", "timestampdiff"]
        .contains(&name)
}

/// Makes arguments of the key and the direction of `WITHIN GROUP`, where DataFusion would not take that.
fn order_as_arguments(call: &mut Function, is_spark: bool) {
    let name = name_of(call).unwrap_or_default();
    let is_own = matches!(name.as_str(), "mode" | "percentile_disc")
        || (name == "percentile_cont" && (is_spark || call.over.is_some()));
    if let (true, FunctionArguments::List(list), [key]) =
        (is_own, &mut call.args, &call.within_group[..])
    {
        let argument = |value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value));
        list.args.insert(0, argument(key.expr.clone()));
        list.args.push(argument(Expr::value(Value::Boolean(key.options.asc == Some(false)))));
        call.name = vec![Ident::new(format!("ordered_{name}"))].into();
        call.within_group.clear();
    }
}

/// Oracle's `decode`, which takes any number of pairs.
fn choice(call: &Function) -> Option<Expr> {
    let all = arguments(call)
        .filter(|all| all.len() > 2 && name_of(call).as_deref() == Some("decode"))?;
    let (pairs, rest) = all[1..].as_chunks::<2>();
    let branch = |[key, result]: &[&Expr; 2]| CaseWhen {
        condition: Expr::IsNotDistinctFrom(all[0].clone().into(), (*key).clone().into()),
        result: (*result).clone(),
    };
    Some(Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: pairs.iter().map(branch).collect(),
        else_result: rest.first().map(|own| (*own).clone().into()),
    })
}

pub struct Rewrites<'a> {
    state: &'a SessionState,
    is_spark: bool,
    repeated_parts: usize,
}

fn name_of(call: &Function) -> Option<String> {
    let [name] = &call.name.0[..] else { return None };
    Some(name.as_ident()?.value.to_lowercase())
}

/// Unless one has a name, or is a `*`.
fn arguments(call: &Function) -> Option<Vec<&Expr>> {
    fn plain(argument: &FunctionArg) -> Option<&Expr> {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument {
            Some(expr)
        } else {
            None
        }
    }
    let FunctionArguments::List(list) = &call.args else { return None };
    list.args.iter().map(plain).collect()
}

impl<'a> Rewrites<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        Self { state, is_spark: is_spark_dialect(state.config_options()), repeated_parts: 0 }
    }

    fn rule(&self, call: &Function) -> Option<&'static Rule> {
        let name = name_of(call)?;
        let rules = RULES.get(name.as_str()).filter(|_| self.is_spark || !is_taken(&name))?;
        let is_known = self.state.scalar_functions().contains_key(&name)
            || self.state.aggregate_functions().contains_key(&name);
        if is_known && !is_built_in(&name) {
            return None;
        }
        let is_plain =
            matches!(&call.args, FunctionArguments::List(list) if list.clauses.is_empty());
        let given = arguments(call).filter(|_| is_plain);
        let fits = |(parameter, argument): (&&str, &&Expr)| match *parameter {
            "true" | "false" => argument.to_string() == *parameter,
            "literal" => matches!(argument, Expr::Value(_)),
            _ => true,
        };
        rules.iter().find(|rule| match (&rule.parameters, &given) {
            (None, _) => true,
            (Some(wanted), Some(given)) => {
                wanted.len() == given.len() && wanted.iter().zip(given).all(fits)
            }
            (Some(_), None) => false,
        })
    }

    fn expand(&mut self, call: &Function, rule: &Rule) -> Result<Expr> {
        let Some(parameters) = &rule.parameters else {
            let name = vec![Ident::new(rule.template)].into();
            return finish(Expr::Function(Function { name, ..call.clone() }));
        };
        let mut is_used = vec![false; parameters.len()];
        let given = arguments(call).unwrap_or_default();
        let mut expr = parse(rule.template, Parser::parse_expr)?;
        let mut has_aggregate = false;
        outcome(change_expressions(&mut expr, |part| match part {
            Expr::Function(own) if rule.is_aggregate && self.is_over_rows(own) => {
                has_aggregate = true;
                flow(carry_clauses(call, part))
            }
            _ => ControlFlow::Continue(()),
        }))?;
        if !has_aggregate {
            carry_clauses(call, &mut expr)?;
        }
        let filled = change_expressions(&mut expr, |part| {
            let Expr::Identifier(word) = part else {
                return flow(
                    finish(std::mem::replace(part, operators::null())).map(|new| *part = new),
                );
            };
            if let Some(at) = parameters.iter().position(|name| *name == word.value) {
                if std::mem::replace(&mut is_used[at], true) {
                    self.count(given[at])?;
                }
                *part = given[at].clone();
            }
            ControlFlow::Continue(())
        });
        outcome(filled).map(|()| expr)
    }

    fn is_over_rows(&self, call: &Function) -> bool {
        let (state, name) = (self.state, name_of(call).unwrap_or_default());
        state.aggregate_functions().contains_key(&name)
            || state.window_functions().contains_key(&name)
    }

    fn count(&mut self, repeated: &Expr) -> ControlFlow<Error> {
        each_expression(repeated, |_| {
            self.repeated_parts += 1;
            match self.repeated_parts > MOST_REPEATED_PARTS {
                true => ControlFlow::Break(Error::sql(
                    "Spark's functions are nested too deeply. Name some results in a subquery",
                )),
                false => ControlFlow::Continue(()),
            }
        })
    }
}

/// Carries out what only a template can call.
fn finish(expr: Expr) -> Result<Expr> {
    let Expr::Function(call) = &expr else { return Ok(expr) };
    let name = name_of(call).unwrap_or_default();
    match (name.strip_prefix("typed_"), arguments(call).as_deref()) {
        (Some(name), Some(given)) => Ok(typed::call(name, given.iter().copied().cloned())),
        _ => Ok(expr),
    }
}

/// Gives an aggregate's `DISTINCT`, `FILTER` and `OVER` to the call that replaces it.
fn carry_clauses(old: &Function, new: &mut Expr) -> Result<()> {
    let distinct =
        if let FunctionArguments::List(list) = &old.args { list.duplicate_treatment } else { None };
    let has_clauses = distinct.is_some()
        || old.filter.is_some()
        || old.over.is_some()
        || old.null_treatment.is_some()
        || !old.within_group.is_empty();
    match new {
        _ if !has_clauses => {}
        Expr::Function(new) if !new.name.to_string().starts_with("typed_") => {
            (new.filter, new.over) = (old.filter.clone(), old.over.clone());
            new.null_treatment = old.null_treatment.or(new.null_treatment);
            let name = new.name.to_string();
            // `collect_list` takes no notice of `DISTINCT`.
            if distinct == Some(DuplicateTreatment::Distinct) && name == "collect_list" {
                new.name = vec![Ident::new("collect_set")].into();
            } else if let FunctionArguments::List(list) = &mut new.args {
                list.duplicate_treatment = distinct;
            }
            match &mut new.args {
                FunctionArguments::List(list)
                    if name == "string_agg" && !old.within_group.is_empty() =>
                {
                    list.clauses.push(FunctionArgumentClause::OrderBy(old.within_group.clone()));
                }
                _ => new.within_group.clone_from(&old.within_group),
            }
        }
        _ => {
            return Err(Error::unsupported(format!(
                "a clause of an aggregate in a call of {}",
                old.name
            )));
        }
    }
    Ok(())
}

impl VisitorMut for Rewrites<'_> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.is_spark {
            operators::rewrite(expr);
        }
        if let Expr::Function(call) = expr {
            order_as_arguments(call, self.is_spark);
            *expr = choice(call).unwrap_or_else(|| crate::marks::take(expr));
        }
        match &*expr {
            Expr::Function(call) if let Some(rule) = self.rule(call) => {
                flow(self.expand(call, rule).map(|new| *expr = new))
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

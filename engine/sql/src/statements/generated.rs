//! Respells the long and deep expressions that programs write, so that they are planned quickly.
//!
//! DataFusion finds an expression's type anew whenever it is asked, from those of all its parts.

use std::ops::ControlFlow;

use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Function, Ident, ObjectName, Value, VisitorMut,
};
use pelton_base::Error;

use crate::marks::take;
use crate::walk::each_expression;

/// Shorter chains stay as they are written.
const LONG_CHAIN: usize = 32;
/// The levels that may each double the time to find a type.
const MOST_DOUBLINGS: usize = 4;
/// The calls within one another that are all asked when the outermost is asked for its type.
const MOST_CALLS: usize = 12;

/// Makes a long chain of `AND` or `OR` a balanced tree, in the same order. Each link asks for the
/// type of all that is beneath it.
pub(super) struct BalanceChains;

impl VisitorMut for BalanceChains {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let Expr::BinaryOp { op: link @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr
        else {
            return ControlFlow::Continue(());
        };
        let link = link.clone();
        let chain = std::iter::successors(Some(&*expr), |rest| match rest {
            Expr::BinaryOp { left, op, .. } if *op == link => Some(&**left),
            _ => None,
        });
        if chain.take(LONG_CHAIN).count() == LONG_CHAIN {
            let (mut terms, mut rest) = (Vec::new(), take(expr));
            loop {
                match rest {
                    Expr::BinaryOp { left, op, right } if op == link => {
                        terms.push(*right);
                        rest = *left;
                    }
                    first => break terms.push(first),
                }
            }
            terms.reverse();
            *expr = balanced(terms, &link);
        }
        ControlFlow::Continue(())
    }
}

fn balanced(mut terms: Vec<Expr>, link: &BinaryOperator) -> Expr {
    if terms.len() == 1 {
        return terms.swap_remove(0);
    }
    let right = balanced(terms.split_off(terms.len() / 2), link).into();
    Expr::BinaryOp { left: balanced(terms, link).into(), op: link.clone(), right }
}

/// A `CASE` asks its first branch twice, as does a function that is called by another of its names.
/// Where many of these are nested, the outer ones are written so that they do not.
pub(super) struct StopDoubling<'a> {
    functions: &'a dyn ContextProvider,
    /// For each expression that is being visited, the most doublings within its parts so far.
    depths: Vec<usize>,
}

impl<'a> StopDoubling<'a> {
    pub fn new(functions: &'a dyn ContextProvider) -> Self {
        Self { functions, depths: Vec::new() }
    }

    /// The function's own name, if the call uses another.
    fn own_name(&self, call: &Function) -> Option<String> {
        let written = call.name.to_string().to_lowercase();
        let function =
            self.functions.get_function_meta(&written).filter(|_| call.over.is_none())?;
        function.aliases().contains(&written).then(|| function.name().to_owned())
    }
}

impl VisitorMut for StopDoubling<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depths.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let mut depth = self.depths.pop().unwrap_or(0);
        match expr {
            Expr::Case { operand, conditions, .. } => {
                depth += 1;
                if depth > MOST_DOUBLINGS && holds_case(&conditions[0].result) {
                    operand.get_or_insert_with(|| Expr::value(Value::Boolean(true)).into());
                    conditions.insert(0, dead_branch());
                }
            }
            Expr::Function(call) if let Some(name) = self.own_name(call) => {
                depth += 1;
                if depth > MOST_DOUBLINGS {
                    call.name = ObjectName::from(vec![Ident::new(name)]);
                }
            }
            _ => {}
        }
        self.depths.last_mut().into_iter().for_each(|outer| *outer = depth.max(*outer));
        ControlFlow::Continue(())
    }
}

/// Ends the search for a type every few levels of nested calls. To find a call's type, DataFusion
/// spells out the name of each part beneath it, so the time for all would grow with the cube.
pub(super) struct StopSearches<'a> {
    functions: &'a dyn ContextProvider,
    /// For each expression that is being visited, the most calls that a search passes in its parts.
    depths: Vec<usize>,
}

impl<'a> StopSearches<'a> {
    pub fn new(functions: &'a dyn ContextProvider) -> Self {
        Self { functions, depths: Vec::new() }
    }

    fn is_scalar(&self, call: &Function) -> bool {
        let name = call.name.to_string().to_lowercase();
        call.over.is_none() && self.functions.get_function_meta(&name).is_some()
    }
}

impl VisitorMut for StopSearches<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depths.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let is_call = matches!(expr, Expr::Function(call) if self.is_scalar(call));
        let mut depth = self.depths.pop().unwrap_or(0) + usize::from(is_call);
        if depth > MOST_CALLS {
            *expr = Expr::Case {
                case_token: AttachedToken::empty(),
                end_token: AttachedToken::empty(),
                operand: Some(Expr::value(Value::Boolean(true)).into()),
                conditions: vec![dead_branch()],
                else_result: Some(take(expr).into()),
            };
            depth = 0;
        }
        self.depths.last_mut().into_iter().for_each(|outer| *outer = depth.max(*outer));
        ControlFlow::Continue(())
    }
}

/// It matches nothing. DataFusion neither looks past it for a type nor simplifies it away.
fn dead_branch() -> CaseWhen {
    CaseWhen { condition: Expr::value(Value::Null), result: Expr::value(Value::Null) }
}

fn holds_case(branch: &Expr) -> bool {
    let is_case = |part: &Expr| match part {
        Expr::Case { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    each_expression(branch, is_case).is_break()
}

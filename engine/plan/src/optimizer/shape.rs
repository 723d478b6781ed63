//! A query without the literals that its conditions compare with.
//!
//! The plan is simplified first, which folds constants and does all that depends on their values. What
//! the rest of planning makes of the shape then holds for any values, since it cannot see them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, Volatility};
use datafusion::optimizer::Optimizer;
use pelton_base::plans::Parameter;

use super::PlannerOptions;
use super::optional::has_rewrites;

/// A longer list is looked up as a set, which takes literals.
const MOST_LISTED: usize = 16;

pub struct Shape {
    /// It has [`Parameter`]s.
    pub plan: LogicalPlan,
    /// Equal literals are one parameter, so that equal subplans stay equal.
    pub values: Vec<ScalarValue>,
}

impl Shape {
    /// Whether the settings let plans be kept.
    pub fn is_wanted(state: &SessionState) -> bool {
        has_rewrites(state.config_options())
            && PlannerOptions::of(state.config_options()).reuse_plans
    }

    /// With `keeps_literals` there are no parameters. `None` if the plan may mean something else later.
    pub fn of(
        plan: LogicalPlan,
        state: &SessionState,
        keeps_literals: bool,
    ) -> Result<Option<Self>> {
        let rules = &state.optimizer().rules;
        let simplify = rules.iter().find(|rule| rule.name() == "simplify_expressions");
        let optimizer = Optimizer::with_rules(simplify.map(Arc::clone).into_iter().collect());
        let plan = optimizer.optimize(plan, state, |_, _| {})?;
        let Some(constants) = constant_columns(&plan)? else { return Ok(None) };
        let mut values = Vec::new();
        let plan = plan.transform_up_with_subqueries(|step| match step {
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) if !keeps_literals => step
                .map_expressions(|expr| {
                    expr.transform_up(|expr| Ok(lift(expr, &constants, &mut values)))
                }),
            other => Ok(Transformed::no(other)),
        });
        Ok(Some(Self { plan: plan.data()?, values }))
    }
}

/// The names of the columns that are literals. A comparison with one decides which branches of a union
/// are read. `None` if a function is left that does not always give the same.
fn constant_columns(plan: &LogicalPlan) -> Result<Option<HashSet<String>>> {
    let mut names = HashSet::new();
    let walk = plan.apply_with_subqueries(|step| {
        step.apply_expressions(|expr| {
            expr.apply(|part| {
                match part {
                    Expr::Alias(alias) if alias.expr.as_literal().is_some() => {
                        _ = names.insert(alias.name.clone())
                    }
                    Expr::ScalarFunction(call)
                        if call.func.signature().volatility != Volatility::Immutable =>
                    {
                        return Ok(TreeNodeRecursion::Stop);
                    }
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok((walk != TreeNodeRecursion::Stop).then_some(names))
}

/// Puts parameters in the place of the literals that this comparison has.
fn lift(
    mut expr: Expr,
    constants: &HashSet<String>,
    values: &mut Vec<ScalarValue>,
) -> Transformed<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let (subject, operands) = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            (&**left, std::slice::from_mut(&mut **right))
        }
        Expr::InList(test) if test.list.len() <= MOST_LISTED => (&*test.expr, &mut test.list[..]),
        Expr::Like(like) if !like.case_insensitive => {
            (&*like.expr, std::slice::from_mut(&mut *like.pattern))
        }
        _ => return Transformed::no(expr),
    };
    if subject.column_refs().iter().any(|column| constants.contains(&column.name)) {
        return Transformed::no(expr);
    }
    for operand in operands {
        let Some(value) = operand.as_literal().filter(|value| !value.is_null()) else { continue };
        let is_same =
            |known: &ScalarValue| known == value && known.data_type() == value.data_type();
        let index = values.iter().position(is_same).unwrap_or_else(|| {
            values.push(value.clone());
            values.len() - 1
        });
        *operand = Parameter::call(index, value.clone());
    }
    Transformed::yes(expr)
}

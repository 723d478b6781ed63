//! Joins subqueries to the rows that need their values.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::{first_value, max};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, lit,
    scalar_subquery, when,
};

use super::parameters::{Parameters, is_correlated};
use super::unnest::{Rows, Unnested, Unnesting, keeps_first_row};
use super::{Kind, has_subquery, pending};
use crate::corrections::failure;
use crate::statements::query::Binder;
use crate::statements::query::build::{Replacements, aggregate, columns, extend, filter, join};
use crate::statements::query::from::under_name;

const SEVERAL_ROWS: &str = "a scalar subquery has given more than one row";

/// Rows to which subqueries are being joined.
pub(in crate::statements::query) struct Outer {
    pub plan: LogicalPlan,
    /// The same rows or more, without the joins.
    pub(super) base: LogicalPlan,
    /// The subqueries so far, with their values.
    joined: Vec<(Expr, Expr)>,
}

impl Outer {
    pub fn new(plan: LogicalPlan) -> Self {
        Self { base: plan.clone(), plan, joined: Vec::new() }
    }

    pub(super) fn join(&mut self, kind: JoinType, right: LogicalPlan, on: Vec<Expr>) -> Result<()> {
        join(take(&mut self.plan), kind, right, on).map(|plan| self.plan = plan)
    }

    pub(super) fn filter(&mut self, terms: impl IntoIterator<Item = Expr>) -> Result<()> {
        filter(take(&mut self.plan), terms).map(|plan| self.plan = plan)
    }
}

/// The value where all the conditions are true, and otherwise null.
pub(super) fn only_if(conditions: &[Expr], value: Expr) -> Result<Expr> {
    conjunction(conditions.to_vec()).map_or(Ok(value.clone()), |all| when(all, value).end())
}

pub(super) fn all_true(conditions: Vec<Expr>) -> Expr {
    conjunction(conditions).map_or(lit(true), Expr::is_true)
}

/// Leaves out the last steps of a subquery that do not decide what is asked of it.
fn essence(mut plan: &LogicalPlan, kind: Kind) -> LogicalPlan {
    loop {
        match (plan, kind) {
            (
                LogicalPlan::Sort(_) | LogicalPlan::Distinct(Distinct::All(_)),
                Kind::Exists | Kind::Any(_),
            ) => {}
            (LogicalPlan::Projection(_), Kind::Exists) => {}
            (_, Kind::Exists) if keeps_first_row(plan) => {}
            _ => return plan.clone(),
        }
        plan = plan.inputs()[0];
    }
}

/// A subquery that has been unnested, and the values that it is compared with.
struct Test {
    kind: Kind,
    operands: Vec<Expr>,
    rows: Unnested,
}

impl Binder<'_> {
    /// Puts each subquery's value in its place.
    pub(in crate::statements::query) fn attach_all<'a>(
        &mut self,
        outer: &mut Outer,
        exprs: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<()> {
        for expr in exprs.into_iter().filter(|own| has_subquery(own)) {
            let attached = take(expr).transform_up(|part| {
                let Some((number, arguments)) = pending(&part) else {
                    return Ok(Transformed::no(part));
                };
                if let Some((_, value)) = outer.joined.iter().find(|(own, _)| *own == part) {
                    return Ok(Transformed::yes(value.clone()));
                }
                let test = self.unnest(outer, number, arguments.to_vec())?;
                let value = self.value_of(outer, test)?;
                outer.joined.push((part, value.clone()));
                Ok(Transformed::yes(value))
            });
            *expr = attached?.data;
        }
        Ok(())
    }

    /// The rows that pass a condition. A subquery that is a whole term of it is a semi or an anti join.
    pub(in crate::statements::query) fn filtered(
        &mut self,
        rows: LogicalPlan,
        condition: Expr,
    ) -> Result<LogicalPlan> {
        if !has_subquery(&condition) {
            return filter(rows, [condition]);
        }
        let (terms, plain): (Vec<_>, Vec<_>) =
            split_conjunction_owned(condition).into_iter().partition(has_subquery);
        let (mut outer, mut others) = (Outer::new(filter(rows, plain)?), Vec::new());
        for term in terms {
            let (mut inner, mut is_negated) = (&term, false);
            while let Expr::Not(operand) = inner {
                (inner, is_negated) = (operand, !is_negated);
            }
            match pending(inner).filter(|(number, _)| self.subqueries[*number].kind != Kind::Scalar)
            {
                Some((number, arguments)) => {
                    let mut arguments = arguments.to_vec();
                    self.attach_all(&mut outer, &mut arguments)?;
                    let test = self.unnest(&mut outer, number, arguments)?;
                    self.keep(&mut outer, test, is_negated)?;
                }
                None => others.push(term),
            }
        }
        self.attach_all(&mut outer, &mut others)?;
        filter(outer.plan, others)
    }

    fn unnest(
        &mut self,
        outer: &mut Outer,
        number: usize,
        mut arguments: Vec<Expr>,
    ) -> Result<Test> {
        let mut computed = Vec::new();
        for argument in arguments.iter_mut().filter(|own| own.is_volatile()) {
            let value;
            (value, *argument) = self.fresh.column(take(argument));
            computed.push(value);
        }
        outer.plan = extend(take(&mut outer.plan), computed)?;
        let subquery = &self.subqueries[number];
        let values = arguments.split_off(subquery.operands);
        let unnesting = Unnesting {
            parameters: Parameters { frame: subquery.frame, values: &values },
            fresh: &self.fresh,
            is_scalar: subquery.kind == Kind::Scalar,
        };
        let rows = unnesting.apply(outer, essence(&subquery.plan, subquery.kind))?;
        Ok(Test { kind: subquery.kind, operands: arguments, rows })
    }

    /// The comparison of the operands with one row of the subquery. `EXISTS` has none.
    fn comparison(&self, outer: &Outer, test: &Test) -> Result<Option<Expr>> {
        let Kind::Any(operator) = test.kind else { return Ok(None) };
        let (schema, values) = match &test.rows {
            Unnested::Row { values, .. } => (Arc::clone(outer.plan.schema()), values),
            Unnested::Rows(rows) => {
                (outer.plan.schema().join(rows.plan.schema())?.into(), &rows.values)
            }
        };
        let pairs = test.operands.iter().cloned().zip(values.iter().cloned());
        Ok(conjunction(pairs.map(|(own, other)| self.compared(own, operator, other, &schema))))
    }

    fn keep(&mut self, outer: &mut Outer, test: Test, is_negated: bool) -> Result<()> {
        let comparison = self.comparison(outer, &test)?;
        let Unnested::Rows(rows) = &test.rows else {
            let value = self.value_of(outer, test)?;
            return outer.filter([if is_negated { !value } else { value }]);
        };
        let (Some(comparison), true) = (&comparison, is_negated) else {
            let kind = if is_negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
            return outer.join(
                kind,
                rows.plan.clone(),
                comparison.into_iter().chain(rows.on.clone()).collect(),
            );
        };
        let schema = outer.plan.schema().join(rows.plan.schema())?;
        let is_nullable = comparison.nullable(&schema)? || comparison.contains_outer();
        if !is_nullable || !rows.on.is_empty() {
            let excludes =
                if is_nullable { comparison.clone().is_not_false() } else { comparison.clone() };
            return outer.join(
                JoinType::LeftAnti,
                rows.plan.clone(),
                [excludes].into_iter().chain(rows.on.clone()).collect(),
            );
        }
        // DataFusion's join heeds nulls only for one key that can be hashed.
        if let ([operand], Kind::Any(Operator::Eq)) = (&test.operands[..], test.kind)
            && operand.any_column_refs()
            && !operand.contains_outer()
            && !is_correlated(&rows.plan)
            && [operand, &rows.values[0]].iter().all(|own| {
                own.get_type(&schema).is_ok_and(|own| !own.is_nested() && !own.is_null())
            })
        {
            outer.join(JoinType::LeftAnti, rows.plan.clone(), vec![comparison.clone()])?;
            if let LogicalPlan::Join(join) = &mut outer.plan {
                join.null_aware = true;
            }
            return Ok(());
        }
        let value = self.value_of(outer, test)?;
        outer.filter([!value])
    }

    fn value_of(&mut self, outer: &mut Outer, test: Test) -> Result<Expr> {
        let comparison = self.comparison(outer, &test)?;
        match (test.rows, comparison) {
            (Unnested::Row { mut values, conditions }, _) if test.kind == Kind::Scalar => {
                only_if(&conditions, values.swap_remove(0))
            }
            (Unnested::Row { conditions, .. }, comparison) => {
                Ok(comparison.into_iter().fold(all_true(conditions), Expr::and))
            }
            (Unnested::Rows(rows), _) if test.kind == Kind::Scalar => {
                self.single_value(outer, *rows)
            }
            (Unnested::Rows(rows), None) => self.has_any(outer, &rows, Vec::new()),
            (Unnested::Rows(rows), Some(comparison)) => {
                let schema = outer.plan.schema().join(rows.plan.schema())?;
                let found = self.has_any(outer, &rows, vec![comparison.clone()])?;
                let can_be_null =
                    |own: &Expr| own.contains_outer() || own.nullable(&schema).unwrap_or(true);
                let mut doubts = Vec::new();
                match (&test.operands[..], &rows.values[..]) {
                    ([operand], [value]) => {
                        if can_be_null(value) {
                            doubts.push(self.has_any(
                                outer,
                                &rows,
                                vec![value.clone().is_null()],
                            )?);
                        }
                        if can_be_null(operand) {
                            doubts.push(operand.clone().is_null().and(self.has_any(
                                outer,
                                &rows,
                                Vec::new(),
                            )?));
                        }
                    }
                    (operands, values) => {
                        // Only the pairs that have a null are compared.
                        for side in [operands, values] {
                            let nulls = side
                                .iter()
                                .filter(|own| can_be_null(own))
                                .map(|own| own.clone().is_null());
                            if let Some(has_null) = nulls.reduce(Expr::or) {
                                doubts.push(self.has_any(
                                    outer,
                                    &rows,
                                    vec![has_null, comparison.clone().is_null()],
                                )?);
                            }
                        }
                    }
                }
                let unknown = doubts
                    .into_iter()
                    .reduce(Expr::or)
                    .map(|own| own.and(lit(ScalarValue::Boolean(None))));
                Ok(unknown.into_iter().fold(found, Expr::or))
            }
        }
    }

    /// Whether any of the subquery's rows passes further terms.
    fn has_any(&self, outer: &mut Outer, rows: &Rows, terms: Vec<Expr>) -> Result<Expr> {
        let is_inner = |term: &Expr| {
            !term.contains_outer()
                && term
                    .column_refs()
                    .iter()
                    .all(|own| rows.plan.schema().has_column(own) && own.relation.is_some())
        };
        let (own, on): (Vec<_>, Vec<_>) =
            terms.into_iter().chain(rows.on.clone()).partition(is_inner);
        let plan = filter(rows.plan.clone(), own)?;
        if on.is_empty() && !is_correlated(&plan) {
            let first = LogicalPlanBuilder::from(plan).limit(0, Some(1))?.build()?;
            return Ok(scalar_subquery(
                aggregate(first, Vec::new(), vec![count_all().unalias()])?.into(),
            )
            .gt(lit(0_i64)));
        }
        let (old, plan) = (columns(&plan), under_name(plan, &self.fresh.name("subquery"))?);
        let on = Replacements::from_iter(old.into_iter().zip(columns(&plan))).apply_all(on)?;
        outer.join(JoinType::LeftMark, plan, on)?;
        Ok(columns(&outer.plan).pop().unwrap_or_default())
    }

    fn single_value(&self, outer: &mut Outer, mut rows: Rows) -> Result<Expr> {
        let value = rows.values.swap_remove(0);
        if rows.is_single {
            return outer.join(JoinType::Left, rows.plan, rows.on).map(|()| value);
        }
        let (keys, kind) = (rows.keys.unwrap_or_default(), value.get_type(rows.plan.schema())?);
        // The GPU has `max` for all that it has a type for.
        let is_ordered =
            kind.is_integer() || kind.is_decimal() || kind.is_string() || kind == DataType::Date32;
        let any = if is_ordered { max(value) } else { first_value(value, Vec::new()) };
        let calls = [any, count_all().unalias()].map(|call| self.fresh.column(call).0);
        let plan = under_name(
            aggregate(rows.plan, keys.clone(), calls.into())?,
            &self.fresh.name("subquery"),
        )?;
        let mut found = columns(&plan);
        let results = found.split_off(keys.len());
        outer.join(
            JoinType::Left,
            plan,
            Replacements::from_iter(keys.into_iter().zip(found)).apply_all(rows.on)?,
        )?;
        when(results[1].clone().gt(lit(1_i64)), failure(SEVERAL_ROWS, kind))
            .otherwise(results[0].clone())
    }
}

//! Subqueries. Each that names a column of an outer query becomes a join.
//!
//! While a `SELECT` is bound, a subquery stands in its expressions as a call whose arguments are the
//! outer values that it uses. So these are grouped or aggregated as any others are. Once the step that
//! needs its value is built, [`attach`] joins it to that step's rows.
//!
//! [`lift`] moves the conditions that tie it to the outer row up into the join. Where that would change
//! the answer, [`domain`] computes it for all distinct outer values at once, as Neumann and Kemper do
//! in "Unnesting Arbitrary Queries".

mod attach;
mod domain;
mod lateral;
mod lift;
mod parameters;
mod unnest;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, binary_expr, lit,
};
use datafusion::sql::sqlparser::ast::Query;

pub(super) use self::attach::Outer;
pub(super) use self::parameters::Frame;
use self::parameters::{is_correlated, owner_of};
pub(in crate::statements) use self::unnest::EXACT_KEY;
pub(super) use self::unnest::is_null_without_rows;
use super::Binder;
use super::build::{columns, has, project};
use super::scope::Scope;
use crate::corrections::{any_of_rows, early_types, forget_dependencies, scalar_value};
use crate::spark;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Scalar,
    Exists,
    /// Whether the comparison holds for any row. `IN` is `= ANY`.
    Any(Operator),
}

#[derive(Clone)]
pub(super) struct Subquery {
    kind: Kind,
    plan: LogicalPlan,
    frame: usize,
    /// How many of its call's arguments are compared with its rows. The others are its parameters.
    operands: usize,
    /// By these, a key of `GROUP BY` is known again where it is selected.
    written: Arc<(Query, Arc<DFSchema>, usize)>,
}

/// Stands for a subquery. Its first argument is the subquery's number.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Pending {
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Pending {
    fn name(&self) -> &str {
        "subquery"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("a subquery is not supported in this place")
    }
}

/// The subquery's number and its arguments, if the expression stands for one.
fn pending(expr: &Expr) -> Option<(usize, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref::<Pending>()?;
    let (number, arguments) = call.args.split_first()?;
    let number = u64::try_from(number.as_literal()?.clone()).ok()?;
    Some((number as usize, arguments))
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    has(expr, |part| pending(part).is_some())
}

impl Binder<'_> {
    /// Plans something that sees a scope as that of an outer query.
    pub(super) fn within<T>(
        &mut self,
        scope: Scope,
        plan: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Frame)> {
        self.frames.push(Frame::new(self.fresh.number(), scope));
        let planned = plan(self);
        match self.frames.pop() {
            Some(frame) => Ok((planned?, frame)),
            None => internal_err!("the scope of an outer query was lost"),
        }
    }

    fn rows_of(&mut self, query: &Query, scope: &Scope) -> Result<(LogicalPlan, Frame)> {
        let (rows, frame) = self.within(scope.clone(), |binder| binder.query(query.clone()))?;
        Ok((forget_dependencies(early_types(rows.plan)?)?.data, frame))
    }

    fn defer(
        &mut self,
        kind: Kind,
        (plan, frame): (LogicalPlan, &Frame),
        operands: Vec<Expr>,
        written: (Query, Arc<DFSchema>, usize),
    ) -> Result<Expr> {
        let result = match kind {
            Kind::Scalar => plan.schema().field(0).data_type().clone(),
            _ => DataType::Boolean,
        };
        let arguments = [operands.clone(), frame.values_for(&plan)?].concat();
        let is_same = |own: &Subquery| {
            let (query, schema, column) = &*own.written;
            own.kind == kind
                && Arc::ptr_eq(schema, &written.1)
                && *column == written.2
                && *query == written.0
        };
        let number = self.subqueries.iter().position(is_same).unwrap_or(self.subqueries.len());
        if number == self.subqueries.len() {
            let (frame, operands, written) = (frame.id, operands.len(), Arc::new(written));
            self.subqueries.push(Subquery { kind, plan, frame, operands, written });
        }
        let function =
            Pending { result, signature: Signature::variadic_any(Volatility::Immutable) };
        Ok(ScalarUDF::from(function)
            .call([lit(number as u64)].into_iter().chain(arguments).collect()))
    }

    /// The values of a subquery that must have so many columns, and at most one row.
    pub(super) fn scalars(
        &mut self,
        query: &Query,
        width: usize,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let (plan, frame) = self.rows_of(query, scope)?;
        check_width(&plan, width)?;
        let mut value = |(at, column): (usize, Expr)| {
            let plan = if width == 1 { plan.clone() } else { project(plan.clone(), [column])? };
            match is_correlated(&plan) {
                true => self.defer(
                    Kind::Scalar,
                    (plan, &frame),
                    Vec::new(),
                    (query.clone(), Arc::clone(&scope.schema), at),
                ),
                false => scalar_value(plan),
            }
        };
        columns(&plan).into_iter().enumerate().map(&mut value).collect()
    }

    pub(super) fn exists(&mut self, query: &Query, scope: &Scope) -> Result<Expr> {
        let (plan, frame) = self.rows_of(query, scope)?;
        self.defer(
            Kind::Exists,
            (plan, &frame),
            Vec::new(),
            (query.clone(), Arc::clone(&scope.schema), 0),
        )
    }

    pub(super) fn any(
        &mut self,
        mut operands: Vec<Expr>,
        operator: Operator,
        query: &Query,
        scope: &Scope,
    ) -> Result<Expr> {
        let (plan, frame) = self.rows_of(query, scope)?;
        check_width(&plan, operands.len())?;
        if operands.len() > 1 && operator != Operator::Eq {
            return plan_err!("a row of several values takes only IN, = ANY and <> ALL");
        } else if operator != Operator::Eq && !is_correlated(&plan) {
            return any_of_rows(operands.swap_remove(0), operator, plan, &scope.schema);
        }
        self.defer(
            Kind::Any(operator),
            (plan, &frame),
            operands,
            (query.clone(), Arc::clone(&scope.schema), 0),
        )
    }

    /// A comparison with the dialect's casts.
    pub(super) fn compared(
        &self,
        mut left: Expr,
        op: Operator,
        mut right: Expr,
        schema: &DFSchema,
    ) -> Expr {
        if self.is_spark {
            spark::compare(vec![&mut left, &mut right], schema);
        }
        binary_expr(left, op, right)
    }

    /// An aggregate that names only columns of an outer query is that query's.
    pub(super) fn raise_aggregates(&mut self, expr: Expr) -> Result<Expr> {
        if self.frames.is_empty() {
            return Ok(expr);
        }
        let raised = expr.transform_up(|part| {
            let is_outer = matches!(part, Expr::AggregateFunction(_)) && !part.any_column_refs();
            let owner = is_outer.then(|| owner_of(&part)).flatten();
            match self
                .frames
                .iter_mut()
                .find(|frame| Some(frame.id) == owner && frame.takes_aggregates())
            {
                Some(frame) => frame.parameter(frame.outside(part)?).map(Transformed::yes),
                None => Ok(Transformed::no(part)),
            }
        });
        Ok(raised?.data)
    }
}

fn check_width(rows: &LogicalPlan, wanted: usize) -> Result<()> {
    match rows.schema().fields().len() {
        width if width == wanted => Ok(()),
        width => plan_err!("the subquery has {width} columns, and must have {wanted} here"),
    }
}

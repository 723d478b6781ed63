//! Scalar expressions. Each rule gives the value that DataFusion's own evaluation gives.

mod arithmetic;
mod calendar;
mod cast;
mod functions;
mod intrinsics;
mod logic;
mod making;
mod maths;
mod parsing;
mod patterns;
mod spelling;
mod temporal;
mod text;
mod zones;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr,
    IsNullExpr, LikeExpr, Literal, NegativeExpr, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use pelton_base::plans::Parameter;
use pelton_gpu::ir::Expr;

pub(super) use self::spelling::with_text_made;
pub(super) use self::temporal::moved_by;
use super::subquery::Subqueries;
use super::types::{Typed, plain};
use super::{Lowered, refuse};

/// The deepest nesting of an expression. A chain of `AND` or of `OR` counts by its logarithm.
const MAX_DEPTH: usize = 200;
/// The most operations in an expression, with each use of a shared part counted.
const MAX_OPERATIONS: usize = 20_000;

type Physical = Arc<dyn PhysicalExpr>;

/// What the expressions of one operator can refer to.
pub(super) struct Scope<'a> {
    columns: &'a [Typed],
    subqueries: &'a mut Subqueries,
    depth: usize,
}

impl<'a> Scope<'a> {
    pub fn new(columns: &'a [Typed], subqueries: &'a mut Subqueries) -> Self {
        Self { columns, subqueries, depth: 0 }
    }

    /// Lowers an expression whose value the device needs.
    pub fn value(&mut self, expr: &Physical) -> Lowered<Typed> {
        let value = self.lower(expr)?;
        check_size(&value.expr)?;
        Ok(value)
    }

    pub fn condition(&mut self, expr: &Physical) -> Lowered<Expr> {
        self.value(expr)?.matching(&DataType::Boolean)
    }

    /// Lowers an output column. A cast to text is left for the download, where it costs least.
    pub fn output(&mut self, expr: &Physical) -> Lowered<Typed> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Ok(self.columns[column.index()].clone());
        }
        let cast = expr.downcast_ref::<ScalarFunctionExpr>();
        let cast = cast.filter(|call| call.name() == intrinsics::CHECKED_CAST);
        let cast = (cast.map(|call| (&call.args()[0], call.return_type())))
            .or(expr.downcast_ref::<CastExpr>().map(|cast| (cast.expr(), cast.cast_type())));
        match cast {
            Some((operand, to)) if to.is_string() => {
                let value = self.output(operand)?;
                // The download would spell it as Arrow does, and not as the CPU's cast.
                if matches!(value.data_type, DataType::Duration(_)) {
                    return self.value(expr);
                }
                Ok(Typed { as_text: !value.data_type.is_string(), ..value })
            }
            _ => self.value(expr),
        }
    }

    fn lower(&mut self, expr: &Physical) -> Lowered<Typed> {
        if self.depth == MAX_DEPTH {
            return too_deep();
        }
        self.depth += 1;
        let value = self.lower_by_kind(expr);
        self.depth -= 1;
        value
    }

    fn lower_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Physical>,
    ) -> Lowered<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.lower(expr)).collect()
    }

    fn lower_by_kind(&mut self, expr: &Physical) -> Lowered<Typed> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            with_text_made(self.columns[column.index()].clone())
        } else if let Some(value) = known(expr) {
            Typed::literal(value)
        } else if expr.is::<ScalarSubqueryExpr>() || Parameter::of_physical(expr).is_some() {
            self.subqueries.value(expr)
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary)
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            self.call(expr, call)
        } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            self.cast(expr, plain(cast.cast_type()), cast.cast_options().safe)
        } else if let Some(cast) = expr.downcast_ref::<TryCastExpr>() {
            self.cast(expr, plain(cast.cast_type()), true)
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case)
        } else if let Some(test) = expr.downcast_ref::<InListExpr>() {
            let found = logic::is_in(self.lower(test.expr())?, self.lower_all(test.list())?)?;
            Ok(boolean(found, test.negated()))
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let (text, pattern) = (self.lower(like.expr())?, self.lower(like.pattern())?);
            Ok(boolean(text::like(text, pattern, like.case_insensitive())?, like.negated()))
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            Ok(boolean(self.lower(not.arg())?.matching(&DataType::Boolean)?, true))
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Ok(boolean(self.lower(test.arg())?.expr.is_null(), false))
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Ok(boolean(self.lower(test.arg())?.expr.is_null(), true))
        } else if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            arithmetic::negate(self.lower(negative.arg())?)
        } else if expr.downcast_ref::<DynamicFilterPhysicalExpr>().is_some() {
            // It only drops rows that an operator above would drop.
            Ok(boolean(Expr::Constant(1), false))
        } else {
            refuse!("the GPU cannot evaluate {expr}")
        }
    }

    /// `cast` is any expression that converts its last operand.
    fn cast(&mut self, cast: &Physical, to: &DataType, lenient: bool) -> Lowered<Typed> {
        let value = self.lower(cast.children()[cast.children().len() - 1])?;
        match value.data_type.is_string() && !to.is_string() {
            true => parsing::parse(cast, value, to, lenient),
            false => cast::cast(value, to, lenient),
        }
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Lowered<Typed> {
        use Operator::*;
        let (left, operator, right) = (binary.left(), *binary.op(), binary.right());
        let interval = |expr| known(expr).and_then(temporal::Interval::of);
        match (interval(left), operator, interval(right)) {
            (_, And | Or, _) => return self.chain(binary),
            (_, StringConcat, _) => {
                return making::joined(self.lower_all(logic::operands(binary))?);
            }
            (_, Plus, Some(interval)) => return temporal::shift(self.lower(left)?, interval),
            (_, Minus, Some(interval)) => return temporal::shift(self.lower(left)?, -interval),
            (Some(interval), Plus, _) => return temporal::shift(self.lower(right)?, interval),
            _ => {}
        }
        let (left, right) = (self.lower(left)?, self.lower(right)?);
        match operator {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                Ok(boolean(logic::compare(left, operator, right)?, false))
            }
            LikeMatch | ILikeMatch | NotLikeMatch | NotILikeMatch => {
                let matched =
                    text::like(left, right, matches!(operator, ILikeMatch | NotILikeMatch));
                Ok(boolean(matched?, matches!(operator, NotLikeMatch | NotILikeMatch)))
            }
            RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch => {
                let flags = if matches!(operator, RegexIMatch | RegexNotIMatch) { "i" } else { "" };
                let matched = patterns::is_match(left, &right, flags)?;
                Ok(boolean(matched, matches!(operator, RegexNotMatch | RegexNotIMatch)))
            }
            _ => arithmetic::apply(left, operator, right),
        }
    }
}

fn boolean(test: Expr, negated: bool) -> Typed {
    Typed::new(if negated { !test } else { test }, &DataType::Boolean)
}

/// The value of a literal.
pub(super) fn known(expr: &Physical) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn too_deep<T>() -> Lowered<T> {
    refuse!("an expression is nested more than {MAX_DEPTH} deep")
}

fn check_size(expr: &Expr) -> Lowered<()> {
    let Expr::Call(..) = expr else { return Ok(()) };
    let mut pending = vec![(expr, 0)];
    for _ in 0..=MAX_OPERATIONS {
        match pending.pop() {
            None => return Ok(()),
            Some((_, MAX_DEPTH)) => return too_deep(),
            Some((Expr::Call(_, arguments), depth)) => {
                pending.extend(arguments.iter().map(|argument| (argument, depth + 1)));
            }
            Some(_) => {}
        }
    }
    refuse!("an expression has more than {MAX_OPERATIONS} parts")
}

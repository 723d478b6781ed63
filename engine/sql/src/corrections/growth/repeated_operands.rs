//! Keeps nested expressions from doubling the work of planning with each level.
//!
//! The first operand of `coalesce`, `BETWEEN` and `^` is written out twice. One that holds a few such
//! levels already becomes the parameter of a lambda, and so is computed once.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::{HigherOrderFunction, LambdaVariable};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, HigherOrderFunctionArgs,
    HigherOrderReturnFieldArgs, HigherOrderSignature, HigherOrderUDF, HigherOrderUDFImpl,
    LambdaParametersProgress, Operator, ValueOrLambda, Volatility, case, lambda, lit,
};

use crate::corrections::{subquery_of, unknown};

/// The GPU runs no lambda, so an operand keeps its copies up to so many levels.
const MOST_LEVELS: usize = 3;
const PARAMETER: &str = "__operand";

pub(in crate::corrections) static WITH_VALUE: LazyLock<Arc<HigherOrderUDF>> = LazyLock::new(|| {
    let signature = HigherOrderSignature::any(2, Volatility::Immutable);
    Arc::new(HigherOrderUDF::new_from_impl(WithValue(signature)))
});

pub(in crate::corrections) fn compute_once(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let mut changed = false;
    if let Expr::ScalarFunction(call) = &mut expr
        && is_coalesce(call.name())
        && call.args.len() > 2
        && call.args[1..call.args.len() - 1].iter().any(has_many_copies)
    {
        // A later operand is computed only for the rows that reach it.
        let rest = call.func.call(call.args.split_off(1));
        call.args.push(compute_once(rest, schema)?.data);
        changed = true;
    }
    let is_deep = first_repeated(&mut expr).is_some_and(|operand| has_many_copies(operand));
    // A lambda cannot hold a subquery.
    let is_fit = is_deep && !expr.exists(|part| Ok(subquery_of(part).is_some()))?;
    let Some(operand) = first_repeated(&mut expr).filter(|_| is_fit) else {
        return Ok(Transformed::new_transformed(expr, changed));
    };
    let field = Field::new(PARAMETER, operand.get_type(schema)?, true);
    let parameter = Expr::LambdaVariable(LambdaVariable::new(PARAMETER.into(), Some(field.into())));
    let value = std::mem::replace(operand, parameter);
    let null = lit(ScalarValue::try_new_null(&expr.get_type(schema)?)?);
    let call = HigherOrderFunction::new(WITH_VALUE.clone(), vec![value, lambda([PARAMETER], expr)]);
    // No row takes this branch. It spares the next level a search through this one for its type.
    let typed = case(lit(true)).when(unknown(), null).otherwise(Expr::HigherOrderFunction(call))?;
    Ok(Transformed::yes(typed))
}

fn is_coalesce(name: &str) -> bool {
    matches!(name, "coalesce" | "nvl")
}

fn first_repeated(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Between(range) => Some(&mut range.expr),
        Expr::BinaryExpr(call) if is_repeating_xor(call) => Some(&mut call.left),
        Expr::ScalarFunction(call) if is_coalesce(call.name()) && call.args.len() > 1 => {
            call.args.first_mut()
        }
        _ => None,
    }
}

/// [`respell`](crate::corrections::faults::simplifier::respell) repeats its operands.
fn is_repeating_xor(call: &BinaryExpr) -> bool {
    call.op == Operator::BitwiseXor
        && !call.left.column_refs().is_disjoint(&call.right.column_refs())
}

fn has_many_copies(expr: &Expr) -> bool {
    levels(expr) >= MOST_LEVELS
}

/// How many times its most repeated part is doubled.
fn levels(expr: &Expr) -> usize {
    let mut repeated = match expr {
        Expr::HigherOrderFunction(call) if call.func == *WITH_VALUE => return MOST_LEVELS,
        Expr::Between(_) => 1,
        Expr::BinaryExpr(call) => usize::from(is_repeating_xor(call)),
        Expr::ScalarFunction(call) if is_coalesce(call.name()) => call.args.len().saturating_sub(1),
        _ => 0,
    };
    let mut most = 0;
    _ = expr.apply_children(|child| {
        most = most.max(levels(child) + usize::from(repeated > 0));
        repeated = repeated.saturating_sub(1);
        Ok(if most < MOST_LEVELS { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    });
    most
}

/// Calls a lambda with one value.
#[derive(Debug, PartialEq, Eq, Hash)]
struct WithValue(HigherOrderSignature);

impl HigherOrderUDFImpl for WithValue {
    fn name(&self) -> &str {
        "with_value"
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.0
    }

    fn lambda_parameters(
        &self,
        _: usize,
        fields: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let [ValueOrLambda::Value(value), _] = fields else { return misused() };
        let parameter = value.as_ref().clone().with_nullable(true);
        Ok(LambdaParametersProgress::Complete(vec![vec![parameter.into()]]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let [_, ValueOrLambda::Lambda(result)] = call.arg_fields else { return misused() };
        Ok(result.as_ref().clone().with_name(self.name()).with_nullable(true).into())
    }

    fn clear_null_values(&self) -> bool {
        false
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let [ValueOrLambda::Value(value), ValueOrLambda::Lambda(body)] = call.args.as_slice()
        else {
            return misused();
        };
        body.evaluate(&[&|| value.to_array(call.number_rows)], |captures| Ok(captures.into()))
    }
}

fn misused<T>() -> Result<T> {
    internal_err!("with_value takes a value and a lambda")
}

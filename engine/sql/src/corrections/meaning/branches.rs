//! Keeps a branch that a row does not take from failing the query.
//!
//! DataFusion leaves a failing constant for the rows that reach it, except for the cast of a
//! literal, which fails the plan. And it turns a `CASE` of conditions into `AND` and `OR`, whose
//! operands are computed for every row.

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, exec_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    Case, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
use pelton_base::Error;

use crate::expressions::is_comparison;

/// Replaces each cast of a literal that fails under a `CASE` or the like with a deferred error.
pub(in crate::corrections) fn defer_failing_casts(expr: Expr) -> Result<Transformed<Expr>> {
    match &expr {
        Expr::Case(_) => {}
        Expr::ScalarFunction(call) if call.func.short_circuits() => {}
        _ => return Ok(Transformed::no(expr)),
    }
    expr.transform_up(|expr| {
        if let Expr::Cast(cast) = &expr
            && let Expr::Literal(value, _) = cast.expr.as_ref()
            && let Err(error) = value.cast_to(cast.field.data_type())
        {
            let message = Error::from_engine(error).to_string();
            let fail = Fail::new(message, cast.field.data_type().clone());
            return Ok(Transformed::yes(ScalarUDF::new_from_impl(fail).call(vec![])));
        }
        Ok(Transformed::no(expr))
    })
}

/// Writes a `CASE` that guards something as `CASE true WHEN ...`, which DataFusion leaves as it is.
pub(in crate::corrections) fn keep_guards(
    mut expr: Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    let is_condition =
        |expr: &Expr| expr.get_type(schema).is_ok_and(|own| own == DataType::Boolean);
    match &mut expr {
        Expr::Case(case) if case.expr.is_none() && guards_failure(case) => {
            // A comparison with a choice of literals is moved into the branches.
            let mut results = case.when_then_expr.iter().map(|(_, then)| then.as_ref());
            if results.clone().any(is_condition) || results.all(|then| !then.any_column_refs()) {
                case.expr = Some(lit(true).into());
                return Ok(Transformed::yes(expr));
            }
        }
        // Such a function stands for a `CASE`.
        Expr::ScalarFunction(call)
            if call.func.short_circuits()
                && call.args.last().is_some_and(is_condition)
                && call.args[1..].iter().any(can_fail) =>
        {
            let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
            if let ExprSimplifyResult::Simplified(case) =
                call.func.simplify(call.args.clone(), &context)?
            {
                return Ok(Transformed::yes(keep_guards(case, schema)?.data));
            }
        }
        _ => {}
    }
    Ok(Transformed::no(expr))
}

fn guards_failure(case: &Case) -> bool {
    let branches = case.when_then_expr.iter().flat_map(|(when, then)| [when, then]);
    // A choice by constants alone is made while planning.
    case.when_then_expr.iter().any(|(when, _)| when.any_column_refs())
        && branches.skip(1).chain(&case.else_expr).any(|part| can_fail(part))
}

/// Whether it does more than compare columns and constants.
fn can_fail(expr: &Expr) -> bool {
    let computes = |part: &Expr| match part {
        Expr::BinaryExpr(binary) => {
            !is_comparison(binary.op) && !matches!(binary.op, Operator::And | Operator::Or)
        }
        Expr::Cast(cast) => !matches!(*cast.expr, Expr::Literal(..)),
        Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_) | Expr::Negative(_) => true,
        _ => false,
    };
    expr.exists(|part| Ok(computes(part))).unwrap_or(true)
}

/// Fails for any row that reaches it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::corrections) struct Fail {
    pub message: Arc<str>,
    pub data_type: DataType,
    signature: Signature,
}

/// An expression of a type that is an error for any row that reaches it.
pub fn failure(message: &str, data_type: DataType) -> Expr {
    datafusion::logical_expr::ScalarUDF::from(Fail::new(message.into(), data_type)).call(Vec::new())
}

impl Fail {
    pub fn new(message: String, data_type: DataType) -> Self {
        Self {
            message: message.into(),
            data_type,
            signature: Signature::nullary(Volatility::Immutable),
        }
    }
}

impl ScalarUDFImpl for Fail {
    fn name(&self) -> &str {
        "invalid_cast"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match args.number_rows {
            0 => Ok(ColumnarValue::Array(new_empty_array(&self.data_type))),
            _ => exec_err!("{}", self.message),
        }
    }
}

//! The values of expressions that are known while a statement is planned.

use std::sync::Arc;

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub fn constant(expr: &Expr, options: &ConfigOptions) -> Option<ScalarValue> {
    if let Some(value) = expr.as_literal() {
        return Some(value.clone());
    }
    let context = SimplifyContext::builder().with_config_options(Arc::new(options.clone()));
    let simplifier = ExprSimplifier::new(context.build());
    let coerced = simplifier.coerce(expr.clone(), &DFSchema::empty()).ok()?;
    simplifier.simplify(coerced).ok()?.as_literal().cloned()
}

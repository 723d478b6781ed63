//! Makes DataFusion's answers mean what Pelton promises, on every path.
//!
//! `meaning` holds what Pelton defines: NaN equals itself and is the greatest float, the two zeros
//! are one value, and so on. `faults` keeps DataFusion from what it gets wrong. The rules here keep
//! every column's name, and applying one twice changes no answer.

mod faults;
mod growth;
mod meaning;
mod rules;
pub mod wire;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use datafusion::optimizer::AnalyzerRule;
use pelton_base::plans::rewrite_expressions;

use self::faults::{
    aggregate_orders, list_membership, null_structs, repeated_lists, simplifier, sliced_lists,
    union_names,
};
use self::growth::{nested_casts, repeated_operands};
use self::meaning::{
    branches, float_keys, operand_types, ordered_lists, subquery_orders, volatile,
};
use crate::intrinsic::Intrinsic;
use crate::{casts, numbers, time};

pub use self::faults::dependencies::forget as forget_dependencies;
pub use self::faults::early_types::of_unions as early_types;
pub use self::faults::float_statistics::distrust_float_statistics;
pub use self::faults::scalar_subquery::scalar_value;
pub use self::faults::set_operations::count_duplicates;
pub use self::meaning::branches::failure;
pub use self::meaning::lists::JoinedLists;
pub use self::meaning::marking::{EarlyCasts, Marking};
pub use self::meaning::mixed_numbers::{IsUndeclared, MixedNumbers, unify};
pub use self::meaning::quantifiers::{Quantifiers, any_of_rows, comparison, opposite};
pub use self::meaning::subquery_orders::sort_keys;
pub use self::meaning::volatile::{draw, is_volatile};

pub static INTRINSICS: &[&Intrinsic] = &[
    &nested_casts::UNCHANGED,
    &null_structs::NULL_FIELDS,
    &ordered_lists::JOINED_VALUES,
    &ordered_lists::SORTED_VALUES,
    &sliced_lists::UNSLICED,
];

/// Adds the corrections to a session.
pub fn install(
    mut builder: SessionStateBuilder,
    is_undeclared: IsUndeclared,
) -> SessionStateBuilder {
    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    rules.insert(0, Arc::new(MixedNumbers(is_undeclared)));
    rules.insert(1, Arc::new(operand_types::OperandTypes));
    rules.push(Arc::new(volatile::VolatileCalls));
    rules.push(Arc::new(subquery_orders::SubqueryOrders));
    rules.push(Arc::new(ExactNumbers));
    rules::amend_logical(&mut builder.optimizer().get_or_insert_default().rules);
    rules::amend_physical(&mut builder.physical_optimizers().get_or_insert_default().rules);
    builder
        .with_optimizer_rule(Arc::new(float_keys::FloatKeys))
        .with_optimizer_rule(Arc::new(subquery_orders::LimitsOverSorts))
}

/// Applies the corrections that need coerced types, and must come before constants are folded.
#[derive(Debug)]
struct ExactNumbers;

impl AnalyzerRule for ExactNumbers {
    fn name(&self) -> &str {
        "exact_numbers"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let corrected = plan.transform_up_with_subqueries(|plan| {
            rewrite_expressions(plan, |expr, schema| {
                numbers::correct(expr, schema)?
                    .transform_data(|expr| time::correct(expr, schema, options))?
                    .transform_data(|expr| casts::guard(expr, schema, options))?
                    .transform_data(|expr| float_keys::in_expression(expr, schema))?
                    .transform_data(list_membership::replace)?
                    .transform_data(|expr| sliced_lists::copy_arguments(expr, schema))?
                    .transform_data(|expr| repeated_lists::cast_items(expr, schema))?
                    .transform_data(|expr| nested_casts::break_up(expr, schema))?
                    .transform_data(|expr| repeated_operands::compute_once(expr, schema))?
                    .transform_data(|expr| simplifier::respell(expr, schema))?
                    .transform_data(branches::defer_failing_casts)?
                    .transform_data(|expr| branches::keep_guards(expr, schema))?
                    .transform_data(|expr| null_structs::reach_fields(expr, schema))
            })?
            .transform_data(aggregate_orders::carry_out)?
            .transform_data(union_names::rename_inputs)?
            .transform_data(time::sort_by_length)?
            .transform_data(float_keys::in_sort)
        })?;
        Ok(corrected.data)
    }
}

/// The null of three-valued logic.
fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// A name for a column that a correction adds.
fn unused_name(prefix: &str, is_used: impl Fn(&str) -> bool) -> String {
    let mut names = (1..=usize::MAX).map(|number| format!("{prefix}_{number}"));
    names.find(|name| !is_used(name)).unwrap_or_default()
}

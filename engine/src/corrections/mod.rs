//! Makes DataFusion's answers mean what Pelton promises, on every path.
//!
//! Integer and decimal results are exact or an error. NaN equals itself and is the greatest float,
//! and the two zeros are one value. DataFusion's optimizer is kept from the rewrites that it gets
//! wrong. The rules here keep every column's name, and applying one twice changes no answer.

mod aggregate_orders;
mod branches;
mod canonical_key;
mod correlation;
mod dependencies;
mod early_types;
mod false_properties;
mod fences;
mod float_keys;
mod float_statistics;
mod growing_filters;
mod guarding_filters;
mod in_subquery;
mod lifted_keys;
mod list_membership;
mod lists;
mod lost_orders;
mod marking;
mod mixed_numbers;
mod nested_casts;
mod null_safe_joins;
mod null_structs;
mod operand_types;
mod quantifiers;
mod repeated_keys;
mod repeated_operands;
mod requirements;
mod rules;
mod scalar_subquery;
mod selected_tests;
mod set_operations;
mod simplifier;
mod sliced_lists;
mod stacked_totals;
mod struct_fields;
mod subquery_orders;
mod top_groups;
mod total_subquery;
mod union_names;
mod values;
mod volatile;
pub(crate) mod wire;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use datafusion::optimizer::AnalyzerRule;

use crate::intrinsic::Intrinsic;
use crate::planning::stop_if_cancelled;
use crate::{casts, numbers, time};

pub(crate) use dependencies::forget as forget_dependencies;
pub(crate) use early_types::UnionTypes;
pub(crate) use float_keys::is_comparison;
pub(crate) use float_statistics::{DistrustFloatStatistics, distrust_float_bounds};
pub(crate) use lists::JoinedLists;
pub(crate) use marking::{EarlyCasts, Marking};
pub(crate) use mixed_numbers::MixedNumbers;
pub(crate) use quantifiers::Quantifiers;
pub(crate) use scalar_subquery::ScalarSubqueries;
pub(crate) use set_operations::count_duplicates;
pub(crate) use volatile::{draw, is_volatile};

pub(crate) static INTRINSICS: &[&Intrinsic] =
    &[&nested_casts::UNCHANGED, &null_structs::NULL_FIELDS, &sliced_lists::UNSLICED];

/// Adds the corrections to a session.
pub(crate) fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let rules = &mut builder.analyzer().get_or_insert_default().rules;
    rules.insert(0, Arc::new(MixedNumbers));
    rules.insert(1, Arc::new(operand_types::OperandTypes));
    rules.push(Arc::new(volatile::VolatileCalls));
    rules.push(Arc::new(subquery_orders::SubqueryOrders));
    rules.push(Arc::new(correlation::Correlation));
    rules.push(Arc::new(ExactNumbers));
    rules::amend(&mut builder.optimizer().get_or_insert_default().rules);
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    rules::amend_physical(rules);
    fences::around_pushdown(rules);
    lost_orders::mend_for_check(rules);
    rules.insert(0, Arc::new(false_properties::FalseProperties));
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
                    .transform_data(|expr| nested_casts::break_up(expr, schema))?
                    .transform_data(|expr| repeated_operands::compute_once(expr, schema))?
                    .transform_data(|expr| simplifier::respell(expr, schema))?
                    .transform_data(branches::defer_failing_casts)?
                    .transform_data(|expr| branches::keep_guards(expr, schema))?
                    .transform_data(|expr| null_structs::reach_fields(expr, schema))
            })?
            .transform_data(aggregate_orders::carry_out)?
            .transform_data(in_subquery::mind_nulls)?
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

/// The columns that a node's expressions can name.
pub(crate) fn input_schema(plan: &LogicalPlan) -> Result<DFSchemaRef> {
    Ok(match (plan, plan.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) if !scan.filters.is_empty() => Arc::new(
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?,
        ),
        (LogicalPlan::Dml(dml), [input]) => {
            let mut schema = DFSchema::clone(input.schema());
            let name = dml.table_name.clone();
            schema.merge(&DFSchema::try_from_qualified_schema(name, &dml.target.schema())?);
            Arc::new(schema)
        }
        (_, []) => Arc::clone(plan.schema()),
        (_, [input]) => Arc::clone(input.schema()),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    })
}

/// Applies `rule` to every part of one node's expressions, from the leaves up, and keeps the names
/// of the node's columns.
pub(crate) fn rewrite_expressions(
    plan: LogicalPlan,
    rule: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    stop_if_cancelled();
    let schema = input_schema(&plan)?;
    let names_columns = matches!(
        plan,
        LogicalPlan::Projection(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Distinct(_)
    );
    let mut rewrite = |expr: Expr| {
        expr.transform_up(|expr| {
            stop_if_cancelled();
            rule(expr, &schema)
        })
    };
    plan.map_expressions(|expr| match expr {
        Expr::Column(_) | Expr::Literal(..) => Ok(Transformed::no(expr)),
        _ if names_columns => keep_name(expr, &mut rewrite),
        _ => rewrite(expr),
    })
}

/// Rewrites an expression that makes a column, or a grouping set's several, under the same name.
pub(crate) fn keep_name(
    expr: Expr,
    rewrite: &mut impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    if let Expr::GroupingSet(_) = expr {
        return expr.map_children(|key| keep_name(key, rewrite));
    }
    let name = NamePreserver::new_for_projection().save(&expr);
    let mut rewritten = rewrite(expr)?;
    if rewritten.transformed {
        rewritten.data = name.restore(rewritten.data);
    }
    Ok(rewritten)
}

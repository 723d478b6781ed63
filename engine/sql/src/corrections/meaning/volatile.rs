//! A volatile call, such as `random()`, gives one value for each row of the step that has it.
//!
//! DataFusion repeats the operands of `BETWEEN` and `coalesce`, and moves filters beneath groups,
//! windows and joins. It does neither to the calls that make a column, so each call becomes one.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, WriteOp,
};
use datafusion::optimizer::AnalyzerRule;
use pelton_base::plans::keep_name;

use crate::corrections::{columns_of, unused_name};

/// Starts the names of the columns that are added here.
const OWN_COLUMN: &str = "__volatile";

#[derive(Debug)]
pub(in crate::corrections) struct VolatileCalls;

impl AnalyzerRule for VolatileCalls {
    fn name(&self) -> &str {
        "volatile_calls"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        // DataFusion reads the conditions of `UPDATE` and `DELETE` off the plan's shape.
        let changes_rows = |step: &LogicalPlan| {
            Ok(matches!(step, LogicalPlan::Dml(dml) if !matches!(dml.op, WriteOp::Insert(_))))
        };
        if !is_volatile(&plan)? {
            return Ok(plan);
        }
        let plan = match plan.exists(changes_rows)? {
            true => plan,
            false => plan.transform_up_with_subqueries(make_columns)?.data,
        };
        plan.apply_with_subqueries(|step| {
            step.apply_expressions(|expr| expr.apply(refuse_repeat))
        })?;
        Ok(plan)
    }
}

/// Whether any step or subquery has a volatile call.
pub fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|step| {
        step.apply_expressions(|expr| match expr.is_volatile() {
            true => Ok(TreeNodeRecursion::Stop),
            false => Ok(TreeNodeRecursion::Continue),
        })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
}

/// Fails on a call that could not become a column, and that would be made twice.
fn refuse_repeat(expr: &Expr) -> Result<TreeNodeRecursion> {
    let is_repeated = match expr {
        Expr::Between(range) => range.expr.is_volatile(),
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => {
            call.args.iter().rev().skip(1).any(Expr::is_volatile)
        }
        _ => false,
    };
    match is_repeated {
        true => plan_err!(
            "BETWEEN and coalesce cannot test a volatile function, such as random(), in ON, VALUES, \
             UPDATE, DELETE or a lambda. Give its value a name in a subquery"
        ),
        false => Ok(TreeNodeRecursion::Continue),
    }
}

fn make_columns(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Filter, Projection, Sort, Window};
    let (names_columns, passes_columns) = match plan {
        Projection(_) | Aggregate(_) => (true, false),
        Window(_) => (true, true),
        Filter(_) | Sort(_) => (false, true),
        _ => return Ok(Transformed::no(plan)),
    };
    if !plan.expressions().iter().any(|expr| expr.is_volatile() && !is_drawn(expr)) {
        return Ok(Transformed::no(plan));
    }
    let (outputs, mut rows) = (columns_of(&plan), with_drawn_columns(plan.inputs()[0]).clone());
    let mut extract = |expr: Expr| extract_calls(expr, false, &mut rows);
    let step = plan.map_expressions(|expr| match names_columns {
        true => keep_name(expr, &mut extract),
        false => extract(expr),
    })?;
    let step = step.data.map_children(|_| Ok(Transformed::yes(std::mem::take(&mut rows))))?.data;
    let step = LogicalPlanBuilder::from(step.recompute_schema()?);
    (if passes_columns { step.project(outputs)? } else { step }).build().map(Transformed::yes)
}

/// Whether it makes one of the columns that are added here. A frame's plan is analyzed again at
/// each of its steps.
fn is_drawn(expr: &Expr) -> bool {
    matches!(expr, Expr::Alias(call) if call.name.starts_with(OWN_COLUMN))
}

/// The same rows, with the columns that were made for a filter of theirs and then left out.
fn with_drawn_columns(rows: &LogicalPlan) -> &LogicalPlan {
    match rows {
        LogicalPlan::Projection(step)
            if matches!(*step.input, LogicalPlan::Filter(_))
                && step.expr.iter().all(|expr| expr.try_as_col().is_some()) =>
        {
            &step.input
        }
        _ => rows,
    }
}

/// Adds a column to `rows` for each call. One that could fail for some rows stays in its branch.
fn extract_calls(
    expr: Expr,
    is_in_branch: bool,
    rows: &mut LogicalPlan,
) -> Result<Transformed<Expr>> {
    let is_used = |name: &str| rows.schema().has_column_with_unqualified_name(name);
    let name = match &expr {
        // Its calls are made for each item of a list.
        Expr::Lambda(_) => return Ok(Transformed::no(expr)),
        _ if is_in_branch && expr.any_column_refs() => None,
        Expr::ScalarFunction(call) if call.func.inner().is::<Draw>() => {
            call.args[1].as_literal().map(|number| format!("{OWN_COLUMN}_call_{number}"))
        }
        _ => expr.is_volatile_node().then(|| unused_name(OWN_COLUMN, is_used)),
    };
    let Some(name) = name else {
        let is_in_branch = is_in_branch || matches!(expr, Expr::Case(_));
        return expr.map_children(|part| extract_calls(part, is_in_branch, rows));
    };
    if !is_used(&name) {
        let columns = columns_of(rows).into_iter().chain([expr.alias(&name)]);
        *rows = LogicalPlanBuilder::from(std::mem::take(rows)).project(columns)?.build()?;
    }
    Ok(Transformed::yes(Column::from_name(name).into()))
}

/// A volatile call with the number that all its copies have.
pub fn draw(call: Expr, number: Expr) -> Expr {
    ScalarUDF::new_from_impl(Draw(Signature::any(2, Volatility::Volatile))).call(vec![call, number])
}

/// Stands for its first argument.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Draw(Signature);

impl ScalarUDFImpl for Draw {
    fn name(&self) -> &str {
        "draw"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        _: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        Ok(ExprSimplifyResult::Simplified(arguments.swap_remove(0)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}

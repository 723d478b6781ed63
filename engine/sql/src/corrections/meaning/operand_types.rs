//! Deals with the operands that DataFusion's type coercion would mistake or fail on.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, RecursiveQuery, WindowFrameBound, WindowFrameUnits,
};
use datafusion::optimizer::AnalyzerRule;
use pelton_base::plans::rewrite_expressions;

/// Must run before DataFusion's type coercion, which reports any type that is not known here.
#[derive(Debug)]
pub(in crate::corrections) struct OperandTypes;

impl AnalyzerRule for OperandTypes {
    fn name(&self) -> &str {
        "operand_types"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let check = |mut expr: Expr, schema: &DFSchema| {
            let changed = match &mut expr {
                Expr::WindowFunction(call) if has_null_offset(call) => {
                    return plan_err!("the offset of {} cannot be null", call.fun.name());
                }
                Expr::WindowFunction(call) => frame_by_peers(&mut call.params, schema)?,
                // DataFusion would sort every list in the first row's direction.
                Expr::ScalarFunction(call)
                    if call.name() == "array_sort"
                        && call.args.iter().skip(1).any(Expr::any_column_refs) =>
                {
                    return plan_err!("the direction of array_sort must be a constant");
                }
                Expr::ScalarFunction(call) => {
                    refuse_nested_as_text(call, schema).map(|()| false)?
                }
                _ => false,
            };
            Ok(Transformed::new_transformed(expr, changed))
        };
        let correct = |step: LogicalPlan| {
            if let LogicalPlan::RecursiveQuery(query) = &step {
                refuse_lost_fractions(query)?;
            }
            rewrite_expressions(step, check)
        };
        Ok(plan.transform_up_with_subqueries(correct)?.data)
    }
}

/// A recursive table has the types of its first rows. The last step of the later ones casts to those.
fn refuse_lost_fractions(query: &RecursiveQuery) -> Result<()> {
    let LogicalPlan::Projection(last) = query.recursive_term.as_ref() else { return Ok(()) };
    for (column, field) in last.expr.iter().zip(query.schema.fields()) {
        let Expr::Cast(cast) = column.clone().unalias() else { continue };
        let given = cast.expr.get_type(last.input.schema())?;
        let has_fraction = given.is_floating() || matches!(given, DataType::Decimal128(_, 1..));
        if has_fraction && field.data_type().is_integer() {
            return plan_err!(
                "the column {} of the recursive table {} starts as an integer, and would lose its \
                 later fractions. Cast its first value to DOUBLE or DECIMAL",
                field.name(),
                query.name
            );
        }
    }
    Ok(())
}

/// DataFusion would take it for zero.
fn has_null_offset(call: &WindowFunction) -> bool {
    matches!(call.fun.name(), "lag" | "lead")
        && call.params.args.get(1).and_then(Expr::as_literal).is_some_and(|offset| offset.is_null())
}

/// DataFusion has no `RANGE` frame over some types. One without offsets is the same in `GROUPS`.
fn frame_by_peers(window: &mut WindowFunctionParams, schema: &DFSchema) -> Result<bool> {
    let frame = &mut window.window_frame;
    let key = window.order_by.first().filter(|_| frame.units == WindowFrameUnits::Range);
    let Some(Ok(key)) = key.map(|key| key.expr.get_type(schema)) else { return Ok(false) };
    if has_ranges(&key) {
        return Ok(false);
    }
    let is_offset =
        |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    if is_offset(&frame.start_bound) || is_offset(&frame.end_bound) {
        return plan_err!("a RANGE frame with an offset is not supported over a key of type {key}");
    }
    frame.units = WindowFrameUnits::Groups;
    Ok(true)
}

fn has_ranges(key: &DataType) -> bool {
    use DataType::{
        Boolean, Date32, Date64, Dictionary, FixedSizeList, LargeList, List, Timestamp,
    };
    match key {
        Dictionary(_, values) => has_ranges(values),
        Boolean | Date32 | Date64 | Timestamp(..) => true,
        List(_) | LargeList(_) | FixedSizeList(..) => true,
        _ => key.is_numeric() || key.is_string() || key.is_null(),
    }
}

/// `length([10, 20, 30])` would count the characters with which the list is printed.
fn refuse_nested_as_text(call: &ScalarFunction, schema: &DFSchema) -> Result<()> {
    let fields = call.args.iter().map(|argument| Ok(argument.to_field(schema)?.1));
    let Ok(given) = fields.collect::<Result<Vec<_>>>() else { return Ok(()) };
    if !given.iter().any(|field| field.data_type().is_nested()) {
        return Ok(());
    }
    let Ok(taken) = fields_with_udf(&given, call.func.as_ref()) else { return Ok(()) };
    let is_printed =
        |(given, taken): (&DataType, &DataType)| given.is_nested() && taken.is_string();
    let mut pairs = given.iter().zip(&taken).map(|(a, b)| (a.data_type(), b.data_type()));
    match call.name() {
        _ if !pairs.any(is_printed) => Ok(()),
        "character_length" => {
            plan_err!("length takes text. To count the items of a list or a map, use cardinality")
        }
        name => plan_err!(
            "{name} takes text, not a list, a struct or a map. To use the printed form, cast it to \
             VARCHAR"
        ),
    }
}

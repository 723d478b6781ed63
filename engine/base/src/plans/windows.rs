//! Looks into DataFusion's two window operators alike.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, LazyLock};

use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::WindowUDF;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::PhysicalPlan;

/// The calls of a window operator. Any other operator has none.
pub fn windows_of(plan: &PhysicalPlan) -> &[Arc<dyn WindowExpr>] {
    let bounded = plan.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or(plan.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default()
}

/// What one call of a window computes.
pub enum WindowCall<'a> {
    Aggregate {
        function: &'a AggregateFunctionExpr,
        has_filter: bool,
    },
    /// One of DataFusion's ranks, or of its functions that give another row's value.
    BuiltIn {
        function: &'a WindowUDFExpr,
        is_reversed: bool,
        skips_nulls: bool,
    },
    Other,
}

impl<'a> WindowCall<'a> {
    pub fn of(call: &'a dyn WindowExpr) -> Self {
        let any = call.as_any();
        let aggregate = (any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr))
            .or(any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
        if let Some(function) = aggregate {
            return Self::Aggregate { function, has_filter: !shows(&call, "filter: None") };
        }
        let built_in = || {
            let function = any.downcast_ref().map(StandardWindowExpr::get_standard_func_expr)?;
            let function = function
                .as_any()
                .downcast_ref::<WindowUDFExpr>()
                .filter(|own| is_built_in(own.fun()))?;
            let flag = |name| {
                [false, true].into_iter().find(|value| shows(function, &format!("{name}: {value}")))
            };
            Some(Self::BuiltIn {
                function,
                is_reversed: flag("is_reversed")?,
                skips_nulls: flag("ignore_nulls")?,
            })
        };
        built_in().unwrap_or(Self::Other)
    }
}

/// Whether a private field of one of DataFusion's calls has this value. Only its text tells.
fn shows(call: &dyn Debug, field: &str) -> bool {
    let text = format!("{call:?}");
    let name = field.split_inclusive(':').next().unwrap_or(field);
    text.rfind(name).is_some_and(|at| text[at..].starts_with(field))
}

/// A user's function may take the name of one of DataFusion's.
fn is_built_in(function: &WindowUDF) -> bool {
    static BUILT_IN: LazyLock<HashMap<String, Arc<WindowUDF>>> = LazyLock::new(|| {
        all_default_window_functions().into_iter().map(|own| (own.name().into(), own)).collect()
    });
    BUILT_IN.get(function.name()).is_some_and(|own| **own == *function)
}

//! Random numbers with a seed.
//!
//! Only a row's values stay the same whichever task reads it. So its number is a hash of the seed, of
//! those values, and of how many equal rows came before it.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::{Column, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{self, FunctionArguments, Visit};
use datafusion_spark::function::hash::xxhash64;

use super::Binder;
use super::build::{columns, extend};
use crate::walk::each_expression;

/// The hidden column by which the rows of a `FROM` clause differ.
pub(super) const ROW_KEY: &str = "rand(seed)";

pub(in crate::statements) fn is_seeded(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Function(call)
        if matches!(call.name.to_string().to_lowercase().as_str(), "rand" | "random")
            && matches!(&call.args, FunctionArguments::List(list) if list.args.len() == 1))
}

pub(super) fn has_seeded(clause: &impl Visit) -> bool {
    let find = |part: &ast::Expr| {
        if is_seeded(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    each_expression(clause, find).is_break()
}

/// At least 0, and less than 1.
pub(super) fn draw(seed: Expr, row_key: Expr) -> Expr {
    const UNIT: i64 = 1 << 53;
    let hash = xxhash64().call(vec![cast(seed, DataType::Int64), row_key]);
    cast(hash & lit(UNIT - 1), DataType::Float64) / lit(UNIT as f64)
}

impl Binder<'_> {
    /// Gives the rows with further columns, and the one of those that is their key.
    pub(super) fn with_row_key(&self, rows: LogicalPlan) -> Result<(LogicalPlan, Expr)> {
        let values = [lit(0_i64)].into_iter().chain(columns(&rows));
        let (value, hash) = self.fresh.column(xxhash64().call(values.collect()));
        let (call, place) =
            self.fresh.column(row_number().partition_by(vec![hash.clone()]).build()?);
        let numbered =
            LogicalPlanBuilder::from(extend(rows, vec![value])?).window([call])?.build()?;
        let name = format!("{ROW_KEY} {}", self.fresh.number());
        let key = xxhash64().call(vec![hash, cast(place, DataType::Int64)]).alias(&name);
        Ok((extend(numbered, vec![key])?, Column::from_name(name).into()))
    }
}

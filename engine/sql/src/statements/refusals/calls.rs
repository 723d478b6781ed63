//! The arguments and clauses of function calls.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, OrderByExpr, WindowFrame, WindowSpec, WindowType,
};
use pelton_base::{Error, Result};

use super::queries::check_order;
use super::refuse;

pub(super) fn check(call: &Function, state: &SessionState) -> Result<()> {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        filter,
        null_treatment,
        over,
        within_group,
    } = call;
    let name = name.to_string().trim_matches(['"', '`']).to_lowercase();
    let (is_distinct, arguments, clauses) = match args {
        FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
            (*duplicate_treatment == Some(DuplicateTreatment::Distinct), &args[..], &clauses[..])
        }
        FunctionArguments::Subquery(_) => {
            return Err(Error::sql(format!("a subquery in {name}() needs brackets of its own")));
        }
        FunctionArguments::None => (false, &[][..], &[][..]),
    };
    let (mut order, mut treats_nulls) = (&[][..], null_treatment.is_some());
    for clause in clauses {
        match clause {
            FunctionArgumentClause::OrderBy(keys) => order = keys,
            FunctionArgumentClause::IgnoreOrRespectNulls(_) => treats_nulls = true,
            other => return Err(Error::unsupported(format!("{other} in a call of {name}"))),
        }
    }
    if let Some(WindowType::WindowSpec(window)) = over {
        let WindowSpec {
            window_name: _,
            partition_by: _,
            order_by,
            window_frame: None | Some(WindowFrame { units: _, start_bound: _, end_bound: _ }),
        } = window;
        check_order(order_by)?;
    }
    let aggregate = state.aggregate_functions().get(&name);
    let window = state.window_functions().get(&name).filter(|_| over.is_some());
    let is_aggregate = aggregate.is_some() && window.is_none();
    // An unknown function is left for DataFusion, which suggests another.
    let is_scalar = state.scalar_functions().contains_key(&name)
        || state.higher_order_functions().contains_key(&name)
        || name.starts_with("spark_")
        || name.starts_with("unnest");
    let is_other = is_scalar || window.is_some();
    let can_skip_nulls = match (window, aggregate) {
        (Some(_), _) => {
            matches!(&*name, "first_value" | "last_value" | "nth_value" | "lag" | "lead")
        }
        (None, Some(function)) => function.supports_null_handling_clause(),
        (None, None) => !is_scalar,
    };
    let is_ordered_set = aggregate.is_some_and(|function| function.supports_within_group_clause());
    let refused = refuse(&[
        (*parameters != FunctionArguments::None, "a second list of arguments"),
        (is_other && is_distinct, "DISTINCT"),
        (is_other && filter.is_some(), "FILTER"),
        (is_other && !within_group.is_empty(), "WITHIN GROUP"),
        (is_scalar && over.is_some(), "OVER"),
        (is_scalar && !order.is_empty(), "ORDER BY"),
        (treats_nulls && !can_skip_nulls, "IGNORE NULLS or RESPECT NULLS"),
        (is_aggregate && is_distinct && ignores_distinct(&name), "DISTINCT"),
        (is_ordered_set && orders_other_value(arguments, order), "ORDER BY another value"),
    ]);
    refused
        .and_then(|()| check_stars(arguments, is_distinct))
        .map_err(|cause| Error::sql(format!("{cause} in a call of {name}")))
}

fn ignores_distinct(name: &str) -> bool {
    ["corr", "covar", "regr_", "nth_value", "approx_percentile", "try_sum"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// In `percentile_cont(x, 0.5 ORDER BY y)`, DataFusion would put `y` in the place of `x`.
fn orders_other_value(arguments: &[FunctionArg], order: &[OrderByExpr]) -> bool {
    matches!((arguments, order), ([value, _, ..], [key]) if value.to_string() != key.expr.to_string())
}

/// DataFusion reads any star as the constant of `count(*)`.
fn check_stars(arguments: &[FunctionArg], is_distinct: bool) -> Result<()> {
    arguments.iter().try_for_each(|argument| {
        let (FunctionArg::Named { name: _, arg: value, operator: _ }
        | FunctionArg::ExprNamed { name: _, arg: value, operator: _ }
        | FunctionArg::Unnamed(value)) = argument;
        match value {
            FunctionArgExpr::Expr(_) => Ok(()),
            FunctionArgExpr::Wildcard => refuse(&[
                (is_distinct, "DISTINCT *, which counts distinct rows,"),
                (arguments.len() > 1, "* beside other arguments"),
            ]),
            FunctionArgExpr::QualifiedWildcard(_) | FunctionArgExpr::WildcardWithOptions(_) => {
                Err(Error::unsupported(value))
            }
        }
    })
}

//! `unnest`, and Spark's functions that give rows: `explode` and its kin.

use arrow::datatypes::DataType;
use datafusion::common::{NullHandling, Result, ScalarValue, UnnestOptions, plan_err};
use datafusion::functions_nested::expr_fn::{array_length, make_array, map_entries, range};
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArguments, LateralView, ObjectName, TableAlias, TableAliasColumnDef,
    TableFactor,
};
use itertools::Itertools;

use super::Binder;
use super::build::{Replacements, extend, innermost};
use super::items::fields_of;
use super::scope::{Named, Relation, Scope};
use super::subqueries::Outer;
use crate::constants::constant;
use crate::spark;
use crate::statements::calls::plain_arguments;
use crate::statements::idents;

const GENERATORS: [&str; 5] = ["explode", "inline", "json_tuple", "posexplode", "stack"];
const MOST_STACKED_ROWS: i64 = 100_000;

pub(in crate::statements) fn is_generator(name: &str) -> bool {
    let name = name.to_lowercase();
    GENERATORS.contains(&name.strip_suffix("_outer").unwrap_or(&name))
}

pub(super) fn is_unnest(expr: &Expr) -> bool {
    matches!(expr, Expr::Unnest(_))
}

/// The items of several lists in one step are paired by position.
pub(super) fn items_of(list: Expr, is_outer: bool) -> Expr {
    Expr::Unnest(Unnest { expr: list.into(), outer: is_outer })
}

impl Binder<'_> {
    /// The columns of a call, if it is a generator's.
    pub(super) fn generator(
        &mut self,
        expr: &ast::Expr,
        is_outer: bool,
        scope: &Scope,
    ) -> Result<Option<Vec<Named>>> {
        match expr {
            ast::Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
                self.generator_call(&call.name, &list.args, is_outer, scope)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn generator_table(
        &mut self,
        table: &TableFactor,
        is_outer: bool,
        scope: &Scope,
    ) -> Result<Option<(Vec<Named>, Option<TableAlias>)>> {
        let (columns, alias) = match table {
            TableFactor::Table { name, args: Some(call), alias, sample: None, .. } => {
                (self.generator_call(name, &call.args, is_outer, scope)?, alias)
            }
            TableFactor::Function { name, args, alias, .. } => {
                (self.generator_call(name, args, is_outer, scope)?, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, .. } => {
                let mut columns = Vec::new();
                for list in array_exprs {
                    let list = self.row_expression(list.clone(), scope, "FROM")?;
                    columns.extend(fields_of(&list, &scope.schema).unwrap_or_else(|_| {
                        let items = items_of(list, is_outer);
                        let name = items.schema_name().to_string();
                        vec![Named::new(name, items)]
                    }));
                }
                (Some(columns), alias)
            }
            _ => return Ok(None),
        };
        Ok(columns.map(|columns| (columns, alias.clone())))
    }

    fn generator_call(
        &mut self,
        name: &ObjectName,
        arguments: &[FunctionArg],
        is_outer: bool,
        scope: &Scope,
    ) -> Result<Option<Vec<Named>>> {
        let written = name.to_string().to_lowercase();
        if !is_generator(&written) {
            return Ok(None);
        }
        let name = written.strip_suffix("_outer").unwrap_or(&written);
        let (is_outer, schema) = (is_outer || name != written, &scope.schema);
        let arguments = arguments.iter().map(|own| match own {
            FunctionArg::Named { arg, .. } if arguments.len() == 1 => {
                FunctionArg::Unnamed(arg.clone())
            }
            other => other.clone(),
        });
        let arguments = plain_arguments(arguments.collect())?.into_iter();
        let arguments =
            arguments.map(|own| self.expression(own, scope)).collect::<Result<Vec<_>>>()?;
        Ok(Some(match (name, &arguments[..]) {
            ("explode" | "posexplode", [items]) => {
                let is_map = match items.get_type(schema)? {
                    DataType::Map(..) => true,
                    kind if kind.is_list() => false,
                    other => {
                        return plan_err!("{written} takes a list or a map, and this is {other}");
                    }
                };
                let list = if is_map { map_entries(items.clone()) } else { items.clone() };
                let (item, count) =
                    (items_of(list.clone(), is_outer), cast(array_length(list), DataType::Int64));
                let places = items_of(range(lit(0_i64), count, lit(1_i64)), is_outer);
                let place = (name == "posexplode")
                    .then(|| Named::new("pos", cast(places, DataType::Int32)));
                let values =
                    if is_map { fields_of(&item, schema)? } else { vec![Named::new("col", item)] };
                place.into_iter().chain(values).collect()
            }
            ("inline", [list]) if list.get_type(schema)?.is_list() => {
                fields_of(&items_of(list.clone(), is_outer), schema)?
            }
            ("json_tuple", [json, keys @ ..]) if !keys.is_empty() => {
                let value = |(at, key): (usize, &Expr)| {
                    Named::new(format!("c{at}"), spark::json_member(json.clone(), key.clone()))
                };
                keys.iter().enumerate().map(value).collect()
            }
            ("stack", [count, values @ ..]) if !values.is_empty() => {
                self.stack(count, values, scope)?
            }
            _ => return plan_err!("the function '{written}' does not take these arguments"),
        }))
    }

    fn stack(&self, count: &Expr, values: &[Expr], scope: &Scope) -> Result<Vec<Named>> {
        let count =
            constant(&cast(count.clone(), DataType::Int64), self.catalog.state.config_options());
        let Some(ScalarValue::Int64(Some(count @ 1..=MOST_STACKED_ROWS))) = count else {
            return plan_err!("stack takes a number of rows from 1 to {MOST_STACKED_ROWS} first");
        };
        let width = values.len().div_ceil(count as usize);
        let column = |at| {
            let cells = (0..count as usize)
                .map(|row| values.get(row * width + at).cloned().unwrap_or_default());
            Named::new(format!("col{at}"), self.one_after_another(cells.collect(), scope))
        };
        Ok((0..width).map(column).collect())
    }

    /// A row for each of the values.
    pub(super) fn one_after_another(&self, mut values: Vec<Expr>, scope: &Scope) -> Expr {
        self.unify(values.iter_mut().collect(), &scope.schema);
        items_of(make_array(values), false)
    }

    /// Adds a generator's columns to the rows that it reads.
    pub(super) fn generated(
        &mut self,
        mut rows: Relation,
        mut columns: Vec<Named>,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        if let Some(alias) = alias {
            let names = Vec::from_iter(alias.columns.iter().map(|column| column.name.clone()));
            if !names.is_empty() {
                self.rename(&mut columns, &names)?;
            }
            let table = std::sync::Arc::<[String]>::from([self.spelling.stored(&alias.name)]);
            columns.iter_mut().for_each(|column| column.table = table.clone());
        }
        let mut outer = Outer::new(
            self.unnested(rows.plan, columns.iter_mut().map(|own| &mut own.value).collect())?,
        );
        self.attach_all(&mut outer, columns.iter_mut().map(|own| &mut own.value))?;
        // As columns, they are null where an outer join finds no row.
        let mut values = Vec::new();
        for column in columns.iter_mut().filter(|own| own.value.try_as_col().is_none()) {
            let value;
            (value, column.value) = self.fresh.column(std::mem::take(&mut column.value));
            values.push(value);
        }
        rows.plan = extend(outer.plan, values)?;
        rows.columns.extend(columns);
        Ok(rows)
    }

    pub(super) fn lateral_view(&mut self, rows: Relation, view: LateralView) -> Result<Relation> {
        let LateralView { lateral_view: call, lateral_view_name, lateral_col_alias, outer } = view;
        let Some(columns) = self.generator(&call, outer, &rows.scope())? else {
            return plan_err!("LATERAL VIEW takes {}", GENERATORS.join(", "));
        };
        let alias = idents(&lateral_view_name).pop().map(|name| TableAlias {
            explicit: true,
            name,
            columns: lateral_col_alias
                .into_iter()
                .map(|name| TableAliasColumnDef { name, data_type: None })
                .collect(),
            at: None,
        });
        self.generated(rows, columns, alias.as_ref())
    }

    /// Carries out each `unnest` in the expressions, and puts its column in its place.
    pub(super) fn unnested(
        &mut self,
        mut rows: LogicalPlan,
        mut exprs: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        loop {
            let calls = innermost(exprs.iter().map(|own| &**own), is_unnest);
            let (mut lists, modes): (Vec<_>, Vec<_>) = (calls.iter())
                .filter_map(|call| {
                    if let Expr::Unnest(own) = call {
                        Some((*own.expr.clone(), own.outer))
                    } else {
                        None
                    }
                })
                .unzip();
            let nulls = match modes.iter().dedup().collect::<Vec<_>>()[..] {
                [] => return Ok(rows),
                [true] => NullHandling::PreserveAndExpandEmpty,
                [false] => NullHandling::Drop,
                _ => return plan_err!("unnest and unnest_outer cannot stand in one SELECT"),
            };
            let mut outer = Outer::new(rows);
            self.attach_all(&mut outer, &mut lists)?;
            for list in &lists {
                let kind = list.get_type(outer.plan.schema())?;
                if !kind.is_list() {
                    return plan_err!("unnest takes a list here, and this is {kind}");
                }
            }
            let (lists, items): (Vec<_>, Vec<_>) =
                lists.into_iter().map(|own| self.fresh.column(own)).unzip();
            let names = items.iter().filter_map(Expr::try_as_col).cloned().collect();
            let step = LogicalPlanBuilder::from(extend(outer.plan, lists)?);
            rows = step
                .unnest_columns_with_options(names, UnnestOptions::new().with_null_handling(nulls))?
                .build()?;
            Replacements::from_iter(calls.into_iter().zip(items))
                .change(exprs.iter_mut().map(|own| &mut **own))?;
        }
    }
}

//! Plans an `INSERT` into files whose columns nobody has declared.
//!
//! DataFusion would cast the new rows to the types that the files have had so far, and so cut 19.99
//! to 19. Here they keep their own types, and the writer decides how to store them.

use std::mem::replace;
use std::sync::Arc;

use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, Projection, Statement as Command};
use datafusion::sql::parser::Statement as Parsed;
use datafusion::sql::planner::{SqlToRel, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::{CastKind, Insert, SetExpr, Statement, TableObject, Value};
use itertools::Itertools;
use pelton_base::Error;

use super::catalog::Catalog;
use super::parse_fragment;

/// Plans any statement.
pub(super) fn plan(
    mut statement: Parsed,
    planner: &SqlToRel<Catalog>,
    catalog: &Catalog,
) -> Result<LogicalPlan> {
    let insert = find_insert(&mut statement);
    let Some((width, Some(source))) = insert
        .and_then(|insert| Some((undeclared_width(insert, catalog)?, insert.source.as_mut())))
    else {
        return planner.statement_to_plan(statement);
    };
    // With nulls in place of the rows, DataFusion still checks the clauses and matches the columns.
    let nulls = format!("SELECT {}", (0..width).map(|at| format!("NULL AS c{at}")).join(", "));
    let nulls = parse_fragment(&nulls, catalog.state, |parser| parser.parse_query());
    let mut rows = replace(source, nulls.map_err(Error::into_engine)?);
    if let SetExpr::Values(values) = rows.body.as_mut() {
        spell_out_among_text(values);
    }
    let rows = planner.sql_statement_to_plan(Statement::Query(rows))?;
    let given = rows.schema().fields().len();
    if given != width {
        return plan_err!("the INSERT is into {width} columns, but its rows have {given}");
    }
    let mut plan = planner.statement_to_plan(statement)?;
    put_rows(&mut plan, rows)?;
    Ok(plan)
}

fn find_insert(statement: &mut Parsed) -> Option<&mut Insert> {
    fn within(statement: &mut Statement) -> Option<&mut Insert> {
        match statement {
            Statement::Insert(insert) => Some(insert),
            Statement::Prepare { statement, .. } | Statement::Explain { statement, .. } => {
                within(statement)
            }
            _ => None,
        }
    }
    match statement {
        Parsed::Statement(statement) => within(statement),
        Parsed::Explain(explain) => find_insert(&mut explain.statement),
        _ => None,
    }
}

/// How many columns it fills, if its table is such files.
fn undeclared_width(insert: &Insert, catalog: &Catalog) -> Option<usize> {
    let TableObject::TableName(name) = &insert.table else { return None };
    let normalize = catalog.options().sql_parser.enable_ident_normalization;
    let name = object_name_to_table_reference(name.clone(), normalize).ok()?;
    let table = catalog
        .get_table_source(name)
        .ok()
        .filter(|table| catalog.resolver.is_undeclared(table))?;
    Some(if insert.columns.is_empty() {
        table.schema().fields().len()
    } else {
        insert.columns.len()
    })
}

/// Makes text of a whole column of `VALUES` that has some. '007' and 120 would else be two numbers.
fn spell_out_among_text(values: &mut ast::Values) {
    let is_text = |cell: &ast::Expr| matches!(cell, ast::Expr::Value(literal) if literal.value.clone().into_string().is_some());
    let cells = values.rows.iter().flat_map(|row| row.content.iter().enumerate());
    let with_text =
        Vec::from_iter(cells.filter(|(_, cell)| is_text(cell)).map(|(at, _)| at).unique());
    for (at, cell) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().enumerate()) {
        if with_text.contains(&at) && !is_text(cell) {
            let expr = Box::new(replace(cell, ast::Expr::value(Value::Null)));
            let (kind, data_type) = (CastKind::Cast, ast::DataType::Text);
            *cell = ast::Expr::Cast { kind, expr, data_type, array: false, format: None };
        }
    }
}

/// Swaps the row of nulls for the real ones.
fn put_rows(plan: &mut LogicalPlan, rows: LogicalPlan) -> Result<()> {
    let inner = match plan {
        LogicalPlan::Explain(explain) => {
            put_rows(Arc::make_mut(&mut explain.plan), rows)?;
            explain.stringified_plans =
                vec![explain.plan.to_stringified(PlanType::InitialLogicalPlan)];
            return Ok(());
        }
        LogicalPlan::Analyze(analyze) => &mut analyze.input,
        LogicalPlan::Statement(Command::Prepare(prepare)) => &mut prepare.input,
        LogicalPlan::Dml(DmlStatement { input, .. }) => {
            let place = |column: &Column| column.name.strip_prefix('c')?.parse::<usize>().ok();
            let columns = input.expressions().into_iter().zip(input.schema().fields());
            let columns = columns.map(|(value, field)| {
                let source = value.column_refs().into_iter().find_map(place);
                source.map_or(value, |at| {
                    Expr::from(rows.schema().qualified_field(at)).alias(field.name())
                })
            });
            let columns = columns.collect();
            *input = Arc::new(LogicalPlan::Projection(Projection::try_new(columns, rows.into())?));
            return Ok(());
        }
        _ => return plan_err!("INSERT is not supported in this place"),
    };
    put_rows(Arc::make_mut(inner), rows)
}

//! The operators after `|>`. Most have been respelt as a query that reads their input.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, ExprWithAlias, ExprWithAliasAndOrderBy, FunctionArguments, Ident,
    PipeOperator, TableAlias,
};

use super::Binder;
use super::assembly::Clauses;
use super::grouping::Grouping;
use super::items::path_of;
use super::scope::{Named, Relation, Scope, Visibility};
use super::select::at_position;
use crate::statements::calls::plain_arguments;
use crate::statements::idents;

/// `|> CALL STEP((query))` stands for any such operator.
pub(in crate::statements) const STEP: &str = "#step";
/// The table that the query reads.
pub(in crate::statements) const INPUT: &str = "#input";
/// As `*`, but the columns keep their tables' names.
pub(in crate::statements) const ALL_COLUMNS: &str = "#all";

impl Binder<'_> {
    pub(super) fn pipe(&mut self, mut rows: Relation, step: PipeOperator) -> Result<Relation> {
        match step {
            PipeOperator::Call { function, .. }
                if idents(&function.name)[0].value == STEP
                    && let FunctionArguments::List(list) = &function.args
                    && let Some(ast::Expr::Subquery(query)) =
                        plain_arguments(list.args.clone())?.pop() =>
            {
                self.input = Some(rows);
                self.open_query(*query)
            }
            PipeOperator::As { alias: name } => {
                let rows = self.close(rows)?;
                self.aliased(
                    rows,
                    Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None }),
                )
            }
            PipeOperator::Drop { columns } => {
                columns.iter().try_for_each(|name| self.hide(&mut rows, name).map(drop))?;
                Ok(rows)
            }
            PipeOperator::Rename { mappings } => {
                for own in mappings {
                    let at = self.hide(&mut rows, &own.ident)?;
                    let value = rows.columns[at].value.clone();
                    rows.columns.insert(at, Named::new(self.spelling.stored(&own.alias), value));
                }
                Ok(rows)
            }
            PipeOperator::Set { assignments } => {
                assignments.into_iter().try_fold(rows, |mut rows, own| {
                    let names = if let AssignmentTarget::ColumnName(name) = &own.target {
                        idents(name)
                    } else {
                        Vec::new()
                    };
                    let [name] = &names[..] else {
                        return plan_err!("SET takes the name of one column");
                    };
                    let value = self.one_column(own.value, &rows.scope())?.value;
                    let at = self.hide(&mut rows, name)?;
                    rows.columns.insert(at, Named::new(rows.columns[at].name.clone(), value));
                    self.assemble(rows.plan, Clauses::of(rows.columns))
                })
            }
            PipeOperator::Aggregate { full_table_exprs, group_by_expr } => {
                let (scope, mut items) = (rows.scope(), Vec::new());
                for key in group_by_expr {
                    items.push(match at_position(&key.expr.expr, &rows.columns, "GROUP BY")? {
                        Some(value) => {
                            let own = rows.shown().find(|column| column.value == value);
                            Named::new(own.map_or("", |column| &column.name), value)
                        }
                        None => self.aggregate_item(key, &scope)?,
                    });
                }
                let grouping = Grouping::by(items.iter().map(|key| key.value.clone()).collect());
                for call in full_table_exprs {
                    items.push(self.aggregate_item(call, &scope)?);
                }
                self.assemble(rows.plan, Clauses { grouping, ..Clauses::of(items) })
            }
            other => plan_err!("the pipe operator {other} is not supported"),
        }
    }

    fn one_column(&mut self, expr: ast::Expr, scope: &Scope) -> Result<Named> {
        match <[Named; 1]>::try_from(self.item(expr, scope)?) {
            Ok([column]) => Ok(column),
            Err(all) => plan_err!("one column is needed here, and the value gives {}", all.len()),
        }
    }

    fn aggregate_item(&mut self, item: ExprWithAliasAndOrderBy, scope: &Scope) -> Result<Named> {
        let ExprWithAlias { expr, alias } = item.expr;
        let heading = path_of(&expr).is_none().then(|| expr.to_string());
        let item = self.one_column(expr, scope)?;
        let name = alias.map(|alias| self.spelling.stored(&alias)).or(heading);
        Ok(Named::new(name.unwrap_or(item.name), item.value))
    }

    /// From now on the column needs its table's name. Gives its position.
    fn hide(&self, rows: &mut Relation, name: &Ident) -> Result<usize> {
        let found = self.spelling.position(&rows.columns, &[], name)?;
        let at = found
            .ok_or_else(|| rows.scope().no_column(std::slice::from_ref(name), self.spelling))?;
        rows.columns[at].visibility = Visibility::Qualified;
        Ok(at)
    }
}

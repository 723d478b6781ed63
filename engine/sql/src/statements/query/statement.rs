//! Plans the queries in a statement, and leaves the rest of it to DataFusion.

use std::mem::replace;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, Statement as Parsed};
use datafusion::sql::planner::PlannerContext;
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, ColumnDef, FromTable, Ident, ObjectName, ObjectNamePart, Query,
    SetExpr, Statement, TableFactor, TableObject, TableWithJoins,
};
use pelton_base::Error;

use super::Binder;
use super::scope::{Named, Scope};
use crate::spark;
use crate::statements::{file_inserts, has_clauses, parse_fragment};
use crate::walk::each_expression;

fn last_part(name: &mut ObjectName) -> Option<&mut Ident> {
    match name.0.last_mut()? {
        ObjectNamePart::Identifier(name) => Some(name),
        ObjectNamePart::Function(_) => None,
    }
}

/// The `SELECT` whose `INTO` makes the statement's table.
fn first_select(query: &mut Query) -> Option<&mut ast::Select> {
    match query.body.as_mut() {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(inner) => first_select(inner),
        _ => None,
    }
}

impl Binder<'_> {
    pub fn statement(&mut self, mut statement: Parsed) -> Result<LogicalPlan> {
        if let Parsed::Statement(inner) = &mut statement
            && let Statement::Query(query) = inner.as_mut()
            && first_select(query).is_none_or(|select| select.into.is_none())
        {
            let stand_in = self.stand_in()?;
            return Ok(self.query(*replace(query, stand_in))?.plan);
        }
        self.bind(&mut statement)?;
        file_inserts::plan(statement, self.planner, self.catalog)
    }

    fn stand_in(&self) -> Result<Box<Query>> {
        parse_fragment("SELECT * FROM t", self.catalog.state, |parser| parser.parse_query())
            .map_err(Error::into_engine)
    }

    /// Plans a query, and puts one that reads the plan in its place. Gives its columns.
    fn hand_over(&mut self, query: &mut Box<Query>) -> Result<Vec<Named>> {
        self.hand_over_like(query, &[])
    }

    /// The fields of its structs get the names that those of other columns have, by position.
    fn hand_over_like(&mut self, query: &mut Box<Query>, like: &[&Field]) -> Result<Vec<Named>> {
        let (into, stand_in) =
            (first_select(query).and_then(|own| own.into.take()), self.stand_in()?);
        let (mut rows, mut is_changed) = (self.query(*replace(query, stand_in))?, false);
        for ((column, own), other) in
            rows.columns.iter_mut().zip(rows.plan.schema().fields()).zip(like)
        {
            is_changed |= spark::by_position(&mut column.value, own.data_type(), other.data_type());
        }
        if is_changed {
            rows = self.projected(rows.plan, rows.columns)?;
        }
        if let Some(select) = first_select(query)
            && let TableFactor::Table { name, .. } = &mut select.from[0].relation
        {
            (*name, select.into) = (self.catalog.handover.query(rows.plan), into);
        }
        Ok(rows.columns)
    }

    /// DataFusion gives the cells of a `VALUES` that is the whole source the types of the table.
    fn source(&mut self, query: &mut Box<Query>) -> Result<()> {
        use ast::Expr::{Exists, InSubquery, Subquery};
        let find_subquery = |part: &ast::Expr| match part {
            Exists { .. } | InSubquery { .. } | Subquery(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        match (has_clauses(query), query.body.as_mut()) {
            (false, SetExpr::Query(inner)) => self.source(inner),
            (false, SetExpr::Values(rows))
                if each_expression(rows, find_subquery).is_continue() =>
            {
                self.bind_names(rows, &Scope::empty())?;
                self.prepare(query)
            }
            _ => self.hand_over(query).map(drop),
        }
    }

    fn bind(&mut self, statement: &mut Parsed) -> Result<()> {
        match statement {
            Parsed::Statement(statement) => self.bind_plain(statement),
            Parsed::Explain(explain) => self.bind(&mut explain.statement),
            Parsed::CopyTo(copy) => {
                let columns = match &mut copy.source {
                    CopyToSource::Query(query) => self.hand_over(query)?,
                    CopyToSource::Relation(name) => self.table(name.clone())?.columns,
                };
                for key in &mut copy.partitioned_by {
                    let name = Ident::new(key.trim_matches('"'));
                    if let Some(at) = self.spelling.position(&columns, &[], &name)? {
                        key.clone_from(&columns[at].name);
                    }
                }
                Ok(())
            }
            Parsed::CreateExternalTable(table) => self.columns(&mut table.columns),
            Parsed::Reset(_) => Ok(()),
        }
    }

    fn columns(&mut self, columns: &mut Vec<ColumnDef>) -> Result<()> {
        if self.is_spark {
            columns.iter_mut().for_each(|column| column.name.quote_style = Some('"'));
        }
        self.prepare(columns)
    }

    fn bind_plain(&mut self, statement: &mut Statement) -> Result<()> {
        match statement {
            Statement::Query(query) => self.hand_over(query).map(drop),
            Statement::Explain { statement, .. } => self.bind_plain(statement),
            Statement::Prepare { statement, data_types, .. } => {
                let column = |(at, data_type): (usize, &ast::DataType)| ColumnDef {
                    name: Ident::new(at.to_string()),
                    data_type: data_type.clone(),
                    options: Vec::new(),
                };
                let declared = data_types.iter().enumerate().map(column).collect();
                let declared = self.planner.build_schema(declared)?;
                let types = declared
                    .fields()
                    .iter()
                    .map(|own| Arc::new(own.as_ref().clone().with_name("")));
                self.context =
                    PlannerContext::new().with_prepare_param_data_types(types.map(Some).collect());
                self.bind_plain(statement)
            }
            Statement::CreateView(view) => {
                if self.is_spark {
                    view.columns.iter_mut().for_each(|column| column.name.quote_style = Some('"'));
                }
                self.hand_over(&mut view.query).map(drop)
            }
            Statement::CreateTable(table) => {
                self.columns(&mut table.columns)?;
                match &mut table.query {
                    Some(query) if table.columns.is_empty() => self.hand_over(query).map(drop),
                    Some(query) => self.source(query),
                    None => Ok(()),
                }
            }
            Statement::Insert(insert) => {
                if let TableObject::TableName(name) = &insert.table {
                    let table = self.table(name.clone())?;
                    self.respell(insert.columns.iter_mut().filter_map(last_part), &table.columns)?;
                    let fields = table.plan.schema().as_arrow();
                    if let Some(source) = &mut insert.source
                        && self.is_spark
                        && fields
                            .flattened_fields()
                            .iter()
                            .any(|own| matches!(own.data_type(), DataType::Struct(_)))
                    {
                        let listed = insert.columns.iter_mut().filter_map(last_part);
                        let listed = Vec::from_iter(
                            listed.filter_map(|own| fields.field_with_name(&own.value).ok()),
                        );
                        let all = Vec::from_iter(fields.fields().iter().map(AsRef::as_ref));
                        return self
                            .hand_over_like(source, if listed.is_empty() { &all } else { &listed })
                            .map(drop);
                    }
                }
                insert.source.as_mut().map_or(Ok(()), |source| self.source(source))
            }
            Statement::Update(update) => {
                let scope = self.target(std::slice::from_ref(&update.table))?;
                let names = update.assignments.iter_mut().filter_map(|set| match &mut set.target {
                    AssignmentTarget::ColumnName(name) => last_part(name),
                    AssignmentTarget::Tuple(_) => None,
                });
                self.respell(names, &scope.columns)?;
                self.bind_names(statement, &scope)?;
                self.prepare(statement)
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) =
                    &mut delete.from;
                let scope = self.target(tables)?;
                self.bind_names(statement, &scope)?;
                self.prepare(statement)
            }
            Statement::Set(_) => Ok(()),
            other => self.prepare(other),
        }
    }

    /// The columns of a table that is changed. They have no table's name in the plan, since
    /// DataFusion makes a scan of its own.
    fn target(&mut self, tables: &[TableWithJoins]) -> Result<Scope> {
        let mut scope = self.from(tables.to_vec())?.scope();
        for column in &mut scope.columns {
            column.value = datafusion::common::Column::from_name(&column.name).into();
        }
        Ok(scope)
    }

    /// Rewrites names so that DataFusion reads them as those of the columns.
    fn respell<'a>(
        &self,
        names: impl IntoIterator<Item = &'a mut Ident>,
        columns: &[Named],
    ) -> Result<()> {
        for name in names {
            if let Some(at) = self.spelling.position(columns, &[], name)? {
                (name.value, name.quote_style) = (columns[at].name.clone(), Some('"'));
            }
        }
        Ok(())
    }
}

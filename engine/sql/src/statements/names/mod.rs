//! Matches unquoted names to columns in any letter case.
//!
//! DataFusion folds such a name to lower case and then wants an exact match. So before it sees a
//! statement, each name is rewritten to the spelling of the column that it means in its scope. A
//! name that means no column is left for DataFusion to report.

mod expressions;
mod from;
mod scope;
mod unions;
mod using;

use datafusion::sql::parser::{CopyToSource, Statement as Parsed};
use datafusion::sql::sqlparser::ast::{
    AssignmentTarget, ExcludeSelectItem, Expr, FromTable, Ident, ObjectName, ObjectNamePart,
    OrderBy, Query, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    SetQuantifier, Statement, TableObject, WildcardAdditionalOptions,
};
use pelton_base::planning::stop_if_cancelled;
use pelton_base::{Error, Result};

use self::expressions::Outputs;
use self::from::aliased;
use self::scope::{Column, Relation, pick, respell};
pub(super) use self::scope::{normalized, quoted};
use super::catalog::Catalog;

pub(super) fn resolve(statement: &mut Parsed, catalog: &Catalog) -> Result<()> {
    let mut resolver = Resolver { catalog, common_tables: Vec::new(), scopes: vec![Vec::new()] };
    match statement {
        Parsed::Statement(statement) => resolver.statement(statement),
        Parsed::Explain(explain) => resolve(&mut explain.statement, catalog),
        Parsed::CopyTo(copy) => {
            let columns = match &mut copy.source {
                CopyToSource::Query(query) => resolver.query(query)?,
                CopyToSource::Relation(name) => resolver.table(name).columns,
            };
            for key in &mut copy.partitioned_by {
                if let Some(column) = pick(&columns, &Ident::new(key.trim_matches('"')))? {
                    key.clone_from(&column.name);
                }
            }
            Ok(())
        }
        Parsed::CreateExternalTable(_) | Parsed::Reset(_) => Ok(()),
    }
}

struct Resolver<'a> {
    catalog: &'a Catalog<'a>,
    /// The tables of the `WITH` clauses in sight, innermost last.
    common_tables: Vec<Relation>,
    /// The relations of the `FROM` clauses in sight, innermost last.
    scopes: Vec<Vec<Relation>>,
}

fn plain_name(name: &mut ObjectName) -> Option<&mut Ident> {
    match name.0.last_mut()? {
        ObjectNamePart::Identifier(name) => Some(name),
        ObjectNamePart::Function(_) => None,
    }
}

fn respell_all<'a>(
    names: impl IntoIterator<Item = &'a mut Ident>,
    columns: &[Column],
) -> Result<()> {
    for name in names {
        if let Some(column) = pick(columns, name)? {
            respell(name, column);
        }
    }
    Ok(())
}

impl Resolver<'_> {
    fn scope(&mut self) -> &mut Vec<Relation> {
        self.scopes.last_mut().expect("a statement and each SELECT open a scope")
    }

    fn columns_in_scope(&mut self, table: Option<String>) -> Vec<Column> {
        let relations =
            self.scope().iter().filter(|relation| table.is_none() || relation.name == table);
        let columns = relations.flat_map(|relation| &relation.columns);
        let columns = columns.filter(|column| table.is_some() || !column.hidden);
        columns.map(|column| Column { hidden: false, ..column.clone() }).collect()
    }

    fn statement(&mut self, statement: &mut Statement) -> Result<()> {
        match statement {
            Statement::Query(query) => return self.query(query).map(drop),
            Statement::Prepare { statement, .. } | Statement::Explain { statement, .. } => {
                return self.statement(statement);
            }
            Statement::Insert(insert) => {
                if let TableObject::TableName(name) = &insert.table {
                    let names = insert.columns.iter_mut().filter_map(plain_name);
                    respell_all(names, &self.table(name).columns)?;
                }
            }
            Statement::Update(update) => {
                self.tables(std::slice::from_mut(&mut update.table))?;
                let names = update.assignments.iter_mut().filter_map(|set| match &mut set.target {
                    AssignmentTarget::ColumnName(name) => plain_name(name),
                    AssignmentTarget::Tuple(_) => None,
                });
                respell_all(names, &self.columns_in_scope(None))?;
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) =
                    &mut delete.from;
                self.tables(tables)?;
            }
            _ => {}
        }
        self.expressions(statement, Outputs::Hidden)
    }

    /// Gives the query's columns.
    fn query(&mut self, query: &mut Query) -> Result<Vec<Column>> {
        let outer_tables = self.common_tables.len();
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if recursive && let SetExpr::SetOperation { left, .. } = table.query.body.as_mut() {
                let columns = self.body(left, &mut None)?;
                self.common_tables.push(aliased(Relation::unnamed(columns), Some(&table.alias)));
            }
            let columns = self.query(&mut table.query)?;
            self.common_tables.push(aliased(Relation::unnamed(columns), Some(&table.alias)));
        }
        let columns = self.body(&mut query.body, &mut query.order_by)?;
        self.expressions(&mut query.pipe_operators, Outputs::Behind(&columns))?;
        self.common_tables.truncate(outer_tables);
        Ok(columns)
    }

    fn body(&mut self, body: &mut SetExpr, order: &mut Option<OrderBy>) -> Result<Vec<Column>> {
        stop_if_cancelled();
        let columns = match body {
            SetExpr::Select(select) => return self.select(select, order),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                use SetQuantifier::{AllByName, ByName, DistinctByName};
                let (mut columns, more) =
                    (self.body(left, &mut None)?, self.body(right, &mut None)?);
                if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    let more = unions::match_names(&columns, more, right, self.catalog.state)?;
                    columns.extend(more);
                }
                columns
            }
            SetExpr::Values(values) => {
                self.expressions(values, Outputs::Hidden)?;
                let numbers = 1..=values.rows.first().map_or(0, |row| row.len());
                numbers.map(|n| Column::named(&Ident::new(format!("column{n}")))).collect()
            }
            other => {
                self.expressions(other, Outputs::Hidden)?;
                Vec::new()
            }
        };
        self.expressions(order, Outputs::InFront(&columns))?;
        Ok(columns)
    }

    fn select(&mut self, select: &mut Select, order: &mut Option<OrderBy>) -> Result<Vec<Column>> {
        self.scopes.push(Vec::new());
        self.tables(&mut select.from)?;
        // DataFusion would give no columns.
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        let mut columns = Vec::new();
        for item in &mut select.projection {
            columns.extend(self.item(item)?);
        }
        self.expressions(&mut select.selection, Outputs::Hidden)?;
        self.expressions(&mut select.projection, Outputs::Hidden)?;
        self.expressions(&mut select.named_window, Outputs::Hidden)?;
        self.expand_wildcards(&mut select.projection);
        self.expressions(&mut select.group_by, Outputs::Behind(&columns))?;
        self.expressions(&mut select.distribute_by, Outputs::Behind(&columns))?;
        self.expressions(&mut select.having, Outputs::InFront(&columns))?;
        self.expressions(&mut select.qualify, Outputs::InFront(&columns))?;
        // By now these keys have been computed, under their own name.
        columns.iter_mut().filter(|key| key.sources.len() > 1).for_each(|key| key.sources.clear());
        self.expressions(&mut select.distinct, Outputs::InFront(&columns))?;
        self.expressions(order, Outputs::InFront(&columns))?;
        self.scopes.pop();
        columns.iter_mut().for_each(|column| column.sources.clear());
        Ok(columns)
    }

    fn expand_wildcards(&mut self, items: &mut Vec<SelectItem>) {
        let scope = self.scope();
        if scope.iter().flat_map(Relation::visible).any(|column| !column.sources.is_empty()) {
            let expand = |item| match item {
                SelectItem::Wildcard(options) => using::expand(scope, options),
                other => vec![other],
            };
            *items = std::mem::take(items).into_iter().flat_map(expand).collect();
        }
    }

    /// The columns that an item of a `SELECT` list gives.
    fn item(&mut self, item: &mut SelectItem) -> Result<Vec<Column>> {
        Ok(match item {
            SelectItem::UnnamedExpr(expr) => {
                let Some(column) = self.source_of(expr)? else { return Ok(Vec::new()) };
                if !column.sources.is_empty() {
                    *item = using::item_of(&column);
                }
                vec![Column { hidden: false, ..column }]
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                let data_type = self.source_of(expr)?.and_then(|column| column.data_type);
                vec![Column { data_type, ..Column::named(alias) }]
            }
            SelectItem::ExprWithAliases { aliases, .. } => {
                aliases.iter().map(Column::named).collect()
            }
            SelectItem::Wildcard(options) => wildcard(self.columns_in_scope(None), options)?,
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => {
                let table = plain_name(name).map(|name| normalized(name));
                wildcard(self.columns_in_scope(table), options)?
            }
            SelectItem::QualifiedWildcard(..) => Vec::new(),
        })
    }

    /// The column that an expression is, if it is no more than one.
    fn source_of(&self, expr: &mut Expr) -> Result<Option<Column>> {
        match expr {
            Expr::Identifier(name) => self.path(&mut [name]),
            Expr::CompoundIdentifier(names) => self.path(&mut Vec::from_iter(names)),
            Expr::Nested(inner) => self.source_of(inner),
            _ => Ok(None),
        }
    }
}

fn wildcard(
    mut columns: Vec<Column>,
    options: &mut WildcardAdditionalOptions,
) -> Result<Vec<Column>> {
    let replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
    respell_all(replaced.map(|item| &mut item.column_name), &columns)?;
    // DataFusion would ignore it.
    let mut replaced = options.opt_replace.iter().flat_map(|replace| &replace.items);
    let is_known = |name: &Ident| columns.iter().any(|column| column.name == name.value);
    if let Some(item) = replaced.find(|item| !columns.is_empty() && !is_known(&item.column_name)) {
        let name = &item.column_name;
        return Err(Error::sql(format!("there is no column {name}{} to replace", name.span.start)));
    }
    let mut left_out = left_out(options);
    respell_all(left_out.iter_mut().map(|name| &mut **name), &columns)?;
    columns.retain(|column| left_out.iter().all(|name| name.value != column.name));
    Ok(columns)
}

/// The names after `EXCLUDE` and `EXCEPT`.
fn left_out(options: &mut WildcardAdditionalOptions) -> Vec<&mut Ident> {
    let mut left_out: Vec<&mut Ident> = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => plain_name(name).into_iter().collect(),
        Some(ExcludeSelectItem::Multiple(names)) => {
            names.iter_mut().filter_map(plain_name).collect()
        }
        None => Vec::new(),
    };
    if let Some(except) = &mut options.opt_except {
        left_out.push(&mut except.first_element);
        left_out.extend(&mut except.additional_elements);
    }
    left_out
}

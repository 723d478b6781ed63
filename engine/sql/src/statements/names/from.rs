//! Brings the relations of a `FROM` clause into sight.

use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    Ident, Join, JoinOperator, ObjectName, SetExpr, TableAlias, TableFactor, TableWithJoins,
};
use pelton_base::Result;

use super::Resolver;
use super::expressions::Outputs;
use super::scope::{Column, Relation, normalized, quoted};
use super::using::{joins_by_name, merge_keys};
use crate::statements::parse_fragment;

impl Resolver<'_> {
    /// Adds to the innermost scope.
    pub(super) fn tables(&mut self, from: &mut [TableWithJoins]) -> Result<()> {
        if from.iter_mut().any(joins_by_name) {
            let mut count = 0;
            from.iter_mut().try_for_each(|tables| self.name_all(tables, &mut count))?;
        }
        from.iter_mut().try_for_each(|tables| self.joined_tables(tables))
    }

    /// Makes sure that every relation has a name, by which shared keys can refer to its columns.
    fn name_all(&self, tables: &mut TableWithJoins, count: &mut usize) -> Result<()> {
        let joined = tables.joins.iter_mut().map(|join| &mut join.relation);
        for factor in [&mut tables.relation].into_iter().chain(joined) {
            match factor {
                TableFactor::NestedJoin { table_with_joins, alias: None } => {
                    self.name_all(table_with_joins, count)?;
                }
                TableFactor::NestedJoin { table_with_joins, alias } => {
                    let state = self.catalog.state;
                    let mut subquery = parse_fragment("SELECT *", state, |sql| sql.parse_query())?;
                    if let SetExpr::Select(select) = subquery.body.as_mut() {
                        select.from.push(table_with_joins.as_ref().clone());
                    }
                    let alias = alias.take();
                    *factor =
                        TableFactor::Derived { lateral: false, subquery, alias, sample: None };
                }
                TableFactor::Table { alias, args: Some(_), .. }
                | TableFactor::Derived { alias, .. }
                | TableFactor::Function { alias, .. }
                | TableFactor::UNNEST { alias, .. } => {
                    *count += 1;
                    let (name, columns) = (Ident::new(format!("unnamed_{count}")), Vec::new());
                    alias.get_or_insert(TableAlias { explicit: true, name, columns, at: None });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn joined_tables(&mut self, tables: &mut TableWithJoins) -> Result<()> {
        let start = self.scope().len();
        self.factor(&mut tables.relation)?;
        tables.joins.iter_mut().try_for_each(|join| self.join(join, start))
    }

    pub(super) fn table(&self, name: &ObjectName) -> Relation {
        let Ok(name) = object_name_to_table_reference(name.clone(), true) else {
            return Relation::default();
        };
        let plain = Some(name.table().to_owned());
        let common = self.common_tables.iter().rev().find(|table| table.name == plain);
        common.filter(|_| name.schema().is_none()).cloned().unwrap_or_else(|| {
            let qualifiers =
                [name.catalog(), name.schema()].into_iter().flatten().map(quoted).collect();
            let columns =
                self.catalog.schema_of(name).map(|schema| Column::all_of(schema.fields()));
            Relation { name: plain, qualifiers, columns: columns.unwrap_or_default() }
        })
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        let relation = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                aliased(self.table(name), alias.as_ref())
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                let siblings = if *lateral { None } else { self.scopes.pop() };
                let columns = self.query(subquery)?;
                self.scopes.extend(siblings);
                aliased(Relation::unnamed(columns), alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let start = self.scope().len();
                self.joined_tables(table_with_joins)?;
                let Some(alias) = alias else { return Ok(()) };
                let columns = self.scope().drain(start..).flat_map(|relation| relation.columns);
                aliased(Relation::unnamed(columns.collect()), Some(alias))
            }
            TableFactor::Table { alias, .. } | TableFactor::Function { alias, .. } => {
                // The one column of every table function.
                let columns = vec![Column::named(&Ident::new("value"))];
                let relation = aliased(Relation::unnamed(columns), alias.as_ref());
                self.expressions(factor, Outputs::Hidden)?;
                relation
            }
            TableFactor::UNNEST { alias, .. } => {
                let relation = aliased(Relation::default(), alias.as_ref());
                self.expressions(factor, Outputs::Hidden)?;
                relation
            }
            _ => Relation::default(),
        };
        self.scope().push(relation);
        Ok(())
    }

    /// The left side is the scope's relations from `start`.
    fn join(&mut self, join: &mut Join, start: usize) -> Result<()> {
        use JoinOperator as Kind;
        match &join.join_operator {
            Kind::Semi(on) => join.join_operator = Kind::LeftSemi(on.clone()),
            Kind::Anti(on) => join.join_operator = Kind::LeftAnti(on.clone()),
            _ => {}
        }
        let middle = self.scope().len();
        self.factor(&mut join.relation)?;
        self.expressions(&mut join.join_operator, Outputs::Hidden)?;
        let (left, right) = self.scope()[start..].split_at_mut(middle - start);
        let columns = merge_keys(&mut join.join_operator, left, right)?;
        match join.join_operator {
            Kind::LeftSemi(_) | Kind::LeftAnti(_) => self.scope().truncate(middle),
            Kind::RightSemi(_) | Kind::RightAnti(_) => drop(self.scope().drain(start..middle)),
            _ if !columns.is_empty() => self.scope().insert(start, Relation::unnamed(columns)),
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn aliased(mut relation: Relation, alias: Option<&TableAlias>) -> Relation {
    if let Some(alias) = alias {
        relation.name = Some(normalized(&alias.name));
        relation.qualifiers.clear();
        if !alias.columns.is_empty() {
            relation.columns =
                alias.columns.iter().map(|column| Column::named(&column.name)).collect();
        }
    }
    relation
}

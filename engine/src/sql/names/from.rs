//! Brings the relations of a `FROM` clause into sight.

use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    Ident, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins,
};

use super::expressions::Outputs;
use super::scope::{Column, Relation, normalized, pick, pick_among, respell};
use super::{Resolver, plain_name};
use crate::{Error, Result};

impl Resolver<'_> {
    /// Adds to the innermost scope.
    pub(super) fn joined_tables(&mut self, tables: &mut TableWithJoins) -> Result<()> {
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
            let columns =
                self.catalog.schema_of(name).map(|schema| Column::all_of(schema.fields()));
            Relation { name: plain, columns: columns.unwrap_or_default() }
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
                aliased(Relation { name: None, columns }, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let start = self.scope().len();
                self.joined_tables(table_with_joins)?;
                let Some(alias) = alias else { return Ok(()) };
                let columns = self.scope().drain(start..).flat_map(|relation| relation.columns);
                aliased(Relation { name: None, columns: columns.collect() }, Some(alias))
            }
            TableFactor::Table { alias, .. }
            | TableFactor::Function { alias, .. }
            | TableFactor::UNNEST { alias, .. } => {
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
        let middle = self.scope().len();
        self.factor(&mut join.relation)?;
        self.expressions(&mut join.join_operator, Outputs::Hidden)?;
        let (Kind::Join(constraint)
        | Kind::Inner(constraint)
        | Kind::Left(constraint)
        | Kind::LeftOuter(constraint)
        | Kind::Right(constraint)
        | Kind::RightOuter(constraint)
        | Kind::FullOuter(constraint)
        | Kind::LeftSemi(constraint)
        | Kind::RightSemi(constraint)
        | Kind::LeftAnti(constraint)
        | Kind::RightAnti(constraint)) = &mut join.join_operator
        else {
            return Ok(());
        };
        let (left, right) = self.scope()[start..].split_at_mut(middle - start);
        let mut keys = Vec::new();
        match constraint {
            JoinConstraint::Using(names) => {
                for name in names.iter_mut().filter_map(plain_name) {
                    let written = name.clone();
                    if let Some(column) = pick_among(left, name)? {
                        respell(name, column);
                        keys.push((written, column.name.clone()));
                    }
                }
            }
            JoinConstraint::Natural => {
                let columns = left.iter().flat_map(|relation| &relation.columns);
                keys.extend(columns.map(|column| (Ident::new(&column.name), column.name.clone())));
            }
            _ => {}
        }
        let is_table = matches!(&join.relation, TableFactor::Table { args: None, .. });
        for relation in right {
            if share_spelling(relation, &keys, is_table)? {
                rename_columns(&mut join.relation, relation);
            }
        }
        match join.join_operator {
            Kind::LeftSemi(_) | Kind::LeftAnti(_) => self.scope().truncate(middle),
            Kind::RightSemi(_) | Kind::RightAnti(_) => drop(self.scope().drain(start..middle)),
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn aliased(mut relation: Relation, alias: Option<&TableAlias>) -> Relation {
    if let Some(alias) = alias {
        relation.name = Some(normalized(&alias.name));
        if !alias.columns.is_empty() {
            relation.columns =
                alias.columns.iter().map(|column| Column::named(&column.name)).collect();
        }
    }
    relation
}

/// DataFusion joins by name only where both sides spell it alike, so the right side takes the left
/// side's spellings. Says whether any changed.
fn share_spelling(right: &mut Relation, keys: &[(Ident, String)], is_table: bool) -> Result<bool> {
    let mut changed = false;
    for (name, spelling) in keys {
        let Some(own) = pick(&right.columns, name)?.map(|column| column.name.clone()) else {
            continue;
        };
        if own == *spelling {
            continue;
        } else if !is_table {
            return Err(Error::sql(format!(
                "the sides of the join spell a key \"{spelling}\" and \"{own}\". Join them with ON"
            )));
        }
        for column in right.columns.iter_mut().filter(|column| column.name == own) {
            column.name.clone_from(spelling);
        }
        changed = true;
    }
    Ok(changed)
}

fn rename_columns(factor: &mut TableFactor, relation: &Relation) {
    let quoted = |name: &str| Ident::with_quote('"', name);
    let column =
        |column: &Column| TableAliasColumnDef { name: quoted(&column.name), data_type: None };
    if let (TableFactor::Table { alias, .. }, Some(name)) = (factor, &relation.name) {
        let columns = relation.columns.iter().map(column).collect();
        *alias = Some(TableAlias { explicit: true, name: quoted(name), columns, at: None });
    }
}

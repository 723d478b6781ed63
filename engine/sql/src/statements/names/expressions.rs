//! Matches the names inside expressions.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Query, VisitMut, VisitorMut};
use pelton_base::{Error, Result};

use super::Resolver;
use super::scope::{Column, descend, normalized, pick, pick_among, quoted, respell};
use super::using::value_of;
use crate::marks::{flow, outcome};
use crate::walk::walk;

/// How a clause sees the columns that its `SELECT` gives.
#[derive(Clone, Copy)]
pub(super) enum Outputs<'a> {
    Hidden,
    /// Behind the columns of `FROM`, as in `GROUP BY`.
    Behind(&'a [Column]),
    /// In front of them, except inside an aggregate, as in `ORDER BY`.
    InFront(&'a [Column]),
}

impl Resolver<'_> {
    /// Matches the names of all the expressions in a part of a statement.
    pub(super) fn expressions(&mut self, part: &mut impl VisitMut, outputs: Outputs) -> Result<()> {
        outcome(walk(
            part,
            &mut Names {
                resolver: self,
                outputs,
                subqueries: 0,
                aggregates: 0,
                parameters: Vec::new(),
                members: HashSet::new(),
            },
        ))
    }

    /// Matches `column`, `table.column`, `column.field` and longer paths. Gives what they end at.
    pub(super) fn path(&self, path: &mut [&mut Ident]) -> Result<Option<Column>> {
        const MOST_QUALIFIERS: usize = 3;
        for relations in self.scopes.iter().rev() {
            for start in (0..path.len().min(MOST_QUALIFIERS + 1)).rev() {
                let found = match start.checked_sub(1).map(|last| normalized(path[last])) {
                    None => pick_among(relations, path[0])?,
                    table => match relations.iter().find(|relation| relation.name == table) {
                        Some(relation) => pick(&relation.columns, path[start])?,
                        None => None,
                    },
                };
                let Some(column) = found else { continue };
                respell(path[start], column);
                return path[start + 1..]
                    .iter_mut()
                    .try_fold(Some(column.clone()), |parent, name| {
                        parent.map_or(Ok(None), |parent| descend(&parent, name))
                    });
            }
        }
        Ok(None)
    }
}

struct Names<'a, 'b> {
    resolver: &'a mut Resolver<'b>,
    outputs: Outputs<'a>,
    /// How many of each the walk is inside. A subquery is matched whole, on entering it.
    subqueries: usize,
    aggregates: usize,
    /// The parameters of the lambdas that the walk is inside.
    parameters: Vec<String>,
    /// The names that are part of a path that has been matched.
    members: HashSet<*const Expr>,
}

impl Names<'_, '_> {
    fn is_aggregate(&self, expr: &Expr) -> bool {
        let aggregates = self.resolver.catalog.state.aggregate_functions();
        matches!(expr, Expr::Function(call) if aggregates.contains_key(&call.name.to_string().to_lowercase()))
    }

    fn path(&self, path: &mut [&mut Ident]) -> Result<Option<Column>> {
        if path.is_empty() || self.parameters.contains(&normalized(path[0])) {
            return Ok(None);
        }
        let (outputs, in_front) = match self.outputs {
            Outputs::Behind(outputs) if path.len() == 1 => (outputs, false),
            Outputs::InFront(outputs) if path.len() == 1 => (outputs, self.aggregates == 0),
            _ => return self.resolver.path(path),
        };
        let output = pick(outputs, path[0])?;
        let inputs = self.resolver.scopes.last().map_or(&[][..], Vec::as_slice);
        match output {
            Some(output) if in_front || pick_among(inputs, path[0])?.is_none() => {
                respell(path[0], output);
                Ok(Some(output.clone()))
            }
            _ => self.resolver.path(path),
        }
    }

    /// The full name of an aggregate's input that an output hides, as in `sum(x) AS x ORDER BY sum(x)`.
    fn behind_output(&self, column: &Column) -> Option<Vec<Ident>> {
        let Outputs::InFront(outputs) = self.outputs else { return None };
        let is_namesake = |other: &Column| other.name == column.name;
        if self.aggregates == 0 || !outputs.iter().any(is_namesake) {
            return None;
        }
        let relations = self.resolver.scopes.last()?.iter();
        let mut owners = relations.filter(|relation| relation.visible().any(is_namesake));
        let mut name = owners.next().filter(|_| owners.next().is_none())?.full_name()?;
        name.push(quoted(&column.name));
        Some(name)
    }

    fn access(&mut self, root: &mut Expr, chain: &mut [AccessExpr]) -> Result<()> {
        let members = chain.iter_mut().filter_map(|access| match access {
            AccessExpr::Dot(member) => Some(member),
            AccessExpr::Subscript(_) => None,
        });
        let is_path = matches!(root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        let mut path = Vec::new();
        for part in [root].into_iter().chain(members) {
            let address = std::ptr::from_ref::<Expr>(part);
            match part {
                Expr::Identifier(name) => path.push(name),
                Expr::CompoundIdentifier(names) => path.extend(names),
                _ => continue,
            }
            self.members.insert(address);
        }
        if is_path { self.path(&mut path).map(drop) } else { Ok(()) }
    }
}

impl VisitorMut for Names<'_, '_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.subqueries += 1;
        flow(if self.subqueries == 1 { self.resolver.query(query).map(drop) } else { Ok(()) })
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.subqueries > 0 || self.members.contains(&std::ptr::from_ref(expr)) {
            return ControlFlow::Continue(());
        }
        self.aggregates += usize::from(self.is_aggregate(expr));
        flow(match expr {
            Expr::Identifier(name) => self.path(&mut [name]).map(|column| {
                if let Some(key) = column.as_ref().filter(|column| !column.sources.is_empty()) {
                    *expr = value_of(key);
                } else if let Some(full) = column.and_then(|column| self.behind_output(&column)) {
                    *expr = Expr::CompoundIdentifier(full);
                }
            }),
            Expr::CompoundIdentifier(names) => self.path(&mut Vec::from_iter(names)).map(drop),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Expr::Lambda(lambda) => {
                self.parameters
                    .extend(lambda.params.iter().map(|parameter| normalized(&parameter.name)));
                Ok(())
            }
            _ => Ok(()),
        })
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.subqueries == 0 {
            self.aggregates -= usize::from(self.is_aggregate(expr));
            if let Expr::Lambda(lambda) = expr {
                self.parameters.truncate(self.parameters.len() - lambda.params.len());
            }
        }
        ControlFlow::Continue(())
    }
}

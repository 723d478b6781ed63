//! Joins, among them those by name and the lateral ones.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, Result, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder, Operator};
use datafusion::sql::sqlparser::ast::{
    self, Ident, Join, JoinConstraint, JoinOperator, TableFactor, TableWithJoins, Value,
};

use super::Binder;
use super::build::{Replacements, columns, join, project};
use super::generators::is_generator;
use super::scope::{Named, Relation, Scope, Visibility};
use crate::corrections::unify;
use crate::statements::idents;

fn kind_of(operator: JoinOperator) -> Result<(JoinType, JoinConstraint)> {
    use JoinOperator as Written;
    Ok(match operator {
        Written::Join(on) | Written::Inner(on) | Written::CrossJoin(on) => (JoinType::Inner, on),
        Written::Left(on) | Written::LeftOuter(on) => (JoinType::Left, on),
        Written::Right(on) | Written::RightOuter(on) => (JoinType::Right, on),
        Written::FullOuter(on) => (JoinType::Full, on),
        Written::Semi(on) | Written::LeftSemi(on) => (JoinType::LeftSemi, on),
        Written::Anti(on) | Written::LeftAnti(on) => (JoinType::LeftAnti, on),
        Written::RightSemi(on) => (JoinType::RightSemi, on),
        Written::RightAnti(on) => (JoinType::RightAnti, on),
        _ => return plan_err!("APPLY, ASOF, ARRAY and STRAIGHT joins are not supported"),
    })
}

/// Whether it sees the tables before it.
fn is_lateral(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Derived { lateral, .. } => *lateral,
        TableFactor::Table { name, args: Some(_), .. } => is_generator(&name.to_string()),
        other => matches!(other, TableFactor::Function { .. } | TableFactor::UNNEST { .. }),
    }
}

fn is_always_true(constraint: &JoinConstraint) -> bool {
    match constraint {
        JoinConstraint::On(ast::Expr::Value(own)) => own.value == Value::Boolean(true),
        other => *other == JoinConstraint::None,
    }
}

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: Vec<TableWithJoins>) -> Result<Relation> {
        let mut all: Option<Relation> = None;
        for TableWithJoins { relation, joins } in tables {
            let has_lateral = joins.iter().any(|own| is_lateral(&own.relation));
            // A row that such a join keeps alone must still meet every earlier row.
            let keeps_right = |own: &Join| {
                use JoinType::{Full, Right, RightAnti, RightSemi};
                let kind = kind_of(own.join_operator.clone());
                matches!(kind, Ok((Right | Full | RightSemi | RightAnti, _)))
            };
            let sees_earlier =
                is_lateral(&relation) || (has_lateral && !joins.iter().any(keeps_right));
            // In Spark, a comma binds as tightly as `JOIN`.
            let mut rows = match all.take_if(|_| self.is_spark || sees_earlier) {
                Some(earlier) => {
                    self.join(earlier, relation, JoinType::Inner, JoinConstraint::None)?
                }
                None => self.factor(relation)?,
            };
            rows = joins.into_iter().try_fold(rows, |left, own| self.written_join(left, own))?;
            all = Some(match all {
                Some(earlier) => {
                    self.pair(earlier, rows, JoinType::Inner, JoinConstraint::None, None)?
                }
                None => rows,
            });
        }
        all.map_or_else(|| LogicalPlanBuilder::empty(true).build().map(Relation::of), Ok)
    }

    pub(super) fn written_join(&mut self, left: Relation, join: Join) -> Result<Relation> {
        let (kind, constraint) = kind_of(join.join_operator)?;
        self.join(left, join.relation, kind, constraint)
    }

    fn join(
        &mut self,
        left: Relation,
        right: TableFactor,
        kind: JoinType,
        constraint: JoinConstraint,
    ) -> Result<Relation> {
        if !is_lateral(&right) {
            let right = self.factor(right)?;
            return self.pair(left, right, kind, constraint, None);
        }
        let (scope, is_outer) = (left.scope(), kind == JoinType::Left);
        if (is_outer || kind == JoinType::Inner)
            && is_always_true(&constraint)
            && let Some((generated, alias)) = self.generator_table(&right, is_outer, &scope)?
        {
            return self.generated(left, generated, alias.as_ref());
        }
        let (right, frame) = self.within(scope, |binder| binder.factor(right))?;
        self.pair(left, right, kind, constraint, Some(frame))
    }

    /// Renames the columns of a plan that could not stand beside those of another.
    fn apart(&self, mut rows: Relation, other: &DFSchema) -> Result<Relation> {
        let taken = HashSet::<_>::from_iter(other.columns());
        let names = HashSet::<_>::from_iter(other.fields().iter().map(|own| own.name()));
        let clashes = |own: &Column| match own.relation {
            Some(_) => taken.contains(own) || taken.contains(&Column::from_name(&own.name)),
            None => names.contains(&own.name),
        };
        let old = rows.plan.schema().columns();
        if old.iter().any(clashes) {
            let rename = |own: &Column| match clashes(own) {
                true => self.fresh.column(own.clone().into()).0,
                false => own.clone().into(),
            };
            rows.plan = project(rows.plan, old.iter().map(rename))?;
            let renamed =
                Replacements::from_iter(old.into_iter().map(Expr::from).zip(columns(&rows.plan)));
            renamed.change(rows.columns.iter_mut().map(|column| &mut column.value))?;
        }
        Ok(rows)
    }

    /// `frame` is that of a lateral right side.
    fn pair(
        &mut self,
        mut left: Relation,
        right: Relation,
        kind: JoinType,
        constraint: JoinConstraint,
        frame: Option<super::subqueries::Frame>,
    ) -> Result<Relation> {
        let mut right = self.apart(right, left.plan.schema())?;
        let schema = Arc::new(left.plan.schema().join(right.plan.schema())?);
        let (mut keys, mut terms) = (Vec::new(), Vec::new());
        let shared = match constraint {
            JoinConstraint::On(condition) => {
                let scope =
                    Scope::of(Arc::clone(&schema), [&left.columns[..], &right.columns].concat());
                terms.push(self.row_expression(condition, &scope, "ON")?);
                Vec::new()
            }
            JoinConstraint::Using(names) => match names.iter().all(|name| name.0.len() == 1) {
                true => names.iter().flat_map(idents).collect(),
                false => return plan_err!("USING takes the names of columns, without a table's"),
            },
            JoinConstraint::Natural => {
                let names = left.shown().map(|column| Ident::new(&column.name));
                names
                    .filter(|name| right.shown().any(|own| self.spelling.matches(name, &own.name)))
                    .collect()
            }
            JoinConstraint::None => Vec::new(),
        };
        for name in &shared {
            let own = self.take_key(&mut left, name, "left")?;
            let mut values = [own.value, self.take_key(&mut right, name, "right")?.value];
            terms.push(self.compared(values[0].clone(), Operator::Eq, values[1].clone(), &schema));
            keys.push(Named::new(
                own.name,
                match kind {
                    JoinType::Full => {
                        unify(values.iter_mut().collect(), &schema);
                        coalesce(values.into())
                    }
                    JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
                        values[1].clone()
                    }
                    _ => values[0].clone(),
                },
            ));
        }
        let columns = match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => self.side_of(left.columns, keys),
            JoinType::RightSemi | JoinType::RightAnti => self.side_of(right.columns, keys),
            _ => [keys, left.columns, right.columns].concat(),
        };
        let plan = match frame.filter(|frame| frame.is_used()) {
            None if !terms.iter().any(super::subqueries::has_subquery) => {
                join(left.plan, kind, right.plan, terms)?
            }
            frame => self.dependent_join(left.plan, kind, right.plan, terms, frame)?,
        };
        Ok(Relation { plan, columns })
    }

    /// The columns of a join that keeps one side. Spark puts its keys first.
    fn side_of(&self, mut columns: Vec<Named>, keys: Vec<Named>) -> Vec<Named> {
        if self.is_spark {
            return [keys, columns].concat();
        }
        let own =
            columns.iter_mut().filter(|column| keys.iter().any(|key| key.value == column.value));
        own.for_each(|column| column.visibility = Visibility::Shown);
        columns.into_iter().filter(|column| column.is_shown() || !column.table.is_empty()).collect()
    }

    /// One side's key. From now on it needs its table's name.
    fn take_key(&self, side: &mut Relation, name: &Ident, which: &str) -> Result<Named> {
        let count = match self.spelling.position(&side.columns, &[], name) {
            Ok(Some(at)) => {
                let key = side.columns[at].clone();
                let is_key = |own: &&mut Named| own.is_shown() && own.value == key.value;
                side.columns
                    .iter_mut()
                    .filter(is_key)
                    .for_each(|own| own.visibility = Visibility::Qualified);
                return Ok(key);
            }
            Ok(None) => "no",
            Err(_) => "more than one",
        };
        plan_err!(
            "cannot join on {name}{}: the {which} side has {count} such column",
            name.span.start
        )
    }
}

//! Joins whose right side, or whose condition's subquery, depends on the rows of the left side.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};

use super::attach::{Outer, all_true, only_if};
use super::parameters::{Frame, Parameters};
use super::unnest::{Unnested, Unnesting};
use super::{has_subquery, pending};
use crate::statements::query::Binder;
use crate::statements::query::build::{
    Replacements, columns, innermost, join, named_like, project,
};
use crate::statements::query::scope::Scope;

impl Binder<'_> {
    /// The result has the columns of both sides by their names. `frame` is that of a lateral right side.
    pub(in crate::statements::query) fn dependent_join(
        &mut self,
        left: LogicalPlan,
        kind: JoinType,
        right: LogicalPlan,
        mut terms: Vec<Expr>,
        frame: Option<Frame>,
    ) -> Result<LogicalPlan> {
        use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
        if let Some(frame) = frame {
            return match kind {
                Inner | Left | LeftSemi | LeftAnti => self.lateral(left, kind, right, terms, frame),
                _ => plan_err!("a lateral subquery cannot be the kept side of an outer join"),
            };
        }
        if kind == Inner {
            return self
                .filtered(join(left, Inner, right, [])?, conjunction(terms).unwrap_or_default());
        }
        let mut sides = [left, right].map(Outer::new);
        for side in &mut sides {
            let mut own = innermost(&terms, |part| pending(part).is_some());
            own.retain(|call| {
                call.column_refs().iter().all(|own| side.plan.schema().is_column_from_schema(own))
            });
            let mut values = own.clone();
            self.attach_all(side, &mut values)?;
            Replacements::from_iter(own.into_iter().zip(values)).change(&mut terms)?;
        }
        let [left, right] = sides.map(|side| side.plan);
        let (kept, kind, other) = match kind {
            _ if !terms.iter().any(has_subquery) => return join(left, kind, right, terms),
            Left | LeftSemi | LeftAnti => (left, kind, right),
            Right | RightSemi | RightAnti => (right, kind.swap(), left),
            _ => {
                return plan_err!(
                    "a subquery in the ON of a full join can name columns of only one side"
                );
            }
        };
        let frame =
            Frame::new(self.fresh.number(), Scope::of(Arc::clone(kept.schema()), Vec::new()));
        self.lateral(kept, kind, other, terms, frame)
    }

    fn lateral(
        &mut self,
        left: LogicalPlan,
        kind: JoinType,
        mut right: LogicalPlan,
        terms: Vec<Expr>,
        mut frame: Frame,
    ) -> Result<LogicalPlan> {
        let (kept, schema) = (columns(&left), Arc::clone(right.schema()));
        // The condition becomes the right side's last step.
        if let Some(condition) = conjunction(terms) {
            let condition = condition.transform_up(|part| match kept.contains(&part) {
                true => frame.parameter(part).map(Transformed::yes),
                false => Ok(Transformed::no(part)),
            });
            let own = columns(&right);
            right = project(self.filtered(right, condition?.data)?, own)?;
        }
        let (values, mut outer) = (frame.values_for(&right)?, Outer::new(left));
        let parameters = Parameters { frame: frame.id, values: &values };
        let values = match (Unnesting { parameters, fresh: &self.fresh, is_scalar: false })
            .apply(&mut outer, right)?
        {
            Unnested::Rows(rows) => outer.join(kind, rows.plan, rows.on).and(Ok(rows.values))?,
            Unnested::Row { values, conditions } => match kind {
                JoinType::Left => values
                    .into_iter()
                    .map(|own| only_if(&conditions, own))
                    .collect::<Result<_>>()?,
                JoinType::LeftAnti => outer.filter([!all_true(conditions)]).map(|()| values)?,
                _ => outer.filter(conditions).map(|()| values)?,
            },
        };
        let values =
            if matches!(kind, JoinType::Inner | JoinType::Left) { values } else { Vec::new() };
        project(outer.plan, kept.into_iter().chain(named_like(values, &schema)))
    }
}

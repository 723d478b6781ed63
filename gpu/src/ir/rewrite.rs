//! Copies of plans and expressions with some parts replaced. What was shared stays shared.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Expr, Operator, Plan};

type Replacements<'a> = &'a mut dyn FnMut(&Arc<Plan>) -> Option<Arc<Plan>>;

impl Expr {
    /// With what `replace` gives for each part that is no call.
    pub fn map_leaves(&self, replace: &mut dyn FnMut(&Self) -> Self) -> Self {
        self.map_once(replace, &mut HashMap::new())
    }

    fn map_once(
        &self,
        replace: &mut dyn FnMut(&Self) -> Self,
        done: &mut HashMap<*const Self, Arc<[Self]>>,
    ) -> Self {
        let Self::Call(function, old) = self else { return replace(self) };
        let new = done.get(&old.as_ptr()).cloned().unwrap_or_else(|| {
            let new = old.iter().map(|argument| argument.map_once(replace, done)).collect();
            Arc::clone(done.entry(old.as_ptr()).or_insert(new))
        });
        Self::Call(function.clone(), new)
    }
}

impl Plan {
    /// With each topmost operator for which `replace` gives another with the same columns, also in
    /// subqueries.
    pub fn replace(self: &Arc<Self>, replace: Replacements) -> Arc<Self> {
        self.replace_once(replace, &mut HashMap::new())
    }

    fn replace_once(
        self: &Arc<Self>,
        replace: Replacements,
        done: &mut HashMap<*const Self, Arc<Self>>,
    ) -> Arc<Self> {
        if let Some(new) = done.get(&Arc::as_ptr(self)).cloned().or_else(|| replace(self)) {
            return new;
        }
        let mut operator = self.operator.clone();
        let (inputs, exprs) = match &mut operator {
            Operator::Scan(_) => Default::default(),
            Operator::Filter(input, predicate) => (vec![input], std::slice::from_mut(predicate)),
            Operator::Project(input, exprs) => (vec![input], &mut exprs[..]),
            Operator::Join(join) => {
                (vec![&mut join.build, &mut join.probe], join.residual.as_mut_slice())
            }
            Operator::Aggregate(super::Aggregate { input, .. })
            | Operator::Sort(super::Sort { input, .. })
            | Operator::Window(super::Window { input, .. })
            | Operator::Limit(input, _) => (vec![input], Default::default()),
            Operator::Union(inputs) => (inputs.iter_mut().collect(), Default::default()),
        };
        for input in inputs {
            *input = input.replace_once(replace, done);
        }
        if self.subqueries().next().is_some() {
            let mut leaf = |leaf: &Expr| match leaf {
                Expr::Subquery(plan) => Expr::Subquery(plan.replace_once(replace, done)),
                other => other.clone(),
            };
            exprs.iter_mut().for_each(|expr| *expr = expr.map_leaves(&mut leaf));
        }
        let new = Arc::new(Self { operator, types: self.types.clone() });
        Arc::clone(done.entry(Arc::as_ptr(self)).or_insert(new))
    }
}

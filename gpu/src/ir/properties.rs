//! What can be told of a plan without running it.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Aggregate, Expr, Function, Literal, Operator, Plan, Reducer, Sort, Type};

impl Expr {
    /// This expression and those inside it. A call that is used several times comes once.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        std::iter::from_fn(move || {
            let expr = pending.pop()?;
            if let Self::Call(_, arguments) = expr
                && seen.insert(arguments.as_ptr())
            {
                pending.extend(&**arguments);
            }
            Some(expr)
        })
    }

    /// Whether it calls a function that makes or parses text. Those take passes of their own.
    pub fn is_computed_ahead(&self) -> bool {
        matches!(self, Self::Call(Function::Make(_) | Function::Parse(_), _))
    }

    fn is_float(&self) -> bool {
        use Function::{Parse, Ratio, ToFloat32, ToFloat64, User};
        match self {
            Self::Literal(Literal::Float32(_) | Literal::Float64(_)) => true,
            Self::Null(own) | Self::Parameter(_, own) => own.is_float(),
            Self::Call(Ratio | ToFloat32 | ToFloat64 | User(_), _) => true,
            Self::Call(Parse(parser), _) => parser.limits.is_none(),
            _ => false,
        }
    }
}

impl Type {
    fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }
}

impl Plan {
    /// The subqueries in this operator's expressions.
    pub fn subqueries(&self) -> impl Iterator<Item = &Arc<Self>> {
        let parts = self.exprs().iter().flat_map(Expr::parts);
        parts.filter_map(|part| if let Expr::Subquery(plan) = part { Some(plan) } else { None })
    }

    /// This operator and those below it or in its subqueries, each once.
    pub fn operators(&self) -> impl Iterator<Item = &Self> {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        std::iter::from_fn(move || {
            let plan = pending.pop()?;
            let below = plan.inputs().into_iter().chain(plan.subqueries());
            pending.extend(below.filter(|own| seen.insert(Arc::as_ptr(own))).map(|own| &**own));
            Some(plan)
        })
    }

    /// Whether it has a float of either size, or a user's function. Both are computed in doubles.
    pub fn needs_doubles(&self) -> bool {
        self.operators().any(|plan| {
            plan.types.iter().any(|own| own.is_float())
                || plan.exprs().iter().flat_map(Expr::parts).any(Expr::is_float)
        })
    }

    /// Whether every run gives the same rows in the same order.
    pub(crate) fn has_fixed_order(&self) -> bool {
        use Operator::{Aggregate, Join, Window};
        !self.operators().any(|plan| matches!(plan.operator, Join(_) | Aggregate(_) | Window(_)))
    }

    /// Whether every run gives the same rows, to the last bit.
    pub fn is_repeatable(&self) -> bool {
        self.operators().all(|plan| match &plan.operator {
            Operator::Aggregate(Aggregate { input, measures, .. }) => {
                let sums = measures.iter().filter(|measure| measure.reducer == Reducer::Sum);
                !sums.into_iter().any(|sum| input.types[sum.column].is_float())
            }
            Operator::Limit(input, _) | Operator::Sort(Sort { input, limit: Some(_), .. }) => {
                input.has_fixed_order()
            }
            Operator::Window(window) => {
                let results = &plan.types[window.input.types.len()..];
                !results.iter().any(|own| own.is_float())
                    && (!window.tells_peers_apart() || window.input.has_fixed_order())
            }
            _ => true,
        })
    }
}

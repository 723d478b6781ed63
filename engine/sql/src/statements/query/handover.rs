//! Hands finished expressions and plans to DataFusion, in the midst of what it plans.

use datafusion::common::{DFSchema, Result, internal_datafusion_err};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannedRelation, PlannerResult, RawBinaryExpr, RelationPlanner,
    RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, TableFactor, Value};
use parking_lot::Mutex;

use crate::marks::Mark;
use crate::members::member;
use crate::time;

const READY: Mark = Mark("ready");
const MEMBER: Mark = Mark("member");
const QUERY: &str = "#query";

#[derive(Debug, Default)]
pub(in crate::statements) struct Handover {
    values: Mutex<Vec<Expr>>,
    queries: Mutex<Vec<LogicalPlan>>,
}

impl Handover {
    /// The syntax that stands for a value.
    pub(super) fn value(&self, value: Expr) -> ast::Expr {
        let (mut all, mut mark) = (self.values.lock(), ast::Expr::value(Value::Null));
        READY.wrap(&mut mark, &all.len().to_string());
        all.push(value);
        mark
    }

    /// The syntax for a field of a value whose type is not known yet.
    pub(super) fn member(mut parent: ast::Expr, name: &str, is_exact: bool) -> ast::Expr {
        MEMBER.wrap(&mut parent, &format!("{}{name}", if is_exact { '=' } else { '~' }));
        parent
    }

    /// The name of the table that stands for a query.
    pub(super) fn query(&self, plan: LogicalPlan) -> ObjectName {
        let mut all = self.queries.lock();
        all.push(plan);
        vec![Ident::new(QUERY), Ident::new((all.len() - 1).to_string())].into()
    }
}

fn numbered<T: Clone>(all: &Mutex<Vec<T>>, number: &str) -> Result<T> {
    let found = number.parse().ok().and_then(|at: usize| all.lock().get(at).cloned());
    found.ok_or_else(|| internal_datafusion_err!("a part of the statement was not planned"))
}

impl ExprPlanner for Handover {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        Ok(PlannerResult::Planned(if let Some(number) = READY.read(&expr.op) {
            numbered(&self.values, number)?
        } else if let Some(name) = MEMBER.read(&expr.op) {
            member(expr.left, &name[1..], name.starts_with('='), schema)?.0
        } else {
            return Ok(PlannerResult::Original(expr));
        }))
    }
}

impl RelationPlanner for Handover {
    fn plan_relation(
        &self,
        table: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Table { name, alias, args: None, .. } = table else {
            return Ok(RelationPlanning::Original(table.into()));
        };
        let plan = match &Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()))[..] {
            [mark, number] if mark.value == QUERY => numbered(&self.queries, &number.value)?,
            // The table of an `UPDATE`.
            _ => {
                let name = context.object_name_to_table_reference(name)?;
                let tables = context.context_provider();
                let scan =
                    LogicalPlanBuilder::scan(name.clone(), tables.get_table_source(name)?, None);
                time::in_session_zone(scan?.build()?, tables.options())?
            }
        };
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}

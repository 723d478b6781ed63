//! What DataFusion's protobuf leaves out of an operator without a word.

use std::any::Any;
use std::collections::HashSet;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_err};
use datafusion::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use pelton_base::plans::{PhysicalPlan, windows_of};

pub(super) fn loss(node: &PhysicalPlan, plain: &PlainWindows) -> Option<&'static str> {
    let skip = node.downcast_ref().map(GlobalLimitExec::skip);
    if node.fetch().max(skip) > Some(u32::MAX as usize) {
        return Some("its limit is too large to be sent to a worker");
    }
    if node.is::<LazyMemoryExec>() && node.schema().fields().is_empty() {
        return Some("a series whose values are not read cannot be sent to a worker");
    }
    (!windows_of(node).iter().all(|call| plain.0.contains(call.name())))
        .then_some("a window with FILTER or IGNORE NULLS cannot be sent to a worker")
}

/// The names of a statement's window calls that have neither `FILTER` nor `IGNORE NULLS`.
///
/// Only the logical plan shows these clauses. The names reach the physical rules among the settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlainWindows(HashSet<String>);

impl PlainWindows {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let (mut plain, mut others) = (HashSet::new(), HashSet::new());
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::Window(step) = node {
                for call in &step.window_expr {
                    let names = if is_plain(call) { &mut plain } else { &mut others };
                    names.insert(call.schema_name().to_string());
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self(&plain - &others))
    }
}

fn is_plain(call: &Expr) -> bool {
    match call {
        Expr::Alias(alias) => is_plain(&alias.expr),
        Expr::WindowFunction(call) => {
            call.params.filter.is_none()
                && call.params.null_treatment != Some(NullTreatment::IgnoreNulls)
        }
        _ => false,
    }
}

impl ConfigExtension for PlainWindows {
    const PREFIX: &'static str = "plain windows";
}

impl ExtensionOptions for PlainWindows {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, _: &str) -> Result<()> {
        internal_err!("{key} is no setting")
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}

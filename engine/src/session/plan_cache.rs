//! Keeps the plans of queries that run wholly on the GPU, by their shapes.
//!
//! A plan is kept for one version of its files and of the session's settings and functions. It holds no
//! rows. What the GPU cannot finish is planned again with its literals.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use parking_lot::Mutex;
use pelton_base::plans::PhysicalPlan;
use pelton_io::{StoredTable, stored_tables};
use pelton_operators::Template;
use pelton_plan::optimizer::Shape;

use super::Job;

const KEPT_PLANS: usize = 256;

struct Key {
    hash: u64,
    plan: LogicalPlan,
    /// Plans compare equal when their tables have the same names.
    tables: Vec<StoredTable>,
    state: Weak<SessionState>,
}

impl Key {
    fn has_same_shape(&self, other: &Self) -> bool {
        self.hash == other.hash && self.state.ptr_eq(&other.state) && self.plan == other.plan
    }

    fn has_same_files(&self, other: &Self) -> bool {
        self.tables.iter().zip(&other.tables).all(|(own, other)| own.is_same_version(other))
    }
}

/// A shape that needs the CPU has no template.
type Kept = Option<Arc<Template>>;

#[derive(Default)]
pub(super) struct PlanCache {
    /// The latest to be used comes first.
    entries: Mutex<VecDeque<(Key, Kept)>>,
    hits: AtomicUsize,
}

impl PlanCache {
    pub fn hits(&self) -> usize {
        self.hits.load(Relaxed)
    }

    fn find(&self, key: &Key) -> Option<Kept> {
        let mut entries = self.entries.lock();
        let at = entries.iter().position(|(known, _)| known.has_same_shape(key))?;
        let (known, kept) = entries.remove(at)?;
        if !known.has_same_files(key) || kept.as_ref().is_some_and(|own| own.is_outdated()) {
            return None;
        }
        entries.push_front((known, kept.clone()));
        self.hits.fetch_add(kept.is_some().into(), Relaxed);
        Some(kept)
    }

    fn keep(&self, key: Key, kept: Kept) {
        let mut entries = self.entries.lock();
        entries.retain(|(known, _)| known.state.strong_count() > 0);
        entries.truncate(KEPT_PLANS - 1);
        entries.push_front((key, kept));
    }
}

impl Job {
    /// A plan for the GPU alone, if the query has one. Planning it with its literals names any error.
    pub(super) async fn plan_by_shape(&self, plan: &LogicalPlan) -> Option<PhysicalPlan> {
        use LogicalPlan::{Analyze, Dml, Explain};
        let (state, cache) = (&self.state, &self.session.0.plans);
        let is_query = !matches!(plan, Analyze(_) | Dml(_) | Explain(_));
        if !is_query
            || !Template::is_likely(state.config_options(), usize::MAX)
            || !Shape::is_wanted(state)
        {
            return None;
        }
        let tables = stored_tables(plan)
            .filter(|tables| !tables.is_empty() && tables.iter().all(StoredTable::is_settled))?;
        let rows = tables.iter().map(StoredTable::likely_rows).fold(0, usize::saturating_add);
        if !Template::is_likely(state.config_options(), rows) {
            return None;
        }
        let keeps_literals = tables.iter().any(StoredTable::selects_by_literals);
        let Shape { plan, values } = Shape::of(plan.clone(), state, keeps_literals).ok()??;
        let mut hasher = DefaultHasher::new();
        plan.hash(&mut hasher);
        let (tables, state) = (stored_tables(&plan)?, Weak::clone(&self.settings));
        let key = Key { hash: hasher.finish(), plan, tables, state };
        let template = match cache.find(&key) {
            Some(kept) => kept,
            None => {
                let template = self.template(key.plan.clone()).await.map(Arc::new);
                cache.keep(key, template.clone());
                template
            }
        };
        template?.bind(&values).ok()
    }

    async fn template(&self, shape: LogicalPlan) -> Option<Template> {
        let (optimized, planner) = (self.optimize(shape).ok()?, self.state.query_planner());
        Template::of(&planner.create_physical_plan(&optimized, &self.state).await.ok()?)
    }
}

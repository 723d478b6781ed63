//! Plans a statement so that, of the text files that it names by their paths, only what it reads is surveyed.
//!
//! A first plan, from a glance at the files, shows what that is. The final plan has the columns and types of that part.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement as Parsed;
use pelton_base::{Error, ErrorKind, Result, planning};
use pelton_io::{Extent, Needs, Shortcuts, Source};
use pelton_sql::statements::Sql;

use super::Job;
use super::commands::Planned;

/// Says how much of each path is opened for one statement.
pub(super) struct Narrowing {
    extent: Extents,
    /// Whether that has left anything out.
    pub has_narrowed: AtomicBool,
}

enum Extents {
    Same(Extent),
    Needed(Needs),
}

impl Narrowing {
    fn new(extent: Extents) -> Arc<Self> {
        Arc::new(Self { extent, has_narrowed: false.into() })
    }

    pub fn extent(&self, source: &Arc<Source>) -> Extent {
        match &self.extent {
            Extents::Same(extent) => extent.clone(),
            Extents::Needed(needs) => needs.extent(source),
        }
    }
}

impl Job {
    /// `sql` is what `text` reads as, or is made from that.
    pub(super) async fn plan_narrowly(&mut self, sql: &Sql, text: &str) -> Result<Planned> {
        let parsed = sql.clone().parse(&self.state)?;
        self.plan_parsed_narrowly(parsed, sql, text).await
    }

    pub(super) async fn plan_parsed_narrowly(
        &mut self,
        parsed: Parsed,
        sql: &Sql,
        text: &str,
    ) -> Result<Planned> {
        let glance = Narrowing::new(Extents::Same(Extent::glance(text)));
        let first = self.plan_with(parsed, Arc::clone(&glance)).await;
        if !glance.has_narrowed.load(Relaxed) {
            return first;
        }
        // A column that this part lacks, or has in another type, may be in the rest.
        if let Ok(needs) = first.and_then(|first| self.needs(&first.plan)) {
            match self
                .plan_with(sql.clone().parse(&self.state)?, Narrowing::new(Extents::Needed(needs)))
                .await
            {
                Ok(planned) if self.needs(&planned.plan).is_ok() => return Ok(planned),
                Err(error) if matches!(error.kind(), ErrorKind::Input | ErrorKind::Cancelled) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        self.plan_statement(sql.clone().parse(&self.state)?).await
    }

    async fn plan_with(&mut self, parsed: Parsed, narrowing: Arc<Narrowing>) -> Result<Planned> {
        self.state.config_mut().set_extension(narrowing);
        let planned = self.plan_statement(parsed).await;
        self.state.config_mut().set_extension(Narrowing::new(Extents::Same(Extent::WHOLE)));
        planned
    }

    fn needs(&self, plan: &LogicalPlan) -> Result<Needs> {
        use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
        let (rows, is_stored) = match plan {
            Explain(_) | Analyze(_) => return self.needs(plan.inputs()[0]),
            Copy(_) | Dml(_) | Ddl(DdlStatement::CreateMemoryTable(_)) => (plan.inputs()[0], true),
            Ddl(_) | DescribeTable(_) | Statement(_) => {
                return Err(Error::sql("it reads no rows yet"));
            }
            query => (query, false),
        };
        let analyzed = self.analyze(rows.clone())?.analyzed;
        let optimized = planning::run(&self.cancel, || self.optimize(analyzed))?;
        Needs::of(
            &optimized,
            Shortcuts { guesses_from_first_rows: !is_stored, skips_checks: false },
        )
    }
}

//! What the Python module and the server need of a session. None of it is kept from one release to the next.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use futures::FutureExt;
use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_base::jobs::{JobState, StageStatus};
use pelton_sql::statements::{BoundFrame, Frames, Label};
use pelton_sql::time;

use super::{DataFrame, Job, Session, scan};
use crate::functions::PythonFunction;

impl Session {
    /// A statement that reads these frames as `#0`, `#1` and so on. Its job is called `title`, or
    /// without one is named for its tables.
    #[doc(hidden)]
    pub async fn sql_over(
        &self,
        text: &str,
        frames: Vec<(DataFrame, Vec<Label>)>,
        title: Option<&str>,
    ) -> Result<DataFrame> {
        let bound = |(frame, labels): (DataFrame, _)| BoundFrame { rows: frame.view(), labels };
        let frames = Arc::new(Frames(frames.into_iter().map(bound).collect()));
        let (text, title) = (text.to_owned(), title.map(String::from));
        self.run(|mut job: Job| async move {
            title.iter().for_each(|title| job.set_title(title));
            job.state.config_mut().set_extension(frames);
            job.retrying(|job| job.attempt(&text).boxed()).await
        })
        .await
    }

    /// A frame of batches that have this schema. No value is copied.
    #[doc(hidden)]
    pub async fn read_batches(
        &self,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
    ) -> Result<DataFrame> {
        self.run(|job: Job| async move {
            let rows =
                scan("in memory", Arc::new(MemTable::try_new(schema, vec![batches]).plain()?))?;
            job.query(time::in_session_zone(rows, job.state.config_options()).plain()?)
        })
        .await
    }

    /// About how much of its oldest running job is done. Only jobs that start after the first call count.
    #[doc(hidden)]
    pub fn progress(&self) -> Option<f64> {
        let running =
            self.monitor().jobs().0.into_iter().filter(|job| job.state == JobState::Running);
        let stages = running.min_by_key(|job| job.started)?.stages;
        let share = |stage: &StageStatus| {
            stage.share_read.unwrap_or(stage.tasks_done() as f64 / stage.tasks.max(1) as f64)
        };
        Some(stages.iter().map(share).sum::<f64>() / stages.len().max(1) as f64)
    }
}

impl DataFrame {
    /// Whether another run over the same files could give other rows.
    #[doc(hidden)]
    pub fn may_vary(&self) -> Result<bool> {
        let varies = |expr: &Expr| {
            let Expr::ScalarFunction(call) = expr else { return Ok(false) };
            Ok(call.func.signature().volatility != Volatility::Immutable
                || PythonFunction::of(&call.func).is_some())
        };
        let mut found = false;
        let visit = |node: &LogicalPlan| {
            found |= matches!(node, LogicalPlan::Limit(_));
            node.apply_expressions(|expr| {
                found |= expr.exists(varies)?;
                Ok(TreeNodeRecursion::Continue)
            })
        };
        self.plans().analyzed.apply_with_subqueries(visit).plain()?;
        Ok(found)
    }
}

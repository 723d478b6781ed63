//! Keeps the rows in a range of positions, and stops the input after them.

use std::ops::Range;
use std::sync::Arc;

use super::{Consumer, Pipeline, Runner};
use crate::codegen::TILE_ROWS;
use crate::error::Result;
use crate::ir::Plan;

impl Runner<'_> {
    pub fn limit(
        &self,
        input: &Arc<Plan>,
        wanted: Range<usize>,
        consume: Consumer,
    ) -> Result<bool> {
        if wanted.is_empty() {
            return Ok(true);
        }
        let (mut seen, mut more) = (0, true);
        // Takes a pipeline without steps, whose rows are therefore known.
        let mut take = |mut pipeline: Pipeline| {
            let (first, rows) = (pipeline.rows.start, pipeline.rows.len());
            let local = |position: usize| first + position.saturating_sub(seen).min(rows);
            pipeline.rows = local(wanted.start)..local(wanted.end);
            seen += rows;
            more = pipeline.rows.is_empty() || consume(pipeline)?;
            Ok(more && seen < wanted.end)
        };
        self.stream(input, Vec::new(), &mut |pipeline| {
            if pipeline.steps.is_empty() {
                return take(pipeline);
            }
            let piece_rows =
                self.rows_in_share(pipeline.row_bytes()).min(wanted.end.max(TILE_ROWS));
            self.collect(&pipeline, piece_rows, &mut |batch| take(Pipeline::over(&batch)))
        })?;
        Ok(more)
    }
}

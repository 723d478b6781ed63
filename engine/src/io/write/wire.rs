//! The writer on its way to a worker.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::ExecutionPlan;

use super::write_exec::WriteExec;

/// Gives `None` for any other operator. The input is not included.
pub(crate) fn encode_writer(plan: &dyn ExecutionPlan) -> Result<Option<Vec<u8>>> {
    let encode = |writer: &WriteExec| serde_json::to_vec(writer.instructions.as_ref());
    let encoded = plan.downcast_ref().map(encode).transpose();
    encoded.map_err(|cause| internal_datafusion_err!("cannot encode a writer: {cause}"))
}

pub(crate) fn decode_writer(
    bytes: &[u8],
    input: Arc<dyn ExecutionPlan>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let instructions = serde_json::from_slice(bytes)
        .map_err(|cause| internal_datafusion_err!("cannot decode a writer: {cause}"))?;
    Ok(Arc::new(WriteExec::new(input, Arc::new(instructions), None)))
}

/// Whether the operator is a writer whose rows can be divided among tasks.
pub(crate) fn writes_any_partitions(plan: &dyn ExecutionPlan) -> bool {
    plan.downcast_ref().is_some_and(|writer: &WriteExec| !writer.is_single())
}

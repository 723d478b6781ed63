//! Fetches the values of the scalar subqueries that earlier stages have computed.

use datafusion::common::{Result, ScalarValue, exec_err};
use futures::TryStreamExt;
use futures::future::try_join_all;
use pelton_cluster::shuffle::{Inputs, decode_as_sent};

use crate::cluster::plan::Values;

pub(super) async fn values(stages: &[usize], inputs: &Inputs) -> Result<Values> {
    let values = try_join_all(stages.iter().map(|&stage| value(stage, inputs))).await?;
    Ok(stages.iter().copied().zip(values).collect())
}

async fn value(stage: usize, inputs: &Inputs) -> Result<Option<ScalarValue>> {
    let mut value = None;
    for source in inputs.sources(stage)? {
        // No chunk is empty, so a second one is enough to tell.
        let mut chunks = inputs.fetcher.clone().chunks(source.clone(), 0, 0..2).await?;
        while let Some(chunk) = chunks.try_next().await? {
            let rows = decode_as_sent(chunk)?;
            if value.is_some() || rows.num_rows() > 1 {
                return exec_err!("Scalar subquery returned more than one row");
            }
            value = Some(ScalarValue::try_from_array(rows.column(0), 0)?);
        }
    }
    Ok(value)
}

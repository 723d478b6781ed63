//! Runs the first pass over text files as a job of the session's cluster.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use pelton_base::Result;
use pelton_base::error::Plain;
use pelton_io::Workers;

use super::{Session, scan};

#[async_trait]
impl Workers for Session {
    async fn read_all(
        &self,
        title: &str,
        table: Arc<dyn TableProvider>,
    ) -> Result<Vec<RecordBatch>> {
        let title = title.into();
        self.run(|mut job| async move {
            job.title = title;
            job.state.config_mut().options_mut().set("gpu.mode", "off").plain()?;
            Ok(job.collect(&job.analyze(scan("files", table)?)?).await?.1)
        })
        .await
    }
}

//! Gets chunks from the worker that keeps them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{BlockStore, Reading};
use crate::protocol::{InputSources, LostRows, Request, Source, Way};

impl LostRows {
    fn new(source: &Source, cause: impl fmt::Display) -> Self {
        let message = format!("cannot fetch rows from the worker at {}: {cause}", source.address);
        Self { worker: source.worker.clone(), run: source.run, message }
    }
}

impl From<LostRows> for DataFusionError {
    fn from(lost: LostRows) -> Self {
        Self::External(Box::new(lost))
    }
}

pub type Chunks = BoxStream<'static, Result<Bytes, LostRows>>;

/// A way to other workers. Its errors are their causes, in words.
#[async_trait]
pub trait Transport: Send + Sync {
    /// The best way from this worker, for one request.
    fn way(&self, address: &str) -> Way;

    /// The chunks that answer a request.
    async fn bodies(&self, address: &str, request: &Request) -> Result<Bodies, String>;
}

pub type Bodies = BoxStream<'static, Result<Bytes, String>>;

#[derive(Clone)]
pub struct Fetcher {
    pub transport: Arc<dyn Transport>,
    /// This process's own rows.
    pub blocks: Arc<BlockStore>,
}

/// Where the rows are that a task reads. Its context carries this.
pub struct Inputs {
    pub fetcher: Fetcher,
    pub stages: InputSources,
    /// The task's position in its stage.
    pub task: usize,
    pub reading: Option<Reading>,
}

impl Inputs {
    pub fn sources(&self, stage: usize) -> Result<&[Source]> {
        let found = self.stages.iter().find(|(number, _)| *number == stage);
        let found = found.map(|(_, sources)| sources.as_slice());
        found.ok_or_else(|| internal_datafusion_err!("stage {stage} is no input of this task"))
    }
}

impl Fetcher {
    pub async fn chunks(
        self,
        source: Source,
        bucket: usize,
        chunks: Range<usize>,
    ) -> Result<Chunks, LostRows> {
        self.chunks_of_each(source, vec![bucket], chunks).await
    }

    pub(super) async fn chunks_of_each(
        self,
        source: Source,
        buckets: Vec<usize>,
        chunks: Range<usize>,
    ) -> Result<Chunks, LostRows> {
        match self
            .blocks
            .get(&source)
            .and_then(|kept| kept.chunks_of_each(&buckets, chunks.clone()))
        {
            Some(own) => Ok(own.map_err(move |cause| LostRows::new(&source, cause)).boxed()),
            None if source.run == Source::NO_ROWS => Ok(futures::stream::empty().boxed()),
            None => {
                let way = self.transport.way(&source.address);
                self.ask(&Request::Rows { source: source.clone(), buckets, chunks, way }, source)
                    .await
            }
        }
    }

    pub async fn samples(&self, source: &Source) -> Result<Vec<Bytes>, LostRows> {
        match self.blocks.get(source) {
            Some(own) => Ok(own.samples.clone()),
            None if source.run == Source::NO_ROWS => Ok(Vec::new()),
            None => {
                let request = Request::Samples(source.clone(), self.transport.way(&source.address));
                self.ask(&request, source.clone()).await?.try_collect().await
            }
        }
    }

    async fn ask(&self, request: &Request, source: Source) -> Result<Chunks, LostRows> {
        let bodies = self.transport.bodies(&source.address, request).await;
        let lost = move |cause| LostRows::new(&source, cause);
        Ok(bodies.map_err(&lost)?.map_err(lost).boxed())
    }
}

pub fn decode_as_sent(chunk: Bytes) -> Result<RecordBatch> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(chunk))?;
    batch.ok_or_else(|| internal_datafusion_err!("a shuffled chunk has no rows"))
}

/// A worker may have found a column not to be nullable, so the reader's schema counts.
pub fn decode(chunk: Bytes, schema: &SchemaRef) -> Result<RecordBatch> {
    let (_, columns, rows) = decode_as_sent(chunk)?.into_parts();
    let options =
        RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

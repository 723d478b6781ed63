//! Makes a Parquet file. The columns of a row group are encoded side by side, and so are whole row
//! groups if the file is the only one that is being written.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use futures::FutureExt;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions};
use parquet::file::writer::SerializedFileWriter;

use super::columns::{Chunk, ColumnWriter, column_writers};
use super::{has_nanoseconds, in_microseconds};
use crate::write::formats::types::convert;
use crate::write::formats::{Encoder, in_parallel, joined};
use crate::write::rows::{bytes_of, take_rows};

const ROW_GROUP_BYTES: usize = 128 << 20;

type Columns = Vec<Box<dyn ColumnWriter>>;

pub(super) struct ParquetEncoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// The row group under way, if there is one, and its rows.
    columns: Columns,
    rows: usize,
    most_rows: usize,
    most_bytes: usize,
    /// The memory for rows that wait or are being encoded as whole row groups. Zero for none.
    spare_bytes: usize,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    /// Oldest first, each with the memory of its rows.
    running: VecDeque<(SpawnedTask<Result<Vec<Chunk>>>, usize)>,
}

async fn extended(columns: Columns, batches: Vec<RecordBatch>) -> Result<Columns> {
    in_parallel(columns.into_iter().enumerate().map(|(at, mut column)| {
        let arrays = Vec::from_iter(batches.iter().map(|batch| batch.column(at).clone()));
        async move {
            arrays.into_iter().try_for_each(|array| column.write(&array))?;
            Ok(column)
        }
    }))
    .await
}

async fn closed(columns: Columns) -> Result<Vec<Chunk>> {
    in_parallel(columns.into_iter().map(|column| async { Ok(column.close()?) })).await
}

impl ParquetEncoder {
    pub fn new(schema: SchemaRef, options: ArrowWriterOptions, spare_bytes: usize) -> Result<Self> {
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
        let (file, factory) = writer.into_serialized_writer()?;
        let most_rows = file.properties().max_row_group_row_count().unwrap_or(usize::MAX).max(1);
        let most_bytes = file.properties().max_row_group_bytes().unwrap_or(ROW_GROUP_BYTES);
        // With less, two row groups would not fit.
        let spare_bytes = if spare_bytes >= 4 * most_bytes { spare_bytes } else { 0 };
        let (columns, rows, waiting, waiting_bytes, running) = Default::default();
        Ok(Self {
            schema,
            file,
            factory,
            columns,
            rows,
            most_rows,
            most_bytes,
            spare_bytes,
            waiting,
            waiting_bytes,
            running,
        })
    }

    async fn extend_group(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let batches =
            batches.iter().map(|batch| convert(batch, &self.schema)).collect::<Result<Vec<_>>>()?;
        self.rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        if self.columns.is_empty() {
            self.columns = column_writers(&self.schema, &self.file, &self.factory)?;
        }
        if self.spare_bytes > 0 {
            self.waiting_bytes += batches.iter().map(bytes_of).sum::<usize>();
            self.waiting.extend(batches);
        } else {
            self.columns = extended(std::mem::take(&mut self.columns), batches).await?;
        }
        Ok(())
    }

    /// Ends the row group, and waits until those under way take at most `room`.
    async fn end_group(&mut self, room: usize) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let (columns, batches) =
                (std::mem::take(&mut self.columns), std::mem::take(&mut self.waiting));
            let task =
                SpawnedTask::spawn(async { closed(extended(columns, batches).await?).await });
            self.running.push_back((task, std::mem::take(&mut self.waiting_bytes)));
        }
        loop {
            let must_wait = self.running_bytes() >= room;
            let Some((oldest, _)) = self.running.front_mut() else { return Ok(()) };
            let Some(outcome) =
                (if must_wait { Some(oldest.await) } else { oldest.now_or_never() })
            else {
                return Ok(());
            };
            self.running.pop_front();
            let mut group = self.file.next_row_group()?;
            joined(outcome)?.into_iter().try_for_each(|append| append(&mut group))?;
            group.close()?;
        }
    }

    fn running_bytes(&self) -> usize {
        self.running.iter().map(|(_, bytes)| bytes).sum()
    }

    fn take_bytes(&mut self) -> Result<Vec<u8>> {
        self.file.flush()?;
        Ok(std::mem::take(self.file.inner_mut()))
    }
}

#[async_trait]
impl Encoder for ParquetEncoder {
    fn objection(&self, batches: &[RecordBatch]) -> Result<Option<String>> {
        for (index, field) in self.schema.fields().iter().enumerate() {
            let is_coarse = in_microseconds(field.data_type()) == *field.data_type();
            if is_coarse && has_nanoseconds(batches, index)? {
                return Ok(Some(format!(
                    "the first timestamps of '{}' were whole microseconds, but a later one is not. \
                     Set the option 'nanoseconds' to true, or cast the column to TIMESTAMP(6)",
                    field.name()
                )));
            }
        }
        Ok(None)
    }

    async fn encode(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        let mut batches = VecDeque::from(batches);
        while !batches.is_empty() {
            let fitting = take_rows(&mut batches, self.most_rows - self.rows);
            self.extend_group(fitting).await?;
            if self.rows >= self.most_rows || self.pending() >= self.most_bytes {
                self.end_group(self.spare_bytes / 2).await?;
            }
        }
        self.take_bytes()
    }

    fn pending(&self) -> usize {
        self.waiting_bytes + self.columns.iter().map(|column| column.encoded_bytes()).sum::<usize>()
    }

    fn memory(&self) -> usize {
        let columns = self.columns.iter().map(|column| column.memory());
        self.waiting_bytes + self.running_bytes() + columns.sum::<usize>()
    }

    async fn flush(&mut self) -> Result<Vec<u8>> {
        self.end_group(0).await?;
        self.take_bytes()
    }

    async fn finish(&mut self) -> Result<Vec<u8>> {
        self.end_group(0).await?;
        self.file.finish()?;
        self.take_bytes()
    }
}

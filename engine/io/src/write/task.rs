//! Writes the rows of one task into files, within a fixed amount of memory.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use pelton_base::machine::budget_of;
use serde::{Deserialize, Serialize};

use super::formats::{Encoder, Format, without_encodings};
use super::logged::{FileLayout, start_in_place};
use super::rows::{bytes_of, count_rows, take_rows};
use super::{exact, partitions};
use crate::commit::{Sink, stage};
use crate::stores::Place;

/// The least and the most memory for a task's open files.
const ALLOWANCE: (usize, usize) = (4 << 20, 256 << 20);

/// How many bytes of rows are encoded at once. More are gathered if they must be dealt out first.
const GATHERED: usize = 8 << 20;
const GATHERED_FOR_PARTITIONS: usize = 64 << 20;

const FILES_CLOSED_AT_ONCE: usize = 8;

/// All that a task needs to know of its write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Instructions {
    /// The output as the user wrote it.
    pub name: String,
    /// The job's working folder.
    pub store: String,
    pub staging: String,
    pub format: Format,
    /// They are the input's first. Any others are there to be sorted by.
    pub columns: Vec<Column>,
    pub keys: Vec<usize>,
    /// A single file has none.
    pub file_size: Option<u64>,
    /// Whether one task writes all of a folder's files.
    pub is_single_task: bool,
    /// For a table with a log. Its files go straight to their places, and `keys` are among these columns.
    pub logged: Option<FileLayout>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub is_nullable: bool,
    /// The type that the files which it joins have, unless it keeps its own.
    #[serde(with = "super::wire::optional_type")]
    pub stored_as: Option<DataType>,
}

impl Column {
    pub fn of(field: &Field) -> Self {
        Self { name: field.name().clone(), is_nullable: field.is_nullable(), stored_as: None }
    }
}

impl Instructions {
    /// The rows as they are dealt out.
    pub fn row_schema(columns: &[Column], input: &Schema) -> Schema {
        let field = |(column, field): (&Column, &Arc<Field>)| {
            let data_type = column.stored_as.as_ref().unwrap_or(field.data_type());
            Field::new(&column.name, without_encodings(data_type), column.is_nullable)
                .with_metadata(field.metadata().clone())
        };
        Schema::new(columns.iter().zip(input.fields()).map(field).collect::<Vec<_>>())
    }

    /// The columns that are in the files, and not in the names of their folders.
    pub fn stored(count: usize, keys: &[usize]) -> Vec<usize> {
        (0..count).filter(|index| !keys.contains(index)).collect()
    }

    pub fn key_names(&self) -> Vec<&str> {
        match &self.logged {
            Some(layout) => layout.partitioning.iter().map(|key| key.name.as_str()).collect(),
            None => self.keys.iter().map(|&key| self.columns[key].name.as_str()).collect(),
        }
    }

    /// It stays an I/O error, for which a cluster runs the task again.
    pub fn failure(&self, cause: io::Error) -> DataFusionError {
        io::Error::new(cause.kind(), format!("cannot write to '{}': {cause}", self.name)).into()
    }
}

/// A whole file in the working folder.
#[derive(Debug)]
pub(super) struct Written {
    pub staged: String,
    /// Where it belongs in the output. It is empty, or ends in a slash.
    pub folder: String,
    pub rows: u64,
}

pub(super) struct Task {
    maker: FileMaker,
    schema: SchemaRef,
    stored: Vec<usize>,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    open: BTreeMap<String, OpenFile>,
    /// That of the open files.
    memory: usize,
    allowance: usize,
    reservation: MemoryReservation,
    /// In the file that was last written to.
    bytes_per_row: Option<f64>,
    written: Vec<Written>,
}

impl Task {
    pub fn new(
        instructions: &Arc<Instructions>,
        input: &Schema,
        context: &Arc<TaskContext>,
    ) -> Result<Self> {
        let schema = Arc::new(Instructions::row_schema(&instructions.columns, input));
        let dealt =
            instructions.logged.as_ref().map_or_else(|| Arc::clone(&schema), FileLayout::schema);
        let stored = Instructions::stored(dealt.fields().len(), &instructions.keys);
        let url = ObjectStoreUrl::parse(&instructions.store)?;
        let store = context.runtime_env().object_store(&url)?;
        let (least, most) = ALLOWANCE;
        let threads = context.session_config().target_partitions();
        let allowance = (budget_of(context.memory_pool()) / 4 / threads).clamp(least, most);
        // A single file has one task, which takes the shares of all.
        let is_alone = instructions.file_size.is_none() && threads > 1;
        let allowance = if is_alone { allowance * threads } else { allowance };
        Ok(Self {
            maker: FileMaker {
                instructions: Arc::clone(instructions),
                staging: Place { url, store, path: Path::parse(&instructions.staging)? },
                schema: Arc::new(dealt.project(&stored)?),
                context: Arc::clone(context),
                spare_bytes: if is_alone { allowance } else { 0 },
            },
            schema,
            stored,
            gathered: Vec::new(),
            gathered_bytes: 0,
            open: BTreeMap::new(),
            memory: 0,
            allowance,
            reservation: MemoryConsumer::new("WriteExec").register(context.memory_pool()),
            bytes_per_row: None,
            written: Vec::new(),
        })
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            if !field.is_nullable() && column.logical_null_count() > 0 {
                return exec_err!(
                    "the column '{}' is NOT NULL, but a row has no value",
                    field.name()
                );
            }
        }
        let is_partitioned = !self.maker.instructions.keys.is_empty();
        let enough = if is_partitioned { GATHERED_FOR_PARTITIONS } else { GATHERED };
        let pairs = batch.columns().iter().zip(self.schema.fields());
        let columns = pairs.map(|(column, field)| exact::convert(column, field));
        let batch =
            RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)?;
        let batch = match &self.maker.instructions.logged {
            Some(layout) => layout.apply(&batch)?,
            None => batch,
        };
        for batch in take_rows(&mut VecDeque::from([batch]), usize::MAX) {
            self.gathered_bytes += bytes_of(&batch);
            self.gathered.extend((batch.num_rows() > 0).then_some(batch));
            if self.gathered_bytes >= enough.min(self.allowance / 2) {
                self.write_gathered().await?;
            }
        }
        Ok(())
    }

    /// The files of each folder come in the order of their rows.
    pub async fn finish(mut self) -> Result<Vec<Written>> {
        self.write_gathered().await?;
        let maker = &self.maker;
        let closing: Vec<_> =
            self.open.into_iter().map(|(folder, file)| file.close(folder, maker)).collect();
        let closed: Vec<_> =
            stream::iter(closing).buffered(FILES_CLOSED_AT_ONCE).try_collect().await?;
        self.written.extend(closed);
        Ok(self.written)
    }

    /// Writes one file with no rows.
    pub async fn finish_empty(self, folder: String) -> Result<Written> {
        self.maker.open(&folder, &[])?.close(folder, &self.maker).await
    }

    async fn write_gathered(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.gathered);
        let bytes = std::mem::take(&mut self.gathered_bytes);
        if batches.is_empty() {
            return Ok(());
        }
        // Text can take several times the room, and an estimate that is too low overfills a file.
        self.bytes_per_row.get_or_insert(4.0 * bytes as f64 / count_rows(&batches) as f64 + 1.0);
        if self.maker.instructions.keys.is_empty() {
            return self.write(String::new(), batches.into(), bytes).await;
        }
        let folders = partitions::split(&batches, &self.maker.instructions.keys)?;
        let stored = batches.iter().map(|batch| batch.project(&self.stored));
        let stored = stored.collect::<Result<Vec<_>, _>>()?;
        let stored: Vec<_> = stored.iter().collect();
        for (folder, rows) in folders {
            self.write(folder, partitions::gather(&stored, &rows)?, bytes).await?;
        }
        Ok(())
    }

    /// `gathered` is the memory of all the rows at hand.
    async fn write(
        &mut self,
        folder: String,
        mut rows: VecDeque<RecordBatch>,
        gathered: usize,
    ) -> Result<()> {
        let limit = self.maker.instructions.file_size;
        while !rows.is_empty() {
            let mut current = self.open.remove(&folder);
            self.memory -= current.as_ref().map_or(0, OpenFile::memory);
            let before = current.as_ref().map_or(0, OpenFile::size);
            let fitting = limit
                .zip(self.bytes_per_row)
                .map(|(limit, each)| (limit.saturating_sub(before) as f64 / each) as usize);
            let batches = take_rows(&mut rows, fitting.unwrap_or(usize::MAX).max(1));
            if let Some(cause) =
                current.as_ref().map(|file| file.encoder.objection(&batches)).transpose()?.flatten()
            {
                match current.take().filter(|_| limit.is_some()) {
                    Some(file) => self.written.push(file.close(folder.clone(), &self.maker).await?),
                    None => {
                        return exec_err!(
                            "cannot write to '{}': {cause}",
                            self.maker.instructions.name
                        );
                    }
                }
            }
            let mut file = current.map_or_else(|| self.maker.open(&folder, &batches), Ok)?;
            file.rows += count_rows(&batches) as u64;
            let bytes = file.encoder.encode(batches).await?;
            file.emit(bytes, &self.maker).await?;
            self.bytes_per_row = Some((file.size() as f64 / file.rows as f64).max(f64::EPSILON));
            if limit.is_some_and(|limit| file.size() >= limit - limit / 20) {
                self.written.push(file.close(folder.clone(), &self.maker).await?);
            } else {
                self.memory += file.memory();
                self.open.insert(folder.clone(), file);
            }
        }
        let is_refused = self.reservation.try_resize(self.memory + gathered).is_err();
        if self.memory > if is_refused { ALLOWANCE.0 } else { self.allowance } {
            self.free_memory().await?;
        }
        Ok(())
    }

    /// Frees half, from the largest files.
    async fn free_memory(&mut self) -> Result<()> {
        let mut files: Vec<_> =
            self.open.iter().map(|(folder, file)| (file.memory(), folder.clone())).collect();
        files.sort_unstable();
        let (goal, can_roll) = (self.memory / 2, self.maker.instructions.file_size.is_some());
        while let Some((memory, folder)) = files.pop().filter(|_| self.memory > goal) {
            let mut file = self.open.remove(&folder).expect("it was just listed");
            self.memory -= memory;
            // An upload's last bytes leave memory only when it ends. One of those is always allowed.
            if can_roll && !self.open.is_empty() && file.sink.memory() > file.encoder.memory() {
                self.written.push(file.close(folder, &self.maker).await?);
            } else {
                let bytes = file.encoder.flush().await?;
                file.emit(bytes, &self.maker).await?;
                self.memory += file.memory();
                self.open.insert(folder, file);
            }
        }
        Ok(())
    }
}

struct FileMaker {
    instructions: Arc<Instructions>,
    staging: Place,
    schema: SchemaRef,
    context: Arc<TaskContext>,
    spare_bytes: usize,
}

impl FileMaker {
    fn open(&self, folder: &str, first: &[RecordBatch]) -> Result<OpenFile> {
        let config = self.context.session_config().options();
        let encoder =
            self.instructions.format.encoder(&self.schema, first, config, self.spare_bytes)?;
        let (staged, sink) = match self.instructions.logged {
            Some(_) => start_in_place(&self.staging, folder)
                .map_err(|cause| self.instructions.failure(cause))?,
            None => stage(&self.staging),
        };
        Ok(OpenFile { staged, sink, encoder, rows: 0, emitted: 0 })
    }
}

struct OpenFile {
    staged: String,
    sink: Box<dyn Sink>,
    encoder: Box<dyn Encoder>,
    rows: u64,
    emitted: u64,
}

impl OpenFile {
    fn size(&self) -> u64 {
        self.emitted + self.encoder.pending() as u64
    }

    fn memory(&self) -> usize {
        self.encoder.memory() + self.sink.memory()
    }

    async fn emit(&mut self, bytes: Vec<u8>, maker: &FileMaker) -> Result<()> {
        self.emitted += bytes.len() as u64;
        if !bytes.is_empty() {
            self.sink
                .write(bytes.into())
                .await
                .map_err(|cause| maker.instructions.failure(cause))?;
        }
        Ok(())
    }

    async fn close(mut self, folder: String, maker: &FileMaker) -> Result<Written> {
        let bytes = self.encoder.finish().await?;
        self.emit(bytes, maker).await?;
        self.sink.close().await.map_err(|cause| maker.instructions.failure(cause))?;
        Ok(Written { staged: self.staged, folder, rows: self.rows })
    }
}

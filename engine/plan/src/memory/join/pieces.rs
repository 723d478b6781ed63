//! Cuts a side of a join into files, so that rows with equal keys are in the same one.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::{JoinSide, NullEquality, Result};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};
use pelton_base::batch_of;

use super::spec::Spec;
use crate::memory::feed::{Batches, batches};

/// With more, each would get too few rows of a batch to write them cheaply.
const MOST_PIECES: usize = 32;
/// Reading puts small batches together again, up to this size.
const BATCH_BYTES: usize = 1 << 20;

/// Rows on disk, which can be read any number of times.
#[derive(Clone)]
pub(super) struct Piece {
    manager: SpillManager,
    files: Vec<Arc<dyn SpillFile>>,
    batch_rows: usize,
    pub rows: usize,
}

impl Piece {
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(self.manager.schema())
    }

    pub fn emptied(&self) -> Self {
        Self { files: Vec::new(), rows: 0, ..self.clone() }
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.files.extend_from_slice(&other.files);
        self.rows += other.rows;
        self
    }

    pub fn read(self) -> Batches {
        let (schema, Self { manager, files, batch_rows, .. }) = (self.schema(), self);
        let open = move |file| manager.read_spill_as_stream_unbuffered(file, None);
        let small = batches(Arc::clone(&schema), stream::iter(files).map(open).try_flatten());
        let gather = move |small: Option<Batches>| async move {
            let Some(mut small) = small else { return Ok(None) };
            let (schema, mut parts, mut rows, mut bytes) = (small.schema(), Vec::new(), 0, 0);
            let rest = loop {
                let Some(part) = small.try_next().await? else { break None };
                rows += part.num_rows();
                bytes += get_record_batch_memory_size(&part);
                parts.push(part);
                if 2 * rows > batch_rows || bytes >= BATCH_BYTES {
                    break Some(small);
                }
            };
            Ok(if rows == 0 { None } else { Some((concat_batches(&schema, &parts)?, rest)) })
        };
        batches(schema, stream::try_unfold(Some(small), gather))
    }
}

pub(super) struct Pieces {
    pub by_key: Vec<Piece>,
    /// Rows whose key has a null that equals nothing. Among the others they would be a hot key.
    pub null_keys: Piece,
}

/// Cuts both sides alike.
#[derive(Clone)]
pub(super) struct Cutter {
    spec: Arc<Spec>,
    context: Arc<TaskContext>,
    metrics: SpillMetrics,
    count: usize,
    /// How many cuts the rows have been through.
    level: u64,
}

impl Cutter {
    pub fn new(spec: Arc<Spec>, context: Arc<TaskContext>, metrics: SpillMetrics) -> Self {
        let count = if spec.keys.is_empty() { 1 } else { MOST_PIECES };
        Self { spec, context, metrics, count, level: 0 }
    }

    /// For a piece of this cutter's that should be about `count` pieces.
    pub fn finer(&self, count: usize) -> Self {
        Self { count: count.clamp(4, MOST_PIECES), level: self.level + 1, ..self.clone() }
    }

    pub async fn cut(&self, mut rows: Batches, side: JoinSide) -> Result<Pieces> {
        let config = self.context.session_config();
        let manager =
            SpillManager::new(self.context.runtime_env(), self.metrics.clone(), rows.schema())
                .with_compression_type(config.spill_compression());
        let mut writers = Vec::new();
        for _ in 0..=self.count {
            writers.push((manager.create_in_progress_file("a join")?, 0));
        }
        while let Some(batch) = rows.try_next().await? {
            for (places, (writer, rows)) in self.deal(&batch, side)?.into_iter().zip(&mut writers) {
                if !places.is_empty() {
                    let count = places.len();
                    *rows += count;
                    let columns = take_arrays(batch.columns(), &UInt32Array::from(places), None)?;
                    writer.append_batch(&batch_of(batch.schema_ref(), columns, count)?)?;
                }
            }
        }
        let mut by_key = Vec::new();
        for (mut writer, rows) in writers {
            let (files, batch_rows) = (Vec::from_iter(writer.finish()?), config.batch_size());
            by_key.push(Piece { manager: manager.clone(), files, batch_rows, rows });
        }
        let null_keys = by_key.remove(self.count);
        Ok(Pieces { by_key, null_keys })
    }

    /// The rows of each piece, and last those with null keys.
    fn deal(&self, batch: &RecordBatch, side: JoinSide) -> Result<Vec<Vec<u32>>> {
        let keys = self.spec.keys.iter().map(|(left, right)| {
            let key = if side == JoinSide::Left { left } else { right };
            key.evaluate(batch)?.into_array(batch.num_rows())
        });
        let keys = keys.collect::<Result<Vec<ArrayRef>>>()?;
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(&keys, REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
        let mut nulls = None;
        if self.spec.nulls == NullEquality::NullEqualsNothing {
            for key in &keys {
                nulls = NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref());
            }
        }
        let mut places = vec![Vec::new(); self.count + 1];
        for (row, hash) in hashes.into_iter().enumerate() {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            places[if is_null { self.count } else { self.piece_of(hash) }].push(row as u32);
        }
        Ok(places)
    }

    /// Earlier cuts, and the one among partitions, left rows whose hashes are alike. Stirring makes
    /// this one independent of them.
    fn piece_of(&self, hash: u64) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let stir = |bits: u64| (bits ^ (bits >> 32)).wrapping_mul(ODD);
        let bits = stir(stir(hash.wrapping_add(self.level.wrapping_mul(ODD))));
        (((bits >> 32) * self.count as u64) >> 32) as usize
    }
}

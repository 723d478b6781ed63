//! The sink that stores a pipeline's rows, in pieces of a bounded size.

use std::ops::Range;

use super::pipeline::split;
use super::target::Compiled;
use super::work::MOST_DEPTH;
use super::{Pipeline, Runner};
use crate::codegen;
use crate::codegen::value::{Cost, Value};
use crate::codegen::{Kernel, Tile};
use crate::column::{Batch, Column, Encoding, MAX_BATCH_ROWS};
use crate::error::Result;
use crate::runtime::{Arg, Buffer, GROUP_SIZE};

/// A guess at what a pipeline's steps let through, for kernels that are written ahead.
const ROWS_PER_SURVIVOR: usize = 4;

type BatchConsumer<'a> = &'a mut dyn FnMut(Batch) -> Result<bool>;

/// The kernels for a pipeline with steps. They are compiled together, before the size of the output
/// is known, so the writers are made for empty columns and then pointed at the real ones.
struct Collector {
    compiled: Compiled,
    counter: Kernel,
    writers: Vec<Kernel>,
    placeholders: Vec<Column>,
    multiplies: bool,
    tile_rows: usize,
    piece_rows: u64,
}

impl Runner<'_> {
    /// Hands over the rows in batches of at most `piece_rows`, until `consume` returns `false`.
    pub fn collect(
        &self,
        pipeline: &Pipeline,
        piece_rows: usize,
        consume: BatchConsumer,
    ) -> Result<bool> {
        if pipeline.steps.is_empty() {
            for rows in split(pipeline.rows.clone(), piece_rows.min(self.rows_per_launch(pipeline)))
            {
                // Without steps, only a column can hold a loop.
                if pipeline.work.steps > 1 {
                    self.pace(pipeline, rows.len())?;
                }
                if !consume(self.store_all(&pipeline.columns, rows)?)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        if pipeline.rows.is_empty() {
            return Ok(true);
        }
        // The list of a piece's rows takes memory too.
        let piece_rows = piece_rows.min(self.rows_in_share(4));
        let collector = self.collector(pipeline, piece_rows)?;
        for rows in split(pipeline.rows.clone(), self.rows_per_launch(pipeline)) {
            if !self.collect_range(&collector, rows, consume)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Stores the values for a range of source rows. A column that is stored already is shared.
    pub fn store_all(&self, values: &[Value], rows: Range<usize>) -> Result<Batch> {
        let position = Value::row().subtract(&Value::argument(rows.start as i128));
        let mut columns = Vec::new();
        for values in values.chunks(self.columns_per_kernel()) {
            let mut pipeline = Pipeline::new(0, Vec::new());
            for value in values {
                let is_constant = matches!(value.encoding, Encoding::Int(range) if range.span() == 0)
                    && (value.encoding.width(), value.nullable, value.cost)
                        == (1, false, Cost::Cheap);
                columns.push(match &value.stored {
                    Some(column) if rows.start == 0 => column.clone(),
                    _ if is_constant => {
                        let values = self.zeros(rows.len())?;
                        Column { encoding: value.encoding.clone(), values, nulls: None }
                    }
                    _ => {
                        let column =
                            self.alloc_column(&value.encoding, value.nullable, rows.len())?;
                        value
                            .store(&column, &position)
                            .into_iter()
                            .for_each(|s| pipeline.effect(s));
                        pipeline.rows = rows.clone();
                        column
                    }
                });
            }
            self.run_steps(&pipeline)?;
        }
        Ok(Batch { rows: rows.len(), columns })
    }

    /// The values of the first `count` rows of a list.
    pub fn gather(&self, column: &Column, list: &Buffer, count: usize) -> Result<Column> {
        let gather = |from: &Buffer, width: usize| {
            let to = self.alloc(count * width)?;
            let [list, from, target] = [list, from, &to].map(|buffer| Arg::Buffer(buffer.clone()));
            let arguments = [list, from, Arg::I32(width as i32), target];
            self.launch_library("gather", count, &arguments, self.groups_for(count)).map(|()| to)
        };
        Ok(Column {
            encoding: column.encoding.clone(),
            values: gather(&column.values, column.encoding.width())?,
            nulls: column.nulls.as_ref().map(|nulls| gather(nulls, 1)).transpose()?,
        })
    }

    /// Reading and writing a column takes up to six arguments.
    fn columns_per_kernel(&self) -> usize {
        self.profile().limits.max_parameter_bytes / 80
    }

    fn collector(&self, pipeline: &Pipeline, piece_rows: usize) -> Result<Collector> {
        let is_deep = pipeline.work.depth * Tile::Full.turns() as u64 > MOST_DEPTH;
        let tile = if is_deep || pipeline.spreads_rows { Tile::OneTurn } else { Tile::Full };
        let mut kernels = vec![codegen::count_rows(&pipeline.steps, tile)?];
        let mut placeholders = Vec::new();
        let (position, multiplies) = (Value::variable(false), codegen::multiplies(&pipeline.steps));
        for values in pipeline.columns.chunks(self.columns_per_kernel()) {
            let mut stores = Vec::new();
            for value in values {
                let column = self.alloc_column(&value.encoding, value.nullable, 0)?;
                stores.extend(value.store(&column, &position));
                placeholders.push(column);
            }
            let name = format!("write_rows_{}", kernels.len() - 1);
            kernels.push(match multiplies {
                true => {
                    codegen::write_multiplied(&name, &pipeline.steps, &position, &stores, tile)?
                }
                false => codegen::write_listed(&name, &position, &stores)?,
            });
        }
        Ok(Collector {
            compiled: self.prepare(&mut kernels, pipeline)?,
            counter: kernels.remove(0),
            writers: kernels,
            placeholders,
            multiplies,
            tile_rows: tile.turns() * GROUP_SIZE,
            piece_rows: piece_rows as u64,
        })
    }

    fn collect_range(
        &self,
        collector: &Collector,
        rows: Range<usize>,
        consume: BatchConsumer,
    ) -> Result<bool> {
        let tiles = rows.len().div_ceil(collector.tile_rows);
        let status = Arg::Buffer(self.status.clone());
        let notes = Arg::Buffer(self.alloc(tiles * GROUP_SIZE * 4)?);
        let totals = self.alloc(tiles * 8)?;
        let leading = [status, notes.clone(), Arg::Buffer(totals.clone())];
        self.launch(&collector.compiled, &collector.counter, rows.clone(), &leading, tiles)?;
        let likely = collector.tile_rows.min(rows.len()).div_ceil(ROWS_PER_SURVIVOR);
        let totals = self.read_or_guess(&totals, vec![likely as u64; tiles])?;

        // What one source row becomes cannot be cut.
        let limit = if rows.len() > 1 { collector.piece_rows } else { MAX_BATCH_ROWS as u64 };
        let mut first = 0;
        while first < tiles {
            let (mut starts, mut total) = (vec![0_i32], 0);
            for &count in &totals[first..] {
                if total + count > limit {
                    break;
                }
                total += count;
                starts.push(total as i32);
            }
            let fitting = starts.len() - 1;
            let start = rows.start + first * collector.tile_rows;
            let part = start..rows.end.min(start + fitting.max(1) * collector.tile_rows);
            if fitting == 0 && rows.len() == 1 {
                return Err(self.does_not_fit());
            } else if fitting == 0 {
                let size = part.len() as u64 * limit / totals[first];
                for smaller in split(part, (size as usize).max(1)) {
                    if !self.collect_range(collector, smaller, consume)? {
                        return Ok(false);
                    }
                }
            } else if total > 0 {
                let starts = Arg::Buffer(self.upload(&starts)?);
                let tiles = [notes.clone(), Arg::I32(first as i32), starts];
                if !consume(self.write_piece(collector, part, &tiles, total as usize)?)? {
                    return Ok(false);
                }
            }
            first += fitting.max(1);
        }
        Ok(true)
    }

    /// `tiles` are the notes, the number of the first tile among them, and where each tile starts.
    fn write_piece(
        &self,
        collector: &Collector,
        source_rows: Range<usize>,
        tiles: &[Arg],
        rows: usize,
    ) -> Result<Batch> {
        let columns = (collector.placeholders.iter())
            .map(|empty| self.alloc_column(&empty.encoding, empty.nulls.is_some(), rows))
            .collect::<Result<Vec<_>>>()?;
        let mut leading = vec![Arg::Buffer(self.status.clone())];
        let (mut groups, mut range) =
            (source_rows.len().div_ceil(collector.tile_rows), source_rows);
        if collector.multiplies {
            leading.extend_from_slice(tiles);
        } else if !columns.is_empty() {
            let list = [Arg::Buffer(self.alloc(rows * 4)?)];
            let shape = [range.start, collector.tile_rows].map(|rows| Arg::I32(rows as i32));
            let arguments = [&shape, tiles, &list].concat();
            self.launch_library("list_rows", range.len(), &arguments, groups)?;
            leading.extend(list);
            (groups, range) = (self.groups_for(rows), 0..rows);
        }
        for writer in &collector.writers {
            let mut writer = writer.clone();
            for (empty, column) in collector.placeholders.iter().zip(&columns) {
                writer.rebind(&empty.values, &column.values);
                if let (Some(empty), Some(nulls)) = (&empty.nulls, &column.nulls) {
                    writer.rebind(empty, nulls);
                }
            }
            self.launch(&collector.compiled, &writer, range.clone(), &leading, groups)?;
        }
        Ok(Batch { rows, columns })
    }
}

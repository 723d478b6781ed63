//! Writes generated tables. Every core encodes row groups and one thread appends them in order, so
//! the files do not depend on the number of cores, and memory does not depend on the scale.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::BufWriter;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use arrow::array::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::output::Progress;

/// About 2 GB.
const ROW_GROUPS_PER_FILE: u32 = 512;

/// The rows of one part of a table, counted from zero.
type Rows = Box<dyn Fn(u32) -> Box<dyn RecordBatchReader> + Sync>;

pub struct Table {
    pub name: &'static str,
    /// Each becomes a row group.
    pub parts: u32,
    pub rows: Rows,
}

/// Where a table may be: in the folder `NAME` or, as other generators write it, in `NAME.parquet`.
pub fn places(data: &Path, table: &str) -> [PathBuf; 2] {
    [data.join(table), data.join(format!("{table}.parquet"))]
}

/// Writes the tables into a hidden folder, and gives them their names once all are whole.
pub fn write(tables: &[Table], output: &Path) -> Result<()> {
    let mut taken = tables.iter().flat_map(|table| places(output, table.name));
    if let Some(path) = taken.find(|path| path.symlink_metadata().is_ok()) {
        let path = path.display();
        return Err(Failure::Job(format!("{path} exists: remove it, or choose another folder")));
    }
    let failed = |error| unwritable(output, error);
    fs::create_dir_all(output).map_err(failed)?;
    let staging =
        tempfile::Builder::new().prefix(".unfinished-").tempdir_in(output).map_err(failed)?;
    for table in tables {
        table.write(&staging.path().join(table.name))?;
    }
    for table in tables {
        fs::rename(staging.path().join(table.name), output.join(table.name)).map_err(failed)?;
    }
    Ok(())
}

fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::of(format_args!("cannot write {}", path.display()), cause)
}

impl Table {
    fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir(folder).map_err(|error| unwritable(folder, error))?;
        let parts = self.parts;
        let progress = Progress::show(self.name);
        for (number, first) in (0..parts).step_by(ROW_GROUPS_PER_FILE as usize).enumerate() {
            let path = folder.join(format!("part-{number:05}.parquet"));
            let range = first..parts.min(first + ROW_GROUPS_PER_FILE);
            let written = self.write_file(range, &path, &progress);
            interrupt::check()?;
            written.map_err(|error| match error {
                ParquetError::External(cause) => unwritable(&path, cause),
                other => unwritable(&path, other),
            })?;
        }
        Ok(())
    }

    /// Writes the given parts as one file, with a row group for each. Stops early at Ctrl-C.
    fn write_file(
        &self,
        range: Range<u32>,
        path: &Path,
        progress: &Progress,
    ) -> parquet::errors::Result<()> {
        let parts = self.parts;
        let schema = (self.rows)(0).schema();
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let file = BufWriter::with_capacity(1 << 20, File::create_new(path)?);
        let (mut writer, factory) =
            ArrowWriter::try_new(file, schema, Some(properties))?.into_serialized_writer()?;
        let look_ahead = 2 * rayon::current_num_threads();
        rayon::in_place_scope_fifo(|scope| {
            let mut unstarted = range.clone().enumerate();
            let mut started = VecDeque::new();
            for part in range {
                for (index, part) in unstarted.by_ref().take(look_ahead - started.len()) {
                    let columns = factory.create_column_writers(index)?;
                    let (sender, receiver) = mpsc::channel();
                    scope.spawn_fifo(move |_| {
                        let _ = sender.send(encode((self.rows)(part), columns));
                    });
                    started.push_back(receiver);
                }
                let encoded = started.pop_front().and_then(|receiver| receiver.recv().ok());
                let chunks =
                    encoded.ok_or(ParquetError::General("a row group was lost".into()))??;
                let mut row_group = writer.next_row_group()?;
                for chunk in chunks {
                    chunk.append_to_row_group(&mut row_group)?;
                }
                row_group.close()?;
                progress.update(format_args!("{}: {} of {parts} row groups", self.name, part + 1));
            }
            writer.close().map(drop)
        })
    }
}

fn encode(
    rows: Box<dyn RecordBatchReader>,
    mut columns: Vec<ArrowColumnWriter>,
) -> parquet::errors::Result<Vec<ArrowColumnChunk>> {
    let schema = rows.schema();
    for batch in rows {
        interrupt::check().map_err(|_| ParquetError::General("interrupted".into()))?;
        let batch = batch?;
        for ((field, array), column) in
            schema.fields().iter().zip(batch.columns()).zip(&mut columns)
        {
            compute_leaves(field, array)?.iter().try_for_each(|leaf| column.write(leaf))?;
        }
    }
    columns.into_iter().map(ArrowColumnWriter::close).collect()
}

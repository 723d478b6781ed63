//! Writes the TPC-H tables. Every core encodes row groups and one thread appends them in order, so
//! the files do not depend on the number of cores, and memory does not depend on the scale.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::BufWriter;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc;

use arrow::array::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow,
    SupplierArrow,
};

use super::{Scale, TABLE_NAMES, places};
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::output::Progress;

/// About 2 GB.
const ROW_GROUPS_PER_FILE: i32 = 512;

struct Table {
    name: &'static str,
    /// Row groups for each unit of scale, chosen to give those of `tpchgen-cli`: about 4 MB each.
    row_groups: f64,
    /// Generates one part, counted from 1, out of a number of parts.
    rows: fn(f64, i32, i32) -> Box<dyn RecordBatchReader>,
}

macro_rules! table {
    ($name:literal, $row_groups:literal, $generator:ident, $arrow:ident) => {
        Table {
            name: $name,
            row_groups: $row_groups,
            rows: |scale, part, parts| Box::new($arrow::new($generator::new(scale, part, parts))),
        }
    };
}

const TABLES: [Table; 8] = [
    table!("lineitem", 53.0, LineItemGenerator, LineItemArrow),
    table!("orders", 16.0, OrderGenerator, OrderArrow),
    table!("partsupp", 16.0, PartSuppGenerator, PartSuppArrow),
    table!("customer", 3.5, CustomerGenerator, CustomerArrow),
    table!("part", 2.0, PartGenerator, PartArrow),
    table!("supplier", 0.25, SupplierGenerator, SupplierArrow),
    table!("nation", 0.0, NationGenerator, NationArrow),
    table!("region", 0.0, RegionGenerator, RegionArrow),
];

/// Writes the tables into a hidden folder, and gives them their names once all are whole.
pub fn generate(scale: Scale, output: &Path) -> Result<()> {
    let mut taken = TABLE_NAMES.iter().flat_map(|table| places(output, table));
    if let Some(path) = taken.find(|path| path.symlink_metadata().is_ok()) {
        let path = path.display();
        return Err(Failure::Job(format!("{path} exists: remove it, or choose another folder")));
    }
    let failed = |error| unwritable(output, error);
    fs::create_dir_all(output).map_err(failed)?;
    let staging =
        tempfile::Builder::new().prefix(".unfinished-").tempdir_in(output).map_err(failed)?;
    for table in &TABLES {
        table.write(scale, &staging.path().join(table.name))?;
    }
    for table in &TABLES {
        fs::rename(staging.path().join(table.name), output.join(table.name)).map_err(failed)?;
    }
    Ok(())
}

fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::of(format_args!("cannot write {}", path.display()), cause)
}

impl Table {
    fn parts(&self, scale: Scale) -> i32 {
        ((self.row_groups * scale.0).ceil() as i32).max(1)
    }

    fn write(&self, scale: Scale, folder: &Path) -> Result<()> {
        fs::create_dir(folder).map_err(|error| unwritable(folder, error))?;
        let parts = self.parts(scale);
        let progress = Progress::show(self.name);
        for (number, first) in (0..parts).step_by(ROW_GROUPS_PER_FILE as usize).enumerate() {
            let path = folder.join(format!("part-{number:05}.parquet"));
            let range = first..parts.min(first + ROW_GROUPS_PER_FILE);
            let written = self.write_file(scale, range, &path, &progress);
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
        scale: Scale,
        range: Range<i32>,
        path: &Path,
        progress: &Progress,
    ) -> parquet::errors::Result<()> {
        let parts = self.parts(scale);
        let schema = (self.rows)(scale.0, 1, parts).schema();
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
                        let _ = sender.send(encode((self.rows)(scale.0, part + 1, parts), columns));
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

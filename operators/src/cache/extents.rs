//! Finds the rows of a segment that are on the device already, as part of another.
//!
//! So a table that has gained a file loads only that, and two filters share the row groups that both
//! read. The rows are copied on the device, since a query is fastest over one long column.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use pelton_gpu::{Buffer, Column, Device, Encoding, Result};

use super::table::TableId;

/// New rows are read in about so many parts.
const PARTS: usize = 256;

/// One version of a row group or a file.
pub(super) struct Extent {
    pub id: TableId,
    pub file: PartitionedFile,
    pub rows: usize,
}

/// Where the extents of a segment lie among its rows.
pub(super) struct Positions(HashMap<TableId, Range<usize>>);

/// Neighbouring extents of a new segment.
pub(super) enum Stretch {
    /// These rows of the other segment.
    Known(Range<usize>),
    /// With their number of rows.
    New(Vec<FileGroup>, usize),
}

impl Positions {
    pub fn of(extents: &[Extent]) -> Self {
        let mut end = 0;
        let place = |extent: &Extent| {
            end += extent.rows;
            (extent.id, end - extent.rows..end)
        };
        Self(extents.iter().map(place).collect())
    }

    pub fn shared_rows(&self, extents: &[Extent]) -> usize {
        extents.iter().filter(|extent| self.0.contains_key(&extent.id)).map(|own| own.rows).sum()
    }

    pub fn divide(&self, extents: &[Extent]) -> Vec<Stretch> {
        let rows_of = |extent: &Extent| self.0.get(&extent.id);
        let are_neighbours =
            |a: &Extent, b: &Extent| rows_of(a).map(|a| a.end) == rows_of(b).map(|b| b.start);
        let stretch = |run: &[Extent]| {
            let rows = run.iter().map(|extent| extent.rows).sum();
            match rows_of(&run[0]) {
                Some(first) => Stretch::Known(first.start..first.start + rows),
                None => {
                    Stretch::New(run.chunks(run.len().div_ceil(PARTS)).map(joined).collect(), rows)
                }
            }
        };
        extents.chunk_by(are_neighbours).map(stretch).collect()
    }
}

/// With one range for each file.
fn joined(extents: &[Extent]) -> FileGroup {
    let join = |run: &[Extent]| match (&run[0].file.range, &run[run.len() - 1].file.range) {
        (Some(first), Some(last)) => run[0].file.clone().with_range(first.start, last.end),
        _ => run[0].file.clone(),
    };
    extents.chunk_by(|a, b| a.file.path() == b.file.path()).map(join).collect()
}

fn copy(from: &Buffer, bytes: Range<usize>, device: &Device) -> Result<Buffer> {
    let to = device.alloc(bytes.len())?;
    device.copy(from, bytes.start, &to, 0, bytes.len()).map(|()| to)
}

/// A copy of some rows. Text still refers to the same heap.
pub(super) fn slice(column: &Column, rows: &Range<usize>, device: &Device) -> Result<Column> {
    let width = column.encoding.width();
    Ok(Column {
        encoding: column.encoding.clone(),
        values: copy(&column.values, rows.start * width..rows.end * width, device)?,
        nulls: column.nulls.as_ref().map(|nulls| copy(nulls, rows.clone(), device)).transpose()?,
    })
}

/// The cache can drop only a column that shares no buffer.
pub(super) fn with_own_heap(mut column: Column, device: &Device) -> Result<Column> {
    if let Some(heap) = column.heap().filter(|heap| heap.is_shared()) {
        column.encoding = Encoding::Text(copy(heap, 0..heap.len(), device)?);
    }
    Ok(column)
}

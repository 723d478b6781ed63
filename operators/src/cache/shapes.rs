//! Guesses how columns will be encoded before they are loaded, so that kernels can be written meanwhile.
//! A wrong guess costs only a kernel that is not used.

use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use pelton_gpu::{Buffer, Column, Encoding};

use super::loading::{Loader, filled, missing};
use super::read::read;
use crate::transfer::HostColumn;

const SAMPLE_ROWS: usize = 1 << 13;
/// Texts that repeat so often in a sample are likely to be few in all.
const REPEATS: usize = 4;

impl Loader<'_> {
    /// From the files' statistics, and where those say too little, from the first rows of `parts`.
    pub fn guess_shapes(&self, parts: &[FileGroup], columns: &[usize]) -> Option<Vec<Column>> {
        let rows = self.table.likely_batch_rows();
        let stated = |&column: &usize| {
            let (bounds, has_nulls) = (self.table.bounds(column)?, self.table.has_nulls(column)?);
            Some(Column::unallocated(Encoding::Int(bounds), has_nulls, rows))
        };
        let stated = Vec::from_iter(columns.iter().map(stated));
        let others = missing(columns, &stated);
        let samples = if others.is_empty() { Vec::new() } else { self.sample(parts, &others)? };
        let sampled = others.iter().zip(samples).map(|(&column, sample)| {
            let shape = sample.shape();
            let encoding = match shape.encoding {
                Encoding::Coded(texts)
                    if sample.rows() < rows && texts.entries().len() * REPEATS > sample.rows() =>
                {
                    Encoding::Text(Buffer::unallocated(rows))
                }
                encoding => encoding,
            };
            let has_nulls = self.table.has_nulls(column).unwrap_or(shape.nulls.is_some());
            Column::unallocated(encoding, has_nulls, rows)
        });
        Some(filled(stated, sampled))
    }

    fn sample(&self, parts: &[FileGroup], columns: &[usize]) -> Option<Vec<HostColumn>> {
        let scan = FileScanConfigBuilder::from(self.table.scan(parts.get(..1)?, columns).ok()?);
        let (scan, mut sample) = (scan.with_limit(Some(SAMPLE_ROWS)).build(), None);
        read(scan, (self.context, self.runtime), self.query, usize::MAX, &mut |wave| {
            sample = (wave.rows > 0).then(|| wave.into_columns());
            Ok(())
        })
        .ok()?;
        sample
    }
}

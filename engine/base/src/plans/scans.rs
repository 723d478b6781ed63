//! How much a plan reads, and shares of its files.

use std::ops::Range;

use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, ParquetSource,
};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;

use super::PhysicalPlan;

pub fn source_of<S: DataSource>(node: &PhysicalPlan) -> Option<&S> {
    node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

pub fn file_bytes(groups: &[FileGroup]) -> u64 {
    groups.iter().flat_map(FileGroup::iter).map(|file| file.effective_size()).sum()
}

/// About how many bytes its leaves read. One that does not say counts as endless.
pub fn scanned_bytes(node: &PhysicalPlan) -> u64 {
    if let Some(scan) = source_of::<FileScanConfig>(node) {
        let all = scan.file_schema().fields().len().max(1);
        let read = match scan.file_source.is::<ParquetSource>() {
            true => node.schema().fields().len().clamp(1, all),
            false => all,
        };
        file_bytes(&scan.file_groups) * read as u64 / all as u64
    } else if let Some(table) = source_of::<MemorySourceConfig>(node) {
        table.partitions().iter().flatten().map(|batch| batch.get_array_memory_size() as u64).sum()
    } else if node.is::<EmptyExec>() || node.is::<PlaceholderRowExec>() {
        0
    } else {
        node.children()
            .into_iter()
            .map(scanned_bytes)
            .reduce(u64::saturating_add)
            .unwrap_or(u64::MAX)
    }
}

/// A scan of only these of its partitions.
pub fn some_files(scan: &FileScanConfig, groups: Range<usize>) -> PhysicalPlan {
    let groups = scan.file_groups[groups].to_vec();
    let share = file_bytes(&groups) as f64 / file_bytes(&scan.file_groups).max(1) as f64;
    let mut statistics = scan.statistics().to_inexact();
    let columns = statistics.column_statistics.iter_mut().map(|column| &mut column.byte_size);
    for size in columns.chain([&mut statistics.num_rows, &mut statistics.total_byte_size]) {
        *size = size.with_estimated_selectivity(share);
    }
    let scan = FileScanConfigBuilder::from(scan.clone()).with_file_groups(groups);
    DataSourceExec::from_data_source(scan.with_statistics(statistics).build())
}

//! Parquet's minimum and maximum leave out NaN, so for floats they are only estimates.
//!
//! Taken as exact, a column of one number and some NaNs would be read as a constant.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use pelton_base::columns::{distrust_float_bounds, holds_floats};

fn trusts_float_bounds(statistics: &Statistics) -> bool {
    let bounds =
        statistics.column_statistics.iter().flat_map(|own| [&own.min_value, &own.max_value]);
    bounds
        .into_iter()
        .any(|bound| matches!(bound, Precision::Exact(value) if holds_floats(&value.data_type())))
}

/// Makes the bounds of floats estimates in the scans of tables that Pelton did not make.
pub fn distrust_float_statistics(
    plan: Arc<dyn ExecutionPlan>,
    _: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    let corrected = plan.transform_up(|plan| {
        let source = plan.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
        let Some(scan) = source.and_then(|source| source.downcast_ref::<FileScanConfig>()) else {
            return Ok(Transformed::no(plan));
        };
        let files = scan.file_groups.iter().flat_map(FileGroup::iter);
        if !trusts_float_bounds(&scan.statistics())
            && !files.filter_map(|file| file.statistics.as_deref()).any(trusts_float_bounds)
        {
            return Ok(Transformed::no(plan));
        }
        let scan = FileScanConfigBuilder::from(scan.clone())
            .with_file_groups(scan.file_groups.iter().map(distrust_group).collect())
            .with_statistics(distrust_float_bounds(scan.statistics()))
            .build();
        Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
    })?;
    Ok(corrected.data)
}

fn distrust_group(group: &FileGroup) -> FileGroup {
    let distrust = |statistics: &Statistics| Arc::new(distrust_float_bounds(statistics.clone()));
    let mut files = group.files().to_vec();
    for file in &mut files {
        file.statistics = file.statistics.as_deref().map(distrust);
    }
    match group.file_statistics(None) {
        Some(statistics) => FileGroup::new(files).with_statistics(distrust(statistics)),
        None => FileGroup::new(files),
    }
}

//! The statistics of several files.

use arrow::datatypes::Schema;
use datafusion::common::stats::NdvFallback;
use datafusion::common::{DataFusionError, Statistics};

/// The statistics of some files together, which all have the columns of `schema`.
pub(super) fn merge_statistics<'a>(
    parts: impl IntoIterator<Item = &'a Statistics>,
    schema: &Schema,
) -> Result<Statistics, DataFusionError> {
    Statistics::try_merge_iter_with_ndv_fallback(parts, schema, NdvFallback::Max)
}

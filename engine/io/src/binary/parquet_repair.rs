//! Puts right what some writers leave in a Parquet footer, and the decoder would take literally.

use parquet::basic::{SortOrder, Type};
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataBuilder,
};

pub(super) fn repair(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let groups = footer.row_groups();
    let rows = groups.iter().fold(0_i64, |rows, group| rows.saturating_add(group.num_rows()));
    let is_faulty = |chunk: &_| has_false_dictionary(chunk) || has_misleading_statistics(chunk);
    if rows == footer.file_metadata().num_rows()
        && !groups.iter().flat_map(|group| group.columns()).any(is_faulty)
    {
        return Ok(footer);
    }
    let mut groups = groups.to_vec();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        let mut repaired = chunk.clone().into_builder();
        if has_false_dictionary(chunk) {
            repaired = repaired.set_dictionary_page_offset(None);
        }
        if has_misleading_statistics(chunk) {
            repaired = repaired.clear_statistics();
        }
        *chunk = repaired.build()?;
    }
    // The decoder gives no more rows in a batch than the file counts, so none if that says 0.
    let file = footer.file_metadata();
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(Into::into),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaDataBuilder::new(file)
        .set_row_groups(groups)
        .set_column_index(footer.column_index().cloned())
        .set_offset_index(footer.offset_index().cloned())
        .build())
}

/// Some writers give 0 for a dictionary that is absent, or that lies at the data's own offset.
fn has_false_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk.dictionary_page_offset() == Some(0)
}

/// DataFusion takes a missing count of nulls for 0. And the first writers compared all values as
/// signed, so their bounds of text and of unsigned numbers are not bounds.
fn has_misleading_statistics(chunk: &ColumnChunkMetaData) -> bool {
    let column = chunk.column_descr();
    let is_signed = column.sort_order() == SortOrder::SIGNED
        && !matches!(column.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
    chunk.statistics().is_some_and(|known| {
        let has_old_bounds =
            known.is_min_max_deprecated() && known.min_bytes_opt() != known.max_bytes_opt();
        (known.null_count_opt().is_none() && column.max_def_level() > 0)
            || (has_old_bounds && !is_signed)
    })
}

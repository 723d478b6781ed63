//! A file source on its way to a worker.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::physical_plan::{FileGroup, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use pelton_operators::DecodedSource;

use super::readers::Readers;

/// What a task needs to read these files, unless the source is not Pelton's own.
pub(crate) fn encode_source(
    source: &dyn FileSource,
    files: &[FileGroup],
) -> Result<Option<Vec<u8>>> {
    let decoder =
        source.downcast_ref::<DecodedSource>().map(|own| own.decoder().as_ref() as &dyn Any);
    let Some(readers) = decoder.and_then(<dyn Any>::downcast_ref::<Readers>) else {
        return Ok(None);
    };
    let mut needed = BTreeMap::new();
    for file in files.iter().flat_map(FileGroup::iter) {
        needed.insert(file.path().to_string(), readers.of(file)?.clone());
    }
    Ok(Some(Readers::new(readers.format, needed).to_bytes()))
}

/// The source of all of a table's columns.
pub(crate) fn decode_source(bytes: &[u8], schema: TableSchema) -> Result<Arc<dyn FileSource>> {
    let readers: Readers = postcard::from_bytes(bytes)
        .map_err(|cause| internal_datafusion_err!("a scan cannot be decoded: {cause}"))?;
    Ok(Arc::new(DecodedSource::new(Arc::new(readers), schema)))
}

//! A file source on its way to a worker.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use pelton_operators::DecodedSource;
use serde::{Deserialize, Serialize};

use crate::binary::parquet_fetch::ParquetFiles;
use crate::logged::LoggedReaders;
use crate::readers::Readers;
use crate::struct_nulls;

#[derive(Serialize, Deserialize)]
enum Sent {
    Files(Readers),
    Logged(LoggedReaders),
}

impl Sent {
    fn encode(&self) -> Result<Option<Vec<u8>>> {
        let bytes = postcard::to_stdvec(self).map(Some);
        bytes.map_err(|cause| internal_datafusion_err!("a scan cannot be encoded: {cause}"))
    }
}

/// What a task needs to read these files, unless the source is not Pelton's own.
pub fn encode_source(source: &dyn FileSource, files: &[FileGroup]) -> Result<Option<Vec<u8>>> {
    let decoder =
        source.downcast_ref::<DecodedSource>().map(|own| own.decoder().as_ref() as &dyn Any);
    if let Some(readers) = decoder.and_then(<dyn Any>::downcast_ref::<LoggedReaders>) {
        return Sent::Logged(readers.for_files(files.iter().flat_map(FileGroup::iter))).encode();
    }
    let Some(readers) = decoder.and_then(<dyn Any>::downcast_ref::<Readers>) else {
        return Ok(None);
    };
    let mut needed = BTreeMap::new();
    for file in files.iter().flat_map(FileGroup::iter) {
        needed.insert(file.path().to_string(), readers.of(file)?.clone());
    }
    let mut sent = Readers::new(readers.format, readers.int96.clone(), needed);
    sent.survey.clone_from(&readers.survey);
    Sent::Files(sent).encode()
}

/// The source of all of a table's columns.
pub fn decode_source(bytes: &[u8], schema: TableSchema) -> Result<Arc<dyn FileSource>> {
    let sent = postcard::from_bytes(bytes)
        .map_err(|cause| internal_datafusion_err!("a scan cannot be decoded: {cause}"))?;
    Ok(Arc::new(match sent {
        Sent::Files(readers) => DecodedSource::new(Arc::new(readers), schema),
        Sent::Logged(readers) => DecodedSource::new(Arc::new(readers), schema),
    }))
}

/// Gives a decoded scan of Parquet its way of fetching back, which DataFusion does not send.
pub fn restore_fetching(scan: &mut FileScanConfig, context: &TaskContext) -> Result<()> {
    ParquetFiles::install(scan, &context.runtime_env())
}

/// The function of this name that a scan can apply.
pub fn decode_function(name: &str) -> Option<Arc<ScalarUDF>> {
    (name == struct_nulls::FUNCTION.name()).then(|| Arc::clone(&struct_nulls::FUNCTION))
}

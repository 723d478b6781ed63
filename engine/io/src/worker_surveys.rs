//! Has a cluster's workers survey text files, as a scan that gives a row for each file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DataFusionError;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableType};
use pelton_base::error::Plain;
use pelton_base::machine::cores;
use pelton_base::plans::PhysicalPlan;
use pelton_base::{Error, Result, batch_of};
use pelton_operators::{DecodedSource, Wanted};

use crate::blob::Blob;
use crate::findings::{Findings, Search};
use crate::readers::{Reader, Readers};
use crate::text::{Depth, Request, Survey};

/// The client surveys less than this sooner than a job would.
const LEAST_BYTES: u64 = 16 << 20;

#[async_trait]
pub trait Workers: Send + Sync {
    async fn read_all(
        &self,
        title: &str,
        table: Arc<dyn TableProvider>,
    ) -> Result<Vec<RecordBatch>>;
}

/// The state of a session on a cluster carries this.
pub struct OnWorkers(pub Box<dyn Workers>);

/// The surveys of the files that `older` lacks, by their paths. There are none without a cluster.
pub(crate) async fn survey_on_workers(
    search: &Search<'_>,
    older: Option<&Findings<Survey>>,
    request: Request,
    declared: Option<&SchemaRef>,
    state: &SessionState,
) -> Result<HashMap<String, Survey>> {
    let files = Vec::from_iter(
        search.files.iter().filter(|file| !older.is_some_and(|older| older.has(file))),
    );
    let is_much = files.iter().map(|file| file.meta.size).sum::<u64>() >= LEAST_BYTES;
    let Some(workers) = state.config().get_extension::<OnWorkers>().filter(|_| is_much) else {
        return Ok(HashMap::new());
    };
    let readers = files.iter().map(|file| {
        (
            file.meta.location.to_string(),
            Reader { name: file.name.clone(), text: None, members: file.members.clone() },
        )
    });
    let mut readers = Readers::new(request.format, Default::default(), readers.collect());
    readers.survey = Some(request);
    // The declared columns travel as further ones of the table, which are not read.
    let declared = declared.into_iter().flat_map(|schema| schema.fields().iter().cloned());
    let schema = Schema::new(Vec::from_iter(
        [Field::new("#survey", DataType::Binary, false).into()].into_iter().chain(declared),
    ));
    let table = Surveys {
        url: search.url.clone(),
        files: files.iter().map(|file| PartitionedFile::new_from_meta(file.meta.clone())).collect(),
        source: DecodedSource::new(
            Arc::new(readers),
            TableSchema::builder(Arc::new(schema)).build(),
        ),
    };
    let batches = workers
        .0
        .read_all(&format!("The first pass over '{}'", files[0].name), Arc::new(table))
        .await?;
    let surveys =
        batches.iter().flat_map(|batch| batch.column(0).as_binary::<i32>().iter().flatten());
    surveys
        .map(postcard::from_bytes)
        .collect::<Result<_, _>>()
        .map_err(|cause| Error::failed(format!("a worker's survey cannot be read: {cause}")))
}

/// What a worker gives for one file.
pub(crate) async fn survey_as_row(
    blob: Blob,
    request: Request,
    wanted: Wanted,
) -> Result<RecordBatch> {
    let declared = Some(&wanted.table.fields()[1..]).filter(|fields| !fields.is_empty());
    let options = request.options(
        declared.map(|fields| Schema::new(fields.to_vec()).into()),
        cores(),
        Depth::Whole,
    )?;
    let found = (blob.meta.location.to_string(), Survey::of(blob, Arc::new(options)).await?);
    let column = BinaryArray::from_iter_values([
        postcard::to_stdvec(&found).expect("a survey is plain data")
    ]);
    batch_of(&wanted.schema, vec![Arc::new(column)], 1).map_err(DataFusionError::from).plain()
}

#[derive(Debug)]
struct Surveys {
    url: ObjectStoreUrl,
    files: Vec<PartitionedFile>,
    source: DecodedSource,
}

#[async_trait]
impl TableProvider for Surveys {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("#survey", DataType::Binary, false)]))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<PhysicalPlan, DataFusionError> {
        let groups =
            FileGroup::new(self.files.clone()).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(self.url.clone(), Arc::new(self.source.clone()))
            .with_file_groups(groups);
        Ok(DataSourceExec::from_data_source(scan.with_projection_indices(Some(vec![0]))?.build()))
    }
}

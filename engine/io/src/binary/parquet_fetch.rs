//! Fetches the bytes and footers of Parquet files for DataFusion's scan. All come from the version
//! of the file that was listed, and footers are repaired.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result as Engine;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::CachedParquetMetaData;
use datafusion::datasource::physical_plan::{
    FileScanConfig, ParquetFileMetrics, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::execution::cache::cache_manager::{CachedFileMetadataEntry, FileMetadataCache};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::{
    GetOptions, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, coalesce_ranges,
};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use pelton_base::read_buffers;

use super::parquet_pages::PageLimits;
use super::parquet_repair::repair;
use crate::stores::{file_path, is_local};
use crate::version::{CHANGED, is_same_local, is_same_remote};

/// The Parquet files of one store.
#[derive(Clone, Debug)]
pub(crate) struct ParquetFiles {
    store: Arc<dyn ObjectStore>,
    is_local: bool,
    footers: Arc<FileMetadataCache>,
}

impl ParquetFiles {
    pub fn new(url: &ObjectStoreUrl, runtime: &RuntimeEnv) -> Engine<Self> {
        let footers = runtime.cache_manager.get_file_metadata_cache();
        Ok(Self { store: runtime.object_store(url)?, is_local: is_local(url), footers })
    }

    /// Makes a scan of Parquet fetch through here. Any other scan is left as it is.
    pub fn install(scan: &mut FileScanConfig, runtime: &RuntimeEnv) -> Engine<()> {
        if let Some(source) = scan.file_source.downcast_ref::<ParquetSource>() {
            let files = Arc::new(Self::new(&scan.object_store_url, runtime)?);
            scan.file_source = Arc::new(source.clone().with_parquet_file_reader_factory(files));
        }
        Ok(())
    }

    /// `tail_bytes` are fetched at first, in the hope that they hold the footer.
    pub(super) fn open(&self, file: &ObjectMeta, tail_bytes: Option<usize>) -> ParquetFile {
        let (files, meta, limits) = (self.clone(), file.clone(), PageLimits::default());
        ParquetFile { files, meta, tail_bytes, limits, fetched: Count::new() }
    }
}

impl ParquetFileReaderFactory for ParquetFiles {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        tail_bytes: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Engine<Box<dyn AsyncFileReader + Send>> {
        let fetched =
            ParquetFileMetrics::new(partition, file.path().as_ref(), metrics).bytes_scanned;
        Ok(Box::new(ParquetFile { fetched, ..self.open(&file.object_meta, tail_bytes) }))
    }
}

pub(super) struct ParquetFile {
    files: ParquetFiles,
    meta: ObjectMeta,
    tail_bytes: Option<usize>,
    /// Once the scan has asked for the footer.
    limits: PageLimits,
    fetched: Count,
}

impl ParquetFile {
    /// Goes past the cache of footers.
    pub async fn fetch_footer(&mut self, index: PageIndexPolicy) -> Result<ParquetMetaData> {
        let reader = ParquetMetaDataReader::new().with_page_index_policy(index);
        let size = self.meta.size;
        repair(reader.with_prefetch_hint(self.tail_bytes).load_and_finish(self, size).await?)
    }

    pub async fn cached_footer(&mut self) -> Result<Arc<ParquetMetaData>> {
        let cached = self.files.footers.get(&self.meta.location);
        if let Some(cached) = cached.filter(|cached| cached.is_valid_for(&self.meta))
            && let Some(footer) =
                cached.file_metadata.as_any().downcast_ref::<CachedParquetMetaData>()
        {
            return Ok(Arc::clone(footer.parquet_metadata()));
        }
        let footer = Arc::new(self.fetch_footer(PageIndexPolicy::Optional).await?);
        let kept = Arc::new(CachedParquetMetaData::new(Arc::clone(&footer)));
        let entry = CachedFileMetadataEntry::new(self.meta.clone(), kept);
        self.files.footers.put(&self.meta.location, entry);
        Ok(footer)
    }

    async fn fetch(&self, ranges: &[Range<u64>]) -> object_store::Result<Vec<Bytes>> {
        let (store, path) = (&self.files.store, &self.meta.location);
        let changed =
            || object_store::Error::Precondition { path: path.to_string(), source: CHANGED.into() };
        if self.files.is_local {
            let bytes = store.get_ranges(path, ranges).await;
            return match file_path(path).metadata() {
                Ok(found) if is_same_local(&self.meta, &found) => bytes,
                Ok(_) => Err(changed()),
                Err(_) => bytes.and(Err(changed())),
            };
        }
        let request = |range: Range<u64>| async move {
            let reply = store.get_opts(path, GetOptions::new().with_range(Some(range))).await?;
            if is_same_remote(&self.meta, &reply.meta) {
                reply.bytes().await
            } else {
                Err(changed())
            }
        };
        coalesce_ranges(ranges, request, OBJECT_STORE_COALESCE_DEFAULT).await
    }
}

impl AsyncFileReader for ParquetFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|pieces| Ok(pieces?.remove(0))).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        Box::pin(async move {
            if ranges.iter().any(|range| range.start > range.end || range.end > self.meta.size) {
                return Err(ParquetError::EOF("its footer names bytes past its end".into()));
            }
            let bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
            let _fetching = read_buffers::reserve(bytes as usize).await;
            let pieces = self.fetch(&ranges).await;
            let pieces = pieces.map_err(|cause| ParquetError::External(cause.into()))?;
            ranges
                .iter()
                .zip(&pieces)
                .try_for_each(|(range, own)| self.limits.check(range.start, own))?;
            self.fetched.add(pieces.iter().map(Bytes::len).sum());
            Ok(pieces)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        Box::pin(async {
            let footer = self.cached_footer().await?;
            self.limits = PageLimits::of(&footer);
            Ok(footer)
        })
    }
}

//! Looks into a table's files, on all of a session's threads, for their schema and statistics.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::SessionState;
use futures::future::{Either, ready};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use super::binary::parquet_footers::{Footers, are_many_and_small};
use super::binary::{self, Description};
use super::blob::Blob;
use super::format::{Format, unknown_format};
use super::listing::{File, Listing};
use super::readers::{Reader, Readers};
use super::snapshot::Snapshot;
use super::source::Source;
use super::stores::is_local;
use super::{schema, text};
use crate::error::Plain;
use crate::{Error, Result};

/// The fewest remote files that are looked into at once.
const REQUESTS_AT_ONCE: usize = 16;
const SMALL_BYTES: u64 = 1 << 20;

/// What reads a table's files.
#[derive(Debug)]
pub(super) enum Scanner {
    Parquet(Arc<dyn FileFormat>),
    Own(Arc<Readers>),
}

type ByVersion<T> = HashMap<Path, (ObjectMeta, T)>;

#[derive(Debug, Default)]
pub(super) struct Known {
    descriptions: ByVersion<Description>,
    surveys: ByVersion<Arc<text::Survey>>,
}

impl Known {
    pub fn survey(&self, path: &Path) -> Option<&text::Survey> {
        Some(&self.surveys.get(path)?.1)
    }

    pub fn schema(&self, path: &Path) -> Option<&SchemaRef> {
        Some(&self.descriptions.get(path)?.1.schema)
    }
}

/// What the files themselves hold.
pub(super) struct Contents {
    pub schema: SchemaRef,
    /// One for each file.
    pub statistics: Vec<Arc<Statistics>>,
    pub scanner: Scanner,
    pub known: Known,
}

pub(super) struct Inspection<'a> {
    pub format: Format,
    /// Those that hold anything.
    pub files: Vec<&'a File>,
    source: &'a Source,
    listing: &'a Listing,
    store: Arc<dyn ObjectStore>,
    older: Option<&'a Known>,
    state: &'a SessionState,
}

impl<'a> Inspection<'a> {
    pub fn new(
        source: &'a Source,
        listing: &'a Listing,
        older: Option<&'a Snapshot>,
        state: &'a SessionState,
    ) -> Result<Self> {
        let store = state.runtime_env().object_store(&listing.url).plain()?;
        let open = |file: &File| Blob::new(&file.name, &file.meta, &listing.url, &store);
        let format = match source.declaration.format.as_deref() {
            Some(name) => Format::named(name).ok_or_else(|| unknown_format(name))?,
            None => Format::common(&listing.files, open, source.locations[0].is_pipe())?,
        };
        // Hadoop and Hive leave an empty file for a task that had no rows. Parquet's writers do not,
        // so there it is a damaged one.
        let files =
            listing.files.iter().filter(|file| file.meta.size > 0 || format == Format::Parquet);
        let older = older.filter(|older| older.format == format).map(|older| &older.known);
        Ok(Self { format, files: files.collect(), source, listing, store, older, state })
    }

    pub async fn run(&self, declared: Option<SchemaRef>) -> Result<Contents> {
        if self.format.is_text() {
            return self.text(declared).await;
        }
        let (format, options) = (self.format, &self.source.declaration.options);
        let is_foreign = |key: &&String| format != Format::Parquet || !key.starts_with("format.");
        if let Some(key) = options.keys().find(is_foreign) {
            let (option, format) = (key.trim_start_matches("format."), format.title());
            return Err(Error::unsupported(format!("the option '{option}' of a {format} table")));
        }
        let (descriptions, scanner) = if format == Format::Parquet {
            let factory = self.state.get_file_format_factory(format.name());
            let parquet = factory
                .ok_or_else(|| unknown_format(format.name()))?
                .create(self.state, options)
                .plain()?;
            let are_small = is_local(&self.listing.url) && are_many_and_small(&self.files);
            let (format, store) = (Arc::clone(&parquet), Arc::clone(&self.store));
            let footers = Arc::new(Footers::new(format, self.state, store, are_small));
            let describe = |blob| Arc::clone(&footers).describe(blob);
            let descriptions = self.each(|known| &known.descriptions, describe).await?;
            let are_alike = || descriptions.iter().map(|file| &file.schema).all_equal();
            let is_plain = options.is_empty() && declared.is_none();
            let is_julian = descriptions.iter().any(|file| file.is_julian);
            let scanner = match is_julian || (are_small && is_plain && are_alike()) {
                true => self.readers(std::iter::repeat(None)),
                false => Scanner::Parquet(parquet),
            };
            (descriptions, scanner)
        } else {
            let describe = |blob| async move { binary::describe(format, &blob) };
            let descriptions = self.each(|known| &known.descriptions, describe).await?;
            (descriptions, self.readers(std::iter::repeat(None)))
        };
        let schema = match declared {
            Some(declared) => schema::respell(&declared, &descriptions),
            None => schema::merge(&self.files, &descriptions)?,
        };
        let statistics = descriptions.iter().map(|file| schema::restate(file, &schema)).collect();
        let known = Known { descriptions: self.by_version(descriptions), ..Known::default() };
        Ok(Contents { schema, statistics, scanner, known })
    }

    async fn text(&self, declared: Option<SchemaRef>) -> Result<Contents> {
        let declaration = &self.source.declaration;
        let mut options = text::Options {
            format: self.format,
            declared,
            threads: self.state.config().target_partitions(),
            has_header: self.state.config_options().catalog.has_header,
            delimiter: (declaration.format.as_deref() == Some("tsv")).then_some(b'\t'),
            ..Default::default()
        };
        options.apply(&declaration.options)?;
        let options = Arc::new(options);
        let survey = |blob| text::Survey::of(blob, Arc::clone(&options));
        let surveys = self.each(|known| &known.surveys, survey).await?;
        let (schema, readers) = text::table(&surveys, &options)?;
        let statistics = surveys.iter().zip(&self.files).map(|(survey, file)| {
            Statistics::new_unknown(&schema)
                .with_num_rows(Precision::Exact(survey.rows))
                .with_total_byte_size(Precision::Inexact(file.meta.size as usize))
                .into()
        });
        let (statistics, scanner) =
            (statistics.collect(), self.readers(readers.into_iter().map(Some)));
        let known = Known { surveys: self.by_version(surveys), ..Known::default() };
        Ok(Contents { schema, statistics, scanner, known })
    }

    fn readers(&self, texts: impl Iterator<Item = Option<text::Reader>>) -> Scanner {
        let readers = self.files.iter().zip(texts).map(|(file, text)| {
            (file.meta.location.to_string(), Reader { name: file.name.clone(), text })
        });
        Scanner::Own(Arc::new(Readers::new(self.format, readers.collect())))
    }

    fn by_version<T>(&self, results: Vec<T>) -> ByVersion<T> {
        let versions = self.files.iter().map(|file| file.meta.clone());
        versions
            .zip(results)
            .map(|(meta, result)| (meta.location.clone(), (meta, result)))
            .collect()
    }

    /// Runs `task` for each file, unless the file is unchanged and its result was kept.
    async fn each<T, F>(
        &self,
        kept: fn(&Known) -> &ByVersion<T>,
        task: impl Fn(Blob) -> F + Sync,
    ) -> Result<Vec<T>>
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        // A task for each small local file would cost more than its work.
        let is_small = |file: &&File| file.meta.size <= SMALL_BYTES;
        let together = match is_local(&self.listing.url) && self.files.iter().all(is_small) {
            true => (self.files.len() / (4 * self.state.config().target_partitions())).clamp(1, 64),
            false => 1,
        };
        let start = |file: &&File| match self
            .older
            .and_then(|older| kept(older).get(&file.meta.location))
        {
            Some((then, known)) if *then == file.meta => Either::Left(ready(Ok(known.clone()))),
            _ => Either::Right(task(Blob::new(
                &file.name,
                &file.meta,
                &self.listing.url,
                &self.store,
            ))),
        };
        let results = async |first: usize| {
            let work = Vec::from_iter(self.files[first..].iter().take(together).map(start));
            let outcome = SpawnedTask::spawn(async move {
                let mut results = Vec::with_capacity(work.len());
                for file in work {
                    results.push(file.await?);
                }
                Ok(results)
            });
            outcome.await.unwrap_or_else(|failure| {
                Err(DataFusionError::ExecutionJoin(failure.into())).plain()
            })
        };
        let threads = self.state.config().target_partitions();
        // A large text file keeps all threads busy by itself.
        let at_once = match (self.format.is_text(), is_local(&self.listing.url)) {
            (true, true) => 2 * threads,
            (true, false) => REQUESTS_AT_ONCE.max(threads),
            (false, _) => 4 * REQUESTS_AT_ONCE.max(threads),
        };
        stream::iter((0..self.files.len()).step_by(together))
            .map(|first| results(first))
            .buffered(at_once)
            .try_concat()
            .await
    }
}

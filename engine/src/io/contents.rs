//! Makes one table of what its files hold: a schema, statistics, and a way to read them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::file_format::FileFormat;
use datafusion::execution::SessionState;
use futures::future::ready;
use itertools::Itertools;
use object_store::path::Path;

use super::binary::parquet_footers::Footers;
use super::binary::{self, Description};
use super::bundles::are_many_and_small;
use super::findings::{Findings, Search};
use super::format::{Format, unknown_format};
use super::listing::{File, Listing};
use super::readers::{Reader, Readers};
use super::source::Declaration;
use super::stores::is_local;
use super::{schema, text};
use crate::error::Plain;
use crate::{Error, Result};

/// What reads a table's files.
#[derive(Debug)]
pub(super) enum Scanner {
    Parquet(Arc<dyn FileFormat>),
    Own(Arc<Readers>),
}

/// What was learnt of each file, for the next snapshot to keep.
#[derive(Debug, Default)]
pub(super) struct Known {
    descriptions: Findings<Description>,
    surveys: Findings<text::Survey>,
}

/// What was noticed in text files.
#[derive(Debug, Default)]
pub(super) struct Remarks {
    /// That of the first CSV file.
    pub delimiter: Option<u8>,
    /// How many of a file's records were skipped as bad, and what was wrong with the first.
    pub skipped: HashMap<Path, (usize, String)>,
}

/// What the files themselves hold.
pub(super) struct Contents {
    pub schema: SchemaRef,
    pub parts: Vec<Part>,
    pub scanner: Scanner,
    pub known: Known,
    pub remarks: Remarks,
}

/// A file or a bundle, as it is scanned.
pub(super) struct Part {
    pub file: File,
    pub statistics: Arc<Statistics>,
    /// For Pelton's reader of Parquet, unless it is the table's.
    pub own_schema: Option<SchemaRef>,
}

pub(super) struct Inspection<'a> {
    pub format: Format,
    pub declaration: &'a Declaration,
    pub listing: &'a Listing,
    pub older: Option<&'a Known>,
    pub state: &'a SessionState,
}

impl Inspection<'_> {
    pub async fn run(&self, declared: Option<SchemaRef>) -> Result<Contents> {
        let files = self.listing.files.iter().filter(|file| !self.format.ignores(file)).collect();
        let url = self.listing.url.clone();
        let store = self.state.runtime_env().object_store(&url).plain()?;
        let search = Search { files, url, store, threads: self.state.config().target_partitions() };
        match self.format.is_text() {
            true => self.text(search, declared).await,
            false => self.binary(search, declared).await,
        }
    }

    async fn binary(&self, search: Search<'_>, declared: Option<SchemaRef>) -> Result<Contents> {
        let (format, parquet) = (self.format, self.parquet_options()?);
        let are_bundled = self.listing.files.iter().any(|file| file.members.is_some());
        let are_small = is_local(&self.listing.url) && are_many_and_small(&self.listing.files);
        let older = self.older.map(|older| &older.descriptions);
        let (found, descriptions) = match parquet.clone() {
            Some(parquet) => {
                let store = Arc::clone(&search.store);
                let footers =
                    Arc::new(Footers::new(parquet, self.state, store, are_bundled || are_small));
                search.run(older, move |blob| Arc::clone(&footers).describe(blob)).await?
            }
            None => search.run(older, move |blob| ready(binary::describe(format, &blob))).await?,
        };
        let known = Known { descriptions, ..Known::default() };
        let (files, descriptions): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let are_alike = || descriptions.iter().map(|file| &file.schema).all_equal();
        let is_plain = self.declaration.options.is_empty() && declared.is_none();
        let is_own_parquet = parquet.is_some()
            && (are_bundled
                || descriptions.iter().any(|file| file.is_julian)
                || (are_small && is_plain && are_alike()));
        let schema = match declared {
            Some(declared) => schema::respell(&declared, &descriptions),
            None => schema::merge(&files, &descriptions)?,
        };
        let parts = Vec::from_iter(files.into_iter().zip(descriptions).map(|(file, own)| {
            let differs = is_own_parquet && own.schema.fields() != schema.fields();
            let own_schema = differs.then(|| Arc::clone(&own.schema));
            Part { file, statistics: schema::restate(&own, &schema), own_schema }
        }));
        let scanner = match parquet {
            Some(parquet) if !is_own_parquet => Scanner::Parquet(parquet),
            _ => self.readers(&parts, std::iter::repeat(None)),
        };
        Ok(Contents { schema, parts, scanner, known, remarks: Remarks::default() })
    }

    /// DataFusion's Parquet with the table's options. The other binary formats take none.
    fn parquet_options(&self) -> Result<Option<Arc<dyn FileFormat>>> {
        let (format, options) = (self.format, &self.declaration.options);
        let is_foreign = |key: &&String| format != Format::Parquet || !key.starts_with("format.");
        if let Some(key) = options.keys().find(is_foreign) {
            let (option, format) = (key.trim_start_matches("format."), format.title());
            return Err(Error::unsupported(format!("the option '{option}' of a {format} table")));
        } else if format != Format::Parquet {
            return Ok(None);
        }
        let factory = self.state.get_file_format_factory(format.name());
        let factory = factory.ok_or_else(|| unknown_format(format.name()))?;
        factory.create(self.state, options).plain().map(Some)
    }

    async fn text(&self, search: Search<'_>, declared: Option<SchemaRef>) -> Result<Contents> {
        let mut options = text::Options {
            format: self.format,
            declared,
            threads: search.threads,
            has_header: self.state.config_options().catalog.has_header,
            delimiter: (self.declaration.format.as_deref() == Some("tsv")).then_some(b'\t'),
            ..Default::default()
        };
        options.apply(&self.declaration.options)?;
        let options = Arc::new(options);
        let shared = Arc::clone(&options);
        let survey = move |blob| text::Survey::of(blob, Arc::clone(&shared));
        let (found, surveys) = search.run(self.older.map(|older| &older.surveys), survey).await?;
        let known = Known { surveys, ..Known::default() };
        let skipped = found.iter().filter_map(|(file, survey)| {
            survey.skipped.clone().map(|skipped| (file.meta.location.clone(), skipped))
        });
        let delimiter = found.first().and_then(|(_, survey)| survey.delimiter());
        let remarks = Remarks { delimiter, skipped: skipped.collect() };
        let (files, surveys): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let (schema, readers) = text::table(&surveys, &options)?;
        let parts = Vec::from_iter(files.into_iter().zip(surveys).map(|(file, survey)| {
            let statistics = Statistics::new_unknown(&schema)
                .with_num_rows(Precision::Exact(survey.rows))
                .with_total_byte_size(Precision::Inexact(file.meta.size as usize));
            Part { file, statistics: statistics.into(), own_schema: None }
        }));
        let scanner = self.readers(&parts, readers.into_iter().map(Some));
        Ok(Contents { schema, parts, scanner, known, remarks })
    }

    fn readers(
        &self,
        parts: &[Part],
        texts: impl Iterator<Item = Option<text::Reader>>,
    ) -> Scanner {
        let readers = parts.iter().zip(texts).map(|(Part { file, .. }, text)| {
            let reader = Reader { name: file.name.clone(), text, members: file.members.clone() };
            (file.meta.location.to_string(), reader)
        });
        Scanner::Own(Arc::new(Readers::new(self.format, readers.collect())))
    }
}

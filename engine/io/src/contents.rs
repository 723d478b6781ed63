//! Makes one table of what its files hold: a schema, statistics, and a way to read them.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::execution::SessionState;
use futures::future::ready;
use itertools::Itertools;
use parking_lot::Mutex;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};

use crate::binary::Description;
use crate::binary::parquet_fetch::ParquetFiles;
use crate::binary::parquet_footers::{Footers, Int96};
use crate::blob::Blob;
use crate::bundles::are_many_and_small;
use crate::declaration::Declaration;
use crate::file::File;
use crate::findings::{Findings, Search};
use crate::format::{Format, unknown_format};
use crate::listing::Listing;
use crate::readers::{Reader, Readers};
use crate::stores::is_local;
use crate::worker_surveys::survey_on_workers;
use crate::{binary, names, schema, text};

/// What reads a table's files.
#[derive(Debug)]
pub(super) enum Scanner {
    /// DataFusion's. It needs help with the required fields of a struct that can be null.
    Parquet {
        options: Box<TableParquetOptions>,
        has_required_fields: bool,
    },
    Own(Arc<Readers>),
}

/// What was learnt of each file, for the next snapshot to keep.
#[derive(Debug, Default)]
pub(super) struct Known {
    descriptions: Findings<Description>,
    surveys: Findings<text::Survey>,
    /// The declared columns that the surveys were made for.
    declared: Option<SchemaRef>,
}

/// What was noticed in text files.
#[derive(Debug, Default)]
pub(super) struct Remarks {
    /// How CSV files are written.
    pub style: Option<text::Style>,
    /// What was guessed, in a way that may surprise.
    pub guesses: Vec<String>,
    /// How many records were skipped as bad, and what was wrong with the first.
    pub skipped: Option<(usize, String)>,
}

/// What the files themselves hold.
pub(super) struct Contents {
    pub schema: SchemaRef,
    pub parts: Vec<Part>,
    pub scanner: Scanner,
    pub known: Known,
    pub remarks: Remarks,
    /// The keys of folders that every file also holds as a column.
    pub stored_keys: Vec<String>,
    /// Whether the survey of some file has stopped before its end.
    pub is_cut_short: bool,
}

/// A file or a bundle, as it is scanned.
pub(super) struct Part {
    pub file: File,
    pub statistics: Arc<Statistics>,
}

#[derive(Clone, Copy)]
pub(super) struct Inspection<'a> {
    pub format: Format,
    pub declaration: &'a Declaration,
    pub listing: &'a Listing,
    /// Those of the listing that are looked into, and for text how far.
    pub files: &'a [&'a File],
    pub depth: text::Depth,
    /// The keys of the files' folders.
    pub keys: &'a [String],
    pub older: Option<&'a Known>,
    pub state: &'a SessionState,
}

impl Inspection<'_> {
    pub async fn run(&self, declared: Option<SchemaRef>) -> Result<Contents> {
        let files = self.files.to_vec();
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
        let (found, descriptions) = match &parquet {
            Some(parquet) => {
                let files = ParquetFiles::new(&search.url, self.state.runtime_env()).plain()?;
                let (options, are_small) = (parquet.global.clone(), are_bundled || are_small);
                let wants_statistics = self.state.config().collect_statistics();
                let footers = Arc::new(Footers::new(files, options, wants_statistics, are_small));
                search.run(older, move |blob| Arc::clone(&footers).describe(blob)).await?
            }
            None => search.run(older, move |blob| ready(binary::describe(format, &blob))).await?,
        };
        let known = Known { descriptions, ..Known::default() };
        let (files, descriptions): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let schemas = Vec::from_iter(descriptions.iter().map(|file| file.schema.fields()).dedup());
        let holds = |fields: &Fields, key: &str| {
            fields.iter().any(|field| names::are_alike(field.name(), key))
        };
        let (stored_keys, lent_keys) =
            self.divide_keys(|key| schemas.iter().all(|fields| holds(fields, key)));
        let is_plain = self.declaration.options.is_empty() && declared.is_none();
        let schema = match declared {
            Some(declared) => {
                schema::check_overlap(&declared, &files, &descriptions)?;
                schema::respell(&declared, &descriptions)
            }
            None => {
                let merged = schema::merge(&files, &descriptions)?;
                let own = merged.fields().iter().filter(|field| {
                    !lent_keys.iter().any(|key| names::are_alike(key, field.name()))
                });
                Arc::new(Schema::new(Fields::from_iter(own.cloned())))
            }
        };
        let is_own_parquet = are_bundled
            || (are_small && is_plain && schemas.len() == 1)
            || descriptions.iter().any(|file| file.needs_own_reader)
            || schemas.iter().any(|own| names::are_respelt(schema.fields(), own));
        let has_required_fields = descriptions.iter().any(|file| file.has_required_fields);
        let parts = files.into_iter().zip(&descriptions);
        let parts = Vec::from_iter(
            parts.map(|(file, own)| Part { file, statistics: schema::restate(own, &schema) }),
        );
        let scanner = match parquet {
            Some(options) if !is_own_parquet => {
                Scanner::Parquet { options: options.into(), has_required_fields }
            }
            parquet => {
                let int96 = parquet.map(|options| Int96::of(&options.global)).unwrap_or_default();
                self.readers(&parts, int96, std::iter::repeat(None))
            }
        };
        Ok(Contents {
            schema,
            parts,
            scanner,
            known,
            remarks: Remarks::default(),
            stored_keys,
            is_cut_short: false,
        })
    }

    /// The keys whose values come from the files, and those whose values come from the folders.
    fn divide_keys(&self, is_in_all_files: impl Fn(&str) -> bool) -> (Vec<String>, Vec<String>) {
        let is_declared = !self.declaration.partition_columns.is_empty();
        self.keys.iter().cloned().partition(|key| !is_declared && is_in_all_files(key))
    }

    /// DataFusion's Parquet with the table's options. The other binary formats take none.
    fn parquet_options(&self) -> Result<Option<TableParquetOptions>> {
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
        let parquet = factory.create(self.state, options).plain()?;
        Ok(parquet.downcast_ref::<ParquetFormat>().map(|parquet| parquet.options().clone()))
    }

    async fn text(&self, search: Search<'_>, declared: Option<SchemaRef>) -> Result<Contents> {
        let request = text::Request {
            format: self.format,
            has_header: self.state.config_options().catalog.has_header,
            is_tsv: self.declaration.format.as_deref() == Some("tsv"),
            options: self.declaration.options.clone().into_iter().collect(),
        };
        let options = Arc::new(request.options(declared.clone(), search.threads, self.depth)?);
        let older =
            self.older.filter(|older| older.declared == declared).map(|older| &older.surveys);
        let from_workers = match options.depth {
            text::Depth::Whole => {
                survey_on_workers(&search, older, request, declared.as_ref(), self.state).await?
            }
            _ => Default::default(),
        };
        let (shared, from_workers) = (Arc::clone(&options), Mutex::new(from_workers));
        let survey = move |blob: Blob| {
            let (made, options) =
                (from_workers.lock().remove(blob.meta.location.as_ref()), Arc::clone(&shared));
            async {
                if let Some(made) = made { Ok(made) } else { text::Survey::of(blob, options).await }
            }
        };
        let (found, surveys) = search.run(older, survey).await?;
        let known = Known { surveys, declared, ..Known::default() };
        let (files, surveys): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let (stored_keys, lent_keys) =
            self.divide_keys(|key| surveys.iter().all(|survey| survey.holds(key)));
        let text::Table { schema, readers, style, guesses } =
            text::table(&surveys, &options, &lent_keys)?;
        let skipped = surveys.iter().filter_map(|survey| survey.skipped.clone());
        let skipped = skipped.reduce(|(count, first), (more, _)| (count + more, first));
        let remarks = Remarks { style, guesses, skipped };
        let is_cut_short = surveys.iter().any(|survey| survey.is_cut_short());
        let parts = Vec::from_iter(files.into_iter().zip(surveys).map(|(file, survey)| {
            let statistics = Statistics::new_unknown(&schema)
                .with_num_rows(survey.rows_among(file.meta.size))
                .with_total_byte_size(Precision::Inexact(file.meta.size as usize));
            Part { file, statistics: statistics.into() }
        }));
        let scanner = self.readers(&parts, Int96::default(), readers.into_iter().map(Some));
        Ok(Contents { schema, parts, scanner, known, remarks, stored_keys, is_cut_short })
    }

    fn readers(
        &self,
        parts: &[Part],
        int96: Int96,
        texts: impl Iterator<Item = Option<text::Reader>>,
    ) -> Scanner {
        let readers = parts.iter().zip(texts).map(|(Part { file, .. }, text)| {
            let reader = Reader { name: file.name.clone(), text, members: file.members.clone() };
            (file.meta.location.to_string(), reader)
        });
        Scanner::Own(Arc::new(Readers::new(self.format, int96, readers.collect())))
    }
}

//! One version of a table with a log, as queries see it.

use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as Engine, ScalarValue, Statistics};
use datafusion::datasource::listing::helpers::expr_applicable_for_cols;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use parking_lot::Mutex;
use pelton_base::Result;
use pelton_base::error::Plain;

use super::pruning::FileIndex;
use super::scan::Scan;
use super::{Contents, Moment, Version};
use crate::binary::Description;
use crate::findings::Findings;

/// The name of the column that [`LoggedTable::with_file_numbers`] adds.
pub const FILE_NUMBER: &str = "#file";

type Newest = (Arc<dyn Version>, Arc<FileIndex>, Arc<[usize]>);

#[derive(Clone, Debug)]
pub struct LoggedTable {
    pub version: Arc<dyn Version>,
    pub(super) index: Arc<FileIndex>,
    /// The footers that its last scan needed.
    pub(super) footers: Arc<Mutex<Arc<Findings<Description>>>>,
    pub(super) schema: SchemaRef,
    /// Positions among the version's files.
    files: Arc<[usize]>,
    /// Whether each partition's files are read by as few tasks as can be.
    pub(super) compacts_to: Option<u64>,
    /// The newest version that it or a clone has found, so that no commit is read twice.
    newest: Arc<Mutex<Newest>>,
    /// When its log was read, unless it is to stay at this version.
    pub(crate) opened: Option<Instant>,
}

impl LoggedTable {
    /// `opened` is when the search for this version began.
    pub fn new(version: Arc<dyn Version>, opened: Instant) -> Result<Self> {
        let index = FileIndex::new(version.contents()).plain();
        let index = Arc::new(index.map_err(|cause| version.contents().folder.error(cause))?);
        let files: Arc<[usize]> = (0..version.contents().files.len()).collect();
        Ok(Self {
            schema: Arc::clone(&index.schema),
            newest: Arc::new(Mutex::new((
                Arc::clone(&version),
                Arc::clone(&index),
                Arc::clone(&files),
            ))),
            files,
            footers: Arc::default(),
            compacts_to: None,
            opened: Some(opened),
            version,
            index,
        })
    }

    pub fn contents(&self) -> &Contents {
        self.version.contents()
    }

    /// The table as it is now, unless it is pinned.
    pub async fn latest(&self) -> Result<Self> {
        if self.opened.is_none() {
            return Ok(self.clone());
        }
        let (opened, mut newest) = (Instant::now(), self.newest.lock().clone());
        let version = Arc::clone(&newest.0).latest().await?;
        if !Arc::ptr_eq(&version, &newest.0) {
            newest = Self::new(version, opened)?.newest.lock().clone();
            *self.newest.lock() = newest.clone();
        }
        let (version, index, files) = newest;
        Ok(Self {
            schema: Arc::clone(&index.schema),
            opened: Some(opened),
            version,
            index,
            files,
            ..self.clone()
        })
    }

    pub async fn at(&self, moment: Moment) -> Result<Self> {
        Ok(Self::new(self.version.at(moment).await?, Instant::now())?.pinned())
    }

    /// It stays at this version.
    pub fn pinned(&self) -> Self {
        Self { opened: None, ..self.clone() }
    }

    /// The rows of the files at these positions.
    pub fn of_files(&self, files: &[usize]) -> Self {
        Self { files: files.into(), ..self.pinned() }
    }

    /// With a last column that gives the position of each row's file.
    pub fn with_file_numbers(&self) -> Self {
        let number = Arc::new(Field::new(FILE_NUMBER, DataType::Int64, false));
        let fields = self.index.schema.fields().iter().cloned().chain([number]);
        Self { schema: Arc::new(Schema::new(Vec::from_iter(fields))), ..self.pinned() }
    }

    /// The files that are worth rewriting as files of this size, among those that pass a filter on
    /// partitions. A write of this table's rows does that.
    pub fn to_compact(
        &self,
        size: u64,
        filters: Vec<Expr>,
        state: &dyn Session,
    ) -> Result<(Self, Vec<usize>)> {
        let (files, passing) =
            (&self.contents().files, self.index.passing(filters, Vec::new(), state).plain()?);
        let is_untidy = |at: &usize| !files[*at].deletes.is_empty();
        let candidates = (0..files.len())
            .filter(|at| passing[*at] && (files[*at].size < size / 2 || is_untidy(at)));
        let partitions = candidates.into_group_map_by(|&at| &files[at].partition).into_values();
        let partitions = partitions.filter(|own| own.len() > 1 || own.iter().any(is_untidy));
        let chosen = partitions.sorted().concat();
        Ok((Self { compacts_to: Some(size), ..self.of_files(&chosen) }, chosen))
    }

    /// Whether the files' partitions alone decide the filter.
    pub fn selects_partitions(&self, filter: &Expr) -> bool {
        let names = self.index.keys.iter().map(|&key| self.schema.field(key).name().as_str());
        !self.index.keys.is_empty() && expr_applicable_for_cols(&Vec::from_iter(names), filter)
    }

    /// Whether all of a file's rows have one value in the column.
    pub fn is_key(&self, column: usize) -> bool {
        self.index.keys.contains(&column)
    }

    /// The names and values of each partition that has files.
    pub fn partitions(&self) -> Vec<Vec<(String, ScalarValue)>> {
        let files = self.contents().files.iter();
        let named = files.map(|file| {
            let names = file.partitioning.iter().map(|field| field.name.clone());
            names.zip(file.partition.iter().cloned()).collect()
        });
        named.unique().collect()
    }

    pub(crate) fn is_same_version(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.index, &other.index)
            && Arc::ptr_eq(&self.files, &other.files)
            && self.schema == other.schema
    }

    pub(crate) fn likely_rows(&self) -> usize {
        let files = self.files.iter().map(|&at| &self.contents().files[at]);
        files
            .map(|file| file.rows.unwrap_or(file.size / 16) as usize)
            .fold(0, usize::saturating_add)
    }

    /// A plan that has parameters in place of literals reads every file. For a few large ones, the
    /// bounds of their row groups do as well.
    pub(crate) fn selects_by_literals(&self) -> bool {
        let files = || self.files.iter().map(|&at| &self.contents().files[at]);
        !self.index.keys.is_empty()
            || super::scan::are_too_many(files())
            || files().any(|file| !file.deletes.is_empty())
    }
}

#[async_trait]
impl TableProvider for LoggedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let columns = Vec::from_iter(0..self.schema.fields().len());
        Some(self.index.statistics(self.contents(), &self.files, &columns))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Engine<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.selects_partitions(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Engine<Arc<dyn ExecutionPlan>> {
        let (of_keys, others) =
            filters.iter().cloned().partition(|own| self.selects_partitions(own));
        let passing = self.index.passing(of_keys, others, state)?;
        let is_wanted =
            |at: &usize| passing[*at] && self.contents().files[*at].live_rows() != Some(0);
        let files = self.files.iter().copied().filter(is_wanted).collect();
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        Scan::new(self, columns, limit, state).plan(files).await
    }
}

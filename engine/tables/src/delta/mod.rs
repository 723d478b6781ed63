//! Delta Lake's log.

mod actions;
mod checkpoint;
mod commit;
mod features;
mod files;
mod history;
mod log;
mod statistics;

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use object_store::ObjectMeta;
use object_store::path::Path;
use pelton_base::{Error, Result};
use pelton_io::logged::{Alteration, Change, Contents, Folder, Moment, Operation, Version};

use self::actions::{Add, Metadata, Protocol, State};
use self::log::{Listing, commit_file};
use crate::catalog::TableEntry;
use crate::spark_schema::{self, SparkField};

#[derive(Debug)]
struct Delta {
    /// It is -1 before the first commit.
    number: i64,
    /// That commit's file, by which a log that has been begun again is noticed.
    mark: Option<ObjectMeta>,
    state: State,
    /// These differ from the state's while a table is being defined.
    metadata: Arc<Metadata>,
    protocol: Arc<Protocol>,
    is_new: bool,
    fields: Vec<SparkField>,
    /// One for each of the files.
    adds: Vec<Arc<Add>>,
    contents: Contents,
}

pub(crate) async fn open(folder: Folder) -> Result<Option<Arc<dyn Version>>> {
    let listing = Listing::recent(&folder).await?;
    let Some(number) = listing.newest() else { return Ok(None) };
    Delta::load(&folder, &listing, number, None).await.map(Some)
}

pub(crate) fn define(
    folder: Folder,
    table: &TableEntry,
    old: Option<&dyn Version>,
) -> Result<Arc<dyn Version>> {
    let old = old.and_then(|old| (old as &dyn Any).downcast_ref::<Delta>());
    old.map_or(Ok(()), |old| old.check_write(Operation::Overwrite))?;
    let (metadata, protocol, fields) = commit::definition(table, old)?;
    let mut contents = files::empty_table(&folder, &metadata, &protocol, &fields)?;
    // The old files are there only to be removed.
    let unpartitioned =
        old.iter().flat_map(|old| &old.contents.files).map(|file| pelton_io::logged::DataFile {
            partitioning: Arc::default(),
            partition: Vec::new(),
            ..file.clone()
        });
    contents.files = unpartitioned.collect();
    Ok(Arc::new(Delta {
        number: old.map_or(-1, |old| old.number),
        mark: None,
        state: old.map(|old| old.state.clone()).unwrap_or_default(),
        metadata: metadata.into(),
        protocol: protocol.into(),
        is_new: true,
        fields,
        adds: old.map(|old| old.adds.clone()).unwrap_or_default(),
        contents,
    }))
}

impl Delta {
    async fn load(
        folder: &Folder,
        listing: &Listing,
        number: i64,
        known: Option<(i64, &State)>,
    ) -> Result<Arc<dyn Version>> {
        let state = listing.replay(folder, number, known).await?;
        let (Some(metadata), Some(protocol)) = (state.metadata.clone(), state.protocol.clone())
        else {
            return Err(folder.error("its log lacks the table's metadata or protocol"));
        };
        if let Some(feature) = protocol.unreadable() {
            return Err(folder.error(format!("{feature} is not supported")));
        }
        let fields =
            spark_schema::parse(&metadata.schema_string).map_err(|cause| folder.error(cause))?;
        let adds = state.adds();
        let contents =
            files::with_files(files::empty_table(folder, &metadata, &protocol, &fields)?, &adds)?;
        let mark = listing.commits.get(&number).cloned();
        Ok(Arc::new(Self {
            number,
            mark,
            state,
            metadata,
            protocol,
            is_new: false,
            fields,
            adds,
            contents,
        }))
    }

    fn folder(&self) -> &Folder {
        &self.contents.folder
    }

    fn check_protocol(&self) -> Result<()> {
        self.protocol.unwritable().map_or(Ok(()), |feature| Err(self.contents.refusal(feature)))
    }
}

#[async_trait]
impl Version for Delta {
    fn contents(&self) -> &Contents {
        &self.contents
    }

    async fn latest(self: Arc<Self>) -> Result<Arc<dyn Version>> {
        let folder = self.folder();
        if let Some(mark) = &self.mark {
            let next = commit_file(folder, self.number + 1)?;
            let (own, next) =
                futures::try_join!(folder.describe(&mark.location), folder.describe(&next))?;
            let tag = |file: &ObjectMeta| {
                file.e_tag.as_deref().map(|tag| (tag.trim_matches('"').to_owned(), file.size))
            };
            if own.is_some_and(|own| tag(&own).is_some() && tag(&own) == tag(mark)) {
                if next.is_none() {
                    return Ok(self);
                }
                let listing = Listing::of(folder, Some(self.number)).await?;
                let number = listing.newest().unwrap_or(self.number);
                return Self::load(folder, &listing, number, Some((self.number, &self.state)))
                    .await;
            }
        }
        match open(folder.clone()).await? {
            None if self.is_new => Ok(self),
            found => found.ok_or_else(|| folder.error("its log is gone")),
        }
    }

    async fn at(&self, moment: Moment) -> Result<Arc<dyn Version>> {
        let listing = Listing::of(self.folder(), None).await?;
        let (oldest, newest) = (listing.oldest().unwrap_or(0), listing.newest().unwrap_or(0));
        let number = match moment {
            Moment::Number(number) => number,
            Moment::Name(name) => name.parse().map_err(|_| {
                Error::sql(format!("a Delta table's version is a number, not '{name}'"))
            })?,
            Moment::Time(time) => self.version_at(&listing, time).await?,
        };
        if !(oldest..=newest).contains(&number) {
            return Err(self
                .folder()
                .error(format!("it has no version {number}. Its log has {oldest} to {newest}")));
        }
        Self::load(self.folder(), &listing, number, None).await
    }

    fn check_write(&self, operation: Operation) -> Result<()> {
        self.check_protocol()?;
        let unheeded = features::unheeded(&self.metadata, &self.fields, operation);
        // The first rows of a table replace none.
        unheeded
            .filter(|_| !self.is_new)
            .map_or(Ok(()), |feature| Err(self.contents.refusal(feature)))
    }

    async fn commit(&self, change: &Change) -> Result<bool> {
        self.commit_change(change).await
    }

    async fn alter(&self, alteration: &Alteration) -> Result<bool> {
        self.check_protocol()?;
        self.commit_alteration(alteration).await
    }

    async fn history(&self, limit: usize) -> Result<RecordBatch> {
        self.describe_commits(limit).await
    }

    async fn obsolete_files(&self, hours: Option<f64>, checks_hours: bool) -> Result<Vec<Path>> {
        self.check_protocol()?;
        self.unneeded_files(hours, checks_hours).await
    }
}

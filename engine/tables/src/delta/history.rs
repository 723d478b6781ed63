//! A Delta table's past: its commits, their times, and the files that only old versions need.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use pelton_base::error::Plain;
use pelton_base::{Error, Result};
use pelton_io::logged::{Deletes, Folder};
use serde::Deserialize;
use serde_json::Value;

use super::actions::decoded;
use super::features::COMMIT_TIMES;
use super::log::Listing;
use super::{Delta, files};

const RETENTION: &str = "delta.deletedFileRetentionDuration";

/// The `commitInfo` of each commit, or a null.
pub(super) async fn infos(folder: &Folder, commits: Vec<Path>) -> Result<Vec<Value>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Line {
        commit_info: Option<Value>,
    }
    let first_info = |_, bytes: bytes::Bytes| {
        let mut lines = serde_json::Deserializer::from_slice(&bytes).into_iter::<Line>();
        let found = lines.find_map(|line| line.map(|own| own.commit_info).transpose()).transpose();
        found.map(Option::unwrap_or_default).map_err(|cause| format!("it is damaged ({cause})"))
    };
    folder.read_each(commits, first_info).await
}

/// Reads such as `interval 7 days`.
pub(super) fn hours_in(interval: &str) -> Option<f64> {
    let lower = interval.to_lowercase();
    let words = Vec::from_iter(lower.split_whitespace().filter(|word| *word != "interval"));
    let parts = words.chunks(2).map(|pair| {
        let units = [
            ("week", 168.0),
            ("day", 24.0),
            ("hour", 1.0),
            ("minute", 1.0 / 60.0),
            ("second", 1.0 / 3600.0),
        ];
        let unit = pair.get(1)?.trim_end_matches('s');
        Some(
            f64::from(pair[0].parse::<u32>().ok()?)
                * units.iter().find(|(name, _)| *name == unit)?.1,
        )
    });
    parts.sum::<Option<f64>>().filter(|_| !words.is_empty())
}

/// The millisecond so many hours ago.
pub(super) fn cutoff(hours: f64) -> i64 {
    Utc::now().timestamp_millis().saturating_sub((hours * 3_600_000.0) as i64)
}

impl Delta {
    /// For how many hours removed files are kept.
    pub(super) fn retention(&self) -> Result<f64> {
        let stated = self.metadata.property(RETENTION).unwrap_or("1 week");
        hours_in(stated).ok_or_else(|| {
            self.folder().error(format!("its {RETENTION} is no length of time: '{stated}'"))
        })
    }

    /// The versions and their times in milliseconds, which rise. Where a commit does not state its
    /// time, that of its file counts.
    fn times(listing: &Listing, infos: &[Value]) -> Vec<(i64, i64)> {
        let unread = listing.commits.len() - infos.len();
        let mut last = i64::MIN;
        let times = listing.commits.iter().enumerate().map(|(at, (version, file))| {
            let stated =
                at.checked_sub(unread).and_then(|at| infos[at]["inCommitTimestamp"].as_i64());
            last = stated.unwrap_or(file.last_modified.timestamp_millis().max(last + 1));
            (*version, last)
        });
        times.collect()
    }

    async fn last_infos(&self, listing: &Listing, count: usize) -> Result<Vec<Value>> {
        let files = listing.commits.values().skip(listing.commits.len().saturating_sub(count));
        infos(self.folder(), files.map(|file| file.location.clone()).collect()).await
    }

    pub(super) async fn version_at(&self, listing: &Listing, time: DateTime<Utc>) -> Result<i64> {
        let infos = self
            .last_infos(listing, if self.metadata.has(COMMIT_TIMES) { usize::MAX } else { 0 })
            .await?;
        let times = Self::times(listing, &infos);
        let found = times.iter().rev().find(|(_, own)| *own <= time.timestamp_millis());
        found.map(|(version, _)| *version).ok_or_else(|| {
            self.folder().error(format!("its log has no version from {time} or before"))
        })
    }

    pub(super) async fn describe_commits(&self, limit: usize) -> Result<RecordBatch> {
        let listing = Listing::of(self.folder(), None).await?;
        let infos = self.last_infos(&listing, limit).await?;
        let times = Self::times(&listing, &infos);
        let newest = || times.iter().rev().take(infos.len());
        let micros = TimestampMicrosecondArray::from_iter_values(
            newest().map(|(_, time)| time.saturating_mul(1000)),
        );
        let mut columns: Vec<(&str, ArrayRef)> = vec![
            (
                "version",
                Arc::new(Int64Array::from_iter_values(newest().map(|(version, _)| *version))),
            ),
            ("timestamp", Arc::new(micros.with_timezone("UTC"))),
        ];
        for name in ["operation", "operationParameters", "operationMetrics", "engineInfo"] {
            let texts = infos.iter().rev().map(|info| match &info[name] {
                Value::Null => None,
                other => Some(other.as_str().map_or_else(|| other.to_string(), Into::into)),
            });
            columns.push((name, Arc::new(StringArray::from_iter(texts))));
        }
        RecordBatch::try_from_iter_with_nullable(
            columns.into_iter().map(|(name, own)| (name, own, true)),
        )
        .map_err(Into::into)
        .plain()
    }

    pub(super) async fn unneeded_files(
        &self,
        hours: Option<f64>,
        checks_hours: bool,
    ) -> Result<Vec<Path>> {
        const AT_ONCE: usize = 32;
        let (folder, usual) = (self.folder(), self.retention()?);
        if hours.is_some_and(|hours| checks_hours && hours < usual) {
            return Err(Error::sql(format!(
                "'{}' keeps removed files for {usual} hours, and with less a running query or write could \
                 lose its files. If none runs, SET write.check_retention = false",
                folder.name
            )));
        }
        let since = cutoff(hours.unwrap_or(usual));
        // By name alone, since a log can spell one path in several ways.
        let mut needed = HashSet::new();
        let removed =
            self.state.tombstones_since(since).map(|own| (&own.path, &own.deletion_vector));
        for (path, vector) in
            self.adds.iter().map(|own| (&own.path, &own.deletion_vector)).chain(removed)
        {
            let mut paths = vec![decoded(path)];
            if let Some(Deletes::Vector { path, .. }) =
                vector.as_ref().map(|own| files::deletes(folder, own)).transpose()?
            {
                paths.push(path);
            }
            needed
                .extend(paths.iter().filter_map(|path| path.rsplit('/').next().map(str::to_owned)));
        }
        let all = folder.all_files().await?;
        let parts = |file: &Path| {
            Vec::from_iter(
                file.prefix_match(&folder.place.path)
                    .into_iter()
                    .flatten()
                    .map(|part| part.as_ref().to_owned()),
            )
        };
        // Another table may lie within this one's folder.
        let inner = all.iter().map(parts).filter_map(|own| {
            Some(
                own[..own.iter().position(|part| part == "_delta_log" || part == "metadata")?]
                    .to_vec(),
            )
        });
        let inner = HashSet::<_>::from_iter(inner.filter(|own| !own.is_empty()));
        let is_candidate = |file: &Path| {
            let (own, name) = (parts(file), file.filename().unwrap_or_default());
            (name.ends_with(".parquet") || name.starts_with("deletion_vector_"))
                && !needed.contains(name)
                && !own.iter().any(|part| part.starts_with(['_', '.']) && !part.contains('='))
                && !(1..own.len()).any(|end| inner.contains(&own[..end]))
        };
        let candidates = Vec::from_iter(
            all.iter().filter(|file| is_candidate(file)).map(|file| folder.describe(file)),
        );
        let described: Vec<_> = stream::iter(candidates).buffered(AT_ONCE).try_collect().await?;
        let old = described
            .into_iter()
            .flatten()
            .filter(|file| file.last_modified.timestamp_millis() < since);
        Ok(old.map(|file| file.location).collect())
    }
}

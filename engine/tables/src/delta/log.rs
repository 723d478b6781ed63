//! The files of `_delta_log`, and which of them make up a version.

use std::collections::BTreeMap;

use object_store::ObjectMeta;
use object_store::path::Path;
use pelton_base::Result;
use pelton_io::logged::Folder;
use serde::Deserialize;

use super::actions::{Action, State};
use super::{checkpoint, files};

const LOG: &str = "_delta_log";

pub(super) fn log_file(folder: &Folder, name: &str) -> Result<Path> {
    folder.below(&format!("{LOG}/{name}"))
}

pub(super) fn commit_file(folder: &Folder, version: i64) -> Result<Path> {
    log_file(folder, &format!("{version:020}.json"))
}

#[derive(Default)]
pub(super) struct Listing {
    pub commits: BTreeMap<i64, ObjectMeta>,
    /// The files of each checkpoint that has all its parts.
    checkpoints: BTreeMap<i64, Vec<Path>>,
}

impl Listing {
    /// Leaves out the versions before `first`.
    pub async fn of(folder: &Folder, first: Option<i64>) -> Result<Self> {
        let (mut listing, mut parts) = (Self::default(), BTreeMap::<_, Vec<Path>>::new());
        for file in
            folder.list(LOG, first.map(|version| format!("{version:020}")).as_deref()).await?
        {
            let name = Vec::from_iter(file.location.filename().unwrap_or_default().split('.'));
            let Some(version) = name[0]
                .parse()
                .ok()
                .filter(|own| name[0].len() == 20 && (0..i64::MAX).contains(own))
            else {
                continue;
            };
            match name[1..] {
                ["json"] => drop(listing.commits.insert(version, file)),
                _ if file.size == 0 => {}
                ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                    listing.checkpoints.insert(version, vec![file.location]);
                }
                ["checkpoint", _, count, "parquet"] => {
                    parts
                        .entry((version, count.parse().unwrap_or(0_usize)))
                        .or_default()
                        .push(file.location);
                }
                _ => {}
            }
        }
        for ((version, _), mut files) in
            parts.into_iter().filter(|((_, count), files)| files.len() == *count)
        {
            files.sort();
            listing.checkpoints.entry(version).or_insert(files);
        }
        Ok(listing)
    }

    /// Enough for the latest version. A long log is listed only from its last checkpoint on.
    pub async fn recent(folder: &Folder) -> Result<Self> {
        #[derive(Deserialize)]
        struct Hint {
            version: i64,
        }
        let hint = folder.read_if_there(&log_file(folder, "_last_checkpoint")?).await?;
        if let Some(Hint { version }) = hint.and_then(|json| serde_json::from_slice(&json).ok()) {
            let listing = Self::of(folder, Some(version)).await?;
            if !listing.checkpoints.is_empty() {
                return Ok(listing);
            }
        }
        Self::of(folder, None).await
    }

    pub fn newest(&self) -> Option<i64> {
        self.commits.keys().next_back().max(self.checkpoints.keys().next_back()).copied()
    }

    /// The first version that can still be put together.
    pub fn oldest(&self) -> Option<i64> {
        self.commits.get(&0).map(|_| 0).or(self.checkpoints.keys().next().copied())
    }

    /// The state at a version. `known` is that at an earlier one.
    pub async fn replay(
        &self,
        folder: &Folder,
        version: i64,
        known: Option<(i64, &State)>,
    ) -> Result<State> {
        let (mut state, mut sidecars) = (State::default(), Vec::new());
        let (mut files, first) = match (known, self.checkpoints.range(..=version).next_back()) {
            (Some((earlier, known)), _) => {
                state = known.clone();
                (Vec::new(), earlier + 1)
            }
            (None, Some((at, parts))) => (parts.clone(), at + 1),
            (None, None) => (Vec::new(), 0),
        };
        for action in read(folder, std::mem::take(&mut files)).await? {
            if let Some(sidecar) = &action.sidecar {
                sidecars.push(files::locate(folder, &format!("{LOG}/_sidecars/"), &sidecar.path)?);
            }
            state.apply(action);
        }
        read(folder, sidecars).await?.for_each(|action| state.apply(action));
        for at in first..=version {
            // A listing can miss a commit that is made while it runs.
            let file = commit_file(folder, at)?;
            if !self.commits.contains_key(&at) && folder.describe(&file).await?.is_none() {
                return Err(folder.error(format!(
                    "version {version} needs the commit {at}, which its log no longer has"
                )));
            }
            files.push(file);
        }
        read(folder, files).await?.for_each(|action| state.apply(action));
        Ok(state)
    }
}

async fn read(folder: &Folder, files: Vec<Path>) -> Result<impl Iterator<Item = Action> + use<>> {
    let are_json = Vec::from_iter(files.iter().map(|file| file.extension() == Some("json")));
    let all = folder.read_each(files, move |at, bytes| {
        let actions = match are_json[at] {
            true => serde_json::Deserializer::from_slice(&bytes)
                .into_iter()
                .collect::<Result<Vec<Action>, _>>()
                .map_err(Into::into),
            false => checkpoint::read(bytes),
        };
        actions.map_err(|cause| format!("it is damaged, or no part of a Delta log ({cause})"))
    });
    Ok(all.await?.into_iter().flatten())
}

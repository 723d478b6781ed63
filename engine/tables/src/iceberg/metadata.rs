//! Finds and reads a table's current file of metadata.

use std::collections::HashMap;
use std::io::Read;

use iceberg::spec::PartitionSpec;
use itertools::Itertools;
use object_store::path::Path;
use pelton_base::Result;
use pelton_io::logged::{Folder, from_hadoop};

use super::table_json::TableJson;
use crate::catalog::TableName;
use crate::catalog::rest::Rest;

/// What says which metadata is current.
#[derive(Clone, Debug)]
pub(super) enum Pointer {
    /// The names of the files in the table's folder.
    Folder,
    File(Path),
    Catalog(Rest, TableName),
}

#[derive(Debug)]
pub(super) struct Metadata {
    pub pointer: Pointer,
    pub folder: Folder,
    /// Differs between versions.
    version: String,
    pub table: TableJson,
    /// By their ids. The default one is among them.
    pub specs: HashMap<i32, PartitionSpec>,
}

impl Metadata {
    /// Gives `None` if there is no table, or if `known` is still current.
    pub async fn load(
        pointer: &Pointer,
        folder: &Folder,
        known: Option<&Self>,
    ) -> Result<Option<Self>> {
        let gone = || known.map_or(Ok(None), |_| Err(folder.error("its metadata is gone")));
        let is_known = |version: &String| known.is_some_and(|known| known.version == *version);
        let (version, json) = match pointer {
            Pointer::Catalog(catalog, name) => {
                let Some(loaded) = catalog.load(name).await? else { return gone() };
                let json = Box::<str>::from(loaded.metadata).into_string();
                (loaded.metadata_location.unwrap_or_default() + &json, json.into_bytes())
            }
            Pointer::File(_) | Pointer::Folder => {
                let file = if let Pointer::File(file) = pointer {
                    Some(file.clone())
                } else {
                    current_file(folder).await?
                };
                let Some(file) = file else { return gone() };
                let Some(meta) = folder.describe(&file).await? else { return gone() };
                let version = format!("{meta:?}");
                if is_known(&version) {
                    return Ok(None);
                }
                (
                    version,
                    unpacked(&folder.read(&file).await?).map_err(|cause| folder.error(cause))?,
                )
            }
        };
        if is_known(&version) {
            return Ok(None);
        }
        let table = TableJson::parse(&json).map_err(|cause| folder.error(cause))?;
        let specs = table.specs().map_err(|cause| folder.error(cause))?;
        Ok(Some(Self { pointer: pointer.clone(), folder: folder.clone(), version, table, specs }))
    }

    pub fn spec(&self) -> &PartitionSpec {
        &self.specs[&self.table.default_spec_id]
    }

    /// A table that has been moved still names its old place, and its files have moved with it.
    pub fn locate(&self, stated: &str) -> Result<Path> {
        let (stated, root) = (from_hadoop(stated), from_hadoop(&self.table.location));
        let within = stated
            .trim_start_matches("./")
            .strip_prefix(root.trim_start_matches("./").trim_end_matches('/'));
        match within.and_then(|rest| rest.strip_prefix('/')) {
            Some(within) => self.folder.below(within.trim_start_matches('/')),
            None => self.folder.locate(&stated),
        }
    }
}

fn unpacked(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut json = Vec::new();
    match bytes.starts_with(b"\x1f\x8b") {
        true => flate2::read::GzDecoder::new(bytes).read_to_end(&mut json).map(|_| json),
        false => Ok(bytes.into()),
    }
}

/// That which `version-hint.text` names, or a later one in its line. Without a hint, the last.
async fn current_file(folder: &Folder) -> Result<Option<Path>> {
    let hint = folder.below("metadata/version-hint.text")?;
    let (files, hint) =
        futures::try_join!(folder.list("metadata", None), folder.read_if_there(&hint))?;
    let named = files.iter().filter_map(|file| {
        let name =
            file.location.filename()?.trim_end_matches(".gz").strip_suffix(".metadata.json")?;
        Some((name.trim_end_matches(".gz"), &file.location))
    });
    let named = HashMap::<_, _>::from_iter(named);
    if let Some(hint) = hint.as_deref().map(String::from_utf8_lossy) {
        // A writer changes the hint only after its commit.
        let line =
            hint.trim().parse().into_iter().flat_map(|first: u32| {
                (first..).map_while(|at| named.get(format!("v{at}").as_str()))
            });
        if let Some(file) =
            line.last().or(named.get(hint.trim().trim_end_matches(".metadata.json")))
        {
            return Ok(Some((*file).clone()));
        }
    }
    let number = |name: &str| name.trim_start_matches('v').split('-').next()?.parse::<u64>().ok();
    let numbered =
        named.iter().filter_map(|(name, file)| Some((number(name)?, *file))).into_group_map();
    let (first, last) = (
        numbered.get(&0),
        numbered.iter().max_by_key(|(number, _)| **number).map(|(_, files)| files),
    );
    match first.into_iter().chain(last).find(|files| files.len() > 1) {
        Some(files) => Err(folder.error(format!(
            "only its catalog can say whether '{}' or '{}' counts. Read it through that, or name its file of metadata",
            files[0].filename().unwrap_or_default(),
            files[1].filename().unwrap_or_default()
        ))),
        None => Ok(last.map(|files| files[0].clone())),
    }
}

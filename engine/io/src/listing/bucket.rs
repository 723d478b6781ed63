//! Lists a prefix in a bucket as if it were a folder.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStoreExt};
use pelton_base::{Error, Result};

use super::pattern::Fit;
use super::{Found, Location, lakehouses, parts_below};
use crate::commit::CONTROL;
use crate::stores::{Place, cause_of};

const LISTINGS_AT_ONCE: usize = 16;
/// Iceberg's other files can come before the one that gives it away.
const PROBED_KEYS: usize = 1000;

pub(super) async fn walk(location: &Location, start: &Place, is_folder: bool) -> Result<Found> {
    let failed = |cause| Error::unreadable(&location.text, cause_of(&cause));
    let mut empty_file = None;
    if !is_folder && location.pattern.is_empty() {
        match start.store.head(&start.path).await {
            Ok(file) if file.size > 0 => {
                return Ok(Found { files: vec![file], ..Found::default() });
            }
            // Some stores keep an empty object for each folder.
            Ok(file) => empty_file = Some(file),
            // The listing's reply will say more, if the fault is not just that this is a folder.
            Err(
                object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. },
            ) => {}
            Err(cause) => return Err(failed(cause)),
        }
    }
    let (found, above) = future::join(walk_below(location, start), format_above(start)).await;
    let mut found = found.map_err(failed)?;
    if let Some(format) = above.map_err(failed)? {
        return Err(lakehouses::refusal(&location.text, format));
    }
    if !found.exists {
        found.files.extend(empty_file);
    }
    Ok(found)
}

async fn walk_below(location: &Location, start: &Place) -> object_store::Result<Found> {
    let (mut found, mut folders) = (Found::default(), vec![start.path.clone()]);
    for depth in 0.. {
        if folders.is_empty() {
            break;
        }
        let is_shallow = location.pattern.prunes(depth);
        let listings = std::mem::take(&mut folders).into_iter().map(|folder| async move {
            if is_shallow {
                return start.store.list_with_delimiter(Some(&folder)).await;
            }
            let objects = start.store.list(Some(&folder)).try_collect().await?;
            Ok(ListResult { objects, common_prefixes: Vec::new() })
        });
        let listings: Vec<_> = listings.collect();
        let mut listings = stream::iter(listings).buffer_unordered(LISTINGS_AT_ONCE);
        while let Some(listing) = listings.try_next().await? {
            for object in listing.objects {
                if note(&mut found, location, start, &object.location) == Fit::Fully
                    && object.location != start.path
                {
                    found.files.push(object);
                }
            }
            for folder in listing.common_prefixes {
                if folder.filename() == Some("metadata")
                    && let Some(format) = marked_format(start, &folder).await?
                {
                    found.lakehouses.push((parent(&folder), format));
                }
                if note(&mut found, location, start, &folder) != Fit::No {
                    folders.push(folder);
                }
            }
        }
    }
    drop_folder_objects(&mut found.files);
    Ok(found)
}

/// Notes what a listed path gives away, and says how it fits the location.
fn note(found: &mut Found, location: &Location, start: &Place, path: &Path) -> Fit {
    let parts = parts_below(&start.path, path);
    found.exists |= !parts.is_empty();
    for (depth, part) in parts.iter().enumerate() {
        let holds = |ending: &str| parts.get(depth + 1).is_some_and(|name| name.ends_with(ending));
        let folder = || (depth..parts.len()).fold(path.clone(), |path, _| parent(&path));
        if let Some(format) = lakehouses::format_of(part, holds) {
            found.lakehouses.push((folder(), format));
            found.lakehouses.dedup();
        } else if *part == CONTROL
            && location.fit(&parts[..depth]) != Fit::No
            && !found.written.contains(&folder())
        {
            found.written.push(folder());
        }
    }
    location.fit(&parts)
}

fn parent(path: &Path) -> Path {
    path.parent().unwrap_or_default()
}

/// Consoles and Hadoop leave an empty object for a folder. It looks like a file with no extension,
/// or one with files in it.
fn drop_folder_objects(files: &mut Vec<ObjectMeta>) {
    if files.iter().all(|file| file.size > 0) {
        return;
    }
    let mut folders = HashSet::new();
    for file in files.iter() {
        let mut folder = parent(&file.location);
        while folders.insert(folder.clone()) {
            folder = parent(&folder);
        }
    }
    let is_named_as_file =
        |path: &Path| path.filename().is_some_and(|name| name.contains('.') && !name.contains('='));
    files.retain(|file| {
        file.size > 0 || (is_named_as_file(&file.location) && !folders.contains(&file.location))
    });
}

/// The format of the table that the start is a partition of, or the `data` of.
pub(super) async fn format_above(start: &Place) -> object_store::Result<Option<&'static str>> {
    let (mut folder, mut markers) = (start.path.clone(), Vec::new());
    while folder.filename().is_some_and(lakehouses::is_inner_folder) {
        folder = parent(&folder);
        markers.extend(lakehouses::MARKERS.map(|marker| folder.clone().join(marker)));
    }
    let probes: Vec<_> = markers.iter().map(|marker| marked_format(start, marker)).collect();
    Ok(future::try_join_all(probes).await?.into_iter().flatten().next())
}

pub(super) async fn marked_format(
    start: &Place,
    marker: &Path,
) -> object_store::Result<Option<&'static str>> {
    let inside = start.store.list(Some(marker)).take(PROBED_KEYS).try_collect::<Vec<_>>().await;
    let inside = match inside {
        // The user's rights may end at the folder that was named. A listing's errors are untyped.
        Err(cause) if cause.to_string().contains("403 Forbidden") => Vec::new(),
        inside => inside?,
    };
    let holds = |ending: &str| inside.iter().any(|file| file.location.as_ref().ends_with(ending));
    let name = marker.filename().filter(|_| !inside.is_empty());
    Ok(name.and_then(|name| lakehouses::format_of(name, holds)))
}

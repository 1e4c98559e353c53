//! Saying why a path holds no node.

use zarr_meta::{NodeMetadata, text};

use super::ancestors::ancestors;
use super::documents;
use crate::Error;
use crate::store::{Store, join_key};

/// Folders that are looked into for a hint. A wrong path may well lead to one with a million.
const SAMPLE: usize = 8;
const OTHER_FORMATS: [&str; 9] = ["nc", "nc4", "h5", "hdf5", "grib", "grib2", "tif", "tiff", "npy"];

/// The error for a path without metadata. Failures on the way only cost the hint.
pub(super) fn explain(store: &dyn Store, path: &str) -> Error {
    let place = store.describe(path);
    if documents::holds_job(store, path).unwrap_or(false) {
        return Error::Unfinished { place };
    }
    if let Some((job, _)) = ancestors(path).find(|(up, _)| documents::holds_job(store, up).unwrap_or(false)) {
        return Error::Unfinished { place: store.describe(job) };
    }
    let (name, extension) = (place.rsplit('/').next().unwrap_or(""), place.rsplit('.').next().unwrap_or(""));
    let hint = match store.list_dir(path) {
        _ if NodeMetadata::DOCUMENTS.contains(&name) => Some(format!("name the folder, without {name}")),
        Ok(inside) if !inside.folders.is_empty() || !inside.objects.is_empty() => {
            let is_node =
                |name: &&String| matches!(documents::format_at(store, &join_key(path, name)), Ok(Some(_)));
            Some(match inside.folders.iter().take(SAMPLE).find(is_node) {
                Some(name) => format!("it has no metadata of its own, but try {:?} inside it", name),
                None => "it holds no zarr.json, .zarray or .zgroup".to_owned(),
            })
        }
        _ if OTHER_FORMATS.contains(&extension) => Some(
            "check that the file exists; beside Zarr, only netCDF and HDF5 are read, as sources".to_owned(),
        ),
        _ => similar(store, path).map(|name| format!("did you mean {name:?}?")),
    };
    Error::NotFound { place, hint }
}

/// `path` with its first unknown name replaced by a similar one that exists.
fn similar(store: &dyn Store, path: &str) -> Option<String> {
    for (group, rest) in ancestors(path) {
        let folders = store.list_dir(group).ok()?.folders;
        if !folders.is_empty() {
            let (name, below) = rest.split_once('/').unwrap_or((rest, ""));
            let closest = text::closest(name, folders.iter().map(String::as_str)).filter(|c| *c != name)?;
            return Some(join_key(&join_key(group, closest), below));
        }
    }
    // The store itself is missing. Only inside a group is its parent known to be small enough to list.
    let (parent, name) = store.parent()?;
    documents::format_at(&*parent, "").ok()??;
    let folders = parent.list_dir("").ok()?.folders;
    text::closest(&name, folders.iter().map(String::as_str)).filter(|c| *c != name).map(str::to_owned)
}

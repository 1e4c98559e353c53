//! Making a node without harming what is already there.

use std::ops::ControlFlow;
use std::sync::Arc;

use zarr_meta::{GroupMetadata, NodeMetadata, ZarrFormat, check_node_name};

use super::summary::Summaries;
use super::{ancestors, documents};
use crate::driver::Chunks;
use crate::locks::{self, NodeId};
use crate::store::{Store, StoreErrorKind};
use crate::{Error, Result};

/// The version of the nearest node above `path`, which a new node must share to be seen by other readers.
pub(crate) fn inherited_format(store: &dyn Store, path: &str) -> Result<ZarrFormat> {
    let nearest = ancestors(path).find_map(|(group, _)| documents::format_at(store, group).transpose());
    Ok(nearest.transpose()?.unwrap_or_default())
}

/// Everything that can be refused is checked before the first change. Returns the epoch of the new node.
pub(crate) fn create(
    store: &Arc<dyn Store>,
    path: &str,
    node: &NodeMetadata,
    overwrite: bool,
) -> Result<u64> {
    let place = || store.describe(path);
    let chunks = match node {
        NodeMetadata::Array(array) => Some(Chunks::new(store.clone(), path, array)?),
        NodeMetadata::Group(_) => None,
    };
    let texts = documents::checked(&**store, path, node)?;
    let parents = missing_parents(&**store, path, node.format())?;
    for new in parents.iter().chain([&path]).filter(|new| !new.is_empty()) {
        check_node_name(new.rsplit('/').next().unwrap_or(new))
            .map_err(|cause| Error::metadata(place(), cause))?;
    }
    let summaries = Summaries::above(store, path)?;

    let id = NodeId::new(store, path);
    let _held = id.lock_metadata();
    let is_taken = documents::format_at(&**store, path)?.is_some();
    if is_taken || documents::holds_job(&**store, path)? {
        match (overwrite, is_taken) {
            (false, true) => return Err(Error::AlreadyExists { place: place(), what: "a node" }),
            (false, false) => return Err(Error::Unfinished { place: place() }),
            (true, _) => {
                id.mark_reshaped();
                summaries.update(None)?;
                documents::remove(&**store, path)?;
            }
        }
    } else if let Some(chunks) = chunks {
        // A folder that is no node may hold the user's other files, so only would-be chunks are touched.
        let orphans = orphans(&chunks)?;
        if !overwrite && !orphans.is_empty() {
            return Err(Error::AlreadyExists { place: place(), what: "chunks without metadata" });
        }
        orphans.iter().try_for_each(|key| store.delete(key))?;
    }
    for parent in parents.into_iter().rev() {
        let _held = NodeId::new(store, parent).lock_metadata();
        if documents::format_at(&**store, parent)?.is_none() {
            let group = GroupMetadata::new(node.format()).into();
            Summaries::above(store, parent)?.publish(&**store, parent, &group)?;
        }
    }
    documents::put(&**store, path, &texts)?;
    summaries.update(Some(node))?;
    Ok(locks::epoch())
}

/// The groups above `path` that don't exist yet, nearest first.
fn missing_parents<'a>(store: &dyn Store, path: &'a str, format: ZarrFormat) -> Result<Vec<&'a str>> {
    let mut missing = Vec::new();
    for (parent, _) in ancestors(path) {
        match documents::read(store, parent)? {
            None => missing.push(parent),
            Some(NodeMetadata::Array(_)) => return Err(Error::NotAGroup { place: store.describe(parent) }),
            Some(group) if group.format() == format => {}
            Some(group) => {
                let (theirs, ours) = (group.format().number(), format.number());
                let problem = format!(
                    "readers of this Zarr v{theirs} group would miss a v{ours} member; use v{theirs}"
                );
                return Err(Error::metadata(store.describe(parent), zarr_meta::Error::Invalid(problem)));
            }
        }
    }
    Ok(missing)
}

/// Objects that a new array would take for its own chunks.
fn orphans(chunks: &Chunks) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    let listed = chunks.store().list(chunks.path(), &mut |key| {
        keys.extend(chunks.parse_key(key).map(|_| key.to_owned()));
        ControlFlow::Continue(())
    });
    match listed {
        Err(error) if error.kind() != StoreErrorKind::Unsupported => Err(error.into()),
        _ => Ok(keys),
    }
}

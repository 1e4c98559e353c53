//! Making a node without harming what is already there.

use std::ops::ControlFlow;
use std::sync::Arc;

use zarr_meta::{NodeMetadata, check_node_name};

use super::documents;
use super::parents::Parents;
use crate::driver::StoredArray;
use crate::locks::{self, NodeId};
use crate::store::{Store, StoreErrorKind};
use crate::{Error, Result};

/// Everything that can be refused is checked before the first change. Returns the epoch of the new node.
pub(crate) fn create(
    store: &Arc<dyn Store>,
    path: &str,
    node: &NodeMetadata,
    overwrite: bool,
) -> Result<u64> {
    let place = || store.describe(path);
    let chunks = match node {
        NodeMetadata::Array(array) => Some(StoredArray::new(store.clone(), path, array)?),
        NodeMetadata::Group(_) => None,
    };
    let texts = documents::checked(&**store, path, node)?;
    let parents = Parents::check(store, path, node.format())?;
    if let Some(name) = path.rsplit('/').next().filter(|name| !name.is_empty()) {
        check_node_name(name).map_err(|cause| Error::metadata(place(), cause))?;
    }
    let summaries = parents.summaries()?;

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
    parents.create()?;
    documents::put(&**store, path, &texts)?;
    summaries.update(Some(node))?;
    Ok(locks::epoch())
}

/// Objects that a new array would take for its own chunks.
fn orphans(chunks: &StoredArray) -> Result<Vec<String>> {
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

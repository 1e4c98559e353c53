//! Making a session's changes again in a session of the `icechunk` crate.

use std::ops::ControlFlow;

use bytes::Bytes;
use icechunk::session::{Session as IcechunkSession, SessionError};
use icechunk_format::snapshot::{ArrayShape, DimensionName, SnapshotProperties};
use icechunk_format::{ChunkIndices, Path};
use zarr_array::driver::lock;
use zarr_array::store::{Store, StoreError, StoreErrorKind, StoreResult};
use zarr_meta::json::{self, json};
use zarr_meta::{ArrayMetadata, Attributes, ChunkKeyEncoding};

use crate::Session;
use crate::node::{Node, is_within};
use crate::session::{Edits, Entry, NOTES};

/// Gives the metadata for the commit. The changes leave `ours`, so that they are in memory only once.
pub(super) async fn apply(ours: &Session, theirs: &mut IcechunkSession) -> StoreResult<SnapshotProperties> {
    let entries = std::mem::take(&mut *lock(&ours.entries));
    let is_kept = |path: &str, old: &Node| entries.get(path).is_some_and(|new| new.node.id == old.id);
    // A group that is made again stays the same group, as deleting it would delete all of its members.
    let is_group_again =
        |path: &str, old: &Node| !old.is_array && entries.get(path).is_some_and(|new| !new.node.is_array);
    for (path, old) in ours.base.nodes.iter().rev() {
        if is_kept(path, old) || is_group_again(path, old) {
            continue;
        }
        let at = path_in(ours, path)?;
        let deleted =
            if old.is_array { theirs.delete_array(at).await } else { theirs.delete_group(at).await };
        deleted.map_err(|error| refused(ours, path, error))?;
    }

    let mut notes = Attributes::new();
    for (path, Entry { node, edits }) in &entries {
        let (at, refused) = (path_in(ours, path)?, |error| refused(ours, path, error));
        let old = ours.base.nodes.get(path).filter(|old| is_kept(path, old) || is_group_again(path, old));
        if old.is_none_or(|old| !is_same_document(old, node)) {
            set_document(theirs, at.clone(), node, old.is_none()).await.map_err(refused)?;
        }
        let mut edits = std::mem::take(&mut *lock(edits));
        delete_what_shows_again(ours, node, &mut edits)?;
        for (index, payload) in edits.chunks {
            theirs.set_chunk_ref(at.clone(), ChunkIndices(index), payload).await.map_err(refused)?;
        }
        if let Some(note) = edits.note {
            let id = theirs.get_node(&at).await.map_err(refused)?.id;
            notes.insert(id.to_string(), json::parse(&note).unwrap_or_default());
        }
    }
    Ok((!notes.is_empty()).then(|| (NOTES.to_owned(), notes.into())).into_iter().collect())
}

/// Spacing and the order of fields are no reason for a change, which could conflict with another writer's.
fn is_same_document(old: &Node, new: &Node) -> bool {
    old.document == new.document || json::parse(&old.document).ok() == json::parse(&new.document).ok()
}

async fn set_document(
    theirs: &mut IcechunkSession,
    path: Path,
    node: &Node,
    is_new: bool,
) -> Result<(), SessionError> {
    let Some(array) = &node.metadata else {
        return match is_new {
            true => theirs.add_group(path, node.document.clone()).await,
            false => theirs.update_group(&path, node.document.clone()).await,
        };
    };
    let mut document = json::parse(&node.document).unwrap_or_default();
    let names = document["dimension_names"].as_array();
    let names = names.map(|names| names.iter().map(|name| DimensionName::from(name.as_str())).collect());
    let mut text = node.document.clone();
    // Icechunk's own store knows chunks only by keys like `c/0/1`.
    if array.key_encoding() != ChunkKeyEncoding::DEFAULT {
        document["chunk_key_encoding"] = json!({"name": "default", "configuration": {"separator": "/"}});
        text = Bytes::from(json::print(&document));
    }
    let shape = shape_of(array, node)?;
    match is_new {
        true => theirs.add_array(path, shape, names, text).await,
        false => theirs.update_array(&path, shape, names, text).await,
    }
}

fn shape_of(array: &ArrayMetadata, node: &Node) -> Result<ArrayShape, SessionError> {
    // The counts were checked when the document was set.
    let axes = array.shape().iter().copied().zip(node.counts().into_iter().map(|count| count as u32));
    let invalid = || icechunk::session::SessionErrorKind::Other("its shape is not valid in Icechunk".into());
    ArrayShape::new(axes).ok_or_else(|| SessionError::capture(invalid()))
}

/// Icechunk keeps the chunks that a shrink leaves outside the grid, and would show them after a grow.
fn delete_what_shows_again(ours: &Session, array: &Node, edits: &mut Edits) -> StoreResult<()> {
    let (Some(kept), counts) = (&edits.kept, array.counts()) else { return Ok(()) };
    let reaches_beyond = array.manifests.iter().any(|split| {
        split.manifest.extents.iter().zip(kept).any(|(side, &count)| u64::from(side.end) > count)
    });
    if reaches_beyond {
        _ = ours.manifests.visit(array, |index, _| {
            if is_within(index, &counts) && !is_within(index, kept) {
                edits.chunks.entry(index.to_vec()).or_insert(None);
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(())
}

fn path_in(ours: &Session, path: &str) -> StoreResult<Path> {
    Path::new(&format!("/{path}")).map_err(|error| {
        StoreError::new(
            StoreErrorKind::Invalid,
            ours.describe(path),
            format!("Icechunk refuses the path: {error}"),
        )
    })
}

fn refused(ours: &Session, path: &str, error: SessionError) -> StoreError {
    let message = format!("nothing was committed, as Icechunk refuses the change: {}", error.kind);
    StoreError::new(StoreErrorKind::Invalid, ours.describe(path), message)
}

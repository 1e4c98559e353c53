//! The metadata documents of one node, for tools that decide for themselves when a node appears.
//!
//! Paths are keys of the store, or `""`. Nothing here makes parent groups or checks for an existing node;
//! [`Node::create`](crate::Node::create) does both.

use zarr_meta::json::{self, Value};
use zarr_meta::limits::MAX_DOCUMENT_BYTES;
use zarr_meta::{NodeMetadata, ZarrFormat};

use crate::store::{PutMode, Sending, Store, StoreExt, join_key};
use crate::{Error, Result};

/// The object that marks a folder as the target of an unfinished rechunk job.
pub const JOB_RECORD: &str = "zgrid-job.json";

/// Reads the metadata at `path`; `None` if there is no node. Where both versions of Zarr are present, v3 wins.
///
/// # Errors
/// If the store fails, or a document is malformed.
pub fn read(store: &dyn Store, path: &str) -> Result<Option<NodeMetadata>> {
    let at = |name: &str, cause| Error::metadata(store.describe(&join_key(path, name)), cause);
    let document = |name: &str| -> Result<Option<Value>> {
        let text = store.get(&join_key(path, name), MAX_DOCUMENT_BYTES)?;
        text.map(|text| json::parse(&text).map_err(|cause| at(name, cause))).transpose()
    };
    if let Some(v3) = document("zarr.json")? {
        return NodeMetadata::from_v3_json(v3).map(Some).map_err(|cause| at("zarr.json", cause));
    }
    for name in [".zarray", ".zgroup"] {
        let Some(v2) = document(name)? else { continue };
        let node = NodeMetadata::from_v2_json(name == ".zarray", v2, document(".zattrs")?);
        let mut node = node.map_err(|cause| at(name, cause))?;
        if let NodeMetadata::Group(group) = &mut node {
            // A damaged summary is only a lost shortcut, and mustn't stand in the way of rebuilding it.
            match document(".zmetadata") {
                Ok(Some(summary)) => {
                    *group = group.clone().with_zmetadata(summary).unwrap_or_else(|_| group.clone());
                }
                Ok(None) | Err(Error::Metadata { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        return Ok(Some(node));
    }
    Ok(None)
}

/// Stores the metadata at `path`. The document that makes the node exist is written last.
///
/// # Errors
/// If the store fails. If a document could not be read back, as it is too large or too deeply nested,
/// nothing is written.
pub fn write(store: &dyn Store, path: &str, metadata: &NodeMetadata) -> Result<()> {
    put(store, path, &checked(store, path, metadata)?)
}

pub(super) type Documents = Vec<(&'static str, String)>;

pub(super) fn checked(store: &dyn Store, path: &str, metadata: &NodeMetadata) -> Result<Documents> {
    let documents = metadata.documents();
    for (name, text) in &documents {
        json::parse(text.as_bytes())
            .map_err(|cause| Error::metadata(store.describe(&join_key(path, name)), cause))?;
    }
    Ok(documents)
}

pub(super) fn put(store: &dyn Store, path: &str, documents: &Documents) -> Result<()> {
    for (name, text) in documents {
        store.put(&join_key(path, name), text.as_bytes(), PutMode::Replace)?;
    }
    Ok(())
}

/// Deletes the node at `path` and everything below it. Its metadata goes first, so that an interrupted
/// delete never leaves an array with holes.
///
/// # Errors
/// If the store fails.
pub fn remove(store: &dyn Store, path: &str) -> Result<()> {
    for name in NodeMetadata::DOCUMENTS {
        store.delete(&join_key(path, name))?;
    }
    Ok(store.delete_prefix(path)?)
}

/// The version of the node at `path`, readable or not; `None` if there is no node.
///
/// # Errors
/// If the store fails.
pub fn format_at(store: &dyn Store, path: &str) -> Result<Option<ZarrFormat>> {
    let documents = [("zarr.json", ZarrFormat::V3), (".zarray", ZarrFormat::V2), (".zgroup", ZarrFormat::V2)];
    let look = |(name, format)| store.stat(&join_key(path, name)).map(|found| found.map(|_| format));
    Ok(Sending::of(store).map(documents, look).find_map(Result::transpose).transpose()?)
}

/// Whether `path` is the target of an unfinished rechunk job.
pub(super) fn holds_job(store: &dyn Store, path: &str) -> Result<bool> {
    Ok(store.stat(&join_key(path, JOB_RECORD))?.is_some())
}

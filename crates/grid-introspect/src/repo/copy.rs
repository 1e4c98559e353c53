//! Copying a hierarchy into or out of a repository, object by object, without decoding.

use std::sync::Arc;

pub use rechunk::copy::CopyReport;
use zarr_array::Node;
use zarr_array::store::{Store, StoreExt};
use zarr_manifest::Session;

use crate::{Error, Result};

/// Copies an array or a group, with every file below it, to `path` in a session. The caller commits it.
///
/// ```
/// use std::sync::Arc;
/// use grid_introspect::{Array, DataType, Node, repo, store::MemoryStore};
///
/// let plain = Array::builder([4], DataType::Int32).chunks([2]).create(Arc::new(MemoryStore::new()), "")?;
/// plain.write(.., &[1, 2, 3, 4])?;
/// let session = repo::Repository::create(Arc::new(MemoryStore::new()))?.writable_session("main")?;
/// assert_eq!(repo::import(&Node::Array(plain), &session, "days", false)?.objects, 2);
/// session.commit("Import four days")?;
///
/// let copy = Arc::new(MemoryStore::new());
/// repo::export(&Node::open(session.store(), "days")?, copy.clone())?;
/// assert_eq!(Array::open(copy, "")?.read::<i32>(..)?, [1, 2, 3, 4]);
/// # Ok::<(), grid_introspect::Error>(())
/// ```
///
/// # Errors
/// If there is a node at `path` and `overwrite` is false, the repository lies inside the source, or a store
/// fails. The session is then as it was.
pub fn import(source: &Node, session: &Session, path: &str, overwrite: bool) -> Result<CopyReport> {
    let path = path.trim_matches('/');
    check_apart(&**source.store(), source.path(), &**session.repository().store())?;
    if !overwrite && session.has_keys(path)? {
        let place = session.describe(path);
        return Err(refusal(format!(
            "{place} holds data; replace it with --overwrite, or import to a path below"
        )));
    }
    let draft = session.fork()?;
    draft.delete_prefix(path)?;
    let copied = rechunk::copy::import(source, &draft.store(), path).map_err(copy_error)?;
    session.merge([&draft])?;
    Ok(copied)
}

/// Copies an array or a group, with every file below it, to the root of a plain store. The copy doesn't
/// open until it is complete, and a group gets consolidated metadata.
///
/// # Errors
/// If the target is not empty or lies in a group of another version of Zarr, or a store fails. What a stopped
/// export has left counts as empty.
pub fn export(source: &Node, target: Arc<dyn Store>) -> Result<CopyReport> {
    rechunk::copy::export(source, target).map_err(copy_error)
}

/// A copy is no rechunk, so its failures are told as those of the layer below.
pub(crate) fn copy_error(error: rechunk::Error) -> Error {
    match error {
        rechunk::Error::Array(zarr_array::Error::Store(error)) => error.into(),
        rechunk::Error::Array(error) => error.into(),
        rechunk::Error::Invalid(message) => refusal(message),
        error => error.into(),
    }
}

pub(crate) fn refusal(message: String) -> Error {
    zarr_manifest::Error::Invalid(message).into()
}

/// Refuses a plain place that lies in a repository's folder, or around it.
#[doc(hidden)]
pub fn check_apart(store: &dyn Store, path: &str, home: &dyn Store) -> Result<()> {
    let folder = |place: String| format!("{}/", place.trim_end_matches('/'));
    match (store.canonical(path).map(folder), home.canonical("").map(folder)) {
        (Some(plain), Some(own)) if own.starts_with(&plain) || plain.starts_with(&own) => {
            Err(refusal(format!(
                "{} and the repository {} lie one in the other; give each a place of its own",
                store.describe(path),
                home.describe("")
            )))
        }
        _ => Ok(()),
    }
}

//! The way from a node up to the groups that hold it.

use std::sync::Arc;

use zarr_meta::limits::MAX_DEPTH;

use crate::store::{Store, join_key};

/// The groups above `path`, from its parent to the root, each with the way from it down to `path`.
pub fn ancestors(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let nested = path.rmatch_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..]));
    nested.chain((!path.is_empty()).then_some(("", path)))
}

/// The folders above the store itself, nearest first, each with the way from it down to `path`.
pub(super) fn folders_above(store: &dyn Store, path: &str) -> impl Iterator<Item = (Arc<dyn Store>, String)> {
    let up =
        |store: &dyn Store, way: &str| store.parent().map(|(folder, name)| (folder, join_key(&name, way)));
    std::iter::successors(up(store, path), move |(folder, way)| up(&**folder, way)).take(MAX_DEPTH)
}

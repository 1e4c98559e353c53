//! Finding the keys that a check of the nodes would not look at.
//!
//! It goes by one flat listing, and not by the walk that found the nodes. So what that walk misses shows here.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use zarr_meta::NodeMetadata;

use crate::documents::{ArrayKeys, Census, Files, KeyKind};
use crate::store::{StoreErrorKind, join_key};
use crate::{Error, Node, Result};

#[derive(Default)]
pub(super) struct Unaccounted {
    /// Chunks or nodes that are there, and that readers miss.
    pub(super) errors: Vec<Error>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn unaccounted(root: &Node, census: &Census) -> Result<Unaccounted> {
    let (store, mut found) = (&**root.store(), Unaccounted::default());
    let (mut arrays, mut files) = (BTreeMap::new(), Files::default());
    let listed = store.list_info(root.path(), &mut |key, info| {
        let below = key[root.path().len()..].trim_start_matches('/');
        let (path, kind) = census.kind_of(below);
        match census.nodes.get_key_value(path) {
            Some((path, Ok(NodeMetadata::Array(array)))) => {
                let keys = arrays
                    .entry(path)
                    .or_insert_with(|| ArrayKeys::new(store, &join_key(root.path(), path), array));
                keys.note(key, info.size);
            }
            Some((_, Ok(_))) if kind == KeyKind::Other && !census.is_unfinished(below) => {
                files.note(store, key)
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    // A server that gives only objects may refuse a listing with any status.
    let is_server = store.profile().requests > 0;
    match listed {
        Err(error)
            if is_server || matches!(error.kind(), StoreErrorKind::Unsupported | StoreErrorKind::Denied) =>
        {
            let place = store.describe(root.path());
            found
                .warnings
                .push(format!("{place} can't be listed, so only what its metadata names was checked"));
            return Ok(found);
        }
        // A node that can't be read is a finding of its own, and may keep a store from listing.
        Err(_) if census.nodes.values().any(Result::is_err) => {}
        listed => listed?,
    }
    for keys in arrays.into_values() {
        match keys.finish() {
            Ok(others) => files.merge(&others),
            Err(error) => found.errors.push(error),
        }
    }
    found.warnings.extend(files.summary().map(|files| format!("not checked: {files}")));
    if let Some(place) = files.unreadable {
        let problem =
            "this is listed but can't be read, like a link whose target is missing; restore or remove it";
        found.errors.push(Error::metadata(place, zarr_meta::Error::Invalid(problem.into())));
    }
    Ok(found)
}

//! Changing a group's metadata without undoing what another process changes at the same time.

use zarr_meta::{GroupMetadata, NodeMetadata};

use super::documents::{self, Documents};
use crate::Result;
use crate::store::{Lock, LockMode, Store, StoreError, StoreErrorKind, join_key};

/// The documents that can hold a summary: one for each version of Zarr.
const SUMMARY_DOCUMENTS: [&str; 2] = ["zarr.json", ".zmetadata"];

/// A write loses only to one that succeeds, so this many are lost only among as many writers.
const MAX_TRIES: u32 = 1000;

/// Applies `change` to the stored group, and returns the result; `None` if there is no group at `path`.
///
/// On a file system a lock keeps other processes out. A bucket has none, so there the write is conditional, and
/// `change` runs again if another came first. The caller holds this process's lock on the group's metadata.
pub(super) fn rewrite_group(
    store: &dyn Store,
    path: &str,
    mut change: impl FnMut(&mut GroupMetadata) -> Result<()>,
) -> Result<Option<GroupMetadata>> {
    let lock = store.lock(path, "metadata", LockMode::Wait)?;
    for _ in 0..MAX_TRIES {
        // The tag is taken first, so that what is read is no older than it.
        let tagged = if matches!(lock, Lock::Held(_)) { None } else { summary_tag(store, path)? };
        let Some(NodeMetadata::Group(mut group)) = documents::read(store, path)? else { return Ok(None) };
        let before = NodeMetadata::from(group.clone()).documents();
        change(&mut group)?;
        let mut changed = documents::checked(store, path, &group.clone().into())?;
        changed.retain(|document| !before.contains(document));
        if put_unless_changed(store, path, changed, tagged)? {
            return Ok(Some(group));
        }
    }
    let message = "others keep changing this group's metadata; try again once they have finished";
    Err(StoreError::new(StoreErrorKind::Changed, store.describe(path), message).into())
}

/// The document that holds the summary, and its tag, in a store that has tags.
fn summary_tag(store: &dyn Store, path: &str) -> Result<Option<(&'static str, String)>> {
    for name in SUMMARY_DOCUMENTS {
        if let Some(found) = store.stat(&join_key(path, name))? {
            return Ok(found.tag.map(|tag| (name, tag)));
        }
    }
    Ok(None)
}

/// Stores the documents, unless the tagged one has changed; then it stores nothing, and returns false.
fn put_unless_changed(
    store: &dyn Store,
    path: &str,
    mut changed: Documents,
    tagged: Option<(&str, String)>,
) -> Result<bool> {
    if let Some((name, tag)) = tagged
        && let Some(at) = changed.iter().position(|document| document.0 == name)
    {
        match store.put_if_match(&join_key(path, name), changed[at].1.as_bytes(), &tag) {
            Ok(()) => drop(changed.remove(at)),
            Err(error) if error.kind() == StoreErrorKind::Changed => return Ok(false),
            Err(error) if error.kind() == StoreErrorKind::Unsupported => {}
            Err(error) => return Err(error.into()),
        }
    }
    documents::put(store, path, &changed).map(|()| true)
}

//! What an entry of a folder means to a store.

use std::{fs, io};

use crate::store::ObjectInfo;

/// Start the names of a file that is still being written, and of a lock. Neither is an object.
pub(super) const DRAFT_PREFIX: &str = ".zgrid-draft-";
pub(super) const LOCK_PREFIX: &str = ".zgrid-lock-";

pub(super) fn info(file: &fs::Metadata) -> ObjectInfo {
    ObjectInfo::new(file.len(), file.modified().ok())
}

/// Turns "there is nothing at this path" into `None`.
pub(super) fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

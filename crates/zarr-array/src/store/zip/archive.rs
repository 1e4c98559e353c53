//! The bytes of an archive.

use std::sync::Arc;

use crate::store::{ByteRange, Store, StoreError, StoreErrorKind, StoreResult, join_key};

/// The object that holds the archive.
pub(super) struct Archive {
    pub(super) store: Arc<dyn Store>,
    pub(super) key: String,
    pub(super) size: u64,
}

impl Archive {
    pub(super) fn describe(&self, key: &str) -> String {
        join_key(&self.store.describe(&self.key), key)
    }

    pub(super) fn damaged(&self, why: &str) -> StoreError {
        StoreError::new(
            StoreErrorKind::Corrupt,
            self.describe(""),
            format!("{why}; fetch or make the archive again"),
        )
    }

    /// `start + len`, if that lies in the archive.
    pub(super) fn end_of(&self, start: u64, len: u64) -> StoreResult<u64> {
        let end = start.checked_add(len).filter(|&end| end <= self.size);
        end.ok_or_else(|| self.damaged("a record in it points past its end"))
    }

    /// Appends exactly `len` bytes.
    pub(super) fn read(&self, start: u64, len: u64, out: &mut Vec<u8>) -> StoreResult<()> {
        let span = ByteRange::Span(start..self.end_of(start, len)?);
        if len == 0 || self.store.read(&self.key, span, out)? == Some(self.size) {
            return Ok(());
        }
        let message = "the archive changed after it was opened; open it again";
        Err(StoreError::new(StoreErrorKind::Changed, self.describe(""), message))
    }
}

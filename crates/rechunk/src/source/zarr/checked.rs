//! Reads that must agree with a listing. A chunk that has gone or been replaced since is an error, never fill.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::documents;
use zarr_array::driver::StoredArray;
use zarr_array::store::{
    Advice, ByteRange, ObjectReader, Profile, Store, StoreError, StoreErrorKind, StoreResult,
};

use super::listing::{Listed, Listing, Stamp};

/// The store of one array, for reading its chunks.
#[derive(Debug)]
pub(super) struct CheckedStore {
    pub(super) stored: StoredArray,
    pub(super) listing: Arc<Listing>,
}

impl Store for CheckedStore {
    fn describe(&self, key: &str) -> String {
        self.stored.store().describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        self.open(key)?.read(range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(self.open(key)?))
    }

    fn advise(&self, key: &str, range: Range<u64>, advice: Advice) {
        self.stored.store().advise(key, range, advice);
    }

    fn profile(&self) -> Profile {
        self.stored.store().profile()
    }
}

impl CheckedStore {
    fn open(&self, key: &str) -> StoreResult<CheckedReader<'_>> {
        let object = self.stored.parse_key(key).unwrap_or_default();
        let (listed, inner) = (self.listing.of(&object), self.stored.store().reader(key)?);
        Ok(CheckedReader { store: self, object, listed, inner })
    }

    /// Whether the array as a whole is out of reach, as when its disk has been unmounted.
    fn has_vanished(&self) -> StoreResult<bool> {
        match documents::format_at(&**self.stored.store(), self.stored.path()) {
            Err(zarr_array::Error::Store(error)) => Err(error),
            found => Ok(matches!(found, Ok(None))),
        }
    }
}

struct CheckedReader<'a> {
    store: &'a CheckedStore,
    object: zarr_meta::ChunkCoord,
    listed: Listed,
    inner: Box<dyn ObjectReader + 'a>,
}

impl ObjectReader for CheckedReader<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        if matches!(self.listed, Listed::Absent) {
            return Ok(None);
        }
        let size = self.inner.read(range, out)?;
        let is_replaced =
            |listed: Stamp| self.inner.info().is_some_and(|info| Stamp::of(&info).contradicts(listed));
        let problem = match (size, &self.listed) {
            (None, Listed::Present(_)) => "it has gone since the job began",
            (None, Listed::Unknown) if self.store.listing.is_listed && self.store.has_vanished()? => {
                "its array has gone since the job began"
            }
            (Some(_), Listed::Present(Some(listed))) if is_replaced(*listed) => {
                "it has changed since the job began"
            }
            _ => return Ok(size),
        };
        let place = self.store.describe(&self.store.stored.key(&self.object));
        let message = format!("{problem}; restore the source or let its writer finish");
        Err(StoreError::new(StoreErrorKind::Changed, place, message))
    }
}

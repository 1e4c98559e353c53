//! How much of an array is really in its store.

use std::ops::ControlFlow;

use zarr_array::Array;

use crate::Result;

/// The objects that hold an array's data. An absent one takes no room, and reads as the fill value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredSize {
    /// Chunks; or shards, if the array has them.
    pub objects: u64,
    /// Their bytes, as encoded.
    pub bytes: u64,
}

impl StoredSize {
    /// Lists the array's objects, and reads none. Metadata and stray files don't count.
    ///
    /// # Errors
    /// If the store can't be listed, as over HTTP.
    pub fn of(array: &Array) -> Result<Self> {
        let (metadata, mut stored) = (array.metadata(), Self::default());
        array.store().list_info(array.path(), &mut |key, object| {
            let key = key.strip_prefix(array.path()).unwrap_or(key).trim_start_matches('/');
            let chunk = metadata.key_encoding().parse(key, metadata.shape().len());
            if chunk.and_then(|chunk| metadata.layout().write_grid().chunk_region(&chunk)).is_some() {
                stored =
                    Self { objects: stored.objects + 1, bytes: stored.bytes.saturating_add(object.size) };
            }
            ControlFlow::Continue(())
        })?;
        Ok(stored)
    }
}

//! One array of a claimed target, as the engine writes it.

use std::sync::Arc;

use zarr_array::driver::StoredArray;
use zarr_array::store::{ObjectInfo, PutMode};
use zarr_meta::ChunkGrid;

use super::Border;
use crate::Result;
use crate::plan::ChunkSet;

pub(crate) struct ArrayTarget {
    pub(crate) stored: StoredArray,
    pub(crate) mode: PutMode,
    /// In an update, the only objects to write. The others may have had only some of their reads.
    pub(crate) only: Option<Arc<ChunkSet>>,
    /// Objects that may be there from before, and must go if they now hold nothing but fill.
    pub(crate) leftovers: Option<Arc<ChunkSet>>,
    /// In an append, the steps that are stored already.
    pub(crate) border: Option<Border>,
}

fn holds(set: &ChunkSet, grid: &ChunkGrid, at: &[u64]) -> bool {
    grid.chunk_region(&at.into()).is_some_and(|region| set.any(&region))
}

impl ArrayTarget {
    pub(crate) fn describe(&self) -> String {
        self.stored.store().describe(self.stored.path())
    }

    /// Whether an update or an append must leave this chunk alone.
    pub(crate) fn spares_chunk(&self, chunk: &[u64]) -> bool {
        self.only.as_ref().is_some_and(|only| !holds(only, self.stored.chunks(), chunk))
            || self.border.as_ref().is_some_and(|border| border.keeps_chunk(chunk))
    }

    /// Stores an object, or with `None` sees that it is absent. Gives what was stored.
    pub(crate) fn put(&self, object: &[u64], bytes: Option<&[u8]>) -> Result<Option<ObjectInfo>> {
        let (store, grid) = (self.stored.store(), self.stored.objects());
        if self.only.as_ref().is_some_and(|only| !holds(only, grid, object))
            || self.border.as_ref().is_some_and(|border| border.keeps_object(object))
        {
            return Ok(None);
        }
        let Some(bytes) = bytes else {
            if self.only.is_some() || self.leftovers.as_ref().is_some_and(|left| holds(left, grid, object)) {
                store.delete(&self.stored.key(object))?;
            }
            return Ok(None);
        };
        let mut info = ObjectInfo::new(bytes.len() as u64, None);
        info.tag = store.put_tagged(&self.stored.key(object), bytes, self.mode)?;
        Ok(Some(info))
    }
}

//! The unfinished parts of a target that workers share.

use std::ops::Range;
use std::sync::{Arc, Mutex, Once};

use zarr_array::driver::ShardWriter;

/// A box of target chunks that are filled and encoded together.
pub(super) struct Batch<'a> {
    /// Its buffer, which no other batch has until this one is encoded.
    pub(super) buffer: usize,
    pub(super) task: u128,
    /// Its chunks in the target's grid.
    pub(super) chunks: Vec<Range<u64>>,
    pub(super) shard: Option<Arc<Shard<'a>>>,
    /// The values of variable-length elements.
    pub(super) heap: Mutex<Vec<u8>>,
    pub(super) blanked: Once,
}

/// A shard that is being written.
pub(super) struct Shard<'a> {
    /// Tells it from the other open shards.
    pub(super) place: u128,
    pub(super) task: u128,
    pub(super) object: Vec<u64>,
    /// Taken when the shard is finished.
    pub(super) writer: Mutex<Option<ShardWriter<'a>>>,
}

/// The batches that a read touches. Reads in a row that touch the same batches share one.
pub(super) struct Touched<'a> {
    pub(super) id: u64,
    /// Their box in the grid of batches, and they themselves in C order.
    pub(super) indices: Vec<Range<u64>>,
    pub(super) batches: Vec<Arc<Batch<'a>>>,
}

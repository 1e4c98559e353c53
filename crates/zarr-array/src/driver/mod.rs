//! The one I/O driver, under reading, writing, verifying and rechunking. It is not a stable API.
//!
//! An *object* is what the store holds under one key: a chunk or a shard. A *chunk* is the smallest piece
//! that can be fetched and decoded alone: an inner chunk where a shard can be read by range, and otherwise
//! the object. Work moves in boxes of chunks, given as a range of chunk indices on each axis.

mod reader;
mod shard_writer;
mod stored_array;

pub use reader::ChunkReader;
pub use shard_writer::ShardWriter;
pub use stored_array::{StoredArray, for_each_index};

use crate::store::Store;
pub use crate::system::{PromptFrees, open_file_limit};
pub use crate::workers::{ComputePermit, EncodedChunks, Pipeline, Semaphore, Worker, Workspace, lock};

impl Pipeline {
    /// A thread for each processor, and a worker more for each request that the store wants in flight.
    pub fn for_store(store: &dyn Store) -> Self {
        Self::new(Self::default_threads(), Self::default_threads() + store.profile().requests)
    }
}

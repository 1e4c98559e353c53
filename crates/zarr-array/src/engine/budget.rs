//! Fitting an operation's workers into a limit on memory.

use super::Job;
use crate::driver::{ChunkReader, StoredArray};

/// A worker's stack, and its share of the allocator's heaps.
const WORKER_STACK: u64 = 128 << 10;
/// The most workers that fetch chunks of strings, whose size shows only then.
const VARIABLE_WORKERS: usize = 16;

/// What the workers of one operation may hold.
#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    /// For the shard indexes that are kept.
    indexes: u64,
    /// The most stored bytes of strings that a worker may wait with. A larger chunk is fetched when its turn comes.
    pub(super) waiting_strings: Option<u64>,
}

fn decoded_bytes(stored: &StoredArray) -> u64 {
    stored.chunks().max_chunk_shape().into_iter().fold(stored.chain().item_size() as u64, u64::saturating_mul)
}

/// What a worker holds with so many chunks fetched. The values of strings are not counted.
fn worker_bytes(stored: &StoredArray, chunks: u64) -> u64 {
    let fetched = if stored.chain().is_variable() { 0 } else { stored.encoded_limit(chunks) };
    let held = [fetched, stored.store().profile().request_buffer, 2 * stored.index_bytes()];
    held.into_iter().fold(WORKER_STACK, u64::saturating_add)
}

/// What a thread holds while it decodes. An uncompressed chunk needs no decoding, but a store may copy it.
fn thread_bytes(stored: &StoredArray) -> u64 {
    decoded_bytes(stored).saturating_add(stored.chain().decode_memory(&stored.chunks().max_chunk_shape()))
}

/// What reading one chunk at a time takes.
pub(crate) fn least_memory(stored: &StoredArray) -> u64 {
    worker_bytes(stored, 1).saturating_add(thread_bytes(stored))
}

impl<'a> Job<'a> {
    /// Takes smaller batches and fewer workers, so that they hold at most `bytes`. One worker runs in any case.
    pub(crate) fn within(mut self, bytes: u64) -> Self {
        let (stored, indexes) = (self.stored, bytes / 16);
        let (room, is_variable) = (bytes - indexes, stored.chain().is_variable());
        let most_chunks = room / 16 / decoded_bytes(stored).max(1);
        self.batch_chunks = self.batch_chunks.min(most_chunks).max(1);
        let (worker, thread) = (worker_bytes(stored, self.batch_chunks), thread_bytes(stored));
        let count = |bytes: u64, each: u64| usize::try_from(bytes / each).unwrap_or(usize::MAX).max(1);
        // One chunk of strings is decoded at a time, and has three quarters of the room.
        let (threads, waiting) = if is_variable {
            (1, count(room / 8, worker).min(VARIABLE_WORKERS))
        } else {
            let threads = count(room, worker.saturating_add(thread)).min(self.threads);
            (threads, count(room.saturating_sub(thread.saturating_mul(threads as u64)), worker))
        };
        self.workers = if self.is_local { threads } else { self.workers.min(waiting).max(threads) };
        let waiting_strings = is_variable.then_some(room / 8 / self.workers as u64);
        self.budget = Some(Budget { indexes, waiting_strings });
        self.threads = threads;
        self
    }

    /// A reader for the whole of this job.
    pub(crate) fn reader(&self) -> ChunkReader<'a> {
        let Some(Budget { indexes, waiting_strings }) = self.budget else {
            return ChunkReader::new(self.stored);
        };
        let kept = usize::try_from(indexes / self.stored.index_bytes().max(1)).unwrap_or(usize::MAX);
        ChunkReader::with_limits(self.stored, kept, waiting_strings)
    }
}

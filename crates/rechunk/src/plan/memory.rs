//! The memory of a pass: its workers, its buffers and its open shards.

use super::geometry::{Axis, Live, Method, Tile, grouped};
use super::input::{IoCost, PlanInput};
use super::partition::AxisPartition;
use super::walk::{bytes, product};

/// What a buffer takes beside its elements. The first few thousand are left to the process's own allowance.
pub(super) const BUFFER_RECORD: u64 = 320;
const FREE_RECORDS: u64 = 8192;
/// A worker's stack and allocator arena, counted past the first few.
const WORKER_STACK: u64 = 128 << 10;
const FREE_WORKERS: u64 = 8;
/// Bytes of a group for each that its writer holds to list its pieces.
const BYTES_PER_TABLE_BYTE: u64 = 2048;

/// The workers of a pass, and how many of them compute at once.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Concurrency {
    pub(crate) workers: usize,
    pub(crate) threads: usize,
    /// Workers that join in while the others wait for a local disk. They get only memory that is left over.
    pub(crate) reserve: usize,
}

/// The memory of a pass, apart from its buffers and shards.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WorkerMemory {
    per_worker: u64,
    per_thread: u64,
    threads: usize,
    /// The workers that the stores can keep busy.
    pub(crate) wanted: usize,
}

impl WorkerMemory {
    pub(crate) fn bytes(&self, workers: usize) -> u64 {
        let stacks = (workers as u64).saturating_sub(FREE_WORKERS) * WORKER_STACK;
        let threads = bytes([self.per_thread, self.threads.min(workers) as u64]);
        bytes([self.per_worker, workers as u64]).saturating_add(threads).saturating_add(stacks)
    }

    /// So many workers, and as many in reserve as `room` allows, each with `more` bytes. Also gives their memory.
    pub(super) fn concurrency(
        &self,
        input: &PlanInput,
        workers: usize,
        room: u64,
        more: u64,
    ) -> (Concurrency, u64) {
        let each =
            [self.per_worker, self.per_thread, more].into_iter().fold(WORKER_STACK, u64::saturating_add);
        let reserve =
            if workers == self.threads { (room / each).min(input.reserve_workers as u64) } else { 0 };
        (
            Concurrency { workers, threads: self.threads.min(workers), reserve: reserve as usize },
            reserve * each,
        )
    }

    /// The memory of the workers that write scratch in groups of so many bytes, and hold `fetched` for a read.
    fn spilling(input: &PlanInput, group_bytes: u64, fetched: u64, read: &IoCost) -> Self {
        let scratch = &input.scratch;
        let writer = scratch.per_chunk.saturating_add(group_bytes / BYTES_PER_TABLE_BYTE);
        let staged = fetched.max(staging(group_bytes));
        let held = [group_bytes, staged, read.per_worker, writer, scratch.per_worker];
        Self {
            per_worker: held.into_iter().fold(0, u64::saturating_add),
            per_thread: read.per_thread.saturating_add(scratch.per_thread),
            threads: input.threads,
            wanted: input.workers(read.requests.max(scratch.requests)),
        }
    }
}

/// The packed bytes of a group that wait for one write. They use the buffer into which the group was fetched.
pub(crate) fn staging(group_bytes: u64) -> u64 {
    (group_bytes / 4).min(1 << 20)
}

/// The memory of a sweep.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PassMemory {
    pub(crate) worker_memory: WorkerMemory,
    pub(crate) buffer_bytes: u64,
    open_shard: u64,
    /// Buffers that each worker past the first pass, so as not to wait for the others.
    buffers_per_worker: u64,
    batches_per_shard: u64,
}

impl PassMemory {
    /// `piece` is the bytes of a piece of scratch, if that is what the sweep reads.
    pub(crate) fn new(input: &PlanInput, axes: &[Axis], method: &Method, piece: Option<u64>) -> Self {
        let batches: Vec<_> = axes.iter().map(|axis| axis.batches.clone()).collect();
        let (batch_bytes, write) = (input.bytes_of(&batches), &input.write);
        let batch_chunks = batch_bytes / input.bytes_of(&input.chunks).max(1);
        let read_chunks = bytes(axes.iter().map(|axis| axis.read));
        let read = if piece.is_some() { &input.scratch } else { &input.read };
        let fetched = piece.unwrap_or_else(|| bytes([read.per_chunk, read_chunks]));
        let read_bytes = bytes([piece.unwrap_or_else(|| input.bytes_of(&input.source)), read_chunks]);
        let is_copy = *method == Method::Copy;
        // A copy repacks what it fetched, and decodes a chunk that the selection cuts.
        let output = bytes([
            if is_copy { write.per_chunk.max(read.per_chunk) } else { write.per_chunk },
            batch_chunks,
        ]);
        let cut_chunk = if is_copy { input.bytes_of(&input.chunks) } else { 0 };
        let sum = |parts: &[u64]| parts.iter().copied().fold(0, u64::saturating_add);
        let items = product(axes.iter().map(|axis| axis.batches.count().max(axis.feed.count())));
        let workers =
            input.workers(read.requests.max(write.requests)).min(items.try_into().unwrap_or(usize::MAX));
        Self {
            worker_memory: WorkerMemory {
                per_worker: sum(&[fetched, output, read.per_worker, write.per_worker]),
                per_thread: sum(&[read.per_thread, write.per_thread, cut_chunk]),
                threads: input.threads,
                wanted: workers.max(1),
            },
            buffer_bytes: if is_copy { 0 } else { batch_bytes },
            open_shard: input.open_shard,
            buffers_per_worker: read_bytes.div_ceil(batch_bytes.max(1)).max(1),
            batches_per_shard: bytes(axes.iter().map(Axis::batches_per_object)).max(1),
        }
    }

    /// Bytes of so many buffers and open shards.
    pub(crate) fn held(&self, buffers: u64, shards: u64) -> u64 {
        let records = bytes([buffers.saturating_sub(FREE_RECORDS), BUFFER_RECORD]);
        bytes([buffers, self.buffer_bytes])
            .saturating_add(records)
            .saturating_add(bytes([shards, self.open_shard]))
    }

    /// The buffers and shards that keep so many workers busy, beyond those that one worker pass.
    pub(super) fn slack(&self, workers: usize) -> (u64, u64) {
        let buffers = bytes([self.buffers_per_worker, workers as u64 - 1]);
        (buffers, buffers.div_ceil(self.batches_per_shard))
    }

    /// What is left for a tile. Workers get what they want, up to half; the first gets it in any case.
    pub(crate) fn room(&self, memory: u64) -> u64 {
        let (buffers, shards) = self.slack(self.worker_memory.wanted);
        let wanted =
            self.worker_memory.bytes(self.worker_memory.wanted).saturating_add(self.held(buffers, shards));
        memory.saturating_sub(wanted.min(memory / 2).max(self.worker_memory.bytes(1)))
    }
}

/// The most batches, and the most objects, that a sweep has open on one worker.
pub(crate) fn live(axes: &[Axis], tile: &[Tile], order: &[usize]) -> [Live; 2] {
    order.iter().rev().fold([Live::ONE; 2], |[batches, objects], &axis| {
        let demand = axes[axis].demand(tile[axis]);
        [batches.under(demand[0]), objects.under(demand[1])]
    })
}

/// The bytes of the largest piece that a sweep reads from scratch.
pub(super) fn piece_bytes(input: &PlanInput, axes: &[Axis], tile: &[Tile]) -> u64 {
    let spans = axes.iter().zip(tile).map(|(axis, &tile)| axis.tile_span(tile).min(axis.feed.max_span()));
    bytes(spans.chain([input.item]))
}

/// The memory of the first pass, and the source chunks that it fetches at a time.
pub(super) fn spilling(input: &PlanInput, group: &[u64]) -> (WorkerMemory, Vec<u64>) {
    let fetch = input.fetch_within(|axis| group[axis]);
    let fetched = bytes(fetch.iter().copied().chain([input.read.per_chunk]));
    let group_bytes = input.bytes_within(&grouped(&input.source, group));
    (WorkerMemory::spilling(input, group_bytes, fetched, &input.read), fetch)
}

/// The memory of a merge pass, which reads pieces of the groups `from`.
pub(super) fn merging(input: &PlanInput, from: &[AxisPartition], to: &[AxisPartition]) -> WorkerMemory {
    let piece = from.iter().zip(to).map(|(from, to)| from.max_span().min(to.max_span()));
    WorkerMemory::spilling(
        input,
        input.bytes_within(to),
        bytes(piece.chain([input.item])),
        &IoCost::default(),
    )
}

/// The part of the limit that the planner may fill.
pub(crate) fn usable(input: &PlanInput, memory: u64) -> u64 {
    memory.saturating_sub(input.fixed) / if input.is_variable { 2 } else { 1 }
}

/// The limit that leaves so much to fill.
pub(super) fn gross(input: &PlanInput, usable: u64) -> u64 {
    usable.saturating_mul(if input.is_variable { 2 } else { 1 }).saturating_add(input.fixed)
}

//! What the planner knows of a job: two grids, and what codecs and stores cost.

use std::ops::Range;

use zarr_meta::ChunkGrid;

use super::partition::AxisPartition;
use super::walk::{bytes, counts_within, largest_divisor, product};

/// The work of reading a whole chunk, along an axis on which less can be read.
pub(crate) const WHOLE_READ: u64 = 256;

/// What it takes to read, or to write, one chunk.
#[derive(Debug, Clone, Default)]
pub(crate) struct IoCost {
    /// Bytes that a worker holds for each encoded chunk; for scratch, for the object that it writes.
    pub(crate) per_chunk: u64,
    /// Bytes that a worker holds whatever it carries.
    pub(crate) per_worker: u64,
    /// Bytes that a thread holds: codec contexts and a decoded chunk.
    pub(crate) per_thread: u64,
    /// Requests worth keeping in flight; 0 for a local store.
    pub(crate) requests: usize,
    /// Decoded bytes worth handling as one item; 0 where each chunk is a request of its own.
    pub(crate) batch_bytes: u64,
    /// Nanoseconds to fetch and decode a byte.
    pub(crate) byte_cost: f64,
}

impl IoCost {
    /// Nanoseconds of the job's time that one request takes.
    pub(crate) fn request_cost(&self) -> f64 {
        // A seek on a solid-state disk; or 30 ms shared among the requests in flight.
        if self.requests == 0 { 2e4 } else { 3e7 / self.requests as f64 }
    }
}

/// How a part of a source chunk can be read alone.
#[derive(Debug, Clone, Copy)]
pub struct Slabs {
    /// The axis across which a chunk may be cut.
    pub axis: usize,
    /// The decoded bytes that finding a slab costs, beyond the slab's own.
    pub overhead: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct PlanInput {
    /// The source's chunks, within the selection.
    pub(crate) source: Vec<AxisPartition>,
    /// On each axis, the source chunks that divide every shard of it; empty without shards.
    pub(crate) source_shard: Vec<u64>,
    /// The target's chunks.
    pub(crate) chunks: Vec<AxisPartition>,
    /// The target's shards.
    pub(crate) shards: Option<Vec<AxisPartition>>,
    /// Bytes of an element.
    pub(crate) item: u64,
    /// Whether chunks can move undecoded.
    pub(crate) is_copy: bool,
    /// Whether elements point into heaps, which take half of the memory.
    pub(crate) is_variable: bool,
    pub(crate) slabs: Option<Slabs>,
    pub(crate) read: IoCost,
    pub(crate) write: IoCost,
    pub(crate) scratch: IoCost,
    /// Whether scratch that would outgrow the stored source is compressed.
    pub(crate) compresses_scratch: bool,
    /// Bytes that a shard holds from its first chunk to its last.
    pub(crate) open_shard: u64,
    /// Further bytes that it could use, to send its parts side by side.
    pub(crate) shard_ahead: u64,
    /// Bytes held whatever the plan.
    pub(crate) fixed: u64,
    /// The threads that the whole job may use, and those that this array does.
    pub(crate) cores: usize,
    pub(crate) threads: usize,
    /// Workers worth having in reserve for a slow local disk.
    pub(crate) reserve_workers: usize,
    /// Whether it is computed from a finer level, so that its own reads are none of the source.
    pub(crate) is_level: bool,
    /// Source chunks that are read for levels, and the scratch in which the job's levels wait.
    pub(crate) level_reads: u128,
    pub(crate) cache_bytes: u64,
}

impl PlanInput {
    /// Uncompressed chunks on one thread, with a single source chunk in hand.
    pub(crate) fn new(
        source: &ChunkGrid,
        selection: &[Range<u64>],
        chunks: &ChunkGrid,
        shards: Option<&ChunkGrid>,
        item: u64,
    ) -> Self {
        let whole = |grid: &ChunkGrid| grid.axes().iter().map(AxisPartition::whole).collect();
        let source =
            source.axes().iter().zip(selection).map(|(axis, side)| AxisPartition::new(axis, side.clone()));
        let mut input = Self {
            source: source.collect(),
            source_shard: Vec::new(),
            chunks: whole(chunks),
            shards: shards.map(whole),
            item,
            is_copy: false,
            is_variable: false,
            slabs: None,
            read: IoCost { byte_cost: 0.5, ..IoCost::default() },
            write: IoCost::default(),
            scratch: IoCost::default(),
            compresses_scratch: false,
            open_shard: 0,
            shard_ahead: 0,
            fixed: 0,
            cores: 1,
            threads: 1,
            reserve_workers: 0,
            is_level: false,
            level_reads: 0,
            cache_bytes: 0,
        };
        input.read.per_chunk = input.bytes_of(&input.source);
        input
    }

    pub(crate) fn rank(&self) -> usize {
        self.chunks.len()
    }

    /// Bytes of the largest piece of a grid, as declared.
    pub(crate) fn bytes_of(&self, partitions: &[AxisPartition]) -> u64 {
        bytes(partitions.iter().map(AxisPartition::max_edge).chain([self.item]))
    }

    /// Bytes of the largest piece of a grid, within the array.
    pub(crate) fn bytes_within(&self, partitions: &[AxisPartition]) -> u64 {
        bytes(partitions.iter().map(AxisPartition::max_span).chain([self.item]))
    }

    pub(crate) fn total_bytes(&self) -> u128 {
        product(self.chunks.iter().map(AxisPartition::length).chain([self.item]))
    }

    pub(crate) fn source_chunks(&self) -> u128 {
        product(self.source.iter().map(AxisPartition::count))
    }

    pub(crate) fn target_objects(&self) -> u128 {
        product(self.shards.as_ref().unwrap_or(&self.chunks).iter().map(AxisPartition::count))
    }

    /// Whether each target chunk is a source chunk, with the same declared shape and the same corner.
    pub(crate) fn has_same_chunks(&self) -> bool {
        self.source.iter().zip(&self.chunks).all(|(source, chunks)| source.has_chunks_of(chunks))
    }

    /// The axis across which source chunks are cut into slabs, their slowest, and what a cut costs, in
    /// [`WHOLE_READ`]ths of a chunk.
    pub(crate) fn slabs(&self) -> Option<(usize, u64)> {
        let Slabs { axis, overhead } = self.slabs?;
        let cost = overhead.saturating_mul(WHOLE_READ).div_ceil(self.bytes_of(&self.source));
        Some((axis, cost.min(WHOLE_READ)))
    }

    /// The work of reading each source chunk once, in the units of `Axis::work`.
    pub(crate) fn least_work(&self) -> u128 {
        self.source_chunks().saturating_mul(self.slabs().map_or(1, |_| WHOLE_READ.into()))
    }

    /// The source chunks worth fetching at once, of at most so many on each axis. Those of one shard share a request.
    pub(crate) fn fetch_within(&self, most: impl Fn(usize) -> u64) -> Vec<u64> {
        let fit = |axis: usize, wanted: u64| {
            let Some(&shard) = self.source_shard.get(axis).filter(|_| self.read.requests > 0) else {
                return wanted.min(most(axis));
            };
            let wanted = wanted.min(most(axis)).min(shard);
            Some(largest_divisor(shard, wanted)).filter(|&aligned| 2 * aligned >= wanted).unwrap_or(wanted)
        };
        counts_within(self.bytes_of(&self.source), self.read.batch_bytes, self.rank(), fit)
    }

    /// Nanoseconds to read one source chunk, where a box of them is fetched at once.
    pub(crate) fn read_cost(&self, fetched: &[u64]) -> f64 {
        let sharing = if self.read.requests > 0 { bytes(fetched.iter().copied()) } else { 1 };
        self.bytes_of(&self.source) as f64 * self.read.byte_cost + self.read.request_cost() / sharing as f64
    }

    /// The workers worth running with a store that wants so many requests in flight.
    pub(crate) fn workers(&self, requests: usize) -> usize {
        self.threads + requests
    }
}

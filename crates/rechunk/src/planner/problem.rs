//! What the planner knows of a job: two grids, and what codecs and stores cost.

use std::ops::Range;

use zarr_meta::ChunkGrid;

use super::Ruler;
use super::geometry::{batch, largest_divisor};
use super::walk::{bytes, product};

/// The work of reading a whole cell, along an axis on which less can be read.
pub(crate) const WHOLE_READ: u64 = 256;

/// What it takes to read, or to write, one cell.
#[derive(Debug, Clone, Default)]
pub(crate) struct Side {
    /// Bytes that a worker holds for each encoded cell; for scratch, for the object that it writes.
    pub(crate) per_cell: u64,
    /// Bytes that a worker holds whatever it carries.
    pub(crate) per_worker: u64,
    /// Bytes that a thread holds: codec contexts and a decoded cell.
    pub(crate) per_thread: u64,
    /// Requests worth keeping in flight; 0 for a local store.
    pub(crate) requests: usize,
    /// Decoded bytes worth handling as one item; 0 where each cell is a request of its own.
    pub(crate) batch: u64,
    /// Nanoseconds to fetch and decode a byte.
    pub(crate) byte_cost: f64,
}

impl Side {
    /// Nanoseconds of the job's time that one request takes.
    pub(crate) fn request_cost(&self) -> f64 {
        // A seek on a solid-state disk; or 30 ms shared among the requests in flight.
        if self.requests == 0 { 2e4 } else { 3e7 / self.requests as f64 }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    /// The source's cells, within the selection.
    pub(crate) source: Vec<Ruler>,
    /// On each axis, the source cells that divide every shard of it; empty without shards.
    pub(crate) source_shard: Vec<u64>,
    /// The target's cells.
    pub(crate) cells: Vec<Ruler>,
    /// The target's shards.
    pub(crate) shards: Option<Vec<Ruler>>,
    /// Bytes of an element.
    pub(crate) item: u64,
    /// Whether cells can move undecoded.
    pub(crate) is_copy: bool,
    /// Whether elements point into heaps, which take half of the memory.
    pub(crate) is_variable: bool,
    /// If a slab of a source cell can be read alone: the decoded bytes that this costs beyond the slab's own.
    pub(crate) slab_overhead: Option<u64>,
    pub(crate) read: Side,
    pub(crate) write: Side,
    pub(crate) scratch: Side,
    /// Bytes that a shard holds from its first cell to its last.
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
}

impl Problem {
    /// Uncompressed chunks on one thread, with a single source chunk in hand.
    pub(crate) fn new(
        source: &ChunkGrid,
        selection: &[Range<u64>],
        cells: &ChunkGrid,
        shards: Option<&ChunkGrid>,
        item: u64,
    ) -> Self {
        let whole = |grid: &ChunkGrid| grid.axes().iter().map(Ruler::whole).collect();
        let source = source.axes().iter().zip(selection).map(|(axis, side)| Ruler::new(axis, side.clone()));
        let mut problem = Self {
            source: source.collect(),
            source_shard: Vec::new(),
            cells: whole(cells),
            shards: shards.map(whole),
            item,
            is_copy: false,
            is_variable: false,
            slab_overhead: None,
            read: Side { byte_cost: 0.5, ..Side::default() },
            write: Side::default(),
            scratch: Side::default(),
            open_shard: 0,
            shard_ahead: 0,
            fixed: 0,
            cores: 1,
            threads: 1,
            reserve_workers: 0,
        };
        problem.read.per_cell = problem.bytes_of(&problem.source);
        problem
    }

    pub(crate) fn rank(&self) -> usize {
        self.cells.len()
    }

    /// Bytes of the largest piece of a grid, as declared.
    pub(crate) fn bytes_of(&self, rulers: &[Ruler]) -> u64 {
        bytes(rulers.iter().map(Ruler::max_edge).chain([self.item]))
    }

    pub(crate) fn total_bytes(&self) -> u128 {
        product(self.cells.iter().map(Ruler::length).chain([self.item]))
    }

    pub(crate) fn source_cells(&self) -> u128 {
        product(self.source.iter().map(Ruler::count))
    }

    pub(crate) fn target_objects(&self) -> u128 {
        product(self.shards.as_ref().unwrap_or(&self.cells).iter().map(Ruler::count))
    }

    /// Whether each target cell is a source cell, with the same declared shape and the same corner.
    pub(crate) fn has_same_cells(&self) -> bool {
        self.source.iter().zip(&self.cells).all(|(source, cells)| source.has_cells_of(cells))
    }

    /// The axis across which source cells are cut into slabs, their slowest, and what a cut costs, in
    /// [`WHOLE_READ`]ths of a cell.
    pub(crate) fn slabs(&self) -> Option<(usize, u64)> {
        let cost = self.slab_overhead?.saturating_mul(WHOLE_READ).div_ceil(self.bytes_of(&self.source));
        Some((self.source.iter().position(|cells| cells.max_edge() > 1)?, cost.min(WHOLE_READ)))
    }

    /// The work of reading each source cell once, in the units of [`Axis::work`](super::geometry::Axis::work).
    pub(crate) fn least_work(&self) -> u128 {
        self.source_cells().saturating_mul(self.slabs().map_or(1, |_| WHOLE_READ.into()))
    }

    /// The source cells worth fetching at once, of at most so many on each axis. Those of one shard share a request.
    pub(crate) fn fetch_within(&self, most: impl Fn(usize) -> u64) -> Vec<u64> {
        let fit = |axis: usize, wanted: u64| {
            let Some(&shard) = self.source_shard.get(axis).filter(|_| self.read.requests > 0) else {
                return wanted.min(most(axis));
            };
            let wanted = wanted.min(most(axis)).min(shard);
            Some(largest_divisor(shard, wanted)).filter(|&aligned| 2 * aligned >= wanted).unwrap_or(wanted)
        };
        batch(self.bytes_of(&self.source), self.read.batch, self.rank(), fit)
    }

    /// Nanoseconds to read one source cell, where a box of them is fetched at once.
    pub(crate) fn read_cost(&self, fetched: &[u64]) -> f64 {
        let sharing = if self.read.requests > 0 { bytes(fetched.iter().copied()) } else { 1 };
        self.bytes_of(&self.source) as f64 * self.read.byte_cost + self.read.request_cost() / sharing as f64
    }

    /// The workers worth running with a store that wants so many requests in flight.
    pub(crate) fn workers(&self, requests: usize) -> usize {
        self.threads + requests
    }
}

//! A geometry with its share of memory: how many workers and slots, and what the run will count.

use std::ops::Range;

use super::geometry::{Axis, Live, Tile};
use super::two_pass::OBJECT_BYTES;
use super::walk::{bytes, product, unravel};
use super::{Geometry, Method, Problem, Ruler};

/// What a slot takes beside its elements. The first few thousand are left to the process's own allowance.
const SLOT_RECORD: u64 = 320;
const FREE_RECORDS: u64 = 8192;
/// A worker's stack and allocator arena, counted past the first few.
const WORKER_STACK: u64 = 128 << 10;
const FREE_WORKERS: u64 = 8;

/// Nanoseconds to write a byte to scratch, read it back and delete it: on a solid-state disk, and remote.
const SCRATCH_BYTE_COST: [f64; 2] = [2.0, 8.0];

/// The smallest pieces of scratch that are packed, on a local disk and remote. Finding one takes a second request.
const MIN_PACKED_PIECE: [u64; 2] = [32 << 10, 1 << 20];
/// Bytes of a scratch object for each that its writer holds to index it.
const BYTES_PER_INDEX_BYTE: u64 = 2048;
/// Parts of shards that are worth having on their way at once. They fill a 10 Gbit link.
const MOST_AHEAD: u64 = 256 << 20;

/// How wide a pass runs.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Width {
    pub(crate) workers: usize,
    pub(crate) threads: usize,
    /// Workers that join in while the others wait for a local disk. They get only memory that is left over.
    pub(crate) reserve: usize,
}

/// The memory of a pass, apart from its slots and shards.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Crew {
    per_worker: u64,
    per_thread: u64,
    threads: usize,
    pub(crate) workers: usize,
}

impl Crew {
    pub(crate) fn memory(&self, workers: usize) -> u64 {
        let stacks = (workers as u64).saturating_sub(FREE_WORKERS) * WORKER_STACK;
        let threads = bytes([self.per_thread, self.threads.min(workers) as u64]);
        bytes([self.per_worker, workers as u64]).saturating_add(threads).saturating_add(stacks)
    }

    /// So many workers, and as many in reserve as `room` allows, each with `more` bytes. Also gives their memory.
    fn width(&self, problem: &Problem, workers: usize, room: u64, more: u64) -> (Width, u64) {
        let each =
            [self.per_worker, self.per_thread, more].into_iter().fold(WORKER_STACK, u64::saturating_add);
        let reserve =
            if workers == self.threads { (room / each).min(problem.reserve_workers as u64) } else { 0 };
        (Width { workers, threads: self.threads.min(workers), reserve: reserve as usize }, reserve * each)
    }

    /// The crew that writes scratch, in groups of so many bytes that are fetched so many cells at a time.
    pub(crate) fn spilling(problem: &Problem, group_bytes: u64, cells: u64) -> Self {
        let (read, scratch) = (&problem.read, &problem.scratch);
        let object = group_bytes.max(problem.total_bytes().min(*OBJECT_BYTES.end()) as u64);
        let writer = scratch.per_cell.saturating_add(object / BYTES_PER_INDEX_BYTE);
        let held = [group_bytes, bytes([read.per_cell, cells]), read.per_worker, writer, scratch.per_worker];
        Self {
            per_worker: held.into_iter().fold(0, u64::saturating_add),
            per_thread: read.per_thread,
            threads: problem.threads,
            workers: problem.workers(read.requests.max(scratch.requests)),
        }
    }
}

/// The memory of a sweep.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Needs {
    pub(crate) crew: Crew,
    pub(crate) slot_bytes: u64,
    open_shard: u64,
    /// Slots that each worker past the first needs, so as not to wait for the others.
    slots_per_worker: u64,
    units_per_shard: u64,
}

impl Needs {
    /// `piece` is the bytes of a piece of scratch, if that is what the sweep reads.
    pub(crate) fn new(problem: &Problem, axes: &[Axis], method: &Method, piece: Option<u64>) -> Self {
        let units: Vec<_> = axes.iter().map(|axis| axis.units.clone()).collect();
        let (unit_bytes, write) = (problem.bytes_of(&units), &problem.write);
        let unit_cells = unit_bytes / problem.bytes_of(&problem.cells).max(1);
        let read_cells = bytes(axes.iter().map(|axis| axis.read));
        let read = if piece.is_some() { &problem.scratch } else { &problem.read };
        let input = piece.unwrap_or_else(|| bytes([read.per_cell, read_cells]));
        let read_bytes = bytes([piece.unwrap_or_else(|| problem.bytes_of(&problem.source)), read_cells]);
        let is_copy = *method == Method::Copy;
        // A copy repacks what it fetched, and decodes a cell that the selection cuts.
        let output =
            bytes([if is_copy { write.per_cell.max(read.per_cell) } else { write.per_cell }, unit_cells]);
        let cut_cell = if is_copy { problem.bytes_of(&problem.cells) } else { 0 };
        let sum = |parts: &[u64]| parts.iter().copied().fold(0, u64::saturating_add);
        let items = product(axes.iter().map(|axis| axis.units.count().max(axis.feed.count())));
        let workers =
            problem.workers(read.requests.max(write.requests)).min(items.try_into().unwrap_or(usize::MAX));
        Self {
            crew: Crew {
                per_worker: sum(&[input, output, read.per_worker, write.per_worker]),
                per_thread: sum(&[read.per_thread, write.per_thread, cut_cell]),
                threads: problem.threads,
                workers: workers.max(1),
            },
            slot_bytes: if is_copy { 0 } else { unit_bytes },
            open_shard: problem.open_shard,
            slots_per_worker: read_bytes.div_ceil(unit_bytes.max(1)).max(1),
            units_per_shard: bytes(axes.iter().map(Axis::units_per_block)).max(1),
        }
    }

    /// Bytes of so many slots and open shards.
    pub(crate) fn held(&self, slots: u64, shards: u64) -> u64 {
        let records = bytes([slots.saturating_sub(FREE_RECORDS), SLOT_RECORD]);
        bytes([slots, self.slot_bytes])
            .saturating_add(records)
            .saturating_add(bytes([shards, self.open_shard]))
    }

    /// The slots and shards that keep so many workers busy, beyond those that one worker needs.
    fn slack(&self, workers: usize) -> (u64, u64) {
        let slots = bytes([self.slots_per_worker, workers as u64 - 1]);
        (slots, slots.div_ceil(self.units_per_shard))
    }

    /// What is left for a tile. Workers get what they want, up to half; the first gets it in any case.
    pub(crate) fn room(&self, memory: u64) -> u64 {
        let (slots, shards) = self.slack(self.crew.workers);
        let wanted = self.crew.memory(self.crew.workers).saturating_add(self.held(slots, shards));
        memory.saturating_sub(wanted.min(memory / 2).max(self.crew.memory(1)))
    }
}

/// The most units, and the most blocks, that a sweep has open on one worker.
pub(crate) fn live(axes: &[Axis], tile: &[Tile], order: &[usize]) -> [Live; 2] {
    order.iter().rev().fold([Live::ONE; 2], |[units, blocks], &axis| {
        let demand = axes[axis].demand(tile[axis]);
        [units.under(demand[0]), blocks.under(demand[1])]
    })
}

#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    pub(crate) geometry: Geometry,
    pub(crate) axes: Vec<Axis>,
    /// The width of the pass that writes scratch, and the cells that it fetches at a time.
    pub(crate) spill: Option<(Width, Vec<u64>)>,
    pub(crate) packs_scratch: bool,
    pub(crate) sweep: Width,
    pub(crate) slots: u64,
    pub(crate) slot_bytes: u64,
    pub(crate) open_shards: u64,
    /// Bytes that each open shard may hold in parts on their way. It is memory that is left over.
    pub(crate) shard_ahead: u64,
    /// Bytes for the values of variable-length elements.
    pub(crate) heap_bytes: u64,
    pub(crate) peak_bytes: u64,
    pub(crate) scratch_bytes: u128,
    pub(crate) reads: u128,
    /// How many times over the source is decoded.
    pub(crate) passes: f64,
    /// Nanoseconds, roughly, of the work that depends on the plan.
    pub(crate) cost: f64,
}

impl Schedule {
    /// Gives a geometry as many workers as `memory` allows. The error is the least memory that would do.
    pub(crate) fn new(problem: &Problem, geometry: Geometry, memory: u64) -> Result<Self, u64> {
        let (usable, axes) = (usable(problem, memory), geometry.axes(problem));
        let spans = axes
            .iter()
            .zip(&geometry.tile)
            .map(|(axis, &tile)| axis.tile_span(tile).min(axis.feed.max_span()));
        let is_two_pass = matches!(geometry.method, Method::TwoPass { .. });
        let piece = is_two_pass.then(|| bytes(spans.chain([problem.item])));
        let needs = Needs::new(problem, &axes, &geometry.method, piece);
        let [units, blocks] = live(&axes, &geometry.tile, &geometry.order);
        let all_units = bytes(axes.iter().map(|axis| axis.units.count()));
        let all_blocks = bytes(axes.iter().map(|axis| axis.blocks.count()));
        let sized = |workers: usize, slack_workers: usize| {
            let (slots, shards) = needs.slack(slack_workers);
            let slots = units.open.saturating_add(slots).min(all_units);
            let shards = blocks.open.saturating_add(shards).min(all_blocks);
            (needs.crew.memory(workers).saturating_add(needs.held(slots, shards)), slots, shards)
        };
        let spill = match &geometry.method {
            Method::TwoPass { group, .. } => Some(super::two_pass::spilling(problem, group)),
            _ => None,
        };
        let least = sized(1, 1).0.max(spill.as_ref().map_or(0, |(crew, _)| crew.memory(1)));
        if least > usable {
            return Err(gross(problem, least));
        }
        // Workers without slack still share the reads of a tile, and then its writes.
        let most = |top: usize, fits: &dyn Fn(usize) -> bool| (1..=top).rfind(|&n| fits(n)).unwrap_or(1);
        let is_shared = |workers: usize| units.open >= 4 * workers as u64;
        let workers = most(needs.crew.workers, &|n| sized(n, if is_shared(n) { 1 } else { n }).0 <= usable);
        let slack_workers = most(2 * workers - 1, &|n| sized(workers, n).0 <= usable);
        let (least, slots, shards) = sized(workers, slack_workers);
        let (more_slots, more_shards) = needs.slack(2);
        let more = needs.held(more_slots, more_shards).saturating_add(bytes([more_slots, SLOT_RECORD]));
        let (sweep, reserved) = needs.crew.width(problem, workers, usable - least, more);
        let slots = slots.saturating_add(more_slots * sweep.reserve as u64).min(all_units);
        let open_shards = shards.saturating_add(more_shards * sweep.reserve as u64).min(all_blocks);
        let left_over = if problem.is_variable { 0 } else { usable - least - reserved };
        let shard_ahead = problem.shard_ahead.min(left_over.min(MOST_AHEAD) / open_shards.max(1));
        let mut peak = least + reserved + shard_ahead * open_shards;
        let spill = spill.map(|(crew, fetch)| {
            let workers = most(crew.workers, &|n| crew.memory(n) <= usable);
            let (width, reserved) = crew.width(problem, workers, usable - crew.memory(workers), 0);
            peak = peak.max(crew.memory(workers) + reserved);
            (width, fetch)
        });
        let heap_bytes = if problem.is_variable { memory.saturating_sub(problem.fixed) - peak } else { 0 };
        let mut schedule = Self {
            spill,
            packs_scratch: piece >= Some(MIN_PACKED_PIECE[usize::from(problem.scratch.requests > 0)]),
            sweep,
            slots,
            slot_bytes: needs.slot_bytes,
            open_shards,
            shard_ahead,
            heap_bytes,
            peak_bytes: peak.saturating_add(problem.fixed).saturating_add(heap_bytes),
            scratch_bytes: 0,
            reads: product(axes.iter().zip(&geometry.tile).map(|(axis, &tile)| axis.reads(tile))),
            passes: 0.0,
            cost: 0.0,
            axes,
            geometry,
        };
        let work =
            product(schedule.axes.iter().zip(&schedule.geometry.tile).map(|(axis, &tile)| axis.work(tile)));
        schedule.passes = work as f64 / problem.least_work() as f64;
        if let Some(bands) = schedule.bands() {
            schedule.reads =
                product(bands.iter().zip(&problem.source).map(|(band, cells)| band.overlaps(cells)));
            schedule.passes = schedule.reads as f64 / problem.source_cells() as f64;
            schedule.scratch_bytes = product(bands.iter().map(Ruler::max_span).chain([problem.item]));
            let groups: Vec<_> = schedule.axes.iter().map(|axis| axis.feed.clone()).collect();
            let tiles =
                schedule.axes.iter().zip(&schedule.geometry.tile).map(|(axis, &tile)| axis.tile_span(tile));
            schedule.cost = scratch_cost(problem, &groups, &tiles.collect::<Vec<_>>());
        }
        let fetched = schedule.spill.as_ref().map_or(&schedule.geometry.read, |(_, fetched)| fetched);
        schedule.cost += schedule.passes * problem.source_cells() as f64 * problem.read_cost(fetched);
        Ok(schedule)
    }

    /// The bands of two passes.
    pub(crate) fn bands(&self) -> Option<Vec<Ruler>> {
        let Method::TwoPass { band, .. } = &self.geometry.method else { return None };
        Some(self.axes.iter().zip(band).map(|(axis, &blocks)| axis.blocks.grouped(blocks)).collect())
    }

    /// The number of bands; one pass has a single one.
    pub(crate) fn band_count(&self) -> u128 {
        self.bands().map_or(1, |bands| product(bands.iter().map(Ruler::count)))
    }

    /// The blocks of the `nth` band.
    pub(crate) fn band(&self, nth: u128) -> Vec<Range<u64>> {
        let Some(bands) = self.bands() else {
            return self.axes.iter().map(|axis| 0..axis.blocks.count()).collect();
        };
        let at = unravel(&bands.iter().map(|band| 0..band.count()).collect::<Vec<_>>(), nth);
        (0..at.len()).map(|i| self.axes[i].blocks.covering(&bands[i].span(&at[i]))).collect()
    }

    /// The number of stages, each of which must end before the next starts.
    pub(crate) fn stages(&self) -> u128 {
        if self.spill.is_some() { self.band_count().saturating_mul(2) } else { 1 }
    }
}

/// The part of the limit that the planner may fill.
pub(crate) fn usable(problem: &Problem, memory: u64) -> u64 {
    memory.saturating_sub(problem.fixed) / if problem.is_variable { 2 } else { 1 }
}

/// The limit that leaves so much to fill.
fn gross(problem: &Problem, usable: u64) -> u64 {
    usable.saturating_mul(if problem.is_variable { 2 } else { 1 }).saturating_add(problem.fixed)
}

/// Nanoseconds to pass the array through scratch, written in these groups and read in tiles of this shape.
pub(crate) fn scratch_cost(problem: &Problem, groups: &[Ruler], tile: &[u64]) -> f64 {
    let pieces = groups.iter().zip(tile).map(|(groups, &tile)| {
        let (length, group) = (groups.length(), groups.max_span());
        let shared = length.div_ceil((group / super::ruler::gcd(group, tile)).saturating_mul(tile));
        (groups.count() + length.div_ceil(tile)).saturating_sub(shared).max(1) as f64
    });
    let byte_cost = SCRATCH_BYTE_COST[usize::from(problem.scratch.requests > 0)];
    pieces.product::<f64>() * problem.scratch.request_cost() + problem.total_bytes() as f64 * byte_cost
}

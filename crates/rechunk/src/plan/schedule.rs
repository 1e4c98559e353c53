//! A geometry with its share of memory: how many workers and buffers, and what the run will count.

use std::ops::Range;

use super::geometry::{Axis, Geometry, Method};
use super::input::PlanInput;
use super::memory::{BUFFER_RECORD, Concurrency, PassMemory, gross, live, spilling, usable};
use super::partition::{AxisPartition, gcd};
use super::walk::{bytes, linear, product, unravel};

/// Nanoseconds to write a byte to scratch, read it back and delete it: on a solid-state disk, and remote.
const SCRATCH_BYTE_COST: [f64; 2] = [2.0, 8.0];

/// The smallest pieces of scratch that are packed, on a local disk and remote. Finding one takes a second request.
const MIN_PACKED_PIECE: [u64; 2] = [32 << 10, 1 << 20];
/// Parts of shards that are worth having on their way at once. They fill a 10 Gbit link.
const MOST_AHEAD: u64 = 256 << 20;

#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    pub(crate) geometry: Geometry,
    pub(crate) axes: Vec<Axis>,
    /// The concurrency of the pass that writes scratch, and the chunks that it fetches at a time.
    pub(crate) spill: Option<(Concurrency, Vec<u64>)>,
    pub(crate) packs_scratch: bool,
    pub(crate) sweep: Concurrency,
    pub(crate) buffers: u64,
    pub(crate) buffer_bytes: u64,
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
    pub(crate) fn new(input: &PlanInput, geometry: Geometry, memory: u64) -> Result<Self, u64> {
        let (usable, axes) = (usable(input, memory), geometry.axes(input));
        let spans = axes
            .iter()
            .zip(&geometry.tile)
            .map(|(axis, &tile)| axis.tile_span(tile).min(axis.feed.max_span()));
        let is_two_pass = matches!(geometry.method, Method::TwoPass { .. });
        let piece = is_two_pass.then(|| bytes(spans.chain([input.item])));
        let pass = PassMemory::new(input, &axes, &geometry.method, piece);
        let [batches, objects] = live(&axes, &geometry.tile, &geometry.order);
        let all_batches = bytes(axes.iter().map(|axis| axis.batches.count()));
        let all_objects = bytes(axes.iter().map(|axis| axis.objects.count()));
        let sized = |workers: usize, slack_workers: usize| {
            let (buffers, shards) = pass.slack(slack_workers);
            let buffers = batches.open.saturating_add(buffers).min(all_batches);
            let shards = objects.open.saturating_add(shards).min(all_objects);
            (pass.worker_memory.bytes(workers).saturating_add(pass.held(buffers, shards)), buffers, shards)
        };
        let spill = match &geometry.method {
            Method::TwoPass { group, .. } => Some(spilling(input, group)),
            _ => None,
        };
        let least = sized(1, 1).0.max(spill.as_ref().map_or(0, |(worker_memory, _)| worker_memory.bytes(1)));
        if least > usable {
            return Err(gross(input, least));
        }
        // Workers without slack still share the reads of a tile, and then its writes.
        let most = |top: usize, fits: &dyn Fn(usize) -> bool| (1..=top).rfind(|&n| fits(n)).unwrap_or(1);
        let is_shared = |workers: usize| batches.open >= 4 * workers as u64;
        let workers =
            most(pass.worker_memory.wanted, &|n| sized(n, if is_shared(n) { 1 } else { n }).0 <= usable);
        let slack_workers = most(2 * workers - 1, &|n| sized(workers, n).0 <= usable);
        let (least, buffers, shards) = sized(workers, slack_workers);
        let (more_buffers, more_shards) = pass.slack(2);
        let more = pass.held(more_buffers, more_shards).saturating_add(bytes([more_buffers, BUFFER_RECORD]));
        let (sweep, reserved) = pass.worker_memory.concurrency(input, workers, usable - least, more);
        let buffers = buffers.saturating_add(more_buffers * sweep.reserve as u64).min(all_batches);
        let open_shards = shards.saturating_add(more_shards * sweep.reserve as u64).min(all_objects);
        let left_over = if input.is_variable { 0 } else { usable - least - reserved };
        let shard_ahead = input.shard_ahead.min(left_over.min(MOST_AHEAD) / open_shards.max(1));
        let mut peak = least + reserved + shard_ahead * open_shards;
        let spill = spill.map(|(worker_memory, fetch)| {
            let workers = most(worker_memory.wanted, &|n| worker_memory.bytes(n) <= usable);
            let (concurrency, reserved) =
                worker_memory.concurrency(input, workers, usable - worker_memory.bytes(workers), 0);
            peak = peak.max(worker_memory.bytes(workers) + reserved);
            (concurrency, fetch)
        });
        let heap_bytes = if input.is_variable { memory.saturating_sub(input.fixed) - peak } else { 0 };
        let mut schedule = Self {
            spill,
            packs_scratch: piece >= Some(MIN_PACKED_PIECE[usize::from(input.scratch.requests > 0)]),
            sweep,
            buffers,
            buffer_bytes: pass.buffer_bytes,
            open_shards,
            shard_ahead,
            heap_bytes,
            peak_bytes: peak.saturating_add(input.fixed).saturating_add(heap_bytes),
            scratch_bytes: 0,
            reads: product(axes.iter().zip(&geometry.tile).map(|(axis, &tile)| axis.reads(tile))),
            passes: 0.0,
            cost: 0.0,
            axes,
            geometry,
        };
        let work =
            product(schedule.axes.iter().zip(&schedule.geometry.tile).map(|(axis, &tile)| axis.work(tile)));
        schedule.passes = work as f64 / input.least_work() as f64;
        if let Some(bands) = schedule.bands() {
            schedule.reads =
                product(bands.iter().zip(&input.source).map(|(band, chunks)| band.overlaps(chunks)));
            schedule.passes = schedule.reads as f64 / input.source_chunks() as f64;
            schedule.scratch_bytes = product(bands.iter().map(AxisPartition::max_span).chain([input.item]));
            let groups: Vec<_> = schedule.axes.iter().map(|axis| axis.feed.clone()).collect();
            let tiles =
                schedule.axes.iter().zip(&schedule.geometry.tile).map(|(axis, &tile)| axis.tile_span(tile));
            schedule.cost = scratch_cost(input, &groups, &tiles.collect::<Vec<_>>());
        }
        let fetched = schedule.spill.as_ref().map_or(&schedule.geometry.read, |(_, fetched)| fetched);
        schedule.cost += schedule.passes * input.source_chunks() as f64 * input.read_cost(fetched);
        Ok(schedule)
    }

    /// The bands of two passes.
    pub(crate) fn bands(&self) -> Option<Vec<AxisPartition>> {
        let Method::TwoPass { band, .. } = &self.geometry.method else { return None };
        Some(self.axes.iter().zip(band).map(|(axis, &objects)| axis.objects.grouped(objects)).collect())
    }

    /// The number of bands; one pass has a single one.
    pub(crate) fn band_count(&self) -> u128 {
        self.bands().map_or(1, |bands| product(bands.iter().map(AxisPartition::count)))
    }

    /// The objects of the `nth` band.
    pub(crate) fn band(&self, nth: u128) -> Vec<Range<u64>> {
        let Some(bands) = self.bands() else {
            return self.axes.iter().map(|axis| 0..axis.objects.count()).collect();
        };
        let at = unravel(&bands.iter().map(|band| 0..band.count()).collect::<Vec<_>>(), nth);
        (0..at.len()).map(|i| self.axes[i].objects.covering(&bands[i].span(&at[i]))).collect()
    }

    /// The band that holds an element.
    pub(crate) fn band_of(&self, element: &[u64]) -> u128 {
        let bands = self.bands().unwrap_or_default();
        linear(bands.iter().zip(element).map(|(bands, &at)| (bands.locate(at), bands.count())))
    }

    /// The number of stages, each of which must end before the next starts.
    pub(crate) fn stages(&self) -> u128 {
        if self.spill.is_some() { self.band_count().saturating_mul(2) } else { 1 }
    }
}

/// Nanoseconds to pass the array through scratch, written in these groups and read in tiles of this shape.
pub(crate) fn scratch_cost(input: &PlanInput, groups: &[AxisPartition], tile: &[u64]) -> f64 {
    let pieces = groups.iter().zip(tile).map(|(groups, &tile)| {
        let (length, group) = (groups.length(), groups.max_span());
        let shared = length.div_ceil((group / gcd(group, tile)).saturating_mul(tile));
        (groups.count() + length.div_ceil(tile)).saturating_sub(shared).max(1) as f64
    });
    let byte_cost = SCRATCH_BYTE_COST[usize::from(input.scratch.requests > 0)];
    pieces.product::<f64>() * input.scratch.request_cost() + input.total_bytes() as f64 * byte_cost
}

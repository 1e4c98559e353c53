//! A geometry with its share of memory: how many workers and buffers, and what the run will count.

use std::ops::Range;

use super::geometry::{Axis, Geometry, Method};
use super::input::PlanInput;
use super::memory::{
    BUFFER_RECORD, Concurrency, PassMemory, gross, live, merging, piece_bytes, spilling, usable,
};
use super::partition::AxisPartition;
use super::pieces;
use super::walk::{bytes, linear, product, unravel};

/// Parts of shards that are worth having on their way at once. They fill a 10 Gbit link.
const MOST_AHEAD: u64 = 256 << 20;

/// A pass that writes scratch.
#[derive(Debug, Clone)]
pub(crate) struct Spill {
    pub(crate) groups: Vec<AxisPartition>,
    pub(crate) concurrency: Concurrency,
}

#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    pub(crate) geometry: Geometry,
    pub(crate) axes: Vec<Axis>,
    /// The pass that reads the source, and then each merge pass. Empty without scratch.
    pub(crate) spills: Vec<Spill>,
    /// The source chunks that are fetched at a time.
    pub(crate) fetch: Vec<u64>,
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
    /// The reads of scratch in the pass that makes most.
    pub(crate) pieces: f64,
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
        let groups = geometry.groups(input);
        let piece = (!groups.is_empty()).then(|| piece_bytes(input, &axes, &geometry.tile));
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
        let (first, fetch) = match &geometry.method {
            Method::TwoPass { group, .. } => Some(spilling(input, group)).unzip(),
            _ => (None, None),
        };
        let merges = groups.windows(2).map(|pair| merging(input, &pair[0], &pair[1]));
        let spills: Vec<_> = first.into_iter().chain(merges).collect();
        let least = spills.iter().map(|worker_memory| worker_memory.bytes(1)).fold(sized(1, 1).0, u64::max);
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
        let spills = spills.iter().zip(&groups).map(|(worker_memory, groups)| {
            let workers = most(worker_memory.wanted, &|n| worker_memory.bytes(n) <= usable);
            let (concurrency, reserved) =
                worker_memory.concurrency(input, workers, usable - worker_memory.bytes(workers), 0);
            peak = peak.max(worker_memory.bytes(workers) + reserved);
            Spill { groups: groups.clone(), concurrency }
        });
        let spills = spills.collect();
        let heap_bytes = if input.is_variable { memory.saturating_sub(input.fixed) - peak } else { 0 };
        let mut schedule = Self {
            spills,
            fetch: fetch.unwrap_or_else(|| geometry.read.clone()),
            sweep,
            buffers,
            buffer_bytes: pass.buffer_bytes,
            open_shards,
            shard_ahead,
            heap_bytes,
            peak_bytes: peak.saturating_add(input.fixed).saturating_add(heap_bytes),
            scratch_bytes: 0,
            pieces: 0.0,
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
            let sizes = [input.item, groups.len() as u64];
            schedule.scratch_bytes = product(bands.iter().map(AxisPartition::max_span).chain(sizes));
            let sides = schedule.axes.iter().zip(&schedule.geometry.tile).zip(schedule.band(0));
            let tile: Vec<_> = sides.map(|((axis, &tile), band)| axis.tile_span_in(tile, band.end)).collect();
            schedule.pieces = pieces::counts(&groups, &tile).fold(0.0, f64::max);
            schedule.cost = pieces::cost(input, &groups, &tile);
        }
        schedule.cost += schedule.passes * input.source_chunks() as f64 * input.read_cost(&schedule.fetch);
        Ok(schedule)
    }

    pub(crate) fn uses_scratch(&self) -> bool {
        !self.spills.is_empty()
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

    /// Each band has a stage for each spill, and then one that writes the target.
    pub(crate) fn stages_per_band(&self) -> u128 {
        self.spills.len() as u128 + 1
    }

    /// The number of stages of all bands, which is how markers count them.
    pub(crate) fn stages(&self) -> u128 {
        self.band_count().saturating_mul(self.stages_per_band())
    }

    /// The number of the stage that writes a band of the target.
    pub(crate) fn last_stage_of(&self, band: u128) -> u128 {
        band * self.stages_per_band() + self.spills.len() as u128
    }

    pub(crate) fn bands_at_once(&self) -> u128 {
        if let Method::TwoPass { bands_at_once, .. } = self.geometry.method {
            bands_at_once.into()
        } else {
            1
        }
    }

    /// The number that parts have for a stage.
    pub(crate) fn part_stage_of(&self, stage: u128) -> u128 {
        let per_band = self.stages_per_band();
        stage / per_band / self.bands_at_once() * per_band + stage % per_band
    }

    /// The number of stages as parts count them, each of which covers [some bands](Self::bands_at_once).
    pub(crate) fn part_stages(&self) -> u128 {
        self.band_count().div_ceil(self.bands_at_once()).saturating_mul(self.stages_per_band())
    }
}

//! The search for two passes. The first writes groups of source chunks to scratch, and the second reads tiles
//! of the target from it. What a group and a tile share is one *piece*, read by one request.

use std::ops::RangeInclusive;

use super::geometry::{Axis, Geometry, Method, Tile, batch_shape, grouped, ladder, regular, thinned};
use super::input::PlanInput;
use super::memory::{PassMemory, live, merging, piece_bytes, spilling, usable};
use super::partition::AxisPartition;
use super::pieces;
use super::walk::{bytes, counts_within, product};

/// Nanoseconds to bring a byte of memory into use, which is what keeps buffers from growing for nothing.
const MEMORY_COST: f64 = 0.5;
/// Scratch objects are few, but enough to end a pass evenly on all workers.
const OBJECTS_PER_WORKER: u128 = 32;
const OBJECT_BYTES: RangeInclusive<u128> = 16 << 20..=1 << 30;
/// Bands that cost no read are worth a barrier each from this size up.
const FREE_BAND_BYTES: u128 = 4 << 30;
/// With groups of 64 MiB, so many merge passes keep the pieces of a petabyte at 1 MiB.
const MOST_MERGES: usize = 4;

pub(super) fn search(input: &PlanInput, memory: u64, scratch: u64) -> Option<Geometry> {
    let mut batches = vec![batch_shape(input), vec![1; input.rank()]];
    batches.dedup();
    let mut best: Option<(f64, Geometry)> = None;
    for merges in 0..=MOST_MERGES {
        let least_cost = (merges + 1) as f64 * pieces::pass_cost(input);
        if merges > 0 && best.as_ref().is_none_or(|(cost, _)| *cost <= least_cost) {
            break;
        }
        // What each pass has written stays until the target has the band.
        let limits = (usable(input, memory), scratch / (merges + 1) as u64);
        let found = batches.iter().filter_map(|batch| cheapest(input, batch, merges, limits));
        best = best.into_iter().chain(found).min_by(|(a, _), (b, _)| a.total_cmp(b));
    }
    best.map(|(_, geometry)| completed(input, geometry, scratch))
}

/// The best groups and tiles for these batches and so many merge passes, and what they cost.
fn cheapest(
    input: &PlanInput,
    batch: &[u64],
    merges: usize,
    (memory, band_bytes): (u64, u64),
) -> Option<(f64, Geometry)> {
    let ones = vec![1; input.rank()];
    let start = Geometry {
        method: Method::OnePass,
        batch: batch.to_vec(),
        read: ones.clone(),
        tile: Vec::new(),
        order: (0..input.rank()).collect(),
    };
    let axes = start.axes(input);
    let (band, reads) = best_band(input, &axes, band_bytes)?;
    let (tiles, mut best) = (growing_tiles(input, &axes, &band), None);
    for group in growing_groups(input, &axes) {
        let (worker_memory, fetch) = spilling(input, &group);
        let workers = if group == ones { 1 } else { worker_memory.wanted };
        if worker_memory.bytes(workers) > memory {
            break;
        }
        let with = |merges| {
            let (group, band) = (group.clone(), band.clone());
            let method = Method::TwoPass { group, groups_per_object: 1, band, merges, bands_at_once: 1 };
            let geometry = Geometry { method, ..start.clone() };
            (geometry.axes(input), geometry)
        };
        let (first, mut candidate) = (grouped(&input.source, &group), with(Vec::new()));
        let group_shape: Vec<_> = first.iter().map(AxisPartition::max_span).collect();
        for (nth, tile) in tiles.iter().enumerate() {
            let spans: Vec<_> = (0..axes.len()).map(|i| axes[i].tile_span_in(tile[i], band[i])).collect();
            let shapes = pieces::merged(&group_shape, &spans, merges);
            let mut passes = vec![first.clone()];
            passes.extend(shapes.iter().map(|shape| regular(input, shape)));
            if merges > 0 {
                candidate = with(shapes);
            }
            let (axes, geometry) = &candidate;
            let pass = PassMemory::new(input, axes, &geometry.method, Some(piece_bytes(input, axes, tile)));
            let [batches, objects] = live(axes, tile, &geometry.order);
            let held = pass.held(batches.open, objects.open);
            let room =
                if nth == 0 { memory.saturating_sub(pass.worker_memory.bytes(1)) } else { pass.room(memory) };
            let mut merge_passes = passes.windows(2).map(|pair| merging(input, &pair[0], &pair[1]));
            if held > room || merge_passes.any(|merge| merge.bytes(workers.min(merge.wanted)) > memory) {
                continue;
            }
            let cost = pieces::cost(input, &passes, &spans)
                + reads as f64 * input.read_cost(&fetch)
                + MEMORY_COST * (held as f64 + worker_memory.bytes(worker_memory.wanted) as f64);
            if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                best = Some((cost, Geometry { tile: tile.clone(), ..geometry.clone() }));
            }
        }
    }
    best
}

/// Sets the sizes that cost no memory: of a read from scratch, of a scratch object, and of what parts do at once.
fn completed(input: &PlanInput, mut geometry: Geometry, scratch: u64) -> Geometry {
    let axes = geometry.axes(input);
    let spans: Vec<_> = axes.iter().zip(&geometry.tile).map(|(axis, &tile)| axis.tile_span(tile)).collect();
    let piece = piece_bytes(input, &axes, &geometry.tile);
    // Only along an axis where the tile is one batch long does a longer read open no more buffers.
    let fit = |i: usize, wanted: u64| match axes[i].demand(geometry.tile[i])[0].count {
        1 => wanted.min(spans[i] / axes[i].feed.max_span()),
        _ => 1,
    };
    geometry.read = counts_within(piece, input.scratch.batch_bytes, input.rank(), fit);
    if let Method::TwoPass { group, groups_per_object, band, merges, bands_at_once } = &mut geometry.method {
        let workers = spilling(input, group).0.wanted as u128;
        let spans = axes.iter().zip(&*band).map(|(axis, &objects)| axis.tile_span(Tile::Objects(objects)));
        let band_bytes = product(spans.chain([input.item]));
        let object =
            (band_bytes / workers / OBJECTS_PER_WORKER).clamp(*OBJECT_BYTES.start(), *OBJECT_BYTES.end());
        let group_bytes = u128::from(input.bytes_within(&grouped(&input.source, group)));
        *groups_per_object = (object.min(band_bytes / workers / 4) / group_bytes).max(1) as u64;
        // Scripts ask for the number of stages ahead, so it should seldom move with the disk's free space.
        let bands = bytes(axes.iter().zip(band).map(|(axis, &mut band)| axis.objects.count().div_ceil(band)));
        let fitting = (u128::from(scratch) / band_bytes / (merges.len() as u128 + 1)).max(1) as u64;
        *bands_at_once = bands.div_ceil(bands.div_ceil(fitting).checked_next_power_of_two().unwrap_or(bands));
    }
    geometry
}

/// Groups from one chunk up, growing on the axes where a batch is the longer, the last first.
fn growing_groups(input: &PlanInput, axes: &[Axis]) -> Vec<Vec<u64>> {
    let steps = axes.iter().zip(&input.source).map(|(axis, chunks)| {
        let covering = axis.batches.max_span().div_ceil(chunks.max_span());
        // Grouping listed edges walks them all, so it is done only where there aren't very many.
        let most =
            if chunks.is_uniform() || chunks.count() <= 1 << 16 { covering.min(chunks.count()) } else { 1 };
        let doubling =
            std::iter::successors(Some(1), |&n: &u64| (n < most).then(|| n.saturating_mul(2).min(most)));
        doubling.collect()
    });
    path(steps.collect())
}

/// Tiles from one batch up: to a whole shard, then on the axes where a source chunk is the longer.
fn growing_tiles(input: &PlanInput, axes: &[Axis], band: &[u64]) -> Vec<Vec<Tile>> {
    let mut tiles = path(axes.iter().map(|axis| axis.tiles(1)).collect());
    let whole = axes.iter().zip(&input.source).zip(band).map(|((axis, chunks), &band)| {
        let covering = chunks.max_span().div_ceil(axis.objects.max_span()).min(band);
        thinned(ladder(covering), 24).into_iter().map(Tile::Objects).collect()
    });
    tiles.extend(path(whole.collect()).into_iter().skip(1));
    tiles
}

/// Takes each axis through its steps in turn, the last axis first.
fn path<T: Copy>(steps: Vec<Vec<T>>) -> Vec<Vec<T>> {
    let mut at: Vec<T> = steps.iter().map(|steps| steps[0]).collect();
    let mut path = vec![at.clone()];
    for (axis, steps) in steps.iter().enumerate().rev() {
        for &step in &steps[1..] {
            at[axis] = step;
            path.push(at.clone());
        }
    }
    path
}

/// The objects of the band that fits in `scratch` with the fewest reads, and those reads.
fn best_band(input: &PlanInput, axes: &[Axis], scratch: u64) -> Option<(Vec<u64>, u128)> {
    // The bands that no other beats in both size and reads, built up an axis at a time.
    let mut front = vec![(u128::from(input.item), 1, Vec::new())];
    for axis in axes {
        let count = axis.objects.count();
        let period = axis.free.iter().max_by_key(|run| run.count).map_or(1, |run| run.edge);
        let mut sizes = ladder(count);
        sizes.extend(ladder(count.div_ceil(period)).into_iter().map(|n| (n * period).min(count)));
        sizes.retain(|&objects| axis.objects.is_uniform() || objects == 1 || count / objects <= 1 << 12);
        let option = |objects: u64| {
            let bands: AxisPartition = axis.objects.grouped(objects);
            (u128::from(bands.max_span()), u128::from(bands.overlaps(&axis.feed)), objects)
        };
        let options: Vec<_> = sizes.into_iter().map(option).collect();
        let mut next = Vec::new();
        for (nth, (size, reads, _)) in front.iter().enumerate() {
            let grown = options.iter().map(|&(span, more, objects)| {
                (size.saturating_mul(span), more.saturating_mul(*reads), nth, objects)
            });
            next.extend(grown.filter(|&(size, ..)| size <= scratch.into()));
        }
        next.sort_unstable();
        next.dedup_by(|(_, reads, ..), (_, fewest, ..)| reads >= fewest);
        let extended = |(size, reads, nth, objects): (_, _, usize, _)| {
            (size, reads, [&front[nth].2[..], &[objects]].concat())
        };
        front = thinned(next, 512).into_iter().map(extended).collect();
    }
    let (mut size, reads, mut band) = front.pop()?;
    // Each band ends in a barrier, so small ones are joined where that adds no read.
    for (i, axis) in axes.iter().enumerate().rev() {
        let span = |objects: u64| u128::from(axis.objects.grouped(objects).max_span());
        let (rest, goal) = (size / span(band[i]), FREE_BAND_BYTES.min(scratch.into()));
        let joined = band[i].saturating_mul((goal / size).max(1) as u64).min(axis.objects.count());
        (size, band[i]) = (rest * span(joined), joined);
    }
    Some((band, reads))
}

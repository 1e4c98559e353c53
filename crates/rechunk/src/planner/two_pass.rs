//! The search for two passes. The first writes groups of source cells to scratch, and the second reads tiles
//! of the target from it. What a group and a tile share is one *piece*, read by one request.

use super::geometry::{Axis, Tile, batch, batched_unit, grouped, ladder, thinned};
use super::schedule::{Crew, Needs, live, scratch_cost, usable};
use super::walk::{bytes, product};
use super::{Geometry, Method, Problem, Ruler};

/// Nanoseconds to bring a byte of memory into use, which is what keeps buffers from growing for nothing.
const MEMORY_COST: f64 = 0.5;
/// Scratch objects are few, but enough to end a pass evenly on all workers.
const OBJECTS_PER_WORKER: u128 = 32;
pub(super) const OBJECT_BYTES: std::ops::RangeInclusive<u128> = 16 << 20..=1 << 30;
/// Bands that cost no read are worth a barrier each from this size up.
const FREE_BAND_BYTES: u128 = 4 << 30;

/// The crew of the first pass, and the source cells that it fetches at a time.
pub(super) fn spilling(problem: &Problem, group: &[u64]) -> (Crew, Vec<u64>) {
    let spans = grouped(&problem.source, group).into_iter().map(|groups| groups.max_span());
    let fetch = problem.fetch_within(|axis| group[axis]);
    (Crew::spilling(problem, bytes(spans.chain([problem.item])), bytes(fetch.iter().copied())), fetch)
}

pub(super) fn search(problem: &Problem, memory: u64, scratch: u64) -> Option<Geometry> {
    let (memory, ones) = (usable(problem, memory), vec![1; problem.rank()]);
    let mut units = vec![batched_unit(problem), ones.clone()];
    units.dedup();
    let mut best: Option<(f64, Geometry)> = None;
    for unit in units {
        let start = Geometry {
            method: Method::OnePass,
            unit,
            read: ones.clone(),
            tile: Vec::new(),
            order: (0..problem.rank()).collect(),
        };
        let axes = start.axes(problem);
        let Some((band, reads)) = best_band(problem, &axes, scratch) else { continue };
        let tiles = growing_tiles(problem, &axes, &band);
        for group in growing_groups(problem, &axes) {
            let (crew, fetch) = spilling(problem, &group);
            if crew.memory(if group == ones { 1 } else { crew.workers }) > memory {
                break;
            }
            let method = Method::TwoPass { group, groups_per_object: 1, band: band.clone() };
            let geometry = Geometry { method, ..start.clone() };
            let (axes, groups) = (geometry.axes(problem), geometry.feed(problem));
            for (nth, tile) in tiles.iter().enumerate() {
                let spans: Vec<_> = axes.iter().zip(tile).map(|(axis, &tile)| axis.tile_span(tile)).collect();
                let piece = spans.iter().zip(&groups).map(|(&span, groups)| span.min(groups.max_span()));
                let needs =
                    Needs::new(problem, &axes, &geometry.method, Some(bytes(piece.chain([problem.item]))));
                let [units, blocks] = live(&axes, tile, &geometry.order);
                let held = needs.held(units.open, blocks.open);
                if held
                    > if nth == 0 { memory.saturating_sub(needs.crew.memory(1)) } else { needs.room(memory) }
                {
                    continue;
                }
                let cost = scratch_cost(problem, &groups, &spans)
                    + reads as f64 * problem.read_cost(&fetch)
                    + MEMORY_COST * (held as f64 + crew.memory(crew.workers) as f64);
                if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                    best = Some((cost, Geometry { tile: tile.clone(), ..geometry.clone() }));
                }
            }
        }
    }
    best.map(|(_, geometry)| completed(problem, geometry))
}

/// Sets the sizes that cost no memory: of a read from scratch, and of a scratch object.
fn completed(problem: &Problem, mut geometry: Geometry) -> Geometry {
    let axes = geometry.axes(problem);
    let spans: Vec<_> = axes.iter().zip(&geometry.tile).map(|(axis, &tile)| axis.tile_span(tile)).collect();
    let piece = bytes(
        axes.iter().zip(&spans).map(|(axis, &span)| span.min(axis.feed.max_span())).chain([problem.item]),
    );
    // Only along an axis where the tile is one unit long does a longer read open no more slots.
    let fit = |i: usize, wanted: u64| match axes[i].demand(geometry.tile[i])[0].count {
        1 => wanted.min(spans[i] / axes[i].feed.max_span()),
        _ => 1,
    };
    geometry.read = batch(piece, problem.scratch.batch, problem.rank(), fit);
    if let Method::TwoPass { group, groups_per_object, band } = &mut geometry.method {
        let workers = spilling(problem, group).0.workers as u128;
        let spans = axes.iter().zip(band).map(|(axis, &mut blocks)| axis.tile_span(Tile::Blocks(blocks)));
        let band_bytes = product(spans.chain([problem.item]));
        let object =
            (band_bytes / workers / OBJECTS_PER_WORKER).clamp(*OBJECT_BYTES.start(), *OBJECT_BYTES.end());
        let group_bytes = product(axes.iter().map(|axis| axis.feed.max_span()).chain([problem.item]));
        *groups_per_object = (object.min(band_bytes / workers / 4) / group_bytes).max(1) as u64;
    }
    geometry
}

/// Groups from one cell up, growing on the axes where a unit is the longer, the last first.
fn growing_groups(problem: &Problem, axes: &[Axis]) -> Vec<Vec<u64>> {
    let steps = axes.iter().zip(&problem.source).map(|(axis, cells)| {
        let covering = axis.units.max_span().div_ceil(cells.max_span());
        // Grouping listed edges walks them all, so it is done only where there aren't very many.
        let most =
            if cells.is_uniform() || cells.count() <= 1 << 16 { covering.min(cells.count()) } else { 1 };
        let doubling =
            std::iter::successors(Some(1), |&n: &u64| (n < most).then(|| n.saturating_mul(2).min(most)));
        doubling.collect()
    });
    path(steps.collect())
}

/// Tiles from one unit up: to a whole shard, then on the axes where a source cell is the longer.
fn growing_tiles(problem: &Problem, axes: &[Axis], band: &[u64]) -> Vec<Vec<Tile>> {
    let mut tiles = path(axes.iter().map(|axis| axis.tiles(1)).collect());
    let whole = axes.iter().zip(&problem.source).zip(band).map(|((axis, cells), &band)| {
        let covering = cells.max_span().div_ceil(axis.blocks.max_span()).min(band);
        thinned(ladder(covering), 24).into_iter().map(Tile::Blocks).collect()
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

/// The blocks of the band that fits in `scratch` with the fewest reads, and those reads.
fn best_band(problem: &Problem, axes: &[Axis], scratch: u64) -> Option<(Vec<u64>, u128)> {
    // The bands that no other beats in both size and reads, built up an axis at a time.
    let mut front = vec![(u128::from(problem.item), 1, Vec::new())];
    for axis in axes {
        let count = axis.blocks.count();
        let period = axis.free.iter().max_by_key(|run| run.count).map_or(1, |run| run.edge);
        let mut sizes = ladder(count);
        sizes.extend(ladder(count.div_ceil(period)).into_iter().map(|n| (n * period).min(count)));
        sizes.retain(|&blocks| axis.blocks.is_uniform() || blocks == 1 || count / blocks <= 1 << 12);
        let option = |blocks: u64| {
            let bands: Ruler = axis.blocks.grouped(blocks);
            (u128::from(bands.max_span()), u128::from(bands.overlaps(&axis.feed)), blocks)
        };
        let options: Vec<_> = sizes.into_iter().map(option).collect();
        let mut next = Vec::new();
        for (nth, (size, reads, _)) in front.iter().enumerate() {
            let grown = options.iter().map(|&(span, more, blocks)| {
                (size.saturating_mul(span), more.saturating_mul(*reads), nth, blocks)
            });
            next.extend(grown.filter(|&(size, ..)| size <= scratch.into()));
        }
        next.sort_unstable();
        next.dedup_by(|(_, reads, ..), (_, fewest, ..)| reads >= fewest);
        let extended = |(size, reads, nth, blocks): (_, _, usize, _)| {
            (size, reads, [&front[nth].2[..], &[blocks]].concat())
        };
        front = thinned(next, 512).into_iter().map(extended).collect();
    }
    let (mut size, reads, mut band) = front.pop()?;
    // Each band ends in a barrier, so small ones are joined where that adds no read.
    for (i, axis) in axes.iter().enumerate().rev() {
        let span = |blocks: u64| u128::from(axis.blocks.grouped(blocks).max_span());
        let (rest, goal) = (size / span(band[i]), FREE_BAND_BYTES.min(scratch.into()));
        let joined = band[i].saturating_mul((goal / size).max(1) as u64).min(axis.blocks.count());
        (size, band[i]) = (rest * span(joined), joined);
    }
    Some((band, reads))
}

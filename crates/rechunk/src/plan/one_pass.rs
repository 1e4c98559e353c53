//! The search for the single pass that reads least: which axes to cut, where, and in what order to sweep.

use std::cmp::Reverse;

use super::geometry::{Axis, Demand, Geometry, Live, Method, Tile, batch_shape, thinned};
use super::input::PlanInput;
use super::memory::{PassMemory, live, usable};
use super::walk::product;

/// About how many tiles are weighed for each order of the axes.
const TRIALS: f64 = 40_000.0;
/// Axes on which there is a choice. Any others get their smallest tile.
const MAX_CHOSEN_AXES: usize = 14;

/// The geometry that needs least memory: one chunk at a time.
pub(super) fn smallest(input: &PlanInput) -> Geometry {
    let ones = vec![1; input.rank()];
    let mut geometry = with_batches(input, ones.clone(), ones);
    geometry.tile = geometry.axes(input).iter().map(|axis| axis.tiles(1)[0]).collect();
    geometry
}

fn with_batches(input: &PlanInput, batch: Vec<u64>, read: Vec<u64>) -> Geometry {
    let (method, read) = if input.is_copy { (Method::Copy, batch.clone()) } else { (Method::OnePass, read) };
    Geometry {
        method,
        batch,
        read,
        tile: vec![Tile::Objects(1); input.rank()],
        order: (0..input.rank()).collect(),
    }
}

pub(super) fn search(input: &PlanInput, memory: u64) -> Option<Geometry> {
    let (memory, single) = (usable(input, memory), smallest(input));
    let read = input.fetch_within(|axis| input.source[axis].count());
    let mut batch = batch_shape(input);
    if input.is_copy && input.read.batch_bytes == 0 && input.shards.is_none() {
        batch.fill(1);
    }
    let mut starts = vec![with_batches(input, batch, read), single];
    starts.dedup_by(|a, b| a.batch == b.batch && a.read == b.read);

    // An array that fits is read once, even if that leaves room for only one worker.
    let fits_whole = input.total_bytes() <= memory.into();
    let mut best: Option<(u128, Geometry)> = None;
    for is_alone in [false, true].into_iter().filter(|&is_alone| fits_whole || !is_alone) {
        for start in &starts {
            if best.as_ref().is_some_and(|(work, _)| *work == input.least_work()) {
                break;
            }
            let found = best_tiles(input, start, memory, is_alone);
            let cost = |(work, geometry): &(u128, Geometry)| *work as f64 * input.read_cost(&geometry.read);
            best = [best, found].into_iter().flatten().min_by(|a, b| cost(a).total_cmp(&cost(b)));
        }
    }
    best.map(|(_, geometry)| geometry)
}

#[derive(Clone)]
struct Choice {
    tile: Tile,
    work: u64,
    demand: [Demand; 2],
}

fn best_tiles(input: &PlanInput, start: &Geometry, memory: u64, is_alone: bool) -> Option<(u128, Geometry)> {
    let axes = start.axes(input);
    let pass = PassMemory::new(input, &axes, &start.method, None);
    let smallest: Vec<_> = axes.iter().map(|axis| axis.tiles(1)[0]).collect();
    let [batches, objects] = live(&axes, &smallest, &start.order);
    let (least, alone) =
        (pass.held(batches.open, objects.open), memory.checked_sub(pass.worker_memory.bytes(1))?);
    let is_single = start.batch.iter().chain(&start.read).all(|&chunks| chunks == 1);
    let room =
        if is_alone { alone } else { pass.room(memory).max(if is_single { least.min(alone) } else { 0 }) };

    let can_cut_shards = smallest.iter().any(|tile| matches!(tile, Tile::Batches(_)));
    let mut search =
        Search { pass, room, choices: Vec::new(), order: Vec::new(), tiles: smallest, best: None };
    for within_shard in [false, true].into_iter().filter(|&within| can_cut_shards || !within) {
        search.choices = choices(&axes, within_shard);
        for order in orders(&axes) {
            search.order = order;
            search.descend(axes.len(), [Live::ONE; 2], 1);
        }
    }
    let Best { work, tile, order, .. } = search.best?;
    Some((work, Geometry { tile, order, ..start.clone() }))
}

/// For each axis, tiles that read less and less, the smallest first.
fn choices(axes: &[Axis], within_shard: bool) -> Vec<Vec<Choice>> {
    let of_axis = |axis: &Axis| {
        let longest = if within_shard { 1 } else { axis.free.iter().map(|run| run.edge).max().unwrap_or(1) };
        let tiles =
            axis.tiles(longest).into_iter().filter(|tile| within_shard || matches!(tile, Tile::Objects(_)));
        let choices = tiles.map(|tile| Choice { tile, work: axis.work(tile), demand: axis.demand(tile) });
        let mut choices: Vec<_> = choices.collect();
        choices.dedup_by(|larger, kept| larger.work >= kept.work);
        choices
    };
    let mut all: Vec<Vec<Choice>> = axes.iter().map(of_axis).collect();
    let mut by_choice: Vec<_> = (0..axes.len()).filter(|&axis| all[axis].len() > 1).collect();
    by_choice.sort_by_key(|&axis| Reverse(all[axis].len()));
    // The slowest axis is searched by halving, so it adds little.
    let limit = TRIALS.powf(1.0 / (by_choice.len().clamp(2, MAX_CHOSEN_AXES) - 1) as f64) as usize;
    for (nth, &axis) in by_choice.iter().enumerate() {
        all[axis] =
            thinned(std::mem::take(&mut all[axis]), if nth < MAX_CHOSEN_AXES { limit.max(2) } else { 1 });
    }
    all
}

/// Orders to sweep in, C order first. An axis of one batch and one read goes last, where it changes nothing.
fn orders(axes: &[Axis]) -> Vec<Vec<usize>> {
    let (cut, whole): (Vec<_>, Vec<_>) =
        (0..axes.len()).partition(|&axis| axes[axis].batches.count() > 1 || axes[axis].feed.count() > 1);
    let mut orders = vec![(Vec::new(), cut.clone())];
    // Every order of a few axes; of more, every choice of the slowest.
    for _ in 0..if cut.len() <= 4 { cut.len() } else { 1 } {
        let pick = |(first, rest): (Vec<usize>, Vec<usize>)| {
            (0..rest.len())
                .map(move |at| ([&first[..], &[rest[at]]].concat(), [&rest[..at], &rest[at + 1..]].concat()))
        };
        orders = orders.into_iter().flat_map(pick).collect();
    }
    orders.into_iter().map(|(first, rest)| [first, rest, whole.clone()].concat()).collect()
}

struct Best {
    work: u128,
    held: u64,
    tile: Vec<Tile>,
    order: Vec<usize>,
}

struct Search {
    pass: PassMemory,
    room: u64,
    choices: Vec<Vec<Choice>>,
    order: Vec<usize>,
    tiles: Vec<Tile>,
    best: Option<Best>,
}

impl Search {
    /// Chooses tiles for the `left` slowest axes. Each axis only adds to memory and to reads, which prunes.
    fn descend(&mut self, left: usize, live: [Live; 2], work: u128) {
        let held = self.pass.held(live[0].open, live[1].open);
        let fewest = self.order[..left].iter().map(|&axis| self.choices[axis].last().map_or(1, |c| c.work));
        let bound = work.saturating_mul(product(fewest));
        // A sweep in another order must save a good part to be worth leaving C order for.
        let is_beaten = |best: &Best| (bound, held.saturating_add(held / 4)) >= (best.work, best.held);
        if held > self.room || self.best.as_ref().is_some_and(is_beaten) {
            return;
        }
        let Some(&axis) = self.order[..left].last() else {
            self.best = Some(Best { work, held, tile: self.tiles.clone(), order: self.order.clone() });
            return;
        };
        let under = |choice: &Choice| [live[0].under(choice.demand[0]), live[1].under(choice.demand[1])];
        let fitting = self.choices[axis].partition_point(|choice| {
            let [batches, objects] = under(choice);
            self.pass.held(batches.open, objects.open) <= self.room
        });
        for nth in (0..fitting).rev().take(if left == 1 { 1 } else { usize::MAX }) {
            let choice = &self.choices[axis][nth];
            self.tiles[axis] = choice.tile;
            self.descend(left - 1, under(choice), work.saturating_mul(choice.work.into()));
        }
    }
}

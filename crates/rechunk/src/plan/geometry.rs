//! The choices that make a plan. They alone decide which task writes what, so a job record keeps them,
//! under the names that its format has.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use zarr_meta::Run;

use super::cuts::Cuts;
use super::input::{PlanInput, WHOLE_READ};
use super::partition::AxisPartition;
use super::walk::{bytes, counts_within, largest_divisor};

/// How long a tile may be on one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tile {
    /// At most so many objects.
    #[serde(rename = "blocks")]
    Objects(u64),
    /// So many batches, which divide every shard. No other axis then has more than one object.
    #[serde(rename = "units")]
    Batches(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    Copy,
    OnePass,
    TwoPass {
        /// Source chunks in a group, which is written to scratch at once.
        group: Vec<u64>,
        /// Groups in a scratch object.
        groups_per_object: u64,
        /// The most objects in a band, which is in scratch at once.
        band: Vec<u64>,
        /// For each merge pass, the elements of the groups in which it writes the band to scratch again.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        merges: Vec<Vec<u64>>,
        /// The bands that parts work on at once. A whole run takes one at a time.
        #[serde(default = "one")]
        bands_at_once: u64,
    },
}

fn one() -> u64 {
    1
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Geometry {
    pub(crate) method: Method,
    /// Chunks in a batch.
    #[serde(rename = "unit")]
    pub(crate) batch: Vec<u64>,
    /// Source chunks in a read; groups, when reading from scratch.
    pub(crate) read: Vec<u64>,
    pub(crate) tile: Vec<Tile>,
    /// The axes of a sweep, the slowest first.
    pub(crate) order: Vec<usize>,
}

impl Geometry {
    /// Whether it suits the input. A job record may have been edited.
    pub(crate) fn suits(&self, input: &PlanInput) -> bool {
        let is_shape = |shape: &[u64]| shape.len() == input.rank() && !shape.contains(&0);
        let caps: Vec<_> = self.tile.iter().map(|&(Tile::Objects(cap) | Tile::Batches(cap))| cap).collect();
        let method = match &self.method {
            Method::Copy => input.is_copy && self.read == self.batch,
            Method::OnePass => true,
            Method::TwoPass { group, groups_per_object, band, merges, bands_at_once } => {
                !input.is_variable
                    && [group, band].into_iter().chain(merges).all(|shape| is_shape(shape))
                    && *groups_per_object > 0
                    && *bands_at_once > 0
            }
        };
        let fits_shards = |axis: usize| {
            let batches = match self.tile[axis] {
                Tile::Batches(batches)
                    if caps.iter().zip(&self.tile).all(|(&n, &t)| n == 1 || t != Tile::Objects(n)) =>
                {
                    batches
                }
                Tile::Batches(_) => return false,
                Tile::Objects(_) => 1,
            };
            let divisor =
                input.shards.as_ref().map(|shards| shards[axis].common_divisor(&input.chunks[axis]));
            divisor.map_or(batches == 1, |divisor| divisor % batches.saturating_mul(self.batch[axis]) == 0)
        };
        method
            && [&self.batch, &self.read, &caps].into_iter().all(|shape| is_shape(shape))
            && self.order.len() == input.rank()
            && (0..input.rank()).all(|axis| self.order.contains(&axis) && fits_shards(axis))
    }

    /// The groups of each pass that writes scratch.
    pub(crate) fn groups(&self, input: &PlanInput) -> Vec<Vec<AxisPartition>> {
        let Method::TwoPass { group, merges, .. } = &self.method else { return Vec::new() };
        let merged = merges.iter().map(|edges| regular(input, edges));
        [grouped(&input.source, group)].into_iter().chain(merged).collect()
    }

    /// A sweep is fed with source chunks, or with the groups that were last written to scratch.
    pub(crate) fn axes(&self, input: &PlanInput) -> Vec<Axis> {
        let feed = self.groups(input).pop().unwrap_or_else(|| input.source.clone()).into_iter().enumerate();
        feed.map(|(i, feed)| Axis::new(input, i, feed, self.batch[i], self.read[i])).collect()
    }

    pub(crate) fn is_within_shard(&self) -> bool {
        self.tile.iter().any(|tile| matches!(tile, Tile::Batches(_)))
    }
}

pub(crate) fn grouped(partitions: &[AxisPartition], by: &[u64]) -> Vec<AxisPartition> {
    partitions.iter().zip(by).map(|(partition, &pieces)| partition.grouped(pieces)).collect()
}

/// The target in boxes of so many elements.
pub(crate) fn regular(input: &PlanInput, edges: &[u64]) -> Vec<AxisPartition> {
    input.chunks.iter().zip(edges).map(|(chunks, &edge)| chunks.in_steps_of(edge)).collect()
}

/// The chunks of a batch that is worth handling as one item.
pub(crate) fn batch_shape(input: &PlanInput) -> Vec<u64> {
    let fit = |axis: usize, wanted: u64| {
        let chunks = &input.chunks[axis];
        let wanted = wanted.min(chunks.count());
        match &input.shards {
            Some(shards) => largest_divisor(shards[axis].common_divisor(chunks), wanted),
            None if chunks.is_uniform() => wanted,
            None => 1,
        }
    };
    counts_within(input.bytes_of(&input.chunks), input.write.batch_bytes, input.rank(), fit)
}

/// One axis of a sweep.
#[derive(Debug, Clone)]
pub(crate) struct Axis {
    pub(crate) feed: AxisPartition,
    /// Pieces of `feed` in a read.
    pub(crate) read: u64,
    pub(crate) batches: AxisPartition,
    pub(crate) objects: AxisPartition,
    /// Objects between the cuts that cross no piece of `feed`, and so cost nothing.
    pub(crate) free: Vec<Run>,
    /// What the whole axis asks for, in batches and in objects.
    demand: [Demand; 2],
    /// The work of a whole read, and of a cut, along this axis.
    weights: (u64, u64),
}

/// What one axis of a tile asks of memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Demand {
    /// Pieces in a tile.
    pub(crate) count: u64,
    /// The most that one read touches.
    pub(crate) touched: u64,
    /// Whether a piece may need two reads.
    pub(crate) straddles: bool,
}

/// The pieces in a tile's cross-section, and the most of them that are begun but not finished at once.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Live {
    pub(crate) all: u64,
    pub(crate) open: u64,
}

impl Live {
    pub(crate) const ONE: Self = Self { all: 1, open: 1 };

    /// Adds a slower axis. Where the faster axes are at work, each piece that a read touches is open.
    /// Everywhere else only the one that straddles two reads is.
    pub(crate) fn under(self, axis: Demand) -> Self {
        let waiting = if axis.straddles { self.all - self.open } else { 0 };
        let open = self.open.saturating_mul(axis.touched).saturating_add(waiting);
        Self { all: self.all.saturating_mul(axis.count), open: open.min(self.all.saturating_mul(axis.count)) }
    }
}

impl Axis {
    pub(crate) fn new(input: &PlanInput, index: usize, feed: AxisPartition, batch: u64, read: u64) -> Self {
        let batches = input.chunks[index].grouped(batch);
        let objects = input.shards.as_ref().map_or(&batches, |shards| &shards[index]).clone();
        let demand = [&batches, &objects].map(|pieces| Demand {
            count: pieces.count(),
            touched: pieces.most_under(&feed.grouped(read)),
            straddles: pieces.overlaps(&feed) > pieces.count(),
        });
        let weights =
            input.slabs().filter(|&(axis, _)| axis == index).map_or((1, 1), |(_, cut)| (WHOLE_READ, cut));
        Self { free: objects.shared_with(&feed), feed, read, batches, objects, demand, weights }
    }

    /// The most batches in an object.
    pub(crate) fn batches_per_object(&self) -> u64 {
        self.objects.max_edge().div_ceil(self.batches.max_edge()).min(self.batches.count())
    }

    /// What a tile asks for, in batches and in objects.
    pub(crate) fn demand(&self, tile: Tile) -> [Demand; 2] {
        let counts = match tile {
            Tile::Objects(objects) => [objects.saturating_mul(self.batches_per_object()), objects],
            Tile::Batches(batches) => [batches, 1],
        };
        [0, 1].map(|level| {
            let whole = self.demand[level];
            let count = counts[level].min(whole.count);
            Demand { count, touched: whole.touched.min(count), ..whole }
        })
    }

    /// The sections of one pass over the source: every free cut is taken, as it saves memory.
    pub(crate) fn sections(&self, tile: Tile) -> Cuts {
        Cuts::new(0, &self.free, tile.objects())
    }

    /// The sections of a band in scratch, where a cut costs no read.
    pub(crate) fn band_sections(&self, tile: Tile, band: &Range<u64>) -> Cuts {
        Cuts::new(band.start, &[Run::new(band.end - band.start, 1)], tile.objects())
    }

    /// Reads along this axis in one pass. Each cut that isn't free adds one.
    pub(crate) fn reads(&self, tile: Tile) -> u64 {
        match tile {
            Tile::Batches(batches) => self.batches.grouped(batches).overlaps(&self.feed),
            Tile::Objects(cap) => {
                let cuts = self.free.iter().map(|run| (run.edge.div_ceil(cap) - 1) * run.count);
                self.feed.count() + cuts.sum::<u64>()
            }
        }
    }

    /// The [reads](Self::reads), weighed by how much of a chunk each takes.
    pub(crate) fn work(&self, tile: Tile) -> u64 {
        let (chunks, (whole, cut)) = (self.feed.count(), self.weights);
        bytes([chunks, whole]).saturating_add(bytes([self.reads(tile) - chunks, cut]))
    }

    /// The longest that a tile is, in elements.
    pub(crate) fn tile_span(&self, tile: Tile) -> u64 {
        let edge = match tile {
            Tile::Objects(objects) => bytes([objects, self.objects.max_edge()]),
            Tile::Batches(batches) => bytes([batches, self.batches.max_edge()]),
        };
        edge.min(self.batches.length())
    }

    /// How long tiles are in a band of so many objects, which they cut evenly.
    pub(crate) fn tile_span_in(&self, tile: Tile, band: u64) -> u64 {
        self.tile_span(match tile {
            Tile::Objects(cap) => Tile::Objects(band.div_ceil(band.div_ceil(cap))),
            Tile::Batches(_) => tile,
        })
    }

    /// The tiles that are worth trying, the smallest first: those within a shard, then whole objects.
    pub(crate) fn tiles(&self, longest: u64) -> Vec<Tile> {
        let divisor =
            if self.batches_per_object() > 1 { self.objects.common_divisor(&self.batches) } else { 1 };
        let small = (1..=divisor.isqrt().min(1 << 12)).filter(|batches| divisor % batches == 0);
        let mut within: Vec<_> = small.flat_map(|batches| [batches, divisor / batches]).collect();
        within.sort_unstable();
        within.dedup();
        within.retain(|&batches| batches < self.batches_per_object());
        within.into_iter().map(Tile::Batches).chain(ladder(longest).into_iter().map(Tile::Objects)).collect()
    }
}

impl Tile {
    pub(crate) fn objects(self) -> u64 {
        if let Self::Objects(objects) = self { objects } else { 1 }
    }
}

/// Sizes from 1 to `top`: each of the small ones, each that cuts `top` into a few, and a tenth apart between.
pub(crate) fn ladder(top: u64) -> Vec<u64> {
    let rising = std::iter::successors(Some(1), |&size: &u64| size.checked_add(1 + size / 12));
    let mut sizes: Vec<_> =
        rising.take_while(|&size| size < top).flat_map(|n| [n, top.div_ceil(n)]).collect();
    sizes.push(top.max(1));
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// At most `limit` of some items, evenly spread, with the first and the last among them.
pub(crate) fn thinned<T: Clone>(items: Vec<T>, limit: usize) -> Vec<T> {
    if items.len() <= limit {
        return items;
    }
    (0..limit).map(|nth| items[nth * (items.len() - 1) / (limit - 1).max(1)].clone()).collect()
}

//! The order of the reads that fill one band of the target.
//!
//! Work is numbered in *tasks*: one object along the slowest axis, by one section on the others. Tasks write
//! disjoint objects and finish roughly in order, so a range of them is a part of a job, and one number says
//! how far it got.

use std::ops::Range;
use std::sync::Arc;

use super::chunk_set::Wanted;
use super::cuts::Cuts;
use super::geometry::{Axis, Geometry, Tile};
use super::partition::AxisPartition;
use super::schedule::Schedule;
use super::walk::{Boxes, boxes_of, linear, overlap, product};

/// A tile in hand.
#[derive(Debug)]
pub(crate) struct OpenTile {
    /// Its elements.
    pub(crate) whole: Vec<Range<u64>>,
    /// Those of them in the tasks asked for.
    pub(crate) region: Vec<Range<u64>>,
    /// Its section.
    pub(crate) section: Vec<Range<u64>>,
    /// The pieces of the feed that it needs.
    pieces: Vec<Range<u64>>,
}

/// Some pieces of the feed, read together for one tile.
#[derive(Debug)]
pub(crate) struct Read {
    pub(crate) tile: Arc<OpenTile>,
    /// Its place among the tile's reads.
    pub(crate) nth: u128,
    /// The elements that it brings to the tile.
    pub(crate) region: Vec<Range<u64>>,
}

pub(crate) struct Sweep {
    pub(crate) geometry: Geometry,
    pub(crate) axes: Vec<Axis>,
    /// The band's objects.
    band: Vec<Range<u64>>,
    sections: Vec<Cuts>,
}

impl Sweep {
    pub(crate) fn new(schedule: &Schedule, band: u128) -> Arc<Self> {
        let (band, tiles) = (schedule.band(band), &schedule.geometry.tile);
        let sections = schedule.axes.iter().enumerate().map(|(i, axis)| match schedule.uses_scratch() {
            true => axis.band_sections(tiles[i], &band[i]),
            false => axis.sections(tiles[i]),
        });
        let (geometry, axes) = (schedule.geometry.clone(), schedule.axes.clone());
        Arc::new(Self { geometry, axes, sections: sections.collect(), band })
    }

    /// The band's elements.
    pub(crate) fn region(&self) -> Vec<Range<u64>> {
        self.axes.iter().zip(&self.band).map(|(axis, objects)| axis.objects.span(objects)).collect()
    }

    fn order(&self) -> &[usize] {
        &self.geometry.order
    }

    pub(crate) fn tasks(&self) -> u128 {
        let along = self.order().first().map(|&axis| self.band[axis].end - self.band[axis].start);
        product(self.order().iter().skip(1).map(|&axis| self.sections[axis].count()).chain(along))
    }

    /// The task of an object along the slowest axis, in a section on each of the others.
    fn task(&self, section: impl Fn(usize) -> u64, object: impl Fn(usize) -> u64) -> u128 {
        let across = self.order().iter().skip(1).map(|&axis| (section(axis), self.sections[axis].count()));
        let along = self.order().first().map(|&axis| (object(axis), &self.band[axis]));
        linear(across.chain(along.map(|(object, band)| (object - band.start, band.end - band.start))))
    }

    /// The task in which a box of a tile's elements starts.
    pub(crate) fn task_of(&self, tile: &OpenTile, region: &[Range<u64>]) -> u128 {
        self.task(|axis| tile.section[axis].start, |axis| self.axes[axis].objects.locate(region[axis].start))
    }

    /// The task that writes an element of the band.
    pub(crate) fn task_at(&self, element: &[u64]) -> u128 {
        let object = |axis: usize| self.axes[axis].objects.locate(element[axis]);
        self.task(|axis| self.sections[axis].locate(object(axis)), object)
    }

    /// The elements that some tasks write, as a few boxes.
    pub(crate) fn regions_of(&self, tasks: Range<u128>) -> Vec<Vec<Range<u64>>> {
        let Some((&slowest, others)) = self.order().split_first() else { return boxes_of(&[], tasks) };
        let mut digits: Vec<_> = others.iter().map(|&axis| 0..self.sections[axis].count()).collect();
        digits.push(self.band[slowest].clone());
        let region = |digits: Vec<Range<u64>>| {
            let mut region = self.region();
            for (&axis, sections) in others.iter().zip(&digits) {
                region[axis] = self.axes[axis].objects.span(&self.sections[axis].span(sections));
            }
            region[slowest] = self.axes[slowest].objects.span(&digits[others.len()]);
            region
        };
        boxes_of(&digits, tasks).into_iter().map(region).collect()
    }

    /// The first and the last task of a box of sections.
    fn tasks_of(&self, sections: &[Range<u64>]) -> (u128, u128) {
        let first =
            self.task(|axis| sections[axis].start, |axis| self.sections[axis].start(sections[axis].start));
        (
            first,
            self.task(
                |axis| sections[axis].end - 1,
                |axis| self.sections[axis].start(sections[axis].end) - 1,
            ),
        )
    }

    fn elements_of(&self, sections: &[Range<u64>]) -> Vec<Range<u64>> {
        (0..sections.len()).map(|i| self.axes[i].objects.span(&self.sections[i].span(&sections[i]))).collect()
    }

    /// The tile that holds an element, counted along one axis.
    pub(crate) fn tile_at(&self, axis: usize, element: u64) -> u64 {
        match self.tile_partition(axis) {
            Some(tiles) => tiles.locate(element),
            None => self.sections[axis].locate(self.axes[axis].objects.locate(element)),
        }
    }

    /// The element at which such a tile starts.
    pub(crate) fn tile_start(&self, axis: usize, tile: u64) -> u64 {
        match self.tile_partition(axis) {
            Some(tiles) => tiles.start(tile),
            None => self.axes[axis].objects.start(self.sections[axis].start(tile)),
        }
    }

    /// The place, among a tile's reads, of the last that touches some of its elements.
    pub(crate) fn last_read(&self, tile: &OpenTile, region: &[Range<u64>]) -> u128 {
        linear(self.order().iter().map(|&i| {
            let (Axis { feed, read, .. }, pieces) = (&self.axes[i], &tile.pieces[i]);
            let last = feed.locate(region[i].end.min(tile.region[i].end) - 1);
            ((last - pieces.start) / read, (pieces.end - pieces.start).div_ceil(*read))
        }))
    }

    /// The reads of some tasks, in order, without those that aren't `wanted`.
    pub(crate) fn reads(
        self: &Arc<Self>,
        tasks: Range<u128>,
        wanted: Wanted,
    ) -> impl Iterator<Item = Read> + Send + use<> {
        let mut order = self.order().to_vec();
        order.rotate_left(1.min(self.axes.len()));
        let (from, to, sweep, is_wanted) = (tasks.start, tasks.end, self.clone(), wanted.clone());
        let keep = move |sections: &[Range<u64>]| {
            let (first, last) = sweep.tasks_of(sections);
            from < to && first < to && last >= from && is_wanted.any(|| sweep.elements_of(sections))
        };
        let sweep = self.clone();
        Boxes::new(self.sections.iter().map(|sections| 0..sections.count()).collect(), order, keep).flat_map(
            move |section| {
                let (sweep, wanted) = (sweep.clone(), wanted.clone());
                let tiles = sweep.clone().tiles(section, from..to, wanted.clone());
                tiles.flat_map(move |tile| sweep.clone().reads_of(Arc::new(tile), wanted.clone()))
            },
        )
    }

    /// On each axis, the partition that cuts sections into tiles, if any does.
    fn tile_partition(&self, axis: usize) -> Option<AxisPartition> {
        match self.geometry.tile[axis] {
            Tile::Batches(count) => Some(self.axes[axis].batches.grouped(count)),
            Tile::Objects(_) => None,
        }
    }

    /// The elements of a box of a section's tiles.
    fn tiles_at(&self, section: &[Range<u64>], at: &[Range<u64>]) -> Vec<Range<u64>> {
        let sides = self.elements_of(section).into_iter().enumerate();
        sides
            .map(|(axis, side)| self.tile_partition(axis).map_or(side, |tiles| tiles.span(&at[axis])))
            .collect()
    }

    fn tiles(
        self: Arc<Self>,
        section: Vec<Range<u64>>,
        tasks: Range<u128>,
        wanted: Wanted,
    ) -> impl Iterator<Item = OpenTile> + Send {
        let (mut asked, (first, last)) = (self.elements_of(&section), self.tasks_of(&section));
        if let Some(&axis) = self.order().first() {
            let objects = self.sections[axis].span(&section[axis]);
            let (before, after) = (tasks.start.saturating_sub(first), last.saturating_sub(tasks.end - 1));
            asked[axis] =
                self.axes[axis].objects.span(&(objects.start + before as u64..objects.end - after as u64));
        }
        let all = (0..section.len())
            .map(|axis| self.tile_partition(axis).map_or(0..1, |tiles| tiles.covering(&asked[axis])));
        let (sweep, kept) = (self.clone(), section.clone());
        let keep = move |at: &[Range<u64>]| wanted.any(|| sweep.tiles_at(&kept, at));
        Boxes::new(all.collect(), self.order().to_vec(), keep).map(move |at| {
            let whole = self.tiles_at(&section, &at);
            let region: Vec<_> = whole.iter().zip(&asked).map(|(a, b)| overlap(a, b)).collect();
            let pieces = self.axes.iter().zip(&region).map(|(axis, side)| axis.feed.covering(side)).collect();
            OpenTile { whole, region, section: section.clone(), pieces }
        })
    }

    fn reads_of(self: Arc<Self>, tile: Arc<OpenTile>, wanted: Wanted) -> impl Iterator<Item = Read> + Send {
        let counts = self
            .axes
            .iter()
            .zip(&tile.pieces)
            .map(|(axis, all)| 0..(all.end - all.start).div_ceil(axis.read));
        let (counts, sweep, kept) = (counts.collect(), self.clone(), tile.clone());
        let keep = move |at: &[Range<u64>]| wanted.any(|| sweep.read_at(&kept, at));
        Boxes::new(counts, self.order().to_vec(), keep).map(move |at| {
            let region = self.read_at(&tile, &at);
            Read { nth: self.last_read(&tile, &region), tile: tile.clone(), region }
        })
    }

    /// The elements of a box of a tile's reads.
    fn read_at(&self, tile: &OpenTile, at: &[Range<u64>]) -> Vec<Range<u64>> {
        let side = |i: usize| {
            let (Axis { feed, read, .. }, all, within) = (&self.axes[i], &tile.pieces[i], &tile.region[i]);
            let pieces = all.start + at[i].start * read..all.end.min(all.start + at[i].end * read);
            overlap(&feed.span(&pieces), within)
        };
        (0..at.len()).map(side).collect()
    }
}

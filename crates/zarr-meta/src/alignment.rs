//! Whether writers may work side by side.
//!
//! A write replaces whole stored objects: shards, if the array has them. Two writers that touch one object
//! each store their own version of it, and one is lost, even if their elements differ.

use std::ops::Range;

use crate::error::invalid;
use crate::{ChunkGrid, ChunkLayout, Region, Result};

/// The side of a write that falls inside a stored object, with the nearest places that don't.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Cut {
    /// The axis that is cut.
    pub axis: usize,
    /// The element before which it is cut.
    pub at: u64,
    /// The index on that axis of the objects that are split.
    pub chunk: u64,
    /// The nearest aligned cut below.
    pub below: u64,
    /// The nearest aligned cut above.
    pub above: u64,
}

/// Two regions that touch the same stored objects.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collision {
    /// The places of the two regions in the list, the lower first.
    pub regions: (usize, usize),
    /// On each axis, the indices of the objects that both touch.
    pub chunks: Vec<Range<u64>>,
    /// The elements that both write, if there are any. No choice of chunks cures that.
    pub overlap: Option<Region>,
}

/// The answer to "may these regions be written in parallel?"; see [`ChunkLayout::check_writes`].
#[derive(Debug, Clone)]
pub struct Alignment {
    grid: ChunkGrid,
    regions: Vec<Region>,
    /// The objects that each region touches.
    boxes: Vec<Vec<Range<u64>>>,
    tree: Option<BoxTree>,
}

impl ChunkLayout {
    /// Checks whether regions may be written at the same time.
    ///
    /// ```
    /// use zarr_meta::{ChunkGrid, ChunkLayout};
    ///
    /// let layout = ChunkLayout::sharded(ChunkGrid::regular(&[100], &[60])?, &[10])?;
    /// assert!(layout.check_writes([[0..60], [60..100]])?.is_safe());
    ///
    /// // Whole chunks are not enough: both halves touch the first shard.
    /// let halves = layout.check_writes([[0..50], [50..100]])?;
    /// assert_eq!(halves.collisions().next().map(|collision| collision.chunks), Some(vec![0..1]));
    /// assert_eq!(halves.cuts().iter().map(|cut| (cut.below, cut.above)).collect::<Vec<_>>(), [(0, 60)]);
    /// # Ok::<(), zarr_meta::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a region doesn't lie within the array.
    pub fn check_writes(&self, regions: impl IntoIterator<Item = impl Into<Region>>) -> Result<Alignment> {
        let (grid, whole) = (self.write_grid().clone(), Region::whole(self.shape()));
        let regions: Vec<Region> = regions.into_iter().map(Into::into).collect();
        if let Some(outside) = regions.iter().find(|region| !whole.encloses(region)) {
            return Err(invalid!("the region {outside} doesn't lie within the array, which is {whole}"));
        }
        let boxes: Vec<_> = regions.iter().map(|region| grid.chunk_ranges(region)).collect();
        let mut members: Vec<_> = (0..regions.len()).filter(|&i| !regions[i].is_void()).collect();
        let tree = (!members.is_empty()).then(|| BoxTree::new(&boxes, &mut members));
        Ok(Alignment { grid, regions, boxes, tree })
    }

    /// For one writer to each chunk of `writers`, as with a Dask array: the cuts that split a stored object.
    /// The writers may work in parallel if there is none. Lazy, and quick to say so on a grid of any size.
    ///
    /// # Errors
    /// If the shapes differ.
    pub fn misaligned_cuts(&self, writers: &ChunkGrid) -> Result<impl Iterator<Item = Cut> + use<>> {
        if writers.shape() != self.shape() {
            return Err(invalid!(
                "the writers cover the shape {:?}, but the array has {:?}",
                writers.shape(),
                self.shape()
            ));
        }
        let grid = self.write_grid().clone();
        let axes = writers.axes().iter().zip(grid.axes()).filter(|_| !self.shape().contains(&0));
        let axes: Vec<_> = axes.map(|(theirs, ours)| theirs.cuts_inside(ours)).collect();
        let cuts = axes.into_iter().enumerate().flat_map(|(axis, cuts)| cuts.map(move |at| (axis, at)));
        Ok(cuts.filter_map(move |(axis, at)| Cut::inside(&grid, axis, at)))
    }
}

impl Cut {
    fn inside(grid: &ChunkGrid, axis: usize, at: u64) -> Option<Self> {
        let chunk = grid.axes()[axis].chunk_of(at)?;
        let span = grid.axes()[axis].span(chunk).filter(|span| span.start != at)?;
        Some(Self { axis, at, chunk, below: span.start, above: span.end })
    }
}

impl Alignment {
    /// Whether no two regions touch the same stored object.
    pub fn is_safe(&self) -> bool {
        self.collisions().next().is_none()
    }

    /// Every pair of regions that share an object, in order. Lazy, as all may share one.
    pub fn collisions(&self) -> impl Iterator<Item = Collision> + '_ {
        (0..self.regions.len()).flat_map(move |first| {
            let mut others = Vec::new();
            self.tree.iter().for_each(|tree| tree.find(&self.boxes[first], &mut others));
            others.retain(|&other| other > first);
            others.sort_unstable();
            others.into_iter().map(move |second| {
                let sides = self.boxes[first].iter().zip(&self.boxes[second]);
                Collision {
                    regions: (first, second),
                    chunks: sides.map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect(),
                    overlap: self.regions[first].intersect(&self.regions[second]),
                }
            })
        })
    }

    /// The sides of the regions that fall inside an object, in order. Such a write must read the object
    /// first, which is safe only while no other writer touches it.
    pub fn cuts(&self) -> Vec<Cut> {
        let sides = self.regions.iter().filter(|region| !region.is_void()).flat_map(|r| r.iter().enumerate());
        let ends = sides.flat_map(|(axis, side)| [(axis, side.start), (axis, side.end)]);
        let mut cuts: Vec<_> = ends.filter_map(|(axis, at)| Cut::inside(&self.grid, axis, at)).collect();
        cuts.sort_unstable();
        cuts.dedup();
        cuts
    }
}

/// Boxes under their bounding boxes, so that a million regions don't need a million million comparisons.
#[derive(Debug, Clone)]
struct BoxTree {
    bounds: Vec<Range<u64>>,
    below: Below,
}

#[derive(Debug, Clone)]
enum Below {
    One(usize),
    Halves(Box<[BoxTree; 2]>),
}

impl BoxTree {
    /// `members` is not empty.
    fn new(boxes: &[Vec<Range<u64>>], members: &mut [usize]) -> Self {
        let first = &boxes[members[0]];
        if let [only] = *members {
            return Self { bounds: first.clone(), below: Below::One(only) };
        }
        let spread = |&axis: &usize| {
            let starts = members.iter().map(|&member| boxes[member][axis].start);
            starts.clone().max().zip(starts.min()).map(|(high, low)| high - low)
        };
        let (middle, axis) = (members.len() / 2, (0..first.len()).max_by_key(spread));
        members.select_nth_unstable_by_key(middle, |&member| axis.map(|axis| boxes[member][axis].start));
        let (low, high) = members.split_at_mut(middle);
        let halves = [Self::new(boxes, low), Self::new(boxes, high)];
        let sides = halves[0].bounds.iter().zip(&halves[1].bounds);
        let bounds = sides.map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect();
        Self { bounds, below: Below::Halves(Box::new(halves)) }
    }

    fn find(&self, wanted: &[Range<u64>], found: &mut Vec<usize>) {
        if self.bounds.iter().zip(wanted).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end)) {
            match &self.below {
                Below::One(member) => found.push(*member),
                Below::Halves(halves) => halves.iter().for_each(|half| half.find(wanted, found)),
            }
        }
    }
}

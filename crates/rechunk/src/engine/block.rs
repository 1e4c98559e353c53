//! A box of decoded values on its way from a source to a buffer, and how it splits among destinations.

use std::ops::Range;

use zarr_array::driver::for_each_index;
use zarr_codecs::strided::SharedSlice;

/// Some elements of the target.
pub(super) struct Block<'a> {
    pub(super) region: &'a [Range<u64>],
    /// `None` where the source has no chunk.
    pub(super) values: Option<Values<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub(super) elements: &'a [u8],
    pub(super) heap: &'a [u8],
    /// The shape of `elements`, and where the block starts in it.
    pub(super) shape: &'a [u64],
    pub(super) start: &'a [u64],
}

/// One axis of a destination that a block overlaps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Side {
    /// Its index, or whatever else tells the caller which it is.
    pub(super) id: u64,
    /// Its first element, and its edge.
    pub(super) start: u64,
    pub(super) edge: u64,
}

/// What a block and one destination share.
#[derive(Default)]
pub(super) struct Overlap {
    pub(super) ids: Vec<u64>,
    /// The destination's shape.
    pub(super) shape: Vec<u64>,
    /// Where the shared box starts in the destination, and in the block's values.
    pub(super) to: Vec<u64>,
    pub(super) from: Vec<u64>,
    pub(super) extent: Vec<u64>,
}

impl Overlap {
    /// Copies the shared box, or fills it where the block has no values.
    ///
    /// # Safety
    /// Nothing else may read or write that box of `destination` during the call.
    pub(super) unsafe fn copy(&self, values: Option<Values<'_>>, fill: &[u8], destination: SharedSlice<'_>) {
        let Self { shape, to, from, extent, .. } = self;
        // SAFETY: the caller's promise. The values lie in a worker's own buffer, never in a destination.
        unsafe {
            match values {
                Some(values) => {
                    destination.copy_box(values.elements, values.shape, from, shape, to, extent, fill.len())
                }
                None => destination.fill_box(shape, to, extent, fill),
            }
        }
    }
}

/// Splits blocks among destinations. It keeps its lists from block to block.
#[derive(Default)]
pub(super) struct Splitter {
    sides: Vec<Vec<Side>>,
    counts: Vec<Range<u64>>,
    overlap: Overlap,
}

impl Splitter {
    /// `list` adds the destinations that some elements of an axis overlap.
    pub(super) fn split<E>(
        &mut self,
        block: &Block<'_>,
        list: impl Fn(usize, &Range<u64>, &mut Vec<Side>),
        mut visit: impl FnMut(&Overlap) -> Result<(), E>,
    ) -> Result<(), E> {
        let (rank, overlap) = (block.region.len(), &mut self.overlap);
        self.sides.resize(rank, Vec::new());
        self.counts.clear();
        for (axis, sides) in self.sides.iter_mut().enumerate() {
            sides.clear();
            list(axis, &block.region[axis], sides);
            self.counts.push(0..sides.len() as u64);
        }
        for list in
            [&mut overlap.ids, &mut overlap.shape, &mut overlap.to, &mut overlap.from, &mut overlap.extent]
        {
            list.resize(rank, 0);
        }
        for_each_index(&self.counts, |at| {
            for (axis, within) in block.region.iter().enumerate() {
                let side = self.sides[axis][at[axis] as usize];
                let start = side.start.max(within.start);
                (overlap.ids[axis], overlap.shape[axis]) = (side.id, side.edge);
                overlap.to[axis] = start - side.start;
                overlap.from[axis] =
                    start - within.start + block.values.map_or(0, |values| values.start[axis]);
                overlap.extent[axis] = (side.start + side.edge).min(within.end) - start;
            }
            visit(overlap)
        })
    }
}

//! Splitting a decoded box among the buffers that it overlaps.

use std::ops::Range;

use zarr_array::driver::for_each_index;
use zarr_codecs::strided::SharedSlice;

use super::array::{DecodedBox, Values};
use super::axis_order::AxisOrder;

/// One axis of a destination that a box overlaps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    /// Its index, or whatever else tells the caller which it is.
    pub(crate) id: u64,
    /// Its first element, and its edge.
    pub(crate) start: u64,
    pub(crate) edge: u64,
}

/// What a box and one destination share.
#[derive(Default)]
pub(crate) struct Overlap {
    pub(crate) ids: Vec<u64>,
    /// The destination's edges.
    pub(crate) edges: Vec<u64>,
    /// The same by the axes of the buffers, as all that follows is.
    pub(crate) shape: Vec<u64>,
    /// Where the shared box starts in the destination, and in the box's values.
    pub(crate) to: Vec<u64>,
    pub(crate) from: Vec<u64>,
    pub(crate) extent: Vec<u64>,
}

impl Overlap {
    /// Copies the shared box, or fills it where the box has no values.
    ///
    /// # Safety
    /// Nothing else may read or write that box of `destination` during the call.
    pub(crate) unsafe fn copy(&self, values: Option<Values<'_>>, fill: &[u8], destination: SharedSlice<'_>) {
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

/// Splits boxes among destinations. It keeps its lists from box to box.
#[derive(Default)]
pub(crate) struct Splitter<'a> {
    /// How the axes lie, in the boxes' values and in the destinations alike.
    order: Option<&'a AxisOrder>,
    sides: Vec<Vec<Extent>>,
    counts: Vec<Range<u64>>,
    overlap: Overlap,
}

impl<'a> Splitter<'a> {
    pub(crate) fn new(order: Option<&'a AxisOrder>) -> Self {
        Self { order, ..Self::default() }
    }

    /// `list` adds the destinations that some elements of an axis overlap.
    pub(crate) fn split<E>(
        &mut self,
        decoded: &DecodedBox<'_>,
        list: impl Fn(usize, &Range<u64>, &mut Vec<Extent>),
        mut visit: impl FnMut(&Overlap) -> Result<(), E>,
    ) -> Result<(), E> {
        let (rank, overlap) = (decoded.region.len(), &mut self.overlap);
        self.sides.resize(rank, Vec::new());
        self.counts.clear();
        for (axis, sides) in self.sides.iter_mut().enumerate() {
            sides.clear();
            list(axis, &decoded.region[axis], sides);
            self.counts.push(0..sides.len() as u64);
        }
        for list in [
            &mut overlap.ids,
            &mut overlap.edges,
            &mut overlap.shape,
            &mut overlap.to,
            &mut overlap.from,
            &mut overlap.extent,
        ] {
            list.resize(rank, 0);
        }
        let places = self.order.map(AxisOrder::places);
        for_each_index(&self.counts, |at| {
            for (axis, within) in decoded.region.iter().enumerate() {
                let side = self.sides[axis][at[axis] as usize];
                let start = side.start.max(within.start);
                let laid = places.map_or(axis, |places| places[axis]);
                (overlap.ids[axis], overlap.edges[axis], overlap.shape[laid]) =
                    (side.id, side.edge, side.edge);
                overlap.to[laid] = start - side.start;
                overlap.from[laid] =
                    start - within.start + decoded.values.map_or(0, |values| values.start[laid]);
                overlap.extent[laid] = (side.start + side.edge).min(within.end) - start;
            }
            visit(overlap)
        })
    }
}

//! Working through a decoded box in parts that stay in a core's cache.

use std::ops::Range;
use std::sync::Mutex;

use zarr_array::driver::{for_each_index, lock};
use zarr_codecs::strided::copy_box;

use super::array::{ArraySource, Values, sized};
use crate::Result;
use crate::plan::volume;

/// The most bytes in a strip, before or after its change.
const STRIP_BYTES: u64 = 256 << 10;

/// The buffers of one step, which its threads borrow in turn.
pub(super) struct Strips {
    /// The most elements in a strip, and the bytes of one before and after the change.
    elements: u64,
    sizes: [usize; 2],
    spare: Mutex<Vec<[Vec<u8>; 2]>>,
}

/// A part of a box.
pub(super) struct Strip<'a> {
    pub(super) region: &'a [Range<u64>],
    pub(super) shape: &'a [u64],
    /// Its elements in C order, with nothing between them.
    pub(super) elements: &'a [u8],
    /// Room for as many changed ones.
    pub(super) out: &'a mut [u8],
}

impl Strips {
    pub(super) fn new(source: &dyn ArraySource, sizes: [usize; 2]) -> Self {
        let chunk = source.grid().chunks.max_chunk_shape().into_iter().fold(1, u64::saturating_mul);
        let elements = (STRIP_BYTES / sizes[0].max(sizes[1]).max(1) as u64).min(chunk).max(1);
        Self { elements, sizes, spare: Mutex::default() }
    }

    /// What they add to the memory of a thread.
    pub(super) fn thread_bytes(&self) -> u64 {
        self.elements * (self.sizes[0] + self.sizes[1]) as u64
    }

    /// Gives each element of a box to `visit` once.
    pub(super) fn each(
        &self,
        region: &[Range<u64>],
        values: &Values<'_>,
        mut visit: impl FnMut(Strip<'_>) -> Result<()>,
    ) -> Result<()> {
        let (rank, [from_size, to_size]) = (region.len(), self.sizes);
        let (mut edges, mut room) = (vec![1; rank], self.elements);
        for axis in (0..rank).rev() {
            edges[axis] = (region[axis].end - region[axis].start).min(room);
            room /= edges[axis];
        }
        let counts: Vec<_> = region
            .iter()
            .zip(&edges)
            .map(|(side, &edge)| 0..(side.end - side.start).div_ceil(edge))
            .collect();
        let (mut part, mut shape, mut start, origin) =
            (region.to_vec(), vec![0; rank], vec![0; rank], vec![0; rank]);
        let [mut gathered, mut changed] = lock(&self.spare).pop().unwrap_or_default();
        let outcome = for_each_index(&counts, |at| {
            for axis in 0..rank {
                let first = region[axis].start + at[axis] * edges[axis];
                part[axis] = first..region[axis].end.min(first + edges[axis]);
                (shape[axis], start[axis]) =
                    (part[axis].end - first, values.start[axis] + at[axis] * edges[axis]);
            }
            let count = volume(&part) as usize;
            let slowest = shape.iter().position(|&edge| edge > 1).map_or(rank, |axis| axis + 1);
            let elements = if shape[slowest..] == values.shape[slowest..] {
                let first =
                    start.iter().zip(values.shape).fold(0, |before, (index, edge)| before * edge + index);
                &values.elements[first as usize * from_size..][..count * from_size]
            } else {
                let gathered = sized(&mut gathered, count * from_size)?;
                copy_box(values.elements, values.shape, &start, gathered, &shape, &origin, &shape, from_size);
                gathered
            };
            visit(Strip {
                region: &part,
                shape: &shape,
                elements,
                out: sized(&mut changed, count * to_size)?,
            })
        });
        lock(&self.spare).push([gathered, changed]);
        outcome
    }
}

//! The memory of unfinished batches, and how decoded boxes get into it.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use zarr_array::driver::{StoredArray, for_each_index, lock};
use zarr_codecs::Handle;
use zarr_codecs::strided::{SharedSlice, copy_box};

use super::arena::Arena;
use super::batch::{Batch, Touched};
use crate::Result;
use crate::plan::{AxisPartition, PlanInput, Schedule, linear, volume};
use crate::source::{AxisOrder, DecodedBox, ElementForm, Extent, Opening, Overlap, Splitter, as_laid};

/// What the reads of a sweep bring to its buffers.
#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    pub(super) form: ElementForm<'a>,
    /// How the axes lie in what they bring, and so in the buffers, if not as in the target.
    pub(super) order: Option<&'a AxisOrder>,
    /// Whether they leave parts out, which then hold the target's fill value.
    pub(super) is_sparse: bool,
    /// Whether the source's fill value may be left to that too.
    pub(super) keeps_absence: bool,
    /// Has the limit on variable-length values.
    pub(super) opening: &'a Opening,
}

/// The bytes of all buffers. A buffer holds its batch's chunks one after another, each as it will be encoded
/// but for the order of its axes.
pub(super) struct Buffers<'a> {
    input: &'a PlanInput,
    schedule: &'a Schedule,
    target: &'a StoredArray,
    supply: Supply<'a>,
    arena: Arena,
    chunk_bytes: usize,
    heap_bytes: AtomicU64,
}

impl<'a> Buffers<'a> {
    pub(super) fn new(
        input: &'a PlanInput,
        schedule: &'a Schedule,
        target: &'a StoredArray,
        supply: Supply<'a>,
    ) -> Result<Self> {
        let arena = Arena::new(schedule.buffers, schedule.buffer_bytes)?;
        let chunk_bytes = input.bytes_of(&input.chunks) as usize;
        Ok(Self { input, schedule, target, supply, arena, chunk_bytes, heap_bytes: AtomicU64::new(0) })
    }

    /// The bytes of a chunk of this declared shape.
    pub(super) fn chunk(&self, batch: &Batch<'_>, chunk: &[u64], shape: &[u64]) -> SharedSlice<'_> {
        let nth = linear(
            chunk.iter().zip(&batch.chunks).map(|(&index, all)| (index - all.start, all.end - all.start)),
        );
        let len = shape.iter().product::<u64>() * self.input.item;
        self.arena.part(batch.buffer, nth as usize * self.chunk_bytes, len as usize)
    }

    /// Fills what no read will write: the overhang of a border chunk, and anything under a sparse source.
    pub(super) fn blank(&self, batch: &Batch<'_>) {
        let axes = &self.input.chunks;
        batch.blanked.call_once(|| {
            let reaches_end = axes.iter().zip(&batch.chunks).any(|(axis, chunks)| chunks.end == axis.count());
            if !self.supply.is_sparse && !reaches_end {
                return;
            }
            let Ok(()) = for_each_index(&batch.chunks, |chunk| {
                let shape = self.target.chunk_shape(chunk);
                let bytes = self.chunk(batch, chunk, &shape);
                let slabs = if self.supply.is_sparse {
                    vec![(vec![0; chunk.len()], shape.clone())]
                } else {
                    overhang(axes, chunk, &shape)
                };
                let shape = as_laid(self.supply.order, shape);
                for (start, extent) in slabs {
                    let [start, extent] = [start, extent].map(|list| as_laid(self.supply.order, list));
                    // SAFETY: every read calls this before it writes to the buffer, and waits for the first call.
                    unsafe { bytes.fill_box(&shape, &start, &extent, self.target.chain().fill()) };
                }
                Ok::<_, Infallible>(())
            });
        });
    }

    /// Copies a box of a read into the batches that it touches.
    pub(super) fn place(
        &self,
        decoded: &DecodedBox<'_>,
        touched: &Touched<'_>,
        splitter: &mut Splitter<'_>,
    ) -> Result<()> {
        let Supply { form, is_sparse, keeps_absence, .. } = self.supply;
        if decoded.values.is_none() && is_sparse && keeps_absence {
            return Ok(());
        }
        let (grid, per_batch) = (self.target.chunks().axes(), &self.schedule.geometry.batch);
        let list_chunks = |axis: usize, elements: &Range<u64>, extents: &mut Vec<Extent>| {
            let spans = grid[axis]
                .chunks_in(elements.clone())
                .filter_map(|id| Some((id, grid[axis].declared_span(id)?)));
            extents.extend(spans.map(|(id, span)| Extent {
                id,
                start: span.start,
                edge: span.end - span.start,
            }));
        };
        splitter.split(decoded, list_chunks, |overlap| {
            let digits =
                touched.indices.iter().enumerate().map(|(axis, all)| {
                    (overlap.ids[axis] / per_batch[axis] - all.start, all.end - all.start)
                });
            let batch = &touched.batches[linear(digits) as usize];
            let chunk = self.chunk(batch, &overlap.ids, &overlap.shape);
            if form.is_variable {
                return self.place_variable(decoded, overlap, batch, chunk);
            }
            // SAFETY: the batch isn't written before this read has ended, and no two boxes of a tile share an element.
            unsafe { overlap.copy(decoded.values, form.fill(), chunk) };
            Ok(())
        })
    }

    /// Moves the values to the batch's heap, and places their new handles.
    fn place_variable(
        &self,
        decoded: &DecodedBox<'_>,
        overlap: &Overlap,
        batch: &Batch<'_>,
        chunk: SharedSlice<'_>,
    ) -> Result<()> {
        let (Overlap { extent, from, .. }, Supply { form, opening, .. }) = (overlap, self.supply);
        let origin = vec![0; extent.len()];
        let mut handles = Handle::FILL.repeat(extent.iter().product::<u64>() as usize);
        if let Some(values) = decoded.values {
            copy_box(
                values.elements,
                values.shape,
                from,
                &mut handles,
                extent,
                &origin,
                extent,
                Handle::SIZE,
            );
        }
        let value = |handle| form.value(handle, decoded.values.map_or(&[], |values| values.heap));
        let added: usize = handles.chunks_exact(Handle::SIZE).map(|handle| value(handle).len()).sum();
        let mut heap = lock(&batch.heap);
        let held = self.heap_bytes.fetch_add(added as u64, Ordering::Relaxed) + added as u64;
        // A heap that grows is copied, so all of them together get half of their share.
        if held > self.schedule.heap_bytes / 4 || Some((heap.len() + added) as u64) > opening.chunk_limit {
            return Err(opening.too_long(&self.target.describe(&overlap.ids)));
        }
        let moved: Vec<u8> = handles
            .chunks_exact(Handle::SIZE)
            .flat_map(|handle| Handle::push(&mut heap, value(handle)))
            .collect();
        // SAFETY: the batch isn't written before this read has ended, and no two boxes of a tile share an element.
        unsafe { chunk.copy_box(&moved, extent, &origin, &overlap.shape, &overlap.to, extent, Handle::SIZE) };
        Ok(())
    }

    /// Takes a batch's heap, which no longer counts among those that are being filled.
    pub(super) fn take_heap(&self, batch: &Batch<'_>) -> Vec<u8> {
        let heap = std::mem::take(&mut *lock(&batch.heap));
        self.heap_bytes.fetch_sub(heap.len() as u64, Ordering::Relaxed);
        heap
    }

    /// The decoded bytes of the array in a batch.
    pub(super) fn bytes_in(&self, batch: &Batch<'_>) -> u128 {
        let region: Vec<_> =
            self.input.chunks.iter().zip(&batch.chunks).map(|(axis, chunks)| axis.span(chunks)).collect();
        volume(&region) * u128::from(self.input.item)
    }
}

/// The start and extent of each slab of a chunk that lies past the end of the array.
pub(super) fn overhang(axes: &[AxisPartition], chunk: &[u64], shape: &[u64]) -> Vec<(Vec<u64>, Vec<u64>)> {
    let slab = |axis: usize| {
        let inside = axes[axis].length() - axes[axis].start(chunk[axis]);
        (inside < shape[axis]).then(|| {
            let (mut start, mut extent) = (vec![0; shape.len()], shape.to_vec());
            (start[axis], extent[axis]) = (inside, shape[axis] - inside);
            (start, extent)
        })
    };
    (0..shape.len()).filter_map(slab).collect()
}

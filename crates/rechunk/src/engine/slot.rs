//! Unfinished units of the target, and how blocks get into them.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};

use zarr_array::driver::{ShardWriter, for_each_index, lock};
use zarr_codecs::Handle;
use zarr_codecs::strided::{SharedSlice, copy_box};

use super::Transfer;
use super::arena::Arena;
use super::block::{Block, Overlap, Side, Splitter};
use super::flow::Touched;
use crate::Result;
use crate::planner::{Ruler, linear, volume};

/// A shard that is being written. Whoever lets go of it last finishes it.
pub(super) struct Shard<'a> {
    pub(super) row: u128,
    pub(super) object: Vec<u64>,
    pub(super) writer: Mutex<ShardWriter<'a>>,
}

/// A unit in memory. Each read that writes to it holds it, and so does the sweep until no read is to come;
/// whoever lets go of it last has the only access to its bytes.
pub(super) struct Slot<'a> {
    pub(super) index: usize,
    pub(super) row: u128,
    /// Its cells in the target's grid.
    pub(super) cells: Vec<Range<u64>>,
    pub(super) shard: Option<Arc<Shard<'a>>>,
    pub(super) heap: Mutex<Vec<u8>>,
    pub(super) blanked: Once,
}

/// The bytes of all slots. A slot holds its cells one after another, each as it will be encoded.
pub(super) struct Slots<'a> {
    transfer: &'a Transfer<'a>,
    arena: Arena,
    cell_bytes: usize,
    heap_bytes: AtomicU64,
}

impl<'a> Slots<'a> {
    pub(super) fn new(transfer: &'a Transfer<'a>) -> Result<Self> {
        let arena = Arena::new(transfer.schedule.slots, transfer.schedule.slot_bytes)?;
        let cell_bytes = transfer.problem.bytes_of(&transfer.problem.cells) as usize;
        Ok(Self { transfer, arena, cell_bytes, heap_bytes: AtomicU64::new(0) })
    }

    fn rulers(&self) -> &[Ruler] {
        &self.transfer.problem.cells
    }

    /// The bytes of a cell of this declared shape.
    pub(super) fn cell(&self, slot: &Slot<'_>, cell: &[u64], shape: &[u64]) -> SharedSlice<'_> {
        let nth = linear(
            cell.iter().zip(&slot.cells).map(|(&index, all)| (index - all.start, all.end - all.start)),
        );
        let len = shape.iter().product::<u64>() * self.transfer.problem.item;
        self.arena.part(slot.index, nth as usize * self.cell_bytes, len as usize)
    }

    /// Fills what no read will write: the overhang of a border cell, and anything under a sparse source.
    pub(super) fn blank(&self, slot: &Slot<'_>) {
        let target = self.transfer.target;
        let reaches_end =
            self.rulers().iter().zip(&slot.cells).any(|(ruler, cells)| cells.end == ruler.count());
        let is_sparse = self.transfer.presence.is_some();
        slot.blanked.call_once(|| {
            if !is_sparse && !reaches_end {
                return;
            }
            let Ok(()) = for_each_index(&slot.cells, |cell| {
                let shape = target.chunk_shape(cell);
                let (bytes, fill) = (self.cell(slot, cell, &shape), target.chain().fill());
                let slabs = if is_sparse {
                    vec![(vec![0; cell.len()], shape.clone())]
                } else {
                    overhang(self.rulers(), cell, &shape)
                };
                for (start, extent) in slabs {
                    // SAFETY: every read calls this before it writes to the slot, and waits for the first call.
                    unsafe { bytes.fill_box(&shape, &start, &extent, fill) };
                }
                Ok::<_, Infallible>(())
            });
        });
    }

    /// Copies a block into the slots of a read.
    pub(super) fn place(
        &self,
        block: &Block<'_>,
        Touched { units, slots }: &Touched<'_>,
        splitter: &mut Splitter,
    ) -> Result<()> {
        let (chain, per_unit) = (self.transfer.source.chain(), &self.transfer.schedule.geometry.unit);
        if block.values.is_none() && self.transfer.presence.is_some() && self.transfer.keeps_absence {
            return Ok(());
        }
        let grid = self.transfer.target.chunks().axes();
        let list = |axis: usize, elements: &Range<u64>, sides: &mut Vec<Side>| {
            let spans = grid[axis]
                .chunks_in(elements.clone())
                .filter_map(|id| Some((id, grid[axis].declared_span(id)?)));
            sides.extend(spans.map(|(id, span)| Side { id, start: span.start, edge: span.end - span.start }));
        };
        splitter.split(block, list, |overlap| {
            let digit = |axis: usize| {
                (overlap.ids[axis] / per_unit[axis] - units[axis].start, units[axis].end - units[axis].start)
            };
            let slot = &slots[linear((0..units.len()).map(digit)) as usize];
            let cell = self.cell(slot, &overlap.ids, &overlap.shape);
            if chain.is_variable() {
                return self.place_variable(block, overlap, slot, cell);
            }
            // SAFETY: the read holds the slot, and no two blocks of a tile share an element.
            unsafe { overlap.copy(block.values, chain.fill(), cell) };
            Ok(())
        })
    }

    /// Moves the values to the slot's heap, and places their new handles.
    fn place_variable(
        &self,
        block: &Block<'_>,
        overlap: &Overlap,
        slot: &Slot<'_>,
        cell: SharedSlice<'_>,
    ) -> Result<()> {
        let (chain, Overlap { extent, from, .. }) = (self.transfer.source.chain(), overlap);
        let origin = vec![0; extent.len()];
        let mut handles = Handle::FILL.repeat(extent.iter().product::<u64>() as usize);
        if let Some(values) = block.values {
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
        let value = |handle| chain.value(handle, block.values.map_or(&[], |values| values.heap));
        let added: usize = handles.chunks_exact(Handle::SIZE).map(|handle| value(handle).len()).sum();
        let mut heap = lock(&slot.heap);
        let held = self.heap_bytes.fetch_add(added as u64, Ordering::Relaxed) + added as u64;
        // A heap that grows is copied, so all of them together get half of their share.
        if held > self.transfer.schedule.heap_bytes / 4
            || Some((heap.len() + added) as u64) > self.transfer.chunk_limit()
        {
            return Err(self.transfer.too_long(&self.transfer.target.describe(&overlap.ids)));
        }
        let moved: Vec<u8> = handles
            .chunks_exact(Handle::SIZE)
            .flat_map(|handle| Handle::push(&mut heap, value(handle)))
            .collect();
        // SAFETY: the read holds the slot, and no two blocks of a tile share an element.
        unsafe { cell.copy_box(&moved, extent, &origin, &overlap.shape, &overlap.to, extent, Handle::SIZE) };
        Ok(())
    }

    /// Notes that a slot's heap is about to go.
    pub(super) fn forget_heap(&self, heap: &[u8]) {
        self.heap_bytes.fetch_sub(heap.len() as u64, Ordering::Relaxed);
    }

    /// The decoded bytes of the array in a slot.
    pub(super) fn bytes_in(&self, slot: &Slot<'_>) -> u128 {
        let region: Vec<_> =
            self.rulers().iter().zip(&slot.cells).map(|(ruler, cells)| ruler.span(cells)).collect();
        volume(&region) * u128::from(self.transfer.problem.item)
    }
}

/// The start and extent of each slab of a cell that lies past the end of the array.
pub(super) fn overhang(rulers: &[Ruler], cell: &[u64], shape: &[u64]) -> Vec<(Vec<u64>, Vec<u64>)> {
    let slab = |axis: usize| {
        let inside = rulers[axis].length() - rulers[axis].start(cell[axis]);
        (inside < shape[axis]).then(|| {
            let (mut start, mut extent) = (vec![0; shape.len()], shape.to_vec());
            (start[axis], extent[axis]) = (inside, shape[axis] - inside);
            (start, extent)
        })
    };
    (0..shape.len()).filter_map(slab).collect()
}

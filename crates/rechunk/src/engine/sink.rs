//! Encoding units, and storing them.

use std::ops::Range;

use zarr_array::driver::{EncodedChunks, ShardWriter, Worker, Workspace, for_each_index, lock};
use zarr_codecs::Handle;
use zarr_codecs::strided::fill_box;

use super::Transfer;
use super::arena::{reserve, sized};
use super::slot::{Slot, Slots, overhang};
use super::source::Source;
use crate::planner::volume;
use crate::{Error, Result};

pub(super) struct Sink<'a> {
    pub(super) transfer: &'a Transfer<'a>,
}

impl Sink<'_> {
    /// Encodes a finished slot into the worker's output. Plain bytes are stored at once instead, which saves
    /// a copy; then the output is empty.
    ///
    /// # Safety
    /// Nothing else may use the slot.
    pub(super) unsafe fn encode(
        &self,
        slots: &Slots<'_>,
        slot: &Slot<'_>,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (target, heap, output) = (self.transfer.target, lock(&slot.heap), &mut worker.output);
        // SAFETY: the caller's promise.
        let bytes = |cell: &[u64], shape: &[u64]| unsafe {
            let bytes = slots.cell(slot, cell, shape);
            &*bytes.slice_mut(0..bytes.len())
        };
        output.clear();
        if target.chain().is_identity() && slot.shard.is_none() {
            return for_each_index(&slot.cells, |cell| {
                let elements = bytes(cell, &target.chunk_shape(cell));
                let is_kept = target.stores_fill() || !target.chain().is_fill(elements, &[]);
                self.put(cell, is_kept.then_some(elements))
            });
        }
        reserve(&mut output.bytes, self.transfer.problem.write.per_cell * volume(&slot.cells) as u64)?;
        let encoded = worker.permit.compute(|workspace| {
            for_each_index(&slot.cells, |cell| {
                if self.transfer.spares(target.chunks(), cell) {
                    output.push(None);
                    return Ok(());
                }
                let shape = target.chunk_shape(cell);
                let elements = bytes(cell, &shape);
                target.encode((cell, &shape), elements, &heap, output, &mut workspace.context)?;
                match output.get(output.spans.len() - 1).filter(|_| self.transfer.checks_values) {
                    Some(encoded) => self.check_values((cell, &shape), elements, encoded, workspace),
                    None => Ok(()),
                }
            })
        });
        slots.forget_heap(&heap);
        encoded
    }

    /// Fails unless a cell decodes to the values that went in. Some filters round by where chunks start.
    fn check_values(
        &self,
        cell: (&[u64], &[u64]),
        elements: &[u8],
        encoded: &[u8],
        workspace: &mut Workspace,
    ) -> Result<()> {
        let target = self.transfer.target;
        let decoded = sized(&mut workspace.elements, elements.len())?;
        target.decode(cell, encoded, decoded, &mut workspace.heap, &mut workspace.context)?;
        for (start, extent) in overhang(&self.transfer.problem.cells, cell.0, cell.1) {
            fill_box(decoded, cell.1, &start, &extent, target.chain().fill());
        }
        if decoded == elements {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{}: the source's filters lose precision, and would change these values in the new chunks; \
             choose lossless codecs, as with --codec zstd",
            target.describe(cell.0)
        )))
    }

    /// Fills the worker's output with the source's own bytes for some cells. Only a cell that the selection
    /// cuts, or an absent one that the target must have, is encoded.
    pub(super) fn copy(
        &self,
        source: &Source<'_>,
        cells: &[Range<u64>],
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (Worker { input, output, permit }, from) = (worker, source.cells(cells));
        source.fetch(&from, input)?;
        output.clear();
        reserve(&mut output.bytes, input.bytes.len() as u64)?;
        let (rulers, lengths) = (&self.transfer.problem.cells, source.chunks.chunks().shape());
        let is_cut = |cell: &[u64]| {
            let ends_early = |axis: usize| self.transfer.selection[axis].end < lengths[axis];
            let overhangs = |axis: usize| {
                self.transfer.target.chunks().axes()[axis]
                    .declared_span(cell[axis])
                    .is_some_and(|span| span.end > rulers[axis].length())
            };
            (0..cell.len()).any(|axis| ends_early(axis) && overhangs(axis))
        };
        for_each_index(cells, |cell| {
            let origin: Vec<_> =
                (0..cell.len()).map(|axis| cell[axis] - cells[axis].start + from[axis].start).collect();
            match input.get(output.spans.len()) {
                _ if self.transfer.spares(self.transfer.target.chunks(), cell) => output.push(None),
                Some(encoded) if !is_cut(cell) => {
                    source
                        .chunks
                        .chain()
                        .check(encoded)
                        .map_err(|cause| source.chunks.failed(&origin, cause))?;
                    output.push(Some(encoded));
                }
                None if self.transfer.keeps_absence => output.push(None),
                encoded => permit
                    .compute(|workspace| self.recode(source, (&origin, cell), encoded, output, workspace))?,
            }
            Ok(())
        })
    }

    fn recode(
        &self,
        source: &Source<'_>,
        (origin, cell): (&[u64], &[u64]),
        encoded: Option<&[u8]>,
        output: &mut EncodedChunks,
        Workspace { context, elements, heap }: &mut Workspace,
    ) -> Result<()> {
        let (target, chain) = (self.transfer.target, source.chunks.chain());
        let shape = target.chunk_shape(cell);
        let elements = sized(elements, shape.iter().product::<u64>() as usize * chain.item_size())?;
        if let Some(encoded) = encoded {
            source.decode_into((origin, &shape), encoded, elements, (heap, context))?;
        } else {
            heap.clear();
            let handle = chain.is_variable().then(|| Handle::push(heap, chain.value(chain.fill(), &[])));
            let fill = handle.as_ref().map_or(chain.fill(), |handle| handle);
            fill_box(elements, &shape, &vec![0; shape.len()], &shape, fill);
        }
        for (start, extent) in overhang(&self.transfer.problem.cells, cell, &shape) {
            fill_box(elements, &shape, &start, &extent, target.chain().fill());
        }
        Ok(target.encode((cell, &shape), elements, heap, output, context)?)
    }

    /// Stores a slot's encoded cells: in its shard, or each as an object.
    pub(super) fn store(&self, slot: &Slot<'_>, parcel: &EncodedChunks) -> Result<()> {
        if let Some(shard) = &slot.shard {
            return Ok(lock(&shard.writer).add(&slot.cells, parcel)?);
        }
        let mut cells = (0..parcel.spans.len()).map(|nth| parcel.get(nth));
        for_each_index(&slot.cells, |cell| cells.next().map_or(Ok(()), |bytes| self.put(cell, bytes)))
    }

    pub(super) fn finish(&self, object: &[u64], shard: ShardWriter<'_>) -> Result<()> {
        match shard.finish()? {
            Some(stored) => self.count(stored.size),
            None => self.put(object, None)?,
        }
        Ok(())
    }

    /// Stores an object, or leaves it absent.
    fn put(&self, object: &[u64], bytes: Option<&[u8]>) -> Result<()> {
        let target = self.transfer.target;
        match bytes {
            _ if self.transfer.spares(target.objects(), object) => {}
            Some(bytes) => {
                target.store().put(&target.key(object), bytes, self.transfer.mode)?;
                self.count(bytes.len() as u64);
            }
            None if self.transfer.is_update => target.store().delete(&target.key(object))?,
            None => {}
        }
        Ok(())
    }

    fn count(&self, len: u64) {
        self.transfer.meter.target_writes.add(1);
        self.transfer.meter.bytes_written.add(len);
    }
}

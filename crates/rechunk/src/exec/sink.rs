//! Encoding batches, and storing them.

use zarr_array::driver::{EncodedChunks, Worker, Workspace, for_each_index, lock};
use zarr_array::store::ObjectInfo;
use zarr_codecs::Handle;
use zarr_codecs::strided::{fill_box, transpose};

use super::batch::{Batch, Shard};
use super::buffers::{Buffers, Supply, overhang};
use crate::meter::Meter;
use crate::plan::{PlanInput, volume};
use crate::scratch::Written;
use crate::source::{RawChunks, reserve, sized};
use crate::target::{ArrayTarget, TaskLog};
use crate::{Error, Result};

pub(super) struct Sink<'a> {
    pub(super) target: &'a ArrayTarget,
    pub(super) input: &'a PlanInput,
    pub(super) supply: Supply<'a>,
    /// Whether the target's codecs may lose what the user hasn't agreed to lose.
    pub(super) checks_values: bool,
    pub(super) log: &'a TaskLog,
    /// Set where stored objects are to leave the page cache.
    pub(super) written: Option<Written>,
    pub(super) meter: &'a Meter,
}

impl Sink<'_> {
    /// Encodes a batch into the worker's output. Plain bytes are stored at once instead, which saves a copy;
    /// then the output is empty.
    ///
    /// # Safety
    /// Nothing else may use the batch's buffer.
    pub(super) unsafe fn encode(
        &self,
        buffers: &Buffers<'_>,
        batch: &Batch<'_>,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (stored, mut heap) = (&self.target.stored, buffers.take_heap(batch));
        if let Some(border) = &self.target.border {
            // SAFETY: the caller's promise, and each chunk is asked for once.
            let buffer_of = |chunk: &[u64]| unsafe {
                let bytes = buffers.chunk(batch, chunk, &stored.chunk_shape(chunk));
                bytes.slice_mut(0..bytes.len())
            };
            border.merge(&batch.chunks, buffer_of, &mut heap, worker)?;
        }
        let output = &mut worker.output;
        // SAFETY: the caller's promise.
        let elements_of = |chunk: &[u64], shape: &[u64]| unsafe {
            let bytes = buffers.chunk(batch, chunk, shape);
            &*bytes.slice_mut(0..bytes.len())
        };
        output.clear();
        if stored.chain().is_identity() && batch.shard.is_none() && self.supply.order.is_none() {
            return for_each_index(&batch.chunks, |chunk| {
                let elements = elements_of(chunk, &stored.chunk_shape(chunk));
                let is_kept = stored.stores_fill() || !stored.chain().is_fill(elements, &[]);
                self.put(batch.task, chunk, is_kept.then_some(elements))
            });
        }
        reserve(&mut output.bytes, self.input.write.per_chunk * volume(&batch.chunks) as u64)?;
        worker.permit.compute(|workspace| {
            // Checking values takes the workspace's own buffer.
            let mut turned = self.supply.order.map(|_| std::mem::take(&mut workspace.elements));
            let outcome = for_each_index(&batch.chunks, |chunk| {
                if self.target.spares_chunk(chunk) {
                    output.push(None);
                    return Ok(());
                }
                let shape = stored.chunk_shape(chunk);
                let mut elements = elements_of(chunk, &shape);
                if let Some((order, turned)) = self.supply.order.zip(turned.as_mut()) {
                    let turned = sized(turned, elements.len())?;
                    transpose(
                        elements,
                        &order.unturned(&shape),
                        order.places(),
                        turned,
                        self.supply.form.size(),
                    );
                    elements = turned;
                }
                stored.encode((chunk, &shape), elements, &heap, output, &mut workspace.context)?;
                match output.get(output.spans.len() - 1) {
                    Some(encoded) if self.checks_values => {
                        self.check_values((chunk, &shape), elements, encoded, workspace)
                    }
                    _ => Ok(()),
                }
            });
            if let Some(turned) = turned {
                workspace.elements = turned;
            }
            outcome
        })
    }

    /// Fails unless a chunk decodes to the values that went in. Some filters round by where chunks start.
    fn check_values(
        &self,
        (chunk, shape): (&[u64], &[u64]),
        elements: &[u8],
        encoded: &[u8],
        workspace: &mut Workspace,
    ) -> Result<()> {
        let stored = &self.target.stored;
        let decoded = sized(&mut workspace.elements, elements.len())?;
        stored.decode((chunk, shape), encoded, decoded, &mut workspace.heap, &mut workspace.context)?;
        self.blank_overhang(decoded, chunk, shape);
        if decoded == elements {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{}: the source's filters lose precision, and would change these values in the new chunks; \
             choose lossless codecs, as with --codec zstd",
            stored.describe(chunk)
        )))
    }

    fn blank_overhang(&self, elements: &mut [u8], chunk: &[u64], shape: &[u64]) {
        for (start, extent) in overhang(&self.input.chunks, chunk, shape) {
            fill_box(elements, shape, &start, &extent, self.target.stored.chain().fill());
        }
    }

    /// Fills the worker's output with the source's own bytes for a batch. Only a chunk that the selection cuts,
    /// or an absent one that the target must have, is encoded.
    pub(super) fn copy(
        &self,
        source: &dyn RawChunks,
        batch: &Batch<'_>,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let Worker { input, output, permit } = worker;
        let from: Vec<_> =
            self.input.source.iter().zip(&batch.chunks).map(|(axis, chunks)| axis.chunks(chunks)).collect();
        self.meter.count_read(source.fetch(&from, input)?);
        output.clear();
        reserve(&mut output.bytes, input.bytes.len() as u64)?;
        for_each_index(&batch.chunks, |chunk| {
            match input.get(output.spans.len()) {
                _ if self.target.spares_chunk(chunk) => output.push(None),
                Some(encoded) if !self.is_cut(chunk) => output.push(Some(encoded)),
                None if self.supply.keeps_absence => output.push(None),
                encoded => {
                    permit.compute(|workspace| self.recode(source, chunk, encoded, output, workspace))?
                }
            }
            Ok(())
        })
    }

    /// Whether the source's chunk holds values past the end of the selection.
    fn is_cut(&self, chunk: &[u64]) -> bool {
        self.input.source.iter().zip(chunk).any(|(axis, &index)| axis.cuts_short(index))
    }

    fn recode(
        &self,
        source: &dyn RawChunks,
        chunk: &[u64],
        encoded: Option<&[u8]>,
        output: &mut EncodedChunks,
        Workspace { context, elements, heap }: &mut Workspace,
    ) -> Result<()> {
        let (stored, form) = (&self.target.stored, self.supply.form);
        let shape = stored.chunk_shape(chunk);
        let elements = sized(elements, shape.iter().product::<u64>() as usize * form.size())?;
        if let Some(encoded) = encoded {
            let axes = self.input.source.iter().zip(chunk);
            let origin: Vec<_> = axes.map(|(axis, &index)| axis.chunks(&(index..index + 1)).start).collect();
            source.decode(&origin, encoded, elements, heap, context)?;
        } else {
            heap.clear();
            let handle = form.is_variable.then(|| Handle::push(heap, form.value(form.fill(), &[])));
            let fill = handle.as_ref().map_or(form.fill(), |handle| handle);
            fill_box(elements, &shape, &vec![0; shape.len()], &shape, fill);
        }
        self.blank_overhang(elements, chunk, &shape);
        Ok(stored.encode((chunk, &shape), elements, heap, output, context)?)
    }

    /// Stores a batch's encoded chunks: in its shard, or each as an object.
    pub(super) fn store(&self, batch: &Batch<'_>, encoded: &EncodedChunks) -> Result<()> {
        if let Some(shard) = &batch.shard {
            let mut writer = lock(&shard.writer);
            return Ok(writer
                .as_mut()
                .ok_or_else(|| self.finished_early(shard))?
                .add(&batch.chunks, encoded)?);
        }
        if encoded.spans.is_empty() {
            return Ok(());
        }
        let mut all = (0..encoded.spans.len()).map(|nth| encoded.get(nth));
        for_each_index(&batch.chunks, |chunk| self.put(batch.task, chunk, all.next().flatten()))
    }

    pub(super) fn finish(&self, shard: &Shard<'_>, worker: &mut Worker<'_>) -> Result<()> {
        let mut writer = lock(&shard.writer).take().ok_or_else(|| self.finished_early(shard))?;
        if let Some(border) = &self.target.border {
            border.move_kept(&shard.object, &mut writer, worker)?;
        }
        match writer.finish()? {
            Some(info) => self.note(shard.task, &shard.object, &info),
            None => self.put(shard.task, &shard.object, None)?,
        }
        Ok(())
    }

    fn finished_early(&self, shard: &Shard<'_>) -> Error {
        let place = self.target.stored.store().describe(&self.target.stored.key(&shard.object));
        Error::Invalid(format!("{place}: this shard was finished too early, which is a fault in zgrid"))
    }

    /// Stores an object, or sees that it is absent.
    fn put(&self, task: u128, object: &[u64], bytes: Option<&[u8]>) -> Result<()> {
        if let Some(info) = self.target.put(object, bytes)? {
            self.note(task, object, &info);
        }
        Ok(())
    }

    fn note(&self, task: u128, object: &[u64], info: &ObjectInfo) {
        self.meter.count_write(info.size);
        self.log.stored(task, object, info);
        if let Some(written) = &self.written {
            let stored = &self.target.stored;
            written.add(&**stored.store(), stored.key(object), info.size);
        }
    }
}

//! Writing the selected elements. An object is locked from the read of its old version to the put of its new.

use std::ops::Range;
use std::sync::Mutex;

use zarr_codecs::{Handle, strided};
use zarr_meta::ChunkCoord;

use super::{Job, Mapping};
use crate::driver::{
    ChunkReader, EncodedChunks, Pipeline, ShardWriter, Worker, Workspace, for_each_index, lock,
};
use crate::locks::NodeId;
use crate::store::PutMode;
use crate::{Raw, Result};

/// Values that have been checked against the selection, and its shape with every axis kept.
pub(super) struct Source<'a> {
    pub(super) values: Raw<'a>,
    pub(super) extent: Vec<u64>,
}

impl Job<'_> {
    pub(crate) fn write(&self, id: NodeId, values: Raw<'_>) -> Result<()> {
        self.write_objects(id, values, self.selected.chunks(self.stored.objects()))
    }

    pub(super) fn write_objects(
        &self,
        id: NodeId,
        values: Raw<'_>,
        objects: impl Iterator<Item = ChunkCoord> + Send,
    ) -> Result<()> {
        let source = Source { values, extent: self.selected.extent() };
        // Where shards are too few to keep every processor busy, their batches share out the rest.
        let count = self.selected.chunks_spanned(self.stored.objects()).clamp(1, u32::MAX.into()) as usize;
        let threads = Pipeline::default_threads().div_ceil(count);
        self.run(objects, |object, worker| {
            let _held = id.lock_object(&object);
            self.write_object(&object, &source, threads, worker)
        })
    }

    /// The caller holds the object's lock.
    pub(super) fn write_object(
        &self,
        object: &[u64],
        source: &Source<'_>,
        threads: usize,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        if let Raw::Packed(values) = source.values
            && self.write_plain(object, values, &source.extent, &mut worker.output.bytes)?
        {
            return self.advance(self.stored.objects(), object);
        }
        let (store, key, reader) =
            (self.stored.store(), self.stored.key(object), ChunkReader::new(self.stored));
        let Some(shard) = ShardWriter::new(self.stored, object, PutMode::Replace) else {
            self.rewrite(&reader, &self.stored.chunks_of(object), source, worker)?;
            return Ok(match worker.output.get(0) {
                Some(bytes) => store.put(&key, bytes, PutMode::Replace),
                None => store.delete(&key),
            }?);
        };
        let shard = Mutex::new(shard);
        let add = |chunks: super::Chunks, worker: &mut Worker<'_>| {
            self.rewrite(&reader, &chunks, source, worker)?;
            lock(&shard).add(&chunks, &worker.output)
        };
        // Chunks past the end of the array hold nothing that may be seen again, and are dropped.
        let region = self.stored.objects().chunk_region(&object.into()).unwrap_or_default();
        let mut batches = self.in_batches(self.stored.chunks().chunk_ranges(&region));
        if threads > 1 && self.selected.count_in(self.stored.objects(), object) > self.batch_elements() {
            Pipeline::new(threads, threads).run(batches, add)?;
        } else {
            batches.try_for_each(|chunks| add(chunks, worker))?;
        }
        match shard.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).finish()? {
            Some(_) => Ok(()),
            None => Ok(store.delete(&key)?),
        }
    }

    fn batch_elements(&self) -> u64 {
        self.stored.chunks().max_chunk_shape().into_iter().fold(self.batch_chunks, u64::saturating_mul)
    }

    /// Leaves the new version of a batch in the worker's output. Only chunks that are partly kept are decoded.
    fn rewrite(
        &self,
        reader: &ChunkReader<'_>,
        chunks: &[Range<u64>],
        source: &Source<'_>,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        reader.fetch_where(
            chunks,
            &|chunk| !self.selected.covers(self.stored.chunks(), chunk),
            &mut worker.input,
        )?;
        let Worker { input, output, permit } = worker;
        output.clear();
        permit.compute(|workspace| {
            for_each_index(chunks, |chunk| {
                let old = input.get(output.spans.len());
                if !self.touches(chunk) {
                    output.push(old);
                    return Ok(());
                }
                self.encode_chunk(chunk, old, source, workspace, output)?;
                self.advance(self.stored.chunks(), chunk)
            })
        })
    }

    fn encode_chunk(
        &self,
        chunk: &[u64],
        old: Option<&[u8]>,
        source: &Source<'_>,
        workspace: &mut Workspace,
        out: &mut EncodedChunks,
    ) -> Result<()> {
        let (chain, region) = (self.stored.chain(), self.declared(chunk));
        let mapping = Mapping::new(self.selected, &source.extent, &region);
        let (size, shape) = (chain.item_size(), mapping.shape.as_slice());
        let Workspace { context, elements, heap } = workspace;
        heap.clear();
        if let Raw::Packed(values) = source.values
            && let Some(bytes) = mapping.contiguous(size)
        {
            return self.stored.encode((chunk, shape), &values[bytes], heap, out, context);
        }
        let elements = self.sized(elements, self.byte_len(shape))?;
        if let Some(old) = old {
            self.stored.decode((chunk, shape), old, elements, heap, context)?;
        } else if !self.selected.covers_region(&region) {
            strided::fill_box(elements, shape, &vec![0; shape.len()], shape, chain.fill());
        }
        match source.values {
            Raw::Packed(values) => mapping.copy_in(values, elements, size),
            Raw::Repeat(item) if chain.is_variable() => mapping.fill_in(&Handle::push(heap, item), elements),
            Raw::Repeat(item) => mapping.fill_in(item, elements),
            Raw::Items(items) => mapping.for_each_run(|element, place, count| {
                for (handle, item) in
                    elements[element * size..].chunks_exact_mut(size).zip(&items[place..][..count])
                {
                    handle.copy_from_slice(&Handle::push(heap, item));
                }
            }),
        }
        self.stored.encode((chunk, shape), elements, heap, out, context)
    }
}

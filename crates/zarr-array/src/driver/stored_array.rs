//! Where an array's chunks are stored, and how they are coded.

use std::ops::Range;
use std::sync::Arc;

use zarr_codecs::{Chain, Context, Sharding};
use zarr_meta::limits::MAX_CHUNK_BYTES;
use zarr_meta::{ArrayMetadata, ChunkCoord, ChunkGrid, ChunkKeyEncoding};

use crate::store::Store;
use crate::workers::EncodedChunks;
use crate::{Error, Result};

/// Calls `visit` with each index in a box, in C order, without allocating for each.
pub fn for_each_index<E>(
    ranges: &[Range<u64>],
    mut visit: impl FnMut(&[u64]) -> Result<(), E>,
) -> Result<(), E> {
    if ranges.iter().any(Range::is_empty) {
        return Ok(());
    }
    let mut at: Vec<u64> = ranges.iter().map(|range| range.start).collect();
    loop {
        visit(&at)?;
        let Some(axis) = (0..at.len()).rfind(|&axis| at[axis] + 1 < ranges[axis].end) else { return Ok(()) };
        at[axis] += 1;
        for later in axis + 1..at.len() {
            at[later] = ranges[later].start;
        }
    }
}

/// The stored form of one array.
#[derive(Debug, Clone)]
pub struct StoredArray {
    store: Arc<dyn Store>,
    /// Empty, or ends in a slash.
    prefix: String,
    encoding: ChunkKeyEncoding,
    chain: Chain,
    objects: ChunkGrid,
    chunks: ChunkGrid,
    stores_fill: bool,
    /// An axis, and what is added to an object's index on it to make its key.
    shift: Option<(usize, u64)>,
}

impl StoredArray {
    /// The chunks of the array at `path`. It reads nothing.
    pub fn new(store: Arc<dyn Store>, path: &str, metadata: &ArrayMetadata) -> Result<Self> {
        Self::with_chain(store, path, metadata, Chain::for_array(metadata))
    }

    /// As [`new`](Self::new), for chunks that are only moved or compared, so that a codec may be unknown.
    pub fn undecoded(store: Arc<dyn Store>, path: &str, metadata: &ArrayMetadata) -> Result<Self> {
        Self::with_chain(store, path, metadata, Chain::for_array_or_opaque(metadata))
    }

    fn with_chain(
        store: Arc<dyn Store>,
        path: &str,
        metadata: &ArrayMetadata,
        chain: zarr_codecs::Result<Chain>,
    ) -> Result<Self> {
        let chain = chain.map_err(|cause| Error::Codec { place: store.describe(path), cause })?;
        let objects = metadata.layout().write_grid().clone();
        let chunks = match chain.sharding() {
            Some(sharding) => ChunkGrid::regular(objects.shape(), sharding.chunk_shape())
                .map_err(|cause| Error::metadata(store.describe(path), cause))?,
            None => objects.clone(),
        };
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let (encoding, stores_fill) = (metadata.key_encoding(), metadata.has_null_fill());
        Ok(Self { store, prefix, encoding, chain, objects, chunks, stores_fill, shift: None })
    }

    /// The same array at another place.
    #[must_use]
    pub fn in_store(&self, store: Arc<dyn Store>, path: &str) -> Self {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        Self { store, prefix, ..self.clone() }
    }

    /// The same array as the end of a longer one, in which its first object on `axis` has the index `first`.
    #[must_use]
    pub fn starting_at(self, axis: usize, first: u64) -> Self {
        Self { shift: Some((axis, first)), ..self }
    }

    /// The bytes of the largest shard's index; 0 without shards.
    pub fn index_bytes(&self) -> u64 {
        self.sharding().map_or(0, |sharding| sharding.index_len(&self.objects.max_chunk_shape()))
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The array's path in the store.
    pub fn path(&self) -> &str {
        self.prefix.trim_end_matches('/')
    }

    /// The grid of objects.
    pub fn objects(&self) -> &ChunkGrid {
        &self.objects
    }

    /// The grid of chunks.
    pub fn chunks(&self) -> &ChunkGrid {
        &self.chunks
    }

    /// How chunks lie in objects; `None` where each is one.
    pub fn sharding(&self) -> Option<&Sharding> {
        self.chain.sharding()
    }

    /// The codecs of a chunk.
    pub fn chain(&self) -> &Chain {
        self.sharding().map_or(&self.chain, Sharding::inner)
    }

    /// Whether a chunk of nothing but fill must be stored too.
    pub fn stores_fill(&self) -> bool {
        self.stores_fill
    }

    /// Stores chunks of nothing but fill from now on.
    pub fn store_fill(&mut self) {
        self.stores_fill = true;
    }

    /// The key of an object.
    pub fn key(&self, object: &[u64]) -> String {
        let mut key = String::with_capacity(self.prefix.len() + 8 * object.len());
        key.push_str(&self.prefix);
        let mut object = ChunkCoord::from(object);
        if let Some((axis, first)) = self.shift {
            object[axis] += first;
        }
        self.encoding.push_key(&object, &mut key);
        key
    }

    /// The object that has this key, if it is one of the array's. It may lie outside the grid.
    pub fn parse_key(&self, key: &str) -> Option<ChunkCoord> {
        let mut object = self.encoding.parse(key.strip_prefix(&self.prefix)?, self.chunks.shape().len())?;
        if let Some((axis, first)) = self.shift {
            object[axis] = object[axis].checked_sub(first)?;
        }
        Some(object)
    }

    /// The declared shape of a chunk.
    pub fn chunk_shape(&self, chunk: &[u64]) -> Vec<u64> {
        declared_shape(&self.chunks, chunk)
    }

    /// The declared shape of an object.
    pub fn object_shape(&self, object: &[u64]) -> Vec<u64> {
        declared_shape(&self.objects, object)
    }

    /// The objects that hold a box of chunks.
    pub fn objects_of(&self, chunks: &[Range<u64>]) -> Vec<Range<u64>> {
        let Some(sharding) = self.sharding() else { return chunks.to_vec() };
        let axes = self.objects.axes().iter().zip(sharding.chunk_shape()).zip(chunks);
        axes.map(|((axis, &edge), chunks)| axis.chunks_in(chunks.start * edge..chunks.end * edge)).collect()
    }

    /// The chunks of an object, with those that lie past the end of the array.
    pub fn chunks_of(&self, object: &[u64]) -> Vec<Range<u64>> {
        let Some(sharding) = self.sharding() else { return object.iter().map(|&i| i..i + 1).collect() };
        let axes = self.objects.axes().iter().zip(sharding.chunk_shape()).zip(object);
        axes.map(|((axis, &edge), &index)| {
            axis.declared_span(index).map_or(0..0, |span| span.start / edge..span.end / edge)
        })
        .collect()
    }

    /// The most bytes to accept for `count` stored chunks. Other encoders may pad more than ours do.
    pub fn encoded_limit(&self, count: u64) -> u64 {
        let ours = self.chain().max_encoded_len(&self.chunks.max_chunk_shape());
        ours.map_or(MAX_CHUNK_BYTES, |len| (len + len / 16 + 64).saturating_mul(count).saturating_add(4096))
    }

    /// Decodes a chunk of this declared shape. The error names it.
    pub fn decode(
        &self,
        (chunk, shape): (&[u64], &[u64]),
        encoded: &[u8],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        context: &mut Context,
    ) -> Result<()> {
        self.chain().decode(encoded, shape, out, heap, context).map_err(|cause| self.failed(chunk, cause))
    }

    /// Adds a chunk of this declared shape to `out`: encoded, or absent if it holds only fill.
    pub fn encode(
        &self,
        (chunk, shape): (&[u64], &[u64]),
        elements: &[u8],
        heap: &[u8],
        out: &mut EncodedChunks,
        context: &mut Context,
    ) -> Result<()> {
        let (chain, start) = (self.chain(), out.bytes.len());
        if !self.stores_fill && chain.is_fill(elements, heap) {
            out.spans.push(None);
            return Ok(());
        }
        chain
            .encode(elements, heap, shape, &mut out.bytes, context)
            .map_err(|cause| self.failed(chunk, cause))?;
        out.spans.push(Some(start..out.bytes.len()));
        Ok(())
    }

    /// The path or URL of a chunk, for messages.
    pub fn describe(&self, chunk: &[u64]) -> String {
        let chunks: Vec<_> = chunk.iter().map(|&index| index..index + 1).collect();
        let object: Vec<_> = self.objects_of(&chunks).iter().map(|range| range.start).collect();
        let place = self.store.describe(&self.key(&object));
        if self.sharding().is_none() {
            return place;
        }
        let inner: Vec<_> = chunk.iter().zip(self.chunks_of(&object)).map(|(i, all)| i - all.start).collect();
        format!("{place}, inner chunk {inner:?}")
    }

    /// A codec's failure on a chunk.
    pub fn failed(&self, chunk: &[u64], cause: zarr_codecs::Error) -> Error {
        Error::Codec { place: self.describe(chunk), cause }
    }
}

fn declared_shape(grid: &ChunkGrid, at: &[u64]) -> Vec<u64> {
    let spans = grid.axes().iter().zip(at).map(|(axis, &index)| axis.declared_span(index));
    let edges = spans.zip(grid.axes());
    edges.map(|(span, axis)| span.map_or_else(|| axis.max_edge(), |span| span.end - span.start)).collect()
}

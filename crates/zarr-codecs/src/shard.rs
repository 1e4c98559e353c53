//! `sharding_indexed`: many inner chunks and their index in one object.

use std::any::Any;

use zarr_meta::{CodecSpec, DataType, FillValue};

use crate::chain::Serializer;
use crate::context::{BOOKKEEPING, SLICE_SLACK, append, grow};
use crate::error::{corrupt, invalid, limit};
use crate::settings::Settings;
use crate::shape::{byte_len, inverted, permuted};
use crate::shaped::ShapedCodec;
use crate::shard_index::ENTRY_LEN;
use crate::strided::{copy_box, fill_box};
use crate::{Chain, Context, EncodedLen, Error, MAX_SHARD_CHUNKS, Result, ShardIndex, stages};

/// The layout of a shard, for reading and writing it by byte range.
///
/// Shapes and coordinates are in the array's axis order, even under a transpose. A `shard_shape` must be
/// one that [`Chain::for_array`] allows: whole inner chunks, and at most [`MAX_SHARD_CHUNKS`]. With another, the
/// methods that can't fail may panic.
#[derive(Debug)]
pub struct Sharding {
    chunk_shape: Vec<u64>,
    /// The array's axes in the order of the index, slowest first.
    order: Vec<usize>,
    inner: Chain,
    index_chain: Chain,
    index_at_start: bool,
    /// Whether an inner chunk of nothing but fill is left out.
    omits_fill: bool,
}

impl Chain {
    /// The sharding, if inner chunks can be reached by byte range. They can't under a filter before the
    /// sharding codec or any codec after it; then [`decode`](Self::decode) takes the shard whole.
    pub fn sharding(&self) -> Option<&Sharding> {
        match &self.0.serializer {
            Serializer::Shaped(codec) if self.0.steps.is_empty() && self.0.stages.is_empty() => {
                (&**codec as &dyn Any).downcast_ref()
            }
            _ => None,
        }
    }
}

impl Sharding {
    pub(crate) fn new(
        settings: Settings<'_>,
        order: Vec<usize>,
        omits_fill: bool,
        inner_chain: impl FnOnce(&[CodecSpec]) -> Result<Chain>,
    ) -> Result<Self> {
        let rank = order.len();
        let stored_shape =
            settings.integers("chunk_shape").filter(|shape| shape.len() == rank && !shape.contains(&0));
        let stored_shape = stored_shape
            .ok_or_else(|| settings.wrong("chunk_shape", &format!("{rank} positive integers")))?;
        let mut codecs = settings.codecs("codecs")?;
        if !order.is_sorted() {
            codecs.insert(0, CodecSpec::transpose(order.iter().copied()));
        }
        // zarr-python's defaults.
        let index_codecs = match settings.get("index_codecs") {
            None => vec![CodecSpec::bytes(zarr_meta::Endian::Little), CodecSpec::crc32c()],
            Some(_) => settings.codecs("index_codecs")?,
        };
        let not_fixed =
            || settings.wrong("index_codecs", "codecs that give a fixed size, such as bytes and crc32c");
        if index_codecs.iter().any(|codec| codec.id() == "sharding_indexed") {
            return Err(not_fixed());
        }
        let absent = FillValue::from_bytes([0xff; 8], &DataType::UInt64)?;
        let index_chain = Chain::new(&index_codecs, &DataType::UInt64, &absent, rank + 1)?;
        if index_chain.encoded_len(&vec![1; rank + 1]).and_then(EncodedLen::exact).is_none()
            || !index_chain.is_lossless()
        {
            return Err(not_fixed());
        }
        let chunk_shape = permuted(&stored_shape, &inverted(&order));
        let inner = inner_chain(&codecs)?;
        inner.accepts(&chunk_shape)?;
        let index_at_start = settings.choice("index_location", false, &[("start", true), ("end", false)])?;
        Ok(Self { chunk_shape, order, inner, index_chain, index_at_start, omits_fill })
    }

    /// The shape of an inner chunk.
    pub fn chunk_shape(&self) -> &[u64] {
        &self.chunk_shape
    }

    /// The codecs of an inner chunk, which may shard again.
    pub fn inner(&self) -> &Chain {
        &self.inner
    }

    /// Whether the index comes before the chunks.
    pub fn index_at_start(&self) -> bool {
        self.index_at_start
    }

    /// Bytes in the stored index.
    pub fn index_len(&self, shard_shape: &[u64]) -> u64 {
        self.index_chain.max_encoded_len(&self.index_shape(shard_shape)).unwrap_or(u64::MAX)
    }

    /// The place in the index of the inner chunk at `inner_coord`, which counts chunks within the shard.
    pub fn position(&self, shard_shape: &[u64], inner_coord: &[u64]) -> usize {
        let step = |position, &axis: &usize| {
            position * (shard_shape[axis] / self.chunk_shape[axis]) + inner_coord[axis]
        };
        self.order.iter().fold(0, step) as usize
    }

    /// An index in which every chunk is absent.
    pub fn empty_index(&self, shard_shape: &[u64]) -> ShardIndex {
        ShardIndex::empty(self.chunk_count(shard_shape) as usize)
    }

    /// Reads the first or last [`index_len`](Self::index_len) bytes of a shard of `object_len` bytes.
    ///
    /// # Errors
    /// If the index is damaged, or a chunk lies outside the shard or over the index.
    pub fn decode_index(&self, bytes: &[u8], shard_shape: &[u64], object_len: u64) -> Result<ShardIndex> {
        self.accepts(shard_shape)?;
        let index_len = self.index_len(shard_shape);
        if object_len < index_len || bytes.len() as u64 != index_len {
            let found = object_len.min(bytes.len() as u64);
            return Err(corrupt!(
                "the shard gives {found} bytes for an index of {index_len}; it is cut short or damaged"
            ));
        }
        let (mut entries, shape) = (Vec::new(), self.index_shape(shard_shape));
        grow(&mut entries, byte_len(&shape, 8))?;
        self.index_chain.decode(bytes, &shape, &mut entries, &mut Vec::new(), &mut Context::default())?;
        let index = ShardIndex { entries };
        let data = if self.index_at_start { index_len..object_len } else { 0..object_len - index_len };
        let outside = index.present().find(|(_, chunk)| chunk.start < data.start || chunk.end > data.end);
        match outside {
            Some((position, chunk)) => Err(corrupt!(
                "the shard's index puts inner chunk {position} at bytes {chunk:?}, but its data is at {data:?}; it \
                 is cut short or damaged"
            )),
            None => Ok(index),
        }
    }

    /// Appends the stored form of an index to `out`.
    ///
    /// # Errors
    /// If the index is of another shape of shard.
    pub fn encode_index(&self, index: &ShardIndex, shard_shape: &[u64], out: &mut Vec<u8>) -> Result<()> {
        self.accepts(shard_shape)?;
        self.index_chain.encode(
            &index.entries,
            &[],
            &self.index_shape(shard_shape),
            out,
            &mut Context::default(),
        )
    }

    fn chunk_count(&self, shard_shape: &[u64]) -> u64 {
        shard_shape
            .iter()
            .zip(&self.chunk_shape)
            .fold(1, |count: u64, (outer, inner)| count.saturating_mul(outer / inner))
    }

    fn index_shape(&self, shard_shape: &[u64]) -> Vec<u64> {
        self.order.iter().map(|&axis| shard_shape[axis] / self.chunk_shape[axis]).chain([2]).collect()
    }

    /// Visits the inner chunks in the order of the index, with a buffer for one and its first element.
    fn for_each_chunk(
        &self,
        shard_shape: &[u64],
        cx: &mut Context,
        mut visit: impl FnMut(usize, &[u64], &mut [u8], &mut Context) -> Result<()>,
    ) -> Result<()> {
        let mut start = vec![0; shard_shape.len()];
        cx.with_slice(byte_len(&self.chunk_shape, self.inner.item_size()), |chunk, cx| {
            for position in 0..self.chunk_count(shard_shape) as usize {
                visit(position, &start, chunk, cx).map_err(|error| in_chunk(position, error))?;
                for &axis in self.order.iter().rev() {
                    start[axis] = (start[axis] + self.chunk_shape[axis]) % shard_shape[axis];
                    if start[axis] != 0 {
                        break;
                    }
                }
            }
            Ok(())
        })
    }

    fn index_of(&self, shard: &[u8], shape: &[u64]) -> Result<ShardIndex> {
        let index_len = self.index_len(shape).min(shard.len() as u64) as usize;
        let stored_index =
            if self.index_at_start { &shard[..index_len] } else { &shard[shard.len() - index_len..] };
        self.decode_index(stored_index, shape, shard.len() as u64)
    }
}

impl ShapedCodec for Sharding {
    fn accepts(&self, shard_shape: &[u64]) -> Result<()> {
        let inner = &self.chunk_shape;
        if shard_shape.len() != inner.len()
            || shard_shape.iter().zip(inner).any(|(outer, inner)| outer % inner != 0)
        {
            return Err(invalid!(
                "inner chunks of {inner:?} must divide the shard, which is {shard_shape:?}"
            ));
        }
        match self.chunk_count(shard_shape) {
            count if count <= MAX_SHARD_CHUNKS => Ok(()),
            count => Err(limit!(
                "a shard of {shard_shape:?} has {count} inner chunks, and the limit is {MAX_SHARD_CHUNKS}; use \
                 smaller shards or larger chunks"
            )),
        }
    }

    fn max_len(&self, shard_shape: &[u64]) -> Option<u64> {
        let chunks =
            self.inner.max_encoded_len(&self.chunk_shape)?.saturating_mul(self.chunk_count(shard_shape));
        Some(chunks.saturating_add(self.index_len(shard_shape)))
    }

    /// What coding a whole shard takes: an inner chunk with its codecs, and the index with its own.
    fn memory(&self, shard_shape: &[u64], is_encoding: bool) -> u64 {
        let memory = if is_encoding { Chain::encode_memory } else { Chain::decode_memory };
        [
            byte_len(&self.chunk_shape, self.inner.item_size()),
            SLICE_SLACK + BOOKKEEPING,
            memory(&self.inner, &self.chunk_shape),
            self.chunk_count(shard_shape).saturating_mul(ENTRY_LEN as u64),
            self.index_len(shard_shape),
            memory(&self.index_chain, &self.index_shape(shard_shape)),
        ]
        .into_iter()
        .fold(0, u64::saturating_add)
    }

    fn is_lossless(&self) -> bool {
        self.inner.is_lossless()
    }

    fn check(&self, shard: &[u8], shape: &[u64]) -> Result<()> {
        self.index_of(shard, shape)?.present().try_for_each(|(position, bytes)| {
            let chunk = &shard[bytes.start as usize..bytes.end as usize];
            self.inner.check_chunk(chunk, &self.chunk_shape).map_err(|error| in_chunk(position, error))
        })
    }

    fn decode(
        &self,
        shard: &[u8],
        shape: &[u64],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        let index = self.index_of(shard, shape)?;
        let (inner, origin, heap_start) = (&self.chunk_shape, vec![0; shape.len()], heap.len());
        self.for_each_chunk(shape, cx, |position, start, chunk, cx| {
            let Some(bytes) = index.get(position) else {
                fill_box(out, shape, start, inner, self.inner.fill());
                return Ok(());
            };
            let encoded = &shard[bytes.start as usize..bytes.end as usize];
            stages::spending(cx, heap.len() - heap_start, |cx| {
                self.inner.decode(encoded, inner, chunk, heap, cx)
            })?;
            copy_box(chunk, inner, &origin, out, shape, start, inner, self.inner.item_size());
            Ok(())
        })
    }

    fn encode(
        &self,
        elements: &[u8],
        heap: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        self.accepts(shape)?;
        let (mut index, shard_start) = (self.empty_index(shape), out.len());
        if self.index_at_start {
            append(out, self.index_len(shape) as usize)?;
        }
        let (inner, origin) = (&self.chunk_shape, vec![0; shape.len()]);
        self.for_each_chunk(shape, cx, |position, start, chunk, cx| {
            copy_box(elements, shape, start, chunk, inner, &origin, inner, self.inner.item_size());
            if !(self.omits_fill && self.inner.is_fill(chunk, heap)) {
                let offset = out.len() - shard_start;
                self.inner.encode(chunk, heap, inner, out, cx)?;
                index.set(position, offset as u64..(out.len() - shard_start) as u64);
            }
            Ok(())
        })?;
        if !self.index_at_start {
            return self.encode_index(&index, shape, out);
        }
        let mut stored_index = Vec::new();
        self.encode_index(&index, shape, &mut stored_index)?;
        out[shard_start..][..stored_index.len()].copy_from_slice(&stored_index);
        Ok(())
    }
}

fn in_chunk(position: usize, error: Error) -> Error {
    match error {
        Error::Corrupt(cause) => corrupt!("inner chunk {position}: {cause}"),
        other => other,
    }
}

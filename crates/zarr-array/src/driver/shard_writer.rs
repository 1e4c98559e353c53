//! Writing one shard as its chunks arrive, in any order.

use std::ops::Range;

use zarr_codecs::{ShardIndex, Sharding};

use super::{EncodedChunks, StoredArray, for_each_index};
use crate::store::{ObjectInfo, ObjectWriter, PutMode};
use crate::{Error, Result};

/// Streams a shard to its store. Only a shard whose index comes first is held in memory. Dropping it
/// unfinished abandons the write.
pub struct ShardWriter<'a> {
    stored: &'a StoredArray,
    sharding: &'a Sharding,
    key: String,
    mode: PutMode,
    shape: Vec<u64>,
    chunks: Vec<Range<u64>>,
    index: ShardIndex,
    len: u64,
    is_empty: bool,
    /// Opened with the first bytes, so that a shard of nothing but fill leaves no trace.
    writer: Option<Box<dyn ObjectWriter + 'a>>,
    held: Vec<u8>,
    allowance: u64,
}

impl<'a> ShardWriter<'a> {
    /// Starts a shard; `None` if the array's chunks are whole objects.
    pub fn new(stored: &'a StoredArray, object: &[u64], mode: PutMode) -> Option<Self> {
        let (sharding, shape) = (stored.sharding()?, stored.object_shape(object));
        Some(Self {
            stored,
            sharding,
            key: stored.key(object),
            mode,
            chunks: stored.chunks_of(object),
            index: sharding.empty_index(&shape),
            len: if sharding.index_at_start() { sharding.index_len(&shape) } else { 0 },
            shape,
            is_empty: true,
            writer: None,
            held: Vec::new(),
            allowance: 0,
        })
    }

    /// Lets its store hold so many more bytes, so that adding chunks doesn't wait for each part to be sent.
    #[must_use]
    pub fn allowing(self, bytes: u64) -> Self {
        Self { allowance: bytes, ..self }
    }

    /// Adds a box of this shard's chunks. All of the encoded's bytes are stored, so it should have no gaps.
    pub fn add(&mut self, chunks: &[Range<u64>], encoded: &EncodedChunks) -> Result<()> {
        let within = chunks.iter().zip(&self.chunks);
        let within: Vec<_> =
            within.map(|(these, all)| these.start - all.start..these.end - all.start).collect();
        let mut spans = encoded.spans.iter();
        for_each_index(&within, |inner| {
            if let Some(Some(span)) = spans.next() {
                let bytes = self.len + span.start as u64..self.len + span.end as u64;
                self.index.set(self.sharding.position(&self.shape, inner), bytes);
                self.is_empty = false;
            }
            Ok::<_, Error>(())
        })?;
        self.len += encoded.bytes.len() as u64;
        if self.sharding.index_at_start() {
            self.held.extend_from_slice(&encoded.bytes);
            return Ok(());
        }
        self.append(&encoded.bytes)
    }

    /// Completes the shard, and returns its size and tag. Without a stored chunk it writes nothing, and returns `None`.
    pub fn finish(mut self) -> Result<Option<ObjectInfo>> {
        if self.is_empty {
            return Ok(None);
        }
        let mut index = Vec::new();
        (self.sharding.encode_index(&self.index, &self.shape, &mut index))
            .map_err(|cause| Error::Codec { place: self.stored.store().describe(&self.key), cause })?;
        let held = std::mem::take(&mut self.held);
        self.append(&index)?;
        self.append(&held)?;
        let tag = self.writer.map(|writer| writer.finish_tagged()).transpose()?.flatten();
        let size = self.len + if self.sharding.index_at_start() { 0 } else { index.len() as u64 };
        Ok(Some(ObjectInfo { tag, ..ObjectInfo::new(size, None) }))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let writer = match &mut self.writer {
            _ if bytes.is_empty() => return Ok(()),
            Some(writer) => writer,
            none => none.insert(self.stored.store().writer(&self.key, self.mode)?),
        };
        writer.allow(self.allowance);
        Ok(writer.append(bytes)?)
    }
}

//! Immutable objects, and the values in them. Every byte that leaves here has passed its checksum.

mod frames;
mod packs;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use zarr_array::store::{ByteRange, Store};

pub(crate) use self::frames::{STAGED_BYTES, Stream};
use self::packs::Packs;
pub(crate) use self::packs::{MAX_PACKED, PackKind};
use crate::Result;
use crate::error::corrupt;
use crate::id::Id;
use crate::node_cache::NodeCache;
use crate::value::FRAME;
pub(crate) use crate::value::{Folder, ObjectId, Value};
use crate::wire::{self, Decoded, Decoder, Encoder, MAX_BYTES};

/// Values up to this size lie in their reference. They are copied with every change to its leaf, so it is
/// only a few times what the reference would take.
const MAX_INLINE: usize = 128;

/// One session's access to the objects of a repository.
pub(crate) struct Objects {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) nodes: NodeCache,
    epoch: AtomicU64,
    packs: Packs,
}

impl Objects {
    pub(crate) fn new(store: Arc<dyn Store>, epoch: u64) -> Self {
        Self { store, nodes: NodeCache::default(), epoch: epoch.into(), packs: Packs::default() }
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    /// Sets the log number that new objects are named after.
    pub(crate) fn set_epoch(&self, epoch: u64) {
        self.epoch.store(epoch, Ordering::Relaxed);
    }

    pub(crate) fn pack_memory(&self) -> u64 {
        packs::memory(&self.store.profile())
    }

    /// The place of a value, for messages.
    pub(crate) fn describe(&self, value: &Value) -> String {
        self.store.describe(&value.object().map(|object| object.key()).unwrap_or_default())
    }

    /// Appends `span` of a value to `out`. The span lies within the value.
    pub(crate) fn read(&self, value: &Value, span: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let extent = match value {
            _ if span.is_empty() => return Ok(()),
            Value::Inline(bytes) => {
                out.extend_from_slice(&bytes[span.start as usize..span.end as usize]);
                return Ok(());
            }
            Value::Stored(extent) => extent,
        };
        let (start, stored) = (out.len(), extent.frames(&span));
        let found = self.packs.read(extent.object, &stored, out)
            || self.store.read(&extent.object.key(), ByteRange::Span(stored.clone()), out)?.is_some();
        let problem = if !found {
            "is missing, though the snapshot refers to it".to_owned()
        } else if (out.len() - start) as u64 != stored.end - stored.start {
            format!("ends before byte {}", stored.end)
        } else if let Err(at) =
            frames::unpack(extent.object, stored.start, &mut out[start..], (span.start % FRAME) as usize)
        {
            format!("fails its checksum at byte {at}")
        } else {
            out.truncate(start + (span.end - span.start) as usize);
            return Ok(());
        };
        out.truncate(start);
        Err(corrupt(self.describe(value), problem))
    }

    pub(crate) fn get(&self, value: &Value) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(value, 0..value.len(), &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn get_block<T>(
        &self,
        value: &Value,
        read: impl FnOnce(&mut Decoder) -> Decoded<T>,
    ) -> Result<T> {
        if value.len() > MAX_BYTES {
            return Err(corrupt(self.describe(value), "holds a block that is too large"));
        }
        let decoded = wire::decompress(&self.get(value)?).and_then(|bytes| wire::whole(&bytes, read));
        decoded.map_err(|fault| fault.at(self.describe(value)))
    }

    /// Stores a value. The store is sure to have it after the next [`flush`](Self::flush).
    pub(crate) fn put(&self, pack_kind: PackKind, bytes: &[u8]) -> Result<Value> {
        if bytes.len() <= MAX_INLINE {
            return Ok(Value::Inline(bytes.into()));
        }
        if bytes.len() <= MAX_PACKED {
            return self
                .packs
                .add(&*self.store, pack_kind, bytes, self.epoch(), || self.new_object(pack_kind))
                .map(Value::Stored);
        }
        let mut stream = self.stream(pack_kind)?;
        stream.append(bytes)?;
        stream.finish().map(Value::Stored)
    }

    pub(crate) fn put_block(&self, block: &Encoder) -> Result<Value> {
        self.put(PackKind::Index, &block.to_block()?)
    }

    pub(crate) fn stream(&self, pack_kind: PackKind) -> Result<Stream<'_>> {
        Stream::new(&*self.store, self.new_object(pack_kind)?)
    }

    pub(crate) fn flush(&self) -> Result<()> {
        self.packs.flush(&*self.store)
    }

    fn new_object(&self, pack_kind: PackKind) -> Result<ObjectId> {
        let folder = if pack_kind == PackKind::Index { Folder::Index } else { Folder::Data };
        Ok(ObjectId { folder, epoch: self.epoch(), random: Id::random()? })
    }
}

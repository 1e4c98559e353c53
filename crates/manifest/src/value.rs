//! References to stored bytes.

use std::ops::Range;
use std::sync::Arc;

use crate::id::Id;
use crate::wire::{Decoded, Decoder, Encoder, Fault, ensure};

/// Bytes under one checksum. A ranged read fetches whole frames, so they are about one small inner chunk.
pub(crate) const FRAME: u64 = 16 << 10;
pub(crate) const CHECKSUM: u64 = 4;

/// No offset or length reaches this, so that sums of them can't overflow.
const MAX_EXTENT: u64 = 1 << 62;

/// What an object holds. The two are kept apart so that a live tree node never pins dead chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Folder {
    Data = 1,
    Index = 2,
}

impl Folder {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Data { "data" } else { "index" }
    }
}

/// The name of an immutable object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId {
    pub(crate) folder: Folder,
    /// The log number at which the session that wrote it opened.
    pub(crate) epoch: u64,
    pub(crate) random: Id,
}

impl ObjectId {
    pub(crate) fn key(&self) -> String {
        format!("{}/{}-{}", self.folder.name(), self.epoch, self.random)
    }

    /// The object that has exactly this key. Stray files give `None`.
    pub(crate) fn parse(folder: Folder, key: &str) -> Option<Self> {
        let (epoch, random) = key.rsplit_once('/')?.1.split_once('-')?;
        Some(Self { folder, epoch: epoch.parse().ok()?, random: Id::parse(random)? })
            .filter(|id| id.key() == key)
    }

    /// The checksum of the frame at `offset`. It covers the place too, so sound bytes in the wrong place
    /// fail it.
    pub(crate) fn checksum(&self, offset: u64, frame: &[u8]) -> [u8; 4] {
        let place = crc32c::crc32c_append(crc32c::crc32c(&self.random.0), &offset.to_le_bytes());
        crc32c::crc32c_append(place, frame).to_le_bytes()
    }
}

/// A value inside an object: frames from `offset` on, each followed by its checksum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub(crate) object: ObjectId,
    pub(crate) offset: u64,
    /// Without the checksums.
    pub(crate) len: u64,
}

impl Extent {
    /// The bytes of the object that hold `span` of the value, in whole frames.
    pub(crate) fn frames(&self, span: &Range<u64>) -> Range<u64> {
        let stored = |at: u64| self.offset + at + at.div_ceil(FRAME) * CHECKSUM;
        stored(span.start / FRAME * FRAME)..stored(span.end.next_multiple_of(FRAME).min(self.len))
    }
}

/// The content of a chunk, a document or a block.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    Inline(Arc<[u8]>),
    Stored(Extent),
}

impl Value {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Stored(extent) => extent.len,
        }
    }

    pub(crate) fn object(&self) -> Option<ObjectId> {
        match self {
            Self::Inline(_) => None,
            Self::Stored(extent) => Some(extent.object),
        }
    }

    /// Memory that it holds beyond its own size.
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len() + 32,
            Self::Stored(_) => 0,
        }
    }

    pub(crate) fn encode(&self, to: &mut Encoder) {
        match self {
            Self::Inline(bytes) => {
                to.uint(0);
                to.bytes(bytes);
            }
            Self::Stored(Extent { object, offset, len }) => {
                to.uint(object.folder as u64);
                to.uint(object.epoch);
                to.id(object.random);
                to.uint(*offset);
                to.uint(*len);
            }
        }
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        let folder = match from.uint()? {
            0 => return Ok(Self::Inline(from.bytes()?.into())),
            1 => Folder::Data,
            2 => Folder::Index,
            kind => return Err(Fault::Newer(format!("references of kind {kind}"))),
        };
        let object = ObjectId { folder, epoch: from.uint()?, random: from.id()? };
        let (offset, len) = (from.uint()?, from.uint()?);
        ensure(offset < MAX_EXTENT && (1..MAX_EXTENT).contains(&len), "a reference is out of range")?;
        Ok(Self::Stored(Extent { object, offset, len }))
    }
}

//! Where a shard keeps each inner chunk.

use std::ops::Range;

/// Inner chunks in one shard. The index then takes 1 GiB.
pub const MAX_SHARD_CHUNKS: u64 = 1 << 26;

/// The bytes of a shard that hold each inner chunk, by [position](crate::Sharding::position).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShardIndex {
    /// An offset and a length for each chunk, as they are stored.
    pub(crate) entries: Vec<u8>,
}

pub(crate) const ENTRY_LEN: usize = 16;
const ABSENT: [u8; ENTRY_LEN] = [0xff; ENTRY_LEN];

impl ShardIndex {
    pub(crate) fn empty(chunks: usize) -> Self {
        Self { entries: vec![0xff; chunks * ENTRY_LEN] }
    }

    /// Offsets from the shard's first byte; `None` if the chunk is absent, and so all fill.
    ///
    /// # Panics
    /// If `position` is not below [`len`](Self::len).
    pub fn get(&self, position: usize) -> Option<Range<u64>> {
        let entry = self.entries.as_chunks().0[position];
        let bits = u128::from_le_bytes(entry);
        (entry != ABSENT).then(|| bits as u64..(bits as u64).saturating_add((bits >> 64) as u64))
    }

    /// Records where a chunk is, counting from the shard's first byte.
    ///
    /// # Panics
    /// If `position` is not below [`len`](Self::len).
    pub fn set(&mut self, position: usize, bytes: Range<u64>) {
        let bits = u128::from(bytes.end.saturating_sub(bytes.start)) << 64 | u128::from(bytes.start);
        self.entries.as_chunks_mut().0[position] = bits.to_le_bytes();
    }

    /// Records that a chunk is absent.
    ///
    /// # Panics
    /// If `position` is not below [`len`](Self::len).
    pub fn remove(&mut self, position: usize) {
        self.entries.as_chunks_mut().0[position] = ABSENT;
    }

    /// The number of positions, whether their chunks are present or not.
    #[allow(clippy::len_without_is_empty, reason = "a shard has at least one position")]
    pub fn len(&self) -> usize {
        self.entries.len() / ENTRY_LEN
    }

    /// The position and the bytes of each chunk that is present.
    pub fn present(&self) -> impl Iterator<Item = (usize, Range<u64>)> + '_ {
        (0..self.len()).filter_map(|position| Some((position, self.get(position)?)))
    }
}

//! The buffer in which a worker carries chunks to and from a store.

use std::ops::Range;

/// The encoded chunks of a box.
#[derive(Debug, Default)]
pub struct EncodedChunks {
    /// Their bytes.
    pub bytes: Vec<u8>,
    /// Where each lies in `bytes`, in C order; `None` for a chunk that isn't stored.
    pub spans: Vec<Option<Range<usize>>>,
}

impl EncodedChunks {
    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// The bytes of the `nth` chunk.
    pub fn get(&self, nth: usize) -> Option<&[u8]> {
        self.spans[nth].clone().map(|span| &self.bytes[span])
    }

    /// Adds a chunk that is already encoded, or an absent one.
    pub fn push(&mut self, chunk: Option<&[u8]>) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(chunk.unwrap_or_default());
        self.spans.push(chunk.map(|_| start..self.bytes.len()));
    }
}

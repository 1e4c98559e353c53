//! Putting checksums between the frames of a value, and taking them out.

use zarr_array::store::{ObjectWriter, PutMode, Store};

use crate::Result;
use crate::value::{CHECKSUM, Extent, FRAME, ObjectId};

/// Frames that a [`Stream`] gathers for each append to the store.
const STAGED_FRAMES: u64 = 8;
pub(crate) const STAGED_BYTES: u64 = STAGED_FRAMES * (FRAME + CHECKSUM);

/// Appends a whole value to an object that is being built in `out`.
pub(super) fn push(object: ObjectId, bytes: &[u8], out: &mut Vec<u8>) -> Extent {
    let extent = Extent { object, offset: out.len() as u64, len: bytes.len() as u64 };
    for frame in bytes.chunks(FRAME as usize) {
        let checksum = object.checksum(out.len() as u64, frame);
        out.extend_from_slice(frame);
        out.extend_from_slice(&checksum);
    }
    extent
}

/// Checks the frames in `buffer`, which came from `offset`, and moves their content to its front, less
/// the first `skip` bytes. Gives the offset of a frame that fails.
pub(super) fn unpack(object: ObjectId, offset: u64, buffer: &mut [u8], mut skip: usize) -> Result<(), u64> {
    let (mut kept, step) = (0, (FRAME + CHECKSUM) as usize);
    for start in (0..buffer.len()).step_by(step) {
        let end = (start + step).min(buffer.len()) - CHECKSUM as usize;
        let at = offset + start as u64;
        if object.checksum(at, &buffer[start..end]) != buffer[end..][..CHECKSUM as usize] {
            return Err(at);
        }
        buffer.copy_within(start + skip..end, kept);
        kept += end - start - std::mem::take(&mut skip);
    }
    Ok(())
}

/// Writes one large value as an object of its own.
pub(crate) struct Stream<'a> {
    writer: Box<dyn ObjectWriter + 'a>,
    object: ObjectId,
    /// Finished frames that await the store, then the start of the next.
    staged: Vec<u8>,
    len: u64,
}

impl<'a> Stream<'a> {
    pub(super) fn new(store: &'a dyn Store, object: ObjectId) -> Result<Self> {
        let writer = store.writer(&object.key(), PutMode::Unpublished)?;
        Ok(Self { writer, object, staged: Vec::with_capacity(STAGED_BYTES as usize), len: 0 })
    }

    pub(crate) fn allow(&mut self, bytes: u64) {
        self.writer.allow(bytes);
    }

    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min((FRAME - self.len % FRAME) as usize));
            self.staged.extend_from_slice(piece);
            self.len += piece.len() as u64;
            bytes = rest;
            if self.len.is_multiple_of(FRAME) {
                self.end_frame(FRAME);
            }
            if self.staged.len() as u64 == STAGED_BYTES {
                self.writer.append(&self.staged)?;
                self.staged.clear();
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Extent> {
        if !self.len.is_multiple_of(FRAME) {
            self.end_frame(self.len % FRAME);
        }
        self.writer.append(&self.staged)?;
        self.writer.finish()?;
        Ok(Extent { object: self.object, offset: 0, len: self.len })
    }

    fn end_frame(&mut self, len: u64) {
        let offset = (self.len - len) / FRAME * (FRAME + CHECKSUM);
        let checksum = self.object.checksum(offset, &self.staged[self.staged.len() - len as usize..]);
        self.staged.extend_from_slice(&checksum);
    }
}

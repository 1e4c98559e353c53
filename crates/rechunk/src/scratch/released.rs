//! Reading the scratch that a job of record version 1 has left.
//!
//! Such an object holds the values of its groups as they are, or else in packed frames. Then a second object, its
//! index, gives where each frame starts and where the last ends. The only checksum is that of the whole.

use std::ops::Range;

use zarr_array::driver::ComputePermit;

use super::frame::{self, FRAME};
use super::object::{CHECKSUM, Object};
use crate::Result;
use crate::meter::Meter;
use crate::source::sized;

pub(super) struct Released<'a> {
    pub(super) object: Object<'a>,
    /// Its bytes before packing, and those of an element.
    pub(super) len: u64,
    pub(super) item: u64,
}

impl Released<'_> {
    fn index(&self) -> Object<'_> {
        Object { store: self.object.store, key: format!("{}-index", self.object.key) }
    }

    pub(super) fn is_stored(&self, buffer: (&mut Vec<u8>, usize), meter: &Meter) -> Result<bool> {
        self.object.is_stored(Some(self.index().key), buffer, meter)
    }

    /// Reads a range of its values into `buffer`, and calls `visit` with it on a processor.
    pub(super) fn read(
        &self,
        range: Range<u64>,
        (buffer, permit): (&mut Vec<u8>, &mut ComputePermit<'_>),
        visit: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (Object { store, key }, damaged) = (&self.object, || self.object.damaged());
        let (frames, len) = (
            range.start / FRAME as u64..range.end.div_ceil(FRAME as u64),
            (range.end - range.start) as usize,
        );
        let Some(offsets) = self.index().numbers(8 * frames.start, frames.end - frames.start + 1)? else {
            let bytes = sized(buffer, len)?;
            let is_whole = store.read_into(key, range.start, bytes)? == Some(self.len + CHECKSUM);
            return if is_whole { permit.compute(|_| visit(bytes)) } else { Err(damaged()) };
        };
        let start = frames.start * FRAME as u64;
        let bytes = sized(buffer, (self.len.min(frames.end * FRAME as u64) - start) as usize)?;
        let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
        if !offsets.is_sorted() || last - first > bytes.len() as u64 {
            return Err(damaged());
        }
        // No frame grows by being packed, so from the buffer's end none is overwritten before it is unpacked.
        let room = bytes.len() - (last - first) as usize;
        if store.read_into(key, first, &mut bytes[room..])?.is_none_or(|size| size < last) {
            return Err(damaged());
        }
        permit.compute(|_| {
            let mut packed = [0; FRAME];
            for (to, ends) in (0..).step_by(FRAME).zip(offsets.windows(2)) {
                let from = room + (ends[0] - first) as usize..room + (ends[1] - first) as usize;
                if from.len() == FRAME.min(bytes.len() - to) {
                    bytes.copy_within(from, to);
                    continue;
                }
                let packed = packed.get_mut(..from.len()).ok_or_else(damaged)?;
                packed.copy_from_slice(&bytes[from]);
                let unpacked =
                    bytes[to..].first_chunk_mut().and_then(|out| frame::unpack(self.item, packed, out));
                unpacked.ok_or_else(damaged)?;
            }
            visit(&bytes[(range.start - start) as usize..][..len])
        })
    }
}

//! One object of scratch: bytes that are written in order, and read by range.
//!
//! It is stored as it is, or else in packed frames. Then a second object, its index, gives where each frame
//! starts and where the last ends. Packing and unpacking are done in the caller's buffer.
//!
//! It ends in a CRC-32 of its key, its stored bytes and its index. Scratch isn't synced, so a later run trusts
//! nothing else.

use std::ops::Range;

use crc32fast::Hasher;
use zarr_array::driver::ComputePermit;
use zarr_array::store::{ByteRange, ObjectWriter, PutMode, Store, StoreError, StoreErrorKind};

use super::frame::{self, FRAME, Frame};
use crate::Result;
use crate::meter::Meter;
use crate::source::sized;

const CHECKSUM: u64 = 4;

pub(super) struct Object<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) key: String,
    /// Its bytes before packing.
    pub(super) len: u64,
    /// The size of an element, if it may be packed.
    pub(super) packing: Option<u64>,
}

impl Object<'_> {
    fn index_key(&self) -> String {
        format!("{}-index", self.key)
    }

    fn frames(&self) -> u64 {
        self.len.div_ceil(FRAME as u64)
    }

    /// Where some frames start, and where the last of them ends; `None` if the object isn't packed.
    fn offsets(&self, frames: Range<u64>) -> Result<Option<Vec<u64>>> {
        let (range, mut bytes) = (ByteRange::Span(8 * frames.start..8 * (frames.end + 1)), Vec::new());
        let size =
            self.packing.map_or(Ok(None), |_| self.store.read(&self.index_key(), range, &mut bytes))?;
        let offsets = bytes.as_chunks().0.iter().map(|&offset| u64::from_le_bytes(offset));
        Ok((size == Some(8 * (self.frames() + 1))).then(|| offsets.collect()))
    }

    fn checksum(&self) -> Hasher {
        let mut sum = Hasher::new();
        sum.update(self.key.as_bytes());
        sum
    }

    /// Whether it is there, whole and unchanged. All of it is read, `step` bytes at a time.
    pub(super) fn is_stored(&self, buffer: &mut Vec<u8>, step: usize, meter: &Meter) -> Result<bool> {
        let found = self.store.stat(&self.key)?;
        let Some(len) = found.and_then(|found| found.size.checked_sub(CHECKSUM)) else { return Ok(false) };
        let index = self.packing.map_or(Ok(None), |_| self.store.stat(&self.index_key()))?;
        let (mut sum, mut stored) = (self.checksum(), [0; CHECKSUM as usize]);
        for (key, len) in [(self.key.clone(), len), (self.index_key(), index.map_or(0, |index| index.size))] {
            for start in (0..len).step_by(step) {
                meter.check()?;
                let bytes = sized(buffer, (len - start).min(step as u64) as usize)?;
                self.store.read_into(&key, start, bytes)?;
                sum.update(bytes);
            }
        }
        self.store.read_into(&self.key, len, &mut stored)?;
        Ok(sum.finalize().to_le_bytes() == stored)
    }

    pub(super) fn writer(&self) -> Result<Writer<'_>> {
        let lens = Vec::with_capacity(self.packing.map_or(0, |_| self.frames() as usize + 1));
        Ok(Writer {
            object: self,
            out: self.store.writer(&self.key, PutMode::Replace)?,
            sum: self.checksum(),
            begun: Vec::new(),
            lens,
        })
    }

    /// Reads a range into `buffer`, and calls `visit` with it on a processor.
    pub(super) fn read<R>(
        &self,
        range: Range<u64>,
        (buffer, permit): (&mut Vec<u8>, &mut ComputePermit<'_>),
        visit: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        let (frames, len) = (
            range.start / FRAME as u64..range.end.div_ceil(FRAME as u64),
            (range.end - range.start) as usize,
        );
        let (Some(item), Some(offsets)) = (self.packing, self.offsets(frames.clone())?) else {
            let bytes = sized(buffer, len)?;
            let size = self.store.read_into(&self.key, range.start, bytes)?;
            return if size == Some(self.len + CHECKSUM) {
                permit.compute(|_| visit(bytes))
            } else {
                Err(self.damaged())
            };
        };
        let start = frames.start * FRAME as u64;
        let bytes = sized(buffer, (self.len.min(frames.end * FRAME as u64) - start) as usize)?;
        let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
        if !offsets.is_sorted() || last - first > bytes.len() as u64 {
            return Err(self.damaged());
        }
        // No frame grows by being packed, so from the buffer's end none is overwritten before it is unpacked.
        let room = bytes.len() - (last - first) as usize;
        if self.store.read_into(&self.key, first, &mut bytes[room..])?.is_none_or(|size| size < last) {
            return Err(self.damaged());
        }
        permit.compute(|_| {
            let mut packed = [0; FRAME];
            for (to, ends) in (0..).step_by(FRAME).zip(offsets.windows(2)) {
                let from = room + (ends[0] - first) as usize..room + (ends[1] - first) as usize;
                if from.len() == FRAME.min(bytes.len() - to) {
                    bytes.copy_within(from, to);
                    continue;
                }
                let packed = packed.get_mut(..from.len()).ok_or_else(|| self.damaged())?;
                packed.copy_from_slice(&bytes[from]);
                let unpacked = bytes[to..].first_chunk_mut().and_then(|out| frame::unpack(item, packed, out));
                unpacked.ok_or_else(|| self.damaged())?;
            }
            visit(&bytes[(range.start - start) as usize..][..len])
        })
    }

    fn damaged(&self) -> crate::Error {
        let message = "this scratch object is missing or short, or the source has changed since it was written; every part must reach the same scratch, \
                       and the stage that writes it must be run again";
        StoreError::new(StoreErrorKind::Corrupt, self.store.describe(&self.key), message).into()
    }
}

pub(super) struct Writer<'a> {
    object: &'a Object<'a>,
    out: Box<dyn ObjectWriter + 'a>,
    sum: Hasher,
    /// The start of a frame whose end is still to come.
    begun: Vec<u8>,
    /// The stored length of each frame.
    lens: Vec<u16>,
}

impl Writer<'_> {
    /// Adds bytes, which it overwrites.
    pub(super) fn append(&mut self, bytes: &mut [u8], permit: &mut ComputePermit<'_>) -> Result<()> {
        let Some(item) = self.object.packing else {
            permit.compute(|_| self.sum.update(bytes));
            return Ok(self.out.append(bytes)?);
        };
        let (ending, rest) = bytes.split_at_mut(((FRAME - self.begun.len()) % FRAME).min(bytes.len()));
        self.begun.extend_from_slice(ending);
        if self.begun.len() == FRAME {
            let len = pack_in_place(item, &mut self.begun, &mut self.lens);
            self.sum.update(&self.begun[..len]);
            self.out.append(&self.begun[..len])?;
            self.begun.clear();
        }
        self.begun.extend_from_slice(rest.as_chunks::<FRAME>().1);
        let len = permit.compute(|_| {
            let len = pack_in_place(item, rest, &mut self.lens);
            self.sum.update(&rest[..len]);
            len
        });
        Ok(self.out.append(&rest[..len])?)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.sum.update(&self.begun);
        if self.lens.iter().any(|&len| usize::from(len) < FRAME) {
            self.write_index()?;
        } else if self.object.packing.is_some() {
            // An earlier run may have left one, for other values.
            self.object.store.delete(&self.object.index_key())?;
        }
        self.begun.extend(self.sum.finalize().to_le_bytes());
        self.out.append(&self.begun)?;
        Ok(self.out.finish()?)
    }

    fn write_index(&mut self) -> Result<()> {
        self.lens.insert(0, 0);
        self.lens.extend((!self.begun.is_empty()).then_some(self.begun.len() as u16));
        let (mut index, mut end) =
            (self.object.store.writer(&self.object.index_key(), PutMode::Replace)?, 0_u64);
        for lens in self.lens.chunks(FRAME) {
            let ends = lens.iter().flat_map(|&len| {
                end += u64::from(len);
                end.to_le_bytes()
            });
            let ends: Vec<_> = ends.collect();
            self.sum.update(&ends);
            index.append(&ends)?;
        }
        Ok(index.finish()?)
    }
}

/// Packs the whole frames of `bytes` into its start, notes their lengths, and gives the sum of these.
fn pack_in_place(item: u64, bytes: &mut [u8], lens: &mut Vec<u16>) -> usize {
    let (mut packed, mut from, mut to): (Frame, _, _) = ([0; FRAME], 0, 0);
    while let Some(frame) = bytes[from..].first_chunk() {
        let len = frame::pack(item, frame, &mut packed);
        match len {
            Some(len) => bytes[to..to + len].copy_from_slice(&packed[..len]),
            None => bytes.copy_within(from..from + FRAME, to),
        }
        lens.push(len.unwrap_or(FRAME) as u16);
        (from, to) = (from + FRAME, to + len.unwrap_or(FRAME));
    }
    to
}

#[cfg(test)]
mod tests {
    use zarr_array::driver::Pipeline;
    use zarr_array::store::{MemoryStore, StoreExt};

    use super::*;

    #[test]
    fn any_range_comes_back_and_nothing_does_without_the_index() {
        let packed = std::sync::atomic::AtomicU32::new(0);
        let outcome = Pipeline::new(1, 1).run(0..60, |seed, worker| {
            let (mut rng, store, mut bytes) =
                (fastrand::Rng::with_seed(seed), MemoryStore::new(), Vec::new());
            let item = [1, 2, 3, 4, 8, 16][rng.usize(..6)];
            for _ in 0..rng.usize(1..4) {
                let (mask, count) = ([0, 15, 255][rng.usize(..3)], rng.usize(1..12_000 / item));
                bytes.extend(std::iter::repeat_with(|| rng.u8(..) & mask).take(item * count));
            }
            let object = Object {
                store: &store,
                key: "a".into(),
                len: bytes.len() as u64,
                packing: Some(item as u64),
            };
            let mut writer = object.writer()?;
            for piece in bytes.clone().chunks_mut(rng.usize(1..10_000)) {
                writer.append(piece, &mut worker.permit)?;
            }
            let is_stored = || object.is_stored(&mut Vec::new(), 5000, &Meter::default());
            assert!(!is_stored()?);
            writer.finish()?;
            assert!(is_stored()?);
            let mut read = |range: Range<usize>| {
                let wanted = range.start as u64..range.end as u64;
                object.read(wanted, (&mut worker.input.bytes, &mut worker.permit), |found| {
                    Ok(found == &bytes[range])
                })
            };
            for start in [0, rng.usize(..bytes.len())] {
                assert!(
                    read(start..bytes.len())? && read(start..rng.usize(start + 1..=bytes.len()))?,
                    "seed {seed}"
                );
            }
            if store.get("a-index", u64::MAX)?.is_some() {
                store.delete("a-index")?;
                assert!(read(0..1).is_err() && !is_stored()?, "seed {seed}");
                packed.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            }
            Ok::<_, crate::Error>(())
        });
        outcome.unwrap();
        assert!((10..60).contains(&packed.into_inner()));
    }
}

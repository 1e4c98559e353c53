//! Making a piece of decoded values small, at close to the speed of a copy.
//!
//! A stored piece is a row of records, and then the bytes that fill no whole frame. A record starts with a u16. That
//! is either the length of one [packed frame](frame), or [`COMPRESSED`] before two u32 lengths and a run of frames
//! under Blosc. A packed frame may hold the *differences* of its words from those one row earlier, which in a smooth
//! field take fewer bits, or only its *changes*.

use zarr_array::driver::Workspace;
use zarr_codecs::Chain;
use zarr_meta::json::json;
use zarr_meta::{CodecSpec, DataType, FillValue};

use super::frame::{self, FRAME, Frame};
use crate::source::sized;

const DIFFERENCES: u16 = 1 << 15;
const CHANGES: u16 = 1 << 14;
const COMPRESSED: u16 = u16::MAX;
/// The most bytes that share a choice of method.
const RUN: usize = 128 << 10;
/// Rows that are shorter don't fill a vector, and those that are longer have left the cache.
const ROW_BYTES: std::ops::RangeInclusive<usize> = 32..=64 << 10;
/// Changes are slower to pack than bits, by about the time in which so many bytes are written and read.
const COST_OF_CHANGES: usize = FRAME / 4;
/// Runs that are only packed after one on which compressing gained little.
const RUNS_OF_REST: u32 = 16;

/// How the pieces of one array are stored.
pub(crate) struct PieceCodec {
    item: usize,
    /// `None` in a build without Blosc.
    compressor: Option<Chain>,
}

/// Keeps an object of scratch no larger than the source from which it came, as far as a fast compressor can.
#[derive(Default)]
pub(super) struct Budget {
    /// Stored bytes of the source for each decoded byte of the group in hand. `None` allows any size.
    pub(super) share: Option<f64>,
    overdrawn: f64,
    rest: u32,
}

/// The most bytes that a piece is stored in.
pub(super) fn longest(len: usize) -> usize {
    len + len / FRAME * size_of::<u16>()
}

impl PieceCodec {
    pub(crate) fn new(item: usize) -> Self {
        let settings = json!({"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "typesize": item.min(255)});
        let codecs = [CodecSpec::new("bytes", json!({})), CodecSpec::new("blosc", settings)];
        let compressor = Chain::new(&codecs, &DataType::UInt8, &FillValue::default_for(&DataType::UInt8), 1);
        Self { item, compressor: compressor.ok() }
    }

    /// What a thread holds if pieces are compressed.
    pub(crate) fn compression_memory(&self) -> u64 {
        let shape = [RUN as u64];
        let memory = |chain: &Chain| chain.encode_memory(&shape) + chain.decode_memory(&shape) + 2 * shape[0];
        self.compressor.as_ref().map_or(0, memory)
    }

    /// The bytes between an element and the one that predicts it, in a piece of this shape.
    pub(super) fn row_bytes(&self, shape: &[u64]) -> usize {
        let mut rows = shape.iter().rev().scan(self.item, |bytes, &edge| {
            *bytes *= edge as usize;
            Some(*bytes)
        });
        rows.find(|bytes| ROW_BYTES.contains(bytes)).unwrap_or(ROW_BYTES.start().next_multiple_of(self.item))
    }

    /// Adds the bytes of `piece` from `start` on to `out`: about `most` of them, and at least one. Gives their end.
    pub(super) fn pack(
        &self,
        (piece, row): (&[u8], usize),
        (start, most): (usize, usize),
        out: &mut Vec<u8>,
        budget: &mut Budget,
        workspace: &mut Workspace,
    ) -> usize {
        let len = (piece.len() - start).min(most.clamp(FRAME, RUN)) / FRAME * FRAME;
        if len == 0 {
            out.extend_from_slice(&piece[start..]);
            return piece.len();
        }
        let before = out.len();
        self.pack_frames(&piece[..start + len], start, row, out);
        if let (Some(share), Some(chain)) = (budget.share, &self.compressor) {
            budget.rest = budget.rest.saturating_sub(1);
            let (packed, allowed) = (out.len() - before, share * len as f64);
            if budget.overdrawn + packed as f64 > allowed && budget.rest == 0 && packed > len / 128 {
                let Workspace { context, heap: compressed, .. } = workspace;
                compressed.clear();
                let outcome =
                    chain.encode(&piece[start..start + len], &[], &[len as u64], compressed, context);
                if outcome.is_ok() && compressed.len() < packed - packed / 8 {
                    out.truncate(before);
                    out.extend(COMPRESSED.to_le_bytes());
                    out.extend(
                        [len, compressed.len()].into_iter().flat_map(|len| (len as u32).to_le_bytes()),
                    );
                    out.extend_from_slice(compressed);
                } else {
                    budget.rest = RUNS_OF_REST;
                }
            }
            budget.overdrawn += (out.len() - before) as f64 - allowed;
        }
        start + len
    }

    /// Adds a record for each frame from `start` on. The first that has a row before it is tried both ways.
    fn pack_frames(&self, piece: &[u8], start: usize, row: usize, out: &mut Vec<u8>) {
        let (item, mut differences, mut packed): (_, Frame, Frame) =
            (self.item as u64, [0; FRAME], [0; FRAME]);
        let mut prefers_differences = None;
        for (at, frame) in (start..).step_by(FRAME).zip(piece[start..].as_chunks::<FRAME>().0) {
            let (mut values, mut flag) = (frame, 0);
            if at >= row && prefers_differences != Some(false) {
                frame::subtract(item, frame, &piece[at - row..], &mut differences);
                let mut len = |frame| frame::pack(item, frame, &mut packed).unwrap_or(FRAME);
                if *prefers_differences.get_or_insert_with(|| len(&differences) < len(frame)) {
                    (values, flag) = (&differences, DIFFERENCES);
                }
            }
            let mut len = frame::pack(item, values, &mut packed);
            let most = len.unwrap_or(FRAME).checked_sub(COST_OF_CHANGES);
            if let Some(shorter) = most.and_then(|most| frame::pack_changes(item, frame, most, &mut packed)) {
                (len, flag) = (Some(shorter), CHANGES);
            }
            let stored = len.map_or(&values[..], |len| &packed[..len]);
            out.extend((stored.len() as u16 | flag).to_le_bytes());
            out.extend_from_slice(stored);
        }
    }

    /// Unpacks a piece of `len` bytes into the start of `buffer`, from its `stored` last bytes. The buffer is as long
    /// as the piece [can be](longest), so no record is overwritten before it is read. `None` if it is no such piece.
    pub(super) fn unpack(
        &self,
        buffer: &mut [u8],
        stored: usize,
        (len, row): (usize, usize),
        workspace: &mut Workspace,
    ) -> Option<()> {
        let (item, mut packed): (_, Frame) = (self.item as u64, [0; FRAME]);
        let (mut from, mut to) = (buffer.len().checked_sub(stored)?, 0);
        while len - to >= FRAME {
            let header = u16::from_le_bytes(*buffer.get(from..)?.first_chunk()?);
            from += size_of::<u16>();
            if header == COMPRESSED {
                let lens = buffer.get(from..from + 8)?.as_chunks().0;
                let [run, stored] = [0, 1].map(|nth| u32::from_le_bytes(lens[nth]) as usize);
                let compressed = buffer.get(from + 8..from + 8 + stored)?;
                let Workspace { context, elements, heap } = &mut *workspace;
                let values = sized(elements, run.min(RUN)).ok()?;
                self.compressor.as_ref()?.decode(compressed, &[run as u64], values, heap, context).ok()?;
                buffer[..len].get_mut(to..to + run)?.copy_from_slice(values);
                (from, to) = (from + 8 + stored, to + run);
                continue;
            }
            let record = from..from + usize::from(header & !(DIFFERENCES | CHANGES));
            packed.get_mut(..record.len())?.copy_from_slice(buffer.get(record.clone())?);
            let frame = buffer[to..].first_chunk_mut()?;
            if header & CHANGES != 0 {
                frame::unpack_changes(item, &packed, record.len(), frame)?;
            } else if record.len() == FRAME {
                *frame = packed;
            } else {
                frame::unpack(item, &packed[..record.len()], frame)?;
            }
            if header & DIFFERENCES != 0 {
                frame::accumulate(item, &mut buffer[to.checked_sub(row)?..to + FRAME], row);
            }
            (from, to) = (record.end, to + FRAME);
        }
        (buffer.len().checked_sub(from)? == len - to).then(|| buffer.copy_within(from.., to))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stored size of a piece, which must come back.
    fn round_trip(item: usize, piece: &[u8], shape: &[u64], share: Option<f64>, most: usize) -> usize {
        let (codec, mut workspace) = (PieceCodec::new(item), Workspace::default());
        let (row, mut budget) = (codec.row_bytes(shape), Budget { share, ..Budget::default() });
        let (mut stored, mut start) = (Vec::new(), 0);
        while start < piece.len() {
            start = codec.pack((piece, row), (start, most), &mut stored, &mut budget, &mut workspace);
        }
        let mut buffer = [vec![7; longest(piece.len()) - stored.len()], stored.clone()].concat();
        codec.unpack(&mut buffer, stored.len(), (piece.len(), row), &mut workspace).unwrap();
        assert!(buffer[..piece.len()] == *piece, "{item} {shape:?}");
        stored.len()
    }

    #[test]
    fn any_piece_comes_back() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let item = [1, 2, 3, 4, 8, 12, 16][rng.usize(..7)];
            let shape = [rng.u64(1..40), rng.u64(1..300)];
            let (mask, slope) = ([0, 15, 255][rng.usize(..3)], rng.usize(..3));
            let byte =
                |at: usize| (rng.u8(..) & mask).wrapping_add((at / item % shape[1] as usize * slope) as u8);
            let piece: Vec<_> = (0..(shape[0] * shape[1]) as usize * item).map(byte).collect();
            round_trip(item, &piece, &shape, rng.bool().then(|| rng.f64()), rng.usize(..40_000));
        }
    }

    #[test]
    fn a_smooth_field_takes_the_bits_of_its_noise() {
        let mut rng = fastrand::Rng::with_seed(0);
        let value = |at: u32| at % 500 * 1000 + at / 500 * 77 + rng.u32(..64);
        let piece: Vec<_> = (0..200 * 500).map(value).flat_map(u32::to_le_bytes).collect();
        assert!(round_trip(4, &piece, &[200, 500], None, RUN) < piece.len() / 4);
    }

    #[test]
    fn runs_take_one_word_each_and_a_bit_for_each_word() {
        let mut rng = fastrand::Rng::with_seed(0);
        for (item, longest_run) in [(1, 400), (2, 40), (4, 20), (4, 900), (8, 20)] {
            let (mut piece, mut runs) = (Vec::new(), 0);
            while piece.len() < 50 * FRAME {
                piece.extend(rng.u64(..).to_le_bytes()[..item].repeat(rng.usize(1..longest_run)));
                runs += 1;
            }
            piece.truncate(50 * FRAME);
            let stored = round_trip(item, &piece, &[50, (FRAME / item) as u64], None, RUN);
            // A frame that packs to little more in bits is kept so.
            let bits = piece.len() / item / 8;
            assert!(stored <= runs * item + bits + piece.len() / 16, "{item} {longest_run}: {stored}");
        }
    }

    #[test]
    fn what_packing_leaves_larger_than_its_source_is_compressed() {
        let mut rng = fastrand::Rng::with_seed(0);
        let map = Vec::from_iter(std::iter::repeat_with(|| rng.f32().powi(9)).take(300));
        let piece: Vec<_> = map.into_iter().cycle().take(1 << 19).flat_map(f32::to_le_bytes).collect();
        let share = |allowed| round_trip(4, &piece, &[512, 1024], allowed, RUN) as f64 / piece.len() as f64;
        assert!(share(None) > 0.7);
        if PieceCodec::new(4).compressor.is_some() {
            assert!(share(Some(0.05)) <= 0.05);
            assert!((0.4..=0.5).contains(&share(Some(0.5))));
        }
    }
}

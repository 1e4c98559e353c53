//! Decoding part of a chunk from part of its blosc frame, for the rechunker. Not a stable interface.

use std::any::Any;
use std::ops::Range;

use crate::chain::Serializer;
use crate::codecs::blosc::{Blosc, Compressor, Frame, Header, Shuffle};
use crate::error::{check_len, invalid};
use crate::shape::byte_len;
use crate::stages::Stage;
use crate::{Chain, Context, Result};

#[doc(hidden)]
impl Chain {
    fn only_blosc(&self) -> Option<&Blosc> {
        match (&self.0.steps[..], &self.0.serializer, &self.0.stages[..]) {
            ([], Serializer::Bytes(None), [Stage::Codec(codec)]) => (&**codec as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// The chunk's length and the block size that the metadata implies.
    fn expected_blocks(&self, shape: &[u64]) -> Option<(u64, u64)> {
        let len = byte_len(shape, self.item_size()).min(Header::MAX_PLAIN_LEN as u64);
        Some((len, self.only_blosc()?.block_size(len as usize) as u64))
    }

    /// The decoded bytes of work that a part costs beyond its own length, on average; `None` unless the chain
    /// is blosc alone, which the other methods here need.
    pub fn part_overhead(&self, shape: &[u64]) -> Option<u64> {
        let (blosc, (_, block)) = (self.only_blosc()?, self.expected_blocks(shape)?);
        let is_in_order =
            blosc.shuffle == Shuffle::None || blosc.shuffle == Shuffle::Bytes && blosc.splits(block as usize);
        let stops_early = is_in_order && matches!(blosc.compressor, Compressor::Lz4 | Compressor::Lz4Hc);
        Some(if stops_early { block / 2 } else { block })
    }

    /// How many bytes to read first: the header and the expected blocks' offsets, in whole pages.
    pub fn part_head_len(&self, shape: &[u64]) -> u64 {
        let blocks = self.expected_blocks(shape).map_or(0, |(len, block)| len.div_ceil(block));
        (Header::LEN as u64 + 4 * blocks).next_multiple_of(4096)
    }

    /// The stored bytes that hold the decoded bytes `wanted`, in a chunk of `stored_len` bytes that starts
    /// with `head`; `None` if `head` is too short to tell.
    ///
    /// # Errors
    /// If the frame is damaged or of another shape, or `wanted` passes the chunk.
    pub fn locate_part(
        &self,
        head: &[u8],
        stored_len: u64,
        shape: &[u64],
        wanted: Range<u64>,
    ) -> Result<Option<Range<u64>>> {
        if (head.len() as u64) < stored_len.min(Header::LEN as u64) {
            return Ok(None);
        }
        let header = self.part_header(head, stored_len, shape, &wanted)?;
        if (head.len() as u64) < header.head_len().min(stored_len) {
            return Ok(None);
        }
        let stored = Frame { header, head, body: &[], body_start: 0 }
            .locate(wanted.start as usize..wanted.end as usize)?;
        Ok(Some(stored.start as u64..stored.end as u64))
    }

    /// Decodes the bytes `wanted` into `out`. `body` is the chunk from `body_start` on, and covers what
    /// [`locate_part`](Self::locate_part) gave.
    ///
    /// # Errors
    /// If the bytes that it needs are damaged or missing, or `out` is not as long as `wanted`.
    #[allow(clippy::too_many_arguments, reason = "two pieces of the chunk, and the usual ones")]
    pub fn decode_part(
        &self,
        head: &[u8],
        body: &[u8],
        body_start: u64,
        shape: &[u64],
        wanted: Range<u64>,
        out: &mut [u8],
        cx: &mut Context,
    ) -> Result<()> {
        let header = self.part_header(head, u64::MAX, shape, &wanted)?;
        if out.len() as u64 != wanted.end - wanted.start {
            return Err(invalid!("a buffer of {} bytes can't take the bytes {wanted:?}", out.len()));
        }
        let body_start = usize::try_from(body_start).unwrap_or(usize::MAX);
        Frame { header, head, body, body_start }.decode(wanted.start as usize, out, cx)
    }

    fn part_header(
        &self,
        head: &[u8],
        stored_len: u64,
        shape: &[u64],
        wanted: &Range<u64>,
    ) -> Result<Header> {
        let len = byte_len(shape, self.item_size());
        if self.only_blosc().is_none() || wanted.start > wanted.end || wanted.end > len {
            return Err(invalid!("the bytes {wanted:?} are not part of a blosc chunk of {len}"));
        }
        let header = Header::parse(head, stored_len)?;
        check_len(Some(header.plain_len as u64), len).map(|()| header)
    }
}

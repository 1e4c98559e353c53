//! Reading the blocks of a frame: all of them, or those that hold a range of the plain bytes.

use std::ops::Range;

use super::header::{Header, MAX_SPLITS, Shuffle};
use crate::error::corrupt;
use crate::shuffle::{bitunshuffle, unshuffle};
use crate::{Context, Error, Result};

/// What is at hand of a frame.
pub(crate) struct Frame<'a> {
    pub(crate) header: Header,
    /// Its start, with the offsets of the blocks.
    pub(crate) head: &'a [u8],
    /// Its bytes from `body_start` on.
    pub(crate) body: &'a [u8],
    pub(crate) body_start: usize,
}

/// The stored bytes of each stream in a block.
struct Streams<'a> {
    stored: [&'a [u8]; MAX_SPLITS],
    count: usize,
    /// What each decodes to. One that is stored at this length didn't compress.
    plain_len: usize,
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn damaged(block: usize) -> Error {
    corrupt!("the framing of its blosc block {block} is damaged")
}

impl<'a> Frame<'a> {
    pub(crate) fn whole(encoded: &'a [u8]) -> Result<Self> {
        let header = Header::parse(encoded, encoded.len() as u64)?;
        let body = &encoded[..header.frame_len];
        Ok(Self { header, head: body, body, body_start: 0 })
    }

    fn offset(&self, block: usize) -> Result<usize> {
        let is_inside = |&at: &usize| self.header.head_len() <= at as u64 && at < self.header.frame_len;
        number(self.head, Header::LEN + 4 * block).filter(is_inside).ok_or_else(|| damaged(block))
    }

    fn blocks(&self, wanted: &Range<usize>) -> Range<usize> {
        let size = self.header.block_size;
        if wanted.is_empty() { 0..0 } else { wanted.start / size..wanted.end.div_ceil(size) }
    }

    /// The bytes of the frame that hold `wanted`. Threads write blocks in any order, but never interleaved.
    pub(crate) fn locate(&self, wanted: Range<usize>) -> Result<Range<usize>> {
        if wanted.is_empty() {
            return Ok(0..0);
        }
        if self.header.is_raw {
            return Ok(Header::LEN + wanted.start..Header::LEN + wanted.end);
        }
        let (mut first, mut last, mut end) = (usize::MAX, 0, self.header.frame_len);
        for block in self.blocks(&wanted) {
            let offset = self.offset(block)?;
            (first, last) = (first.min(offset), last.max(offset));
        }
        for block in 0..self.header.block_count() {
            end = Some(self.offset(block)?)
                .filter(|&offset| offset > last)
                .map_or(end, |offset| offset.min(end));
        }
        Ok(first..end)
    }

    fn streams(&self, block: usize) -> Result<Streams<'a>> {
        let (header, offset) = (&self.header, self.offset(block)?);
        let len = header.block_size.min(header.plain_len - block * header.block_size);
        let count = header.streams(len);
        let read = || {
            let mut streams = Streams { stored: [&[]; MAX_SPLITS], count, plain_len: len / count };
            let mut at = offset.checked_sub(self.body_start)?;
            for stream in &mut streams.stored[..count] {
                *stream = number(self.body, at).and_then(|len| self.body[at + 4..].get(..len))?;
                at += 4 + stream.len();
            }
            let could_fill =
                |stream: &&[u8]| (len / count) as u64 <= stream.len() as u64 * header.compressor.max_ratio();
            (len.is_multiple_of(count) && streams.stored[..count].iter().all(could_fill)).then_some(streams)
        };
        read().ok_or_else(|| damaged(block))
    }

    /// Checks that every stream lies in the frame, and could hold what the header says.
    pub(crate) fn check(&self) -> Result<()> {
        let blocks = if self.header.is_raw { 0 } else { self.header.block_count() };
        (0..blocks).try_for_each(|block| self.streams(block).map(drop))
    }

    /// Fills `out` with the plain bytes from `start` on, which must exist.
    pub(crate) fn decode(&self, start: usize, mut out: &mut [u8], cx: &mut Context) -> Result<()> {
        if self.header.is_raw && !out.is_empty() {
            let at = (Header::LEN + start).checked_sub(self.body_start);
            let raw = at.and_then(|at| self.body.get(at..at + out.len())).ok_or_else(|| damaged(0))?;
            out.copy_from_slice(raw);
            return Ok(());
        }
        for block in self.blocks(&(start..start + out.len())) {
            let (streams, from) =
                (self.streams(block)?, start.saturating_sub(block * self.header.block_size));
            let len = streams.count * streams.plain_len;
            let part;
            (part, out) = out.split_at_mut(out.len().min(len - from));
            match self.header.shuffle_of(len) {
                Shuffle::None => self.decode_unshuffled(&streams, from, part, cx)?,
                shuffle => cx.with_slice(len as u64, |buffer, cx| {
                    self.decode_shuffled(&streams, shuffle, buffer, from, part, cx)
                })?,
            }
        }
        Ok(())
    }

    fn decode_unshuffled(
        &self,
        streams: &Streams<'_>,
        mut from: usize,
        mut out: &mut [u8],
        cx: &mut Context,
    ) -> Result<()> {
        let (compressor, len) = (self.header.compressor, streams.plain_len);
        while !out.is_empty() {
            let (stored, start, part);
            (stored, start) = (streams.stored[from / len], from % len);
            (part, out) = out.split_at_mut(out.len().min(len - start));
            let end = start + part.len();
            if stored.len() == len {
                part.copy_from_slice(&stored[start..end]);
            } else if part.len() == len {
                compressor.decompress(stored, part, len, cx)?;
            } else {
                cx.with_slice(len as u64, |buffer, cx| {
                    compressor
                        .decompress(stored, buffer, end, cx)
                        .map(|()| part.copy_from_slice(&buffer[start..end]))
                })?;
            }
            from += part.len();
        }
        Ok(())
    }

    fn decode_shuffled(
        &self,
        streams: &Streams<'_>,
        shuffle: Shuffle,
        buffer: &mut [u8],
        mut from: usize,
        mut out: &mut [u8],
        cx: &mut Context,
    ) -> Result<()> {
        let (size, count) = (self.header.type_size, buffer.len() / self.header.type_size);
        let is_in_order = shuffle == Shuffle::Bytes && streams.count > 1;
        let needed = if is_in_order { (from + out.len()).div_ceil(size) } else { streams.plain_len };
        let mut plain = streams.stored;
        for (stream, buffer) in plain.iter_mut().zip(buffer.chunks_exact_mut(streams.plain_len)) {
            if stream.len() != buffer.len() {
                self.header.compressor.decompress(stream, buffer, needed, cx)?;
                *stream = buffer;
            }
        }
        let plane = |byte: usize| if streams.count > 1 { plain[byte] } else { &plain[0][byte * count..] };
        // The fewest bytes that can be unshuffled by themselves.
        let unit = if shuffle == Shuffle::Bits { 8 * size } else { size };
        let unshuffle_units = |first: usize, out: &mut [u8]| match shuffle {
            Shuffle::Bits => bitunshuffle(size, &|byte| &plane(byte)[first..], count / 8, out),
            _ => unshuffle(size, &|byte| &plane(byte)[first..], out),
        };
        while !out.is_empty() && from < size * count {
            let (skipped, whole) = (from % unit, out.len().min(size * count - from) / unit * unit);
            let len = if skipped == 0 && whole > 0 { whole } else { out.len().min(unit - skipped) };
            let part;
            (part, out) = out.split_at_mut(len);
            if len.is_multiple_of(unit) {
                unshuffle_units(from / unit, part);
            } else {
                let one = &mut [0; 8 * 255][..unit];
                unshuffle_units(from / unit, one);
                part.copy_from_slice(&one[skipped..][..len]);
            }
            from += len;
        }
        // Bytes after the last whole element are not shuffled. Only a block of one stream has any.
        if !out.is_empty() {
            out.copy_from_slice(&plain[0][from..][..out.len()]);
        }
        Ok(())
    }
}

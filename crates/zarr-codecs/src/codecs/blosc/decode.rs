//! Reading the blocks of a frame.

use super::header::{Header, MAX_SPLITS, Shuffle};
use crate::error::corrupt;
use crate::shuffle::{bitunshuffle, unshuffle};
use crate::{Context, Result};

/// The stored bytes of each stream in a block.
struct Streams<'a> {
    stored: [&'a [u8]; MAX_SPLITS],
    count: usize,
    plain_len: usize,
}

impl<'a> Streams<'a> {
    fn locate(header: &Header, frame: &'a [u8], block: usize) -> Result<Self> {
        let len = header.block_size.min(header.plain_len - block * header.block_size);
        let count = header.streams(len);
        let number = |at: usize| Some(u32::from_le_bytes(*frame.get(at..)?.first_chunk()?) as usize);
        let read = || {
            let mut streams = Self { stored: [&[]; MAX_SPLITS], count, plain_len: len / count };
            let first = Header::LEN as u64 + 4 * header.block_count() as u64;
            let mut at = number(Header::LEN + 4 * block).filter(|&at| at as u64 >= first)?;
            for stream in &mut streams.stored[..count] {
                *stream = number(at).and_then(|len| frame[at + 4..].get(..len))?;
                at += 4 + stream.len();
            }
            let could_fill =
                |stream: &&[u8]| (len / count) as u64 <= stream.len() as u64 * header.compressor.max_ratio();
            (len.is_multiple_of(count) && streams.stored[..count].iter().all(could_fill)).then_some(streams)
        };
        read().ok_or_else(|| corrupt!("the framing of its blosc block {block} is damaged"))
    }

    /// A stream that didn't compress is stored as it is.
    fn raw(&self, stream: usize) -> Option<&'a [u8]> {
        Some(self.stored[stream]).filter(|stored| stored.len() == self.plain_len)
    }
}

/// Checks that every stream lies in the frame, and could hold what the header says.
pub(super) fn check(header: &Header, frame: &[u8]) -> Result<()> {
    let blocks = if header.is_raw { 0 } else { header.block_count() };
    (0..blocks).try_for_each(|block| Streams::locate(header, frame, block).map(drop))
}

pub(super) fn decode(header: &Header, frame: &[u8], out: &mut [u8], cx: &mut Context) -> Result<()> {
    if header.is_raw {
        out.copy_from_slice(&frame[Header::LEN..]);
        return Ok(());
    }
    for (block, out) in out.chunks_mut(header.block_size.max(1)).enumerate() {
        let streams = Streams::locate(header, frame, block)?;
        match header.shuffle_of(out.len()) {
            Shuffle::None => {
                for (stream, out) in out.chunks_exact_mut(streams.plain_len).enumerate() {
                    match streams.raw(stream) {
                        Some(raw) => out.copy_from_slice(raw),
                        None => header.compressor.decompress(streams.stored[stream], out, cx)?,
                    }
                }
            }
            shuffle => cx.with_slice(out.len() as u64, |buffer, cx| {
                decode_shuffled(header, &streams, shuffle, buffer, out, cx)
            })?,
        }
    }
    Ok(())
}

fn decode_shuffled(
    header: &Header,
    streams: &Streams<'_>,
    shuffle: Shuffle,
    buffer: &mut [u8],
    out: &mut [u8],
    cx: &mut Context,
) -> Result<()> {
    let mut plain = streams.stored;
    for (stream, buffer) in buffer.chunks_exact_mut(streams.plain_len).enumerate() {
        if streams.raw(stream).is_none() {
            header.compressor.decompress(streams.stored[stream], buffer, cx)?;
            plain[stream] = buffer;
        }
    }
    let (size, count) = (header.type_size, out.len() / header.type_size);
    let plane = |byte: usize| if streams.count > 1 { plain[byte] } else { &plain[0][byte * count..] };
    let (elements, odd_bytes) = out.split_at_mut(size * count);
    if shuffle == Shuffle::Bits {
        bitunshuffle(size, &plane, elements)
    } else {
        unshuffle(size, &plane, elements)
    }
    // Only a block of one stream has any.
    odd_bytes.copy_from_slice(&plain[0][streams.plain_len - odd_bytes.len()..]);
    Ok(())
}

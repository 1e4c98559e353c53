//! Writing a frame.

use super::config::Blosc;
use super::header::{Header, MIN_STREAM, Shuffle};
use crate::codecs::lz4;
use crate::context::reserve;
use crate::shuffle::{bitshuffle, shuffle};
use crate::{Context, Result};

pub(crate) fn encode(blosc: &Blosc, plain: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
    let block_size = blosc.block_size(plain.len());
    let raw_len = Header::LEN + plain.len();
    let mut header = Header {
        compressor: blosc.compressor,
        shuffle: blosc.shuffle,
        is_raw: false,
        is_split: blosc.splits(block_size),
        type_size: blosc.type_size.into(),
        plain_len: plain.len(),
        block_size,
        frame_len: raw_len,
    };
    reserve(out, raw_len as u64)?;
    let start = out.len();
    if blosc.level > 0 && plain.len() >= MIN_STREAM {
        let mut frame = Frame { out, start, len: header.head_len() as usize, most: raw_len };
        if write_blocks(&header, blosc.level, plain, &mut frame, cx)? {
            header.frame_len = frame.len;
            out.truncate(start + header.frame_len);
            out[start..][..Header::LEN].copy_from_slice(&header.to_bytes());
            return Ok(());
        }
        out.truncate(start);
    }
    header.is_raw = true;
    out.extend_from_slice(&header.to_bytes());
    out.extend_from_slice(plain);
    Ok(())
}

/// A frame that is being written at `start` in `out`.
struct Frame<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    len: usize,
    /// Beyond this length it would be better stored raw.
    most: usize,
}

impl Frame<'_> {
    /// The next `wanted` bytes, or all that are left. Room that isn't used is lent again, not zeroed again.
    fn room(&mut self, wanted: usize) -> &mut [u8] {
        let [from, to] = [self.len, self.len + wanted].map(|at| self.start + at.min(self.most));
        if self.out.len() < to {
            self.out.resize(to, 0);
        }
        &mut self.out[from..to]
    }
}

/// Writes all but the header, and tells whether it fits.
fn write_blocks(
    header: &Header,
    level: u8,
    plain: &[u8],
    frame: &mut Frame<'_>,
    cx: &mut Context,
) -> Result<bool> {
    for (index, block) in plain.chunks(header.block_size).enumerate() {
        let offset = frame.len as u32;
        let fits = match header.shuffle_of(block.len()) {
            Shuffle::None => write_streams(header, level, block, frame, cx)?,
            kind => cx.with_slice(block.len() as u64, |shuffled, cx| {
                let (size, count) = (header.type_size, block.len() / header.type_size);
                let (elements, odd_bytes) = block.split_at(size * count);
                match kind {
                    Shuffle::Bits => bitshuffle(size, elements, shuffled),
                    _ => shuffle(size, elements, shuffled, count),
                }
                shuffled[elements.len()..].copy_from_slice(odd_bytes);
                write_streams(header, level, shuffled, frame, cx)
            })?,
        };
        if !fits {
            return Ok(false);
        }
        frame.out[frame.start + Header::LEN + 4 * index..][..4].copy_from_slice(&offset.to_le_bytes());
    }
    Ok(true)
}

fn write_streams(
    header: &Header,
    level: u8,
    block: &[u8],
    frame: &mut Frame<'_>,
    cx: &mut Context,
) -> Result<bool> {
    let streams = header.streams(block.len());
    let planes = match header.shuffle_of(block.len()) {
        Shuffle::None => 1,
        Shuffle::Bytes => header.type_size / streams,
        Shuffle::Bits => 8 * header.type_size / streams,
    };
    for stream in block.chunks_exact(block.len() / streams) {
        // With this much room LZ4 needn't check for its end.
        let room = frame.room(4 + lz4::bound(stream.len() as u64) as usize);
        let Some((prefix, room)) = room.split_first_chunk_mut::<4>() else { return Ok(false) };
        let len = match header.compressor.compress(level, stream, planes, room, cx)? {
            Some(len) if len < stream.len() => len,
            // Equal lengths mean a raw stream.
            _ if stream.len() <= room.len() => {
                room[..stream.len()].copy_from_slice(stream);
                stream.len()
            }
            _ => return Ok(false),
        };
        *prefix = (len as u32).to_le_bytes();
        frame.len += 4 + len;
    }
    Ok(true)
}

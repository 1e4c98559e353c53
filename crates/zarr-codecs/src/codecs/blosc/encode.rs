//! Writing a frame.

use std::mem::MaybeUninit;

use super::config::Blosc;
use super::header::{Header, MIN_STREAM, Shuffle};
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
    if blosc.level > 0 && plain.len() >= MIN_STREAM {
        let frame = &mut out.spare_capacity_mut()[..raw_len];
        if let Some(len) = write_blocks(&header, blosc.level, plain, frame, cx)? {
            frame[..Header::LEN].write_copy_of_slice(&Header { frame_len: len, ..header }.to_bytes());
            // SAFETY: the header, each block's offset and the blocks were written, with no gap.
            unsafe { out.set_len(out.len() + len) };
            return Ok(());
        }
    }
    header.is_raw = true;
    out.extend_from_slice(&header.to_bytes());
    out.extend_from_slice(plain);
    Ok(())
}

/// Writes all but the header, and returns the frame's length; `None` if it doesn't fit.
fn write_blocks(
    header: &Header,
    level: u8,
    plain: &[u8],
    frame: &mut [MaybeUninit<u8>],
    cx: &mut Context,
) -> Result<Option<usize>> {
    let mut end = header.head_len() as usize;
    for (index, block) in plain.chunks(header.block_size).enumerate() {
        if end > frame.len() {
            return Ok(None);
        }
        frame[Header::LEN + 4 * index..][..4].write_copy_of_slice(&(end as u32).to_le_bytes());
        let room = &mut frame[end..];
        let written = match header.shuffle_of(block.len()) {
            Shuffle::None => write_streams(header, level, block, room, cx)?,
            kind => cx.with_slice(block.len() as u64, |shuffled, cx| {
                let (size, count) = (header.type_size, block.len() / header.type_size);
                let (elements, odd_bytes) = block.split_at(size * count);
                match kind {
                    Shuffle::Bits => bitshuffle(size, elements, shuffled),
                    _ => shuffle(size, elements, shuffled, count),
                }
                shuffled[elements.len()..].copy_from_slice(odd_bytes);
                write_streams(header, level, shuffled, room, cx)
            })?,
        };
        let Some(written) = written else { return Ok(None) };
        end += written;
    }
    Ok(Some(end))
}

fn write_streams(
    header: &Header,
    level: u8,
    block: &[u8],
    out: &mut [MaybeUninit<u8>],
    cx: &mut Context,
) -> Result<Option<usize>> {
    let mut end = 0;
    for stream in block.chunks_exact(block.len() / header.streams(block.len())) {
        let Some((prefix, room)) = out[end..].split_at_mut_checked(4) else { return Ok(None) };
        // Equal lengths would mean a raw stream.
        let most = room.len().min(stream.len() - 1);
        let len = match header.compressor.compress(level, stream, &mut room[..most], cx)? {
            Some(len) => len,
            None if stream.len() <= room.len() => room[..stream.len()].write_copy_of_slice(stream).len(),
            None => return Ok(None),
        };
        prefix.write_copy_of_slice(&(len as u32).to_le_bytes());
        end += 4 + len;
    }
    Ok(Some(end))
}

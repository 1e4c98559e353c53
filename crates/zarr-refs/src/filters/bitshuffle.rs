//! The bitshuffle filter, alone or with LZ4 or zstd for each block.

use zarr_codecs::{Chain, Context};
use zarr_meta::{CodecSpec, DataType, Endian, FillValue};

use super::lz4;

/// Returns the decoded length, or `None` if the data is damaged or `out` too short.
pub(super) fn decode(
    settings: &[u32],
    mut encoded: &[u8],
    out: &mut [u8],
    cx: &mut Context,
) -> Option<usize> {
    let setting = |nth: usize| settings.get(nth).map_or(0, |&setting| setting as usize);
    let (size, compressor) = (setting(2), setting(4));
    let (len, block_len) = match compressor {
        0 => (encoded.len(), setting(3).checked_mul(size)?),
        _ => lz4::take_header(&mut encoded)?,
    };
    let block_count = match block_len.checked_div(size)? {
        0 => (8192 / size / 8 * 8).max(128),
        count => count,
    };
    if block_count % 8 != 0 {
        return None;
    }
    let zstd = [CodecSpec::bytes(Endian::Little), CodecSpec::zstd(3)];
    let zstd = Chain::new(&zstd, &DataType::UInt8, &FillValue::default_for(&DataType::UInt8), 1).ok()?;
    // What follows the last eight whole elements is stored as it is.
    let (blocks, tail) = out.get_mut(..len)?.split_at_mut(len / size / 8 * 8 * size);
    let mut rows = vec![0; blocks.len().min(block_count * size)];
    for block in blocks.chunks_mut(block_count * size) {
        let rows = &mut rows[..block.len()];
        match compressor {
            0 => rows.copy_from_slice(encoded.split_off(..block.len())?),
            2 => lz4::decode_block(lz4::take_block(&mut encoded)?, rows)?,
            3 => zstd
                .decode(lz4::take_block(&mut encoded)?, &[block.len() as u64], rows, &mut Vec::new(), cx)
                .ok()?,
            _ => return None,
        }
        gather_bits(size, rows, block);
    }
    tail.copy_from_slice(encoded.get(..tail.len())?);
    Some(len)
}

/// Row `r` holds bit `r` of every element.
fn gather_bits(size: usize, rows: &[u8], out: &mut [u8]) {
    let row_len = rows.len() / size / 8;
    for (column, elements) in out.chunks_exact_mut(8 * size).enumerate() {
        for byte in 0..size {
            let square = std::array::from_fn(|bit| rows[(8 * byte + bit) * row_len + column]);
            for (nth, value) in transposed(u64::from_le_bytes(square)).to_le_bytes().into_iter().enumerate() {
                elements[nth * size + byte] = value;
            }
        }
    }
}

/// Transposes 8 by 8 bits, by swapping squares of 1, 2 and 4.
fn transposed(mut bits: u64) -> u64 {
    for (shift, mask) in
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0x0000_0000_f0f0_f0f0)]
    {
        let differing = (bits ^ bits >> shift) & mask;
        bits ^= differing ^ differing << shift;
    }
    bits
}

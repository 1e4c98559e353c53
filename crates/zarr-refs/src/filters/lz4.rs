//! LZ4 in HDF5's framing: the decoded length, a block length, and then each block after its own length.

/// Returns the decoded length, or `None` if the data is damaged or `out` too short.
pub(super) fn decode(mut encoded: &[u8], out: &mut [u8]) -> Option<usize> {
    let (len, block_len) = take_header(&mut encoded)?;
    for block in out.get_mut(..len)?.chunks_mut(block_len.max(1)) {
        match take_block(&mut encoded)? {
            // A block that wouldn't shrink is stored as it is.
            stored if stored.len() == block.len() => block.copy_from_slice(stored),
            stored => decode_block(stored, block)?,
        }
    }
    Some(len)
}

/// The decoded length of the whole, and of a block.
pub(super) fn take_header(encoded: &mut &[u8]) -> Option<(usize, usize)> {
    Some((take_number(encoded, 8)?, take_number(encoded, 4)?))
}

pub(super) fn take_block<'a>(encoded: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(encoded, 4)?;
    encoded.split_off(..len)
}

/// Fills all of `out`.
pub(super) fn decode_block(block: &[u8], out: &mut [u8]) -> Option<()> {
    (lz4_flex::block::decompress_into(block, out).ok()? == out.len()).then_some(())
}

fn take_number(encoded: &mut &[u8], len: usize) -> Option<usize> {
    let number = encoded.split_off(..len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    usize::try_from(number).ok()
}

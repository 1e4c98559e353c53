//! What the targets share. A target may see any error, but never a panic, and what parses must print back.

use zarr_codecs::{Chain, Context};

/// Strings may decode to this much, so that a bomb shows as an error and not as the fuzzer's own limit.
const STRING_LIMIT: u64 = 1 << 20;

/// Decodes bytes as a chunk, to its elements and their heap.
pub fn decode(chain: &Chain, encoded: &[u8], shape: &[u64]) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut elements = vec![0; shape.iter().product::<u64>() as usize * chain.item_size()];
    let (mut heap, mut cx) = (Vec::new(), Context::default());
    cx.set_limit(STRING_LIMIT);
    let _ = chain.check_chunk(encoded, shape);
    chain.decode(encoded, shape, &mut elements, &mut heap, &mut cx).ok()?;
    // Every handle must lead somewhere.
    elements.chunks(chain.item_size()).for_each(|element| _ = chain.value(element, &heap));
    Some((elements, heap))
}

/// Applies edits of four bytes each: a kind, a place and a value. Starting from valid bytes gets past
/// headers that random bytes would rarely pass.
pub fn damage(bytes: &mut Vec<u8>, edits: &[u8]) {
    for &[kind, low, high, value] in edits.as_chunks().0 {
        let at = usize::from(u16::from_le_bytes([low, high])) % bytes.len().max(1);
        let end = bytes.len().min(at + 8);
        match kind % 6 {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, value),
            2 => bytes[at..end].fill(value),
            3 => bytes.extend_from_within(at..bytes.len().min(at + usize::from(value))),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = value),
        }
    }
}

//! What the compressors that copy earlier bytes have in common.

/// Whether the processor has all that our own x86 coders are compiled for.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(super) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
}

/// The number of equal bytes at the start of both.
#[inline]
pub(super) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => len += 8,
            difference => return len + difference.trailing_zeros() as usize / 8,
        }
    }
    len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count()
}

/// Writes `len` bytes at `end` that repeat those from `distance` earlier, which must be at least 1; `None` if
/// either passes the buffer.
pub(super) fn repeat(out: &mut [u8], mut end: usize, distance: usize, len: usize) -> Option<()> {
    let from = end.checked_sub(distance)?;
    let stop = end.checked_add(len).filter(|&stop| stop <= out.len())?;
    if distance == 1 {
        let byte = out[from];
        out[end..stop].fill(byte);
        return Some(());
    }
    // A match may overlap itself; each round doubles what can be copied at once.
    while end < stop {
        let len = (end - from).min(stop - end);
        out.copy_within(from..from + len, end);
        end += len;
    }
    Some(())
}

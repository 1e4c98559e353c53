//! LZF, h5py's own compressor.

/// Returns the decoded length, or `None` if the data is damaged or `out` too short.
pub(super) fn decode(mut encoded: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut end = 0;
    while let Some(&control) = encoded.split_off_first() {
        let (kind, low) = (usize::from(control >> 5), usize::from(control & 31));
        if kind == 0 {
            let literals = encoded.split_off(..low + 1)?;
            out.get_mut(end..end + literals.len())?.copy_from_slice(literals);
            end += literals.len();
            continue;
        }
        let len = 2 + kind + if kind == 7 { usize::from(*encoded.split_off_first()?) } else { 0 };
        let distance = (low << 8 | usize::from(*encoded.split_off_first()?)) + 1;
        let window = out.get_mut(end.checked_sub(distance)?..end + len)?;
        if distance >= len {
            window.copy_within(..len, distance);
        } else {
            // The match runs into its own output.
            (0..len).for_each(|nth| window[distance + nth] = window[nth]);
        }
        end += len;
    }
    Some(end)
}

//! The hash that records and markers keep. It must be the same in every release and on every machine.

/// A digest of some pieces of text or bytes, in their order.
pub fn digest<T: AsRef<[u8]>>(pieces: impl IntoIterator<Item = T>) -> u64 {
    pieces.into_iter().fold(0, |seed, piece| twox_hash::XxHash3_64::oneshot_with_seed(seed, piece.as_ref()))
}

//! The sizes of blocks and tables that the parts of the encoder agree on.

/// The format's limit.
pub(super) const LONGEST_BLOCK: usize = 128 << 10;
/// What is searched at a time, so that a block's matches stay in the second-level cache.
pub(super) const BLOCK: usize = LONGEST_BLOCK / 2;
pub(super) const WINDOW_LOG: u32 = 21;
/// Below this the survey and the tables cost what the search saves.
pub(super) const MIN_LEN: usize = 64 << 10;
pub(super) const TABLE_LOG: u32 = 16;
pub(super) type Table = [u32; 1 << TABLE_LOG];

/// A boxed array of zeros that never passes through the stack.
pub(super) fn zeros<T: Copy + Default, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().unwrap_or_else(|_| unreachable!("the length is N"))
}

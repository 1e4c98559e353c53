//! An array's blosc settings, and the blocks that follow from them.

use super::compressor::Compressor;
use super::header::{MIN_STREAM, Shuffle, can_split};

/// The largest block that c-blosc picks by itself.
pub(crate) const USUAL_BLOCK: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Blosc {
    pub(crate) compressor: Compressor,
    pub(crate) level: u8,
    pub(crate) shuffle: Shuffle,
    pub(crate) type_size: u8,
    /// 0 for automatic.
    pub(crate) block_size: usize,
}

impl Blosc {
    pub(crate) fn splits(&self, block_size: usize) -> bool {
        self.compressor != Compressor::Zstd && can_split(self.type_size.into(), block_size)
    }

    /// c-blosc's `compute_blocksize`.
    pub(crate) fn block_size(&self, len: usize) -> usize {
        const BASE: usize = 32 << 10;
        const MAX_BLOCK: usize = (i32::MAX as usize - 255 * 4) / 3;
        let type_size = usize::from(self.type_size);
        if len < type_size {
            return 1;
        }
        let is_slow = matches!(self.compressor, Compressor::Lz4Hc | Compressor::Zlib | Compressor::Zstd);
        let quarters =
            [1, 2, 4, 8, 16, 16, 32, 32, 32, if is_slow { 64 } else { 32 }][usize::from(self.level)];
        let mut size = match self.block_size {
            0 if len < BASE => len,
            0 => BASE / 4 * quarters * if is_slow { 2 } else { 1 },
            forced => forced.clamp(MIN_STREAM, MAX_BLOCK),
        };
        if self.level > 0 && self.splits(size) {
            size = (size.min(1 << 18) * type_size).clamp(1 << 16, USUAL_BLOCK);
        }
        size = size.min(len);
        if size > type_size { size / type_size * type_size } else { size }
    }
}

//! The 16 bytes that open a Blosc 1 frame.

use super::compressor::Compressor;
use crate::Result;
use crate::error::{corrupt, unsupported};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shuffle {
    None,
    Bytes,
    Bits,
}

pub(crate) struct Header {
    pub(crate) compressor: Compressor,
    pub(crate) shuffle: Shuffle,
    /// Whether the plain bytes follow as they are, with no blocks.
    pub(crate) is_raw: bool,
    pub(crate) is_split: bool,
    pub(crate) type_size: usize,
    pub(crate) plain_len: usize,
    pub(crate) block_size: usize,
    /// Stored bytes, with the header.
    pub(crate) frame_len: usize,
}

const VERSION: u8 = 2;
const BYTE_SHUFFLE: u8 = 0x01;
const RAW: u8 = 0x02;
const BIT_SHUFFLE: u8 = 0x04;
const RESERVED: u8 = 0x08;
const UNSPLIT: u8 = 0x10;

/// The most streams in a block.
pub(crate) const MAX_SPLITS: usize = 16;
/// The shortest chunk that is compressed, and the shortest stream that is split off.
pub(crate) const MIN_STREAM: usize = 128;

pub(crate) fn can_split(type_size: usize, block_size: usize) -> bool {
    type_size <= MAX_SPLITS && block_size / type_size >= MIN_STREAM
}

impl Header {
    pub(crate) const LEN: usize = 16;
    pub(crate) const MAX_PLAIN_LEN: usize = i32::MAX as usize - Self::LEN;

    /// `stored_len` may include padding after the frame, which c-blosc ignores too.
    pub(crate) fn parse(encoded: &[u8], stored_len: u64) -> Result<Self> {
        let bytes: &[u8; Self::LEN] = encoded
            .first_chunk()
            .ok_or_else(|| corrupt!("{} bytes are too few for a blosc header", encoded.len()))?;
        let words = bytes.as_chunks().0;
        let [version, _, flags, type_size] = words[0];
        let [plain_len, block_size, frame_len] =
            [1, 2, 3].map(|word| u32::from_le_bytes(words[word]) as usize);
        if (3..=6).contains(&version) && frame_len as u64 == stored_len {
            return Err(unsupported!("it is in the format of Blosc 2, but the blosc codec is Blosc 1"));
        }
        let (is_raw, type_size) = (flags & RAW != 0, usize::from(type_size));
        let is_sound = (1..=VERSION).contains(&version)
            && flags & RESERVED == 0
            && type_size > 0
            && plain_len <= Self::MAX_PLAIN_LEN
            && if is_raw { frame_len == Self::LEN + plain_len } else { block_size > 0 || plain_len == 0 };
        let compressor = Compressor::from_format(flags >> 5).filter(|_| is_sound);
        let compressor =
            compressor.ok_or_else(|| corrupt!("it is not blosc data, or its header is damaged"))?;
        if frame_len as u64 > stored_len {
            return Err(corrupt!(
                "it has {stored_len} bytes, but its blosc header says {frame_len}; it is cut short"
            ));
        }
        let shuffle = match (flags & BYTE_SHUFFLE != 0 && type_size > 1, flags & BIT_SHUFFLE != 0) {
            (true, _) => Shuffle::Bytes,
            (false, true) => Shuffle::Bits,
            (false, false) => Shuffle::None,
        };
        // Frames from before the flag existed split whenever they could.
        let is_split = flags & UNSPLIT == 0 && can_split(type_size, block_size);
        Ok(Self { compressor, shuffle, is_raw, is_split, type_size, plain_len, block_size, frame_len })
    }

    pub(crate) fn to_bytes(&self) -> [u8; Self::LEN] {
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let flags = self.compressor.format() << 5
            | flag(self.shuffle == Shuffle::Bytes, BYTE_SHUFFLE)
            | flag(self.shuffle == Shuffle::Bits, BIT_SHUFFLE)
            | flag(self.is_raw, RAW)
            | flag(!self.is_split, UNSPLIT);
        let mut bytes = [0; Self::LEN];
        let words = bytes.as_chunks_mut().0;
        words[0] = [VERSION, 1, flags, self.type_size as u8];
        [words[1], words[2], words[3]] =
            [self.plain_len, self.block_size, self.frame_len].map(|len| (len as u32).to_le_bytes());
        bytes
    }

    pub(crate) fn block_count(&self) -> usize {
        self.plain_len.div_ceil(self.block_size.max(1))
    }

    /// The header, and the offsets of the blocks after it.
    pub(crate) fn head_len(&self) -> u64 {
        Self::LEN as u64 + if self.is_raw { 0 } else { 4 * self.block_count() as u64 }
    }

    /// Streams in a block of `len` bytes. A short last block is never split.
    pub(crate) fn streams(&self, len: usize) -> usize {
        if self.is_split && len == self.block_size { self.type_size } else { 1 }
    }

    /// The shuffle that a block of `len` bytes really gets.
    pub(crate) fn shuffle_of(&self, len: usize) -> Shuffle {
        match self.shuffle {
            Shuffle::Bytes if self.type_size == 1 => Shuffle::None,
            Shuffle::Bits if !(len / self.type_size).is_multiple_of(8) => Shuffle::None,
            shuffle => shuffle,
        }
    }
}

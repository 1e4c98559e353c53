//! The compressors that blosc runs on each stream.

use super::blosclz;
use crate::codecs::deflate::{self, Deflate};
use crate::codecs::lz4;
use crate::codecs::zstd::library::{self as zstd, Library};
use crate::codecs::zstd::planes;
use crate::context::SLICE_SLACK;
use crate::error::corrupt;
use crate::error::left_out;
use crate::{Context, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compressor {
    BloscLz,
    Lz4,
    Snappy,
    Zlib,
    Zstd,
    Lz4Hc,
}

impl Compressor {
    /// The first five are in the order of their numbers in a header.
    pub(crate) const NAMES: [(&str, Self); 6] = [
        ("blosclz", Self::BloscLz),
        ("lz4", Self::Lz4),
        ("snappy", Self::Snappy),
        ("zlib", Self::Zlib),
        ("zstd", Self::Zstd),
        ("lz4hc", Self::Lz4Hc),
    ];

    pub(crate) fn from_format(format: u8) -> Option<Self> {
        Self::NAMES[..5].get(usize::from(format)).map(|entry| entry.1)
    }

    pub(crate) fn format(self) -> u8 {
        (if self == Self::Lz4Hc { Self::Lz4 } else { self }) as u8
    }

    pub(crate) fn check_built(self) -> Result<()> {
        match self == Self::Snappy && !cfg!(feature = "snappy") {
            true => Err(left_out("blosc with snappy", "snappy")),
            false => Ok(()),
        }
    }

    /// The most bytes that one stored byte can stand for.
    pub(crate) fn max_ratio(self) -> u64 {
        match self {
            Self::Zstd => 1 << 15,
            Self::Zlib => 1032,
            _ => lz4::MAX_RATIO,
        }
    }

    /// Compresses a stream that a shuffle left in this many `planes`; `None` if the result doesn't fit.
    pub(crate) fn compress(
        self,
        level: u8,
        plain: &[u8],
        planes: usize,
        out: &mut [u8],
        cx: &mut Context,
    ) -> Result<Option<usize>> {
        match self {
            Self::BloscLz => Ok(blosclz::compress(plain, out)),
            Self::Lz4 => Ok(lz4::compress(plain, out, 10 - i32::from(level))),
            Self::Lz4Hc => Ok(lz4::compress_hard(plain, out, level.into())),
            Self::Zlib => {
                let settings = Deflate { is_gzip: false, level: level.into() };
                Ok(cx.state::<deflate::State>().compress(settings, plain, out))
            }
            Self::Zstd => planes::compress(zstd_level(level), plain, planes, out, cx),
            #[cfg(feature = "snappy")]
            Self::Snappy => cx.with_slice(snap::raw::max_compress_len(plain.len()) as u64, |buffer, _| {
                let len = snap::raw::Encoder::new().compress(plain, buffer).ok();
                Ok(len.and_then(|len| out.get_mut(..len)).map(|out| {
                    out.copy_from_slice(&buffer[..out.len()]);
                    out.len()
                }))
            }),
            #[cfg(not(feature = "snappy"))]
            Self::Snappy => self.check_built().map(|()| None),
        }
    }

    /// Decodes a stream as long as `out`, or at least its first `needed` bytes.
    pub(crate) fn decompress(
        self,
        stored: &[u8],
        out: &mut [u8],
        needed: usize,
        cx: &mut Context,
    ) -> Result<()> {
        let is_sound = match self {
            Self::BloscLz => blosclz::decompress(stored, out).is_some(),
            Self::Lz4 | Self::Lz4Hc => lz4::decompress(stored, out, needed),
            Self::Zlib => cx.state::<deflate::State>().decompress(false, stored, out)? == Some(out.len()),
            Self::Zstd => cx.state::<Library>().decompress(stored, out)? == Some(out.len()),
            #[cfg(feature = "snappy")]
            Self::Snappy => snap::raw::Decoder::new().decompress(stored, out) == Ok(out.len()),
            #[cfg(not(feature = "snappy"))]
            Self::Snappy => return self.check_built(),
        };
        if is_sound {
            Ok(())
        } else {
            Err(corrupt!("its blosc {} data is damaged", Self::NAMES[self as usize].0))
        }
    }

    pub(crate) fn decode_memory() -> u64 {
        zstd::decompressor_bytes() + deflate::DECOMPRESSOR_BYTES
    }

    pub(crate) fn encode_memory(self, level: u8, block: u64) -> u64 {
        match self {
            Self::BloscLz => blosclz::TABLE_BYTES,
            Self::Lz4 => 0,
            Self::Lz4Hc => lz4::HARD_STATE_BYTES,
            // Its bound on the output, and its table.
            Self::Snappy => block + block / 6 + 32 + SLICE_SLACK + (32 << 10),
            Self::Zlib => deflate::COMPRESSOR_BYTES,
            Self::Zstd => planes::memory(zstd_level(level), block),
        }
    }
}

fn zstd_level(level: u8) -> i32 {
    if level < 9 { 2 * i32::from(level) - 1 } else { 22 }
}

//! `gzip` (RFC 1952) and `zlib` (RFC 1950), by libdeflate.

use std::ptr::NonNull;

use libdeflate_sys::{self as sys, libdeflate_decompressor};
use libdeflater::{CompressionLvl, Compressor};

use crate::context::{CodecState, append, out_of_memory};
use crate::error::{corrupt, limit};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

/// Above the library's state at levels 0 to 9, which is 653 KiB at most.
pub(crate) const COMPRESSOR_BYTES: u64 = 700 << 10;
/// Above the library's tables, which take 12 KiB.
pub(crate) const DECOMPRESSOR_BYTES: u64 = 16 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deflate {
    pub(crate) is_gzip: bool,
    pub(crate) level: i32,
}

pub(crate) fn create(settings: Settings<'_>, _: &mut Input) -> Result<Box<dyn Codec>> {
    // zlib's -1 is its default level.
    let level = settings.integer("level", Some(1), -1..=9)? as i32;
    Ok(Box::new(Deflate { is_gzip: settings.0.id() == "gzip", level: if level < 0 { 6 } else { level } }))
}

impl Codec for Deflate {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        // The library's bound is 5 bytes for each block of 5,000, and the wrapper.
        EncodedLen::AtMost(decoded_len.saturating_add(decoded_len / 1000 + 40))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        let start = out.len();
        let room = append(out, self.encoded_len(decoded.len() as u64).bound() as usize)?;
        let len = cx.state::<State>().compress(*self, decoded, room);
        out.truncate(start + len.ok_or_else(|| limit!("deflate passed its own bound on the size"))?);
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        cx.state::<State>().decompress(self.is_gzip, encoded, out)
    }

    fn settled_len(&self, _: &[u8], room: usize) -> usize {
        // The library writes in order, and the longest piece that it may leave out is a stored block.
        room.saturating_sub(u16::MAX.into())
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        let has_header = match *encoded {
            [0x1f, 0x8b, 8, ..] if self.is_gzip => encoded.len() >= 20,
            [method, flags, ..] if !self.is_gzip => {
                encoded.len() >= 8 && method & 15 == 8 && u16::from_be_bytes([method, flags]) % 31 == 0
            }
            _ => false,
        };
        // The length in a gzip trailer is only that of the last member.
        if has_header { Ok(None) } else { Err(corrupt!("it is not {} data", name(self.is_gzip))) }
    }

    fn decode_memory(&self, _: u64) -> u64 {
        DECOMPRESSOR_BYTES
    }

    fn encode_memory(&self, _: u64) -> u64 {
        COMPRESSOR_BYTES
    }
}

fn name(is_gzip: bool) -> &'static str {
    if is_gzip { "gzip" } else { "zlib" }
}

/// The library's contexts, made on first use.
#[derive(Default)]
pub(crate) struct State {
    /// One for each level, as a chain may use several.
    compressors: [Option<Compressor>; 10],
    /// libdeflater's doesn't tell where a stream ended, so it would drop all but the first member of a gzip file.
    decompressor: Option<NonNull<libdeflate_decompressor>>,
}

// SAFETY: a context belongs to no thread, and `&self` never reaches into it.
unsafe impl Send for State {}
// SAFETY: as above.
unsafe impl Sync for State {}

impl State {
    /// `None` if the result doesn't fit.
    pub(crate) fn compress(&mut self, settings: Deflate, plain: &[u8], out: &mut [u8]) -> Option<usize> {
        let create = || Compressor::new(CompressionLvl::new(settings.level).expect("it is from 0 to 9"));
        let compressor = self.compressors[settings.level as usize].get_or_insert_with(create);
        let compress = if settings.is_gzip { Compressor::gzip_compress } else { Compressor::zlib_compress };
        compress(compressor, plain, out).ok()
    }

    /// `None` if the result doesn't fit.
    pub(crate) fn decompress(
        &mut self,
        is_gzip: bool,
        mut rest: &[u8],
        out: &mut [u8],
    ) -> Result<Option<usize>> {
        // SAFETY: it takes no arguments.
        let create = || NonNull::new(unsafe { sys::libdeflate_alloc_decompressor() });
        self.decompressor = self.decompressor.or_else(create);
        let context = self.decompressor.ok_or_else(|| out_of_memory(DECOMPRESSOR_BYTES))?.as_ptr();
        let decompress =
            if is_gzip { sys::libdeflate_gzip_decompress_ex } else { sys::libdeflate_zlib_decompress_ex };
        let mut total = 0;
        loop {
            let (room, mut read, mut written) = (&mut out[total..], 0, 0);
            // SAFETY: the context is live and ours, and each pointer goes with its slice's length.
            let code = unsafe {
                let (from, to) = (rest.as_ptr().cast(), room.as_mut_ptr().cast());
                decompress(context, from, rest.len(), to, room.len(), &mut read, &mut written)
            };
            match code {
                sys::libdeflate_result_LIBDEFLATE_SUCCESS => total += written,
                sys::libdeflate_result_LIBDEFLATE_INSUFFICIENT_SPACE => return Ok(None),
                _ => return Err(corrupt!("its {} data is damaged or cut short", name(is_gzip))),
            }
            // Python's gzip skips zeros after a member, and its zlib ignores whatever follows the stream.
            let padding = rest[read..].iter().take_while(|&&byte| byte == 0).count();
            rest = &rest[read + padding..];
            if rest.is_empty() || !is_gzip {
                return Ok(Some(total));
            }
        }
    }
}

impl CodecState for State {
    fn held(&self) -> u64 {
        let compressors = self.compressors.iter().flatten().count() as u64;
        compressors * COMPRESSOR_BYTES + self.decompressor.map_or(0, |_| DECOMPRESSOR_BYTES)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the context is live, and not used again.
        self.decompressor.inspect(|context| unsafe { sys::libdeflate_free_decompressor(context.as_ptr()) });
    }
}

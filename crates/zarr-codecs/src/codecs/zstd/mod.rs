//! `zstd`. Every call takes a whole chunk, so the output is the window and no frame can demand more.

pub(crate) mod library;
#[cfg(target_arch = "x86_64")]
mod numeric;
pub(crate) mod planes;

use std::io::Cursor;

use crate::context::reserve;
use crate::error::limit;
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};
use library::{Library, Search};

#[derive(Debug, Clone, Copy)]
struct Zstd {
    level: i32,
    checksum: bool,
    /// The size of the input's numbers if it may go to our own encoder, or else 0.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    number_size: usize,
}

pub(crate) fn create(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    // numcodecs stores any level, and the library clamps it.
    let level = settings.integer("level", Some(0), i32::MIN.into()..=i32::MAX.into())?;
    let (level, checksum) = (level.clamp(-131_072, 22) as i32, settings.flag("checksum")?);
    let is_numeric =
        input.is_plain && "iuf".contains(input.data_type.kind()) && matches!(level, 0 | 3) && !checksum;
    let number_size = input.data_type.size().filter(|_| is_numeric).unwrap_or(0);
    Ok(Box::new(Zstd { level, checksum, number_size }))
}

impl Codec for Zstd {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        // ZSTD_COMPRESSBOUND, with its margin for small inputs at its largest.
        EncodedLen::AtMost(decoded_len.saturating_add((decoded_len >> 8) + 64))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        reserve(out, self.encoded_len(decoded.len() as u64).bound())?;
        #[cfg(target_arch = "x86_64")]
        if numeric::Encoder::considers(self.number_size, decoded.len() as u64)
            && !cx.is_libzstd_only()
            && cx.state::<numeric::Encoder>().compress(decoded, self.number_size, out)
        {
            return Ok(());
        }
        let (start, mut end) = (out.len() as u64, Cursor::new(out));
        end.set_position(start);
        let len =
            cx.state::<Library>().compress(Search::of_level(self.level), self.checksum, decoded, &mut end)?;
        len.map(drop).ok_or_else(|| limit!("zstd passed its own bound on the size"))
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        cx.state::<Library>().decompress(encoded, out)
    }

    fn settled_len(&self, _: &[u8], room: usize) -> usize {
        // `ZSTD_decompressFrame` writes block after block, and stops in the one that doesn't fit.
        room.saturating_sub(zstd_safe::BLOCKSIZE_MAX as usize)
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        let (mut rest, mut total) = (encoded, Some(0u64));
        loop {
            let len = zstd_safe::find_frame_compressed_size(rest).map_err(library::damaged)?;
            let content = zstd_safe::get_frame_content_size(rest).ok().flatten();
            total = total.zip(content).map(|(total, content)| total.saturating_add(content));
            rest = &rest[len..];
            if rest.is_empty() {
                return Ok(total);
            }
        }
    }

    fn decode_memory(&self, _: u64) -> u64 {
        library::decompressor_bytes()
    }

    fn encode_memory(&self, decoded_len: u64) -> u64 {
        let library = library::compressor_bytes(self.level, decoded_len);
        #[cfg(target_arch = "x86_64")]
        if numeric::Encoder::considers(self.number_size, decoded_len) {
            return library + numeric::Encoder::BYTES;
        }
        library
    }
}

//! LZ4 blocks, and numcodecs' `lz4`: the plain length, then one block.

use lz4::block::{CompressionMode, compress_to_buffer, decompress_to_buffer};

use crate::context::{append, extend};
use crate::error::{corrupt, limit};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

/// The library's limit on one block.
const MAX_LEN: u64 = 0x7e00_0000;
/// A length byte stands for at most this many.
pub(super) const MAX_RATIO: u64 = 255;

#[derive(Debug)]
struct Lz4 {
    acceleration: i32,
    /// Whether the plain length comes first. GDAL can leave it out.
    has_header: bool,
}

pub(crate) fn create(settings: Settings<'_>, _: &mut Input) -> Result<Box<dyn Codec>> {
    let acceleration = settings.integer("acceleration", Some(1), i32::MIN.into()..=i32::MAX.into())?;
    let has_header = settings.get("header").is_none() || settings.flag("header")?;
    Ok(Box::new(Lz4 { acceleration: acceleration.clamp(1, 65537) as i32, has_header }))
}

impl Codec for Lz4 {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::AtMost(bound(decoded_len).saturating_add(4))
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        crate::error::check_input_len("lz4", decoded_len, MAX_LEN)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        if self.has_header {
            extend(out, &(decoded.len() as u32).to_le_bytes())?;
        }
        let start = out.len();
        let len = compress(decoded, append(out, bound(decoded.len() as u64) as usize)?, self.acceleration);
        out.truncate(start + len.ok_or_else(|| limit!("lz4 passed its own bound on the size"))?);
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let (len, block) = if self.has_header { parts(encoded)? } else { (out.len(), encoded) };
        let Some(out) = out.get_mut(..len) else { return Ok(None) };
        if decompress(block, out, len) {
            Ok(Some(len))
        } else {
            Err(corrupt!("its lz4 data is damaged or cut short"))
        }
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        if self.has_header { parts(encoded).map(|(len, _)| Some(len as u64)) } else { Ok(None) }
    }
}

fn parts(encoded: &[u8]) -> Result<(usize, &[u8])> {
    let parts = encoded.split_first_chunk().map(|(len, block)| (u32::from_le_bytes(*len) as usize, block));
    parts
        .filter(|&(len, block)| len as u64 <= block.len() as u64 * MAX_RATIO)
        .ok_or_else(|| corrupt!("it is too short for the lz4 data that its header states"))
}

/// The room in which a block is sure to fit.
pub(super) fn bound(len: u64) -> u64 {
    len.saturating_add(len / 255 + 16)
}

/// `None` if the block doesn't fit.
pub(super) fn compress(plain: &[u8], out: &mut [u8], acceleration: i32) -> Option<usize> {
    compress_to_buffer(plain, Some(CompressionMode::FAST(acceleration)), false, out).ok()
}

/// What [`compress_hard`] allocates during a call.
pub(super) const HARD_STATE_BYTES: u64 = 260 << 10;

/// LZ4HC; `None` if the block doesn't fit.
pub(super) fn compress_hard(plain: &[u8], out: &mut [u8], level: i32) -> Option<usize> {
    compress_to_buffer(plain, Some(CompressionMode::HIGHCOMPRESSION(level)), false, out).ok()
}

unsafe extern "C" {
    /// The library that the crate links has it, but the crate doesn't offer it.
    fn LZ4_decompress_safe_partial(from: *const u8, to: *mut u8, len: i32, wanted: i32, room: i32) -> i32;
}

/// Whether the block is sound, and fills `out` exactly. It may stop once it has `needed` bytes, if that is
/// fewer.
pub(super) fn decompress(block: &[u8], out: &mut [u8], needed: usize) -> bool {
    let (Ok(len), Ok(room)) = (i32::try_from(block.len()), i32::try_from(out.len())) else { return false };
    if needed < out.len() {
        let wanted = needed as i32;
        // SAFETY: each pointer goes with its slice's length.
        return unsafe { LZ4_decompress_safe_partial(block.as_ptr(), out.as_mut_ptr(), len, wanted, room) }
            >= wanted;
    }
    decompress_to_buffer(block, Some(room), out).is_ok_and(|written| written == out.len())
}

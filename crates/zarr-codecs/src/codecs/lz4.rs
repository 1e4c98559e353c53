//! LZ4 blocks, and numcodecs' `lz4`: the plain length, then one block.

use std::mem::MaybeUninit;

use super::Input;
use crate::context::reserve;
use crate::error::{corrupt, limit};
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

/// The library's limit on one block.
const MAX_LEN: u64 = 0x7e00_0000;
/// A length byte stands for at most this many.
pub(super) const MAX_RATIO: u64 = 255;

#[derive(Debug)]
struct Lz4 {
    acceleration: i32,
}

pub(super) fn create(settings: Settings<'_>, _: &mut Input) -> Result<Box<dyn Codec>> {
    let acceleration = settings.integer("acceleration", Some(1), i32::MIN.into()..=i32::MAX.into())?;
    Ok(Box::new(Lz4 { acceleration: acceleration.clamp(1, 65537) as i32 }))
}

impl Codec for Lz4 {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::AtMost(decoded_len.saturating_add(decoded_len / 255 + 20))
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        super::check_input_len("lz4", decoded_len, MAX_LEN)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        reserve(out, self.encoded_len(decoded.len() as u64).bound())?;
        out.extend_from_slice(&(decoded.len() as u32).to_le_bytes());
        let len = compress(decoded, out.spare_capacity_mut(), self.acceleration);
        let len = len.ok_or_else(|| limit!("lz4 passed its own bound on the size"))?;
        // SAFETY: that many bytes of the spare room were written.
        unsafe { out.set_len(out.len() + len) };
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let (len, block) = parts(encoded)?;
        let Some(out) = out.get_mut(..len) else { return Ok(None) };
        if decompress(block, out) {
            Ok(Some(len))
        } else {
            Err(corrupt!("its lz4 data is damaged or cut short"))
        }
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        parts(encoded).map(|(len, _)| Some(len as u64))
    }
}

fn parts(encoded: &[u8]) -> Result<(usize, &[u8])> {
    let parts = encoded.split_first_chunk().map(|(len, block)| (u32::from_le_bytes(*len) as usize, block));
    parts
        .filter(|&(len, block)| len as u64 <= block.len() as u64 * MAX_RATIO)
        .ok_or_else(|| corrupt!("it is too short for the lz4 data that its header states"))
}

fn c_len(len: usize) -> i32 {
    len.try_into().unwrap_or(i32::MAX)
}

/// `None` if the block doesn't fit.
pub(super) fn compress(plain: &[u8], out: &mut [MaybeUninit<u8>], acceleration: i32) -> Option<usize> {
    let (from, to) = (plain.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: each pointer goes with at most its slice's length.
    let len =
        unsafe { lz4_sys::LZ4_compress_fast(from, to, c_len(plain.len()), c_len(out.len()), acceleration) };
    (len > 0).then_some(len as usize)
}

/// What [`compress_hard`] allocates during a call.
pub(super) const HARD_STATE_BYTES: u64 = 260 << 10;

/// LZ4HC; `None` if the block doesn't fit.
pub(super) fn compress_hard(plain: &[u8], out: &mut [MaybeUninit<u8>], level: i32) -> Option<usize> {
    let (from, to) = (plain.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: each pointer goes with at most its slice's length.
    let len = unsafe { lz4_sys::LZ4_compress_HC(from, to, c_len(plain.len()), c_len(out.len()), level) };
    (len > 0).then_some(len as usize)
}

/// Whether the block is sound, and fills `out` exactly.
pub(super) fn decompress(block: &[u8], out: &mut [u8]) -> bool {
    let (from, to) = (block.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: each pointer goes with at most its slice's length.
    let len = unsafe { lz4_sys::LZ4_decompress_safe(from, to, c_len(block.len()), c_len(out.len())) };
    usize::try_from(len) == Ok(out.len())
}

//! LZ4 blocks, and numcodecs' `lz4`: the plain length, then one block.
//!
//! With AVX2, `decode` and `encode` take the library's place. They save a sixth of a job from Blosc to Blosc.

#[cfg(target_arch = "x86_64")]
mod decode;
#[cfg(target_arch = "x86_64")]
mod encode;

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
    #[cfg(target_arch = "x86_64")]
    if super::matching::has_avx2() {
        // SAFETY: the processor was just checked.
        return unsafe { encode::compress(plain, out, acceleration as usize) };
    }
    library_compress(plain, out, acceleration)
}

fn library_compress(plain: &[u8], out: &mut [u8], acceleration: i32) -> Option<usize> {
    compress_to_buffer(plain, Some(CompressionMode::FAST(acceleration)), false, out).ok()
}

/// What [`compress_hard`] allocates during a call.
pub(super) const HARD_STATE_BYTES: u64 = 260 << 10;

/// LZ4HC; `None` if the block doesn't fit.
pub(super) fn compress_hard(plain: &[u8], out: &mut [u8], level: i32) -> Option<usize> {
    compress_to_buffer(plain, Some(CompressionMode::HIGHCOMPRESSION(level)), false, out).ok()
}

/// Whether the block is sound, and fills `out` exactly. It may stop once it has `needed` bytes, if that is
/// fewer.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn decompress(block: &[u8], out: &mut [u8], needed: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    if super::matching::has_avx2() {
        // SAFETY: the processor was just checked.
        return unsafe { decode::decompress(block, out, needed) }.is_some();
    }
    library_decompress(block, out)
}

fn library_decompress(block: &[u8], out: &mut [u8]) -> bool {
    let Ok(room) = i32::try_from(out.len()) else { return false };
    i32::try_from(block.len()).is_ok()
        && decompress_to_buffer(block, Some(room), out).is_ok_and(|written| written == out.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Literals and matches of every length and distance that the coders treat apart.
    fn sample(len: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
        let (mut bytes, alphabet) = (vec![0], rng.choice([1, 3, 255]).unwrap());
        let [literals, reach, longest] =
            [[2, 20, 300], [3, 40, 70_000], [10, 50, 700]].map(|of| rng.choice(of).unwrap());
        while bytes.len() < len {
            (0..rng.usize(..literals)).for_each(|_| bytes.push(rng.u8(..=alphabet)));
            let distance = rng.usize(1..=bytes.len().min(reach));
            (0..rng.usize(..longest)).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
        }
        bytes.truncate(len);
        bytes
    }

    type Compress = fn(&[u8], &mut [u8], i32) -> Option<usize>;

    fn run(compress: Compress, plain: &[u8], room: usize, acceleration: i32) -> Option<Vec<u8>> {
        let mut out = vec![0; room];
        let len = compress(plain, &mut out, acceleration)?;
        Some(out[..len].to_vec())
    }

    #[test]
    fn blocks_are_those_of_the_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in (0..700).chain(65_540..65_552).chain([200_000; 6]) {
            let (plain, acceleration) = (sample(len, &mut rng), rng.i32(1..10));
            let block = run(library_compress, &plain, 2 * len + 20, acceleration).unwrap();
            assert!(run(compress, &plain, 2 * len + 20, acceleration).unwrap() == block, "{len}");
            assert_eq!(run(compress, &plain, block.len() - 1, acceleration), None);
            let mut back = vec![0; len];
            assert!(decompress(&block, &mut back, len) && back == plain, "{len}");
        }
    }

    #[test]
    fn a_damaged_block_that_both_decoders_take_gives_the_same_bytes() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..3000 {
            let plain = sample(rng.usize(1..600), &mut rng);
            let mut block = run(compress, &plain, 1000, 1).unwrap();
            let at = rng.usize(..block.len());
            block[at] = rng.u8(..);
            let (mut ours, mut theirs) = (plain.clone(), plain);
            if decompress(&block, &mut ours, usize::MAX) && library_decompress(&block, &mut theirs) {
                assert_eq!(ours, theirs);
                taken += 1;
            }
        }
        assert!((100..2900).contains(&taken), "{taken}");
    }
}

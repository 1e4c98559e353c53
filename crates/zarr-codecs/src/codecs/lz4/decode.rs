//! Decoding an LZ4 block with few branches.
//!
//! Shuffled numbers give short sequences whose lengths and distances can't be predicted. So a first length
//! byte is added without a branch, and a match is copied the same way whether it overlaps itself or not.

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_shuffle_epi8, _mm_storeu_si128};
use std::hint::{cold_path, select_unpredictable};

use crate::codecs::matching::repeat;

/// Bytes that are copied at once, whether that many are wanted or not.
const WIDE: usize = 32;

/// For each distance up to 16, where each of 32 bytes comes from among the 16 at that distance.
static PATTERNS: [[u8; WIDE]; 17] = {
    let (mut patterns, mut at) = ([[0; WIDE]; 17], WIDE);
    while at < 17 * WIDE {
        patterns[at / WIDE][at % WIDE] = (at % WIDE % (at / WIDE)) as u8;
        at += 1;
    }
    patterns
};

/// `None` if the block is damaged, or doesn't fill `out` exactly. Stops early if fewer are `needed`.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
pub(super) fn decompress(block: &[u8], out: &mut [u8], needed: usize) -> Option<()> {
    let enough = if needed < out.len() { needed } else { usize::MAX };
    // `at` never passes the block, nor `end` the output.
    let (mut at, mut end) = (0, 0);
    while end < enough {
        let token = usize::from(*block.get(at)?);
        let mut count = usize::MAX;
        if at + 2 + WIDE <= block.len() && end + WIDE <= out.len() {
            // SAFETY: both ranges were just checked.
            unsafe {
                let from;
                (count, from) = length(token >> 4, *block.get_unchecked(at + 1), at + 1);
                out.as_mut_ptr().add(end).copy_from_nonoverlapping(block.as_ptr().add(from), WIDE);
                at = if count <= WIDE { from } else { at };
            }
        }
        if count > WIDE {
            cold_path();
            (count, at) = long_length(token >> 4, block, at + 1)?;
            out[end..].get_mut(..count)?.copy_from_slice(block[at..].get(..count)?);
        }
        (at, end) = (at + count, end + count);

        // A match is followed by at least a token.
        if at + 3 > block.len() {
            return (at == block.len() && end == out.len()).then_some(());
        }
        // SAFETY: just checked.
        let [low, high, more] = unsafe { block.as_ptr().add(at).cast::<[u8; 3]>().read() };
        let distance = usize::from(u16::from_le_bytes([low, high]));
        if distance.wrapping_sub(1) >= end {
            return None;
        }
        let (mut excess, mut next) = length(token & 15, more, at + 2);
        if excess + 4 <= WIDE && end + WIDE <= out.len() {
            // SAFETY: the match starts in `out`, and there is room.
            unsafe { repeat_wide(out.as_mut_ptr().add(end), distance) };
        } else {
            cold_path();
            (excess, next) = long_length(token & 15, block, at + 2)?;
            repeat_long(out, end, distance, excess.checked_add(4)?)?;
        }
        (at, end) = (next, end + excess + 4);
    }
    Some(())
}

/// A length of under 270, and the position after it. `more` is the byte at `at`.
#[inline(always)]
fn length(nibble: usize, more: u8, at: usize) -> (usize, usize) {
    (nibble + select_unpredictable(nibble == 15, usize::from(more), 0), at + usize::from(nibble == 15))
}

/// A length of any size, and the position after it.
#[inline(always)]
fn long_length(mut len: usize, block: &[u8], mut at: usize) -> Option<(usize, usize)> {
    let mut has_more = len == 15;
    while has_more {
        let more = *block.get(at)?;
        (len, at, has_more) = (len + usize::from(more), at + 1, more == 255);
    }
    Some((len, at))
}

/// Writes [`WIDE`] bytes that repeat those from `distance` before `to`.
///
/// # Safety
/// `distance` must be at least 1, and the buffer must reach from there to `WIDE` after `to`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn repeat_wide(to: *mut u8, distance: usize) {
    // SAFETY: a pattern has two vectors, and by the caller's word so has the buffer from either point.
    unsafe {
        let pattern = PATTERNS[distance.min(16)].as_ptr().cast::<__m128i>();
        let (from, to) = (to.sub(distance).cast::<__m128i>(), to.cast::<__m128i>());
        _mm_storeu_si128(to, _mm_shuffle_epi8(_mm_loadu_si128(from), _mm_loadu_si128(pattern)));
        let from = from.add(usize::from(distance >= 16));
        _mm_storeu_si128(to.add(1), _mm_shuffle_epi8(_mm_loadu_si128(from), _mm_loadu_si128(pattern.add(1))));
    }
}

/// `distance` must be from 1 to `end`.
#[inline]
#[target_feature(enable = "avx2")]
fn repeat_long(out: &mut [u8], end: usize, distance: usize, len: usize) -> Option<()> {
    if len > 8 * WIDE || end + len + WIDE > out.len() {
        return repeat(out, end, distance, len);
    }
    for at in (end..end + len).step_by(WIDE) {
        // SAFETY: the match starts in `out`, and the room was just checked.
        unsafe { repeat_wide(out.as_mut_ptr().add(at), distance) };
    }
    Some(())
}

//! Encoding an LZ4 block with few branches. It makes the same choices as `LZ4_compress_fast` of lz4 1.10, so
//! the bytes are the same, but measures each match and writes its lengths without looping over bytes.

use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8};
use std::hint::cold_path;

use crate::codecs::matching::common_prefix;

/// Bytes that are compared or copied at once.
const WIDE: usize = 32;
/// The format keeps matches from starting in the last 11 bytes, and from covering the last 5.
const NO_START: usize = 11;
const NO_MATCH: usize = 5;

/// The last position of each hash. Every entry is a position that was looked up before, or 0.
trait Table {
    /// Notes `at`, whose bytes are `key`, and returns the position that it replaces.
    fn swap(&mut self, key: u64, at: usize) -> usize;
}

impl Table for [u16; 8192] {
    #[inline(always)]
    fn swap(&mut self, key: u64, at: usize) -> usize {
        std::mem::replace(&mut self[((key as u32).wrapping_mul(2_654_435_761) >> 19) as usize], at as u16)
            .into()
    }
}

impl Table for [u32; 4096] {
    #[inline(always)]
    fn swap(&mut self, key: u64, at: usize) -> usize {
        std::mem::replace(&mut self[(key.wrapping_mul(889_523_592_379 << 24) >> 52) as usize], at as u32)
            as usize
    }
}

/// `None` if the block doesn't fit. `plain` must be under 2 GiB.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
pub(super) fn compress(plain: &[u8], out: &mut [u8], acceleration: usize) -> Option<usize> {
    let (done, end) = match plain.len().saturating_sub(NO_START) {
        0..2 => (0, 0),
        2..0x1_0000 => write_matches(plain, out, acceleration, &mut [0u16; 8192])?,
        _ => write_matches(plain, out, acceleration, &mut [0u32; 4096])?,
    };
    write_literals(&plain[done..], 0, out, end)
}

/// Returns how much of `plain` they cover, and of `out`.
#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
fn write_matches(
    plain: &[u8],
    out: &mut [u8],
    acceleration: usize,
    table: &mut impl Table,
) -> Option<(usize, usize)> {
    let (base, starts_end) = (plain.as_ptr(), plain.len() - NO_START);
    // SAFETY: it is only given positions up to `starts_end`, which have 11 bytes after them.
    let word = |at: usize| unsafe { base.add(at).cast::<u64>().read_unaligned() };
    let is_match =
        |earlier: usize, at: usize| (word(earlier) as u32 == word(at) as u32) & (at - earlier <= 0xffff);
    // Bytes before `done` are written, up to `end` in `out`.
    let (mut done, mut end) = (0, 0);
    loop {
        // Steps grow as misses mount up.
        let (mut at, mut step, mut misses) = (done + 1, 1, acceleration << 6);
        let mut earlier = loop {
            if at + step > starts_end {
                return Some((done, end));
            }
            let earlier = table.swap(word(at), at);
            if is_match(earlier, at) {
                break earlier;
            }
            (at, step, misses) = (at + step, misses >> 6, misses + 1);
        };
        let gap = at - done;
        let mut behind =
            if earlier >= 8 { (word(earlier - 8) ^ word(at - 8)).leading_zeros() as usize / 8 } else { 8 };
        behind = behind.min(gap);
        if behind == 8 || earlier < 8 {
            cold_path();
            let pairs = plain[..earlier].iter().rev().zip(plain[done..at].iter().rev());
            behind = pairs.take_while(|(a, b)| a == b).count();
        }
        loop {
            let ahead = match_len(plain, earlier, at);
            end = write_sequence(plain, done..at - behind, at - earlier, behind + ahead - 4, out, end)?;
            at += ahead;
            (done, behind) = (at, 0);
            if at >= starts_end {
                return Some((done, end));
            }
            table.swap(word(at - 2), at - 2);
            earlier = table.swap(word(at), at);
            if !is_match(earlier, at) {
                break;
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
fn match_len(plain: &[u8], earlier: usize, at: usize) -> usize {
    let (mut len, limit) = (0, plain.len() - NO_MATCH);
    while at + len + WIDE <= limit {
        // SAFETY: just checked, and `earlier` is before `at`.
        let same = unsafe {
            let load = |at: usize| _mm256_loadu_si256(plain.as_ptr().add(at + len).cast());
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(load(earlier), load(at)))
        };
        if same != -1 {
            return len + same.trailing_ones() as usize;
        }
        len += WIDE;
    }
    len + common_prefix(&plain[earlier + len..], &plain[at + len..limit])
}

/// Writes literals and a match of `excess + 4` bytes at `end`, and returns the new end.
#[inline(always)]
fn write_sequence(
    plain: &[u8],
    literals: std::ops::Range<usize>,
    distance: usize,
    excess: usize,
    out: &mut [u8],
    end: usize,
) -> Option<usize> {
    let (count, distance) = (literals.end - literals.start, (distance as u16).to_le_bytes());
    if count > WIDE || excess >= 15 + 255 || literals.start + WIDE > plain.len() || end + WIDE + 5 > out.len()
    {
        cold_path();
        let end = write_literals(&plain[literals], excess, out, end)?;
        out.get_mut(end..end + 2)?.copy_from_slice(&distance);
        return write_length(excess, out, end + 2);
    }
    // Each length byte is written, and then kept or not.
    let start = end + 1 + usize::from(count >= 15);
    // SAFETY: the token, `WIDE` literals, the distance and two length bytes were just checked to fit.
    unsafe {
        let out = out.as_mut_ptr();
        out.add(end).write(token(count, excess));
        out.add(end + 1).write(count.wrapping_sub(15) as u8);
        out.add(start).copy_from_nonoverlapping(plain.as_ptr().add(literals.start), WIDE);
        out.add(start + count).cast::<[u8; 2]>().write(distance);
        out.add(start + count + 2).write(excess.wrapping_sub(15) as u8);
    }
    Some(start + count + 2 + usize::from(excess >= 15))
}

#[inline(always)]
fn token(count: usize, excess: usize) -> u8 {
    (count.min(15) << 4 | excess.min(15)) as u8
}

/// Writes a token and its literals at `end`, and returns the new end.
fn write_literals(literals: &[u8], excess: usize, out: &mut [u8], end: usize) -> Option<usize> {
    *out.get_mut(end)? = token(literals.len(), excess);
    let start = write_length(literals.len(), out, end + 1)?;
    out.get_mut(start..start + literals.len())?.copy_from_slice(literals);
    Some(start + literals.len())
}

/// Writes what a token can't hold of a length.
fn write_length(len: usize, out: &mut [u8], end: usize) -> Option<usize> {
    let Some(more) = len.checked_sub(15) else { return Some(end) };
    let (last, full) = out.get_mut(end..=end + more / 255)?.split_last_mut()?;
    full.fill(255);
    *last = (more % 255) as u8;
    Some(end + full.len() + 1)
}

//! Vectors of 16 bytes, which every processor of x86-64 (SSE2) and of aarch64 (NEON) has.

use bytemuck::cast;

pub(crate) type Vector = [u8; 16];

/// One round of a transpose: lays the items of the first half of the vectors and of the second half in turn.
/// An item has `size` bytes: 1, 2, 4 or 8.
#[inline(always)]
pub(crate) fn riffle<const N: usize>(vectors: [Vector; N], size: usize) -> [Vector; N] {
    let mut riffled = vectors;
    for i in 0..N / 2 {
        [riffled[2 * i], riffled[2 * i + 1]] = interleave(vectors[i], vectors[i + N / 2], size);
    }
    riffled
}

/// Naming four instructions here spares the usual build the seconds that `wide` takes to compile.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn interleave(a: Vector, b: Vector, size: usize) -> [Vector; 2] {
    use std::arch::x86_64::*;
    let (a, b) = (cast(a), cast(b));
    // SAFETY: every x86-64 processor has SSE2.
    cast(unsafe {
        match size {
            1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
        }
    })
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn interleave(a: Vector, b: Vector, size: usize) -> [Vector; 2] {
    macro_rules! items {
        ($type:ty) => {{
            let (a, b): ($type, $type) = (cast(a), cast(b));
            cast([a.interleave_low(b), a.interleave_high(b)])
        }};
    }
    match size {
        1 => items!(wide::u8x16),
        2 => items!(wide::u16x8),
        4 => items!(wide::u32x4),
        _ => items!(wide::u64x2),
    }
}

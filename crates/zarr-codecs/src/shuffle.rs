//! Byte and bit shuffles: byte (or bit) 0 of every element, then byte 1, and so on.

use crate::vector::{Vector, riffle};

/// Writes byte `j` of each `size`-byte element of `src` to the plane at `dst[j * stride..]`.
pub(crate) fn shuffle(size: usize, src: &[u8], dst: &mut [u8], stride: usize) {
    match size {
        1 => dst[..src.len()].copy_from_slice(src),
        2 => split::<2>(src, dst, stride),
        4 => split::<4>(src, dst, stride),
        8 => split::<8>(src, dst, stride),
        16 => split::<16>(src, dst, stride),
        _ => {
            for (tile, elements) in src.chunks(TILE * size).enumerate() {
                for byte in 0..size {
                    let plane = &mut dst[byte * stride + tile * TILE..][..elements.len() / size];
                    plane.iter_mut().zip(elements.chunks_exact(size)).for_each(|(to, from)| *to = from[byte]);
                }
            }
        }
    }
}

/// Fills `dst` with `size`-byte elements whose byte `j` comes from `plane(j)`. The planes may lie anywhere,
/// so one that was stored raw needs no copy.
pub(crate) fn unshuffle<'a>(size: usize, plane: &dyn Fn(usize) -> &'a [u8], dst: &mut [u8]) {
    match size {
        1 => dst.copy_from_slice(&plane(0)[..dst.len()]),
        2 => join::<2>(std::array::from_fn(plane), dst),
        4 => join::<4>(std::array::from_fn(plane), dst),
        8 => join::<8>(std::array::from_fn(plane), dst),
        16 => join::<16>(std::array::from_fn(plane), dst),
        _ => {
            for (tile, elements) in dst.chunks_mut(TILE * size).enumerate() {
                for byte in 0..size {
                    let plane = &plane(byte)[tile * TILE..][..elements.len() / size];
                    elements.chunks_exact_mut(size).zip(plane).for_each(|(to, from)| to[byte] = *from);
                }
            }
        }
    }
}

/// Elements of an odd size that are passed over once for each byte, while they are in the cache.
const TILE: usize = 512;
/// Bytes that are bit-shuffled at once. It holds 32 elements of the widest size, 255.
const BIT_TILE: usize = 8192;

/// Writes a row for each bit of an element, with element `i` at bit `i % 8` of byte `i / 8`. `src` must hold
/// a multiple of 8 elements of at most 255 bytes.
pub(crate) fn bitshuffle(size: usize, src: &[u8], dst: &mut [u8]) {
    let (row, step, mut planes) = (src.len() / size / 8, BIT_TILE / size / 32 * 32, [0; BIT_TILE]);
    for (tile, elements) in src.chunks(step * size).enumerate() {
        let (planes, count) = (&mut planes[..elements.len()], elements.len() / size);
        shuffle(size, elements, planes, count);
        transpose_bits(planes);
        for (byte, plane) in planes.chunks_exact(count).enumerate() {
            split::<8>(plane, &mut dst[byte * 8 * row + tile * step / 8..], row);
        }
    }
}

/// Undoes [`bitshuffle`]. `rows(j)` gives the 8 rows of byte `j`, which start `row` bytes apart.
pub(crate) fn bitunshuffle<'a>(size: usize, rows: &dyn Fn(usize) -> &'a [u8], row: usize, dst: &mut [u8]) {
    let (step, mut planes) = (BIT_TILE / size / 32 * 32, [0; BIT_TILE]);
    for (tile, elements) in dst.chunks_mut(step * size).enumerate() {
        let (planes, count) = (&mut planes[..elements.len()], elements.len() / size);
        for (byte, plane) in planes.chunks_exact_mut(count).enumerate() {
            let rows = &rows(byte)[tile * step / 8..];
            join::<8>(std::array::from_fn(|bit| &rows[bit * row..]), plane);
        }
        transpose_bits(planes);
        unshuffle(size, &|byte| &planes[byte * count..], elements);
    }
}

fn split<const N: usize>(src: &[u8], dst: &mut [u8], stride: usize) {
    let elements = src.as_chunks::<N>().0;
    assert!(stride >= elements.len() && dst.len() >= (N - 1) * stride + elements.len());
    #[cfg(target_arch = "x86_64")]
    if elements.len() >= 32 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, and the lengths were just checked.
        return unsafe { avx2::split(elements, dst.as_mut_ptr(), stride) };
    }
    portable_split(elements, dst, stride);
}

/// Steps of 16 elements, which fill `N` vectors.
fn portable_split<const N: usize>(elements: &[[u8; N]], dst: &mut [u8], stride: usize) {
    let (steps, rest) = elements.as_chunks::<16>();
    for (step, elements) in steps.iter().enumerate() {
        let mut vectors: [Vector; N] = std::array::from_fn(|i| elements.as_flattened().as_chunks().0[i]);
        // Each round moves one of the four bits of an element's number.
        for _ in 0..4 {
            vectors = riffle(vectors, 1);
        }
        for (byte, vector) in vectors.iter().enumerate() {
            dst[byte * stride + 16 * step..][..16].copy_from_slice(vector);
        }
    }
    for (at, element) in (16 * steps.len()..).zip(rest) {
        (0..N).for_each(|byte| dst[byte * stride + at] = element[byte]);
    }
}

fn join<const N: usize>(planes: [&[u8]; N], dst: &mut [u8]) {
    let elements = dst.as_chunks_mut::<N>().0;
    let planes = planes.map(|plane| &plane[..elements.len()]);
    #[cfg(target_arch = "x86_64")]
    if elements.len() >= 32 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, and each plane was just cut to the number of elements.
        return unsafe { avx2::join(planes, elements) };
    }
    portable_join(planes, elements);
}

#[inline]
fn portable_join<const N: usize>(planes: [&[u8]; N], elements: &mut [[u8; N]]) {
    let (steps, rest) = elements.as_chunks_mut::<16>();
    let whole = planes.map(|plane| &plane.as_chunks().0[..steps.len()]);
    for (step, elements) in steps.iter_mut().enumerate() {
        let mut vectors: [Vector; N] = std::array::from_fn(|byte| whole[byte][step]);
        for _ in 0..N.ilog2() {
            vectors = riffle(vectors, 1);
        }
        elements.as_flattened_mut().copy_from_slice(vectors.as_flattened());
    }
    for (at, element) in (16 * steps.len()..).zip(rest) {
        *element = std::array::from_fn(|byte| planes[byte][at]);
    }
}

/// Transposes each 8 bytes as a square of bits.
fn transpose_bits(bytes: &mut [u8]) {
    #[inline(always)]
    fn portable(bytes: &mut [u8]) {
        for square in bytes.as_chunks_mut().0 {
            let mut bits = u64::from_le_bytes(*square);
            for (shift, mask) in [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)]
            {
                let moved = (bits ^ bits >> shift) & mask;
                bits ^= moved ^ moved << shift;
            }
            *square = bits.to_le_bytes();
        }
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide(bytes: &mut [u8]) {
            portable(bytes);
        }
        // SAFETY: the processor has AVX2.
        return unsafe { wide(bytes) };
    }
    portable(bytes);
}

/// Steps of 32 elements, 16 in each half of a vector, so that no byte crosses between halves. The last step
/// overlaps the one before.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    /// # Safety
    /// There must be at least 32 elements, and room for them in each of `N` planes at `dst`.
    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn split<const N: usize>(elements: &[[u8; N]], dst: *mut u8, stride: usize) {
        let by_plane: [u8; 32] = std::array::from_fn(|at| (at % (16 / N) * N + at % 16 / (16 / N)) as u8);
        let mut vectors = [_mm256_setzero_si256(); N];
        for step in 0..elements.len().div_ceil(32) {
            let at = (step * 32).min(elements.len() - 32);
            // SAFETY: elements `at..at + 32` exist, here and in each plane.
            unsafe {
                let src = elements.as_ptr().add(at).cast::<__m128i>();
                for (i, vector) in vectors.iter_mut().enumerate() {
                    let halves = _mm256_loadu2_m128i(src.add(N + i), src.add(i));
                    *vector = _mm256_shuffle_epi8(halves, _mm256_loadu_si256(by_plane.as_ptr().cast()));
                }
                for (i, plane) in interleave(vectors, 16 / N).into_iter().enumerate() {
                    _mm256_storeu_si256(dst.add(i * stride + at).cast(), plane);
                }
            }
        }
    }

    /// # Safety
    /// There must be at least 32 elements, and as many bytes in each plane.
    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn join<const N: usize>(planes: [&[u8]; N], elements: &mut [[u8; N]]) {
        let mut vectors = [_mm256_setzero_si256(); N];
        for step in 0..elements.len().div_ceil(32) {
            let at = (step * 32).min(elements.len() - 32);
            // SAFETY: elements `at..at + 32` exist, here and in each plane.
            unsafe {
                for (vector, plane) in vectors.iter_mut().zip(planes) {
                    *vector = _mm256_loadu_si256(plane.as_ptr().add(at).cast());
                }
                let (dst, joined) = (elements.as_mut_ptr().add(at).cast::<__m256i>(), interleave(vectors, 1));
                for i in 0..N / 2 {
                    _mm256_storeu_si256(
                        dst.add(i),
                        _mm256_permute2x128_si256::<0x20>(joined[2 * i], joined[2 * i + 1]),
                    );
                }
                for i in 0..N / 2 {
                    let high = _mm256_permute2x128_si256::<0x31>(joined[2 * i], joined[2 * i + 1]);
                    _mm256_storeu_si256(dst.add(N / 2 + i), high);
                }
            }
        }
    }

    /// Takes `width` bytes from each vector in turn.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn interleave<const N: usize>(mut vectors: [__m256i; N], width: usize) -> [__m256i; N] {
        for _ in 0..N.ilog2() {
            let before = vectors;
            for i in 0..N / 2 {
                let (a, b) = (before[i], before[i + N / 2]);
                (vectors[2 * i], vectors[2 * i + 1]) = match width {
                    1 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                    2 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                    4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                    _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
                };
            }
        }
        vectors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(len: usize) -> Vec<u8> {
        let mut rng = fastrand::Rng::with_seed(len as u64);
        (0..len).map(|_| rng.u8(..)).collect()
    }

    #[test]
    fn byte_shuffles_match_the_definition() {
        for (size, count) in (1..=17).flat_map(|size| [0, 1, 31, 32, 33, 64, 700].map(|count| (size, count)))
        {
            let src = random(size * count);
            let expected: Vec<u8> = (0..src.len()).map(|at| src[at % count * size + at / count]).collect();
            let (mut planes, mut back) = (vec![0; src.len()], vec![0; src.len()]);
            shuffle(size, &src, &mut planes, count);
            unshuffle(size, &|byte| &expected[byte * count..], &mut back);
            assert_eq!((planes, back), (expected, src), "{count} of {size}");
        }
    }

    #[test]
    fn the_portable_kernels_match_the_definition() {
        fn check<const N: usize>(count: usize) {
            let src = random(N * count);
            let expected: Vec<u8> = (0..src.len()).map(|at| src[at % count * N + at / count]).collect();
            let (mut planes, mut back) = (vec![0; src.len()], vec![[0; N]; count]);
            portable_split::<N>(src.as_chunks().0, &mut planes, count);
            portable_join::<N>(std::array::from_fn(|byte| &expected[byte * count..]), &mut back);
            assert_eq!((planes, back.concat()), (expected, src), "{count} of {N}");
        }
        for count in [0, 15, 16, 17, 100] {
            [check::<2>, check::<4>, check::<8>, check::<16>].iter().for_each(|check| check(count));
        }
    }

    #[test]
    fn bit_shuffles_match_the_definition() {
        for (size, count) in [(1, 8), (1, 8200), (2, 264), (3, 2800), (4, 2056), (8, 1032), (255, 40)] {
            let (src, mut expected) = (random(size * count), vec![0; size * count]);
            for (element, bit) in (0..count).flat_map(|element| (0..size * 8).map(move |bit| (element, bit)))
            {
                let value = src[element * size + bit / 8] >> (bit % 8) & 1;
                expected[(bit * count + element) / 8] |= value << (element % 8);
            }
            let (mut rows, mut back) = (vec![0; src.len()], vec![0; src.len()]);
            bitshuffle(size, &src, &mut rows);
            bitunshuffle(size, &|byte| &expected[byte * count..], count / 8, &mut back);
            assert_eq!((rows, back), (expected, src), "{count} of {size}");
        }
    }
}

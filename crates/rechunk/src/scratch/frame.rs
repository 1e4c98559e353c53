//! Packing a frame of numbers into as few bits as their spread needs.
//!
//! Neighbouring measurements share their high bits, and rounded ones their low bits too. Dropping these runs
//! at about the speed of a copy, several times that of LZ4, so it pays even where scratch stays in memory.
//!
//! A packed frame is the least word, the number of low bits that all words share, and then the rest of each
//! word. Words go down the columns of a table that has a row for each bit, so whole rows are shifted at once.
//!
//! Labels and fields that are mostly zero have a wide spread, but long runs. Such a frame is kept as its *changes*: a
//! bit for each word that differs from the one before, and then those words. The first word counts as a change.

/// Bytes of a frame before it is packed.
pub(super) const FRAME: usize = 4096;
const HEADER: usize = 9;
/// A smaller gain isn't worth unpacking.
const LONGEST: usize = FRAME - FRAME / 8 + HEADER;

pub(super) type Frame = [u8; FRAME];

/// Calls a function for the widest words that divide an element.
macro_rules! by_word {
    ($item:expr, $function:ident($($argument:expr),*)) => {
        vectorised(
            #[inline(always)]
            || match $item.trailing_zeros() {
                0 => words8::$function($($argument),*),
                1 => words16::$function($($argument),*),
                2 => words32::$function($($argument),*),
                _ => words64::$function($($argument),*),
            },
        )
    };
}

/// Packs a frame of elements of this size into `out`, and gives its length; `None` if that gains little.
pub(super) fn pack(item: u64, frame: &Frame, out: &mut Frame) -> Option<usize> {
    by_word!(item, pack(frame, out))
}

/// The reverse of [`pack`]; `None` if `packed` can't have come from it.
pub(super) fn unpack(item: u64, packed: &[u8], out: &mut Frame) -> Option<()> {
    by_word!(item, unpack(packed, out))
}

/// Writes the changes of a frame to `out`, and gives their length; `None` if that would be over `most`.
pub(super) fn pack_changes(item: u64, frame: &Frame, most: usize, out: &mut Frame) -> Option<usize> {
    by_word!(item, pack_changes(frame, most, out))
}

/// The reverse of [`pack_changes`], whose result is the first `len` bytes of `packed`; `None` if it can't be.
pub(super) fn unpack_changes(item: u64, packed: &Frame, len: usize, out: &mut Frame) -> Option<()> {
    by_word!(item, unpack_changes(packed, len, out))
}

/// Takes from each word of a frame the word at the same place in `earlier`.
pub(super) fn subtract(item: u64, frame: &Frame, earlier: &[u8], out: &mut Frame) {
    by_word!(item, subtract(frame, earlier, out));
}

/// The reverse of [`subtract`], for the frame that ends `bytes`, whose earlier words lie `row` bytes before it.
pub(super) fn accumulate(item: u64, bytes: &mut [u8], row: usize) {
    by_word!(item, accumulate(bytes, row));
}

#[inline(always)]
fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

macro_rules! words {
    ($module:ident, $word:ty, $signed:ty) => {
        mod $module {
            use super::{FRAME, Frame, HEADER, LONGEST};

            const SIZE: usize = size_of::<$word>();
            const BITS: usize = 8 * SIZE;
            const ROW: usize = FRAME / BITS;
            const WORDS: usize = FRAME / SIZE;
            /// Words whose bits of change are read at once, so that a long run is passed quickly.
            const GROUP: usize = u32::BITS as usize;

            #[inline(always)]
            fn words(bytes: &[u8]) -> impl Iterator<Item = $word> {
                bytes.as_chunks().0.iter().map(|&word| <$word>::from_le_bytes(word))
            }

            // Whole rows are loaded before any is stored, or the optimiser fears an overlap and goes word by word.
            #[inline(always)]
            fn load(row: &[u8; ROW]) -> [$word; ROW / SIZE] {
                std::array::from_fn(|nth| <$word>::from_le_bytes(row.as_chunks().0[nth]))
            }

            #[inline(always)]
            fn store(row: &mut [u8; ROW], word: impl Fn(usize) -> $word) {
                for nth in 0..ROW / SIZE {
                    row.as_chunks_mut().0[nth] = word(nth).to_le_bytes();
                }
            }

            #[inline(always)]
            pub(super) fn subtract(frame: &Frame, earlier: &[u8], out: &mut Frame) {
                for ((out, word), earlier) in
                    out.as_chunks_mut().0.iter_mut().zip(words(frame)).zip(words(earlier))
                {
                    *out = word.wrapping_sub(earlier).to_le_bytes();
                }
            }

            #[inline(always)]
            pub(super) fn accumulate(bytes: &mut [u8], row: usize) {
                let (mut earlier, rest) = bytes.split_at_mut(row);
                for later in rest.chunks_mut(row) {
                    for (word, earlier) in later.as_chunks_mut().0.iter_mut().zip(words(earlier)) {
                        *word = <$word>::from_le_bytes(*word).wrapping_add(earlier).to_le_bytes();
                    }
                    earlier = later;
                }
            }

            #[inline(always)]
            pub(super) fn pack(frame: &Frame, out: &mut Frame) -> Option<usize> {
                // Steps from the first word are signed, so a spread across zero is as small as any other.
                let (first, mut low, mut high, mut moved) = (words(frame).next()?, 0, 0, 0);
                for step in words(frame).map(|word| word.wrapping_sub(first) as $signed) {
                    (low, high, moved) = (step.min(low), step.max(high), step | moved);
                }
                let (base, shift) =
                    (first.wrapping_add(low as $word), moved.trailing_zeros() as usize % BITS);
                let width = BITS - (high.wrapping_sub(low) as $word >> shift).leading_zeros() as usize;
                let (header, table) = out[..LONGEST].get_mut(..HEADER + width * ROW)?.split_at_mut(HEADER);
                header[..8].copy_from_slice(&u64::from(base).to_le_bytes());
                header[8] = shift as u8;
                table.fill(0);
                let table = table.as_chunks_mut::<ROW>().0;
                for (nth, row) in frame.as_chunks::<ROW>().0.iter().enumerate().filter(|_| width > 0) {
                    let (at, bit) = (nth * width / BITS, nth * width % BITS);
                    let (words, old) = (load(row), load(&table[at]));
                    let value = |nth: usize| words[nth].wrapping_sub(base) >> shift;
                    store(&mut table[at], |nth| old[nth] | value(nth) << bit);
                    if bit + width > BITS {
                        store(&mut table[at + 1], |nth| value(nth) >> (BITS - bit));
                    }
                }
                Some(HEADER + width * ROW)
            }

            #[inline(always)]
            pub(super) fn pack_changes(frame: &Frame, most: usize, out: &mut Frame) -> Option<usize> {
                let mut differs = [1_u8; WORDS];
                for (differs, (word, before)) in
                    differs[1..].iter_mut().zip(words(&frame[SIZE..]).zip(words(frame)))
                {
                    *differs = u8::from(word != before);
                }
                let count = differs.iter().fold(0_u16, |count, &differs| count + u16::from(differs));
                let len =
                    Some(WORDS / 8 + usize::from(count) * SIZE).filter(|&len| len <= most && len < FRAME)?;
                let (out, mut next) = (out.as_chunks_mut::<SIZE>().0, WORDS / 8 / SIZE);
                let mut bits = [0; WORDS / 8];
                for ((group, differs), bits) in frame
                    .as_chunks::<SIZE>()
                    .0
                    .as_chunks::<GROUP>()
                    .0
                    .iter()
                    .zip(differs.as_chunks::<GROUP>().0)
                    .zip(bits.as_chunks_mut::<{ GROUP / 8 }>().0)
                {
                    // The product gathers the lowest bit of each of 8 bytes in the highest byte.
                    let gather =
                        |eight| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
                    *bits = std::array::from_fn(|nth| gather(differs.as_chunks().0[nth]));
                    if *bits != [0; _] {
                        // Each word is written, and the next one overwrites it unless it is a change.
                        for (word, &differs) in group.iter().zip(differs) {
                            out[next % WORDS] = *word;
                            next += usize::from(differs);
                        }
                    }
                }
                out.as_flattened_mut()[..WORDS / 8].copy_from_slice(&bits);
                Some(len)
            }

            #[inline(always)]
            pub(super) fn unpack_changes(packed: &Frame, len: usize, out: &mut Frame) -> Option<()> {
                let (bits, changes) = (packed[..WORDS / 8].as_chunks().0, packed.as_chunks::<SIZE>().0);
                let mut last = WORDS / 8 / SIZE - 1;
                for (group, &bits) in out.as_chunks_mut().0.as_chunks_mut::<GROUP>().0.iter_mut().zip(bits) {
                    let bits = u32::from_le_bytes(bits);
                    if bits == 0 {
                        *group = [changes[last % WORDS]; GROUP];
                        continue;
                    }
                    for (nth, word) in group.iter_mut().enumerate() {
                        last += (bits >> nth & 1) as usize;
                        *word = changes[last % WORDS];
                    }
                }
                ((last + 1) * SIZE == len).then_some(())
            }

            #[inline(always)]
            pub(super) fn unpack(packed: &[u8], out: &mut Frame) -> Option<()> {
                let (header, table) = packed.split_at_checked(HEADER).filter(|_| packed.len() <= LONGEST)?;
                let (base, shift) = (words(header).next()?, usize::from(header[8]));
                let (table, []) = table.as_chunks::<ROW>() else { return None };
                let (width, empty) = (table.len(), [0; ROW]);
                let mask: $word = (shift < BITS).then(|| (1 << width) - 1)?;
                for (nth, row) in out.as_chunks_mut::<ROW>().0.iter_mut().enumerate() {
                    let (at, bit) = (nth * width / BITS, nth * width % BITS);
                    let (low, high) = (table.get(at).unwrap_or(&empty), table.get(at + 1).unwrap_or(&empty));
                    let (low, high) = (load(low), load(high));
                    let value = |nth: usize| low[nth] >> bit | high[nth] << 1 << (BITS - 1 - bit);
                    store(row, |nth| base.wrapping_add((value(nth) & mask) << shift));
                }
                Some(())
            }
        }
    };
}

words!(words8, u8, i8);
words!(words16, u16, i16);
words!(words32, u32, i32);
words!(words64, u64, i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_takes_the_bits_of_its_spread_and_comes_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (size, width) in [1, 2, 4, 8].into_iter().flat_map(|size| (0..=8 * size).map(move |w| (size, w)))
        {
            // Bases just below zero and below the sign bit make the spread wrap.
            for base in [rng.u64(..), u64::MAX - 1, (1 << (8 * size - 1)) - 1] {
                let (shift, top) = (rng.usize(..=8 * size - width), ((1_u128 << width) - 1) as u64);
                let word = |nth: usize| {
                    let step = [top, 0, top.min(1)].get(nth).copied().unwrap_or_else(|| rng.u64(..=top));
                    base.wrapping_add(step.wrapping_shl(shift as u32)).to_le_bytes().into_iter().take(size)
                };
                let frame: Vec<u8> = (0..FRAME / size).flat_map(word).collect();
                let (frame, mut packed, mut back) = (frame.try_into().unwrap(), [1; FRAME], [2; FRAME]);
                let len = pack(size as u64, &frame, &mut packed);
                assert_eq!(
                    len,
                    (width <= 7 * size).then_some(HEADER + FRAME / size * width / 8),
                    "{size} {width}"
                );
                if let Some(len) = len {
                    unpack(size as u64, &packed[..len], &mut back).unwrap();
                    assert!(back == frame, "{size} {width}");
                    assert_eq!(unpack(size as u64, &packed[..len - 1], &mut back), None);
                }
            }
        }
    }
}

//! Finding runs of one value, and no other match.
//!
//! Rain, ice or a masked field is one value in most places, and noise in the rest. Comparing each element with the one
//! before finds all that there is to find, many times faster than hashing. The other elements are checked for
//! repeats on the way, since those would show that a real search pays.

use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_movemask_epi8};
use std::ops::Range;

use super::sequences::{MAX_COUNT, Sequence, Sequences};
use super::sizes::{BLOCK, LONGEST_BLOCK, TABLE_LOG, Table};

/// Bytes that are compared at once.
const WIDTH: usize = 32;
const LEAST_MATCH: usize = 4;
/// Outside the runs, one element in so many may repeat, and so many more by chance.
const RARE: usize = 50;
const CHANCE: usize = 24;
/// So many bytes of distance make an earlier run worth one byte less.
const FADING: usize = 32;

/// Whether most of some places all over a chunk are in runs, but not all: the library is as quick on a blank chunk.
pub(super) fn prevail(plain: &[u8], item_size: usize) -> bool {
    const PLACES: usize = 64;
    let step = (plain.len() - 8) / PLACES;
    // A place anywhere in each step, so that they don't keep to some columns of a grid.
    let place = |nth: usize| nth * step + nth.wrapping_mul(0x9e37_79b1) % step;
    let is_in_run =
        |&at: &usize| plain[at..].first_chunk::<LEAST_MATCH>() == plain[at + item_size..].first_chunk();
    (PLACES / 2..PLACES).contains(&(0..PLACES).map(place).filter(is_in_run).count())
}

/// A search through one chunk.
pub(super) struct Runs<'a> {
    plain: &'a [u8],
    item_size: usize,
    /// The 4 bytes that last had each hash.
    seen: &'a mut [u32],
    /// The first 4 bytes of the last run.
    run_value: u32,
    /// A run that is both long and near.
    earlier: Range<usize>,
    /// Bytes outside the runs, and the elements among them that were seen before.
    others: usize,
    repeats: usize,
}

impl<'a> Runs<'a> {
    pub(super) fn new(plain: &'a [u8], item_size: usize, table: &'a mut Table) -> Self {
        let seen = &mut table[..1 << (plain.len() / item_size / 4).ilog2().min(TABLE_LOG)];
        seen.fill(0);
        Self { plain, item_size, seen, run_value: 0, earlier: 0..0, others: 0, repeats: 0 }
    }

    /// Splits the block that begins at `start` into literals and runs, and gives its end. `None` if the chunk has
    /// other repeats.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    pub(super) fn find(&mut self, start: usize, out: &mut Sequences) -> Option<usize> {
        let (longest_end, mut done) = (self.plain.len().min(start + LONGEST_BLOCK), start);
        out.clear();
        loop {
            // The block ends early if its literals or its matches have no more room.
            let end = longest_end.min(done + BLOCK - out.literal_count);
            let Some(repeat) = self.next_run(done..end).filter(|_| out.count < MAX_COUNT) else {
                self.add_literals(done..end, out)?;
                return Some(end);
            };
            let run = repeat - self.item_size..self.run_end(repeat..longest_end);
            let value = u32::from_le_bytes(*self.plain[run.start..].first_chunk()?);
            // Where all bytes of the value are the same, as those of 0 are, one of them can start the run.
            let (at, distance) = if value == value.rotate_left(8) {
                (run.start + 1, 1)
            } else {
                self.distance_to_earlier(&run)
                    .map_or((repeat, self.item_size), |distance| (run.start, distance))
            };
            let (at, distance) = (at.max(done), distance as u32);
            self.add_literals(done..at, out)?;
            // With no literals before it, the code for a repeat means another distance.
            let offset = if distance == out.last_distance && at > done { 1 } else { distance + 3 };
            out.list[out.count] = Sequence::new(at - done, run.end - at, offset, &mut out.counts);
            out.count += 1;
            (done, out.last_distance, self.run_value) = (run.end, distance, value);
        }
    }

    /// How far back an earlier run holds all of this one. That is cheaper to say than the value.
    #[inline(always)]
    fn distance_to_earlier(&mut self, run: &Range<usize>) -> Option<usize> {
        let earlier = self.earlier.clone();
        let distance = (run.end - earlier.end + self.item_size - 1) & !(self.item_size - 1);
        if run.len() + distance / FADING >= earlier.len() {
            self.earlier = run.clone();
        }
        let from =
            run.start.checked_sub(distance).filter(|&from| from >= earlier.start && distance <= BLOCK)?;
        (self.plain[from..].first_chunk::<4>() == self.plain[run.start..].first_chunk()).then_some(distance)
    }

    /// A bit for each byte from `at` that equals the byte one element before it.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn same(&self, at: usize) -> u32 {
        let (earlier, here) = (&self.plain[at - self.item_size..][..WIDTH], &self.plain[at..][..WIDTH]);
        // SAFETY: both slices have the bytes of a vector.
        let (earlier, here) = unsafe {
            (_mm256_loadu_si256(earlier.as_ptr().cast()), _mm256_loadu_si256(here.as_ptr().cast()))
        };
        _mm256_movemask_epi8(_mm256_cmpeq_epi8(earlier, here)) as u32
    }

    /// The first place from which [`LEAST_MATCH`] bytes repeat. One in the last few bytes may be missed.
    #[inline]
    #[target_feature(enable = "avx2,bmi1")]
    fn next_run(&self, within: Range<usize>) -> Option<usize> {
        let mut at = within.start.max(self.item_size);
        while at + WIDTH <= within.end {
            let same = self.same(at);
            let pairs = same & same >> 1;
            let fours = pairs & pairs >> 2;
            if fours != 0 {
                return Some(at + fours.trailing_zeros() as usize);
            }
            at += WIDTH + 1 - LEAST_MATCH;
        }
        None
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1")]
    fn run_end(&self, within: Range<usize>) -> usize {
        let mut at = within.start;
        while at + WIDTH <= within.end {
            let same = self.same(at);
            if same != u32::MAX {
                return at + same.trailing_ones() as usize;
            }
            at += WIDTH;
        }
        (at..within.end).find(|&at| self.plain[at] != self.plain[at - self.item_size]).unwrap_or(within.end)
    }

    /// `None` once too many elements have repeated.
    #[inline(always)]
    fn add_literals(&mut self, bytes: Range<usize>, out: &mut Sequences) -> Option<()> {
        let shift = 32 - self.seen.len().ilog2();
        // The size is a power of two.
        let mut at = bytes.start & !(self.item_size - 1);
        let (seen, run_value, mut repeats) = (&mut *self.seen, self.run_value, 0);
        let (plain, size) = (self.plain, self.item_size);
        while at < bytes.end
            && let Some(key) = plain[at..].first_chunk().copied().map(u32::from_le_bytes)
        {
            let earlier =
                std::mem::replace(&mut seen[(key.wrapping_mul(0x9e37_79b1) >> shift) as usize], key);
            repeats += usize::from((earlier == key) & (key != run_value));
            at += size;
        }
        (self.repeats, self.others) = (self.repeats + repeats, self.others + bytes.len());
        out.literals[out.literal_count..][..bytes.len()].copy_from_slice(&self.plain[bytes.clone()]);
        out.literal_count += bytes.len();
        (self.repeats <= (self.others >> size.ilog2()) / RARE + CHANCE).then_some(())
    }
}

//! Finding matches, a batch of elements at a time: look all up, choose among them, then record the chosen.

use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8};
use std::hint::select_unpredictable;
use std::ops::Range;

use super::sequences::{FEW_LITERALS, SHORT_MATCH, Sequence, Sequences};
use super::sizes::{BLOCK, TABLE_LOG, Table, WINDOW_LOG, zeros};
use super::survey::Survey;
use crate::codecs::matching::common_prefix;

const BATCH: usize = 512;
/// One comparison sees this many bytes before a key, and [`AHEAD`] from its start.
const BEHIND: usize = 4;
const AHEAD: usize = 12;
/// How far a match reaches back, given a bit for each byte behind the key that differs.
const BEHIND_LENS: [u8; 16] = [4, 3, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0];

pub(super) struct Finder {
    /// The last position of each hash of 4 bytes, and of 8. All are at least [`BEHIND`], and before the
    /// position that is being looked up.
    short: Box<Table>,
    long: Box<Table>,
    /// Small chunks use the start of the tables only, so that less needs clearing.
    table_log: u32,
    survey: Survey,
}

struct Batch {
    earlier: [u32; BATCH],
    /// A bit for each byte around the key that is the same at the earlier position.
    same: [u16; BATCH],
    chosen: [u16; BATCH],
}

impl Finder {
    pub(super) const BYTES: usize = 2 * size_of::<Table>();

    pub(super) fn new() -> Self {
        Self { short: zeros(), long: zeros(), table_log: TABLE_LOG, survey: Survey::default() }
    }

    /// Memory that is free until the next [`reset`](Self::reset).
    pub(super) fn spare_table(&mut self) -> &mut Table {
        &mut self.short
    }

    pub(super) fn reset(&mut self, survey: Survey, len: usize) {
        (self.survey, self.table_log) = (survey, ((len / survey.item_size).ilog2() + 1).min(TABLE_LOG));
        self.tables().for_each(|table| table.fill(BEHIND as u32));
    }

    fn tables(&mut self) -> impl Iterator<Item = &mut [u32]> {
        let (len, count) = (1 << self.table_log, 1 + usize::from(self.survey.has_long_matches));
        [&mut self.short, &mut self.long].into_iter().take(count).map(move |table| &mut table[..len])
    }

    /// Splits a block into literals and matches. The blocks of a chunk must come in order, after a reset.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    pub(super) fn find(&mut self, plain: &[u8], block: Range<usize>, out: &mut Sequences) {
        assert!(block.len() <= BLOCK && block.end <= plain.len());
        // Moving old entries forward now and then keeps every distance within the window.
        let (window, period) = (1 << WINDOW_LOG, 1 << (WINDOW_LOG - 2));
        if block.start.is_multiple_of(period) && block.start >= window {
            let oldest = (block.start + period - window) as u32;
            self.tables().for_each(|table| table.iter_mut().for_each(|entry| *entry = oldest.max(*entry)));
        }
        match (self.survey.item_size, self.survey.has_long_matches) {
            (2, _) => self.parse::<2, false>(plain, block, out),
            (_, false) => self.parse::<4, false>(plain, block, out),
            (_, true) => self.parse::<4, true>(plain, block, out),
        }
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn parse<const SIZE: usize, const LONG: bool>(
        &mut self,
        plain: &[u8],
        block: Range<usize>,
        out: &mut Sequences,
    ) {
        let mut batch = Batch { earlier: [0; _], same: [0; _], chosen: [0; _] };
        // Bytes before `done` are recorded, and keys before `at` are looked up or passed over.
        let (mut done, mut at, mut idle) = (block.start, 2 * BEHIND, 0);
        let keys_end = (block.end + 1).saturating_sub(AHEAD).min(plain.len() - FEW_LITERALS);
        out.clear();
        loop {
            at = at.max(done);
            at += self.survey.key_start.wrapping_sub(at) % SIZE;
            let count = keys_end.saturating_sub(at).div_ceil(SIZE).min(BATCH);
            if count == 0 {
                break;
            }
            // SAFETY: every key is after `BEHIND`, and `FEW_LITERALS` before the end of the chunk.
            unsafe { self.look_up::<SIZE, LONG>(plain, at, count, &mut batch) };
            let chosen = batch.choose::<SIZE>(count);
            // SAFETY: as above, and the keys are `AHEAD` before the end of the block, in which `done` lies.
            done = unsafe { batch.record::<SIZE>(chosen, plain, at, done..block.end, out) };
            // Like the library, hurry over data that has no matches.
            idle = if chosen == 0 { idle + 1 } else { 0 };
            at += (count + idle / 2 * BATCH) * SIZE;
        }
        out.literals[out.literal_count..][..block.end - done].copy_from_slice(&plain[done..block.end]);
        out.literal_count += block.end - done;
    }

    /// # Safety
    /// `count` keys from `first` must each have `BEHIND` bytes before them and `AHEAD` from their start.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    unsafe fn look_up<const SIZE: usize, const LONG: bool>(
        &mut self,
        plain: &[u8],
        first: usize,
        count: usize,
        batch: &mut Batch,
    ) {
        let (base, shift) = (plain.as_ptr(), 64 - self.table_log);
        for (index, (earlier, same)) in batch.earlier[..count].iter_mut().zip(&mut batch.same).enumerate() {
            let at = first + index * SIZE;
            // SAFETY: the key is in bounds by the caller's word, and the tables hold only earlier positions
            // that are at least `BEHIND`. A hash has `table_log` bits.
            unsafe {
                let around = |at: usize| _mm_loadu_si128(base.add(at - BEHIND).cast());
                let (here, key) = (around(at), base.add(at).cast::<u64>().read_unaligned());
                let probe = |table: &mut Table, factor: u64| {
                    let earlier = std::mem::replace(
                        table.get_unchecked_mut((key.wrapping_mul(factor) >> shift) as usize),
                        at as u32,
                    );
                    (earlier, _mm_movemask_epi8(_mm_cmpeq_epi8(here, around(earlier as usize))) as u16)
                };
                // The low zeros of the factor drop the high half of the key.
                let mut found = probe(&mut self.short, 0x9e37_79b1 << 32);
                if LONG {
                    let long = probe(&mut self.long, 0xcf1b_bcdc_b7a5_6463);
                    found = select_unpredictable(reaches(long.1, 8), long, found);
                }
                (*earlier, *same) = found;
            }
        }
    }
}

/// Whether a match covers `len` bytes from the start of its key.
#[inline(always)]
fn reaches(same: u16, len: usize) -> bool {
    !same & ((1 << len) - 1) << BEHIND == 0
}

impl Batch {
    /// Takes each match that starts after the last one taken, and returns their number.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn choose<const SIZE: usize>(&mut self, count: usize) -> usize {
        // One more than the index of each key that matches, or else 0, and the index after its match.
        let (mut starts, mut ends) = ([0u16; BATCH], [0u16; BATCH]);
        for (index, &same) in self.same.iter().enumerate() {
            starts[index] = if reaches(same, 4) { index as u16 + 1 } else { 0 };
            let covered = (0..AHEAD / SIZE).map(|element| u16::from(reaches(same, element * SIZE + 1)));
            ends[index] = index as u16 + covered.sum::<u16>();
        }
        let (mut chosen, mut free) = (0, 0u32);
        for (index, (&start, &end)) in starts[..count].iter().zip(&ends).enumerate() {
            let is_taken = u32::from(start) > free;
            self.chosen[chosen % BATCH] = index as u16;
            chosen += usize::from(is_taken);
            free = select_unpredictable(is_taken, end.into(), free);
        }
        chosen
    }

    /// Records the chosen matches and the literals before them, and returns where the last one ends.
    ///
    /// # Safety
    /// `rest` must be the part of the block that `out` doesn't cover. It must end at least `AHEAD` after each
    /// key, and `plain` at least `FEW_LITERALS`.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    unsafe fn record<const SIZE: usize>(
        &self,
        chosen: usize,
        plain: &[u8],
        first: usize,
        rest: Range<usize>,
        out: &mut Sequences,
    ) -> usize {
        const { assert!(BEHIND + AHEAD < SHORT_MATCH + 3) };
        let (base, mut done, mut last_distance) = (plain.as_ptr(), rest.start, out.last_distance);
        // SAFETY: literals and matches don't overlap, and a match has 4 bytes or more, so a block fits `out`,
        // with room to copy more literals than there are. Those can be read by the caller's word.
        unsafe {
            let (mut next, mut literals) =
                (out.list.as_mut_ptr().add(out.count), out.literals.as_mut_ptr().add(out.literal_count));
            for &index in &self.chosen[..chosen] {
                let (at, earlier) =
                    (first + usize::from(index) * SIZE, *self.earlier.get_unchecked(usize::from(index)));
                let different = !u32::from(*self.same.get_unchecked(usize::from(index)));
                let (gap, mut ahead) =
                    (at.wrapping_sub(done), (different >> BEHIND).trailing_zeros() as usize);
                let behind = gap.min(BEHIND_LENS[different as usize % 16].into());
                let (count, distance) = (gap - behind, at as u32 - earlier);
                // With no literals before it, the code for a repeat means another distance.
                let offset = select_unpredictable((distance == last_distance) & (count > 0), 1, distance + 3);
                if gap < FEW_LITERALS && ahead < AHEAD {
                    literals.copy_from_nonoverlapping(base.add(done), FEW_LITERALS);
                    next.write(Sequence::short(count, behind + ahead, offset, &mut out.counts));
                } else if at < done {
                    // A long match ran over it.
                    continue;
                } else {
                    if ahead == AHEAD {
                        ahead +=
                            common_prefix(&plain[earlier as usize + AHEAD..], &plain[at + AHEAD..rest.end]);
                    }
                    literals.copy_from_nonoverlapping(base.add(done), count);
                    next.write(Sequence::new(count, behind + ahead, offset, &mut out.counts));
                }
                (next, literals, done, last_distance) =
                    (next.add(1), literals.add(count), at + ahead, distance);
            }
            out.count = next.offset_from_unsigned(out.list.as_ptr());
            out.literal_count = literals.offset_from_unsigned(out.literals.as_ptr());
        }
        out.last_distance = last_distance;
        done
    }
}

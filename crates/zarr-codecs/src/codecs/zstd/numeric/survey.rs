//! Deciding from samples of a chunk whether it is noise, and how to search it.
//!
//! The thresholds are where sizes began to pass the library's, on model output, satellite and MRI images, and
//! generated fields with many levels of noise and rounding.

use super::sizes::Table;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Survey {
    pub(super) item_size: usize,
    /// The byte of an element at which matches are looked up.
    pub(super) key_start: usize,
    /// Whether a second table, for matches of 8 bytes, pays.
    pub(super) has_long_matches: bool,
}

/// Elements between two marks. It is prime, so that marks don't keep to some columns of a grid.
const SPACING: usize = 31;
/// Bytes in each of four samples.
const SAMPLE: usize = 2048;

impl Survey {
    /// `None` if the chunk is not noise. It must have at least [`MIN_LEN`](super::sizes::MIN_LEN) bytes.
    #[inline(always)]
    pub(super) fn of(plain: &[u8], item_size: usize, table: &mut Table) -> Option<Self> {
        let repeating = repeating_share(plain, item_size, table)?;
        let samples =
            [1, 3, 5, 7].map(|eighth| &plain[plain.len() / 32 * 4 * eighth..][..SAMPLE + item_size]);
        let (steady, changes) = steady_bytes(&samples, item_size);
        // A slope steeper than the noise repeats at the distance of a row, which the library tracks.
        let is_steep = trending_share(&samples, item_size) > 55;
        // Matches start after the noisiest byte.
        if item_size == 2 {
            let key_start = usize::from(steady[0] + steady[2] <= steady[1] + steady[3]);
            return (repeating < if is_steep { 4 } else { 12 }).then_some(Self {
                item_size,
                key_start,
                has_long_matches: false,
            });
        }
        let plan = |key_start: usize, has_long_matches| {
            Some(Self { item_size, key_start: key_start % 4, has_long_matches })
        };
        let steady = steady.map(|count| 100 * count / changes.max(1));
        // But where values come from a short list, such as multiples of 0.01, their low bytes only look like
        // noise, and it is whole elements that repeat.
        if steady[0].max(steady[1]) <= 25 {
            return plan(0, repeating >= 10);
        }
        let noisiest = (0..4).min_by_key(|&byte| steady[byte])?;
        let is_one_byte = steady.iter().filter(|&&share| share < 80).count() <= 1;
        match is_steep {
            true if repeating >= 20 || !is_one_byte => None,
            _ if is_one_byte => plan(noisiest + 1, repeating >= 75),
            // Floats around zero.
            _ if noisiest > 0 && steady[3] < 60 => plan(0, repeating >= 20),
            _ if repeating >= 20 => plan(noisiest + 1, true),
            _ => plan(steady[..3].iter().rposition(|&share| share < 70).unwrap_or(noisiest) + 1, false),
        }
    }
}

/// The percentage of sampled windows of [`SPACING`] elements that repeat 8 earlier bytes; `None` if too many
/// are runs of one value or repeat 16. One element in `SPACING` is marked, so a window inside a long repeat
/// meets a mark however far back the original is.
#[inline(always)]
fn repeating_share(plain: &[u8], item_size: usize, table: &mut Table) -> Option<usize> {
    let marks = (plain.len() - 16) / item_size / SPACING - 1;
    let (log, period) = ((marks.ilog2() + 1).min(15), (marks / 128).max(8));
    let (medium, long) = table[..2 << log].split_at_mut(1 << log);
    medium.fill(0);
    long.fill(0);
    let key = |at: usize| {
        let halves = plain[at..at + 16].as_chunks().0;
        (u64::from_le_bytes(halves[0]), u64::from_le_bytes(halves[1]))
    };
    let hash = |bits: u64| (bits.wrapping_mul(0xcf1b_bcdc_b7a5_6463) >> (64 - log)) as usize;
    let slots = |(low, high): (u64, u64)| (hash(low), hash(low ^ high.wrapping_mul(0x9e37_79b1_85eb_ca87)));
    let is_run = |bits: u64| bits == bits.rotate_left(8 * item_size as u32);
    let (windows, mut counts) = (marks / period, [0; 4]);
    for mark in 0..marks {
        let at = mark * SPACING * item_size;
        if mark % period == period - 1 {
            let (mut has_medium, mut has_long, mut has_long_without_run) = (false, false, false);
            for here @ (low, high) in (0..SPACING).map(|element| key(at + element * item_size)) {
                has_medium |= (key(medium[slots(here).0] as usize).0 == low) & !is_run(low);
                if key(long[slots(here).1] as usize) == here {
                    has_long |= low != high || !is_run(low);
                    // The edge of a masked area repeats without being structure.
                    has_long_without_run |= !is_run(low) && !is_run(high);
                }
            }
            let found = [has_medium, has_long, has_long_without_run, is_run(key(at).0)];
            counts = std::array::from_fn(|kind| counts[kind] + 100 * usize::from(found[kind]));
            if counts[1] >= 10 * windows || counts[2] >= 3 * windows || counts[3] >= 60 * windows {
                return None;
            }
        }
        let slots = slots(key(at));
        (medium[slots.0], long[slots.1]) = (at as u32, at as u32);
    }
    Some(counts[0] / windows)
}

/// For each of 4 bytes, how often it stays the same when the value changes; and the number of changes.
#[inline(always)]
fn steady_bytes(samples: &[&[u8]], item_size: usize) -> ([u32; 4], u32) {
    let (mut steady, mut changes) = ([0; 4], 0);
    for sample in samples {
        for (four, next) in sample.as_chunks::<4>().0.iter().zip(sample[item_size..].as_chunks::<4>().0) {
            (0..4).for_each(|byte| steady[byte] += u32::from((four[byte] == next[byte]) & (four != next)));
            changes += u32::from(four != next);
        }
    }
    (steady, changes)
}

/// The percentage of values that move the same way as the one before. Pure noise gives a third.
#[inline(always)]
fn trending_share(samples: &[&[u8]], item_size: usize) -> usize {
    let value = |bytes: &[u8; 4]| i32::from_le_bytes(*bytes) << (32 - 8 * item_size);
    let (mut same_way, mut before) = (0, [0; 2]);
    for now in samples.iter().flat_map(|sample| sample.array_windows().step_by(item_size)).map(value) {
        same_way += usize::from(before[0].cmp(&before[1]) == before[1].cmp(&now));
        before = [before[1], now];
    }
    100 * same_way / (samples.len() * SAMPLE / item_size)
}

/// Whether a part of a block repeats one value, as a masked area does.
#[inline(always)]
pub(super) fn has_runs(block: &[u8]) -> bool {
    let is_run = |line: &&[u8; 64]| line[..8] == line[4..12];
    block.as_chunks().0.iter().filter(is_run).count() > block.len() / 64 / 256
}

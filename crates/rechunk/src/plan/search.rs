//! The choice between one pass and two.

use super::input::PlanInput;
use super::schedule::Schedule;
use super::{one_pass, two_pass};

/// The cheapest schedule within the limits, or the least memory that would do.
pub(crate) fn choose(input: &PlanInput, memory: u64, scratch: u64) -> Result<Schedule, u64> {
    // Handles are a small part of what variable-length elements take, so their tiles stay small.
    let for_tiles = if input.is_variable { memory / 8 } else { memory };
    let geometry = one_pass::search(input, for_tiles).unwrap_or_else(|| one_pass::smallest(input));
    let one = Schedule::new(input, geometry, memory)?;
    let reads_once = one.reads == input.source_chunks();
    if input.is_variable || reads_once {
        return Ok(one);
    }
    let two = two_pass::search(input, memory, scratch).and_then(|two| Schedule::new(input, two, memory).ok());
    Ok(two.filter(|two| two.cost < one.cost).unwrap_or(one))
}

/// The least memory with which one thread reads each source chunk once, without scratch.
pub(crate) fn read_once_memory(input: &PlanInput) -> u64 {
    let fewest = |memory| choose(input, memory, 0).map_or(u128::MAX, |schedule| schedule.reads);
    let (mut low, mut high, best) = (0, 1, fewest(u64::MAX));
    while fewest(high) > best {
        (low, high) = (high, high.saturating_mul(8));
    }
    // Three digits are as many as anyone sets.
    while high - low > 1.max(high / 1000) {
        let middle = low.midpoint(high);
        *(if fewest(middle) > best { &mut low } else { &mut high }) = middle;
    }
    high
}

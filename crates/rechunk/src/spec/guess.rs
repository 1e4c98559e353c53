//! A chunk shape for an array that has none.

use zarr_meta::product;

/// A chunk shape of at most `target_bytes`, with edges about as long as each other. It is one element if even
/// that is larger.
///
/// Each edge is the whole axis, or a highly composite number (1, 2, 4, 6, 12, 24, 36, 48, 60, 120…). Such edges
/// have small common multiples with others, which makes a later rechunk cheap. An empty axis gets 1.
///
/// ```
/// assert_eq!(rechunk::planning::guess_chunk_shape(&[1000, 2000, 500], 4, 1 << 21), [60, 60, 120]);
/// ```
pub fn guess_chunk_shape(shape: &[u64], item_size: u64, target_bytes: u64) -> Vec<u64> {
    let room = target_bytes / item_size.max(1);
    let ladder = highly_composite(shape.iter().copied().max().unwrap_or(0).min(room));
    let mut edges = vec![1; shape.len()];
    let mut growing: Vec<usize> = (0..shape.len()).filter(|&i| shape[i] > 1).rev().collect();
    // The shortest edge climbs next. Of equal ones the last does, as its elements are neighbours in memory.
    while let Some(turn) = (0..growing.len()).min_by_key(|&turn| edges[growing[turn]]) {
        let (i, before) = (growing[turn], edges[growing[turn]]);
        edges[i] = ladder.iter().find(|&&step| step > before).map_or(shape[i], |&step| step.min(shape[i]));
        if edges[i] == before || product(edges.iter().copied()) > room.into() {
            edges[i] = before;
            growing.remove(turn);
        }
    }
    edges
}

/// The numbers up to `limit` that have more divisors than any smaller one.
fn highly_composite(limit: u64) -> Vec<u64> {
    // Only a product of the first primes, with powers that never rise, can be one. These fill 64 bits.
    const PRIMES: [u64; 15] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47];
    let (mut candidates, mut pending) = (Vec::new(), vec![(1u64, 1u64, 0, u32::MAX)]);
    while let Some((number, divisors, used, highest)) = pending.pop() {
        candidates.push((number, divisors));
        pending.extend((1..=highest).map_while(|power| {
            let larger = number.checked_mul(PRIMES.get(used)?.checked_pow(power)?)?;
            (larger <= limit).then_some((larger, divisors * u64::from(power + 1), used + 1, power))
        }));
    }
    candidates.sort_unstable();
    let mut record = 0;
    let sets_record = |&(_, divisors): &(u64, u64)| {
        let is_higher = divisors > record;
        record = record.max(divisors);
        is_higher
    };
    candidates.into_iter().filter(sets_record).map(|(number, _)| number).collect()
}

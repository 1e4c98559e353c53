//! Counting and walking boxes of indices.

use std::ops::Range;

pub(crate) use zarr_meta::product;

/// A product that saturates at the largest size of memory.
pub(crate) fn bytes(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

/// The number of indices in a box.
pub(crate) fn volume(ranges: &[Range<u64>]) -> u128 {
    product(ranges.iter().map(|range| range.end - range.start))
}

/// What two ranges share.
pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The place of an index in a walk, from its (digit, base) on each axis, the slowest first.
pub(crate) fn linear(digits: impl IntoIterator<Item = (u64, u64)>) -> u128 {
    digits
        .into_iter()
        .fold(0, |sum: u128, (digit, base)| sum.saturating_mul(base.into()).saturating_add(digit.into()))
}

/// The `nth` index of a box in C order, as a box of one.
pub(crate) fn unravel(ranges: &[Range<u64>], mut nth: u128) -> Vec<Range<u64>> {
    let mut at = ranges.to_vec();
    for range in at.iter_mut().rev() {
        let len = u128::from(range.end - range.start);
        range.start += (nth % len) as u64;
        (range.end, nth) = (range.start + 1, nth / len);
    }
    at
}

/// Gives each index of a box, as a box of one, with the first axis of `order` slowest. It halves boxes,
/// and drops those that `keep` refuses, so a walk over a few of 10¹² indices takes a few steps.
pub(crate) struct Boxes<K> {
    stack: Vec<Vec<Range<u64>>>,
    order: Vec<usize>,
    keep: K,
}

impl<K: FnMut(&[Range<u64>]) -> bool> Boxes<K> {
    pub(crate) fn new(ranges: Vec<Range<u64>>, order: Vec<usize>, keep: K) -> Self {
        Self { stack: if volume(&ranges) == 0 { Vec::new() } else { vec![ranges] }, order, keep }
    }
}

impl<K: FnMut(&[Range<u64>]) -> bool> Iterator for Boxes<K> {
    type Item = Vec<Range<u64>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut low = self.stack.pop()?;
            while (self.keep)(&low) {
                let Some(&axis) = self.order.iter().find(|&&axis| low[axis].end - low[axis].start > 1) else {
                    return Some(low);
                };
                let (mut high, middle) = (low.clone(), low[axis].start.midpoint(low[axis].end));
                (low[axis].end, high[axis].start) = (middle, middle);
                self.stack.push(high);
            }
        }
    }
}

/// How many pieces on each axis, the last first, make an item of about `goal` bytes.
pub(crate) fn counts_within(
    piece_bytes: u64,
    goal: u64,
    rank: usize,
    fit: impl Fn(usize, u64) -> u64,
) -> Vec<u64> {
    /// Bounds what an item keeps for each of its chunks.
    const MAX_PIECES: u64 = 1024;
    let (mut wanted, mut counts) = ((goal / piece_bytes.max(1)).clamp(1, MAX_PIECES), vec![1; rank]);
    for axis in (0..rank).rev() {
        counts[axis] = fit(axis, wanted).clamp(1, wanted);
        wanted /= counts[axis];
    }
    counts
}

pub(crate) fn largest_divisor(number: u64, at_most: u64) -> u64 {
    (1..=at_most).rfind(|&divisor| number.is_multiple_of(divisor)).unwrap_or(1)
}

/// Some indices in a row of a box in C order, as a few boxes.
pub(crate) fn boxes_of(ranges: &[Range<u64>], indices: Range<u128>) -> Vec<Vec<Range<u64>>> {
    if indices.is_empty() {
        return Vec::new();
    }
    let Some((slowest, rest)) = ranges.split_first() else { return vec![Vec::new()] };
    let inner = volume(rest);
    let side = |steps: Range<u128>| slowest.start + steps.start as u64..slowest.start + steps.end as u64;
    let within_step = |step: u128, indices: Range<u128>| {
        let parts = boxes_of(rest, indices.start - step * inner..indices.end - step * inner);
        parts.into_iter().map(move |part| [vec![side(step..step + 1)], part].concat())
    };
    let whole_steps = indices.start.div_ceil(inner)..indices.end / inner;
    if whole_steps.start > whole_steps.end {
        return within_step(whole_steps.end, indices).collect();
    }
    let mut boxes = Vec::new();
    boxes.extend(within_step(indices.start / inner, indices.start..whole_steps.start * inner));
    if !whole_steps.is_empty() {
        boxes.push([&[side(whole_steps.clone())], rest].concat());
    }
    boxes.extend(within_step(whole_steps.end, whole_steps.end * inner..indices.end));
    boxes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_hold_just_the_indices_asked_for() {
        let ranges = [1..4, 0..2, 5..9];
        for (start, end) in (0..=24).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let walk = |part| Boxes::new(part, vec![0, 1, 2], |_| true);
            let found: Vec<_> = boxes_of(&ranges, start..end).into_iter().flat_map(walk).collect();
            assert_eq!(found, Vec::from_iter((start..end).map(|nth| unravel(&ranges, nth))));
        }
    }
}

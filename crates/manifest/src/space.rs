//! Points and boxes in a tree's own coordinates, which a shift never changes.

use std::cmp::Ordering;
use std::ops::Deref;

use smallvec::SmallVec;

use crate::wire::{Decoded, Decoder, Encoder, ensure};

/// A chunk's place in its tree. Points sort in Z-order, so that a run of them is compact on every axis.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Point(SmallVec<[i64; 4]>);

impl Point {
    /// The highest bit in which two points differ, and the first axis that differs there.
    pub(crate) fn divergence(&self, other: &Self) -> Option<(u32, usize)> {
        let mut highest = None;
        for (axis, (a, b)) in self.iter().zip(other.iter()).enumerate() {
            let bit = ((a ^ b) as u64).checked_ilog2();
            if bit > highest.map(|(bit, _)| bit) {
                highest = bit.map(|bit| (bit, axis));
            }
        }
        highest
    }

    pub(crate) fn encode(&self, to: &mut Encoder) {
        self.iter().for_each(|&number| to.int(number));
    }

    pub(crate) fn decode(from: &mut Decoder, rank: usize) -> Decoded<Self> {
        (0..rank).map(|_| from.int()).collect()
    }

    fn combine(&self, other: &Self, pick: fn(i64, i64) -> i64) -> Self {
        self.iter().zip(other.iter()).map(|(&a, &b)| pick(a, b)).collect()
    }
}

impl Ord for Point {
    fn cmp(&self, other: &Self) -> Ordering {
        self.divergence(other).map_or(Ordering::Equal, |(_, axis)| self[axis].cmp(&other[axis]))
    }
}

impl PartialOrd for Point {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for Point {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        &self.0
    }
}

impl FromIterator<i64> for Point {
    fn from_iter<I: IntoIterator<Item = i64>>(numbers: I) -> Self {
        Self(numbers.into_iter().collect())
    }
}

/// The points from `low` to `high` on every axis, both included. It is never empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    pub(crate) low: Point,
    pub(crate) high: Point,
}

impl Bounds {
    pub(crate) fn new(low: Point, high: Point) -> Option<Self> {
        low.iter().zip(high.iter()).all(|(low, high)| low <= high).then_some(Self { low, high })
    }

    pub(crate) fn point(point: &Point) -> Self {
        Self { low: point.clone(), high: point.clone() }
    }

    pub(crate) fn everything(rank: usize) -> Self {
        Self { low: (0..rank).map(|_| i64::MIN).collect(), high: (0..rank).map(|_| i64::MAX).collect() }
    }

    pub(crate) fn contains(&self, point: &Point) -> bool {
        let sides = self.low.iter().zip(self.high.iter());
        sides.zip(point.iter()).all(|((low, high), at)| low <= at && at <= high)
    }

    pub(crate) fn encloses(&self, other: &Self) -> bool {
        self.contains(&other.low) && self.contains(&other.high)
    }

    pub(crate) fn intersect(&self, other: &Self) -> Option<Self> {
        Self::new(self.low.combine(&other.low, i64::max), self.high.combine(&other.high, i64::min))
    }

    /// The part whose coordinate on `axis` is from `low` to `high`.
    pub(crate) fn slab(&self, axis: usize, low: i64, high: i64) -> Option<Self> {
        let mut slab = self.clone();
        slab.low.0[axis] = low.max(self.low[axis]);
        slab.high.0[axis] = high.min(self.high[axis]);
        Self::new(slab.low, slab.high)
    }

    /// Grows to hold the box from `low` to `high`.
    pub(crate) fn cover(&mut self, low: &Point, high: &Point) {
        self.low.0.iter_mut().zip(low.iter()).for_each(|(own, &other)| *own = other.min(*own));
        self.high.0.iter_mut().zip(high.iter()).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// The least box that holds them all.
    pub(crate) fn hull<'a>(boxes: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut boxes = boxes.into_iter();
        let mut hull = boxes.next()?.clone();
        boxes.for_each(|next| hull.cover(&next.low, &next.high));
        Some(hull)
    }

    pub(crate) fn encode(&self, to: &mut Encoder) {
        self.low.encode(to);
        self.high.encode(to);
    }

    pub(crate) fn decode(from: &mut Decoder, rank: usize) -> Decoded<Self> {
        let bounds = Self { low: Point::decode(from, rank)?, high: Point::decode(from, rank)? };
        ensure(bounds.contains(&bounds.low), "a box is empty")?;
        Ok(bounds)
    }
}

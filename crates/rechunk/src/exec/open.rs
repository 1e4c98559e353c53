//! The batches, or the shards, that reads are still to come for.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::convert::Infallible;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::for_each_index;

pub(super) struct Open<T> {
    /// The pieces on each axis of their grid.
    counts: Vec<u64>,
    by_place: HashMap<u128, Arc<T>, BuildHasherDefault<PlaceHasher>>,
    by_last_read: BinaryHeap<Reverse<(u128, u128)>>,
}

impl<T> Open<T> {
    pub(super) fn new(counts: Vec<u64>) -> Self {
        Self { counts, by_place: HashMap::default(), by_last_read: BinaryHeap::new() }
    }

    /// A number for some indices. It may wrap on a grid of over 2¹²⁸, but not between two that are open at once.
    pub(super) fn place(&self, at: &[u64]) -> u128 {
        let digits = at.iter().zip(&self.counts);
        digits.fold(0, |sum: u128, (&index, &count)| {
            sum.wrapping_mul((count | 1).into()).wrapping_add(index.into())
        })
    }

    pub(super) fn get(&self, place: u128) -> Option<Arc<T>> {
        self.by_place.get(&place).cloned()
    }

    pub(super) fn insert(&mut self, place: u128, last_read: u128, item: T) -> Arc<T> {
        self.by_last_read.push(Reverse((last_read, place)));
        self.by_place.entry(place).or_insert(Arc::new(item)).clone()
    }

    /// Takes one whose last read is before `read`; any, without a read.
    pub(super) fn close_next(&mut self, read: Option<u128>) -> Option<Arc<T>> {
        let &Reverse((last_read, place)) = self.by_last_read.peek()?;
        if read.is_some_and(|read| last_read >= read) {
            return None;
        }
        self.by_last_read.pop();
        self.by_place.remove(&place)
    }

    /// How many of a box are not open.
    pub(super) fn missing(&self, ranges: &[Range<u64>]) -> u64 {
        let mut missing = 0;
        let Ok(()) = for_each_index(ranges, |at| {
            missing += u64::from(!self.by_place.contains_key(&self.place(at)));
            Ok::<_, Infallible>(())
        });
        missing
    }
}

/// Places are the sweep's own numbers, so one multiplication spreads them well enough.
#[derive(Default)]
struct PlaceHasher(u64);

impl Hasher for PlaceHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &word in bytes.as_chunks().0 {
            self.0 = (self.0 ^ u64::from_ne_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

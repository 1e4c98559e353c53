//! A set of chunks in bounded memory: those that a sparse source has, or those of a target that must change.

use std::ops::Range;
use std::sync::Arc;

use zarr_meta::{ChunkGrid, Region};

use super::partition::AxisPartition;

/// Places remembered, 2 MiB of them. Past this, neighbours share one, and the set holds more than was put in.
const MAX_PLACES: usize = 1 << 18;

/// The part of an array that is worth a visit: all of it, or the chunks of some sets.
#[derive(Debug, Clone)]
pub(crate) struct Wanted(Option<Vec<Arc<ChunkSet>>>);

impl Wanted {
    pub(crate) fn all() -> Self {
        Self(None)
    }

    pub(crate) fn only(sets: impl IntoIterator<Item = Arc<ChunkSet>>) -> Self {
        Self(Some(sets.into_iter().collect()))
    }

    /// Whether any of a box is wanted. The box is worked out only if that matters.
    pub(crate) fn any(&self, region: impl FnOnce() -> Vec<Range<u64>>) -> bool {
        let Some(sets) = &self.0 else { return true };
        let region = region();
        sets.iter().any(|set| set.any(&region))
    }
}

/// One axis of a place.
#[derive(Debug, Clone)]
struct Field {
    chunks: AxisPartition,
    /// Low bits of a chunk's index that were never kept, and further ones that are zeroed.
    dropped: u32,
    zeroed: u32,
    bits: u32,
    shift: u32,
}

impl Field {
    fn value(&self, index: u64) -> u64 {
        (index >> self.dropped >> self.zeroed << self.zeroed) << self.shift
    }

    fn elements(&self, place: u64) -> Range<u64> {
        let first = (place >> self.shift & ((1 << self.bits) - 1)) << self.dropped;
        self.chunks.span(&(first..first.saturating_add(1 << (self.dropped + self.zeroed))))
    }
}

/// Some chunks of a grid. It may hold more than were put in, but never fewer.
#[derive(Debug)]
pub struct ChunkSet {
    fields: Vec<Field>,
    /// Each is a chunk's indices packed into one number, the first axis highest.
    places: Vec<u64>,
}

impl ChunkSet {
    /// The chunks of a grid that some boxes touch.
    pub fn touched(grid: &ChunkGrid, regions: impl IntoIterator<Item = Region>) -> Self {
        let mut set = Self::empty(grid.axes().iter().map(AxisPartition::whole).collect());
        for chunk in regions.into_iter().flat_map(|region| grid.chunks_in(&region)) {
            set.insert(chunk.iter().copied());
        }
        set.tidy();
        set
    }

    /// Boxes of elements that together are its chunks.
    pub fn regions(&self) -> impl Iterator<Item = Region> {
        self.places.iter().map(|&place| self.fields.iter().map(|field| field.elements(place)).collect())
    }

    /// The same chunks, where axis `i` is this set's axis `order[i]`.
    pub(crate) fn transposed(&self, order: &[usize]) -> Self {
        let mut fields = zarr_meta::permuted(&self.fields, order);
        lay_out(&mut fields);
        let moved = |place: &u64| {
            let pairs = fields.iter().zip(order).map(|(new, &axis)| (new, &self.fields[axis]));
            pairs.map(|(new, old)| (place >> old.shift & ((1 << old.bits) - 1)) << new.shift).sum()
        };
        let mut set = Self { places: self.places.iter().map(moved).collect(), fields };
        set.tidy();
        set
    }

    /// It must be [tidied](Self::tidy) after the last insertion.
    pub(crate) fn empty(partitions: Vec<AxisPartition>) -> Self {
        let field = |chunks: AxisPartition| {
            let bits = u64::BITS - chunks.count().saturating_sub(1).leading_zeros();
            Field { chunks, dropped: 0, zeroed: 0, bits, shift: 0 }
        };
        let mut fields: Vec<_> = partitions.into_iter().map(field).collect();
        while fields.iter().map(|field| field.bits).sum::<u32>() >= u64::BITS
            && let Some(widest) = fields.iter_mut().max_by_key(|field| field.bits)
        {
            (widest.bits, widest.dropped) = (widest.bits - 1, widest.dropped + 1);
        }
        lay_out(&mut fields);
        Self { fields, places: Vec::new() }
    }

    pub(crate) fn insert(&mut self, indices: impl Iterator<Item = u64>) {
        if self.places.len() == MAX_PLACES {
            self.tidy();
            while self.places.len() > MAX_PLACES / 2
                && let Some(widest) = self.fields.iter_mut().max_by_key(|field| field.bits - field.zeroed)
            {
                let bit = 1 << (widest.shift + widest.zeroed);
                widest.zeroed += 1;
                self.places.iter_mut().for_each(|place| *place &= !bit);
                self.tidy();
            }
        }
        self.places.push(self.fields.iter().zip(indices).map(|(field, index)| field.value(index)).sum());
    }

    pub(crate) fn tidy(&mut self) {
        self.places.sort_unstable();
        self.places.dedup();
    }

    /// Whether it may hold a chunk that a box of elements touches. The box must not be empty.
    pub fn any(&self, region: &[Range<u64>]) -> bool {
        any_in(&self.places, &self.fields, region, 0)
    }
}

/// Gives each field its bits of a place, the first the highest.
fn lay_out(fields: &mut [Field]) {
    fields.iter_mut().rev().fold(0, |shift, field| {
        field.shift = shift;
        shift + field.bits
    });
}

/// `places` all start with `prefix`, which covers the axes before these.
fn any_in(places: &[u64], fields: &[Field], region: &[Range<u64>], prefix: u64) -> bool {
    let Some((field, later)) = fields.split_first() else { return !places.is_empty() };
    let (chunks, one) = (field.chunks.covering(&region[0]), 1 << field.shift);
    let before = |places: &[u64], limit: u64| places.partition_point(|&place| place < limit);
    let (low, high) = (prefix + field.value(chunks.start), prefix + field.value(chunks.end - 1) + one);
    let mut rest = &places[before(places, low)..before(places, high)];
    while let Some(&first) = rest.first() {
        let prefix = first >> field.shift << field.shift;
        let (same, others) = rest.split_at(before(rest, prefix + one));
        if any_in(same, later, &region[1..], prefix) {
            return true;
        }
        rest = others;
    }
    false
}

#[cfg(test)]
mod tests {
    use zarr_meta::GridAxis;

    use super::*;

    #[test]
    fn no_chunk_is_forgotten_when_places_are_shared() {
        let lengths = [1 << 40, 3, 1 << 30];
        let partitions = lengths.map(|length| AxisPartition::whole(&GridAxis::uniform(length, 1).unwrap()));
        let (mut set, mut rng) = (ChunkSet::empty(partitions.into()), fastrand::Rng::with_seed(2));
        let chunks: Vec<_> =
            (0..MAX_PLACES + 1000).map(|_| [rng.u64(..1 << 18), rng.u64(..2), rng.u64(..1 << 30)]).collect();
        chunks.iter().for_each(|object| set.insert(object.iter().copied()));
        set.tidy();
        assert!(set.places.len() <= MAX_PLACES);
        assert!(chunks.iter().step_by(97).all(|object| set.any(&object.map(|index| index..index + 1))));
        assert!(!set.any(&[0..1 << 40, 2..3, 0..1 << 30]));
    }
}

//! A set of objects in bounded memory: those of a sparse source that exist, or those of a target that changed.

use std::ops::{ControlFlow, Range};

use zarr_array::driver::{Pipeline, StoredArray};
use zarr_meta::{ChunkGrid, Region};

use super::Meter;
use crate::planner::{Ruler, product};

/// Places remembered, 2 MiB of them. Past this, neighbours share one, and their absent objects are probed.
const MAX_PLACES: usize = 1 << 18;
/// So few objects are probed sooner than a listing starts.
const FEW_OBJECTS: u128 = 16;
/// A source with more objects than one page of a listing counts as dense if this many of them all exist.
const PAGE: u128 = 1000;
const SAMPLES: u64 = 32;
/// A listing names so many objects in the time of one probe.
const LISTED_PER_PROBE: u128 = 64;

struct Field {
    objects: Ruler,
    /// Low bits of an object's index that were never kept, and further ones that are zeroed.
    dropped: u32,
    zeroed: u32,
    bits: u32,
    shift: u32,
}

impl Field {
    fn value(&self, index: u64) -> u64 {
        (index >> self.dropped >> self.zeroed << self.zeroed) << self.shift
    }
}

/// Each place is an object's indices packed into one number, the first axis highest.
pub(crate) struct Presence {
    fields: Vec<Field>,
    places: Vec<u64>,
}

impl Presence {
    /// `None` where probing is as cheap: the source is small, nearly dense, or can't be listed.
    pub(crate) fn list(chunks: &StoredArray, selection: &[Range<u64>], meter: &Meter) -> Option<Self> {
        let axes = chunks.objects().axes().iter().zip(selection);
        let rulers: Vec<_> = axes.map(|(axis, side)| Ruler::new(axis, side.clone())).collect();
        let selected = product(rulers.iter().map(Ruler::count));
        let within: Vec<_> = rulers.iter().map(|ruler| ruler.cells(&(0..ruler.count()))).collect();
        if selected <= FEW_OBJECTS || selected > PAGE && looks_dense(chunks, &within) {
            return None;
        }
        let (mut presence, mut listed, mut found) = (Self::empty(rulers), 0, 0);
        let mut gave_up = false;
        let listing = chunks.store().list(chunks.path(), &mut |key| {
            listed += 1;
            if let Some(object) = chunks.parse_key(key)
                && object.iter().zip(&within).all(|(index, range)| range.contains(index))
            {
                found += 1;
                presence.insert(object.iter().zip(&within).map(|(index, range)| index - range.start));
            }
            gave_up = found > selected - selected / 8
                || listed / LISTED_PER_PROBE > selected
                || meter.check().is_err();
            if gave_up { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        presence.tidy();
        // A store that can't list may still be readable. If it isn't, the first read says why.
        (listing.is_ok() && !gave_up).then_some(presence)
    }

    /// The objects of a grid that some boxes touch.
    pub(crate) fn touched(objects: &ChunkGrid, regions: &[Region]) -> Self {
        let mut presence = Self::empty(objects.axes().iter().map(Ruler::whole).collect());
        for object in regions.iter().flat_map(|region| objects.chunks_in(region)) {
            presence.insert(object.iter().copied());
        }
        presence.tidy();
        presence
    }

    fn empty(rulers: Vec<Ruler>) -> Self {
        let field = |objects: Ruler| {
            let bits = u64::BITS - (objects.count() - 1).leading_zeros();
            Field { objects, dropped: 0, zeroed: 0, bits, shift: 0 }
        };
        let mut fields: Vec<_> = rulers.into_iter().map(field).collect();
        while fields.iter().map(|field| field.bits).sum::<u32>() >= u64::BITS
            && let Some(widest) = fields.iter_mut().max_by_key(|field| field.bits)
        {
            (widest.bits, widest.dropped) = (widest.bits - 1, widest.dropped + 1);
        }
        fields.iter_mut().rev().fold(0, |shift, field| {
            field.shift = shift;
            shift + field.bits
        });
        Self { fields, places: Vec::new() }
    }

    fn insert(&mut self, indices: impl Iterator<Item = u64>) {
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

    fn tidy(&mut self) {
        self.places.sort_unstable();
        self.places.dedup();
    }

    /// Whether any object may exist in a box of elements.
    pub(crate) fn any(&self, region: &[Range<u64>]) -> bool {
        any_in(&self.places, &self.fields, region, 0)
    }
}

/// A listing is serial, so it is worth a few probes to find that it would show nothing absent. They are the
/// same in every part of a job.
fn looks_dense(chunks: &StoredArray, objects: &[Range<u64>]) -> bool {
    let sample = |nth: u64| {
        let mut mixed = nth;
        let index = |side: &Range<u64>| {
            // Knuth's multiplier for a linear congruential generator, whose high bits are the good ones.
            mixed = mixed.wrapping_add(1).wrapping_mul(6_364_136_223_846_793_005);
            side.start + ((u128::from(mixed) * u128::from(side.end - side.start)) >> 64) as u64
        };
        chunks.key(&objects.iter().map(index).collect::<Vec<_>>())
    };
    let exists = |nth| chunks.store().stat(&sample(nth)).ok().flatten().map(drop).ok_or(());
    let workers = Pipeline::new(1, chunks.store().profile().requests);
    exists(0).and_then(|()| workers.run(1..SAMPLES, |nth, _| exists(nth))).is_ok()
}

/// `places` all start with `prefix`, which covers the axes before these.
fn any_in(places: &[u64], fields: &[Field], region: &[Range<u64>], prefix: u64) -> bool {
    let Some((field, later)) = fields.split_first() else { return !places.is_empty() };
    let (objects, one) = (field.objects.covering(&region[0]), 1 << field.shift);
    let before = |places: &[u64], limit: u64| places.partition_point(|&place| place < limit);
    let (low, high) = (prefix + field.value(objects.start), prefix + field.value(objects.end - 1) + one);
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
    fn no_object_is_forgotten_when_places_are_shared() {
        let lengths = [1 << 40, 3, 1 << 30];
        let rulers = lengths.map(|length| Ruler::whole(&GridAxis::uniform(length, 1).unwrap()));
        let (mut presence, mut rng) = (Presence::empty(rulers.into()), fastrand::Rng::with_seed(2));
        let objects: Vec<_> =
            (0..MAX_PLACES + 1000).map(|_| [rng.u64(..1 << 18), rng.u64(..2), rng.u64(..1 << 30)]).collect();
        objects.iter().for_each(|object| presence.insert(object.iter().copied()));
        presence.tidy();
        assert!(presence.places.len() <= MAX_PLACES);
        assert!(objects.iter().step_by(97).all(|object| presence.any(&object.map(|index| index..index + 1))));
        assert!(!presence.any(&[0..1 << 40, 2..3, 0..1 << 30]));
    }
}

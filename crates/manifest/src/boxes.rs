//! Sets of chunks, held as boxes.

use crate::tree::{Bounds, Point};
use crate::wire::{Decoded, Decoder, Encoder};

/// Boxes are joined when there are this many, and again each time their number has doubled.
const FIRST_JOIN: usize = 1024;

/// A union of boxes, which may overlap. A dense write of any size comes down to a few.
#[derive(Debug, Clone, Default)]
pub(crate) struct BoxSet {
    boxes: Vec<Bounds>,
    joined: usize,
}

impl BoxSet {
    pub(crate) fn boxes(&self) -> &[Bounds] {
        &self.boxes
    }

    pub(crate) fn add_point(&mut self, point: &Point) {
        self.add(Bounds::point(point));
    }

    /// Adds another set, keeping about `most` boxes. False if it has another number of axes.
    pub(crate) fn extend(&mut self, other: &Self, most: usize) -> bool {
        let fits =
            self.boxes.first().zip(other.boxes.first()).is_none_or(|(a, b)| a.low.len() == b.low.len());
        if fits {
            other.boxes.iter().for_each(|bounds| self.add(bounds.clone()));
            self.coarsen(most);
        }
        fits
    }

    pub(crate) fn add(&mut self, bounds: Bounds) {
        let last_axis = bounds.low.len().saturating_sub(1);
        if !self.boxes.last_mut().is_some_and(|last| absorb(last, &bounds, last_axis)) {
            self.boxes.push(bounds);
        }
        if self.boxes.len() >= FIRST_JOIN.max(2 * self.joined) {
            self.join();
        }
    }

    /// Joins the boxes that make a box together, along each axis in turn.
    pub(crate) fn join(&mut self) {
        let rank = self.boxes.first().map_or(0, |first| first.low.len());
        for axis in (0..rank).rev() {
            self.boxes.sort_unstable_by(|a, b| {
                other_sides(a, axis).cmp(other_sides(b, axis)).then(a.low[axis].cmp(&b.low[axis]))
            });
            self.boxes.dedup_by(|next, kept| absorb(kept, next, axis));
        }
        self.joined = self.boxes.len();
    }

    /// Replaces neighbours by their hulls until about `most` boxes are left. The set only grows.
    pub(crate) fn coarsen(&mut self, most: usize) {
        if self.joined > most {
            self.boxes.sort_unstable_by(|a, b| a.low.cmp(&b.low));
            self.boxes =
                self.boxes.chunks(self.boxes.len().div_ceil(most)).filter_map(Bounds::hull).collect();
            self.joined = self.boxes.len();
        }
    }

    /// Whether any point is in both sets.
    pub(crate) fn meets(&self, other: &Self) -> bool {
        meets(&self.boxes, &other.boxes.iter().collect::<Vec<_>>())
    }

    pub(crate) fn encode(&self, to: &mut Encoder) {
        to.uint(self.boxes.first().map_or(0, |first| first.low.len() as u64));
        to.list(&self.boxes, |to, bounds| bounds.encode(to));
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        let rank = from.rank()?;
        let boxes: Vec<_> = match rank {
            // The one box of an array without axes takes no bytes.
            0 => from.option(|from| Bounds::decode(from, 0))?.into_iter().collect(),
            _ => from.list_of_at_most(1 << 20, |from| Bounds::decode(from, rank))?,
        };
        Ok(Self { joined: boxes.len(), boxes })
    }
}

fn other_sides(bounds: &Bounds, axis: usize) -> impl Iterator<Item = (i64, i64)> {
    (0..bounds.low.len())
        .filter(move |&other| other != axis)
        .map(|other| (bounds.low[other], bounds.high[other]))
}

/// Adds `next` to `kept`, if it lies within that or carries it on along `axis`.
fn absorb(kept: &mut Bounds, next: &Bounds, axis: usize) -> bool {
    if kept.encloses(next) {
        return true;
    }
    let carries_on = other_sides(kept, axis).eq(other_sides(next, axis))
        && (kept.low[axis]..=kept.high[axis].saturating_add(1)).contains(&next.low[axis]);
    if carries_on {
        kept.cover(&next.low, &next.high);
    }
    carries_on
}

/// Halves `ours`, keeping for each half only those of `theirs` that reach its hull.
fn meets(ours: &[Bounds], theirs: &[&Bounds]) -> bool {
    let Some(hull) = Bounds::hull(ours) else { return false };
    let near: Vec<_> = theirs.iter().copied().filter(|other| hull.intersect(other).is_some()).collect();
    let (left, right) = ours.split_at(ours.len() / 2);
    !near.is_empty() && (left.is_empty() || meets(left, &near) || meets(right, &near))
}

//! Finding the stored objects of a selection, at a cost that follows neither a huge grid nor a huge array.

use std::ops::ControlFlow;

use zarr_meta::{ChunkCoord, ChunkGrid};

use super::Job;
use crate::Result;
use crate::store::StoreErrorKind;

/// So few objects are asked for one by one, whatever the array holds.
const FEW: u128 = 32;
/// Keys that can be listed in about the time that it takes to ask for one object.
const KEYS_PER_PROBE: u128 = 8;
/// A list of so many numbers is kept in any case.
const SHORT_LIST: u128 = 256;

/// The objects of a selection that may be stored.
pub(crate) enum Candidates {
    /// Any of them.
    All,
    /// Exactly these. Their coordinates follow each other, as there may be many millions.
    Listed(Vec<u64>),
    /// Exactly these, as a bit for each object of the array in C order. It takes over from a list that passes its size.
    Marked(Vec<u64>),
}

impl Candidates {
    /// How many are stored, in an array of this rank; `None` if that isn't known.
    pub(crate) fn count(&self, rank: usize) -> Option<u128> {
        match self {
            Self::All => None,
            Self::Listed(found) => Some((found.len() / rank) as u128),
            Self::Marked(words) => Some(words.iter().map(|word| u128::from(word.count_ones())).sum()),
        }
    }

    fn add(&mut self, grid: &ChunkGrid, object: &[u64]) {
        match self {
            Self::All => {}
            Self::Listed(found) if (found.len() as u128) < grid.chunk_count() / 64 + SHORT_LIST => {
                found.extend_from_slice(object);
            }
            Self::Listed(found) => {
                let mut marked = Self::Marked(vec![0; grid.chunk_count().div_ceil(64) as usize]);
                found.chunks(object.len()).chain([object]).for_each(|object| marked.add(grid, object));
                *self = marked;
            }
            Self::Marked(words) => {
                let digits = object.iter().zip(grid.axes());
                let nth = digits.fold(0, |nth, (index, axis)| nth * axis.chunk_count() + index);
                words[(nth / 64) as usize] |= 1 << (nth % 64);
            }
        }
    }
}

/// The object with this place in C order.
fn nth_object(grid: &ChunkGrid, mut nth: u64) -> ChunkCoord {
    let mut object = ChunkCoord::from(vec![0; grid.axes().len()]);
    for (index, axis) in object.iter_mut().zip(grid.axes()).rev() {
        (*index, nth) = (nth % axis.chunk_count(), nth / axis.chunk_count());
    }
    object
}

impl Job<'_> {
    /// Lists the array, but gives up once probing each selected object would have been quicker.
    pub(crate) fn candidates(&self) -> Result<Candidates> {
        let grid = self.stored.objects();
        let probes = self.selected.chunks_spanned(grid);
        if probes <= FEW {
            return Ok(Candidates::All);
        }
        let (mut found, mut budget) = (Candidates::Listed(Vec::new()), probes.saturating_mul(KEYS_PER_PROBE));
        let listed = self.stored.store().list(self.stored.path(), &mut |key| {
            if let Some(object) =
                self.stored.parse_key(key).filter(|object| self.selected.touches(grid, object))
            {
                found.add(grid, &object);
            }
            budget = budget.saturating_sub(1);
            if budget == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match listed {
            Ok(()) if budget > 0 => Ok(found),
            Err(error) if error.kind() != StoreErrorKind::Unsupported => Err(error.into()),
            _ => Ok(Candidates::All),
        }
    }

    pub(crate) fn objects<'b>(
        &'b self,
        candidates: &'b Candidates,
    ) -> Box<dyn Iterator<Item = ChunkCoord> + Send + 'b> {
        match candidates {
            Candidates::All => Box::new(self.selected.chunks(self.stored.objects())),
            // A scalar has one object, and is never listed.
            Candidates::Listed(found) => {
                Box::new(found.chunks(self.selected.axes.len()).map(ChunkCoord::from))
            }
            Candidates::Marked(words) => {
                let marks = (0_u64..).zip(words).flat_map(|(at, &word)| {
                    (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * at + bit)
                });
                Box::new(marks.map(|nth| nth_object(self.stored.objects(), nth)))
            }
        }
    }
}

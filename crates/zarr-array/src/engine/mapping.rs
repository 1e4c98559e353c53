//! Where the picked elements of one chunk lie among the values.

use std::ops::Range;

use zarr_codecs::strided::{self, SharedSlice};
use zarr_meta::Region;

use crate::Selected;
use crate::selection::Stretch;

/// Pairs the picked elements of a chunk with their places in the values. Both sides are in C order.
pub(crate) struct Mapping<'a> {
    /// The chunk's declared shape.
    pub(crate) shape: Vec<u64>,
    /// The shape of all the values.
    extent: &'a [u64],
    picked: Picked,
}

enum Picked {
    /// The usual case, for which the codecs crate has tuned copies.
    Box {
        start: Vec<u64>,
        place: Vec<u64>,
        len: Vec<u64>,
    },
    Scattered(Vec<Vec<Stretch>>),
}

/// Calls `$work` with `$size` known at compile time where it is a usual one, so that copying a single
/// element is one instruction and not a call.
macro_rules! with_item_size {
    ($size:ident, $work:expr) => {
        with_item_size!($size, $work, 1 2 4 8)
    };
    ($size:ident, $work:expr, $($usual:literal)*) => {
        match $size {
            $($usual => {
                #[allow(non_upper_case_globals, reason = "it stands in for the variable")]
                const $size: usize = $usual;
                $work
            })*
            _ => $work,
        }
    };
}

impl<'a> Mapping<'a> {
    /// For a chunk that is stored with the elements of `region`, and has at least one of them picked.
    pub(crate) fn new(selected: &Selected, extent: &'a [u64], region: &Region) -> Self {
        let axes = || selected.axes.iter().zip(region.iter()).map(|(picks, side)| picks.within(side.clone()));
        let runs = axes().map(|mut all| all.next().filter(|only| only.is_run() && all.next().is_none()));
        let picked = match runs.collect::<Option<Vec<_>>>() {
            Some(runs) => {
                let each = |field: fn(&Stretch) -> u64| runs.iter().map(field).collect();
                Picked::Box { start: each(|s| s.first), place: each(|s| s.place), len: each(|s| s.len) }
            }
            None => Picked::Scattered(axes().map(Iterator::collect).collect()),
        };
        Self { shape: region.shape(), extent, picked }
    }

    /// The bytes of the values that are the whole chunk, if it lies there in one piece.
    pub(crate) fn contiguous(&self, size: usize) -> Option<Range<usize>> {
        let Picked::Box { place, len, .. } = &self.picked else { return None };
        let leading = len.iter().take_while(|&&len| len == 1).count();
        let is_whole =
            *len == self.shape && len.iter().zip(self.extent).skip(leading + 1).all(|(a, b)| a == b);
        is_whole.then(|| {
            let start =
                place.iter().zip(self.extent).fold(0, |at, (place, extent)| at * extent + place) as usize;
            start * size..(start + len.iter().product::<u64>() as usize) * size
        })
    }

    /// Calls `visit(element, place, count)` for each run of picked elements, by position in C order.
    pub(crate) fn for_each_run(&self, mut visit: impl FnMut(usize, usize, usize)) {
        match &self.picked {
            Picked::Scattered(axes) => self.runs(axes, 0, 0, &mut visit),
            Picked::Box { start, place, len } => {
                let run = |axis: usize| {
                    vec![Stretch {
                        first: start[axis],
                        step: 1,
                        len: len[axis],
                        place: place[axis],
                        reversed: false,
                    }]
                };
                self.runs(&(0..len.len()).map(run).collect::<Vec<_>>(), 0, 0, &mut visit);
            }
        }
    }

    fn runs(
        &self,
        axes: &[Vec<Stretch>],
        element: u64,
        place: u64,
        visit: &mut impl FnMut(usize, usize, usize),
    ) {
        let Some((stretches, inner)) = axes.split_first() else { return visit(0, 0, 1) };
        let axis = self.shape.len() - axes.len();
        // A repeated value may fill more places than can be counted, and never looks at them.
        let (element, place) = (element * self.shape[axis], place.wrapping_mul(self.extent[axis]));
        for stretch in stretches {
            let at = |nth| {
                (element + stretch.first + nth * stretch.step, place.wrapping_add(stretch.place_of(nth)))
            };
            if !inner.is_empty() {
                (0..stretch.len).map(at).for_each(|(element, place)| self.runs(inner, element, place, visit));
            } else if stretch.len > 1 && stretch.is_run() {
                visit(at(0).0 as usize, at(0).1 as usize, stretch.len as usize);
            } else {
                (0..stretch.len)
                    .map(at)
                    .for_each(|(element, place)| visit(element as usize, place as usize, 1));
            }
        }
    }

    /// Copies the picked elements of the chunk to their places.
    ///
    /// # Safety
    /// Nothing else may use these places meanwhile.
    pub(crate) unsafe fn copy_out(&self, chunk: &[u8], values: &SharedSlice<'_>, size: usize) {
        if let Picked::Box { start, place, len } = &self.picked {
            // SAFETY: the box is these places.
            return unsafe { values.copy_box(chunk, &self.shape, start, self.extent, place, len, size) };
        }
        with_item_size!(
            size,
            self.for_each_run(|element, place, count| {
                // SAFETY: the run is among these places.
                let to = unsafe { values.slice_mut(place * size..(place + count) * size) };
                to.copy_from_slice(&chunk[element * size..][..count * size]);
            })
        );
    }

    /// Sets the places of the picked elements to `item`.
    ///
    /// # Safety
    /// Nothing else may use these places meanwhile.
    pub(crate) unsafe fn fill_out(&self, item: &[u8], values: &SharedSlice<'_>) {
        if let Picked::Box { place, len, .. } = &self.picked {
            // SAFETY: the box is these places.
            return unsafe { values.fill_box(self.extent, place, len, item) };
        }
        let size = item.len();
        with_item_size!(
            size,
            self.for_each_run(|_, place, count| {
                // SAFETY: the run is among these places.
                let to = unsafe { values.slice_mut(place * size..(place + count) * size) };
                to.chunks_exact_mut(size).for_each(|to| to.copy_from_slice(item));
            })
        );
    }

    /// Copies the values to the picked elements of the chunk.
    pub(crate) fn copy_in(&self, values: &[u8], chunk: &mut [u8], size: usize) {
        if let Picked::Box { start, place, len } = &self.picked {
            return strided::copy_box(values, self.extent, place, chunk, &self.shape, start, len, size);
        }
        with_item_size!(
            size,
            self.for_each_run(|element, place, count| {
                chunk[element * size..][..count * size]
                    .copy_from_slice(&values[place * size..][..count * size]);
            })
        );
    }

    /// Sets the picked elements of the chunk to `item`.
    pub(crate) fn fill_in(&self, item: &[u8], chunk: &mut [u8]) {
        if let Picked::Box { start, len, .. } = &self.picked {
            return strided::fill_box(chunk, &self.shape, start, len, item);
        }
        let size = item.len();
        with_item_size!(
            size,
            self.for_each_run(|element, _, count| {
                chunk[element * size..][..count * size]
                    .chunks_exact_mut(size)
                    .for_each(|to| to.copy_from_slice(item));
            })
        );
    }
}

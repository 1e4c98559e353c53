//! Fitting a selection to an array.

use std::ops::Range;

use zarr_meta::{ArrayMetadata, ChunkCoord, ChunkGrid, Region};

use super::index::{Cut, Kind};
use super::{Picks, Selection, SelectionError, refuse};

/// A [`Selection`] that has been checked against an array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selected {
    pub(crate) axes: Vec<Picks>,
    /// Which axes an integer has dropped.
    dropped: Vec<bool>,
}

impl Selection {
    /// Fits it to an array, without reading anything.
    ///
    /// # Errors
    /// If an index is out of bounds, there are too many, or a name is not one of the array's dimensions.
    pub fn resolve(&self, array: &ArrayMetadata) -> Result<Selected, SelectionError> {
        let (shape, names) = (array.shape(), array.dimension_names());
        let kinds = self.for_each_axis(&names)?;
        let axes = kinds.iter().zip(shape).enumerate().map(|(axis, (kind, &length))| {
            pick(*kind, length, self.clips).map_err(|problem| {
                let name = names[axis].map(|name| format!(" ({name:?})")).unwrap_or_default();
                refuse!("on axis {axis}{name} of length {length}, {problem}")
            })
        });
        let dropped = kinds.iter().map(|kind| matches!(kind, Some(Kind::At(_)))).collect();
        Ok(Selected { axes: axes.collect::<Result<_, _>>()?, dropped })
    }

    fn for_each_axis(&self, names: &[Option<&str>]) -> Result<Vec<Option<&Kind>>, SelectionError> {
        let mut parts = self.by_position.split(|index| index.0 == Kind::Ellipsis);
        let (head, tail) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if parts.next().is_some() {
            return Err(refuse!("a selection can hold `...` only once"));
        }
        let (given, rank) = (head.len() + tail.len(), names.len());
        let whole = (rank.checked_sub(given))
            .ok_or_else(|| refuse!("the selection has {given} indices, but the array has {rank} axes"))?;
        let mut kinds: Vec<_> = head.iter().map(|index| Some(&index.0)).collect();
        kinds.extend(std::iter::repeat_n(None, whole).chain(tail.iter().map(|index| Some(&index.0))));
        for (name, index) in &self.by_name {
            let known: Vec<_> = names.iter().flatten().collect();
            if known.is_empty() {
                return Err(refuse!("the array has no dimension names, so no {name:?}; select by position"));
            } else if !names.contains(&Some(name)) {
                return Err(refuse!("the array has no dimension {name:?}; it has {known:?}"));
            }
            // A covariance matrix has one dimension twice.
            for (kind, _) in kinds.iter_mut().zip(names).filter(|(_, own)| **own == Some(name)) {
                if kind.replace(&index.0).is_some() {
                    return Err(refuse!("the dimension {name:?} is selected twice"));
                }
            }
        }
        Ok(kinds)
    }
}

fn pick(kind: Option<&Kind>, length: u64, clips: bool) -> Result<Picks, String> {
    let from_start = |index: i128| if index < 0 { index + i128::from(length) } else { index };
    let element = |index: i128| {
        let element = u64::try_from(from_start(index)).ok().filter(|&element| element < length);
        element.ok_or_else(|| format!("the index {index} is out of bounds; counting starts at 0"))
    };
    let position = |cut: Cut| {
        let (index, position) = match cut {
            Cut::Before(index) => (index, from_start(index)),
            Cut::After(index) => (index, from_start(index) + 1),
        };
        match position.clamp(0, length.into()) {
            inside if inside == position || clips => Ok(inside as u64),
            _ => Err(format!("a range that reaches {index} is out of bounds; leave that end open")),
        }
    };
    Ok(match kind {
        None | Some(Kind::Ellipsis) => Picks::stepped(0..length, 1),
        Some(Kind::At(index)) => element(*index).map(|at| Picks::stepped(at..at + 1, 1))?,
        Some(Kind::Range { step: 0, .. }) => return Err("the step can't be 0".into()),
        Some(Kind::Range { low, high, step }) => {
            Picks::stepped(low.map_or(Ok(0), position)?..high.map_or(Ok(length), position)?, *step)
        }
        Some(Kind::List(list)) => Picks::listed(
            list.iter().map(|&index| element(index)).collect::<Result<Vec<_>, _>>()?.into_iter(),
        ),
        Some(Kind::Mask(mask)) if mask.len() as u64 == length => {
            Picks::listed((0..length).filter(|&at| mask[at as usize]))
        }
        Some(Kind::Mask(mask)) => {
            return Err(format!("the mask has {} entries; give one for each element", mask.len()));
        }
    })
}

impl Selected {
    pub(crate) fn of_region(region: &Region) -> Self {
        let axes = region.iter().map(|side| Picks::stepped(side.clone(), 1)).collect();
        Self { axes, dropped: vec![false; region.len()] }
    }

    /// The shape of the values, without the axes that an integer picked from.
    pub fn shape(&self) -> Vec<u64> {
        let kept = self.axes.iter().zip(&self.dropped).filter(|(_, dropped)| !**dropped);
        kept.map(|(picks, _)| picks.len()).collect()
    }

    /// The number of values, saturating.
    pub fn element_count(&self) -> u128 {
        Region::whole(&self.extent()).element_count()
    }

    /// The box that it picks, if it has no steps, gaps or reordering.
    pub fn as_region(&self) -> Option<Region> {
        self.axes.iter().map(Picks::as_range).collect()
    }

    /// The elements that it picks along an axis of the array, in the order of the values.
    #[doc(hidden)]
    pub fn indices(&self, axis: usize) -> Vec<u64> {
        self.axes[axis].indices()
    }

    /// Which axis of the values an axis of the array is; `None` if an integer dropped it.
    #[doc(hidden)]
    pub fn place_of_axis(&self, axis: usize) -> Option<usize> {
        (!self.dropped[axis]).then(|| self.dropped[..axis].iter().filter(|dropped| !**dropped).count())
    }

    /// The shape of the values with every axis kept.
    pub(crate) fn extent(&self) -> Vec<u64> {
        self.axes.iter().map(Picks::len).collect()
    }

    /// The part that gives one box of the values.
    pub(crate) fn at_places(&self, places: &[Range<u64>]) -> Self {
        let axes = self.axes.iter().zip(places).map(|(picks, places)| picks.at_places(places.clone()));
        Self { axes: axes.collect(), dropped: self.dropped.clone() }
    }

    /// Whether every element that a chunk holds is picked.
    pub(crate) fn covers(&self, grid: &ChunkGrid, chunk: &[u64]) -> bool {
        self.spans(grid, chunk).all(|(picks, span)| picks.covers(span))
    }

    /// Whether every element of a box is picked.
    pub(crate) fn covers_region(&self, region: &Region) -> bool {
        self.axes.iter().zip(region.iter()).all(|(picks, side)| picks.covers(side.clone()))
    }

    /// Whether any element that a chunk holds is picked.
    pub(crate) fn touches(&self, grid: &ChunkGrid, chunk: &[u64]) -> bool {
        self.spans(grid, chunk)
            .all(|(picks, span)| picks.first_at(span.start).is_some_and(|at| at < span.end))
    }

    /// The number of places that the elements of a chunk go to, saturating.
    pub(crate) fn count_in(&self, grid: &ChunkGrid, chunk: &[u64]) -> u64 {
        let counts = self.spans(grid, chunk).map(|(picks, span)| picks.within(span).map(|s| s.len).sum());
        counts.fold(1, u64::saturating_mul)
    }

    /// For each axis, its picks and the elements that a chunk holds on it.
    pub(crate) fn spans(
        &self,
        grid: &ChunkGrid,
        chunk: &[u64],
    ) -> impl Iterator<Item = (&Picks, Range<u64>)> {
        let spans = grid.axes().iter().zip(chunk).map(|(axis, &index)| axis.span(index).unwrap_or(0..0));
        self.axes.iter().zip(spans)
    }

    /// At least the number of chunks that it touches, saturating.
    pub(crate) fn chunks_spanned(&self, grid: &ChunkGrid) -> u128 {
        let sides = self.axes.iter().zip(grid.axes()).map(|(picks, axis)| {
            let chunks = axis.chunks_in(picks.bounds(0..axis.length()));
            0..picks.len().min(chunks.end - chunks.start)
        });
        sides.collect::<Region>().element_count()
    }

    /// The chunks that hold a picked element, in C order. Those in between cost nothing.
    pub(crate) fn chunks(&self, grid: &ChunkGrid) -> impl Iterator<Item = ChunkCoord> + Send {
        let from = move |axis: usize, element| grid.axes()[axis].chunk_of(self.axes[axis].first_at(element)?);
        let first: Option<ChunkCoord> = (0..self.axes.len()).map(|axis| from(axis, 0)).collect();
        std::iter::successors(first.clone(), move |at| {
            let step = |axis: usize| Some((axis, from(axis, grid.axes()[axis].span(at[axis])?.end)?));
            let (axis, next) = (0..at.len()).rev().find_map(step)?;
            Some(at[..axis].iter().chain([&next]).chain(&first.as_ref()?[axis + 1..]).copied().collect())
        })
    }
}

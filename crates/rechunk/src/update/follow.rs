//! How an array of a copy follows the edits, resizes and moves of its source.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::Array;
use zarr_array::store::Store;
use zarr_dataset::Conversion;
use zarr_meta::{ArrayMetadata, Region};

use crate::Result;
use crate::source::ArrayChanges;
use crate::spec::ArraySpec;

/// Why an array of the copy can't be brought up to date in part.
pub(super) type Reason = &'static str;

pub(super) const NO_HISTORY: Reason =
    "its snapshot has expired, its selection has changed, or an update was stopped";
pub(super) const OTHER_STEPS: Reason =
    "it was made with another list of labels, order of axes, packing, type or number of bits";
const LISTED: Reason = "its source has changed, and a list of labels is picked from it";
const UNFIT_FILL: Reason = "its source has changed, and has a fill value that its new type can't hold";
const OTHER_LAYOUT: Reason =
    "its chunks or codecs differ from those asked for now, as when a chunk is a whole axis that has grown";
const REPLACED: Reason = "its source was replaced";
const DERIVED: Reason = "it is computed from other arrays";
const SELECTED: Reason = "it is a selection of an array that has moved";
const NO_FILL: Reason = "it has no fill value for the places that a move leaves empty";
const PLAIN: Reason =
    "its source has moved, and only a copy in a repository can follow; make one with `zgrid repo init`";
const MISALIGNED: Reason = "its source has moved by a part of one of its chunks or shards";

/// The changes that bring an array up to date.
pub(super) struct Patch {
    /// The boxes to write again, after it has its new shape and place.
    pub(super) regions: Vec<Region>,
    /// `None` if those stay as they are.
    reshaping: Option<Reshaping>,
}

struct Reshaping {
    old_shape: Vec<u64>,
    /// The old shape without the border objects whose overhang comes into view.
    kept_shape: Vec<u64>,
    /// The move on each axis, in objects.
    shift: Vec<i64>,
}

impl Patch {
    /// For a copy with the metadata `old`. Only one whose store `can_move` chunks follows a shift.
    pub(super) fn following(
        changes: Option<&ArrayChanges>,
        old: &ArrayMetadata,
        array: &ArraySpec,
        can_move: bool,
    ) -> Result<Self, Reason> {
        let (new, in_place) = (&array.target, |regions| Ok(Self { regions, reshaping: None }));
        let is_resized = old.shape() != new.shape();
        if !same_but_for_shape(old, new) {
            return Err(OTHER_LAYOUT);
        }
        if array.is_derived {
            return Err(DERIVED);
        }
        let (old_shape, shift, regions) = match changes {
            None if is_resized => return Err(OTHER_LAYOUT),
            None => return in_place(Vec::new()),
            Some(ArrayChanges::Edited { old_shape, shift, regions }) => (old_shape, shift, regions),
            Some(_) => return Err(REPLACED),
        };
        let steps = &array.steps;
        if !steps.lists.is_empty() {
            return Err(LISTED);
        }
        let casts_fill = |conversion: &Conversion| {
            !conversion.can_fail() || conversion.fill_for(&array.original).is_some()
        };
        if !steps.conversions.first().is_none_or(casts_fill) {
            return Err(UNFIT_FILL);
        }
        // From here on all is by the copy's axes. A shape of another rank matches nothing below.
        let old_shape = old_shape.as_ref().filter(|shape| shape.len() == new.shape().len());
        let (old_shape, shift) = (old_shape.map(|shape| steps.turned(shape)), &steps.turned(shift));
        let regions = &Vec::from_iter(regions.iter().map(|region| Region::from_iter(steps.turned(region))));
        let is_shifted = shift.iter().any(|&elements| elements != 0);
        if array.selection.shape() != array.original.shape() {
            if is_shifted || is_resized {
                return Err(SELECTED);
            }
            let back: Vec<_> =
                steps.turned(&array.selection).iter().map(|side| -side.start.cast_signed()).collect();
            return in_place(regions.iter().filter_map(|region| moved(region, &back, new.shape())).collect());
        }
        if old_shape.as_deref() != Some(old.shape()) {
            return Err(OTHER_LAYOUT);
        } else if !is_shifted && !is_resized {
            return in_place(regions.clone());
        } else if new.has_null_fill() {
            return Err(NO_FILL);
        }
        let in_objects = |(axis, &elements): (&zarr_meta::GridAxis, &i64)| match axis.uniform_edge() {
            Some(edge) if elements % edge.cast_signed() == 0 => Some(elements / edge.cast_signed()),
            _ => (elements == 0).then_some(0),
        };
        let objects = new.layout().write_grid().axes().iter().zip(shift).map(in_objects);
        let objects = objects.collect::<Option<Vec<_>>>().ok_or(MISALIGNED)?;
        if is_shifted && !can_move {
            return Err(PLAIN);
        }

        // A grow or a shift would decode the border chunks, to blank their overhang, and do so outside the
        // memory limit. The job writes them anew instead.
        let (mut regions, mut kept_shape) = (regions.clone(), old.shape().to_vec());
        for (nth, axis) in old.layout().write_grid().axes().iter().enumerate() {
            let last = axis.chunk_count().checked_sub(1).and_then(|last| axis.declared_span(last));
            let shows_more = new.shape()[nth] > axis.length() || shift[nth] < 0;
            if let Some(last) = last.filter(|last| shows_more && last.end > axis.length()) {
                let mut border = Region::whole(old.shape());
                (border[nth].start, kept_shape[nth]) = (last.start, last.start);
                regions.extend(moved(&border, shift, new.shape()));
            }
        }
        Ok(Self {
            regions,
            reshaping: Some(Reshaping { old_shape: old.shape().to_vec(), kept_shape, shift: objects }),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.regions.is_empty() && self.reshaping.is_none()
    }

    /// Moves and resizes the array at `path`. The readers of a plain store see a larger shape only when the update
    /// is published.
    pub(super) fn reshape(&self, store: &Arc<dyn Store>, path: &str, new_shape: &[u64]) -> Result<()> {
        let Some(Reshaping { old_shape, kept_shape, shift }) = &self.reshaping else { return Ok(()) };
        let each = |pick: fn(u64, u64) -> u64| {
            Vec::from_iter(old_shape.iter().zip(new_shape).map(|(&old, &new)| pick(old, new)))
        };
        let array = Array::open(store.clone(), path)?;
        if !store.is_versioned() {
            if each(u64::min) != *old_shape {
                array.resize(each(u64::min))?;
            }
            return Ok(());
        }
        array.resize(&kept_shape[..])?;
        array.resize(each(u64::max))?;
        if shift.iter().any(|&objects| objects != 0) {
            store.shift_chunks(path, shift)?;
            array.refresh()?;
        }
        Ok(array.resize(new_shape)?)
    }
}

/// What is left of a box within `shape` after a move.
fn moved(region: &Region, by: &[i64], shape: &[u64]) -> Option<Region> {
    let side = |(side, &by): (&Range<u64>, &i64)| {
        side.start.saturating_add_signed(by)..side.end.saturating_add_signed(by)
    };
    region.iter().zip(by).map(side).collect::<Region>().intersect(&Region::whole(shape))
}

fn same_but_for_shape(old: &ArrayMetadata, new: &ArrayMetadata) -> bool {
    let bare = |array: &ArrayMetadata| {
        let mut array = array.clone().with_shape(new.shape()).ok()?;
        array.attributes_mut().clear();
        Some(array.to_json())
    };
    bare(old).is_some_and(|old| Some(old) == bare(new))
}

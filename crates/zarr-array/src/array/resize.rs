//! Changing an array's shape. A value that has left the array never shows again.

use std::ops::Range;
use std::sync::Arc;

use zarr_meta::{ArrayMetadata, GridAxis, Region};

use super::{Array, State};
use crate::documents::Summaries;
use crate::{Error, Raw, Result, Selected, ToElement};

impl Array {
    /// Sets the length of each axis. New elements read as the fill value, and chunks that now lie wholly
    /// outside are deleted. The cost follows the stored chunks, not the size of the grid.
    ///
    /// Listed edges are all kept. Where they fall short, they gain one edge for the whole gap.
    ///
    /// # Errors
    /// If the rank differs, a limit is passed or the store is read-only, with nothing changed. If the store
    /// fails, the array has the old shape or the new one, and no value within it is lost.
    pub fn resize(&self, shape: impl AsRef<[u64]>) -> Result<()> {
        self.edit(|old, summaries| self.reshape(old, shape.as_ref(), summaries))
    }

    /// Lengthens `axis` by as much as `values` fill, in C order, and returns the indices that they got.
    /// Appends from many threads take turns.
    ///
    /// # Errors
    /// As [`write`](Self::write) and [`resize`](Self::resize). The array then keeps its old shape.
    pub fn append<T: ToElement>(&self, axis: usize, values: &[T]) -> Result<Range<u64>> {
        let mut shape = self.shape();
        self.check_axis(axis, &shape)?;
        shape[axis] = 1;
        let (step, count) = (Region::whole(&shape).element_count(), values.len() as u128);
        if !count.is_multiple_of(step) {
            return Err(self.mismatch(format!(
                "one step along axis {axis} takes {step} values, and {count} is not a multiple of that"
            )));
        }
        shape[axis] = (count / step.max(1)) as u64;
        self.with_raw(values, |values| self.append_raw(axis, &shape, values))
    }

    /// As [`append`](Self::append), for bytes of this shape, whose other axes must have the array's lengths.
    ///
    /// # Errors
    /// As [`append`](Self::append).
    pub fn append_raw(&self, axis: usize, shape: &[u64], values: Raw<'_>) -> Result<Range<u64>> {
        self.edit(|old, summaries| {
            let before = old.metadata.shape();
            self.check_axis(axis, before)?;
            if shape.len() != before.len() || (0..shape.len()).any(|i| i != axis && shape[i] != before[i]) {
                return Err(self.mismatch(format!(
                    "values of shape {shape:?} can't follow {before:?} along axis {axis}; the other axes must agree"
                )));
            }
            let mut after = before.to_vec();
            after[axis] = before[axis].saturating_add(shape[axis]);
            let (new, added) = (self.resized(old, &after)?, beyond(&after, axis, before[axis]));
            if self.store().is_versioned() {
                // A versioned store takes only chunks within the shape, and shows nothing before a commit.
                self.check_values(old.metadata.data_type(), &added, values)?;
                self.publish(old, &new, summaries)?;
                if let Err(error) = self.write_selected(&new, &added, values) {
                    return self.publish(&new, old, summaries).and(Err(error));
                }
} else {
                // Data first, so that no reader sees the new part before it is whole.
                self.write_selected(&new, &added, values)?;
                self.publish(old, &new, summaries)?;
}
Ok(before[axis]..after[axis])
        })
    }

    /// Sets to the fill value what the border chunks hold past the end of these axes, and returns how many
    /// objects that changed. A shrink leaves old values there, and so may another writer.
    ///
    /// [`resize`](Self::resize) does this by itself. It is for tools that bring the overhang into view in
    /// another way, such as by moving chunks. It must not run beside an append to the same array.
    ///
    /// # Errors
    /// If there is no such axis, the store fails, or a border chunk is damaged.
    #[doc(hidden)]
    pub fn blank_overhang(&self, axes: impl IntoIterator<Item = usize>) -> Result<u64> {
        // It takes no lock on the metadata, as a versioned store calls it from within a resize.
        self.check_writable()?;
        let state = self.state();
        let (grid, shape) = (state.metadata.layout().write_grid(), state.metadata.shape());
        let mut padded = shape.to_vec();
        for axis in axes {
            self.check_axis(axis, shape)?;
            padded[axis] = declared_end(&grid.axes()[axis]);
        }
        self.blank_beyond(&*self.resized(&state, &padded)?, shape)
    }

    fn reshape(&self, old: &State, shape: &[u64], summaries: &Summaries) -> Result<()> {
        let (new, before) = (self.resized(old, shape)?, old.metadata.shape());
        // Until the metadata changes, what is about to be cut off is still part of the array.
        let both: Vec<u64> = before.iter().zip(shape).map(|(&old, &new)| old.max(new)).collect();
        let both = self.resized(old, &both)?;
        self.blank_beyond(&both, before)?;
        self.publish(old, &new, summaries)?;
        for (axis, cuts) in new.metadata.layout().write_grid().axes().iter().enumerate() {
            self.job(old, &beyond(before, axis, declared_end(cuts)))?.delete_objects()?;
        }
        Ok(())
    }

    /// Blanks all that is stored outside `kept`: overhangs, and chunks that an interrupted change left behind.
    fn blank_beyond(&self, state: &State, kept: &[u64]) -> Result<u64> {
        let shape = state.metadata.shape();
        let blank = |axis: usize| self.job(state, &beyond(shape, axis, kept[axis]))?.blank(self.id());
        (0..shape.len()).map(blank).sum()
    }

    fn resized(&self, state: &State, shape: &[u64]) -> Result<Arc<State>> {
        let metadata = ArrayMetadata::clone(&state.metadata).with_shape(shape);
        let state = State::new(metadata.map_err(|cause| Error::metadata(self.place(), cause))?);
        // A new edge may be too long for a codec.
        self.stored(&state)?;
        Ok(state)
    }

    fn check_axis(&self, axis: usize, shape: &[u64]) -> Result<()> {
        if axis < shape.len() {
            return Ok(());
        }
        Err(self.mismatch(format!("there is no axis {axis}: the array has {}, counted from 0", shape.len())))
    }
}

/// The elements of an array from `start` on along one axis.
fn beyond(shape: &[u64], axis: usize, start: u64) -> Selected {
    let mut region = Region::whole(shape);
    region[axis].start = start;
    Selected::of_region(&region)
}

/// Where the last chunk in use ends, overhang included.
fn declared_end(axis: &GridAxis) -> u64 {
    let last = axis.chunk_count().checked_sub(1);
    last.and_then(|last| axis.declared_span(last)).map_or(0, |span| span.end)
}

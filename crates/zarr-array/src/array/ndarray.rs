//! Reading and writing through `ndarray`.

use ndarray::{ArrayD, ArrayRef, Dimension};

use super::Array;
use crate::{Element, Result, Selection, ToElement};

impl Array {
    /// Reads the selected elements with their shape. `D` is `IxDyn`, or their number of axes, such as `Ix2`.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if the selection has another number of axes than `D`.
    pub fn read_ndarray<T: Element, D: Dimension>(
        &self,
        selection: impl Into<Selection>,
    ) -> Result<ndarray::Array<T, D>> {
        let state = self.state();
        let selected = self.resolve(&state, selection)?;
        let shape = selected.shape();
        let unfit = || {
            self.mismatch(format!(
                "the selection has the shape {shape:?}, which this ndarray type can't have"
            ))
        };
        if D::NDIM.is_some_and(|rank| rank != shape.len()) {
            return Err(unfit());
        }
        let values = ArrayD::from_shape_vec(dimensions(&shape), self.read_typed(&state, &selected)?);
        values.and_then(ArrayD::into_dimensionality).map_err(|_| unfit())
    }

    /// Writes values of any memory layout, broadcast to the shape of the selection.
    ///
    /// # Errors
    /// As [`write`](Self::write), or if the values can't be broadcast.
    pub fn write_ndarray<T: ToElement + Clone, D: Dimension>(
        &self,
        selection: impl Into<Selection>,
        values: &ArrayRef<T, D>,
    ) -> Result<()> {
        self.writing(|state| {
            let selected = self.resolve(state, selection)?;
            let (shape, given) = (selected.shape(), values.shape());
            let values = values.broadcast(dimensions(&shape)).ok_or_else(|| {
                self.mismatch(format!("the selection has the shape {shape:?}, but the values have {given:?}"))
            })?;
            let values = values.as_standard_layout();
            self.with_raw(values.as_slice().unwrap_or_default(), |raw| {
                self.write_selected(state, &selected, raw)
            })
        })
    }

    /// As [`append`](Self::append), for values whose other axes must have the array's lengths.
    ///
    /// # Errors
    /// As [`append`](Self::append).
    pub fn append_ndarray<T: ToElement + Clone, D: Dimension>(
        &self,
        axis: usize,
        values: &ArrayRef<T, D>,
    ) -> Result<std::ops::Range<u64>> {
        let shape: Vec<u64> = values.shape().iter().map(|&len| len as u64).collect();
        let values = values.as_standard_layout();
        self.with_raw(values.as_slice().unwrap_or_default(), |raw| self.append_raw(axis, &shape, raw))
    }
}

fn dimensions(shape: &[u64]) -> Vec<usize> {
    shape.iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect()
}

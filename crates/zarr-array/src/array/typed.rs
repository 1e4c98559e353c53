//! Reading and writing elements as Rust values.

use std::borrow::Cow;

use zarr_meta::DataType;

use super::{Array, State};
use crate::element::rust_type;
use crate::{Element, Raw, Result, Selected, Selection, ToElement};

impl Array {
    /// Reads the selected elements, in C order.
    ///
    /// # Errors
    /// If `T` is not the array's type, the selection doesn't fit the array or the memory, the store fails,
    /// or a chunk is damaged. A failure is never read as the fill value.
    pub fn read<T: Element>(&self, selection: impl Into<Selection>) -> Result<Vec<T>> {
        let state = self.state();
        self.read_typed(&state, &self.resolve(&state, selection)?)
    }

    /// Reads the selected elements into `out`, which must have exactly their number. Numbers are decoded
    /// straight into it where a chunk lies there in one piece.
    ///
    /// # Errors
    /// As [`read`](Self::read), after which `out` holds anything.
    pub fn read_into<T: Element>(&self, selection: impl Into<Selection>, out: &mut [T]) -> Result<()> {
        let state = self.state();
        let selected = self.resolve(&state, selection)?;
        self.check_type::<T>(state.metadata.data_type())?;
        self.check_count(&selected, out.len())?;
        if T::PLAIN {
            return self.job(&state, &selected)?.read_packed(T::packed_mut(out), false);
        }
        out.swap_with_slice(&mut self.read_typed(&state, &selected)?);
        Ok(())
    }

    /// Reads one element: `get((3, -1))`, or `get(..)` on a scalar.
    ///
    /// # Errors
    /// As [`read`](Self::read), or if the selection is not one element.
    pub fn get<T: Element>(&self, selection: impl Into<Selection>) -> Result<T> {
        let state = self.state();
        let selected = self.resolve(&state, selection)?;
        if selected.element_count() != 1 {
            let shape = selected.shape();
            return Err(
                self.mismatch(format!("the selection has the shape {shape:?}, not one element; use `read`"))
            );
        }
        Ok(self.read_typed(&state, &selected)?.swap_remove(0))
    }

    /// Writes one value to each selected element, in C order. Where a list repeats an index, the last wins.
    ///
    /// A chunk that ends up as nothing but fill is deleted rather than stored.
    ///
    /// # Errors
    /// Before anything is written, if `T` is not the array's type, the selection doesn't fit the array, or
    /// the values are too few or too many. Later, if the store fails or a chunk that is partly kept is damaged.
    pub fn write<T: ToElement>(&self, selection: impl Into<Selection>, values: &[T]) -> Result<()> {
        self.with_raw(values, |values| self.write_raw(selection, values))
    }

    /// Writes the same value to every selected element.
    ///
    /// # Errors
    /// As [`write`](Self::write).
    pub fn fill<T: ToElement>(&self, selection: impl Into<Selection>, value: T) -> Result<()> {
        let data_type = self.data_type();
        self.check_type::<T>(&data_type)?;
        self.write_raw(selection, Raw::Repeat(&value.item(&data_type)))
    }

    pub(super) fn read_typed<T: Element>(&self, state: &State, selected: &Selected) -> Result<Vec<T>> {
        self.check_type::<T>(state.metadata.data_type())?;
        if T::PLAIN {
            let mut values = self.allocate(selected, size_of::<T>(), T::zeroed)?;
            self.job(state, selected)?.read_packed(T::packed_mut(&mut values), true)?;
            return Ok(values);
        }
        let values = self.read_selected(state, selected)?.to_vec();
        values.ok_or_else(|| {
            self.mismatch("an element is not valid text; use `read_raw` to see its bytes".into())
        })
    }

    pub(super) fn with_raw<T: ToElement, R>(
        &self,
        values: &[T],
        write: impl FnOnce(Raw<'_>) -> Result<R>,
    ) -> Result<R> {
        let data_type = self.data_type();
        self.check_type::<T>(&data_type)?;
        if let Some(packed) = T::packed(values) {
            return write(Raw::Packed(packed));
        }
        let items: Vec<Cow<'_, [u8]>> = values.iter().map(|value| value.item(&data_type)).collect();
        write(Raw::Items(&items.iter().map(AsRef::as_ref).collect::<Vec<_>>()))
    }

    fn check_type<T: ToElement>(&self, data_type: &DataType) -> Result<()> {
        if T::fits(data_type) {
            return Ok(());
        }
        let (given, wanted) = (rust_type(&T::OWN), rust_type(data_type));
        Err(self.mismatch(format!("the elements are {data_type}; use {wanted}, not {given}")))
    }
}

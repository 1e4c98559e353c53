//! The order of axes in a buffer, where it is not the array's own.

use zarr_meta::permuted;

/// How the axes of an array lie in a buffer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AxisOrder {
    /// For each axis of the array, which of the buffer's it is; and the reverse.
    places: Vec<usize>,
    axes: Vec<usize>,
}

impl AxisOrder {
    /// Axis `i` of the array is the buffer's axis `places[i]`. `None` if that changes nothing.
    pub(crate) fn new(places: Vec<usize>) -> Option<Self> {
        let mut axes = Vec::from_iter(0..places.len());
        axes.sort_by_key(|&axis| places[axis]);
        (!places.is_sorted()).then_some(Self { places, axes })
    }

    pub(crate) fn places(&self) -> &[usize] {
        &self.places
    }

    pub(crate) fn axes(&self) -> &[usize] {
        &self.axes
    }

    /// A list by the array's axes, from one by the buffer's.
    pub(crate) fn turned<T: Clone>(&self, entries: &[T]) -> Vec<T> {
        permuted(entries, &self.places)
    }

    /// A list by the buffer's axes, from one by the array's.
    pub(crate) fn unturned<T: Clone>(&self, entries: &[T]) -> Vec<T> {
        permuted(entries, &self.axes)
    }
}

/// A list by the axes of a buffer, which without an `order` are the array's.
pub(crate) fn as_laid<T: Clone>(order: Option<&AxisOrder>, entries: Vec<T>) -> Vec<T> {
    match order {
        Some(order) => order.unturned(&entries),
        None => entries,
    }
}

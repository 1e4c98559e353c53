//! The edges of `auto` chunks. A dimension gets one in all arrays, or xarray could not chunk them together.

use std::cmp::Reverse;
use std::collections::HashMap;

use zarr_meta::{GridAxis, product};

use super::guess::guess_chunk_shape;
use crate::Result;

/// The chunks of one array.
pub(super) struct Chunking<'a> {
    pub(super) names: Vec<Option<&'a str>>,
    /// Those that are `auto` start with an edge of 1.
    pub(super) axes: Vec<GridAxis>,
    /// The length of each axis, or for one that will grow the length to plan for.
    pub(super) lengths: Vec<u64>,
    pub(super) is_auto: Vec<bool>,
    /// The bytes of an element, and the most in a chunk.
    pub(super) item: u64,
    pub(super) bytes: u64,
}

impl<'a> Chunking<'a> {
    /// The levels of a pyramid share names, but not lengths.
    fn dimension(&self, axis: usize) -> Option<(&'a str, u64)> {
        Some((self.names[axis]?, self.axes[axis].length()))
    }

    fn auto_axes(&self) -> Vec<usize> {
        (0..self.axes.len()).filter(|&axis| self.is_auto[axis]).collect()
    }
}

/// The largest array chooses first. A later one takes the edges that are chosen, and shortens them for all only
/// where its chunks would be too large.
pub(super) fn choose_auto_edges(arrays: &mut [Chunking<'_>]) -> Result<()> {
    let mut by_size = Vec::from_iter(arrays.iter_mut());
    by_size
        .sort_by_key(|array| Reverse(product(array.axes.iter().map(GridAxis::length).chain([array.item]))));
    let mut chosen = HashMap::new();
    for array in &mut by_size {
        let known =
            Vec::from_iter((0..array.axes.len()).map(|axis| chosen.get(&array.dimension(axis)?).copied()));
        let (taken, open): (Vec<_>, Vec<_>) =
            array.auto_axes().into_iter().partition(|&axis| known[axis].is_some());
        let smallest = array.axes.iter().map(GridAxis::max_edge).fold(array.item, u64::saturating_mul);
        let with_taken = taken.iter().filter_map(|&axis| known[axis]).fold(smallest, u64::saturating_mul);
        let (free, unit) =
            if with_taken <= array.bytes { (open, with_taken) } else { (array.auto_axes(), smallest) };
        let most = Vec::from_iter(free.iter().map(|&axis| known[axis].unwrap_or(array.lengths[axis])));
        for (axis, edge) in free.into_iter().zip(guess_chunk_shape(&most, unit, array.bytes)) {
            array.axes[axis] = GridAxis::uniform(array.axes[axis].length(), edge)?;
            if let Some(dimension) = array.dimension(axis) {
                chosen.entry(dimension).and_modify(|old: &mut u64| *old = edge.min(*old)).or_insert(edge);
            }
        }
    }
    for array in by_size {
        for axis in array.auto_axes() {
            if let Some(&edge) = array.dimension(axis).and_then(|dimension| chosen.get(&dimension)) {
                array.axes[axis] = GridAxis::uniform(array.axes[axis].length(), edge)?;
            }
        }
    }
    Ok(())
}

//! Estimates to make before a rechunk: chunk shapes, memory and counts of reads.
//!
//! The functions on plain shapes have rechunkit's names. Those that start with `grid_` take a [`ChunkGrid`],
//! regular or rectilinear. All work by arithmetic on each axis, and none walks the chunks. Sizes are in bytes,
//! and totals saturate.
//!
//! ```
//! use rechunk::planning::*;
//!
//! let ideal = calc_ideal_read_chunk_shape(&[6, 4], &[4, 6], None)?;
//! assert_eq!((calc_ideal_read_chunk_mem(&ideal, 4), ideal), (576, vec![12, 12]));
//! assert_eq!(calc_n_chunks(&[100, 100], &[6, 4])?, 425);
//! assert_eq!(calc_n_reads_simple(&[31, 31, 31], &[5, 2, 4], &[4, 5, 3])?, 3952);
//! # Ok::<(), rechunk::Error>(())
//! ```

#[cfg(test)]
mod tests;

use std::ops::Range;

use zarr_meta::limits::MAX_LENGTH;
use zarr_meta::{ChunkCoord, ChunkGrid, GridAxis, Region, product};

pub use crate::spec::guess_chunk_shape;
use crate::{Error, Plan, Result};

/// The number of chunks in an array. For any grid there is [`ChunkGrid::chunk_count`].
///
/// # Errors
/// If the ranks differ, or an edge is 0.
pub fn calc_n_chunks(shape: &[u64], chunk_shape: &[u64]) -> Result<u128> {
    Ok(ChunkGrid::regular(shape, chunk_shape)?.chunk_count())
}

/// The smallest block that holds whole source chunks and whole target chunks: on each axis the least common
/// multiple. With that much in memory, every source chunk is read once.
///
/// Given the array's `shape`, an edge stops at the source chunks that cover its axis.
///
/// # Errors
/// If the ranks differ or an edge is 0; or, without `shape`, if a multiple is longer than any axis can be.
pub fn calc_ideal_read_chunk_shape(
    source: &[u64],
    target: &[u64],
    shape: Option<&[u64]>,
) -> Result<Vec<u64>> {
    let ideal = capped_multiples(source, target, shape)?;
    match (0..ideal.len()).find(|&i| ideal[i] % target[i] != 0 && shape.is_none()) {
        Some(i) => Err(Error::Invalid(format!(
            "the least common multiple of {} and {} is longer than any axis; give the array's shape",
            source[i], target[i]
        ))),
        None => Ok(ideal),
    }
}

/// With no bound on an axis, the longest one that there can be stands in.
fn capped_multiples(source: &[u64], target: &[u64], shape: Option<&[u64]>) -> Result<Vec<u64>> {
    let bounded = |&length: &u64| if length == 0 { MAX_LENGTH } else { length };
    let shape = shape.map_or(vec![MAX_LENGTH; source.len()], |shape| shape.iter().map(bounded).collect());
    grid_ideal_read_shape(&ChunkGrid::regular(&shape, source)?, &ChunkGrid::regular(&shape, target)?)
}

/// As [`calc_ideal_read_chunk_shape`]: on each axis, the longest stretch between two cuts that both grids have.
///
/// # Errors
/// If the grids' shapes differ.
pub fn grid_ideal_read_shape(source: &ChunkGrid, target: &ChunkGrid) -> Result<Vec<u64>> {
    let longest = |(source, target): (&GridAxis, &GridAxis)| {
        let blocks = source.common_sizes(target);
        // The last source chunk is decoded with its overhang.
        let last_chunk = source.declared_span(source.chunk_count().saturating_sub(1));
        let overhang = last_chunk.map_or(0, |span| span.end - source.length());
        let last = blocks.last().map_or(source.max_edge(), |last| last.edge + overhang);
        blocks.iter().map(|run| run.edge).fold(last, u64::max)
    };
    Ok(axis_pairs(source, target)?.map(longest).collect())
}

/// The bytes in a block of this shape.
pub fn calc_ideal_read_chunk_mem(read_shape: &[u64], item_size: u64) -> u128 {
    product(read_shape.iter().copied().chain([item_size]))
}

/// A block of whole source chunks that fits in `max_mem`, as close as it can be to the proportions of the
/// [ideal](calc_ideal_read_chunk_shape) one. It is one source chunk if not even that fits.
///
/// `phase` is how far into a source chunk a selection starts, on each axis. A buffer for the block is longer by
/// that much, and it is the buffer that must fit.
///
/// This is an estimate for tiling by hand; a plan picks cuts that need fewer reads.
///
/// # Errors
/// If the ranks differ, or an edge is 0.
pub fn calc_source_read_chunk_shape(
    source: &[u64],
    target: &[u64],
    item_size: u64,
    max_mem: u64,
    shape: Option<&[u64]>,
    phase: Option<&[u64]>,
) -> Result<Vec<u64>> {
    let ideal = capped_multiples(source, target, shape)?;
    let phase = phase.map_or_else(|| vec![0; source.len()], Vec::from);
    if phase.len() != source.len() {
        return Err(Error::Invalid(format!(
            "the phase {phase:?} must have one entry for each axis of {source:?}"
        )));
    }
    let wanted: Vec<u64> = ideal.iter().zip(source).map(|(ideal, edge)| ideal / edge).collect();
    let room = u128::from(max_mem / item_size.max(1));
    let side = |(i, count): (usize, u64)| (count * source[i]).saturating_add(phase[i]);
    let scaled =
        |scale: u64| wanted.iter().map(move |&n| (((u128::from(n) * u128::from(scale)) >> 64) as u64).max(1));
    // The largest fraction of the ideal that fits, a bit at a time.
    let fits = |scale: &u64| product(scaled(*scale).enumerate().map(side)) <= room;
    let scale = (0..64).rev().fold(0, |scale, bit| Some(scale | 1 << bit).filter(fits).unwrap_or(scale));
    let mut counts: Vec<u64> = scaled(scale).collect();
    // What rounding left over goes first to the axes that are furthest from their ideal.
    let mut order: Vec<usize> = (0..counts.len()).collect();
    order.sort_by_key(|&i| (u128::from(counts[i]) << 64) / u128::from(wanted[i]));
    for i in order {
        let others = product(counts.iter().copied().enumerate().filter(|&(other, _)| other != i).map(side));
        let longest = (room / others) as u64;
        counts[i] = (longest.saturating_sub(phase[i]) / source[i]).clamp(counts[i], wanted[i]);
    }
    Ok(counts.iter().zip(source).map(|(count, edge)| count * edge).collect())
}

/// The reads needed if each target chunk fetches every source chunk that it overlaps.
///
/// # Errors
/// If the ranks differ, or an edge is 0.
pub fn calc_n_reads_simple(shape: &[u64], source: &[u64], target: &[u64]) -> Result<u128> {
    grid_n_reads_simple(&ChunkGrid::regular(shape, source)?, &ChunkGrid::regular(shape, target)?)
}

/// As [`calc_n_reads_simple`].
///
/// # Errors
/// If the grids' shapes differ.
pub fn grid_n_reads_simple(source: &ChunkGrid, target: &ChunkGrid) -> Result<u128> {
    // Each overlap ends at a cut of one grid or the other, and the shared cuts would count twice.
    let overlaps = |(source, target): (&GridAxis, &GridAxis)| {
        let shared: u64 = source.common_sizes(target).iter().map(|run| run.count).sum();
        source.chunk_count() + target.chunk_count() - shared
    };
    Ok(product(axis_pairs(source, target)?.map(overlaps)))
}

/// The reads and the writes of a rechunk in one pass within `max_mem`, of the whole array or of a selection.
///
/// # Errors
/// If the ranks differ or an edge is 0, or if `max_mem` can't hold a source chunk and a target chunk.
pub fn calc_n_reads_rechunker(
    shape: &[u64],
    item_size: u64,
    source: &[u64],
    target: &[u64],
    max_mem: u64,
    selection: Option<&Region>,
) -> Result<(u128, u128)> {
    let selection = selection.cloned().unwrap_or_else(|| Region::whole(shape));
    let (source, target) =
        (ChunkGrid::regular(shape, source)?, ChunkGrid::regular(&selection.shape(), target)?);
    let plan = Plan::for_layouts(&source.into(), &selection, &target.into(), item_size, max_mem, 0)?;
    Ok((plan.source_reads(), plan.target_writes()))
}

/// What [`chunk_range`] does with a chunk that reaches outside the range.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartialChunks {
    /// Gives the part that is inside.
    #[default]
    Clip,
    /// Gives all of it.
    Keep,
    /// Leaves it out.
    Skip,
}

/// The chunks of shape `step` between two corners, in C order, on a grid that starts at 0.
///
/// # Errors
/// If the ranks differ, or a step is 0.
pub fn chunk_range(
    start: &[u64],
    stop: &[u64],
    step: &[u64],
    partial: PartialChunks,
) -> Result<impl Iterator<Item = Region> + Send + use<>> {
    if start.len() != stop.len() {
        return Err(Error::Invalid(format!("the corners {start:?} and {stop:?} differ in rank")));
    }
    let region: Region = start.iter().zip(stop).map(|(&start, &stop)| start.min(stop)..stop).collect();
    grid_chunk_range(&ChunkGrid::regular(stop, step)?, &region, partial)
}

/// As [`chunk_range`].
///
/// # Errors
/// If the region doesn't lie within the grid.
pub fn grid_chunk_range(
    grid: &ChunkGrid,
    region: &Region,
    partial: PartialChunks,
) -> Result<impl Iterator<Item = Region> + Send + use<>> {
    if !Region::whole(grid.shape()).encloses(region) {
        return Err(Error::Invalid(format!("{region} doesn't lie within the shape {:?}", grid.shape())));
    }
    let indices = |(axis, side): (&GridAxis, &Range<u64>)| {
        let all = axis.chunks_in(side.clone());
        let span = |index: u64| axis.declared_span(index).filter(|_| partial == PartialChunks::Skip);
        let skips_first = span(all.start).is_some_and(|span| span.start < side.start);
        let skips_last = all.end > 0 && span(all.end - 1).is_some_and(|span| span.end > side.end);
        all.start + u64::from(skips_first)..all.end - u64::from(skips_last)
    };
    let chunks = ChunkCoord::walk(grid.axes().iter().zip(region.iter()).map(indices).collect());
    let (grid, region) = (grid.clone(), region.clone());
    Ok(chunks.filter_map(move |chunk| match partial {
        PartialChunks::Clip => grid.declared_chunk_region(&chunk)?.intersect(&region),
        PartialChunks::Keep | PartialChunks::Skip => grid.declared_chunk_region(&chunk),
    }))
}

fn axis_pairs<'a>(
    source: &'a ChunkGrid,
    target: &'a ChunkGrid,
) -> Result<impl Iterator<Item = (&'a GridAxis, &'a GridAxis)>> {
    if source.shape() != target.shape() {
        return Err(Error::Invalid(format!(
            "the source grid has the shape {:?} and the target grid {:?}; they must be equal",
            source.shape(),
            target.shape()
        )));
    }
    Ok(source.axes().iter().zip(target.axes()))
}

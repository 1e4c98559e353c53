//! Finding an element in which two arrays differ.

use std::sync::Arc;

use zarr_meta::{ChunkGrid, ElementCoord, Region};

use super::digest::digests;
use super::{Difference, tolerance};
use crate::array::{Blocks, State, item_bytes};
use crate::engine::tile_shape;
use crate::{Array, Error, Result, Selected, Values};

/// Below one stored object in so many, reading whole blocks would mostly compare fill with fill.
const SPARSE: u128 = 16;
/// Larger blocks than this gain nothing, once they hold whole chunks.
const AMPLE_BYTES: u64 = 32 << 20;

pub(super) fn first_difference(
    arrays: &[Array; 2],
    max_mem: u64,
    rtol: Option<f64>,
) -> Result<Option<Difference>> {
    let states = arrays.each_ref().map(Array::state);
    let [a, b] = states.each_ref().map(|state| &*state.metadata);
    if a.shape() != b.shape() {
        return Ok(Some(Difference::Shape([a.shape().into(), b.shape().into()])));
    }
    let rtol = rtol.filter(|_| tolerance::applies(a.data_type(), b.data_type()));
    if a.data_type() != b.data_type() && rtol.is_none() {
        return Ok(Some(Difference::DataType([a.data_type().clone(), b.data_type().clone()])));
    }
    let (shape, size) = (a.shape(), item_bytes(a.data_type()).max(item_bytes(b.data_type())) as u64);
    // Each side has half of the limit, for a block of its values and for its workers. Strings leave more to those.
    let (half, least) = (max_mem / 2, arrays.iter().map(Array::least_memory).max().unwrap_or(0));
    let share = if a.data_type().size().is_some() { half / 4 * 3 } else { half / 4 };
    let block_bytes = half.saturating_sub(least).min(share).max(half / 8);
    let (budget, whole) = ((block_bytes / size).max(1), Region::whole(shape));
    let selected = Selected::of_region(&whole);
    let arrays = arrays.each_ref().map(|array| array.with_worker_memory(half));
    let jobs = [arrays[0].job(&states[0], &selected)?, arrays[1].job(&states[1], &selected)?];
    let candidates = [jobs[0].candidates()?, jobs[1].candidates()?];

    let is_sparse = |side: usize| {
        let stored = candidates[side].count(shape.len());
        stored.is_some_and(|stored| stored * SPARSE < jobs[side].stored.objects().chunk_count())
    };
    let is_mostly_fill = a.fill_value() == b.fill_value()
        && whole.element_count() > budget.into()
        && (is_sparse(0) || is_sparse(1));
    let chunks = jobs.each_ref().map(|job| job.stored.chunks().max_chunk_shape());
    let block = common_block(shape, &chunks, budget, AMPLE_BYTES / size).filter(|_| !is_mostly_fill);
    let grid = ChunkGrid::regular(shape, &block.clone().unwrap_or_else(|| tile_shape(shape, budget)));
    let grid = grid.map_err(|cause| Error::metadata(arrays[0].place(), cause))?;

    let blocks: Box<dyn Iterator<Item = _>> = match block {
        Some(_) => Box::new(grid.chunks_in(&whole)),
        None if a.data_type() != b.data_type() => Box::new(grid.chunks_in(&whole)),
        None => Box::new(digests(&jobs, &candidates, &grid, a.fill_value().as_bytes())?.into_iter()),
    };
    let held = match a.data_type().size() {
        Some(_) => grid.max_chunk_shape().iter().product::<u64>() * size,
        None => block_bytes,
    };
    let arrays = arrays.each_ref().map(|array| array.with_worker_memory(half.saturating_sub(held)));
    let mut parts = Blocks::new(block_bytes.try_into().unwrap_or(usize::MAX));
    for region in blocks.filter_map(|block| grid.chunk_region(&block)) {
        parts.add(std::iter::once(region.to_vec()));
        while let Some(part) = parts.next(|part, most| read_both(&arrays, &states, part.clone().into(), most))
        {
            let (region, values) = part?;
            if let Some(difference) = differ_in(&region, &values, rtol) {
                return Ok(Some(difference));
            }
        }
    }
    Ok(None)
}

/// A block of at most `budget` elements with which no chunk of either side is decoded more than a few times.
fn common_block(shape: &[u64], chunks: &[Vec<u64>; 2], budget: u64, ample: u64) -> Option<Vec<u64>> {
    let count = |block: &[u64]| block.iter().fold(1, |count: u64, &edge| count.saturating_mul(edge));
    let each = |join: fn(u64, u64) -> u64| -> Vec<u64> {
        (0..shape.len()).map(|axis| join(chunks[0][axis], chunks[1][axis]).min(shape[axis]).max(1)).collect()
    };
    // With twice the longer edge, a block's border cuts at most every second chunk.
    let choices = [each(lcm), each(|a, b| lcm(a, b).min(a.max(b).saturating_mul(2)))];
    let mut block = choices.into_iter().find(|block| count(block) <= budget)?;
    let counts: Vec<u64> = shape.iter().zip(&block).map(|(length, &edge)| length.div_ceil(edge)).collect();
    let repeats = tile_shape(&counts, budget.min(ample) / count(&block));
    for ((edge, repeat), &length) in block.iter_mut().zip(repeats).zip(shape) {
        *edge = length.min(*edge * repeat).max(1);
    }
    Some(block)
}

fn lcm(a: u64, b: u64) -> u64 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

/// The values of a box on both sides; `None` if those of either are strings of over `most` bytes.
fn read_both(
    arrays: &[Array; 2],
    states: &[Arc<State>; 2],
    region: Region,
    most: usize,
) -> Result<Option<(Region, [Values; 2])>> {
    let selected = Selected::of_region(&region);
    let Some(a) = arrays[0].read_at_most(&states[0], &selected, most)? else { return Ok(None) };
    Ok(arrays[1].read_at_most(&states[1], &selected, most)?.map(|b| (region, [a, b])))
}

fn differ_in(region: &Region, [a, b]: &[Values; 2], rtol: Option<f64>) -> Option<Difference> {
    if a.as_packed().is_some_and(|packed| Some(packed) == b.as_packed()) {
        return None;
    }
    let is_close =
        |first, second| rtol.is_some_and(|rtol| tolerance::is_close(first, second, a.data_type(), rtol));
    let found = (0..).zip(a.iter().zip(b.iter())).find(|&(_, (a, b))| a != b && !is_close(a, b));
    found.map(|(mut nth, (first, second)): (u64, _)| {
        let mut at: ElementCoord = region.start();
        for (index, side) in at.iter_mut().zip(region.shape()).rev() {
            (*index, nth) = (*index + nth % side, nth / side);
        }
        let (data_type, values) = if a.data_type() == b.data_type() {
            (a.data_type().clone(), [first.into(), second.into()])
        } else {
            tolerance::widened([first, second], a.data_type())
        };
        Difference::Value { at, data_type, values }
    })
}

//! Finding an element in which two arrays differ.

use std::sync::Arc;

use zarr_meta::{ChunkGrid, ElementCoord, Region};

use super::digest::digests;
use super::{Difference, tolerance};
use crate::array::{State, item_bytes};
use crate::engine::{Candidates, tile_shape};
use crate::{Array, Error, Result, Selected};

/// Below one stored object in so many, reading whole blocks would mostly compare fill with fill.
const SPARSE: u128 = 16;
/// Larger blocks than this gain nothing, once they hold whole chunks.
const AMPLE_BYTES: u64 = 32 << 20;

pub(super) fn first_difference(
    arrays: &[Array; 2],
    max_bytes: u64,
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
    let (budget, whole) = ((max_bytes / 2 / size).max(1), Region::whole(shape));
    let selected = Selected::of_region(&whole);
    let jobs = [arrays[0].job(&states[0], &selected)?, arrays[1].job(&states[1], &selected)?];
    let candidates = [jobs[0].candidates()?, jobs[1].candidates()?];

    let is_sparse = |side: usize| match &candidates[side] {
        Candidates::Listed(found) => {
            (found.len() / shape.len()) as u128 * SPARSE < jobs[side].stored.objects().chunk_count()
        }
        Candidates::All => false,
    };
    let is_mostly_fill = a.fill_value() == b.fill_value()
        && whole.element_count() > budget.into()
        && (is_sparse(0) || is_sparse(1));
    let chunks = jobs.each_ref().map(|job| job.stored.chunks().max_chunk_shape());
    let block = common_block(shape, &chunks, budget, AMPLE_BYTES / size).filter(|_| !is_mostly_fill);
    let grid = ChunkGrid::regular(shape, &block.clone().unwrap_or_else(|| tile_shape(shape, budget)));
    let grid = grid.map_err(|cause| Error::metadata(arrays[0].place(), cause))?;

    let mut blocks: Box<dyn Iterator<Item = _>> = match block {
        Some(_) => Box::new(grid.chunks_in(&whole)),
        None if a.data_type() != b.data_type() => Box::new(grid.chunks_in(&whole)),
        None => Box::new(digests(&jobs, &candidates, &grid, a.fill_value().as_bytes())?.into_iter()),
    };
    let differing = |block| differ_in(arrays, &states, &grid.chunk_region(&block)?, rtol).transpose();
    blocks.find_map(differing).transpose()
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

fn differ_in(
    arrays: &[Array; 2],
    states: &[Arc<State>; 2],
    region: &Region,
    rtol: Option<f64>,
) -> Result<Option<Difference>> {
    let selected = Selected::of_region(region);
    let (a, b) =
        (arrays[0].read_selected(&states[0], &selected)?, arrays[1].read_selected(&states[1], &selected)?);
    if a.as_packed().is_some_and(|packed| Some(packed) == b.as_packed()) {
        return Ok(None);
    }
    let is_close =
        |first, second| rtol.is_some_and(|rtol| tolerance::is_close(first, second, a.data_type(), rtol));
    let found = (0..).zip(a.iter().zip(b.iter())).find(|&(_, (a, b))| a != b && !is_close(a, b));
    Ok(found.map(|(mut nth, (first, second)): (u64, _)| {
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
    }))
}

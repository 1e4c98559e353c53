//! What a way through scratch costs, and the merge passes that keep its pieces large.
//!
//! A pass cuts each group into a piece for every tile. So pieces shrink as an array grows, unless passes in between
//! each take a share of the cutting, as in an external merge sort.

use super::input::PlanInput;
use super::partition::{AxisPartition, gcd};
use super::walk::product;

/// Nanoseconds to write a byte to scratch, read it back and delete it: on a solid-state disk, and remote.
const BYTE_COST: [f64; 2] = [2.0, 8.0];

/// A request costs as much as moving so many bytes. The larger an array is, the less of its scratch is in the page
/// cache, and the likelier a spinning disk or a cluster's file system holds it.
fn request_bytes(input: &PlanInput) -> f64 {
    const MOST: f64 = (3 << 19) as f64;
    const MOST_FROM: f64 = (256_u64 << 30) as f64;
    MOST * (input.total_bytes() as f64 / MOST_FROM).min(1.0)
}

/// The pieces that some groups share with boxes of this shape.
fn count(groups: &[AxisPartition], shape: impl Iterator<Item = u64>) -> f64 {
    let pieces = groups.iter().zip(shape).map(|(groups, edge)| {
        let (length, group) = (groups.length(), groups.max_span());
        let shared = length.div_ceil((group / gcd(group, edge)).saturating_mul(edge));
        (groups.count() + length.div_ceil(edge)).saturating_sub(shared).max(1) as f64
    });
    pieces.product()
}

/// The pieces that each pass writes, if the last is read in tiles of this shape.
pub(super) fn counts(passes: &[Vec<AxisPartition>], tile: &[u64]) -> impl Iterator<Item = f64> {
    passes.iter().enumerate().map(move |(nth, groups)| match passes.get(nth + 1) {
        Some(next) => count(groups, next.iter().map(AxisPartition::max_span)),
        None => count(groups, tile.iter().copied()),
    })
}

/// Nanoseconds to pass the array through scratch once, apart from the requests.
pub(super) fn pass_cost(input: &PlanInput) -> f64 {
    input.total_bytes() as f64 * BYTE_COST[usize::from(input.scratch.requests > 0)]
}

/// Nanoseconds of all passes through scratch.
pub(super) fn cost(input: &PlanInput, passes: &[Vec<AxisPartition>], tile: &[u64]) -> f64 {
    let byte_cost = BYTE_COST[usize::from(input.scratch.requests > 0)];
    let request = input.scratch.request_cost().max(request_bytes(input) * byte_cost);
    counts(passes, tile).map(|pieces| pieces * request + pass_cost(input)).sum()
}

/// The shapes of the groups of so many merge passes, on the way from `group` to `tile`. None is larger than `group`,
/// and each pass cuts a group into about as many pieces.
pub(super) fn merged(group: &[u64], tile: &[u64], merges: usize) -> Vec<Vec<u64>> {
    let size = |shape: &[u64]| product(shape.iter().copied()) as f64;
    let mut shape = group.to_vec();
    let step = |passes_left: usize| {
        let tiles: Vec<_> = shape.iter().zip(tile).map(|(&edge, &tile)| edge.div_ceil(tile)).collect();
        let mut cuts = size(&tiles).powf(1.0 / passes_left as f64);
        // The slowest axes are cut first, which keeps rows long.
        for axis in (0..shape.len()).filter(|&axis| tiles[axis] > 1) {
            let kept = ((tiles[axis] as f64 / cuts).round() as u64).clamp(1, tiles[axis]);
            cuts = (cuts * kept as f64 / tiles[axis] as f64).max(1.0);
            shape[axis] = shape[axis].min(kept.saturating_mul(tile[axis]));
        }
        for axis in (0..shape.len()).rev() {
            let room = (size(group) / size(&shape)) as u64;
            let joined = room.min(tile[axis].div_ceil(shape[axis])).max(1);
            shape[axis] = shape[axis].max(tile[axis].min(joined.saturating_mul(shape[axis])));
        }
        shape.clone()
    };
    (2..=merges + 1).rev().map(step).collect()
}

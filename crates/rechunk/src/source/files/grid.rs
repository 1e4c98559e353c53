//! The grid in which a variable of files is read, and what reading it takes.

use zarr_array::store::Profile;
use zarr_meta::{ArrayMetadata, ChunkGrid, GridAxis, Run};
use zarr_refs::{KEPT_INDEX_BYTES, slab_shape};

use super::piece::Piece;
use crate::Result;
use crate::plan::Slabs;
use crate::source::array::{ElementForm, ReadCosts, SourceGrid};

/// The slabs in which a variable without chunks is read. From a disk they should stay in a core's cache while they
/// are read, swapped and copied; from a server they should be worth a request.
const LOCAL_SLAB_BYTES: u64 = 256 << 10;
const REMOTE_SLAB_BYTES: u64 = 4 << 20;
/// The bytes that could be copied in the time that one more read of a local file takes.
const READ_OVERHEAD_BYTES: u64 = 16 << 10;
/// About what is kept of each piece's header.
const PIECE_BYTES: u64 = 768;

#[derive(Debug)]
pub(super) struct Reading {
    pub(super) grid: SourceGrid,
    pub(super) costs: ReadCosts,
    /// Whether the files cut the other axes differently, so that the grid's chunks are not those of each file.
    pub(super) has_mixed_chunks: bool,
}

impl Reading {
    pub(super) fn new(metadata: &ArrayMetadata, axis: Option<usize>, pieces: &[Piece]) -> Result<Self> {
        let (shape, item_size) = (metadata.shape(), ElementForm::of(metadata).size());
        let profiles = pieces.iter().flat_map(|piece| piece.contents.stores()).map(|store| store.profile());
        let profile = profiles.max_by_key(|profile| profile.requests).unwrap_or_default();
        let slab_bytes = if profile.requests == 0 { LOCAL_SLAB_BYTES } else { REMOTE_SLAB_BYTES };
        let stored_size =
            pieces.iter().map(|piece| piece.contents.stored_item_size()).max().unwrap_or(item_size);

        let chunk_shapes = || pieces.iter().filter_map(|piece| piece.contents.chunk_shape());
        let largest = chunk_shapes()
            .map(<[u64]>::to_vec)
            .reduce(|a, b| a.iter().zip(b).map(|(a, b)| b.max(*a)).collect());
        let is_chunked = largest.is_some();
        let edges = largest.unwrap_or_else(|| slab_shape(shape, stored_size, slab_bytes));
        let differs =
            |own: &[u64]| (0..edges.len()).any(|other| Some(other) != axis && own[other] != edges[other]);
        let has_mixed_chunks = chunk_shapes().any(differs);

        let (mut chunk_axes, mut file_axes) = (Vec::new(), Vec::new());
        for (nth, (&length, &edge)) in shape.iter().zip(&edges).enumerate() {
            if Some(nth) == axis && length > 0 {
                chunk_axes
                    .push(axis_of(length, pieces.iter().flat_map(|piece| chunk_runs(piece, nth, edge)))?);
                let lengths = pieces.iter().map(|piece| Run::new(piece.steps.end - piece.steps.start, 1));
                file_axes.push(axis_of(length, lengths)?);
            } else {
                chunk_axes.push(GridAxis::uniform(length, edge)?);
                file_axes.push(GridAxis::uniform(length, length.max(1).next_multiple_of(edge))?);
            }
        }
        let mut grid = SourceGrid::whole(ChunkGrid::from_axes(chunk_axes)?);
        // Chunks of one file often lie side by side.
        if is_chunked && profile.requests > 0 {
            grid.shards = Some(ChunkGrid::from_axes(file_axes)?);
        }

        let elements = grid.chunks.max_chunk_shape().into_iter().fold(1, u64::saturating_mul);
        let mut costs = costs(pieces, profile, elements);
        if !is_chunked && profile.requests == 0 {
            let slowest = grid.chunks.max_chunk_shape().iter().position(|&edge| edge > 1);
            costs.slabs = slowest.map(|axis| Slabs { axis, overhead: READ_OVERHEAD_BYTES });
        }
        Ok(Self { grid, costs, has_mixed_chunks })
    }
}

/// The lengths of a piece's chunks along the join. HDF5 pads a file's last chunk, which must not show.
fn chunk_runs(piece: &Piece, axis: usize, slab_edge: u64) -> [Run; 3] {
    let edge = piece.contents.chunk_shape().map_or(slab_edge, |own| own[axis]);
    let length = piece.steps.end - piece.steps.start;
    let head = (piece.steps.start.next_multiple_of(edge) - piece.steps.start).min(length);
    [Run::new(head, 1), Run::new(edge, (length - head) / edge), Run::new((length - head) % edge, 1)]
}

/// A uniform axis, if the runs make one.
fn axis_of(length: u64, runs: impl Iterator<Item = Run>) -> Result<GridAxis> {
    let listed = GridAxis::listed(length, runs.filter(|run| run.edge > 0 && run.count > 0))?;
    let uniform = GridAxis::uniform(length, listed.max_edge())?;
    Ok(if uniform.sizes() == listed.sizes() { uniform } else { listed })
}

/// For a grid whose largest chunk has so many elements.
fn costs(pieces: &[Piece], profile: Profile, elements: u64) -> ReadCosts {
    let mut costs = ReadCosts { profile, ..ReadCosts::default() };
    let (mut all_indexes, mut largest_index) = (0u64, 0);
    for piece in pieces {
        let (own, stored_size) = (piece.contents.costs(), piece.contents.stored_item_size() as u64);
        let fetched =
            if own.fetched_chunk > 0 { own.fetched_chunk } else { elements.saturating_mul(stored_size) };
        let filling = piece.own_fill.as_ref().map_or(0, |fill| fill.len() as u64);
        let changing =
            filling + piece.conversion.as_ref().map_or(0, |conversion| conversion.bytes_per_element());
        costs.chunk_bytes = costs.chunk_bytes.max(fetched);
        costs.worker_bytes = costs.worker_bytes.max(own.fetch_overhead);
        costs.thread_bytes =
            costs.thread_bytes.max(elements.saturating_mul(changing).saturating_add(own.decoding));
        costs.byte_cost = costs.byte_cost.max(own.byte_cost);
        (all_indexes, largest_index) = (all_indexes.saturating_add(own.index), largest_index.max(own.index));
    }
    let kept_indexes = all_indexes.min(KEPT_INDEX_BYTES.max(largest_index.saturating_mul(4)));
    // An index takes about four times its size while it is being read.
    let indexes = kept_indexes.saturating_add(largest_index.saturating_mul(4));
    costs.profile.fixed_bytes =
        (profile.fixed_bytes + pieces.len() as u64 * PIECE_BYTES).saturating_add(indexes);
    costs
}

//! Some runs of another source along one axis, in any order.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_meta::{ArrayMetadata, ChunkGrid, GridAxis, Region, Run};

use super::array::{
    ArraySource, DecodedBox, Fetched, Inventory, Opening, ReadCosts, SourceGrid, SourceReader, Values, Visit,
};
use crate::Result;
use crate::plan::overlap;

/// Neighbours in the inner source that are in one of its chunks.
#[derive(Debug, Clone)]
struct Piece {
    /// Where it starts here, and what it is there.
    start: u64,
    inner: Range<u64>,
    chunk: u64,
}

/// A source that shows some runs of an axis. Pieces of one inner chunk that follow each other are one chunk here.
#[derive(Debug)]
pub(crate) struct Picked {
    inner: Arc<dyn ArraySource>,
    picks: Picks,
    metadata: ArrayMetadata,
    grid: SourceGrid,
}

#[derive(Debug, Clone)]
struct Picks {
    axis: usize,
    pieces: Arc<[Piece]>,
}

impl Picked {
    /// There is a run at least, and none is empty.
    pub(crate) fn wrap(
        inner: Arc<dyn ArraySource>,
        axis: usize,
        runs: &[Range<u64>],
    ) -> Result<Arc<dyn ArraySource>> {
        let SourceGrid { chunks, shards, mut window } = inner.grid();
        let (cuts, corner, mut pieces, mut length) =
            (&chunks.axes()[axis], window[axis].start, Vec::new(), 0);
        for run in runs.iter().map(|run| run.start + corner..run.end + corner) {
            for chunk in cuts.chunks_in(run.clone()) {
                let shared = overlap(&cuts.span(chunk).unwrap_or_default(), &run);
                pieces.push(Piece {
                    start: length,
                    inner: shared.start - corner..shared.end - corner,
                    chunk,
                });
                length += shared.end - shared.start;
            }
        }
        let edge = |pieces: &[Piece]| pieces.iter().map(|piece| piece.inner.end - piece.inner.start).sum();
        let edges = pieces.chunk_by(|a, b| a.chunk == b.chunk).map(|pieces| Run::new(edge(pieces), 1));
        let listed = GridAxis::listed(length, edges)?;
        let picked = |grid: &ChunkGrid| {
            let mut axes = grid.axes().to_vec();
            axes[axis] = listed.clone();
            ChunkGrid::from_axes(axes)
        };
        window[axis] = 0..length;
        let metadata = inner.metadata().clone().with_shape(&window.shape())?;
        let grid =
            SourceGrid { chunks: picked(&chunks)?, shards: shards.as_ref().map(picked).transpose()?, window };
        Ok(Arc::new(Self { inner, picks: Picks { axis, pieces: pieces.into() }, metadata, grid }))
    }
}

impl Picks {
    /// The pieces of a box, cut to it.
    fn within(&self, region: &[Range<u64>]) -> Vec<Piece> {
        let side = &region[self.axis];
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.start <= side.start) - 1..];
        let cut = |piece: &Piece| {
            let start = piece.start.max(side.start);
            let end = piece.inner.end.min(piece.inner.start + (side.end - piece.start));
            Piece { start, inner: piece.inner.start + (start - piece.start)..end, chunk: piece.chunk }
        };
        later.iter().take_while(|piece| piece.start < side.end).map(cut).collect()
    }

    /// The box of the inner source that holds some pieces of `region`.
    fn around(&self, region: &[Range<u64>], pieces: &[Piece]) -> Region {
        let mut region = Region::from_iter(region.iter().cloned());
        let start = pieces.iter().map(|piece| piece.inner.start).min().unwrap_or(0);
        region[self.axis] = start..pieces.iter().map(|piece| piece.inner.end).max().unwrap_or(0);
        region
    }
}

impl ArraySource for Picked {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn grid(&self) -> SourceGrid {
        self.grid.clone()
    }

    fn costs(&self) -> ReadCosts {
        let mut costs = self.inner.costs();
        costs.slabs.take_if(|slabs| slabs.axis == self.picks.axis);
        // The planner counts the bytes that are picked, and all of a chunk is decoded.
        let edge = |grid: &SourceGrid| grid.chunks.axes()[self.picks.axis].max_edge() as f64;
        costs.byte_cost *= edge(&self.inner.grid()) / edge(&self.grid);
        costs
    }

    fn check_codecs(&self) -> Result<()> {
        self.inner.check_codecs()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let region = self.picks.around(&opening.region, &self.picks.within(&opening.region));
        let inner = self.inner.open(&Opening { region, only: None, ..opening.clone() })?;
        Ok(Box::new(Reader { inner, picks: self.picks.clone() }))
    }
}

struct Reader {
    inner: Box<dyn SourceReader>,
    picks: Picks,
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let (axis, mut fetched) = (self.picks.axis, Fetched::default());
        for pieces in self.picks.within(region).chunk_by(|a, b| a.chunk == b.chunk) {
            fetched +=
                self.inner.read(&self.picks.around(region, pieces), input, permit, &mut |decoded| {
                    let (mut own, side) = (decoded.region.to_vec(), &decoded.region[axis]);
                    let mut start = decoded.values.map_or(vec![0; own.len()], |values| values.start.to_vec());
                    let side_start = start[axis];
                    for piece in pieces {
                        let (first, end) = (piece.inner.start.max(side.start), piece.inner.end.min(side.end));
                        if first < end {
                            let own_first = piece.start + (first - piece.inner.start);
                            own[axis] = own_first..own_first + (end - first);
                            start[axis] = side_start + (first - side.start);
                            let values = decoded.values.map(|values| Values { start: &start, ..values });
                            visit(&DecodedBox { region: &own, values })?;
                        }
                    }
                    Ok(())
                })?;
        }
        Ok(fetched)
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(&self.picks.around(region, &self.picks.within(region)))
    }

    fn inventory(&self) -> Inventory {
        self.inner.inventory()
    }
}

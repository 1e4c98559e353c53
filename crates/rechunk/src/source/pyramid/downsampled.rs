//! A source with one element for each block of another.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_codecs::strided::{copy_box, fill_box};
use zarr_meta::{ArrayMetadata, ChunkGrid, GridAxis, Region, Run};

use super::reduce::{Downsample, Reducer};
use crate::plan::{ChunkSet, volume};
use crate::source::{
    ArraySource, DecodedBox, Fetched, Opening, ReadCosts, SourceGrid, SourceReader, Values, Visit, sized,
};
use crate::{Error, Result};

/// A level keeps the chunk edges of the one above while the blocks of a chunk are within this size.
const WIDE_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone)]
pub(super) struct Downsampled {
    inner: Arc<dyn ArraySource>,
    metadata: ArrayMetadata,
    /// The chunks of `inner`, cut to it, and its own.
    inner_grid: ChunkGrid,
    grid: ChunkGrid,
    reducer: Reducer,
}

impl Downsampled {
    /// Whether each block lies within one chunk of `inner`.
    pub(super) fn can_follow_chunks(inner: &dyn ArraySource, factors: &[u64]) -> Result<bool> {
        let is_aligned = |(axis, &factor): (&GridAxis, &u64)| {
            let runs = axis.sizes();
            let is_last = |nth: usize| nth + 1 == runs.len() && runs[nth].count == 1;
            (0..runs.len()).all(|nth| runs[nth].edge % factor == 0 || is_last(nth))
        };
        Ok(inner.grid().clipped()?.axes().iter().zip(factors).all(is_aligned))
    }

    /// `metadata` has its shape. With `follows_chunks` it has a chunk for each chunk of `inner`.
    pub(super) fn new(
        inner: Arc<dyn ArraySource>,
        metadata: ArrayMetadata,
        factors: Vec<u64>,
        method: Downsample,
        follows_chunks: bool,
    ) -> Result<Self> {
        inner.check_codecs()?;
        let (inner_grid, item) = (inner.grid().clipped()?, metadata.fill_value().as_bytes().len() as u64);
        let edges = inner_grid.max_chunk_shape();
        let is_wide = edges.iter().chain(&factors).copied().fold(item, u64::saturating_mul) <= WIDE_BYTES;
        let own_axis = |(axis, above): (usize, &GridAxis)| {
            let (length, factor) = (metadata.shape()[axis], factors[axis]);
            if factor == 1 {
                Ok(above.clone())
            } else if follows_chunks && above.uniform_edge().is_none() {
                let runs =
                    above.sizes().into_iter().map(|run| Run::new(run.edge.div_ceil(factor), run.count));
                GridAxis::listed(length, runs)
            } else if is_wide && !follows_chunks {
                GridAxis::uniform(length, edges[axis].min(length))
            } else {
                GridAxis::uniform(length, edges[axis].div_ceil(factor))
            }
        };
        let axes = inner_grid.axes().iter().enumerate().map(own_axis).collect::<Result<Vec<_>, _>>()?;
        let reducer = Reducer::new(inner.metadata(), factors, method)
            .map_err(|problem| Error::Invalid(format!("{}: {problem}", inner.describe())))?;
        Ok(Self { inner, metadata, inner_grid, grid: ChunkGrid::from_axes(axes)?, reducer })
    }

    pub(super) fn reducer(&self) -> Reducer {
        self.reducer.clone()
    }

    /// The elements of `inner` that some of its own stand for.
    fn blocks(&self, region: &[Range<u64>]) -> Region {
        let axes = region.iter().zip(&self.reducer.factors).zip(self.inner_grid.shape());
        axes.map(|((side, &factor), &length)| {
            side.start * factor..side.end.saturating_mul(factor).min(length)
        })
        .collect()
    }
}

impl ArraySource for Downsampled {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn grid(&self) -> SourceGrid {
        SourceGrid::whole(self.grid.clone())
    }

    /// A worker reads one chunk of `inner` at a time, into the blocks of one of its own.
    fn costs(&self) -> ReadCosts {
        let (inner, item) = (self.inner.costs(), self.reducer.fill.len() as u64);
        let chunk = Region::whole(&self.grid.max_chunk_shape());
        let blocks = self.blocks(&chunk);
        let bytes = |region: &Region| region.shape().into_iter().fold(item, u64::saturating_mul);
        let held =
            [bytes(&chunk), bytes(&blocks), self.reducer.working_bytes(&blocks.shape()), inner.chunk_bytes];
        ReadCosts {
            chunk_bytes: 0,
            worker_bytes: held.into_iter().fold(inner.worker_bytes, u64::saturating_add),
            byte_cost: inner.byte_cost * self.reducer.factors.iter().product::<u64>() as f64,
            slabs: None,
            ..inner
        }
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let above = Opening { region: self.blocks(&opening.region), only: None, ..opening.clone() };
        let inner = self.inner.open(&above)?;
        let is_whole = opening.region == Region::whole(self.grid.shape());
        let present = inner.present().filter(|_| is_whole && self.reducer.keeps_fill()).map(|present| {
            let shrink = |region: Region| {
                let sides = region.iter().zip(&self.reducer.factors);
                sides.map(|(side, &factor)| side.start / factor..side.end.div_ceil(factor)).collect()
            };
            Arc::new(ChunkSet::touched(&self.grid, present.regions().map(shrink)))
        });
        Ok(Box::new(Reader { inner, source: self.clone(), present, opening: above }))
    }
}

struct Reader {
    inner: Box<dyn SourceReader>,
    source: Downsampled,
    present: Option<Arc<ChunkSet>>,
    opening: Opening,
}

/// The parts into which a grid cuts a region.
fn parts<'a>(grid: &'a ChunkGrid, region: &'a Region) -> impl Iterator<Item = Region> + 'a {
    grid.chunks_in(region).filter_map(|chunk| grid.chunk_region(&chunk)?.intersect(region))
}

/// Copies a box to its place in `out`, which holds the elements of `all`.
pub(super) fn place(decoded: &DecodedBox<'_>, fill: &[u8], all: &Region, out: &mut [u8]) {
    let to = Vec::from_iter(decoded.region.iter().zip(all.iter()).map(|(part, all)| part.start - all.start));
    let (shape, extent) =
        (all.shape(), Vec::from_iter(decoded.region.iter().map(|side| side.end - side.start)));
    match decoded.values {
        Some(from) => copy_box(from.elements, from.shape, from.start, out, &shape, &to, &extent, fill.len()),
        None => fill_box(out, &shape, &to, &extent, fill),
    }
}

impl Reader {
    /// Reads `blocks` of the inner source into `out`. Also gives whether any of them is stored.
    fn gather(
        &self,
        blocks: &Region,
        out: &mut [u8],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
    ) -> Result<(Fetched, bool)> {
        let (mut fetched, mut is_stored) = (Fetched::default(), false);
        for part in parts(&self.source.inner_grid, blocks) {
            // A chunk of a coarse level may stand for all of the source.
            self.opening.check_stop()?;
            fetched += self.inner.read(&part, input, permit, &mut |decoded| {
                place(decoded, &self.source.reducer.fill, blocks, out);
                is_stored |= decoded.values.is_some();
                Ok(())
            })?;
        }
        Ok((fetched, is_stored))
    }
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let (reducer, region) = (&self.source.reducer, Region::from(region.to_vec()));
        let (mut fetched, mut gathered, mut reduced) = (Fetched::default(), Vec::new(), Vec::new());
        let corner = vec![0; region.len()];
        for part in parts(&self.source.grid, &region) {
            if self.present.as_ref().is_some_and(|present| !present.any(&part)) {
                visit(&DecodedBox { region: &part, values: None })?;
                continue;
            }
            let blocks = self.source.blocks(&part);
            let elements = sized(&mut gathered, volume(&blocks) as usize * reducer.fill.len())?;
            let (more, is_stored) = self.gather(&blocks, elements, input, permit)?;
            fetched += more;
            if !is_stored && reducer.keeps_fill() {
                visit(&DecodedBox { region: &part, values: None })?;
                continue;
            }
            permit.compute(|_| {
                let (above, shape) = (blocks.shape(), part.shape());
                let values = Values { elements, heap: &[], shape: &above, start: &corner };
                let elements = reducer.reduce(values, &above, &mut reduced)?;
                visit(&DecodedBox {
                    region: &part,
                    values: Some(Values { elements, shape: &shape, ..values }),
                })
            })?;
        }
        Ok(fetched)
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.present.clone()
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(&self.source.blocks(region))
    }
}

//! Another source, with some steps of nothing before it.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_meta::{ArrayMetadata, ChunkGrid, GridAxis, Region, Run};

use super::array::{
    ArraySource, DecodedBox, Fetched, Inventory, Opening, ReadCosts, SourceGrid, SourceReader, Visit,
};
use crate::Result;

/// A source whose first steps along one axis are absent, and whose others are those of another. Its chunks are never
/// moved undecoded.
#[derive(Debug)]
pub(crate) struct Padded {
    inner: Arc<dyn ArraySource>,
    padding: Padding,
    metadata: ArrayMetadata,
    grid: SourceGrid,
}

#[derive(Debug, Clone, Copy)]
struct Padding {
    axis: usize,
    steps: u64,
}

impl Padded {
    pub(crate) fn wrap(inner: Arc<dyn ArraySource>, axis: usize, steps: u64) -> Result<Arc<dyn ArraySource>> {
        let mut shape = inner.metadata().shape().to_vec();
        shape[axis] += steps;
        let metadata = inner.metadata().clone().with_shape(&shape)?;

        // The grid gains whole chunks and shards at its start, so that the others stay as they are.
        let SourceGrid { chunks, shards, mut window } = inner.grid();
        let added = steps.next_multiple_of(shards.as_ref().unwrap_or(&chunks).axes()[axis].max_edge().max(1));
        window[axis] = window[axis].start + added - steps..window[axis].end + added;
        let shards = shards.map(|shards| lengthened(&shards, axis, added)).transpose()?;
        let grid = SourceGrid { chunks: lengthened(&chunks, axis, added)?, shards, window };
        Ok(Arc::new(Self { inner, padding: Padding { axis, steps }, metadata, grid }))
    }
}

/// A grid with `added` more elements at the start of an axis, in chunks no longer than its own.
fn lengthened(grid: &ChunkGrid, axis: usize, added: u64) -> Result<ChunkGrid> {
    let mut axes = grid.axes().to_vec();
    let (length, edge) = (axes[axis].length() + added, axes[axis].max_edge().max(1));
    axes[axis] = if axes[axis].uniform_edge().is_some() && added.is_multiple_of(edge) {
        GridAxis::uniform(length, edge)?
    } else {
        let before = [Run::new(added % edge, 1), Run::new(edge, added / edge)];
        let before = before.into_iter().filter(|run| run.edge > 0 && run.count > 0);
        GridAxis::listed(length, before.chain(axes[axis].declared_sizes()))?
    };
    Ok(ChunkGrid::from_axes(axes)?)
}

impl Padding {
    /// The part of a box that the inner source has, as that counts it.
    fn inner_part(self, region: &[Range<u64>]) -> Option<Region> {
        let mut part = Region::from_iter(region.iter().cloned());
        let side = &region[self.axis];
        part[self.axis] = side.start.saturating_sub(self.steps)..side.end.saturating_sub(self.steps);
        (!part.is_void()).then_some(part)
    }
}

impl ArraySource for Padded {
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
        self.inner.costs()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let whole = || Region::whole(self.inner.metadata().shape());
        let region = self.padding.inner_part(&opening.region).unwrap_or_else(whole);
        let inner = self.inner.open(&Opening { region, only: None, ..opening.clone() })?;
        Ok(Box::new(Reader { inner, padding: self.padding }))
    }
}

struct Reader {
    inner: Box<dyn SourceReader>,
    padding: Padding,
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let (Padding { axis, steps }, mut own) = (self.padding, region.to_vec());
        if region[axis].start < steps {
            own[axis].end = own[axis].end.min(steps);
            permit.compute(|_| visit(&DecodedBox { region: &own, values: None }))?;
        }
        let Some(part) = self.padding.inner_part(region) else { return Ok(Fetched::default()) };
        self.inner.read(&part, input, permit, &mut |decoded| {
            own.clone_from_slice(decoded.region);
            own[axis] = own[axis].start + steps..own[axis].end + steps;
            visit(&DecodedBox { region: &own, values: decoded.values })
        })
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.padding.inner_part(region).map_or(0, |part| self.inner.version(&part))
    }

    fn inventory(&self) -> Inventory {
        self.inner.inventory()
    }
}

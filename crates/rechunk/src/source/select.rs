//! One box of another source.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_array::store::Advice;
use zarr_meta::{ArrayMetadata, Region};

use super::array::{
    ArraySource, DecodedBox, Fetched, Inventory, Opening, RawChunks, ReadCosts, SourceGrid, SourceReader,
    Visit,
};
use crate::Result;
use crate::plan::ChunkSet;

/// A source that shows one box of another.
#[derive(Debug)]
pub struct Selected {
    inner: Arc<dyn ArraySource>,
    corner: Vec<u64>,
    metadata: ArrayMetadata,
}

impl Selected {
    /// The box `region` of `inner`; or `inner` itself, if that is all of it.
    ///
    /// # Errors
    /// If the layout can't have the box's shape.
    pub fn wrap(inner: Arc<dyn ArraySource>, region: &Region) -> Result<Arc<dyn ArraySource>> {
        if region.shape() == inner.metadata().shape() {
            return Ok(inner);
        }
        let metadata = inner.metadata().clone().with_shape(&region.shape())?;
        Ok(Arc::new(Self { inner, corner: region.start().to_vec(), metadata }))
    }
}

/// A box that counts from `corner`, as the inner source counts it.
fn shifted(region: &[Range<u64>], corner: &[u64]) -> Region {
    region.iter().zip(corner).map(|(side, start)| side.start + start..side.end + start).collect()
}

impl ArraySource for Selected {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn grid(&self) -> SourceGrid {
        let grid = self.inner.grid();
        let selected = shifted(&Region::whole(self.metadata.shape()), &self.corner);
        SourceGrid { window: shifted(&selected, &grid.window.start()), ..grid }
    }

    fn costs(&self) -> ReadCosts {
        self.inner.costs()
    }

    fn has_raw_chunks(&self) -> bool {
        self.inner.has_raw_chunks()
    }

    fn check_codecs(&self) -> Result<()> {
        self.inner.check_codecs()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let opening = Opening { region: shifted(&opening.region, &self.corner), ..opening.clone() };
        Ok(Box::new(Reader { inner: self.inner.open(&opening)?, corner: self.corner.clone() }))
    }
}

struct Reader {
    inner: Box<dyn SourceReader>,
    corner: Vec<u64>,
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let mut own = region.to_vec();
        self.inner.read(&shifted(region, &self.corner), input, permit, &mut |decoded| {
            for ((own, side), start) in own.iter_mut().zip(decoded.region).zip(&self.corner) {
                *own = side.start - start..side.end - start;
            }
            visit(&DecodedBox { region: &own, values: decoded.values })
        })
    }

    fn read_into(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        out: &mut [u8],
    ) -> Result<Option<Fetched>> {
        self.inner.read_into(&shifted(region, &self.corner), input, permit, out)
    }

    fn advise(&self, region: &[Range<u64>], advice: Advice) {
        self.inner.advise(&shifted(region, &self.corner), advice);
    }

    fn raw(&self) -> Option<&dyn RawChunks> {
        self.inner.raw()
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.inner.present()
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(&shifted(region, &self.corner))
    }

    fn inventory(&self) -> Inventory {
        self.inner.inventory()
    }
}

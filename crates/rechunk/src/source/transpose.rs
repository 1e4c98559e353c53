//! Another source, with its axes in another order.
//!
//! Turning each box as it is read can be very slow for whoever gathers the boxes: a map that goes into chunks of
//! time series, with time last, puts one element on each line of the cache. So a job asks for the values
//! [as they lie](SourceReader::untransposed), gathers them so, and turns each target chunk once, just before it
//! is encoded.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_array::store::Advice;
use zarr_codecs::strided::transpose;
use zarr_meta::{ArrayMetadata, Region};

use super::array::{
    ArraySource, DecodedBox, ElementForm, Fetched, Inventory, Opening, ReadCosts, SourceGrid, SourceReader,
    Values, Visit,
};
use super::axis_order::AxisOrder;
use super::strips::{Strip, Strips};
use crate::Result;
use crate::plan::ChunkSet;

/// A source with reordered axes.
#[derive(Debug)]
pub(crate) struct Transposed {
    inner: Arc<dyn ArraySource>,
    order: AxisOrder,
    metadata: ArrayMetadata,
    grid: SourceGrid,
}

impl Transposed {
    pub(crate) fn wrap(inner: Arc<dyn ArraySource>, order: &AxisOrder) -> Result<Arc<dyn ArraySource>> {
        let SourceGrid { chunks, shards, window } = inner.grid();
        let grid = SourceGrid {
            chunks: chunks.transposed(order.places())?,
            shards: shards.map(|shards| shards.transposed(order.places())).transpose()?,
            window: Region::from_iter(order.turned(&window)),
        };
        let metadata = inner.metadata().clone().transposed(order.places())?;
        Ok(Arc::new(Self { inner, order: order.clone(), metadata, grid }))
    }

    fn strips(&self) -> Strips {
        Strips::new(self, [ElementForm::of(&self.metadata).size(); 2])
    }
}

impl ArraySource for Transposed {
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
        costs.thread_bytes = costs.thread_bytes.saturating_add(self.strips().thread_bytes());
        if let Some(slabs) = &mut costs.slabs {
            slabs.axis = self.order.axes()[slabs.axis];
        }
        costs
    }

    fn check_codecs(&self) -> Result<()> {
        self.inner.check_codecs()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let inner = self.inner.open(&Opening {
            region: Region::from_iter(self.order.unturned(&opening.region)),
            only: opening.only.as_ref().map(|only| Arc::new(only.transposed(self.order.axes()))),
            ..opening.clone()
        })?;
        let present = inner.present().map(|present| Arc::new(present.transposed(self.order.places())));
        let (size, strips) = (ElementForm::of(&self.metadata).size(), self.strips());
        Ok(Box::new(Reader {
            unturned: Unturned { inner, order: self.order.clone() },
            present,
            size,
            strips,
        }))
    }
}

/// Its regions are by the new axes, and its values as the inner source gives them.
struct Unturned {
    inner: Box<dyn SourceReader>,
    order: AxisOrder,
}

impl SourceReader for Unturned {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        self.inner.read(&self.order.unturned(region), input, permit, &mut |decoded| {
            visit(&DecodedBox { region: &self.order.turned(decoded.region), values: decoded.values })
        })
    }

    fn read_into(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        out: &mut [u8],
    ) -> Result<Option<Fetched>> {
        self.inner.read_into(&self.order.unturned(region), input, permit, out)
    }

    fn advise(&self, region: &[Range<u64>], advice: Advice) {
        self.inner.advise(&self.order.unturned(region), advice);
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(&self.order.unturned(region))
    }
}

struct Reader {
    unturned: Unturned,
    present: Option<Arc<ChunkSet>>,
    size: usize,
    strips: Strips,
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let (order, start) = (&self.unturned.order, vec![0; region.len()]);
        self.unturned.read(region, input, permit, &mut |decoded| {
            let Some(values) = &decoded.values else { return visit(decoded) };
            self.strips.each(
                &order.unturned(decoded.region),
                values,
                |Strip { region, shape, elements, out }| {
                    transpose(elements, shape, order.places(), out, self.size);
                    let turned = Values {
                        elements: out,
                        heap: values.heap,
                        shape: &order.turned(shape),
                        start: &start,
                    };
                    visit(&DecodedBox { region: &order.turned(region), values: Some(turned) })
                },
            )
        })
    }

    fn untransposed(&self) -> Option<(&dyn SourceReader, &AxisOrder)> {
        Some((&self.unturned, &self.unturned.order))
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.present.clone()
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.unturned.version(region)
    }

    fn inventory(&self) -> Inventory {
        self.unturned.inner.inventory()
    }
}

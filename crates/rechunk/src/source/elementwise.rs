//! Another source, with a change to each element.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_array::store::Advice;
use zarr_dataset::Conversion;
use zarr_meta::ArrayMetadata;

use super::array::{
    ArraySource, DecodedBox, ElementForm, Fetched, Inventory, Opening, ReadCosts, SourceGrid, SourceReader,
    Values, Visit,
};
use super::strips::{Strip, Strips};
use crate::plan::{ChunkSet, unravel};
use crate::{Error, Result};

/// Bytes that are set aside at a time, to be changed in their own place.
const IN_PLACE_BYTES: usize = 8 << 10;

/// A source whose elements are unpacked, cast or rounded while they are in cache.
#[derive(Debug, Clone)]
pub(crate) struct Elementwise {
    inner: Arc<dyn ArraySource>,
    conversion: Conversion,
    metadata: ArrayMetadata,
    /// Whether the inner fill value can be converted. If not, a chunk that isn't stored is an error.
    keeps_fill: bool,
}

impl Elementwise {
    pub(crate) fn wrap(inner: Arc<dyn ArraySource>, conversion: &Conversion) -> Result<Arc<dyn ArraySource>> {
        let metadata = conversion.metadata(inner.metadata().clone())?;
        let keeps_fill = conversion.fill_for(inner.metadata()).is_some();
        Ok(Arc::new(Self { inner, conversion: conversion.clone(), metadata, keeps_fill }))
    }

    /// The bytes of an element before and after.
    fn sizes(&self) -> [usize; 2] {
        [self.inner.metadata(), &self.metadata].map(|array| ElementForm::of(array).size())
    }

    /// Converts elements of `region`, from its `first` on.
    fn convert(&self, region: &[Range<u64>], first: usize, items: &[u8], out: &mut [u8]) -> Result<()> {
        self.conversion.apply(items, out).map_err(|(nth, cause)| {
            let at =
                Vec::from_iter(unravel(region, (first + nth) as u128).into_iter().map(|side| side.start));
            Error::Invalid(format!("{}: at {at:?}, {cause}; choose another --astype", self.describe()))
        })
    }
}

impl ArraySource for Elementwise {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn grid(&self) -> SourceGrid {
        self.inner.grid()
    }

    fn costs(&self) -> ReadCosts {
        let (mut costs, sizes) = (self.inner.costs(), self.sizes());
        costs.thread_bytes = costs.thread_bytes.saturating_add(Strips::new(self, sizes).thread_bytes());
        // The planner counts the bytes of the new type.
        costs.byte_cost *= sizes[0] as f64 / sizes[1] as f64;
        if let Some(slabs) = &mut costs.slabs {
            slabs.overhead = slabs.overhead * sizes[1] as u64 / sizes[0] as u64;
        }
        costs
    }

    fn check_codecs(&self) -> Result<()> {
        self.inner.check_codecs()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        // Under `only` the inner reader may give fill in place of stored values.
        let opening = Opening { only: opening.only.clone().filter(|_| self.keeps_fill), ..opening.clone() };
        let (inner, strips) = (self.inner.open(&opening)?, Strips::new(self, self.sizes()));
        Ok(Box::new(Reader { source: self.clone(), inner, strips }))
    }
}

struct Reader {
    source: Elementwise,
    inner: Box<dyn SourceReader>,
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
        let (source, start) = (&self.source, vec![0; region.len()]);
        self.inner.read(region, input, permit, &mut |decoded| {
            let Some(values) = &decoded.values else {
                if !source.keeps_fill {
                    let fill = source.inner.metadata().fill_value().as_bytes();
                    source.convert(decoded.region, 0, fill, &mut vec![0; source.sizes()[1]])?;
                }
                return visit(decoded);
            };
            self.strips.each(decoded.region, values, |Strip { region, shape, elements, out }| {
                source.convert(region, 0, elements, out)?;
                let values = Values { elements: out, heap: &[], shape, start: &start };
                visit(&DecodedBox { region, values: Some(values) })
            })
        })
    }

    fn read_into(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        out: &mut [u8],
    ) -> Result<Option<Fetched>> {
        let [size, new_size] = self.source.sizes();
        if size != new_size {
            return Ok(None);
        }
        let Some(fetched) = self.inner.read_into(region, input, permit, out)? else { return Ok(None) };
        permit.compute(|_| {
            let mut aside = [0; IN_PLACE_BYTES];
            for (nth, block) in out.chunks_mut(IN_PLACE_BYTES).enumerate() {
                let aside = &mut aside[..block.len()];
                aside.copy_from_slice(block);
                self.source.convert(region, nth * IN_PLACE_BYTES / size, aside, block)?;
            }
            Ok(Some(fetched))
        })
    }

    fn advise(&self, region: &[Range<u64>], advice: Advice) {
        self.inner.advise(region, advice);
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.inner.present().filter(|_| self.source.keeps_fill)
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(region)
    }

    fn inventory(&self) -> Inventory {
        self.inner.inventory()
    }
}

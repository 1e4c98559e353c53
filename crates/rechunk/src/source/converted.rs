//! Another source, with its values spelled as a stored array spells them.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_array::store::Advice;
use zarr_codecs::Handle;
use zarr_codecs::strided::{copy_box, fill_box};
use zarr_dataset::fit::Conversion;
use zarr_meta::ArrayMetadata;

use super::array::{
    ArraySource, DecodedBox, ElementForm, Fetched, Inventory, Opening, ReadCosts, SourceGrid, SourceReader,
    Values, Visit, sized,
};
use crate::Result;

/// A source in another type, packing or unit of time. A value that would change is an error.
#[derive(Debug, Clone)]
pub(crate) struct Converted {
    inner: Arc<dyn ArraySource>,
    conversion: Conversion,
    metadata: ArrayMetadata,
}

impl Converted {
    /// The values of `inner` as elements of `stored`; or `inner` itself, if they are that already.
    pub(crate) fn wrap(
        inner: Arc<dyn ArraySource>,
        conversion: Conversion,
        stored: &ArrayMetadata,
    ) -> Result<Arc<dyn ArraySource>> {
        if conversion.is_copy() {
            return Ok(inner);
        }
        let metadata = stored.clone().with_shape(inner.metadata().shape())?;
        Ok(Arc::new(Self { inner, conversion, metadata }))
    }

    fn forms(&self) -> (ElementForm<'_>, ElementForm<'_>) {
        (ElementForm::of(self.inner.metadata()), ElementForm::of(&self.metadata))
    }
}

impl ArraySource for Converted {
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
        /// Each element is decoded, encoded and checked alone.
        const NANOSECONDS_PER_BYTE: f64 = 25.0;
        let ((from, to), mut costs) = (self.forms(), self.inner.costs());
        let edges = self.inner.grid().chunks.max_chunk_shape();
        let held = edges.into_iter().fold((from.size() + to.size()) as u64, u64::saturating_mul);
        costs.thread_bytes = costs.thread_bytes.saturating_add(held);
        costs.byte_cost += NANOSECONDS_PER_BYTE;
        costs
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        Ok(Box::new(Reader { inner: self.inner.open(opening)?, source: self.clone() }))
    }
}

struct Reader {
    inner: Box<dyn SourceReader>,
    source: Converted,
}

impl Reader {
    fn convert(&self, decoded: &DecodedBox<'_>, visit: &mut Visit<'_>) -> Result<()> {
        let (from, to) = self.source.forms();
        let shape = Vec::from_iter(decoded.region.iter().map(|side| side.end - side.start));
        let (corner, count) = (vec![0; shape.len()], shape.iter().product::<u64>() as usize);
        let (mut old, mut new, mut heap) = (Vec::new(), Vec::new(), Vec::new());
        let (old, new) = (sized(&mut old, count * from.size())?, sized(&mut new, count * to.size())?);
        match decoded.values {
            Some(Values { elements, shape: outer, start, .. }) => {
                copy_box(elements, outer, start, old, &shape, &corner, &shape, from.size());
            }
            None => fill_box(old, &shape, &corner, &shape, from.fill()),
        }

        let old_heap = decoded.values.map_or(&[][..], |values| values.heap);
        let (mut previous, mut converted) = (None, Vec::new());
        for (element, out) in old.chunks_exact(from.size()).zip(new.chunks_exact_mut(to.size())) {
            // Fill and masked values come in long runs.
            if previous != Some(element) {
                let item = if from.is_variable { from.value(element, old_heap) } else { element };
                converted = self.source.conversion.convert(item)?;
                if to.is_variable {
                    converted = Handle::push(&mut heap, &converted).to_vec();
                }
                previous = Some(element);
            }
            out.copy_from_slice(&converted);
        }
        let values = Values { elements: new, heap: &heap, shape: &shape, start: &corner };
        visit(&DecodedBox { region: decoded.region, values: Some(values) })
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
        self.inner.read(region, input, permit, &mut |decoded| self.convert(decoded, visit))
    }

    fn advise(&self, region: &[Range<u64>], advice: Advice) {
        self.inner.advise(region, advice);
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(region)
    }

    fn inventory(&self) -> Inventory {
        self.inner.inventory()
    }
}

//! The end of a stored array, where a job adds to it.

use std::ops::Range;

use zarr_dataset::Encoding;
use zarr_meta::{ArrayMetadata, ChunkGrid, GridAxis, Run};

use crate::Result;

/// Where a job's target lies in a longer array. It starts with the object that holds the source's first step, so
/// that it is a whole array to the planner and the engine. Steps count along `axis`, from the longer array's start.
#[derive(Debug, Clone)]
pub(crate) struct Tail {
    /// The longer array, with its new length.
    pub(crate) whole: ArrayMetadata,
    pub(crate) encoding: Encoding,
    pub(crate) axis: usize,
    /// The steps that the source gives.
    pub(crate) given: Range<u64>,
    /// The length that the array has so far. It isn't below the first of those steps.
    pub(crate) stored_length: u64,
}

impl Tail {
    fn objects(&self) -> &GridAxis {
        &self.whole.layout().write_grid().axes()[self.axis]
    }

    /// The index of its first object.
    pub(crate) fn first_object(&self) -> u64 {
        self.objects().chunk_of(self.given.start).unwrap_or(0)
    }

    /// Its first step.
    pub(crate) fn start(&self) -> u64 {
        let first = self.objects().chunk_of(self.given.start).and_then(|first| self.objects().span(first));
        first.filter(|_| !self.given.is_empty()).map_or(self.given.start, |span| span.start)
    }

    /// Whether any of its steps is stored already.
    pub(crate) fn has_border(&self) -> bool {
        !self.given.is_empty() && self.start() < self.stored_length
    }

    /// The tail as an array of its own. Its objects are declared as those of the longer array are.
    pub(crate) fn metadata(&self) -> Result<ArrayMetadata> {
        let (objects, length) = (self.objects(), self.given.end - self.start());
        let mut axes = self.whole.layout().write_grid().axes().to_vec();
        axes[self.axis] = if objects.uniform_edge().is_some() || length == 0 {
            GridAxis::uniform(length, objects.max_edge())?
        } else {
            let spans = objects.chunks_in(self.given.clone()).filter_map(|at| objects.declared_span(at));
            GridAxis::listed(length, spans.map(|span| Run::new(span.end - span.start, 1)))?
        };
        Ok(self.whole.clone().with_grid(ChunkGrid::from_axes(axes)?)?)
    }
}

//! A source whose chunks go into a cache as they are read: as they are, or downsampled for the next level.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks, for_each_index};
use zarr_codecs::strided::copy_box;
use zarr_meta::{ArrayMetadata, ChunkGrid, Region};

use super::cache::{CacheFile, ChunkCache, Entry};
use super::downsampled::place;
use super::reduce::Reducer;
use crate::Result;
use crate::plan::{ChunkSet, linear, overlap, volume};
use crate::source::{
    ArraySource, DecodedBox, Fetched, Inventory, Opening, RawChunks, ReadCosts, SourceGrid, SourceReader,
    Values, Visit, sized,
};

#[derive(Debug, Clone)]
pub(super) struct Cached {
    inner: Arc<dyn ArraySource>,
    /// The chunks of `inner`, cut to it. Each has the same indices in the cache.
    grid: ChunkGrid,
    cache: Arc<ChunkCache>,
    /// Set if the cache is that of the next level.
    reducer: Option<Reducer>,
}

impl Cached {
    /// Reads from `cache` what it has.
    pub(super) fn new(inner: Arc<dyn ArraySource>, cache: Arc<ChunkCache>) -> Self {
        Self { inner, grid: cache.grid.clone(), cache, reducer: None }
    }

    /// Fills the cache of a level that has a chunk for each chunk of `inner`.
    pub(super) fn feeding(
        inner: Arc<dyn ArraySource>,
        reducer: Reducer,
        cache: Arc<ChunkCache>,
    ) -> Result<Self> {
        Ok(Self { grid: inner.grid().clipped()?, inner, cache, reducer: Some(reducer) })
    }
}

impl ArraySource for Cached {
    fn metadata(&self) -> &ArrayMetadata {
        self.inner.metadata()
    }

    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn grid(&self) -> SourceGrid {
        self.inner.grid()
    }

    fn costs(&self) -> ReadCosts {
        let mut costs = self.inner.costs();
        let pieces =
            self.grid.max_chunk_shape().into_iter().fold(self.cache.item as u64, u64::saturating_mul);
        let rows =
            self.reducer.as_ref().map_or(0, |reducer| reducer.working_bytes(&self.grid.max_chunk_shape()));
        costs.worker_bytes = [pieces, self.cache.chunk_bytes(), rows]
            .into_iter()
            .fold(costs.worker_bytes, u64::saturating_add);
        costs.profile.fixed_bytes += self.cache.list_bytes();
        ReadCosts { slabs: None, ..costs }
    }

    fn has_raw_chunks(&self) -> bool {
        self.inner.has_raw_chunks()
    }

    fn check_codecs(&self) -> Result<()> {
        self.inner.check_codecs()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let inner = self.inner.open(opening)?;
        // A reader of a part may give fill for what lies outside that part.
        if opening.only.is_some() || opening.region != Region::whole(self.grid.shape()) {
            return Ok(inner);
        }
        Ok(match self.cache.open(inner.version(&opening.region))? {
            Some(file) => Box::new(Reader { inner, file, source: self.clone() }),
            None => inner,
        })
    }
}

/// A chunk that comes in several boxes, as when its values are converted on their way.
#[derive(Default)]
struct Pieces {
    chunk: Vec<u64>,
    elements: Vec<u8>,
    count: u128,
}

struct Reader {
    inner: Box<dyn SourceReader>,
    file: Arc<CacheFile>,
    source: Cached,
}

impl Reader {
    fn chunks_in(&self, region: &[Range<u64>]) -> Vec<Range<u64>> {
        self.source.grid.axes().iter().zip(region).map(|(axis, side)| axis.chunks_in(side.clone())).collect()
    }

    fn span(&self, chunk: &[u64]) -> Region {
        self.source
            .grid
            .axes()
            .iter()
            .zip(chunk)
            .map(|(axis, &at)| axis.span(at).unwrap_or_default())
            .collect()
    }

    /// Reads the whole chunks that `region` touches, keeps them, and visits what was asked for.
    fn read_and_keep(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let chunks = self.chunks_in(region);
        let first = self.span(&Vec::from_iter(chunks.iter().map(|side| side.start)));
        let last = self.span(&Vec::from_iter(chunks.iter().map(|side| side.end - 1)));
        let whole = Vec::from_iter(first.iter().zip(last.iter()).map(|(first, last)| first.start..last.end));
        let (mut pieces, mut buffer) = (Pieces::default(), Vec::new());
        self.inner.read(&whole, input, permit, &mut |decoded| {
            self.take(decoded, &mut pieces, &mut buffer)?;
            visit_within(region, decoded, visit)
        })
    }

    /// Keeps a chunk that comes as one box, or as several in a row. Any other is left to be computed again.
    fn take(&self, decoded: &DecodedBox<'_>, pieces: &mut Pieces, buffer: &mut Vec<u8>) -> Result<()> {
        let chunk = Vec::from_iter(self.chunks_in(decoded.region).iter().map(|side| side.start));
        let (span, region) = (self.span(&chunk), Region::from(decoded.region.to_vec()));
        if !span.encloses(&region) || self.file.entry(&chunk) != Entry::Missing {
            return Ok(());
        }
        if span == region {
            return self.keep(&chunk, decoded.values, buffer);
        }
        if pieces.chunk != chunk {
            (pieces.chunk, pieces.count) = (chunk, 0);
        }
        let fill = self.source.metadata().fill_value().as_bytes();
        let elements = sized(&mut pieces.elements, volume(&span) as usize * fill.len())?;
        place(decoded, fill, &span, elements);
        pieces.count += region.element_count();
        if pieces.count < span.element_count() {
            return Ok(());
        }
        let values = Values { elements, heap: &[], shape: &span.shape(), start: &vec![0; span.len()] };
        self.keep(&pieces.chunk, Some(values), buffer)
    }

    fn keep(&self, chunk: &[u64], values: Option<Values<'_>>, buffer: &mut Vec<u8>) -> Result<()> {
        let span = self.span(chunk);
        let (extent, item) = (span.shape(), self.source.cache.item);
        match (values, &self.source.reducer) {
            (None, Some(reducer)) if !reducer.keeps_fill() => Ok(()),
            (None, _) => self.file.put(chunk, None),
            (Some(values), Some(reducer)) => {
                self.file.put(chunk, Some(reducer.reduce(values, &extent, buffer)?))
            }
            (Some(values), None) if values.shape == extent => {
                self.file.put(chunk, Some(&values.elements[..volume(&span) as usize * item]))
            }
            (Some(values), None) => {
                let (elements, corner) =
                    (sized(buffer, volume(&span) as usize * item)?, vec![0; extent.len()]);
                copy_box(
                    values.elements,
                    values.shape,
                    values.start,
                    elements,
                    &extent,
                    &corner,
                    &extent,
                    item,
                );
                self.file.put(chunk, Some(elements))
            }
        }
    }

    /// Visits a part of a chunk that starts at this byte of the file.
    fn read_kept(
        &self,
        (span, at): (&Region, u64),
        part: &[Range<u64>],
        buffer: &mut Vec<u8>,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let (shape, item) = (span.shape(), self.source.cache.item);
        let start = Vec::from_iter(part.iter().zip(span.iter()).map(|(part, all)| part.start - all.start));
        let last = part.iter().zip(span.iter()).map(|(part, all)| part.end - 1 - all.start);
        let first = linear(start.iter().copied().zip(shape.iter().copied())) as usize;
        let end = linear(last.zip(shape.iter().copied())) as usize + 1;
        let elements = sized(buffer, volume(span) as usize * item)?;
        self.file.read(at, first * item..end * item, elements)?;
        let values = Values { elements, heap: &[], shape: &shape, start: &start };
        permit.compute(|_| visit(&DecodedBox { region: part, values: Some(values) }))
    }
}

fn shared(one: &[Range<u64>], other: &[Range<u64>]) -> Vec<Range<u64>> {
    one.iter().zip(other).map(|(one, other)| overlap(one, other)).collect()
}

/// Visits the part of a box that lies in `region`.
fn visit_within(region: &[Range<u64>], decoded: &DecodedBox<'_>, visit: &mut Visit<'_>) -> Result<()> {
    let part = shared(region, decoded.region);
    if part.iter().any(Range::is_empty) {
        return Ok(());
    }
    let Some(values) = decoded.values else { return visit(&DecodedBox { region: &part, values: None }) };
    let start = Vec::from_iter(
        (0..part.len()).map(|axis| values.start[axis] + part[axis].start - decoded.region[axis].start),
    );
    visit(&DecodedBox { region: &part, values: Some(Values { start: &start, ..values }) })
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let chunks = self.chunks_in(region);
        let is_missing =
            |chunk: &[u64]| if self.file.entry(chunk) == Entry::Missing { Ok(()) } else { Err(()) };
        // Chunks that are fetched together can share a request.
        if self.source.reducer.is_some() || for_each_index(&chunks, is_missing).is_ok() {
            return self.read_and_keep(region, input, permit, visit);
        }
        let (mut fetched, mut buffer) = (Fetched::default(), Vec::new());
        for_each_index(&chunks, |chunk| {
            let span = self.span(chunk);
            let part = shared(&span, region);
            match self.file.entry(chunk) {
                Entry::Missing => self.read_and_keep(&part, input, permit, visit).map(|more| fetched += more),
                Entry::Fill => visit(&DecodedBox { region: &part, values: None }),
                Entry::At(at) => self.read_kept((&span, at), &part, &mut buffer, permit, visit),
            }
        })?;
        Ok(fetched)
    }

    fn raw(&self) -> Option<&dyn RawChunks> {
        self.inner.raw()
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.inner.present()
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.inner.version(region)
    }

    fn inventory(&self) -> Inventory {
        self.inner.inventory()
    }
}

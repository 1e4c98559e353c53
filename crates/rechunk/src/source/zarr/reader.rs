//! Fetching and decoding the chunks of a Zarr array.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use zarr_array::driver::{ChunkReader, ComputePermit, EncodedChunks, StoredArray, Workspace, for_each_index};
use zarr_array::store::{Advice, ByteRange, StoreErrorKind};
use zarr_codecs::Context;
use zarr_codecs::strided::fill_box;
use zarr_meta::{ChunkCoord, GridAxis, Region};

use super::checked::CheckedStore;
use super::listing::Listing;
use crate::plan::{ChunkSet, Slabs, overlap, volume};
use crate::source::array::{
    DecodedBox, Fetched, Inventory, Opening, RawChunks, SourceReader, Values, Visit, reserve, sized,
};
use crate::{Error, Result};

/// Shard indexes kept, within the process's own allowance.
const KEPT_INDEX_BYTES: u64 = 4 << 20;

self_cell::self_cell! {
    /// An array, and the reader that keeps its shards open.
    struct OpenArray {
        owner: StoredArray,
        #[not_covariant]
        dependent: ChunkReader,
    }
}

pub(super) struct ZarrReader {
    array: OpenArray,
    listing: Arc<Listing>,
    slabs: Option<Slabs>,
    opening: Opening,
    /// Where there is no listing, the objects that reads have found stored and absent.
    found: [AtomicU64; 2],
}

impl ZarrReader {
    pub(super) fn new(
        stored: &StoredArray,
        listing: Listing,
        slabs: Option<Slabs>,
        opening: Opening,
    ) -> Self {
        let listing = Arc::new(listing);
        let store = Arc::new(CheckedStore { stored: stored.clone(), listing: listing.clone() });
        let kept_indexes = (KEPT_INDEX_BYTES / stored.index_bytes().max(1)) as usize;
        let array = OpenArray::new(stored.in_store(store, stored.path()), |stored| {
            ChunkReader::with_limits(stored, kept_indexes, opening.chunk_limit)
        });
        Self { array, listing, slabs, opening, found: Default::default() }
    }

    fn stored(&self) -> &StoredArray {
        self.array.borrow_owner()
    }

    /// The chunks that some elements touch.
    fn chunks_in(&self, region: &[Range<u64>]) -> Vec<Range<u64>> {
        self.stored()
            .chunks()
            .axes()
            .iter()
            .zip(region)
            .map(|(axis, side)| axis.chunks_in(side.clone()))
            .collect()
    }

    /// The elements of a chunk along one axis, with those past the array's end.
    fn span(&self, chunk: &[u64], axis: usize) -> Range<u64> {
        self.stored().chunks().axes()[axis].declared_span(chunk[axis]).unwrap_or_default()
    }

    /// The part of a box that was opened, counted from the opened box's corner.
    fn relative(&self, region: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
        let side = |(side, opened): (Range<u64>, &Range<u64>)| {
            let side = overlap(&side, opened);
            side.start - opened.start..side.end - opened.start
        };
        region.zip(self.opening.region.iter()).map(side).collect()
    }

    fn is_wanted(&self, chunk: &[u64]) -> bool {
        let mut sets = self.opening.only.iter().chain(&self.listing.present);
        sets.all(|set| set.any(&self.relative((0..chunk.len()).map(|axis| self.span(chunk, axis)))))
    }

    fn fetch_chunks(&self, chunks: &[Range<u64>], out: &mut EncodedChunks) -> Result<Fetched> {
        out.clear();
        if !self.stored().chain().is_variable() {
            reserve(&mut out.bytes, self.stored().encoded_limit(volume(chunks) as u64))?;
        }
        let is_wanted = |chunk: &[u64]| self.is_wanted(chunk);
        let outcome = self.array.with_dependent(|_, reader| reader.fetch_where(chunks, &is_wanted, out));
        outcome.map_err(|error| self.explained(error))?;
        Ok(Fetched { chunks: out.spans.iter().flatten().count() as u64, bytes: out.bytes.len() as u64 })
    }

    /// Counts a chunk where no listing has. One that is read in parts counts with its first part.
    fn count(&self, chunk: &[u64], region: &[Range<u64>], is_stored: bool) {
        let first = |axis: usize| self.span(chunk, axis).start.max(self.opening.region[axis].start);
        if !self.listing.is_listed && (0..chunk.len()).all(|axis| region[axis].start <= first(axis)) {
            self.found[usize::from(!is_stored)].fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Reads only the rows of one chunk that lie in `region`. It declines where that saves little, or anything
    /// is unusual: a whole read then gives the values, or the error.
    fn read_slab(
        &self,
        (chunk, axis): (&[u64], usize),
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Option<Fetched>> {
        let (stored, chain) = (self.stored(), self.stored().chain());
        let (shape, rows) = (stored.chunk_shape(chunk), region[axis].end - region[axis].start);
        if rows > shape[axis] - shape[axis] / 8 - 1 {
            return Ok(None);
        }
        let mut start: Vec<_> =
            (0..chunk.len()).map(|i| region[i].start - self.span(chunk, i).start).collect();
        let row_bytes = shape[axis + 1..].iter().product::<u64>() * chain.item_size() as u64;
        let wanted = start[axis] * row_bytes..(start[axis] + rows) * row_bytes;
        input.clear();
        let (object, bytes) = (stored.store().reader(&stored.key(chunk))?, &mut input.bytes);
        let head = if chain.is_identity() { wanted.clone() } else { 0..chain.part_head_len(&shape) };
        let size = object.read(ByteRange::Span(head), bytes)?;
        let Some(size) = size.filter(|&size| size <= stored.encoded_limit(1)) else { return Ok(None) };
        let (head_len, mut body_start) = (bytes.len(), 0);
        if !chain.is_identity() {
            let Ok(Some(body)) = chain.locate_part(bytes, size, &shape, wanted.clone()) else {
                return Ok(None);
            };
            body_start = body.start;
            object.read(ByteRange::Span(body), bytes)?;
        } else if size != shape[axis] * row_bytes {
            return Ok(None);
        }
        self.count(chunk, region, true);
        let mut slab = shape.clone();
        (slab[axis], start[axis]) = (rows, 0);
        permit.compute(|Workspace { context, elements, .. }| {
            let elements = if chain.is_identity() {
                &bytes[..]
            } else {
                let (head, body) = bytes.split_at(head_len);
                let elements = sized(elements, (rows * row_bytes) as usize)?;
                let decoded = chain.decode_part(head, body, body_start, &shape, wanted, elements, context);
                decoded.map_err(|cause| stored.failed(chunk, cause))?;
                elements
            };
            let values = Values { elements, heap: &[], shape: &slab, start: &start };
            visit(&DecodedBox { region, values: Some(values) })
        })?;
        Ok(Some(Fetched { chunks: 1, bytes: bytes.len() as u64 }))
    }

    /// Decodes a chunk of this declared shape into `out`, which has its size.
    fn decode_chunk(
        &self,
        chunk: (&[u64], &[u64]),
        encoded: &[u8],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        context: &mut Context,
    ) -> Result<()> {
        heap.clear();
        if let Some(limit) = self.opening.chunk_limit {
            context.set_limit(limit);
        }
        self.stored().decode(chunk, encoded, out, heap, context).map_err(|error| self.explained(error))
    }

    /// Where the limit that was passed is the user's, it says so.
    fn explained(&self, error: zarr_array::Error) -> Error {
        let place = match &error {
            _ if self.opening.chunk_limit.is_none() => return error.into(),
            zarr_array::Error::Store(error) if error.kind() == StoreErrorKind::TooLarge => error.place(),
            zarr_array::Error::Codec { place, cause: zarr_codecs::Error::Limit(_), .. } => place,
            _ => return error.into(),
        };
        self.opening.too_long(place)
    }
}

/// The index of a box of one chunk.
fn only_chunk(chunks: &[Range<u64>]) -> Option<Vec<u64>> {
    (volume(chunks) == 1).then(|| chunks.iter().map(|side| side.start).collect())
}

impl SourceReader for ZarrReader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let chunks = self.chunks_in(region);
        if let Some(Slabs { axis, .. }) = self.slabs
            && let Some(chunk) = only_chunk(&chunks)
            && let Some(fetched) = self.read_slab((&chunk, axis), region, input, permit, visit)?
        {
            return Ok(fetched);
        }
        let (fetched, chain) = (self.fetch_chunks(&chunks, input)?, self.stored().chain());
        let mut all_encoded = (0..input.spans.len()).map(|nth| input.get(nth));
        let (mut part, mut start, mut shape) =
            (region.to_vec(), vec![0; region.len()], vec![0; region.len()]);
        permit.compute(|Workspace { context, elements, heap }| {
            for_each_index(&chunks, |chunk| {
                for axis in 0..chunk.len() {
                    let span = self.span(chunk, axis);
                    part[axis] = overlap(&span, &region[axis]);
                    (start[axis], shape[axis]) = (part[axis].start - span.start, span.end - span.start);
                }
                let encoded = all_encoded.next().flatten();
                self.count(chunk, region, encoded.is_some());
                let Some(encoded) = encoded else {
                    return visit(&DecodedBox { region: &part, values: None });
                };
                let len = shape.iter().product::<u64>() as usize * chain.item_size();
                let elements = if chain.is_identity() && encoded.len() == len {
                    encoded
                } else {
                    let elements = sized(elements, len)?;
                    self.decode_chunk((chunk, &shape), encoded, elements, heap, context)?;
                    elements
                };
                let values = Values { elements, heap, shape: &shape, start: &start };
                visit(&DecodedBox { region: &part, values: Some(values) })
            })
        })?;
        Ok(fetched)
    }

    fn read_into(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        out: &mut [u8],
    ) -> Result<Option<Fetched>> {
        let chunks = self.chunks_in(region);
        let is_whole = |chunk: &Vec<u64>| (0..chunk.len()).all(|axis| self.span(chunk, axis) == region[axis]);
        let Some(chunk) = only_chunk(&chunks).filter(is_whole) else { return Ok(None) };
        let (fetched, shape) = (self.fetch_chunks(&chunks, input)?, self.stored().chunk_shape(&chunk));
        self.count(&chunk, region, fetched.chunks > 0);
        match input.get(0) {
            Some(encoded) => permit.compute(|Workspace { context, heap, .. }| {
                self.decode_chunk((&chunk, &shape), encoded, out, heap, context)
            })?,
            None => fill_box(out, &shape, &vec![0; shape.len()], &shape, self.stored().chain().fill()),
        }
        Ok(Some(fetched))
    }

    fn advise(&self, region: &[Range<u64>], advice: Advice) {
        let stored = self.stored();
        let within = |(axis, side): (&GridAxis, &Range<u64>)| {
            let Range { start, end } = axis.chunks_in(side.clone());
            let sticks_out = |object| axis.span(object).is_none_or(|span| overlap(&span, side) != span);
            let first = start + u64::from(sticks_out(start));
            first..first.max(end - u64::from(sticks_out(end - 1)))
        };
        let objects: Vec<_> = stored.objects().axes().iter().zip(region).map(within).collect();
        for object in ChunkCoord::walk(objects) {
            stored.store().advise(&stored.key(&object), 0..u64::MAX, advice);
        }
    }

    fn raw(&self) -> Option<&dyn RawChunks> {
        Some(self)
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.listing.present.clone()
    }

    fn version(&self, region: &[Range<u64>]) -> u64 {
        self.listing.version(&self.relative(region.iter().cloned()))
    }

    fn inventory(&self) -> Inventory {
        let mut inventory = self.listing.inventory.clone();
        inventory.objects += self.found[0].load(Ordering::Relaxed);
        inventory.absent += u128::from(self.found[1].load(Ordering::Relaxed));
        inventory
    }
}

impl RawChunks for ZarrReader {
    fn fetch(&self, chunks: &[Range<u64>], out: &mut EncodedChunks) -> Result<Fetched> {
        let (fetched, stored) = (self.fetch_chunks(chunks, out)?, self.stored());
        let everything = Region::whole(stored.chunks().shape());
        let mut all_encoded = (0..out.spans.len()).map(|nth| out.get(nth));
        for_each_index(chunks, |chunk| {
            let encoded = all_encoded.next().flatten();
            self.count(chunk, &everything, encoded.is_some());
            let Some(encoded) = encoded else { return Ok(()) };
            stored
                .chain()
                .check_chunk(encoded, &stored.chunk_shape(chunk))
                .map_err(|cause| stored.failed(chunk, cause))
        })?;
        Ok(fetched)
    }

    fn decode(
        &self,
        chunk: &[u64],
        encoded: &[u8],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        context: &mut Context,
    ) -> Result<()> {
        self.decode_chunk((chunk, &self.stored().chunk_shape(chunk)), encoded, out, heap, context)
    }
}

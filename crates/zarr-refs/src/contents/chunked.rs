//! Elements that lie in chunks, which an index lists.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::for_each_index;
use zarr_array::store::{ByteRange, StoreError};
use zarr_codecs::{Chain, strided};

use super::{Block, Buffers, Contents, Costs, Fetched, Values, byte_len};
use crate::element::Element;
use crate::fault::{Fault, Result, damaged};
use crate::filters::Filters;
use crate::hdf5;
use crate::index::{CachedIndex, Entry, Index, Numbering};
use crate::object::{Object, reserve};

/// The most that a chunk of strings may take in a file of its own.
const MAX_STRING_CHUNK_BYTES: u64 = 1 << 31;

#[derive(Debug)]
pub(crate) struct Chunked {
    pub(crate) chunk_shape: Vec<u64>,
    /// The shape in the file. Along an unlimited dimension the variable may be longer.
    pub(crate) extent: Vec<u64>,
    /// Of the chunks within the extent.
    pub(crate) numbering: Numbering,
    pub(crate) objects: Vec<Arc<Object>>,
    pub(crate) locator: Locator,
    pub(crate) decoder: Decoder,
    /// The decoded element that a chunk reads as if it is not stored, and the one beyond the extent.
    pub(crate) unwritten: Vec<u8>,
    pub(crate) beyond: Vec<u8>,
    /// Whether those are the fill value of the variable's metadata.
    pub(crate) omits_unwritten: bool,
}

#[derive(Debug)]
pub(crate) enum Locator {
    Listed(Arc<Index>),
    Hdf5(hdf5::ChunkIndex, CachedIndex),
}

#[derive(Debug)]
pub(crate) enum Decoder {
    Hdf5(Filters),
    Zarr(Chain),
}

impl Chunked {
    fn index(&self) -> Result<Arc<Index>> {
        match &self.locator {
            Locator::Listed(index) => Ok(Arc::clone(index)),
            Locator::Hdf5(root, cached) => cached.get(|| root.read(self)),
        }
    }

    pub(super) fn list(&self, visit: &mut dyn FnMut(&[u64])) -> Result<()> {
        let mut chunk = self.chunk_shape.clone();
        for entry in self.index()?.entries() {
            self.numbering.chunk(entry.number, &mut chunk);
            visit(&chunk);
        }
        Ok(())
    }

    /// The most bytes that a sound chunk takes; `None` for strings.
    fn longest_chunk(&self, element: &Element) -> Option<u64> {
        let len = byte_len(&self.chunk_shape, element.stored_size);
        let len = match &self.decoder {
            Decoder::Hdf5(filters) if filters.is_empty() => return Some(len),
            Decoder::Hdf5(_) => len,
            Decoder::Zarr(chain) => chain.max_encoded_len(&self.chunk_shape)?,
        };
        Some(len.saturating_add(len / 8 + 1024))
    }

    pub(super) fn costs(&self, element: &Element) -> Costs {
        let len = byte_len(&self.chunk_shape, element.stored_size);
        let (working, byte_cost) = match &self.decoder {
            Decoder::Hdf5(filters) => {
                (filters.new_chain(0).map_or(0, |chain| chain.decode_memory(&[len])), filters.byte_cost())
            }
            Decoder::Zarr(chain) => (chain.decode_memory(&self.chunk_shape), 2.5),
        };
        let (chunks, pages) = match &self.locator {
            Locator::Listed(index) => (index.entries().len() as u64, 0),
            // Each stored chunk takes at least an address in the file.
            Locator::Hdf5(..) => {
                (self.numbering.count().min(self.objects[0].known_size().unwrap_or(0) / 8), 1)
            }
        };
        let spare = self.objects.iter().map(|object| object.spare_bytes()).max().unwrap_or(0);
        Costs {
            fetched_chunk: self.longest_chunk(element).unwrap_or(len),
            fetch_overhead: spare * (1 + pages),
            decoding: len.saturating_add(working),
            index: chunks * size_of::<Entry>() as u64,
            byte_cost: 0.2 + byte_cost,
        }
    }

    fn chunks_in(&self, region: &[Range<u64>]) -> Vec<Range<u64>> {
        let axes = region.iter().zip(&self.chunk_shape);
        axes.map(|(range, &edge)| range.start / edge..range.end.div_ceil(edge)).collect()
    }

    pub(super) fn fetch(
        &self,
        region: &[Range<u64>],
        element: &Element,
        out: &mut Vec<u8>,
    ) -> Result<Fetched> {
        let (index, longest) = (self.index()?, self.longest_chunk(element).unwrap_or(MAX_STRING_CHUNK_BYTES));
        let (mut found, mut wanted) = (Vec::new(), Vec::new());
        for_each_index(&self.chunks_in(region), |chunk| {
            if let Some(entry) = self.numbering.number(chunk).and_then(|number| index.get(number)) {
                if entry.len != Entry::WHOLE && entry.len > longest {
                    return Err(damaged!(
                        "chunk {chunk:?} has {} bytes, more than its elements can take",
                        entry.len
                    ));
                }
                wanted.push((*entry, found.len()));
            }
            found.push(None);
            Ok(())
        })?;

        wanted.sort_unstable_by_key(|(entry, _)| (entry.object, entry.len == Entry::WHOLE, entry.offset));
        let ranges = wanted.iter().filter(|(entry, _)| entry.len != Entry::WHOLE);
        let total = ranges.fold(0u64, |total, (entry, _)| total.saturating_add(entry.len));
        let gaps = if wanted.len() > 1 { self.objects[wanted[0].0.object as usize].spare_bytes() } else { 0 };
        reserve(out, total.saturating_add(gaps))?;

        for group in wanted.chunk_by(|(a, _), (b, _)| a.object == b.object && b.len != Entry::WHOLE) {
            let (first, mut start) = (group[0].0, out.len());
            let file = self.objects[first.object as usize].pin()?;
            if first.len == Entry::WHOLE {
                file.read(ByteRange::Whole { limit: longest }, out)?;
            } else {
                let span = |(entry, _): &(Entry, _)| entry.offset..entry.offset.saturating_add(entry.len);
                file.read_spans(group.iter().map(span), out)?;
            }
            for (entry, position) in group {
                let end = if entry.len == Entry::WHOLE { out.len() } else { start + entry.len as usize };
                found[*position] = Some((start..end, entry.mask));
                start = end;
            }
        }
        Ok(Fetched(found))
    }

    pub(super) fn decode<E: From<StoreError>>(
        &self,
        contents: &Contents,
        region: &[Range<u64>],
        (fetched, bytes): (&Fetched, &mut [u8]),
        mut buffers: Buffers<'_>,
        visit: &mut dyn FnMut(Block<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut part, mut start) = (region.to_vec(), vec![0; region.len()]);
        let mut stored = fetched.0.iter();
        for_each_index(&self.chunks_in(region), |chunk| {
            for (axis, &edge) in self.chunk_shape.iter().enumerate() {
                let first = chunk[axis] * edge;
                part[axis] = first.max(region[axis].start)..first.saturating_add(edge).min(region[axis].end);
                start[axis] = part[axis].start - first;
            }
            let stored = stored.next().cloned().flatten().map(|(span, mask)| (&mut bytes[span], mask));
            if stored.is_none() && self.omits_unwritten {
                return visit(Block { region: &part, values: None });
            }
            let (elements, heap) = self
                .decode_chunk(&contents.element, stored, &mut buffers)
                .map_err(|fault| contents.failed(in_chunk(fault, chunk)))?;
            self.fill_beyond_extent(&part, &start, elements);
            let values = Values { elements, heap, shape: &self.chunk_shape, start: &start };
            visit(Block { region: &part, values: Some(values) })
        })
    }

    /// The elements of a whole chunk, and their heap. One that passed no filter is converted where it lies.
    fn decode_chunk<'a>(
        &self,
        element: &Element,
        stored: Option<(&'a mut [u8], u32)>,
        buffers: &'a mut Buffers<'_>,
    ) -> Result<(&'a mut [u8], &'a [u8])> {
        let Buffers { context, elements, heap } = buffers;
        let len = byte_len(&self.chunk_shape, element.stored_size);
        heap.clear();
        let Some((encoded, mask)) = stored else {
            let elements = sized(elements, byte_len(&self.chunk_shape, element.size))?;
            let count = (elements.len() / element.size) as u64;
            strided::fill_box(elements, &[count], &[0], &[count], &self.unwritten);
            return Ok((elements, &[]));
        };
        let (chain, shape) = match &self.decoder {
            Decoder::Hdf5(filters) => (filters.chain(mask)?, std::slice::from_ref(&len)),
            Decoder::Zarr(chain) => (Some(chain.clone()), &self.chunk_shape[..]),
        };
        let Some(chain) = chain else {
            return match encoded.len() as u64 == len {
                true => Ok((element.convert(encoded), &[])),
                false => Err(damaged!("it has {} bytes where {len} are expected", encoded.len())),
            };
        };
        let elements = sized(elements, len)?;
        chain.decode(encoded, shape, elements, heap, context)?;
        Ok((element.convert(elements), heap))
    }

    /// Overwrites what a chunk holds of `part` beyond the extent, which may be stale.
    fn fill_beyond_extent(&self, part: &[Range<u64>], start: &[u64], elements: &mut [u8]) {
        for axis in (0..part.len()).filter(|&axis| part[axis].end > self.extent[axis]) {
            let within = self.extent[axis].saturating_sub(part[axis].start);
            let (mut corner, mut lengths) = (start.to_vec(), super::lengths(part));
            corner[axis] += within;
            lengths[axis] -= within;
            strided::fill_box(elements, &self.chunk_shape, &corner, &lengths, &self.beyond);
        }
    }
}

fn in_chunk(fault: Fault, chunk: &[u64]) -> Fault {
    match fault {
        Fault::File(kind, message) => Fault::File(kind, format!("chunk {chunk:?}: {message}")),
        other => other,
    }
}

/// The first `len` bytes of a buffer. It keeps its length, so that it isn't zeroed again.
fn sized(buffer: &mut Vec<u8>, len: u64) -> Result<&mut [u8]> {
    if (buffer.len() as u64) < len {
        *buffer = Vec::new();
        reserve(buffer, len)?;
        buffer.resize(len as usize, 0);
    }
    Ok(&mut buffer[..len as usize])
}

//! A variable's values: fetching the bytes of a box, and then decoding them.
//!
//! The two steps are apart, so that a caller can have many fetches wait while few threads decode.

mod chunked;
mod plain;

use std::ops::Range;
use std::sync::Arc;

use zarr_array::store::{Store, StoreError, StoreResult};
use zarr_codecs::{Context, Handle, strided};

pub(crate) use chunked::{Chunked, Decoder, Locator};
pub(crate) use plain::Plain;
pub use plain::slab_shape;

use crate::element::Element;
use crate::fault::{Fault, Result};
use crate::hdf5;
use crate::object::{Object, reserve};

/// The size of the chunks that a variable without chunks is said to have.
const DEFAULT_SLAB_BYTES: u64 = 4 << 20;

/// All that is needed to read a variable. It is small, as a join keeps one for each of thousands of files.
#[derive(Debug)]
pub struct Contents {
    /// The file that describes the variable.
    pub(crate) file: Arc<Object>,
    pub(crate) path: String,
    pub(crate) shape: Vec<u64>,
    pub(crate) element: Element,
    pub(crate) storage: Storage,
    /// Set if the elements are references to strings in the global heap of such a file.
    pub(crate) strings: Option<hdf5::Format>,
}

#[derive(Debug)]
pub(crate) enum Storage {
    Plain(Plain),
    Chunked(Box<Chunked>),
}

/// Where the chunks of a box lie among the bytes that were fetched, in C order, and their filter masks.
#[derive(Debug, Default)]
pub struct Fetched(Vec<Option<(Range<usize>, u32)>>);

impl Fetched {
    /// The stored chunks among them. A box that is read without chunks counts as one.
    pub fn chunks(&self) -> u64 {
        if self.0.is_empty() { 1 } else { self.0.iter().flatten().count() as u64 }
    }
}

/// What decoding works in. The caller keeps them from call to call.
#[derive(Debug)]
pub struct Buffers<'a> {
    /// The codecs' state.
    pub context: &'a mut Context,
    /// For one decoded chunk.
    pub elements: &'a mut Vec<u8>,
    /// For its strings.
    pub heap: &'a mut Vec<u8>,
}

/// A decoded box.
#[derive(Debug)]
pub struct Block<'a> {
    /// Where it lies in the variable.
    pub region: &'a [Range<u64>],
    /// `None` if it was never written, and reads as the fill value of the variable's metadata.
    pub values: Option<Values<'a>>,
}

/// The elements of a [`Block`], within a larger array.
#[derive(Debug, Clone, Copy)]
pub struct Values<'a> {
    /// In C order.
    pub elements: &'a [u8],
    /// What handles point into.
    pub heap: &'a [u8],
    /// The shape of `elements`.
    pub shape: &'a [u64],
    /// Where the block starts in them.
    pub start: &'a [u64],
}

/// What reading a variable takes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Costs {
    /// The most bytes that are fetched for one chunk; 0 where they are the elements themselves.
    pub fetched_chunk: u64,
    /// Further bytes that a fetch holds, whatever its size.
    pub fetch_overhead: u64,
    /// Bytes of [`Buffers`].
    pub decoding: u64,
    /// The most that the chunk index takes.
    pub index: u64,
    /// Nanoseconds for each decoded byte.
    pub byte_cost: f64,
}

impl Contents {
    /// The path or URL of its file.
    pub fn place(&self) -> String {
        self.file.place()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The shape of its chunks; `None` if any box can be read alone.
    pub fn chunk_shape(&self) -> Option<&[u64]> {
        match &self.storage {
            Storage::Plain(_) => None,
            Storage::Chunked(chunked) => Some(&chunked.chunk_shape),
        }
    }

    /// Bytes in a decoded element.
    pub fn item_size(&self) -> usize {
        if self.strings.is_some() { Handle::SIZE } else { self.element.size }
    }

    /// Bytes in an element as it is fetched, if it isn't compressed.
    pub fn stored_item_size(&self) -> usize {
        self.element.stored_size.max(self.item_size())
    }

    /// The chunks that a copy of this shape gets by default: its own, or else slabs.
    pub fn default_chunk_shape(&self, shape: &[u64]) -> Vec<u64> {
        self.chunk_shape()
            .map_or_else(|| slab_shape(shape, self.item_size(), DEFAULT_SLAB_BYTES), <[u64]>::to_vec)
    }

    fn holders(&self) -> &[Arc<Object>] {
        match &self.storage {
            Storage::Plain(plain) => std::slice::from_ref(&plain.object),
            Storage::Chunked(chunked) => &chunked.objects,
        }
    }

    /// The stores that hold its values.
    pub fn stores(&self) -> impl Iterator<Item = &Arc<dyn Store>> {
        self.holders().iter().map(|object| &object.store)
    }

    /// The store and key of each file that references lead to.
    pub fn referred_files(&self) -> impl Iterator<Item = (&Arc<dyn Store>, &str)> {
        let objects = self.holders().iter().chain([&self.file]).filter(|object| object.is_referred);
        objects.map(|object| (&object.store, &*object.key))
    }

    /// What reading it takes. It reads nothing.
    pub fn costs(&self) -> Costs {
        match &self.storage {
            Storage::Plain(plain) => {
                Costs { fetch_overhead: plain.object.spare_bytes(), byte_cost: 0.2, ..Costs::default() }
            }
            Storage::Chunked(chunked) => chunked.costs(&self.element),
        }
    }

    /// Calls `visit` with each chunk that is stored, and returns true; or returns false if the others would not
    /// read as the fill value.
    ///
    /// # Errors
    /// If the index can't be read.
    pub fn list_chunks(&self, visit: &mut dyn FnMut(&[u64])) -> StoreResult<bool> {
        match &self.storage {
            Storage::Chunked(chunked) if chunked.omits_unwritten => {
                chunked.list(visit).map(|()| true).map_err(|fault| self.failed(fault))
            }
            _ => Ok(false),
        }
    }

    /// Replaces `bytes` with what `region` needs, which must lie within the shape. Strings may take
    /// `string_limit` bytes.
    ///
    /// # Errors
    /// If the store fails, or the file is damaged or has changed.
    pub fn fetch(
        &self,
        region: &[Range<u64>],
        bytes: &mut Vec<u8>,
        string_limit: u64,
    ) -> StoreResult<Fetched> {
        bytes.clear();
        match self.strings {
            _ if region.iter().any(Range::is_empty) => Ok(Fetched::default()),
            Some(format) => {
                self.fetch_strings(format, region, bytes, string_limit).map(|()| Fetched::default())
            }
            None => self.fetch_stored(region, bytes),
        }
    }

    /// Decodes what was fetched for `region`, and gives it as blocks that cover it. It sends no request, and may
    /// change `bytes`.
    ///
    /// # Errors
    /// If a chunk is damaged, or `visit` fails.
    pub fn decode<E: From<StoreError>>(
        &self,
        region: &[Range<u64>],
        (fetched, bytes): (&Fetched, &mut [u8]),
        buffers: Buffers<'_>,
        mut visit: impl FnMut(Block<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if region.iter().any(Range::is_empty) {
            return Ok(());
        }
        if self.strings.is_some() {
            let (handles, heap) = bytes.split_at(byte_len(&lengths(region), Handle::SIZE) as usize);
            return visit_whole(region, handles, heap, visit);
        }
        self.decode_stored(region, (fetched, bytes), buffers, &mut visit)
    }

    /// Replaces `elements` and `heap` with those of `region`. What was never written reads as `fill`.
    ///
    /// # Errors
    /// As [`fetch`](Self::fetch) and [`decode`](Self::decode).
    pub fn read(
        &self,
        region: &[Range<u64>],
        fill: &[u8],
        (elements, heap): (&mut Vec<u8>, &mut Vec<u8>),
        context: &mut Context,
    ) -> StoreResult<()> {
        let mut whole = Assembly::new(region, fill, elements, heap).map_err(|fault| self.failed(fault))?;
        let mut bytes = Vec::new();
        let fetched = self.fetch(region, &mut bytes, context.limit())?;
        let buffers = Buffers { context, elements: &mut Vec::new(), heap: &mut Vec::new() };
        self.decode(region, (&fetched, &mut bytes), buffers, |block| {
            whole.add(&block);
            Ok(())
        })
    }

    fn fetch_stored(&self, region: &[Range<u64>], bytes: &mut Vec<u8>) -> StoreResult<Fetched> {
        let fetched = match &self.storage {
            Storage::Plain(plain) => {
                plain.fetch(&self.shape, self.element.stored_size, region, bytes).map(|()| Fetched::default())
            }
            Storage::Chunked(chunked) => chunked.fetch(region, &self.element, bytes),
        };
        fetched.map_err(|fault| self.failed(fault))
    }

    fn decode_stored<E: From<StoreError>>(
        &self,
        region: &[Range<u64>],
        (fetched, bytes): (&Fetched, &mut [u8]),
        buffers: Buffers<'_>,
        visit: &mut dyn FnMut(Block<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.storage {
            Storage::Plain(_) => visit_whole(region, self.element.convert(bytes), &[], visit),
            Storage::Chunked(chunked) => chunked.decode(self, region, (fetched, bytes), buffers, visit),
        }
    }

    /// Strings lie outside the chunks, so their references are decoded first. `bytes` gets the handles, and then
    /// their heap.
    fn fetch_strings(
        &self,
        format: hdf5::Format,
        region: &[Range<u64>],
        bytes: &mut Vec<u8>,
        limit: u64,
    ) -> StoreResult<()> {
        let (mut references, mut no_heap, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        let empty = vec![0; self.element.size];
        let mut whole = Assembly::new(region, &empty, &mut references, &mut no_heap)
            .map_err(|fault| self.failed(fault))?;
        let fetched = self.fetch_stored(region, &mut stored)?;
        let buffers =
            Buffers { context: &mut Context::default(), elements: &mut Vec::new(), heap: &mut Vec::new() };
        self.decode_stored::<StoreError>(region, (&fetched, &mut stored), buffers, &mut |block| {
            whole.add(&block);
            Ok(())
        })?;
        hdf5::read_strings(&self.file, format, &references, bytes, limit).map_err(|fault| self.failed(fault))
    }

    fn failed(&self, fault: Fault) -> StoreError {
        fault.in_variable(self.place(), &self.path)
    }
}

fn visit_whole<E>(
    region: &[Range<u64>],
    elements: &[u8],
    heap: &[u8],
    mut visit: impl FnMut(Block<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let (shape, start) = (lengths(region), vec![0; region.len()]);
    visit(Block { region, values: Some(Values { elements, heap, shape: &shape, start: &start }) })
}

/// Puts the blocks of a region together.
struct Assembly<'a> {
    region: &'a [Range<u64>],
    shape: Vec<u64>,
    fill: &'a [u8],
    elements: &'a mut Vec<u8>,
    heap: &'a mut Vec<u8>,
}

impl<'a> Assembly<'a> {
    fn new(
        region: &'a [Range<u64>],
        fill: &'a [u8],
        elements: &'a mut Vec<u8>,
        heap: &'a mut Vec<u8>,
    ) -> Result<Self> {
        let shape = lengths(region);
        let len = byte_len(&shape, fill.len());
        elements.clear();
        heap.clear();
        reserve(elements, len)?;
        elements.resize(len as usize, 0);
        Ok(Self { region, shape, fill, elements, heap })
    }

    fn add(&mut self, block: &Block<'_>) {
        let to: Vec<u64> =
            block.region.iter().zip(self.region).map(|(part, all)| part.start - all.start).collect();
        let extent = lengths(block.region);
        let Some(Values { mut elements, heap, shape, start }) = block.values else {
            return strided::fill_box(self.elements, &self.shape, &to, &extent, self.fill);
        };
        let mut handles = Vec::new();
        if !heap.is_empty() {
            handles.extend_from_slice(elements);
            Handle::rebase(&mut handles, self.heap.len());
            self.heap.extend_from_slice(heap);
            elements = &handles;
        }
        strided::copy_box(elements, shape, start, self.elements, &self.shape, &to, &extent, self.fill.len());
    }
}

fn lengths(region: &[Range<u64>]) -> Vec<u64> {
    region.iter().map(|range| range.end - range.start).collect()
}

/// Bytes in an array, saturating.
pub(crate) fn byte_len(shape: &[u64], item_size: usize) -> u64 {
    shape.iter().fold(item_size as u64, |len, &edge| len.saturating_mul(edge))
}

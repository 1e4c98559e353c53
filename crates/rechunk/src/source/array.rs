//! The one trait behind every array that a job reads.

use std::fmt::{self, Debug};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zarr_array::documents::Files;
use zarr_array::driver::{ComputePermit, EncodedChunks};
use zarr_array::store::{Advice, Profile};
use zarr_codecs::{Context, Handle};
use zarr_meta::{ArrayMetadata, ChunkGrid, Region, text};

use super::axis_order::AxisOrder;
use crate::plan::{ChunkSet, Slabs};
use crate::{Error, Result};

/// An array that can be read in boxes. Only [`open`](Self::open) and its reader do I/O.
pub trait ArraySource: Debug + Send + Sync {
    /// Its shape, type, fill value, names and attributes. The layout and the codecs are those that a copy gets
    /// unless it is told otherwise; they need not be how the source is stored.
    fn metadata(&self) -> &ArrayMetadata;

    /// Where it is, for messages.
    fn describe(&self) -> String;

    /// The chunks in which it is read.
    fn grid(&self) -> SourceGrid;

    /// What reading them takes.
    fn costs(&self) -> ReadCosts;

    /// Whether those chunks are stored with the codecs of [`metadata`](Self::metadata), and its reader has
    /// them [raw](SourceReader::raw).
    fn has_raw_chunks(&self) -> bool {
        false
    }

    /// Fails if its chunks can only be moved, and not decoded.
    fn check_codecs(&self) -> Result<()> {
        Ok(())
    }

    /// Looks at what is stored now, and gets ready to read just that. A job opens each array once more at its
    /// end, to see whether the [version](SourceReader::version) has changed.
    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>>;
}

/// One version of a source. Many workers use it at once. Regions are boxes of the source's elements, lie in
/// the box that was opened, and are never empty.
pub trait SourceReader: Send + Sync {
    /// Gives each element of `region` to `visit` once, in boxes of any shape. It fetches into `input`, and
    /// decodes and visits within `permit`. What can't be read is an error, and never fill.
    ///
    /// The plan has counted memory for a region that touches a few chunks, or a part of one.
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched>;

    /// Decodes `region` straight into `out`, in C order, if that saves a copy. With `None` it has done nothing.
    fn read_into(
        &self,
        _region: &[Range<u64>],
        _input: &mut EncodedChunks,
        _permit: &mut ComputePermit<'_>,
        _out: &mut [u8],
    ) -> Result<Option<Fetched>> {
        Ok(None)
    }

    /// If the source is a transposition, a reader of the same regions that leaves the values as they lie. Their
    /// [shape and start](Values) are then by the axes of that order. It serves only to read.
    fn untransposed(&self) -> Option<(&dyn SourceReader, &AxisOrder)> {
        None
    }

    /// A hint about the objects that hold nothing but elements of `region`.
    fn advise(&self, _region: &[Range<u64>], _advice: Advice) {}

    /// The chunks as they are stored.
    fn raw(&self) -> Option<&dyn RawChunks> {
        None
    }

    /// If much of the opened box is only fill, the chunks that may hold more. Places count from that box's corner.
    fn present(&self) -> Option<Arc<ChunkSet>> {
        None
    }

    /// A [digest](crate::source::digest) of the names, sizes and times or tags of what is stored under
    /// `region`, as it was at the opening. It must differ if a value there may differ, and be the same in every
    /// process otherwise. Work whose version has changed is done again.
    fn version(&self, region: &[Range<u64>]) -> u64;

    /// What was found in the opened box, by the opening and by the reads since.
    fn inventory(&self) -> Inventory {
        Inventory::default()
    }
}

/// Takes the boxes of a read.
pub type Visit<'a> = dyn FnMut(&DecodedBox<'_>) -> Result<()> + 'a;

/// Stored chunks, by their indices in [`SourceGrid::chunks`].
pub trait RawChunks: Sync {
    /// Replaces `out` with a box of chunks, after the checks that need no decoding.
    fn fetch(&self, chunks: &[Range<u64>], out: &mut EncodedChunks) -> Result<Fetched>;

    /// Decodes one of them into `out`, which has its size.
    fn decode(
        &self,
        chunk: &[u64],
        encoded: &[u8],
        out: &mut [u8],
        heap: &mut Vec<u8>,
        context: &mut Context,
    ) -> Result<()>;
}

/// The pieces in which a source is read.
#[derive(Debug, Clone)]
pub struct SourceGrid {
    /// The pieces that can be decoded alone.
    pub chunks: ChunkGrid,
    /// Boxes of chunks that can share a request.
    pub shards: Option<ChunkGrid>,
    /// The part of these grids that the source shows. It has the source's shape.
    pub window: Region,
}

impl SourceGrid {
    /// All of a grid, without shards.
    pub fn whole(chunks: ChunkGrid) -> Self {
        Self { window: Region::whole(chunks.shape()), chunks, shards: None }
    }

    /// A grid of the source's own shape, with the chunks at the window's border cut to it.
    ///
    /// # Errors
    /// If that grid passes a limit of size.
    pub fn clipped(&self) -> Result<ChunkGrid> {
        let axis = |(axis, side): (&zarr_meta::GridAxis, &Range<u64>)| {
            let length = side.end - side.start;
            match axis.uniform_edge() {
                _ if length == 0 => zarr_meta::GridAxis::uniform(0, 1),
                Some(edge) if side.start % edge == 0 => {
                    zarr_meta::GridAxis::uniform(length, edge.min(length))
                }
                _ => zarr_meta::GridAxis::listed(length, axis.sizes_in(side.clone())),
            }
        };
        let axes = self.chunks.axes().iter().zip(self.window.iter()).map(axis);
        Ok(ChunkGrid::from_axes(axes.collect::<Result<Vec<_>, _>>()?)?)
    }
}

/// What the planner must count for a source. Sizes are for its largest chunk.
#[derive(Debug, Clone, Default)]
pub struct ReadCosts {
    /// How its store performs.
    pub profile: Profile,
    /// Bytes that a worker holds for each chunk that it has fetched.
    pub chunk_bytes: u64,
    /// Further bytes that a worker holds, such as an index.
    pub worker_bytes: u64,
    /// Bytes that a thread holds while it decodes: the decoded chunk, and what its codecs need.
    pub thread_bytes: u64,
    /// Nanoseconds to decode a byte. See [`decode_cost`](crate::source::decode_cost).
    pub byte_cost: f64,
    /// Whether a part of a chunk costs less than all of it.
    pub slabs: Option<Slabs>,
}

/// What a source is opened for.
#[derive(Debug, Clone)]
pub struct Opening {
    /// The box that will be read. It isn't empty.
    pub region: Region,
    /// If only some of it matters, the reader may give the rest as fill. Places count from the box's corner.
    pub only: Option<Arc<ChunkSet>>,
    /// The most bytes of variable-length values in one chunk.
    pub chunk_limit: Option<u64>,
    /// The memory limit from which that follows, for messages.
    pub max_mem: u64,
    /// Set when the job is to stop.
    pub stop: Arc<AtomicBool>,
}

impl Opening {
    /// All of a source, with no limit.
    pub fn whole(source: &dyn ArraySource) -> Self {
        let region = Region::whole(source.metadata().shape());
        Self { region, only: None, chunk_limit: None, max_mem: u64::MAX, stop: Arc::default() }
    }

    /// # Errors
    /// [`Error::Cancelled`] if the job is to stop.
    pub fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// The error for a chunk that passes [`chunk_limit`](Self::chunk_limit).
    pub fn too_long(&self, place: &str) -> Error {
        Error::OutOfMemory(format!(
            "{place}: the variable-length values here don't fit in {} of memory; raise --max-mem, \
             lower --threads or choose smaller chunks",
            text::bytes(self.max_mem)
        ))
    }
}

/// Some elements of a source, decoded.
#[derive(Clone, Copy)]
pub struct DecodedBox<'a> {
    /// Which they are.
    pub region: &'a [Range<u64>],
    /// `None` where the source stores nothing, and all are its fill value.
    pub values: Option<Values<'a>>,
}

/// A buffer in C order and in the machine's byte order, within which a [`DecodedBox`] lies.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    /// The elements; [handles](Handle), if their length varies.
    pub elements: &'a [u8],
    /// What handles point into.
    pub heap: &'a [u8],
    /// The shape of `elements`.
    pub shape: &'a [u64],
    /// Where the box starts in it.
    pub start: &'a [u64],
}

/// How the elements of an array lie in a buffer.
#[derive(Debug, Clone, Copy)]
pub struct ElementForm<'a> {
    /// Whether they are [handles](Handle).
    pub is_variable: bool,
    fill_value: &'a [u8],
}

impl<'a> ElementForm<'a> {
    /// Those of an array.
    pub fn of(array: &'a ArrayMetadata) -> Self {
        Self { is_variable: array.data_type().size().is_none(), fill_value: array.fill_value().as_bytes() }
    }

    /// One element that holds the fill value.
    pub fn fill(&self) -> &'a [u8] {
        if self.is_variable { &Handle::FILL } else { self.fill_value }
    }

    /// The bytes of one element.
    pub fn size(&self) -> usize {
        self.fill().len()
    }

    /// What a handle stands for.
    pub fn value(&self, handle: &[u8], heap: &'a [u8]) -> &'a [u8] {
        if handle == Handle::FILL { self.fill_value } else { Handle::get(handle, heap) }
    }
}

/// What a read took from the store.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fetched {
    /// Stored chunks, or slabs of them.
    pub chunks: u64,
    /// Their bytes, as stored.
    pub bytes: u64,
}

impl std::ops::AddAssign for Fetched {
    fn add_assign(&mut self, other: Self) {
        self.chunks += other.chunks;
        self.bytes += other.bytes;
    }
}

/// What is stored under a source, by kind.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    /// Documents of metadata.
    pub documents: u64,
    /// Chunks or shards.
    pub objects: u64,
    /// Their bytes, where a listing tells.
    pub bytes: u64,
    /// Chunks or shards that are not stored, and read as the fill value.
    pub absent: u128,
    /// Files that are none of these.
    pub other_files: Files,
}

impl Inventory {
    /// Counts another in.
    pub fn add(&mut self, other: &Self) {
        self.documents += other.documents;
        self.objects += other.objects;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.absent = self.absent.saturating_add(other.absent);
        self.other_files.merge(&other.other_files);
    }
}

/// Makes a buffer at least `len` long, and gives that much of it.
///
/// # Errors
/// If the system has no more memory.
pub fn sized(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        reserve(buffer, len as u64)?;
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}

/// Gives a buffer room for `len` bytes in all, so that it never has to move.
pub(crate) fn reserve(buffer: &mut Vec<u8>, len: u64) -> Result<()> {
    let more = usize::try_from(len).unwrap_or(usize::MAX).saturating_sub(buffer.len());
    buffer.try_reserve_exact(more).map_err(|error| Error::memory_refused(len, error))
}

impl Debug for dyn SourceReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SourceReader")
    }
}

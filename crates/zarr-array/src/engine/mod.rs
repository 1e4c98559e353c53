//! Moving selected elements between memory and chunks, on the driver's pipeline.

mod blank;
mod budget;
mod mapping;
mod plain;
mod read;
mod stored;
mod write;

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use zarr_meta::{ChunkCoord, ChunkGrid, Region};

use self::budget::Budget;
pub(crate) use self::budget::least_memory;
pub(crate) use self::mapping::Mapping;
pub(crate) use self::stored::Candidates;
use crate::driver::{Pipeline, StoredArray, Worker, Workspace};
use crate::{Error, Result, Selected};

/// Decoded bytes in one batch of chunks from a local store: enough to make its system calls cheap, and few
/// enough to stay in the processor's cache.
const LOCAL_BATCH: u64 = 1 << 20;
/// The same for a remote store, where a request costs as much as several megabytes.
const REMOTE_BATCH: u64 = 8 << 20;
/// Bounds the bookkeeping for a batch of tiny chunks.
const BATCH_CHUNKS: u64 = 4096;
/// Decoded bytes of the chunks being worked on, and of those that wait for a store. Past these, huge chunks
/// get fewer workers than there are processors and requests.
const COMPUTING_BYTES: u64 = 4 << 30;
const WAITING_BYTES: u64 = 512 << 20;

/// How far an operation has come; see [`Array::with_progress`](crate::Array::with_progress).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Elements dealt with. An operation that can pass over absent chunks ends short of the total.
    pub done: u64,
    /// Elements in all.
    pub total: u64,
}

pub(crate) type Hook = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;

/// A box of chunks.
pub(crate) type Chunks = Vec<Range<u64>>;

/// One operation on the selected elements of one array.
pub(crate) struct Job<'a> {
    pub(crate) stored: &'a StoredArray,
    selected: &'a Selected,
    hook: Option<&'a Hook>,
    done: AtomicU64,
    batch_chunks: u64,
    threads: usize,
    workers: usize,
    is_local: bool,
    budget: Option<Budget>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(stored: &'a StoredArray, selected: &'a Selected, hook: Option<&'a Hook>) -> Self {
        let requests = stored.store().profile().requests;
        let is_local = requests == 0;
        let chunk = Region::whole(&stored.chunks().max_chunk_shape()).element_count();
        let chunk =
            u64::try_from(chunk).unwrap_or(u64::MAX).saturating_mul(stored.chain().item_size() as u64);
        let batch_chunks = (if is_local { LOCAL_BATCH } else { REMOTE_BATCH } / chunk).clamp(1, BATCH_CHUNKS);
        let threads = Pipeline::default_threads().min((COMPUTING_BYTES / chunk).max(1) as usize);
        let workers = threads + requests.min((WAITING_BYTES / (chunk * batch_chunks)) as usize);
        let done = AtomicU64::new(0);
        Self { stored, selected, hook, done, batch_chunks, threads, workers, is_local, budget: None }
    }

    /// Runs `work` on each item, in parallel if there are several.
    pub(crate) fn run<T: Send>(
        &self,
        items: impl Iterator<Item = T> + Send,
        work: impl Fn(T, &mut Worker<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut items = items.fuse();
        let (first, second) = (items.next(), items.next());
        let run = |pipeline: &Pipeline| match second {
            None => pipeline.run(first.into_iter(), work),
            Some(_) => pipeline.run(first.into_iter().chain(second).chain(items), work),
        };
        // Buffers that are kept for later would count against a limit.
        match self.budget {
            Some(_) => run(&Pipeline::new(self.threads, self.workers)),
            None => with_pipeline(self.workers, run),
        }
    }

    /// The smallest box of chunks that holds all the picked elements of an object, in batches.
    pub(crate) fn batches(&self, object: &[u64]) -> impl Iterator<Item = Chunks> + Send + use<> {
        let spans = self.selected.spans(self.stored.objects(), object).zip(self.stored.chunks().axes());
        self.in_batches(spans.map(|((picks, span), axis)| axis.chunks_in(picks.bounds(span))).collect())
    }

    fn in_batches(&self, chunks: Chunks) -> impl Iterator<Item = Chunks> + Send + use<> {
        let shape = tile_shape(&Region::from(chunks.clone()).shape(), self.batch_chunks);
        tiles(chunks, shape)
    }

    fn touches(&self, chunk: &[u64]) -> bool {
        self.selected.touches(self.stored.chunks(), chunk)
    }

    /// Counts a chunk of `grid` as done, and lets the caller stop the job.
    pub(crate) fn advance(&self, grid: &ChunkGrid, chunk: &[u64]) -> Result<()> {
        let Some(hook) = self.hook else { return Ok(()) };
        let count = self.selected.count_in(grid, chunk);
        let done = self.done.fetch_add(count, Ordering::Relaxed).saturating_add(count);
        match hook(Progress { done, total: self.selected.element_count().try_into().unwrap_or(u64::MAX) }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Cancelled),
        }
    }

    /// The elements of a chunk, and the heap that they point into. Only a chunk that needs it is decoded.
    pub(crate) fn decoded<'b>(
        &self,
        (chunk, shape): (&[u64], &[u64]),
        encoded: &'b [u8],
        workspace: &'b mut Workspace,
    ) -> Result<(&'b [u8], &'b [u8])> {
        let len = self.byte_len(shape);
        if self.stored.chain().is_identity() && encoded.len() == len {
            return Ok((encoded, &[]));
        }
        let Workspace { context, elements, heap } = workspace;
        let elements = self.sized(elements, len)?;
        heap.clear();
        self.stored.decode((chunk, shape), encoded, elements, heap, context)?;
        Ok((elements, heap))
    }

    fn byte_len(&self, shape: &[u64]) -> usize {
        let lengths = shape.iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX));
        lengths.fold(self.stored.chain().item_size(), usize::saturating_mul)
    }

    /// The first `len` bytes of a reused buffer, with any content. The length comes from metadata, so it may
    /// be more than the machine has.
    fn sized<'b>(&self, buffer: &'b mut Vec<u8>, len: usize) -> Result<&'b mut [u8]> {
        if buffer.len() < len {
            *buffer = Vec::new();
            let place = || self.stored.store().describe(self.stored.path());
            *buffer = crate::allocate::zeroed(len)
                .ok_or_else(|| Error::OutOfMemory { place: place(), bytes: len as u128 })?;
        }
        Ok(&mut buffer[..len])
    }
}

/// Lends out a pipeline whose buffers and codec contexts are warm from earlier operations. They belong to
/// the process and not to a handle, as a dataset may have thousands of handles.
fn with_pipeline<R>(workers: usize, work: impl FnOnce(&Pipeline) -> R) -> R {
    const KEPT: usize = 4;
    const KEPT_BYTES: usize = 32 << 20;
    // Never waited for: after a fork, the lock may belong to a thread that no longer exists.
    static IDLE: Mutex<Vec<Pipeline>> = Mutex::new(Vec::new());

    let warm = IDLE.try_lock().ok().and_then(|mut idle| {
        let at = idle.iter().position(|pipeline| pipeline.workers() == workers)?;
        Some(idle.remove(at))
    });
    let pipeline = warm.unwrap_or_else(|| Pipeline::new(Pipeline::default_threads(), workers));
    let result = work(&pipeline);
    pipeline.trim((KEPT_BYTES / workers).max(2 * LOCAL_BATCH as usize));
    if let Ok(mut idle) = IDLE.try_lock() {
        idle.insert(0, pipeline);
        idle.truncate(KEPT);
    }
    result
}

/// The shape of the largest piece of a box that has at most `count` elements, all in a row in C order.
pub(crate) fn tile_shape(extent: &[u64], mut count: u64) -> Vec<u64> {
    let mut shape = vec![1; extent.len()];
    for (side, &whole) in shape.iter_mut().zip(extent).rev() {
        *side = whole.min(count).max(1);
        count /= whole.max(1);
    }
    shape
}

/// Cuts a box into pieces of a shape, in C order.
pub(crate) fn tiles(whole: Chunks, shape: Vec<u64>) -> impl Iterator<Item = Chunks> + Send {
    let counts = whole.iter().zip(&shape).map(|(side, &edge)| 0..(side.end - side.start).div_ceil(edge));
    ChunkCoord::walk(counts.collect()).map(move |tile| {
        let sides = whole.iter().zip(&shape).zip(tile.iter());
        sides
            .map(|((side, &edge), &i)| side.start + i * edge..side.end.min(side.start + (i + 1) * edge))
            .collect()
    })
}

//! What an append finds stored in the objects that it writes.
//!
//! The engine gathers only the source's steps. Just before a chunk is encoded, the stored one is read: its earlier
//! steps are put in, and those that the source gives too are compared. So each stored chunk is read once, whatever
//! the source's chunks are. In a shard that is written again, chunks that gain no step move undecoded.

use std::ops::Range;

use zarr_array::driver::{
    ChunkReader, EncodedChunks, ShardWriter, StoredArray, Worker, Workspace, for_each_index,
};
use zarr_codecs::strided::fill_box;
use zarr_codecs::{Context, Handle};
use zarr_meta::{ChunkGrid, Region};

use crate::plan::{PlanInput, counts_within, linear, overlap, volume};
use crate::source::{ElementForm, reserve, sized};
use crate::spec::{ArraySpec, Tail};
use crate::{Error, Result};

/// Shard indexes kept, within the process's own allowance.
const KEPT_INDEX_BYTES: u64 = 4 << 20;
/// Decoded bytes of the chunks that move from an old shard to a new one at once, on a disk and over a network.
const LOCAL_MOVE: u64 = 256 << 10;
const REMOTE_MOVE: u64 = 4 << 20;

self_cell::self_cell! {
    /// An array, and the reader that keeps its shards open. No shard is read after it has been replaced.
    struct OpenArray {
        owner: StoredArray,
        #[not_covariant]
        dependent: ChunkReader,
    }
}

/// The stored part of a [`Tail`]. Its methods take chunks and objects as the tail counts them.
pub(crate) struct Border {
    /// The longer array.
    array: OpenArray,
    tail: Tail,
    /// The index there of the tail's first chunk.
    first_chunk: u64,
    /// The source, for messages.
    source: String,
    chunk_limit: Option<u64>,
}

/// A decoded chunk.
#[derive(Clone, Copy)]
struct Decoded<'a> {
    elements: &'a [u8],
    heap: &'a [u8],
}

/// A chunk of the longer array.
struct Chunk {
    index: Vec<u64>,
    /// Its elements as declared, and those within the array.
    declared: Region,
    within: Region,
}

impl Chunk {
    /// Calls `visit` with the corner and the bytes of each row of these steps.
    fn rows<E>(
        &self,
        (axis, steps): (usize, &Range<u64>),
        item: usize,
        mut visit: impl FnMut(&[u64], Range<usize>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut corners = self.within.clone();
        corners[axis] = overlap(&corners[axis], steps);
        if corners.iter().any(Range::is_empty) {
            return Ok(());
        }
        let last = corners.len() - 1;
        let length = (corners[last].end - corners[last].start) as usize;
        corners[last].end = corners[last].start + 1;
        for_each_index(&corners, |corner| {
            let digits = corner.iter().zip(self.declared.iter());
            let first = linear(digits.map(|(at, side)| (at - side.start, side.end - side.start))) as usize;
            visit(corner, first * item..(first + length) * item)
        })
    }
}

fn is_lossy(stored: &StoredArray) -> bool {
    !stored.chain().is_lossless() && !stored.chain().is_variable()
}

fn decoded_bytes(stored: &StoredArray) -> u64 {
    stored.chunks().max_chunk_shape().into_iter().fold(stored.chain().item_size() as u64, u64::saturating_mul)
}

/// How many chunks on each axis, of at most `most`, move between shards at once.
fn moved_at_once(stored: &StoredArray, most: &[u64]) -> Vec<u64> {
    let goal = match stored.store().profile().requests {
        _ if stored.chain().is_variable() => 0,
        0 => LOCAL_MOVE,
        _ => REMOTE_MOVE,
    };
    counts_within(decoded_bytes(stored), goal, most.len(), |axis, wanted| wanted.min(most[axis]))
}

/// The chunks of the largest shard, on each axis.
fn chunks_per_shard(stored: &StoredArray) -> Vec<u64> {
    let (shard, chunk) = (stored.objects().max_chunk_shape(), stored.chunks().max_chunk_shape());
    shard.iter().zip(chunk).map(|(shard, chunk)| shard / chunk).collect()
}

impl Border {
    /// Adds to a plan's input what reading the stored part of `tail` takes.
    pub(crate) fn add_costs(tail: &StoredArray, input: &mut PlanInput) {
        let (chain, shape, decoded) = (tail.chain(), tail.chunks().max_chunk_shape(), decoded_bytes(tail));
        let encoded = tail.encoded_limit(2) - tail.encoded_limit(1);
        let copies = if is_lossy(tail) { 3 } else { 1 };
        let write = &mut input.write;
        write.per_chunk = write.per_chunk.saturating_add(encoded);
        let held = decoded.saturating_mul(copies).saturating_add(chain.decode_memory(&shape));
        write.per_thread = write.per_thread.saturating_add(held);
        if tail.sharding().is_some() {
            // As fetched and as stored; and an index as fetched and as parsed.
            let moved =
                moved_at_once(tail, &chunks_per_shard(tail)).into_iter().fold(encoded, u64::saturating_mul);
            write.per_worker =
                write.per_worker.saturating_add(moved.saturating_add(tail.index_bytes()).saturating_mul(2));
        }
    }

    /// That of an array which goes to `place`, if it is a tail with stored steps. It reads nothing yet.
    pub(crate) fn of(
        array: &ArraySpec,
        place: &StoredArray,
        chunk_limit: Option<u64>,
    ) -> Result<Option<Self>> {
        let Some(tail) = array.tail.as_ref().filter(|tail| tail.has_border()) else { return Ok(None) };
        let source = array.source.describe();
        let whole = StoredArray::new(place.store().clone(), place.path(), &tail.whole)?;
        let first_chunk = whole.chunks().axes()[tail.axis].chunk_of(tail.start()).unwrap_or(0);
        let kept_indexes = (KEPT_INDEX_BYTES / whole.index_bytes().max(1)) as usize;
        let array = OpenArray::new(whole, |whole| ChunkReader::with_limits(whole, kept_indexes, chunk_limit));
        Ok(Some(Self { array, tail: tail.clone(), first_chunk, source, chunk_limit }))
    }

    fn whole(&self) -> &StoredArray {
        self.array.borrow_owner()
    }

    /// Whether the piece at `index` of one of the longer array's grids gains no step.
    fn is_complete(&self, grid: &ChunkGrid, index: u64) -> bool {
        grid.axes()[self.tail.axis].span(index).is_some_and(|span| span.end <= self.tail.stored_length)
    }

    /// Whether a chunk stays as it is stored.
    pub(crate) fn keeps_chunk(&self, chunk: &[u64]) -> bool {
        self.is_complete(self.whole().chunks(), chunk[self.tail.axis] + self.first_chunk)
    }

    /// Whether an object stays as it is stored.
    pub(crate) fn keeps_object(&self, object: &[u64]) -> bool {
        self.is_complete(self.whole().objects(), object[self.tail.axis] + self.tail.first_object())
    }

    /// Replaces `out` with a box of the longer array's chunks.
    fn fetch(&self, chunks: &[Range<u64>], out: &mut EncodedChunks) -> Result<()> {
        out.clear();
        if !self.whole().chain().is_variable() {
            reserve(&mut out.bytes, self.whole().encoded_limit(volume(chunks) as u64))?;
        }
        Ok(self.array.with_dependent(|_, reader| reader.fetch(chunks, out))?)
    }

    /// Puts the stored steps into a box of gathered chunks. `buffer_of` gives the elements of each, once.
    ///
    /// Fails if the source gives a stored step other values, or if encoding a chunk again would change them.
    pub(crate) fn merge<'a>(
        &self,
        chunks: &[Range<u64>],
        mut buffer_of: impl FnMut(&[u64]) -> &'a mut [u8],
        heap: &mut Vec<u8>,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (whole, &Tail { axis, ref given, stored_length, .. }) = (self.whole(), &self.tail);
        let along = &whole.chunks().axes()[axis];
        let first =
            along.chunk_of(given.start).and_then(|first| along.span(first)).map_or(0, |span| span.start);
        if first >= stored_length {
            return Ok(());
        }
        let mut wanted = chunks.to_vec();
        let batch = chunks[axis].start + self.first_chunk..chunks[axis].end + self.first_chunk;
        wanted[axis] = overlap(&batch, &along.chunks_in(first..stored_length));
        if wanted[axis].is_empty() {
            return Ok(());
        }

        let Worker { input, permit, .. } = worker;
        self.fetch(&wanted, input)?;
        let mut all_encoded = (0..input.spans.len()).map(|nth| input.get(nth));
        permit.compute(|Workspace { context, elements: old, heap: old_heap }| {
            if let Some(limit) = self.chunk_limit {
                context.set_limit(limit);
            }
            for_each_index(&wanted, |index| {
                let chunk = Chunk {
                    index: index.to_vec(),
                    declared: whole.chunks().declared_chunk_region(&index.into()).unwrap_or_default(),
                    within: whole.chunks().chunk_region(&index.into()).unwrap_or_default(),
                };
                let (shape, mut in_tail) = (chunk.declared.shape(), index.to_vec());
                in_tail[axis] -= self.first_chunk;
                let new = buffer_of(&in_tail);
                let old = sized(old, new.len())?;
                old_heap.clear();
                match all_encoded.next().flatten() {
                    Some(encoded) => whole.decode((index, &shape), encoded, old, old_heap, context)?,
                    None => fill_box(old, &shape, &vec![0; shape.len()], &shape, whole.chain().fill()),
                }
                self.merge_chunk(&chunk, Decoded { elements: old, heap: old_heap }, (new, heap), context)
            })
        })
    }

    fn merge_chunk(
        &self,
        chunk: &Chunk,
        old: Decoded<'_>,
        (new, heap): (&mut [u8], &mut Vec<u8>),
        context: &mut Context,
    ) -> Result<()> {
        let (&Tail { axis, ref given, stored_length, .. }, is_lossy) = (&self.tail, is_lossy(self.whole()));
        let repeated = given.start..given.end.min(stored_length);
        self.copy(chunk, &(0..given.start), old, new, heap);
        let mut difference = self.difference(chunk, &repeated, old, Decoded { elements: new, heap })?;
        if difference.is_some() && is_lossy {
            // What is stored has lost precision, so the source is compared after the same loss.
            self.copy(chunk, &(given.end..stored_length), old, new, heap);
            let elements = &self.read_back(chunk, new, context)?;
            difference = self.difference(chunk, &repeated, old, Decoded { elements, heap })?;
        }
        if let Some(Difference { at, old, new }) = difference {
            return Err(Error::Invalid(format!(
                "{} has other values for steps that {} holds already: {new} for the stored {old} at {at:?}; an \
                 append changes no stored step, so select only the new ones",
                self.source,
                self.place(),
            )));
        }
        if self.is_complete(self.whole().chunks(), chunk.index[axis]) {
            return Ok(());
        }
        self.copy(chunk, &repeated, old, new, heap);
        if is_lossy {
            let elements = &self.read_back(chunk, new, context)?;
            if let Some(Difference { at, old, new }) =
                self.difference(chunk, &(0..stored_length), old, Decoded { elements, heap })?
            {
                return Err(Error::Invalid(format!(
                    "{}: its codecs lose precision, and filling up its last chunks would turn the stored {old} at \
                     {at:?} into {new}; append in whole chunks, or rechunk it with a lossless --codec",
                    self.place(),
                )));
            }
        }
        Ok(())
    }

    fn place(&self) -> String {
        self.whole().store().describe(self.whole().path())
    }

    fn copy(&self, chunk: &Chunk, steps: &Range<u64>, old: Decoded<'_>, new: &mut [u8], heap: &mut Vec<u8>) {
        let form = ElementForm::of(&self.tail.whole);
        let Ok(()) = chunk.rows((self.tail.axis, steps), form.size(), |_, row| {
            new[row.clone()].copy_from_slice(&old.elements[row.clone()]);
            if form.is_variable {
                for handle in new[row].chunks_exact_mut(Handle::SIZE) {
                    let moved = Handle::push(heap, form.value(handle, old.heap));
                    handle.copy_from_slice(&moved);
                }
            }
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// The first element of these steps that means something else in `new`. One NaN is as good as another.
    fn difference(
        &self,
        chunk: &Chunk,
        steps: &Range<u64>,
        old: Decoded<'_>,
        new: Decoded<'_>,
    ) -> Result<Option<Difference>> {
        let form = ElementForm::of(&self.tail.whole);
        let value = |side: Decoded<'_>, at: usize| {
            let element = &side.elements[at..at + form.size()];
            self.tail.encoding.decode(if form.is_variable { form.value(element, side.heap) } else { element })
        };
        let mut found = None;
        chunk.rows((self.tail.axis, steps), form.size(), |corner, row| {
            if found.is_some() || !form.is_variable && old.elements[row.clone()] == new.elements[row.clone()]
            {
                return Ok(());
            }
            for (nth, start) in row.step_by(form.size()).enumerate() {
                let (old, new) = (value(old, start)?, value(new, start)?);
                if old != new {
                    let mut at = corner.to_vec();
                    at[corner.len() - 1] += nth as u64;
                    found = Some(Difference { at, old, new });
                    break;
                }
            }
            Ok::<_, Error>(())
        })?;
        Ok(found)
    }

    /// What a reader gets of these elements once they are stored.
    fn read_back(&self, chunk: &Chunk, elements: &[u8], context: &mut Context) -> Result<Vec<u8>> {
        let (whole, shape) = (self.whole(), chunk.declared.shape());
        let (mut encoded, mut decoded) = (EncodedChunks::default(), elements.to_vec());
        whole.encode((&chunk.index, &shape), elements, &[], &mut encoded, context)?;
        if let Some(encoded) = encoded.get(0) {
            whole.decode((&chunk.index, &shape), encoded, &mut decoded, &mut Vec::new(), context)?;
        }
        Ok(decoded)
    }

    /// Adds to a shard that is written again its chunks that stay as they are.
    pub(crate) fn move_kept(
        &self,
        object: &[u64],
        shard: &mut ShardWriter<'_>,
        Worker { input, output, .. }: &mut Worker<'_>,
    ) -> Result<()> {
        if self.keeps_object(object) {
            return Ok(());
        }
        let (whole, axis, mut object) = (self.whole(), self.tail.axis, object.to_vec());
        object[axis] += self.tail.first_object();
        let mut ends = whole.chunks().chunk_counts();
        ends[axis] = whole.chunks().axes()[axis].chunk_of(self.tail.stored_length).unwrap_or(0);
        let kept = whole.chunks_of(&object).into_iter().zip(ends);
        let kept = Vec::from_iter(kept.map(|(all, end)| all.start..end.clamp(all.start, all.end)));

        let step = moved_at_once(whole, &chunks_per_shard(whole));
        let boxes = Vec::from_iter(
            kept.iter().zip(&step).map(|(all, &step)| 0..(all.end - all.start).div_ceil(step)),
        );
        for_each_index(&boxes, |at| {
            let side = |i: usize| {
                kept[i].start + at[i] * step[i]..kept[i].end.min(kept[i].start + (at[i] + 1) * step[i])
            };
            let mut chunks = Vec::from_iter((0..at.len()).map(side));
            self.fetch(&chunks, input)?;
            // A fetch may hold the gaps between chunks, which a shard would keep.
            output.clear();
            reserve(&mut output.bytes, input.bytes.len() as u64)?;
            (0..input.spans.len()).for_each(|nth| output.push(input.get(nth)));
            chunks[axis] = chunks[axis].start - self.first_chunk..chunks[axis].end - self.first_chunk;
            Ok(shard.add(&chunks, output)?)
        })
    }
}

/// An element that differs, by its place in the longer array.
struct Difference {
    at: Vec<u64>,
    old: zarr_dataset::Value,
    new: zarr_dataset::Value,
}

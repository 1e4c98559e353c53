//! Where a variable's chunks lie.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use zarr_array::driver::lock;

use crate::fault::{Result, damaged, unsupported};

/// The indexes that were read last are kept, up to this many bytes for the whole process.
pub const KEPT_INDEX_BYTES: u64 = 16 << 20;
/// So many are kept whatever their size, or jobs that read several large variables at once would thrash.
const KEPT_INDEXES: usize = 4;

/// A stored chunk.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    /// Its position among all chunks, in C order.
    pub(crate) number: u64,
    pub(crate) offset: u64,
    /// [`Entry::WHOLE`] for all of its file.
    pub(crate) len: u64,
    /// Which of the variable's files holds it.
    pub(crate) object: u32,
    /// Bit `i` is set if filter `i` was skipped.
    pub(crate) mask: u32,
}

impl Entry {
    pub(crate) const WHOLE: u64 = u64::MAX;
}

/// The stored chunks of a variable, by number.
#[derive(Debug, Default)]
pub(crate) struct Index(Vec<Entry>);

impl Index {
    pub(crate) fn new(mut entries: Vec<Entry>) -> Result<Self> {
        entries.sort_unstable_by_key(|entry| entry.number);
        if entries.windows(2).any(|pair| pair[0].number == pair[1].number) {
            return Err(damaged!("its index lists a chunk twice"));
        }
        entries.shrink_to_fit();
        Ok(Self(entries))
    }

    pub(crate) fn get(&self, number: u64) -> Option<&Entry> {
        self.0.binary_search_by_key(&number, |entry| entry.number).ok().map(|position| &self.0[position])
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.0
    }
}

/// Numbers the chunks of a grid in C order.
#[derive(Debug, Clone)]
pub(crate) struct Numbering {
    counts: Vec<u64>,
}

impl Numbering {
    pub(crate) fn new(shape: &[u64], chunk_shape: &[u64]) -> Result<Self> {
        if chunk_shape.contains(&0) || shape.len() != chunk_shape.len() {
            return Err(damaged!("chunks of {chunk_shape:?} don't suit the shape {shape:?}"));
        }
        let counts: Vec<u64> = shape.iter().zip(chunk_shape).map(|(len, edge)| len.div_ceil(*edge)).collect();
        match counts.iter().try_fold(1u64, |total, &count| total.checked_mul(count)) {
            Some(_) => Ok(Self { counts }),
            None => Err(unsupported!("it has more than {} chunks", u64::MAX)),
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.counts.iter().product()
    }

    /// `None` outside the grid.
    pub(crate) fn number(&self, chunk: &[u64]) -> Option<u64> {
        let mut axes = chunk.iter().zip(&self.counts);
        axes.try_fold(0, |number, (&index, &count)| (index < count).then(|| number * count + index))
    }

    /// The inverse of [`number`](Self::number).
    pub(crate) fn chunk(&self, mut number: u64, chunk: &mut [u64]) {
        for (index, count) in chunk.iter_mut().zip(&self.counts).rev() {
            (*index, number) = (number % count, number / count);
        }
    }
}

type Slot = Mutex<Option<Arc<Index>>>;

/// An index that is read when it is needed, and dropped when many others have been read since.
#[derive(Debug, Default)]
pub(crate) struct CachedIndex(Arc<Slot>);

/// The filled slots with their sizes, oldest first.
struct Kept {
    slots: VecDeque<(Weak<Slot>, u64)>,
    total: u64,
}

static KEPT: Mutex<Kept> = Mutex::new(Kept { slots: VecDeque::new(), total: 0 });

impl CachedIndex {
    pub(crate) fn get(&self, read: impl FnOnce() -> Result<Index>) -> Result<Arc<Index>> {
        let index = {
            // Held while reading, so that other threads wait for this index and don't read it too.
            let mut slot = lock(&self.0);
            if let Some(index) = &*slot {
                return Ok(Arc::clone(index));
            }
            Arc::clone(slot.insert(Arc::new(read()?)))
        };
        // Emptied outside the list's lock, as a slot's own lock may be held through requests.
        for slot in self.remember(size_of_val(index.entries()) as u64 + 128) {
            *lock(&slot) = None;
        }
        Ok(index)
    }

    /// Returns the slots that must make room.
    fn remember(&self, bytes: u64) -> Vec<Arc<Slot>> {
        let Kept { slots, total } = &mut *lock(&KEPT);
        slots.push_back((Arc::downgrade(&self.0), bytes));
        *total += bytes;
        let mut oldest = Vec::new();
        while *total > KEPT_INDEX_BYTES
            && slots.len() > KEPT_INDEXES
            && let Some((slot, bytes)) = slots.pop_front()
        {
            *total -= bytes;
            oldest.extend(slot.upgrade());
        }
        oldest
    }
}

//! Memory that is reused from chunk to chunk.

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::LazyLock;

use crate::Result;
use crate::error::limit;

/// One thread's codec state and buffers. It starts empty, and serves any chain.
pub struct Context {
    limit: u64,
    is_libzstd_only: bool,
    // Both pools are strict stacks, so a buffer plays the same part in every call with one chain and
    // their sizes sum to no more than the chain states. They are apart so that a slice is zeroed only once.
    slices: Vec<Vec<u8>>,
    vectors: Vec<Vec<u8>>,
    /// At most one of each type.
    states: Vec<Box<dyn CodecState>>,
}

/// What a compressor keeps from one chunk to the next.
pub(crate) trait CodecState: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Bytes that it holds.
    fn held(&self) -> u64;
}

impl Default for Context {
    fn default() -> Self {
        static IS_LIBZSTD_ONLY: LazyLock<bool> = LazyLock::new(|| {
            std::env::var_os("ZGRID_LIBZSTD_ONLY").is_some_and(|value| !value.is_empty() && value != "0")
        });
        Self {
            limit: 1 << 31,
            is_libzstd_only: *IS_LIBZSTD_ONLY,
            slices: Vec::new(),
            vectors: Vec::new(),
            states: Vec::new(),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("limit", &self.limit).field("held", &self.held()).finish()
    }
}

impl Context {
    /// Caps what one decode of variable-length data may add to the heap: the values, and 4 bytes for each.
    /// The default is 2 GiB.
    pub fn set_limit(&mut self, bytes: u64) {
        self.limit = bytes;
    }

    /// The cap on one decode of variable-length data.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Whether all zstd data is written by the zstd library, at exactly the level that was asked for.
    /// Otherwise numbers may take a faster way to about the same size. The default is `true` only if the
    /// environment has `ZGRID_LIBZSTD_ONLY=1`.
    pub fn set_libzstd_only(&mut self, is_only: bool) {
        self.is_libzstd_only = is_only;
    }

    pub(crate) fn is_libzstd_only(&self) -> bool {
        self.is_libzstd_only
    }

    /// Bytes held for reuse.
    #[doc(hidden)]
    pub fn held(&self) -> u64 {
        let buffers: usize = self.slices.iter().chain(&self.vectors).map(Vec::capacity).sum();
        buffers as u64 + self.states.iter().map(|state| state.held()).sum::<u64>()
    }

    /// This thread's state of a compressor, which is made when it is first asked for.
    pub(crate) fn state<T: CodecState + Default>(&mut self) -> &mut T {
        let found = self.states.iter().position(|state| (&**state as &dyn Any).is::<T>());
        let at = found.unwrap_or_else(|| {
            self.states.push(Box::new(T::default()));
            self.states.len() - 1
        });
        (&mut *self.states[at] as &mut dyn Any).downcast_mut().expect("it was chosen by its type")
    }

    /// Lends `len` bytes with arbitrary contents, aligned to a cache line. It holds [`SLICE_SLACK`] more.
    pub(crate) fn with_slice<T>(
        &mut self,
        len: u64,
        work: impl FnOnce(&mut [u8], &mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut buffer = self.slices.pop().unwrap_or_default();
        let padded = len.saturating_add(SLICE_SLACK);
        let mut grown = Ok(());
        if (buffer.len() as u64) < padded {
            // Freed first, so that the old and the new are never held together.
            buffer = Vec::new();
            grown = grow(&mut buffer, padded);
        }
        let start = buffer.as_ptr().addr().wrapping_neg() % SLICE_SLACK as usize;
        let result = grown.and_then(|()| work(&mut buffer[start..][..len as usize], self));
        self.slices.push(buffer);
        result
    }

    /// Lends an empty vector. With a `bound` its room is reserved and kept; without, it is freed if large.
    pub(crate) fn with_vector<T>(
        &mut self,
        bound: Option<u64>,
        work: impl FnOnce(&mut Vec<u8>, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut buffer = self.vectors.pop().unwrap_or_default();
        let capacity = buffer.capacity();
        buffer.clear();
        let result = reserve(&mut buffer, bound.unwrap_or(0)).and_then(|()| work(&mut buffer, self));
        if bound.is_none() && buffer.capacity() > capacity.max(KEPT_UNBOUNDED as usize) {
            buffer = Vec::new();
        }
        self.vectors.push(buffer);
        result
    }
}

pub(crate) const SLICE_SLACK: u64 = 64;
/// Above the shapes and coordinates that a transpose or a shard keeps on the way.
pub(crate) const BOOKKEEPING: u64 = 4096;
/// The most that a buffer of variable-length data keeps between calls.
pub(crate) const KEPT_UNBOUNDED: u64 = 1 << 18;

/// Makes room for `more` bytes: exactly in an empty vector, and by doubling in one that is being added to.
pub(crate) fn reserve(buffer: &mut Vec<u8>, more: u64) -> Result<()> {
    let wanted = usize::try_from(more).unwrap_or(usize::MAX);
    if !buffer.is_empty() && buffer.try_reserve(wanted).is_ok() {
        return Ok(());
    }
    buffer.try_reserve_exact(wanted).map_err(|_| out_of_memory(more))
}

/// Appends `more` zeros, taking no spare room.
pub(crate) fn grow(buffer: &mut Vec<u8>, more: u64) -> Result<()> {
    buffer.try_reserve_exact(usize::try_from(more).unwrap_or(usize::MAX)).map_err(|_| out_of_memory(more))?;
    // `resize` goes byte by byte unless it is fully optimised, and this may be a gigabyte.
    const ZEROS: &[u8] = &[0; 4096];
    (0..more as usize)
        .step_by(ZEROS.len())
        .for_each(|at| buffer.extend_from_slice(&ZEROS[..ZEROS.len().min(more as usize - at)]));
    Ok(())
}

/// Appends `len` zeros, and lends them to be filled.
pub(crate) fn append(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    let start = buffer.len();
    reserve(buffer, len as u64)?;
    buffer.resize(start + len, 0);
    Ok(&mut buffer[start..])
}

pub(crate) fn extend(buffer: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    reserve(buffer, bytes.len() as u64)?;
    buffer.extend_from_slice(bytes);
    Ok(())
}

pub(crate) fn out_of_memory(bytes: u64) -> crate::Error {
    limit!("{bytes} bytes can't be allocated; use smaller chunks, or allow more memory")
}

//! Copying and filling boxes of C-order arrays, and transposing them. Nothing here allocates.
//!
//! Shapes, starts and extents count elements. A buffer may be longer than its shape needs. Each function
//! panics, before it writes, if the ranks differ, a box passes its shape, or a shape passes its buffer.

mod runs;
mod transpose;
mod walk;

use std::marker::PhantomData;
use std::ops::Range;

pub use transpose::transpose;
use walk::{Side, Walk};

/// Copies a box of `extent` elements from `src_start` in `src` to `dst_start` in `dst`.
#[allow(clippy::too_many_arguments, reason = "a buffer, a shape and a start for each side")]
pub fn copy_box(
    src: &[u8],
    src_shape: &[u64],
    src_start: &[u64],
    dst: &mut [u8],
    dst_shape: &[u64],
    dst_start: &[u64],
    extent: &[u64],
    item_size: usize,
) {
    // SAFETY: `dst` is borrowed whole, so nothing else uses it.
    unsafe {
        SharedSlice::new(dst).copy_box(src, src_shape, src_start, dst_shape, dst_start, extent, item_size)
    }
}

/// Sets every element of a box to `item`.
pub fn fill_box(dst: &mut [u8], dst_shape: &[u64], dst_start: &[u64], extent: &[u64], item: &[u8]) {
    // SAFETY: `dst` is borrowed whole, so nothing else uses it.
    unsafe { SharedSlice::new(dst).fill_box(dst_shape, dst_start, extent, item) }
}

/// A buffer that several threads write at once, each in its own boxes. Bounds are still checked.
#[derive(Debug, Clone, Copy)]
pub struct SharedSlice<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: every access is an unsafe method whose caller rules out races.
unsafe impl Send for SharedSlice<'_> {}
// SAFETY: as above.
unsafe impl Sync for SharedSlice<'_> {}

impl<'a> SharedSlice<'a> {
    /// Shares a buffer.
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self { start: buffer.as_mut_ptr(), len: buffer.len(), borrow: PhantomData }
    }

    /// Shares `len` bytes at `start`.
    ///
    /// # Safety
    /// They must be valid for writes during `'a`. Those given to [`slice_mut`](Self::slice_mut) must be
    /// initialised.
    pub unsafe fn from_raw_parts(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Bytes in the buffer.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// As [`copy_box`].
    ///
    /// # Safety
    /// Nothing else may read or write the box during the call, and `src` may not overlap it.
    #[allow(clippy::too_many_arguments, reason = "a shape and a start for each side")]
    pub unsafe fn copy_box(
        &self,
        src: &[u8],
        src_shape: &[u64],
        src_start: &[u64],
        dst_shape: &[u64],
        dst_start: &[u64],
        extent: &[u64],
        item_size: usize,
    ) {
        let from = Side { len: src.len(), shape: src_shape, start: src_start };
        let to = Side { len: self.len, shape: dst_shape, start: dst_start };
        let mut walk = Walk::new(item_size);
        if let Some((from, to)) = walk.cover(from, to, extent) {
            // SAFETY: `cover` checked that the walk stays in both buffers, and the caller owns the box.
            unsafe { runs::copy(&walk, src.as_ptr().add(from), self.start.add(to)) }
        }
    }

    /// As [`fill_box`].
    ///
    /// # Safety
    /// Nothing else may read or write the box during the call.
    pub unsafe fn fill_box(&self, dst_shape: &[u64], dst_start: &[u64], extent: &[u64], item: &[u8]) {
        let side = Side { len: self.len, shape: dst_shape, start: dst_start };
        let mut walk = Walk::new(item.len());
        if let Some((_, to)) = walk.cover(side, side, extent) {
            // SAFETY: `cover` checked that the walk stays in the buffer, and the caller owns the box.
            unsafe { runs::fill(&mut walk, item, self.start.add(to)) }
        }
    }

    /// A range of the bytes.
    ///
    /// # Safety
    /// Nothing else may read or write them while the result lives.
    ///
    /// # Panics
    /// If the range passes the buffer.
    pub unsafe fn slice_mut(&self, range: Range<usize>) -> &'a mut [u8] {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "{range:?} passes a buffer of {}",
            self.len
        );
        // SAFETY: the range is in the buffer, and the caller owns it.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

//! The memory of a sweep's buffers: one mapping, so that it goes back to the system whole, and no allocator
//! can hold on to more than the plan says.

use std::io;

use memmap2::{MmapMut, MmapRaw};
use zarr_codecs::strided::SharedSlice;

use crate::{Error, Result};

/// Buffers of a few pages would otherwise all map to the same cache sets, which copies stride across.
const STAGGER: usize = 64;

pub(super) struct Arena {
    map: MmapRaw,
    buffers: usize,
    buffer_bytes: usize,
    stride: usize,
}

impl Arena {
    /// Pages count as memory only once they are touched.
    pub(super) fn new(buffers: u64, buffer_bytes: u64) -> Result<Self> {
        let stride = buffer_bytes + if buffer_bytes >= 64 << 10 { STAGGER as u64 } else { 0 };
        let len = usize::try_from(buffers.saturating_mul(stride)).map_err(io::Error::other);
        let map = len
            .and_then(|len| MmapMut::map_anon(len.max(1)))
            .map_err(|error| Error::memory_refused(buffers * buffer_bytes, error))?;
        // A hint: 512 times fewer page faults, and scattered copies stop missing the TLB.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self {
            map: map.into(),
            buffers: buffers as usize,
            buffer_bytes: buffer_bytes as usize,
            stride: stride as usize,
        })
    }

    /// Some bytes of a buffer.
    pub(super) fn part(&self, buffer: usize, offset: usize, len: usize) -> SharedSlice<'_> {
        assert!(buffer < self.buffers && offset + len <= self.buffer_bytes, "a part lies outside its buffer");
        // SAFETY: by the check above these bytes are within the mapping, which is zeroed and outlives the view.
        unsafe { SharedSlice::from_raw_parts(self.map.as_mut_ptr().add(buffer * self.stride + offset), len) }
    }
}

/// Hands freed buffers back to the system, so that one stage's don't count against the next.
pub(super) fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and is safe to call from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

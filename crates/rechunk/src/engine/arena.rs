//! The memory of a sweep's slots: one mapping, so that it goes back to the system whole, and no allocator
//! can hold on to more than the plan says.

use std::io;

use memmap2::{MmapMut, MmapRaw};
use zarr_codecs::strided::SharedSlice;
use zarr_meta::text;

use crate::{Error, Result};

/// Slots of a few pages would otherwise all map to the same cache sets, which copies stride across.
const STAGGER: usize = 64;

pub(super) struct Arena {
    map: MmapRaw,
    slots: usize,
    slot_bytes: usize,
    stride: usize,
}

impl Arena {
    /// Pages count as memory only once they are touched.
    pub(super) fn new(slots: u64, slot_bytes: u64) -> Result<Self> {
        let stride = slot_bytes + if slot_bytes >= 64 << 10 { STAGGER as u64 } else { 0 };
        let len = usize::try_from(slots.saturating_mul(stride)).map_err(io::Error::other);
        let map = len
            .and_then(|len| MmapMut::map_anon(len.max(1)))
            .map_err(|error| refused(slots * slot_bytes, error))?;
        // A hint: 512 times fewer page faults, and scattered copies stop missing the TLB.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self {
            map: map.into(),
            slots: slots as usize,
            slot_bytes: slot_bytes as usize,
            stride: stride as usize,
        })
    }

    /// Some bytes of a slot.
    pub(super) fn part(&self, slot: usize, offset: usize, len: usize) -> SharedSlice<'_> {
        assert!(slot < self.slots && offset + len <= self.slot_bytes, "a part lies outside its slot");
        // SAFETY: by the check above these bytes are within the mapping, which is zeroed and outlives the view.
        unsafe { SharedSlice::from_raw_parts(self.map.as_mut_ptr().add(slot * self.stride + offset), len) }
    }
}

/// Makes a buffer at least `len` long, and gives that much of it.
pub(super) fn sized(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        reserve(buffer, len as u64)?;
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}

/// Gives a buffer room for `len` bytes in all, so that it never has to move.
pub(super) fn reserve(buffer: &mut Vec<u8>, len: u64) -> Result<()> {
    let more = usize::try_from(len).unwrap_or(usize::MAX).saturating_sub(buffer.len());
    buffer.try_reserve_exact(more).map_err(|error| refused(len, error))
}

fn refused(bytes: u64, error: impl std::fmt::Display) -> Error {
    Error::OutOfMemory(format!(
        "the system refused {} of memory ({error}); lower --max-mem",
        text::bytes(bytes)
    ))
}

/// Hands freed buffers back to the system, so that one stage's don't count against the next.
pub(super) fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and is safe to call from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

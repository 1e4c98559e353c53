//! Memory for results.

/// Memory for a result; `None` if there isn't enough. A large one comes untouched from the system, so its
/// zeros cost nothing.
pub(crate) fn zeroed<T: bytemuck::Pod>(count: usize) -> Option<Vec<T>> {
    let mut values = bytemuck::try_zeroed_vec(count).ok()?;
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut values));
    Some(values)
}

/// Faulting a large result in 4 KiB at a time takes longer than decoding it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
    let aligned = &mut bytes[skipped..];
    let len = aligned.len() / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within memory that is borrowed here, and this advice changes no content.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: &mut [u8]) {}

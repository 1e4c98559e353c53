//! Copying many runs of one length. The way to move a run is chosen once, not by `memcpy` for each.

use std::mem::MaybeUninit;
use std::ptr;

use super::walk::{Loop, Walk, each};

/// Copies `plane.count × rows.count` runs of a given length.
type Kernel = unsafe fn(src: *const u8, dst: *mut u8, run: usize, rows: Loop, plane: Loop);

/// # Safety
/// The walk must stay within what `src` may read and `dst` may write, and the two may not overlap.
pub(super) unsafe fn copy(walk: &Walk, src: *const u8, dst: *mut u8) {
    let (rows, plane, outer) = match walk.loops() {
        // SAFETY: by the caller's word.
        [] => return unsafe { ptr::copy_nonoverlapping(src, dst, walk.run) },
        [rows] => (*rows, Loop::ONCE, &[][..]),
        [rows, plane, outer @ ..] => (*rows, *plane, outer),
    };
    let kernel = kernel(walk.run);
    // SAFETY: by the caller's word, and `kernel` chose for this length and this processor.
    each(outer, 0, 0, &mut |from, to| unsafe { kernel(src.add(from), dst.add(to), walk.run, rows, plane) });
}

/// # Safety
/// The walk must stay within what `dst` may write, and its run must be a whole number of items.
pub(super) unsafe fn fill(walk: &mut Walk, item: &[u8], dst: *mut u8) {
    /// The longest pattern that is copied at once, so that it stays in the first-level cache.
    const PATTERN: usize = 8192;
    let run = walk.run;
    let is_one_byte = item.iter().all(|&byte| byte == item[0]);
    // SAFETY: all writes are to runs of the walk, and the copies read what was written before them.
    let fill_run = |dst: *mut u8| unsafe {
        if is_one_byte {
            return dst.write_bytes(item[0], run);
        }
        ptr::copy_nonoverlapping(item.as_ptr(), dst, item.len());
        let (mut done, mut pattern) = (item.len(), item.len());
        while done < run {
            pattern = if done <= PATTERN { done } else { pattern };
            let len = pattern.min(run - done);
            ptr::copy_nonoverlapping(dst, dst.add(done), len);
            done += len;
        }
    };
    if run > PATTERN {
        // SAFETY: the offsets are those of the walk.
        return each(walk.loops(), 0, 0, &mut |_, to| fill_run(unsafe { dst.add(to) }));
    }
    let mut pattern = [const { MaybeUninit::<u8>::uninit() }; PATTERN];
    fill_run(pattern.as_mut_ptr().cast());
    walk.loops_mut().iter_mut().for_each(|level| level.src = 0);
    // SAFETY: every run now reads the start of `pattern`, which was just set.
    unsafe { copy(walk, pattern.as_ptr().cast(), dst) }
}

fn kernel(run: usize) -> Kernel {
    macro_rules! by_length {
        ($kernel:ident) => {
            match run {
                1 => $kernel::<1, EXACT>,
                2 => $kernel::<2, EXACT>,
                3 => $kernel::<2, ENDS>,
                4 => $kernel::<4, EXACT>,
                5..8 => $kernel::<4, ENDS>,
                8 => $kernel::<8, EXACT>,
                9..16 => $kernel::<8, ENDS>,
                16 => $kernel::<16, EXACT>,
                17..=32 => $kernel::<16, ENDS>,
                33..=64 => $kernel::<32, ENDS>,
                65..=128 => $kernel::<64, ENDS>,
                129..=2048 => $kernel::<64, LOOP>,
                _ => $kernel::<0, LIBRARY>,
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        return by_length!(copy_plane_avx2);
    }
    by_length!(copy_plane)
}

/// The run is `N` bytes.
const EXACT: u8 = 0;
/// The first and the last `N` bytes cover the run.
const ENDS: u8 = 1;
/// The run is over `N` bytes.
const LOOP: u8 = 2;
/// The run is long enough to be worth a call.
const LIBRARY: u8 = 3;

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_plane_avx2<const N: usize, const HOW: u8>(
    src: *const u8,
    dst: *mut u8,
    run: usize,
    rows: Loop,
    plane: Loop,
) {
    // SAFETY: the same contract.
    unsafe { copy_plane::<N, HOW>(src, dst, run, rows, plane) }
}

#[inline(always)]
unsafe fn copy_plane<const N: usize, const HOW: u8>(
    src: *const u8,
    dst: *mut u8,
    run: usize,
    rows: Loop,
    plane: Loop,
) {
    let is_far = |stride: usize| N >= 32 && stride >= FAR.max(2 * run) && rows.count > AHEAD;
    let (src_is_far, dst_is_far) = (is_far(rows.src), is_far(rows.dst));
    for outer in 0..plane.count {
        let (mut src, mut dst) = (src.wrapping_add(outer * plane.src), dst.wrapping_add(outer * plane.dst));
        for row in 0..rows.count {
            // Near the end of a plane, the row to come is in the next one.
            let ahead = |row_stride: usize, plane_stride: usize| match row + AHEAD < rows.count {
                true => AHEAD * row_stride,
                false => plane_stride.wrapping_sub((rows.count - AHEAD) * row_stride),
            };
            if src_is_far {
                prefetch(src.wrapping_add(ahead(rows.src, plane.src)), run);
            }
            if dst_is_far {
                prefetch(dst.wrapping_add(ahead(rows.dst, plane.dst)), run);
            }
            // SAFETY: the run is within both buffers, and `HOW` suits its length.
            unsafe { copy_run::<N, HOW>(src, dst, run) };
            (src, dst) = (src.wrapping_add(rows.src), dst.wrapping_add(rows.dst));
        }
    }
}

/// The processor doesn't foresee rows that lie this many bytes apart. Asking for them ahead of time made
/// scattering rows of 128 bytes over a large array three times as fast, and gathering them twice.
const FAR: usize = 1024;
/// Rows between the request and the copy. Anything from 2 to 16 measured alike.
const AHEAD: usize = 4;

#[inline(always)]
fn prefetch(start: *const u8, len: usize) {
    // Once it has the start of a longer row, the processor fetches the rest by itself.
    for _line in (0..len.min(512) / 64 + 1).map(|line| start.wrapping_add(64 * line)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch is only a hint, and is valid for any address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: as above.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}

#[inline(always)]
unsafe fn copy_run<const N: usize, const HOW: u8>(src: *const u8, dst: *mut u8, run: usize) {
    // SAFETY: each piece is within the run.
    let piece = |at: usize| unsafe { ptr::copy_nonoverlapping(src.add(at), dst.add(at), N) };
    match HOW {
        EXACT => piece(0),
        ENDS => [0, run - N].into_iter().for_each(piece),
        LOOP => {
            let mut at = 0;
            while at < run - N {
                piece(at);
                // Keeps the optimiser from turning the loop back into a call.
                at = std::hint::black_box(at + N);
            }
            piece(run - N);
        }
        // SAFETY: this is the run.
        _ => unsafe { ptr::copy_nonoverlapping(src, dst, run) },
    }
}

//! What the whole process shares: the C library's allocator, and the number of files that it may open.

use std::sync::atomic::{AtomicUsize, Ordering};

/// While one of these lives, large buffers go back to the system as soon as they are freed.
///
/// Once it has seen a large buffer freed, glibc takes the next ones from each thread's heap and keeps them there, which
/// puts a job tens of MiB over its plan. Fixed thresholds turn that off. They hold for the whole process, and slow
/// a program that allocates large arrays often. So when the last of these is dropped, they are raised to where
/// glibc's own rule ends. Thresholds that the user has set in the environment are left alone.
#[derive(Debug)]
#[must_use]
pub struct PromptFrees(());

static HOLDERS: AtomicUsize = AtomicUsize::new(0);

/// The size from which a buffer is a mapping of its own, and the free space that a heap may keep at its end.
const PROMPT: [i32; 2] = [1 << 20; 2];
const RELAXED: [i32; 2] = [32 << 20, 64 << 20];

impl PromptFrees {
    /// Starts that.
    pub fn begin() -> Self {
        HOLDERS.fetch_add(1, Ordering::SeqCst);
        set_thresholds(PROMPT);
        Self(())
    }
}

impl Drop for PromptFrees {
    fn drop(&mut self) {
        // There is no lock, which a fork could leave taken. So another may begin while they are raised.
        if HOLDERS.fetch_sub(1, Ordering::SeqCst) == 1 {
            set_thresholds(RELAXED);
            if HOLDERS.load(Ordering::SeqCst) > 0 {
                set_thresholds(PROMPT);
            }
        }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn set_thresholds([mapped, kept]: [i32; 2]) {
    let tunables = std::env::var("GLIBC_TUNABLES").unwrap_or_default();
    if std::env::var_os("MALLOC_MMAP_THRESHOLD_").is_none() && !tunables.contains("malloc.mmap_threshold") {
        // SAFETY: these take no pointer, and only change where later allocations go.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, mapped);
            libc::mallopt(libc::M_TRIM_THRESHOLD, kept);
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn set_thresholds(_: [i32; 2]) {}

/// The files and sockets that this process may have open at once.
pub fn open_file_limit() -> usize {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it writes only to `limit`.
        if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) } == 0 {
            return usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX);
        }
    }
    usize::MAX
}

//! Adding workers while a local disk keeps the others waiting.
//!
//! From the page cache, a worker for each core is fastest. From a cold disk or a network file system it leaves
//! the cores idle. Nothing says which a folder is, so the scaler follows the processor time that a run gets.

use std::time::{Duration, Instant};

/// Long beside the scheduler's tick, and short beside a job that is worth speeding up.
const PERIOD: Duration = Duration::from_millis(50);

pub(super) struct WorkerScaler {
    threads: usize,
    /// Reserve workers that are running, and the most that may.
    running: usize,
    most: usize,
    since: (Instant, Duration),
}

impl WorkerScaler {
    /// `None` if there is nothing to adjust, or no clock to do it by.
    pub(super) fn new(threads: usize, most: usize) -> Option<Self> {
        let since = (most > 0).then(|| Some((Instant::now(), processor_time()?)))??;
        Some(Self { threads, running: 0, most, since })
    }

    /// The number of workers to start, or -1 to end one.
    pub(super) fn change(&mut self) -> isize {
        let elapsed = self.since.0.elapsed();
        let Some(used) = (elapsed >= PERIOD).then(processor_time).flatten() else { return 0 };
        let busy = used.saturating_sub(self.since.1).div_duration_f64(elapsed);
        self.since = (Instant::now(), used);
        self.adjust(busy)
    }

    fn adjust(&mut self, busy_cores: f64) -> isize {
        let before = self.running;
        match busy_cores / self.threads as f64 {
            ..0.75 => self.running = self.most.min(before + 1 + before / 2),
            0.97.. => self.running = before.saturating_sub(1),
            _ => {}
        }
        self.running as isize - before as isize
    }
}

#[cfg(unix)]
fn processor_time() -> Option<Duration> {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::uninit();
    // SAFETY: `time` is read only after the call reports having filled it.
    let time = unsafe {
        (libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, time.as_mut_ptr()) == 0)
            .then(|| time.assume_init())
    }?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}

#[cfg(not(unix))]
fn processor_time() -> Option<Duration> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_follow_the_waiting_and_stay_within_their_limit() {
        let mut scaler =
            WorkerScaler { threads: 2, running: 0, most: 12, since: (Instant::now(), Duration::ZERO) };
        // Each worker computes for a share of its time, and waits for the rest.
        for (share, settled) in [(1.0, 0..=0), (0.25, 4..=5), (0.01, 12..=12), (0.5, 1..=1), (1.0, 0..=0)] {
            let mut reserve = scaler.running as isize;
            for _ in 0..20 {
                reserve += scaler.adjust(f64::min(2.0, share * (2 + reserve) as f64));
            }
            assert!(settled.contains(&reserve), "{share}: {reserve}");
        }
    }
}

//! A bound on how much of something is in use at once: processors, workers or bytes.

use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;

/// A number of units that threads take and give back.
#[derive(Debug)]
pub struct Semaphore {
    total: u64,
    free: Mutex<u64>,
    freed: Condvar,
}

/// Units in hand. They go back when it is dropped, so that a panic leaves nobody waiting.
#[must_use]
pub struct Units<'a> {
    semaphore: &'a Semaphore,
    count: u64,
}

impl Semaphore {
    /// So many units, and at least one.
    pub fn new(total: u64) -> Self {
        Self { total: total.max(1), free: Mutex::new(total.max(1)), freed: Condvar::new() }
    }

    /// Waits for so many units, or for all if there are fewer. Threads that may wait at the same time must
    /// ask for the same number.
    pub fn take(&self, count: u64) -> Units<'_> {
        let count = count.min(self.total);
        let waited = self.freed.wait_while(lock(&self.free), |free| *free < count);
        *waited.unwrap_or_else(PoisonError::into_inner) -= count;
        Units { semaphore: self, count }
    }
}

impl Drop for Units<'_> {
    fn drop(&mut self) {
        *lock(&self.semaphore.free) += self.count;
        self.semaphore.freed.notify_one();
    }
}

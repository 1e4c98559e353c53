//! What a run has done so far, and whether it should go on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::source::Fetched;
use crate::{Error, Result};

/// The shares of the work on a byte, in eighths: writing it to scratch, and writing it to the target. Reading it
/// has the rest.
pub(crate) const ALL_EIGHTHS: u128 = 8;
pub(crate) const SPILL_EIGHTHS: u128 = 3;
pub(crate) const WRITE_EIGHTHS: u128 = 4;

#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub(crate) source_reads: Count,
    pub(crate) target_writes: Count,
    pub(crate) bytes_read: Count,
    pub(crate) bytes_written: Count,
    /// Decoded bytes of the target that are done, with each step counting for its share.
    pub(crate) done: Count,
    /// The part of `done` that an earlier run did, or that held no data.
    pub(crate) skipped: Count,
    pub(crate) stopped: Arc<AtomicBool>,
}

impl Meter {
    pub(crate) fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn count_read(&self, fetched: Fetched) {
        self.source_reads.add(fetched.chunks);
        self.bytes_read.add(fetched.bytes);
    }

    pub(crate) fn count_write(&self, bytes: u64) {
        self.target_writes.add(1);
        self.bytes_written.add(bytes);
    }

    pub(crate) fn tally(&self) -> Tally<'_> {
        Tally { meter: self, done: Count::default() }
    }
}

/// One array's part of [`Meter::done`].
pub(crate) struct Tally<'a> {
    pub(crate) meter: &'a Meter,
    done: Count,
}

impl Tally<'_> {
    pub(crate) fn done(&self) -> u64 {
        self.done.get()
    }

    /// Counts bytes as done that took no work.
    pub(crate) fn skip(&self, bytes: u64) {
        self.advance(bytes.into(), ALL_EIGHTHS);
        self.meter.skipped.add(bytes);
    }

    /// Passes over a step that is so many eighths of all the work on these bytes.
    pub(crate) fn skip_share(&self, bytes: u128, eighths: u128) {
        self.skip((bytes * eighths / ALL_EIGHTHS) as u64);
    }

    /// Counts a step that is so many eighths of all the work on these bytes.
    pub(crate) fn advance(&self, bytes: u128, eighths: u128) {
        let bytes = (bytes * eighths / ALL_EIGHTHS) as u64;
        self.done.add(bytes);
        self.meter.done.add(bytes);
    }
}

//! What a job tells while it runs, and when it ends.

use std::time::Duration;

use zarr_meta::json::{Value, json};

use crate::Plan;

/// How far a run is, in decoded bytes of the target. Each step on a byte counts for its share of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes done.
    pub done: u64,
    /// The part of them that an earlier run did, or that held no data: leave it out of a rate.
    pub skipped: u64,
    /// Bytes in all.
    pub total: u64,
}

/// What a run did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// The plan that it followed. A resumed run follows the cuts of the first.
    pub plan: Plan,
    /// Source chunks read, each as often as it was.
    pub source_reads: u64,
    /// Objects stored in the target, without metadata.
    pub target_writes: u64,
    /// Bytes fetched from the source.
    pub bytes_read: u64,
    /// Bytes stored in the target.
    pub bytes_written: u64,
    /// Whether it went on from an earlier run.
    pub resumed: bool,
    /// The time from start to end.
    pub elapsed: Duration,
}

impl Report {
    /// The plan's figures as [`Plan::to_json`] gives them, but with the reads and writes that were counted.
    pub fn to_json(&self) -> Value {
        let mut object = self.plan.to_json();
        object["source_reads"] = json!(self.source_reads);
        object["target_writes"] = json!(self.target_writes);
        object["bytes_read"] = json!(self.bytes_read);
        object["bytes_written"] = json!(self.bytes_written);
        object["resumed"] = json!(self.resumed);
        object["seconds"] = json!(self.elapsed.as_millis() as f64 / 1e3);
        object
    }
}

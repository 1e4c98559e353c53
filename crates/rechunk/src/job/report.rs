//! What a job tells while it runs, and when it ends.

use std::time::{Duration, Instant};

use zarr_meta::json::{Value, json};

use crate::meter::Meter;
use crate::plan::{Plan, count};
use crate::source::Inventory;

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
    /// Documents of metadata under the source.
    pub source_documents: u64,
    /// Chunks or shards stored under the selection.
    pub source_objects: u64,
    /// Chunks or shards under the selection that are not stored, and read as the fill value.
    pub absent_objects: u128,
    /// Files under the source that are no part of a Zarr node.
    pub other_files: u64,
    /// Whether it went on from an earlier run.
    pub resumed: bool,
    /// The time from start to end.
    pub elapsed: Duration,
}

impl Report {
    pub(super) fn new(
        plan: Plan,
        meter: &Meter,
        source: &Inventory,
        resumed: bool,
        started: Instant,
    ) -> Self {
        Self {
            plan,
            source_reads: meter.source_reads.get(),
            target_writes: meter.target_writes.get(),
            bytes_read: meter.bytes_read.get(),
            bytes_written: meter.bytes_written.get(),
            source_documents: source.documents,
            source_objects: source.objects,
            absent_objects: source.absent,
            other_files: source.other_files.count,
            resumed,
            elapsed: started.elapsed(),
        }
    }

    /// The plan's figures as [`Plan::to_json`] gives them, but with the reads and writes that were counted.
    pub fn to_json(&self) -> Value {
        let mut object = self.plan.to_json();
        object["source_reads"] = json!(self.source_reads);
        object["target_writes"] = json!(self.target_writes);
        object["bytes_read"] = json!(self.bytes_read);
        object["bytes_written"] = json!(self.bytes_written);
        object["source_documents"] = json!(self.source_documents);
        object["source_objects"] = json!(self.source_objects);
        object["absent_objects"] = count(self.absent_objects);
        object["other_files"] = json!(self.other_files);
        object["resumed"] = json!(self.resumed);
        object["seconds"] = json!(self.elapsed.as_millis() as f64 / 1e3);
        object
    }
}

//! Where a job writes, and its right to.
//!
//! A [`Target`] is *claimed*, written with *checkpoints*, and *published*. Only a [`Claim`] can write, and
//! publishing uses it up. A plain store is claimed with a record, a lock and a fence (`owner`), and is written
//! afresh or beside an old copy (`writing`), or changed `in_place`. A `session` is its own transaction, which a
//! `journal` lets outlive its process.

mod array;
mod border;
mod clear;
mod in_place;
mod journal;
mod markers;
mod owner;
mod plain;
mod record;
mod session;
mod writing;

use std::fmt::Debug;
use std::sync::Arc;

use zarr_array::store::{PutMode, Store};
use zarr_meta::ArrayMetadata;

pub(crate) use self::array::ArrayTarget;
pub(crate) use self::border::Border;
pub use self::journal::{Journal, Restored, Saved};
pub(crate) use self::markers::{Fingerprint, Marker, TaskLog};
pub(crate) use self::record::{AppendNote, Identity, Purpose, Record};
pub(crate) use self::writing::has_metadata;
use crate::scratch::ScratchPlace;
use crate::spec::{IfExists, Nodes};
use crate::{Error, Result};

/// The target at `path`. It touches nothing yet.
pub(crate) fn at(store: Arc<dyn Store>, path: &str, scratch: ScratchPlace) -> Box<dyn Target> {
    let path = path.to_owned();
    if store.is_versioned() {
        Box::new(session::SessionTarget { store, path, scratch, journal: None })
    } else {
        Box::new(plain::PlainTarget { store, path, scratch })
    }
}

pub(crate) trait Target: Debug + Send + Sync {
    /// Whether it outlives a run: then it keeps a record to resume from, and consolidated metadata for its
    /// readers. Otherwise nobody sees it before a commit, and it may be the source's own place.
    fn is_plain(&self) -> bool;

    /// Gives it a place for its progress, if it has none of its own.
    fn set_journal(&mut self, _: Arc<dyn Journal>) {}

    /// The record of the unfinished job that is there.
    fn unfinished(&self) -> Result<Option<Record>>;

    /// Takes the target for a job, or joins that job.
    fn claim(&self, request: &ClaimRequest<'_>) -> Result<Claimed>;

    /// Takes an earlier copy, to change parts of it.
    fn claim_in_place(&self, record: Record) -> Result<Box<dyn InPlace>>;
}

/// What a run is to its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It does all that is left, and publishes.
    Whole,
    /// It claims the target for parts that others run.
    Start,
    Part,
    /// It publishes what parts have written.
    Finish,
}

pub(crate) struct ClaimRequest<'a> {
    /// What to record, if this run starts the job. It may take requests to the source.
    pub(crate) record: &'a dyn Fn() -> Result<Record>,
    pub(crate) role: Role,
    pub(crate) if_exists: IfExists,
    /// The record that the parts were given.
    pub(crate) ticket: Option<Record>,
    pub(crate) nodes: &'a Nodes,
    /// Whether an old copy can stay until the new one is complete.
    pub(crate) can_stage: bool,
}

pub(crate) enum Claimed {
    Owned(Box<dyn Claim>),
    /// A finished node is there. Only its values can show whether it is this job's.
    Published,
    /// All of the job has been written and checked, and only a run that publishes has anything to do.
    Written,
}

/// The right to write a target. It can be lost at any time, and every method then fails.
pub(crate) trait Claim: Send + Sync {
    /// The job's record, which an earlier run may have made.
    fn record(&self) -> &Record;

    /// Whether an earlier run has worked on this job.
    fn is_resumed(&self) -> bool;

    /// Whether a journal keeps its progress.
    fn has_journal(&self) -> bool {
        false
    }

    /// What earlier runs have marked as done.
    fn markers(&self) -> Result<Vec<Marker>>;

    /// Whether an array's objects are all this job's, so that its markers must account for them.
    fn is_marked(&self, array: &str) -> bool;

    /// The store for all but chunks, and the key there of a path below the target's root.
    fn store(&self) -> &Arc<dyn Store>;
    fn key(&self, below: &str) -> String;

    /// The store for the chunks of the `nth` array, as this version of its source gives them, and how to put them.
    fn chunk_store(&self, nth: usize, version: u64) -> Result<(Arc<dyn Store>, PutMode)>;

    /// The store for scratch, and the job's folder there.
    fn scratch(&self) -> (Arc<dyn Store>, String);

    /// Syncs, and then marks these tasks as done.
    fn checkpoint(&self, markers: &[Marker]) -> Result<()>;

    /// Shuts every other run out, so that what is checked from now on stays true.
    fn exclude_others(&self) -> Result<()>;

    /// Makes the target open with this metadata. Its data must be synced and checked.
    fn publish(self: Box<Self>, nodes: &Nodes) -> Result<()>;

    /// Removes what a failed run leaves that no later run can use. It fails with `TargetLost` if the claim has been
    /// lost, which is then the likely cause of the run's failure.
    fn abandon(self: Box<Self>) -> Result<()>;
}

/// A claim on an earlier copy. Arrays that it isn't told to rewrite keep their objects.
pub(crate) trait InPlace: Claim {
    /// Starts these arrays from nothing. With `can_stage`, the old ones stay until the claim is published.
    fn rewrite(&mut self, arrays: &[(&str, &ArrayMetadata)], can_stage: bool) -> Result<()>;

    /// Removes these nodes, and all below them.
    fn remove(&self, paths: &[String]) -> Result<()>;
}

/// Gives a claim up after a failure, and tells the error that explains most.
pub(crate) fn give_up(claim: Box<dyn Claim>, failure: Error) -> Error {
    match claim.abandon() {
        Err(lost @ Error::TargetLost { .. }) if !matches!(failure, Error::Cancelled) => lost,
        _ => failure,
    }
}

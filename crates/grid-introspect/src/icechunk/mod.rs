//! Icechunk repositories as locations. It serves the command and the Python package, and is not a stable API.

#[cfg(not(feature = "icechunk"))]
mod absent;
#[cfg(feature = "icechunk")]
mod sessions;
mod version;

use std::sync::{Arc, OnceLock};

use rechunk::Options;
use rechunk::copy::CopyReport;
use rechunk::source::Dataset;
use zarr_array::Node;
use zarr_array::store::{
    ByteRange, Sending, Store, StoreErrorKind, StoreExt, StoreOptions, StoreResult, join_key,
};
use zarr_meta::json;

#[cfg(not(feature = "icechunk"))]
use self::absent as sessions;
pub use self::sessions::{commit, log, version_of};
pub(crate) use self::sessions::{history, open};
pub(crate) use self::version::Access;
pub use self::version::{LogEntry, Version};
use crate::repo::{check_apart, copy_error, refusal};
use crate::{Place, Result};

/// Whether an Icechunk repository, of format 1 or 2, lies at the root of `store`.
pub(crate) fn exists(store: &dyn Store, sending: Sending) -> StoreResult<bool> {
    let is_format_2 = || {
        let mut start = Vec::new();
        store.read("repo", ByteRange::Span(0..12), &mut start)?;
        Ok(start == "ICE🧊CHUNK".as_bytes())
    };
    let is_format_1 = || {
        let main = store.get("refs/branch.main/ref.json", 4096)?;
        Ok(main.is_some_and(|text| json::parse(&text).is_ok_and(|main| main["snapshot"].is_string())))
    };
    let looks: [&(dyn Fn() -> StoreResult<bool> + Sync); 2] = [&is_format_2, &is_format_1];
    let found = sending.map(looks, |look| look()).find(|found| !matches!(found, Ok(false)));
    // Some servers answer for an absent key with a refusal, or with a page of their own.
    match found.unwrap_or(Ok(false)) {
        Err(error) if matches!(error.kind(), StoreErrorKind::Denied | StoreErrorKind::TooLarge) => Ok(false),
        found => found,
    }
}

/// Readies the ends of a job that are in Icechunk: gives their manifests room in the memory limit, and keeps plain
/// places out of their folders. A plan alone has no target.
pub(crate) fn prepare(dataset: &Dataset, target: Option<&Place>, mut options: Options) -> Result<Options> {
    let source = dataset.origin.folder();
    let target = target.map(|target| (Arc::clone(&target.store), target.path.clone()));
    let (max_mem, scratch) = options.resources();
    let mut plain = dataset.origin.places();
    plain.extend(target.clone());
    plain.extend(scratch.map(|scratch| (Arc::clone(scratch), String::new())));
    for (store, root) in source.iter().chain(&target) {
        let Some(version) = version_of(&**store) else { continue };
        plain.iter().try_for_each(|(store, path)| check_apart(&**store, path, &*version.home))?;
        let used = dataset.nodes.keys().map(|below| join_key(root, below)).collect();
        sessions::reserve(&**store, max_mem, &used);
    }
    if let Some(version) = source.and_then(|(store, _)| version_of(&*store)) {
        options = options.source_version(version.snapshot);
    }
    Ok(options)
}

/// A session that a job commits when it has run.
#[derive(Debug)]
pub(crate) struct PendingCommit {
    store: Arc<dyn Store>,
    /// The source and the target, for the message.
    subject: String,
    branch: String,
    snapshot: OnceLock<String>,
}

impl PendingCommit {
    /// `None` if the target is not in Icechunk. `source` is a location as it was typed.
    pub(crate) fn of(target: &Place, source: &str, options: &StoreOptions) -> Result<Option<Self>> {
        let Some(branch) = version_of(&*target.store).and_then(|version| version.branch) else {
            return Ok(None);
        };
        // The text itself may hold credentials.
        let source = zarr_array::store::open(source, options)?.describe("");
        let subject = format!("{source} to /{}", target.path);
        Ok(Some(Self { store: Arc::clone(&target.store), subject, branch, snapshot: OnceLock::new() }))
    }

    pub(crate) fn commit(&self, verb: &str) -> Result<()> {
        if let Some(id) = commit(&*self.store, &format!("{verb} {}", self.subject))? {
            _ = self.snapshot.set(id);
        }
        Ok(())
    }

    /// The new snapshot and its branch.
    pub(crate) fn committed(&self) -> Option<(String, String)> {
        Some((self.snapshot.get()?.clone(), self.branch.clone()))
    }
}

/// Copies an array or a group, without decoding it, to a free place in a writable session. The caller commits it.
///
/// # Errors
/// If the place is taken, the source holds what Icechunk can't, or a store fails.
pub fn export(source: &Node, target: &Place) -> Result<CopyReport> {
    if target.store.has_keys(&target.path)? {
        let place = target.store.describe(&target.path);
        return Err(refusal(format!("{place} holds data; export to a new path in it, or to a new place")));
    }
    rechunk::copy::import(source, &target.store, &target.path).map_err(copy_error)
}

//! The sessions of `zarr-icechunk`, as a job uses them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rechunk::source::{ArrayChanges, Changes, Dataset, History, Since};
use zarr_array::Node;
use zarr_array::store::{Store, StoreOptions, join_key};
use zarr_icechunk::{ArrayChange, Repository, Session};

use super::version::{Access, LogEntry, Version};
use crate::repo::refusal;
use crate::{Error, Result};

/// A session of the repository in `home`. Virtual chunks are followed under `prefixes`.
pub(crate) fn open(
    home: Arc<dyn Store>,
    access: Access,
    reference: &str,
    prefixes: &[String],
    options: &StoreOptions,
) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(match access {
        Access::Read => Session::open(Repository::open(home)?, reference, prefixes, options)?,
        #[cfg(feature = "icechunk-write")]
        Access::Write => Session::writable(Repository::open(home)?, reference, prefixes, options)?,
        #[cfg(feature = "icechunk-write")]
        Access::Create => Session::create(home)?,
        #[cfg(not(feature = "icechunk-write"))]
        Access::Write | Access::Create => return Err(cannot_write(&*home)),
    }))
}

#[cfg(not(feature = "icechunk-write"))]
fn cannot_write(store: &dyn Store) -> Error {
    refusal(format!(
        "{}: to write Icechunk, build zgrid with the `icechunk-write` feature",
        store.describe("")
    ))
}

fn session(store: &dyn Store) -> Result<&Session> {
    Session::of(store).ok_or_else(|| refusal(format!("{} is not in Icechunk", store.describe(""))))
}

/// `None` for a store that is no session of Icechunk's.
pub fn version_of(store: &dyn Store) -> Option<Version> {
    let session = Session::of(store)?;
    let home = Arc::clone(session.repository().store());
    Some(Version { home, snapshot: session.snapshot_id(), branch: session.branch().map(str::to_owned) })
}

/// Commits a writable session, and gives the new snapshot's id; `None` if nothing has changed.
///
/// # Errors
/// If it conflicts with a commit that another has made meanwhile, or the store fails.
#[cfg(feature = "icechunk-write")]
pub fn commit(store: &dyn Store, message: &str) -> Result<Option<String>> {
    Ok(session(store)?.commit(message)?)
}

/// Always fails, as no session is writable.
#[cfg(not(feature = "icechunk-write"))]
pub fn commit(store: &dyn Store, _message: &str) -> Result<Option<String>> {
    Err(cannot_write(store))
}

/// A session's snapshot and those before it, newest first.
///
/// # Errors
/// If the repository is damaged, or the store fails.
pub fn log(store: &dyn Store, limit: usize) -> Result<Vec<LogEntry>> {
    let session = session(store)?;
    let repository = session.repository();
    let refs: Vec<_> = repository.branches()?.into_iter().chain(repository.tags()?).collect();
    let mut entries = Vec::new();
    for commit in repository.ancestry(repository.resolve(&session.snapshot_id())?).take(limit) {
        let commit = commit?;
        entries.push(LogEntry {
            refs: refs.iter().filter(|(_, id)| *id == commit.id).map(|(name, _)| name.clone()).collect(),
            id: commit.id.to_string(),
            parent: commit.parent.map(|id| id.to_string()),
            time: commit.time,
            message: commit.message,
            metadata: commit.metadata,
        });
    }
    Ok(entries)
}

pub(super) fn reserve(store: &dyn Store, max_mem: u64, arrays: &BTreeSet<String>) {
    if let Some(session) = Session::of(store) {
        session.reserve(max_mem, |path| arrays.contains(path));
    }
}

/// The history of the nodes of `dataset`, if their root is in Icechunk.
pub(crate) fn history(root: &Node, dataset: &Dataset) -> Option<Arc<dyn History>> {
    let snapshot = Session::of(&**root.store())?.snapshot_id();
    let nodes = dataset.nodes.keys().map(|below| join_key(root.path(), below)).collect();
    Some(Arc::new(Snapshots { root: root.clone(), snapshot, nodes }))
}

#[derive(Debug)]
struct Snapshots {
    root: Node,
    snapshot: String,
    nodes: BTreeSet<String>,
}

impl History for Snapshots {
    fn snapshot(&self) -> String {
        self.snapshot.clone()
    }

    fn root(&self) -> &str {
        self.root.path()
    }

    fn since(&self, snapshot: &str) -> rechunk::Result<Since> {
        if !Session::is_snapshot_id(snapshot) {
            return Ok(Since::Foreign);
        }
        let compare =
            || Ok(session(&**self.root.store())?.since(snapshot, |path| self.nodes.contains(path))?);
        // Icechunk keeps no trace of an expired snapshot, so one of another repository looks the same.
        let Some(diff) = compare().map_err(|error: Error| rechunk::Error::Source(Box::new(error)))? else {
            return Ok(Since::Unknown);
        };
        let changes = |change| match change {
            ArrayChange::Edited { old_shape, regions } => {
                ArrayChanges::Edited { shift: vec![0; old_shape.len()], old_shape: Some(old_shape), regions }
            }
            ArrayChange::Replaced => ArrayChanges::Replaced,
            ArrayChange::Removed => ArrayChanges::Removed,
        };
        let arrays = diff.arrays.into_iter().map(|(path, change)| (path, changes(change))).collect();
        Ok(Since::Known(Changes { arrays, removed_groups: diff.removed_groups }))
    }
}

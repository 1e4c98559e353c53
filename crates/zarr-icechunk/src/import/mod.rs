//! Importing an Icechunk repository, of format 1 or 2, with its history.
//!
//! Each commit is replayed as its difference from its parent, so the snapshots share their trees here too.

mod replay;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use zarr_array::store::{Store, StoreOptions};
use zarr_manifest::{CommitOptions, Error, MAIN_BRANCH, Repository, Result};

use self::replay::Replay;
use crate::files::damaged;
use crate::node::{Nodes, Tree};

/// Holds the commits until the real refs are set, so that `main` shows all of the import or none.
const WORK_BRANCH: &str = "icechunk-import-in-progress";

/// How to import from Icechunk.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct IcechunkOptions {
    allowed_prefixes: Vec<String>,
    storage: StoreOptions,
}

impl IcechunkOptions {
    /// Adds the URL of a folder from which virtual chunks may be copied. A repository can name any URL, so none
    /// is followed unless it lies under one of these.
    pub fn allow_prefix(mut self, url: impl Into<String>) -> Self {
        self.allowed_prefixes.push(url.into());
        self
    }

    /// The settings for the stores at those URLs.
    pub fn storage(self, storage: StoreOptions) -> Self {
        Self { storage, ..self }
    }
}

/// What an import from Icechunk made.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IcechunkReport {
    /// Snapshots. Each has its Icechunk id under `icechunk_id` in its metadata.
    pub snapshots: u64,
    /// The branches.
    pub branches: Vec<String>,
    /// The tags. One that had the name of a branch has `.tag` added.
    pub tags: Vec<String>,
    /// Chunks that were copied: each once, however many snapshots have it.
    pub chunks: u64,
    /// Their bytes.
    pub bytes: u64,
}

/// Copies every branch and tag of the Icechunk repository in `store`, with their histories, into a new
/// repository. Chunks are not decoded, and the source is only read.
///
/// # Errors
/// If `target` has commits or refs of its own, the source is damaged, or a virtual chunk is not allowed or
/// has changed. The import can then be run again.
pub fn import(
    store: Arc<dyn Store>,
    target: &Repository,
    options: &IcechunkOptions,
) -> Result<IcechunkReport> {
    let (source, start) = (crate::Repository::open(store)?, check_new(target)?);
    let (branches, tags) = (source.branches()?, source.tags()?);
    let mut commits = BTreeMap::new();
    for tip in branches.values().chain(tags.values()) {
        for commit in source.ancestry(tip.clone()) {
            let commit = commit?;
            if commits.insert(commit.id.clone(), commit).is_some() {
                break;
            }
        }
    }
    let mut children = HashMap::<_, Vec<_>>::new();
    for commit in commits.values() {
        children.entry(commit.parent.as_ref()).or_default().push(commit);
    }
    target.create_branch(WORK_BRANCH, start)?;
    let (replay, mut imported) =
        (Replay::new(&source, &options.allowed_prefixes, &options.storage), HashMap::new());
    let (mut session, mut nodes) = (target.writable_session(WORK_BRANCH)?, Nodes::new());
    let mut waiting = children.remove(&None).unwrap_or_default();
    while let Some(commit) = waiting.pop() {
        let parent = commit.parent.as_ref().map_or(start, |parent| imported[parent]);
        if session.snapshot_id() != parent {
            target.reset_branch(WORK_BRANCH, parent, Some(session.snapshot_id()))?;
            session = target.writable_session(WORK_BRANCH)?;
            nodes = match &commit.parent {
                Some(parent) => Tree::load(&source, parent)?.nodes,
                None => Nodes::new(),
            };
        }
        let before = std::mem::replace(&mut nodes, Tree::load(&source, &commit.id)?.nodes);
        replay.apply(&session, &before, &nodes, commit.time)?;
        let mut metadata = commit.metadata.clone();
        metadata.insert("icechunk_id".to_owned(), commit.id.to_string().into());
        let described = CommitOptions::new(&commit.message).time(commit.time).metadata(metadata);
        imported.insert(&commit.id, session.commit(described.allow_empty(true))?);
        waiting.extend(children.remove(&Some(&commit.id)).unwrap_or_default());
    }
    let (chunks, bytes) = replay.totals();
    let mut report =
        IcechunkReport { snapshots: imported.len() as u64, chunks, bytes, ..IcechunkReport::default() };
    let made = |id| {
        imported.get(id).copied().ok_or_else(|| damaged(&*source.store, "", "its history runs in a circle"))
    };
    for (name, id) in &tags {
        let name = if branches.contains_key(name) { format!("{name}.tag") } else { name.clone() };
        target.create_tag(&name, made(id)?)?;
        report.tags.push(name);
    }
    for (name, id) in branches.iter().filter(|(name, _)| *name != MAIN_BRANCH) {
        target.create_branch(name, made(id)?)?;
    }
    if let Some(id) = branches.get(MAIN_BRANCH) {
        target.reset_branch(MAIN_BRANCH, made(id)?, Some(start))?;
    }
    target.delete_branch(WORK_BRANCH)?;
    report.branches = branches.keys().cloned().collect();
    Ok(report)
}

/// Gives the repository's first snapshot, after removing the refs of an import that didn't finish.
fn check_new(target: &Repository) -> Result<zarr_manifest::SnapshotId> {
    let (mut branches, tags) = (target.branches()?, target.tags()?);
    let first = target.ancestry(MAIN_BRANCH)?.next().transpose()?.filter(|info| info.parent.is_none());
    branches.remove(MAIN_BRANCH);
    let is_leftover = branches.remove(WORK_BRANCH).is_some();
    let Some(first) = first.filter(|_| is_leftover || branches.is_empty() && tags.is_empty()) else {
        let place = target.store().describe("");
        return Err(Error::Invalid(format!(
            "{place} has a history of its own; import from Icechunk into a new repository"
        )));
    };
    branches.keys().try_for_each(|name| target.delete_branch(name))?;
    tags.keys().try_for_each(|name| target.delete_tag(name))?;
    if is_leftover {
        target.delete_branch(WORK_BRANCH)?;
    }
    Ok(first.id)
}

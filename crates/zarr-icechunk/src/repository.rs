//! A repository's refs, history and settings. Format 2 keeps them all in the file `repo`. Format 1 has a file for
//! each ref and one for the settings, and each snapshot names its parent.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use icechunk_format::repo_info::RepoInfo;
use icechunk_format::snapshot::{Snapshot, SnapshotInfo};
use icechunk_format::{IcechunkResult, SnapshotId};
use serde::de::DeserializeOwned;
use zarr_array::store::{Store, StoreError, StoreErrorKind, StoreExt, StoreResult};
use zarr_meta::{Attributes, json};

use crate::files::{self, damaged};

const REPO_FILE: &str = "repo";
const CONFIG_FILE: &str = "config.yaml";
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// What a snapshot says of itself.
#[derive(Debug, Clone)]
pub struct Commit {
    /// Its id.
    pub id: SnapshotId,
    /// The snapshot before it.
    pub parent: Option<SnapshotId>,
    /// When it was written.
    pub time: SystemTime,
    /// Its message.
    pub message: String,
    /// Its metadata.
    pub metadata: Attributes,
}

impl From<SnapshotInfo> for Commit {
    fn from(info: SnapshotInfo) -> Self {
        let SnapshotInfo { id, parent_id, flushed_at, message, metadata, .. } = info;
        let metadata = metadata.into_iter().collect();
        Self { id, parent: parent_id, time: flushed_at.into(), message, metadata }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefKind {
    Branch,
    Tag,
}

impl RefKind {
    fn name(self) -> &'static str {
        match self {
            Self::Branch => "branch",
            Self::Tag => "tag",
        }
    }
}

/// An Icechunk repository. Each method fails if the store does, or if a file is damaged.
#[derive(Debug, Clone)]
pub struct Repository {
    pub(crate) store: Arc<dyn Store>,
    /// In format 2, the file `repo` as it was at the opening.
    pub(crate) info: Option<Arc<RepoInfo>>,
}

impl Repository {
    /// Opens the repository at the root of `store`.
    pub fn open(store: Arc<dyn Store>) -> StoreResult<Self> {
        let info = files::read(&*store, REPO_FILE, |_, bytes| RepoInfo::from_buffer(bytes))?;
        Ok(Self { store, info: info.map(Arc::new) })
    }

    /// The store that holds its files.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub(crate) fn ask<T>(&self, question: impl FnOnce() -> IcechunkResult<T>) -> StoreResult<T> {
        files::ask(&*self.store, REPO_FILE, question)
    }

    /// Its branches, by name.
    pub fn branches(&self) -> StoreResult<BTreeMap<String, SnapshotId>> {
        self.refs(RefKind::Branch)
    }

    /// Its tags, by name.
    pub fn tags(&self) -> StoreResult<BTreeMap<String, SnapshotId>> {
        self.refs(RefKind::Tag)
    }

    fn refs(&self, kind: RefKind) -> StoreResult<BTreeMap<String, SnapshotId>> {
        if let Some(info) = &self.info {
            let owned = |(name, id): (&str, SnapshotId)| (name.to_owned(), id);
            return self.ask(|| match kind {
                RefKind::Branch => Ok(info.branches()?.map(owned).collect()),
                RefKind::Tag => Ok(info.tags()?.map(owned).collect()),
            });
        }
        let mut refs = BTreeMap::new();
        for folder in self.store.list_folders("refs")? {
            if let Some(name) = folder.strip_prefix(kind.name()).and_then(|rest| rest.strip_prefix('.'))
                && let Some(id) = self.lookup(kind, name)?
            {
                refs.insert(name.to_owned(), id);
            }
        }
        Ok(refs)
    }

    /// It lists nothing, so it works on a web server.
    pub(crate) fn lookup(&self, kind: RefKind, name: &str) -> StoreResult<Option<SnapshotId>> {
        if self.info.is_some() {
            return Ok(self.refs(kind)?.remove(name));
        }
        if name.contains('/') {
            return Ok(None);
        }
        let key = format!("refs/{}.{name}/ref.json", kind.name());
        let Some(text) = self.store.get(&key, MAX_TEXT_BYTES)? else { return Ok(None) };
        if kind == RefKind::Tag && self.store.stat(&format!("{key}.deleted"))?.is_some() {
            return Ok(None);
        }
        let document = json::parse(&text).unwrap_or_default();
        let id = document["snapshot"].as_str().and_then(|id| SnapshotId::try_from(id).ok());
        id.map(Some).ok_or_else(|| damaged(&*self.store, &key, "it names no snapshot"))
    }

    /// The snapshot of a branch, a tag or an id, or with `~N` after it, the one that is N commits older.
    /// `NAME.tag` is the tag of a name that a branch has too.
    pub fn resolve(&self, reference: &str) -> StoreResult<SnapshotId> {
        if let Some(id) = self.find(reference)? {
            return Ok(id);
        }
        if let Some((name, steps)) = reference.rsplit_once('~')
            && let Ok(steps) = steps.parse::<usize>()
            && let Some(tip) = self.find(name)?
        {
            let older = self.ancestry(tip).enumerate().find(|(nth, commit)| *nth == steps || commit.is_err());
            if let Some((_, commit)) = older {
                return Ok(commit?.id);
            }
        }
        Err(self.lacks("branch, tag or snapshot", reference))
    }

    fn find(&self, name: &str) -> StoreResult<Option<SnapshotId>> {
        let tag = name.strip_suffix(".tag").map(|name| (RefKind::Tag, name));
        for (kind, name) in [(RefKind::Branch, name), (RefKind::Tag, name)].into_iter().chain(tag) {
            if let Some(id) = self.lookup(kind, name)? {
                return Ok(Some(id));
            }
        }
        let Ok(id) = SnapshotId::try_from(name) else { return Ok(None) };
        Ok(self.has_snapshot(&id)?.then_some(id))
    }

    /// The error for a name that isn't there.
    pub(crate) fn lacks(&self, what: &str, name: &str) -> StoreError {
        let branches = self.branches().unwrap_or_default();
        let some: Vec<_> = branches.keys().take(10).map(|name| format!("{name:?}")).collect();
        let mut message = format!("this Icechunk repository has no {what} {name:?}");
        if !some.is_empty() {
            message += &format!("; its branches include {}", some.join(", "));
        }
        StoreError::new(StoreErrorKind::Invalid, self.store.describe(""), message)
    }

    /// The file of an expired snapshot may outlast its manifests, so format 2 goes by its list.
    pub(crate) fn has_snapshot(&self, id: &SnapshotId) -> StoreResult<bool> {
        match &self.info {
            Some(info) => self.ask(|| Ok(info.find_snapshot(id).is_ok())),
            None => Ok(self.store.stat(&format!("snapshots/{id}"))?.is_some()),
        }
    }

    pub(crate) fn snapshot<T>(
        &self,
        id: &SnapshotId,
        question: impl FnOnce(&Snapshot) -> IcechunkResult<T>,
    ) -> StoreResult<T> {
        let key = format!("snapshots/{id}");
        let answer = files::read(&*self.store, &key, |version, bytes| {
            question(&Snapshot::from_buffer(version, bytes)?)
        })?;
        answer.ok_or_else(|| damaged(&*self.store, &key, "it is missing"))
    }

    pub(crate) fn commit_of(&self, id: &SnapshotId) -> StoreResult<Commit> {
        let info = match &self.info {
            Some(info) => self.ask(|| info.find_snapshot(id))?,
            None => self.snapshot(id, SnapshotInfo::from_snapshot_file)?,
        };
        Ok(info.into())
    }

    /// A snapshot and those before it, newest first.
    pub fn ancestry(&self, tip: SnapshotId) -> impl Iterator<Item = StoreResult<Commit>> + '_ {
        let (mut next, mut seen) = (Some(tip), HashSet::new());
        std::iter::from_fn(move || {
            let id = next.take()?;
            if !seen.insert(id.clone()) {
                return Some(Err(damaged(&*self.store, "", "its history runs in a circle")));
            }
            Some(self.commit_of(&id).inspect(|commit| next.clone_from(&commit.parent)))
        })
    }

    /// Those of the repository's settings that `T` has fields for.
    pub(crate) fn config<T: DeserializeOwned + Default>(&self) -> StoreResult<T> {
        if let Some(info) = &self.info {
            return Ok(self.ask(|| info.config())?.unwrap_or_default());
        }
        let Some(text) = self.store.get(CONFIG_FILE, MAX_TEXT_BYTES)? else { return Ok(T::default()) };
        serde_yaml_ng::from_slice(&text).map_err(|error| damaged(&*self.store, CONFIG_FILE, error))
    }
}

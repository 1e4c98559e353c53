//! One snapshot, with the changes that are to be committed on top of it.

mod edit;
mod list;
mod store;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use icechunk_format::manifest::ChunkPayload;
use zarr_array::driver::lock;
use zarr_array::store::{Store, StoreOptions, StoreResult};

use crate::diff::{self, Diff};
use crate::manifests::{ALWAYS_KEPT, Manifests, SLACK_BYTES};
use crate::node::{Index, Node, Tree, is_within};
use crate::payloads::Payloads;
use crate::repository::Repository;

pub(crate) use self::edit::Branch;
#[cfg(feature = "write")]
pub(crate) use self::edit::NOTES;

/// A snapshot of an Icechunk repository as a [`Store`]. Each method fails if a store does, or if a file is damaged.
#[derive(Debug)]
pub struct Session {
    pub(crate) repository: Repository,
    pub(crate) base: Tree,
    /// `None` if the session only reads.
    pub(crate) branch: Option<Branch>,
    /// The nodes as they are now.
    pub(crate) entries: Mutex<BTreeMap<String, Entry>>,
    pub(crate) manifests: Manifests,
    payloads: Payloads,
    reserved_bytes: AtomicU64,
}

/// A node, and what the session has done to its chunks.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) node: Arc<Node>,
    pub(crate) edits: Arc<Mutex<Edits>>,
}

#[derive(Debug, Default)]
pub(crate) struct Edits {
    /// `None` for a chunk that is deleted.
    pub(crate) chunks: BTreeMap<Index, Option<ChunkPayload>>,
    /// Once the grid has changed, the least number of chunks that each axis has had. The manifests' chunks beyond
    /// that stay out of sight, so that a grow shows no old values.
    pub(crate) kept: Option<Vec<u64>>,
    /// Which snapshot of which source the array is a copy of.
    pub(crate) note: Option<Vec<u8>>,
}

impl Edits {
    /// Whether a chunk of the manifests still counts.
    pub(crate) fn keeps(&self, index: &[u32]) -> bool {
        !self.chunks.contains_key(index) && self.kept.as_ref().is_none_or(|kept| is_within(index, kept))
    }
}

impl Entry {
    fn new(node: Arc<Node>) -> Self {
        Self { node, edits: Arc::default() }
    }
}

impl Session {
    /// Reads a branch, a tag or a snapshot. Virtual chunks are followed under `prefixes`, whose stores get `options`.
    pub fn open(
        repository: Repository,
        reference: &str,
        prefixes: &[String],
        options: &StoreOptions,
    ) -> StoreResult<Self> {
        let base = Tree::load(&repository, &repository.resolve(reference)?)?;
        Ok(Self::new(repository, base, prefixes, options))
    }

    pub(crate) fn new(
        repository: Repository,
        base: Tree,
        prefixes: &[String],
        options: &StoreOptions,
    ) -> Self {
        let entries = base.nodes.iter().map(|(path, node)| (path.clone(), Entry::new(Arc::clone(node))));
        Self {
            entries: Mutex::new(entries.collect()),
            manifests: Manifests::new(Arc::clone(&repository.store)),
            payloads: Payloads::new(repository.clone(), prefixes, options),
            reserved_bytes: AtomicU64::new(0),
            branch: None,
            repository,
            base,
        }
    }

    /// The session that a store is, if it is one.
    pub fn of(store: &dyn Store) -> Option<&Self> {
        store.as_any()?.downcast_ref()
    }

    /// Its repository.
    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// The id of the snapshot that it started from.
    pub fn snapshot_id(&self) -> String {
        self.base.id.to_string()
    }

    /// The branch that it commits to.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_ref().map(|branch| branch.name.as_str())
    }

    /// Sets aside a part of a job's memory for the manifests of the arrays that it uses, which
    /// [`profile`](Store::profile) then reports. A manifest can only be loaded whole, so the two largest get room.
    pub fn reserve(&self, max_mem: u64, is_used: impl Fn(&str) -> bool) {
        let arrays = self.base.nodes.iter().filter(|(path, _)| is_used(path));
        let mut sizes: Vec<u64> =
            arrays.flat_map(|(_, node)| &node.manifests).map(|split| split.bytes).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let sum = |count| sizes.iter().take(count).fold(0, |sum: u64, &bytes| sum.saturating_add(bytes));
        let bytes = sum(sizes.len()).min(max_mem / 8).max(sum(ALWAYS_KEPT));
        self.manifests.set_budget(bytes.saturating_add(SLACK_BYTES));
        self.reserved_bytes.store(bytes, Ordering::Relaxed);
    }

    /// Whether a text has the form of a snapshot's id.
    pub fn is_snapshot_id(text: &str) -> bool {
        diff::parse_id(text).is_some()
    }

    /// How the wanted arrays differ from those of another snapshot; `None` if the repository no longer has that one.
    pub fn since(&self, snapshot: &str, is_wanted: impl Fn(&str) -> bool) -> StoreResult<Option<Diff>> {
        let Some(id) = diff::parse_id(snapshot) else { return Ok(None) };
        if !self.repository.has_snapshot(&id)? {
            return Ok(None);
        }
        let old = Tree::load(&self.repository, &id)?;
        let manifests = Manifests::for_comparing(Arc::clone(&self.repository.store));
        diff::between(&manifests, &old, &self.base, is_wanted).map(Some)
    }

    /// The array that a key lies below, and the rest of the key.
    fn array_over<'k>(&self, key: &'k str) -> Option<(Entry, &'k str)> {
        let cuts = key.match_indices('/').map(|(at, _)| (&key[..at], &key[at + 1..]));
        let entries = lock(&self.entries);
        [("", key)].into_iter().chain(cuts).find_map(|(path, rest)| {
            let array = entries.get(path).filter(|entry| entry.node.is_array)?;
            Some((array.clone(), rest))
        })
    }

    fn chunk(&self, array: &Entry, index: &[u32]) -> StoreResult<Option<ChunkPayload>> {
        let edits = lock(&array.edits);
        if !edits.keeps(index) {
            return Ok(edits.chunks.get(index).cloned().flatten());
        }
        drop(edits);
        self.manifests.find(&array.node, index)
    }
}

//! Changing a session's nodes and chunks. Only the chunks' bytes reach the repository before the commit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use icechunk_format::manifest::{ChunkPayload, ChunkRef};
use icechunk_format::{ChunkId, NodeId};
use zarr_array::documents::SOURCE_NOTE;
use zarr_array::driver::lock;
use zarr_array::store::{ObjectWriter, PutMode, Store, StoreError, StoreErrorKind, StoreExt, StoreResult};
use zarr_meta::{NodeMetadata, json};

use super::list::below;
use super::{Entry, Session};
use crate::node::{DOCUMENT, Index, Node, is_within};

/// Icechunk has no place for a file beside an array. So the notes of copies are kept in their commit's metadata,
/// under this name and by the array's id.
pub(crate) const NOTES: &str = "zgrid_sources";
/// Inline chunks wait in memory for the commit. Past this many bytes, small chunks get objects too.
const MAX_INLINE_BYTES: u64 = 4 << 20;

/// What a writable session commits to.
#[derive(Debug)]
#[cfg_attr(not(feature = "write"), allow(dead_code))]
pub(crate) struct Branch {
    pub(crate) name: String,
    /// The largest chunk that goes into its manifest.
    pub(crate) inline_limit: u64,
    pub(crate) inline_bytes: AtomicU64,
    /// For a repository that is yet to be made, the step that makes it. Planning a job must write nothing.
    pub(crate) create: Mutex<Option<Create>>,
}

pub(crate) type Create = fn(&Arc<dyn Store>) -> StoreResult<()>;

/// The path of the node that has a file of this name at `key`.
pub(super) fn owner<'a>(key: &'a str, name: &str) -> Option<&'a str> {
    let folder = key.strip_suffix(name)?;
    if folder.is_empty() { Some(folder) } else { folder.strip_suffix('/') }
}

impl Session {
    fn refusal(&self, key: &str, message: impl Into<String>) -> StoreError {
        StoreError::new(StoreErrorKind::Unsupported, self.describe(key), message)
    }

    pub(crate) fn writable_branch(&self, key: &str) -> StoreResult<&Branch> {
        self.branch.as_ref().ok_or_else(|| {
            let message = "this is an Icechunk repository, which zgrid writes only as the target of a rechunk or an \
                           export; make other changes with Icechunk";
            StoreError::new(StoreErrorKind::ReadOnly, self.describe(key), message)
        })
    }

    /// The store of the repository, which exists from here on.
    pub(crate) fn home(&self, branch: &Branch) -> StoreResult<&Arc<dyn Store>> {
        let mut pending = lock(&branch.create);
        if let Some(create) = *pending {
            create(&self.repository.store)?;
            *pending = None;
        }
        Ok(&self.repository.store)
    }

    pub(super) fn set(&self, key: &str, bytes: &[u8]) -> StoreResult<()> {
        let branch = self.writable_branch(key)?;
        if let Some(path) = owner(key, DOCUMENT) {
            return self.set_document(key, path, bytes);
        }
        if let Some((array, SOURCE_NOTE)) = self.array_over(key) {
            lock(&array.edits).note = Some(bytes.to_vec());
            return Ok(());
        }
        let ((array, index), length) = (self.chunk_to_write(key)?, bytes.len() as u64);
        let is_inline = length <= branch.inline_limit
            && branch.inline_bytes.fetch_add(length, Ordering::Relaxed) < MAX_INLINE_BYTES;
        let payload = if is_inline {
            ChunkPayload::Inline(Bytes::copy_from_slice(bytes))
        } else {
            let id = ChunkId::random();
            self.home(branch)?.put(&format!("chunks/{id}"), bytes, PutMode::Unpublished)?;
            ChunkPayload::Ref(ChunkRef { id, offset: 0, length })
        };
        lock(&array.edits).chunks.insert(index, Some(payload));
        Ok(())
    }

    /// Streams a chunk to its object, so that a shard may be larger than memory.
    pub(super) fn chunk_writer<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectWriter + 'a>> {
        let (branch, (array, index)) = (self.writable_branch(key)?, self.chunk_to_write(key)?);
        let chunk = ChunkRef { id: ChunkId::random(), offset: 0, length: 0 };
        let object = self.home(branch)?.writer(&format!("chunks/{}", chunk.id), PutMode::Unpublished)?;
        Ok(Box::new(ChunkWriter { object, chunk, array, index }))
    }

    fn chunk_to_write(&self, key: &str) -> StoreResult<(Entry, Index)> {
        if let Some((array, rest)) = self.array_over(key)
            && let Some(index) = array.node.index_of(rest)
        {
            return Ok((array, index));
        }
        let name = key.rsplit('/').next().unwrap_or(key);
        Err(match NodeMetadata::DOCUMENTS.contains(&name) {
            true => {
                self.refusal(key, "Icechunk holds only Zarr v3; copy with `zgrid rechunk --zarr-format 3`")
            }
            false => {
                self.refusal(key, "Icechunk holds only arrays and groups, and no other files; leave it out")
            }
        })
    }

    fn set_document(&self, key: &str, path: &str, bytes: &[u8]) -> StoreResult<()> {
        let parsed = json::parse(bytes).and_then(NodeMetadata::from_v3_json);
        let metadata = match parsed.map_err(|error| self.refusal(key, error.to_string()))? {
            NodeMetadata::Array(array) => Some(array),
            NodeMetadata::Group(_) => None,
        };
        let (document, is_array) = (Bytes::copy_from_slice(bytes), metadata.is_some());
        let mut node = Node { id: NodeId::random(), document, is_array, metadata, manifests: Vec::new() };
        let counts = node.counts();
        if counts.iter().any(|&count| count > u64::from(u32::MAX)) {
            return Err(
                self.refusal(key, "Icechunk has room for 2³² − 1 chunks on an axis; choose larger chunks")
            );
        }
        let mut entries = lock(&self.entries);
        let Some(entry) = entries.get_mut(path).filter(|entry| entry.node.is_array == is_array) else {
            entries.insert(path.to_owned(), Entry::new(Arc::new(node)));
            return Ok(());
        };
        (node.id, node.manifests) = (entry.node.id.clone(), entry.node.manifests.clone());
        let before = entry.node.counts();
        if before != counts {
            let mut edits = lock(&entry.edits);
            let kept = edits.kept.take().unwrap_or(before);
            edits.kept = Some(kept.iter().zip(&counts).map(|(&old, &new)| old.min(new)).collect());
            edits.chunks.retain(|index, _| is_within(index, &counts));
        }
        entry.node = Arc::new(node);
        Ok(())
    }

    pub(super) fn remove(&self, key: &str) -> StoreResult<()> {
        self.writable_branch(key)?;
        if let Some(path) = owner(key, DOCUMENT) {
            lock(&self.entries).remove(path);
        } else if let Some((array, rest)) = self.array_over(key)
            && let Some(index) = array.node.index_of(rest)
        {
            // Deleting what isn't there must leave no change, which could conflict with another writer's.
            let is_in_snapshot = self.manifests.find(&array.node, &index)?.is_some();
            let mut edits = lock(&array.edits);
            if is_in_snapshot {
                edits.chunks.insert(index, None);
            } else {
                edits.chunks.remove(&index);
            }
        }
        Ok(())
    }

    pub(super) fn remove_all(&self, prefix: &str) -> StoreResult<()> {
        self.writable_branch(prefix)?;
        if !prefix.is_empty() && self.array_over(prefix).is_some() {
            return self.keys(prefix)?.iter().try_for_each(|key| self.remove(key));
        }
        lock(&self.entries).retain(|path, _| below(path, prefix).is_none());
        Ok(())
    }

    /// The latest note of an array. Only a job that writes has a use for it.
    pub(super) fn note(&self, path: &str, array: &Entry) -> StoreResult<Option<Vec<u8>>> {
        if let Some(note) = &lock(&array.edits).note {
            return Ok(Some(note.clone()));
        }
        if self.branch.is_none() || self.base.nodes.get(path).is_none_or(|old| old.id != array.node.id) {
            return Ok(None);
        }
        let id = array.node.id.to_string();
        for commit in self.repository.ancestry(self.base.id.clone()) {
            if let Some(note) = commit?.metadata.get(NOTES).and_then(|notes| notes.get(&id)) {
                return Ok(Some(json::print(note).into_bytes()));
            }
        }
        Ok(None)
    }
}

struct ChunkWriter<'a> {
    object: Box<dyn ObjectWriter + 'a>,
    chunk: ChunkRef,
    array: Entry,
    index: Index,
}

impl ObjectWriter for ChunkWriter<'_> {
    fn append(&mut self, bytes: &[u8]) -> StoreResult<()> {
        self.chunk.length += bytes.len() as u64;
        self.object.append(bytes)
    }

    fn finish(self: Box<Self>) -> StoreResult<()> {
        self.object.finish()?;
        lock(&self.array.edits).chunks.insert(self.index, Some(ChunkPayload::Ref(self.chunk)));
        Ok(())
    }

    fn allow(&mut self, bytes: u64) {
        self.object.allow(bytes);
    }
}

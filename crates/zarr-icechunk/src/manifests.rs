//! Loading manifests when they are needed, and keeping the latest used within a budget.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use icechunk_format::manifest::{ChunkPayload, Manifest};
use icechunk_format::{ChunkIndices, IcechunkFormatErrorKind, ManifestId};
use zarr_array::driver::lock;
use zarr_array::store::{Store, StoreResult};

use crate::files::{self, damaged};
use crate::node::{Index, Node, Split};

/// The budget until a job sets one.
const DEFAULT_BYTES: u64 = 256 << 20;
/// Larger manifests are loaded one at a time, so that many workers can't each hold one.
const SMALL_BYTES: u64 = 256 << 10;

/// Work that crosses from one manifest into the next, or compares two, would otherwise load one for each chunk.
pub(crate) const ALWAYS_KEPT: usize = 2;
/// A budget rests on estimates, and so small an excess is better than loading a manifest again.
pub(crate) const SLACK_BYTES: u64 = 4 << 20;

/// Whoever locks an empty one loads it, while the others wait.
type Slot = Arc<Mutex<Option<Arc<Manifest>>>>;

#[derive(Debug)]
pub(crate) struct Manifests {
    store: Arc<dyn Store>,
    cache: Mutex<Cache>,
    loading_large: Mutex<()>,
    /// Where in its array's list the last search ended. The next chunk is most often near.
    last_split: AtomicUsize,
}

#[derive(Debug, Default)]
struct Cache {
    budget: u64,
    bytes: u64,
    clock: u64,
    entries: HashMap<ManifestId, Entry>,
    by_last_use: BTreeMap<u64, ManifestId>,
}

#[derive(Debug, Default)]
struct Entry {
    slot: Slot,
    bytes: u64,
    last_use: u64,
}

impl Cache {
    fn touch(&mut self, id: &ManifestId) -> &mut Entry {
        self.clock += 1;
        let entry = self.entries.entry(id.clone()).or_default();
        self.by_last_use.remove(&entry.last_use);
        self.by_last_use.insert(self.clock, id.clone());
        entry.last_use = self.clock;
        entry
    }

    /// Counts a manifest at this size, and drops others to make room for it.
    fn admit(&mut self, id: &ManifestId, slot: &Slot, bytes: u64) {
        let entry = self.touch(id);
        entry.slot = Arc::clone(slot);
        let before = std::mem::replace(&mut entry.bytes, bytes);
        self.bytes = self.bytes - before + bytes;
        while self.bytes > self.budget
            && self.entries.len() > ALWAYS_KEPT
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.bytes -= self.entries.remove(&oldest).map_or(0, |entry| entry.bytes);
        }
    }
}

impl Manifests {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        let cache = Mutex::new(Cache { budget: DEFAULT_BYTES, ..Cache::default() });
        Self { store, cache, loading_large: Mutex::default(), last_split: AtomicUsize::new(0) }
    }

    /// With room for one manifest of each of two versions of an array.
    pub(crate) fn for_comparing(store: Arc<dyn Store>) -> Self {
        let manifests = Self::new(store);
        manifests.set_budget(SLACK_BYTES);
        manifests
    }

    pub(crate) fn set_budget(&self, bytes: u64) {
        lock(&self.cache).budget = bytes;
    }

    fn load(&self, split: &Split) -> StoreResult<Arc<Manifest>> {
        let id = &split.manifest.object_id;
        let slot = Arc::clone(&lock(&self.cache).touch(id).slot);
        let mut loaded = lock(&slot);
        if let Some(manifest) = &*loaded {
            return Ok(Arc::clone(manifest));
        }
        let _turn = (split.bytes > SMALL_BYTES).then(|| lock(&self.loading_large));
        lock(&self.cache).admit(id, &slot, split.bytes.min(files::MAX_FILE_BYTES));
        let key = key_of(split);
        let manifest = files::read(&*self.store, &key, |_, bytes| Manifest::from_buffer(bytes))?;
        let manifest = Arc::new(manifest.ok_or_else(|| damaged(&*self.store, &key, "it is missing"))?);
        lock(&self.cache).admit(id, &slot, manifest.bytes().len() as u64);
        Ok(Arc::clone(loaded.insert(manifest)))
    }

    /// Where one chunk of an array is.
    pub(crate) fn find(&self, array: &Node, index: &[u32]) -> StoreResult<Option<ChunkPayload>> {
        let (count, start) = (array.manifests.len(), self.last_split.load(Ordering::Relaxed));
        let mut order = (0..count).map(|step| (start + step) % count);
        let Some(nth) = order.find(|&nth| array.manifests[nth].manifest.extents.contains(index)) else {
            return Ok(None);
        };
        self.last_split.store(nth, Ordering::Relaxed);
        let split = &array.manifests[nth];
        let manifest = self.load(split)?;
        files::ask(&*self.store, &key_of(split), || {
            match manifest.get_chunk_payload(&array.id, &ChunkIndices(index.to_vec())) {
                Err(error)
                    if matches!(error.kind, IcechunkFormatErrorKind::ChunkCoordinatesNotFound { .. }) =>
                {
                    Ok(None)
                }
                found => found.map(Some),
            }
        })
    }

    /// The chunks of an array in one manifest, in C order. It may hold others, outside its extents, that no longer
    /// count.
    pub(crate) fn chunks<'a>(
        &'a self,
        array: &Node,
        split: &'a Split,
    ) -> StoreResult<impl Iterator<Item = StoreResult<(Index, ChunkPayload)>> + use<'a>> {
        let (manifest, key, id) = (self.load(split)?, key_of(split), array.id.clone());
        let mut chunks = files::ask(&*self.store, &key, || manifest.iter(id))?;
        Ok(std::iter::from_fn(move || {
            let counts = |chunk: &Result<(ChunkIndices, _), _>| match chunk {
                Ok((index, _)) => split.manifest.extents.contains(&index.0),
                Err(_) => true,
            };
            let next = files::ask(&*self.store, &key, || chunks.find(counts).transpose());
            next.map(|chunk| chunk.map(|(index, payload)| (index.0, payload))).transpose()
        }))
    }

    /// Calls `visit` with each chunk of an array, until it breaks.
    pub(crate) fn visit(
        &self,
        array: &Node,
        mut visit: impl FnMut(&[u32], &ChunkPayload) -> ControlFlow<()>,
    ) -> StoreResult<ControlFlow<()>> {
        for split in &array.manifests {
            for chunk in self.chunks(array, split)? {
                let (index, payload) = chunk?;
                if visit(&index, &payload).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn key_of(split: &Split) -> String {
    format!("manifests/{}", split.manifest.object_id)
}

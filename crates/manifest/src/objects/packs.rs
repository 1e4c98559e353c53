//! Gathering small values into shared objects.
//!
//! A pack stays in memory until the store has it, so its values can be read at once and a failed upload
//! loses nothing: the next write or flush sends it again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use zarr_array::store::{Profile, PutMode, Store};

use super::frames;
use crate::id::Id;
use crate::value::{Extent, ObjectId};
use crate::{Result, lock, parallel};

/// Values that may share an object. Collection frees whole objects, so what dies together is packed
/// together: a fixed coordinate must not pin the first day of a rolling window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum PackKind {
    Index,
    Files,
    Array(Id),
}

/// Larger values get an object each: from here on a request costs less than the transfer.
pub(crate) const MAX_PACKED: usize = 128 << 10;

/// When the open packs together hold this much, the fullest is sent.
const OPEN_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Packs {
    state: Mutex<State>,
    upload_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Every pack that the store doesn't have yet: open, waiting, or on its way.
    unsent: HashMap<ObjectId, Arc<Vec<u8>>>,
    open: HashMap<PackKind, ObjectId>,
    open_bytes: usize,
    waiting: Vec<ObjectId>,
    uploads: usize,
}

fn most_uploads(profile: &Profile) -> usize {
    (profile.requests / 4).clamp(1, 8)
}

/// The most memory that packs hold: the open ones with their spare room, and those on their way.
pub(super) fn memory(profile: &Profile) -> u64 {
    let copies = if profile.requests == 0 { 1 } else { 2 };
    ((OPEN_BYTES + MAX_PACKED) * (2 + copies * most_uploads(profile))) as u64
}

impl State {
    fn close(&mut self, pack_kind: PackKind) {
        if let Some(id) = self.open.remove(&pack_kind)
            && let Some(bytes) = self.unsent.get_mut(&id)
        {
            Arc::make_mut(bytes).shrink_to_fit();
            self.open_bytes -= bytes.len();
            self.waiting.push(id);
        }
    }
}

impl Packs {
    pub(super) fn add(
        &self,
        store: &dyn Store,
        pack_kind: PackKind,
        bytes: &[u8],
        epoch: u64,
        new_object: impl FnOnce() -> Result<ObjectId>,
    ) -> Result<Extent> {
        let mut state = lock(&self.state);
        while state.open_bytes >= OPEN_BYTES {
            if state.uploads >= most_uploads(&store.profile()) {
                state = self.wait(state);
                continue;
            }
            let fullest = state.open.iter().max_by_key(|(_, id)| state.unsent[id].len());
            if let Some((&pack_kind, _)) = fullest.filter(|_| state.waiting.is_empty()) {
                state.close(pack_kind);
            }
            self.upload_one(store, state)?;
            state = lock(&self.state);
        }
        // A fork may have opened it before the session's last commit, and collection would take it for old.
        if state.open.get(&pack_kind).is_some_and(|open| open.epoch != epoch) {
            state.close(pack_kind);
        }
        let id = state.open.get(&pack_kind).copied().map_or_else(new_object, Ok)?;
        state.open.insert(pack_kind, id);
        let pack = Arc::make_mut(state.unsent.entry(id).or_default());
        let extent = frames::push(id, bytes, pack);
        state.open_bytes += pack.len() - extent.offset as usize;
        Ok(extent)
    }

    /// Appends bytes of a pack to `out`, if the pack is still here.
    pub(super) fn read(&self, object: ObjectId, span: &Range<u64>, out: &mut Vec<u8>) -> bool {
        let state = lock(&self.state);
        let bytes =
            state.unsent.get(&object).and_then(|pack| pack.get(span.start as usize..span.end as usize));
        bytes.map(|bytes| out.extend_from_slice(bytes)).is_some()
    }

    /// Returns once the store has every value that was added before the call.
    pub(super) fn flush(&self, store: &dyn Store) -> Result<()> {
        let mut state = lock(&self.state);
        for pack_kind in state.open.keys().copied().collect::<Vec<_>>() {
            state.close(pack_kind);
        }
        loop {
            while state.uploads > 0 {
                state = self.wait(state);
            }
            let waiting = state.waiting.len();
            drop(state);
            if waiting == 0 {
                return Ok(());
            }
            parallel::map(store, 0..waiting, |_| self.upload_one(store, lock(&self.state)))?;
            state = lock(&self.state);
        }
    }

    fn upload_one(&self, store: &dyn Store, mut state: MutexGuard<'_, State>) -> Result<()> {
        let Some(id) = state.waiting.pop() else { return Ok(()) };
        let bytes = Arc::clone(&state.unsent[&id]);
        state.uploads += 1;
        drop(state);
        self.upload_ended.notify_all();
        let outcome = store.put(&id.key(), &bytes, PutMode::Unpublished);
        let mut state = lock(&self.state);
        state.uploads -= 1;
        match outcome {
            Ok(()) => drop(state.unsent.remove(&id)),
            Err(_) => state.waiting.push(id),
        }
        self.upload_ended.notify_all();
        Ok(outcome?)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.upload_ended.wait(state).unwrap_or_else(PoisonError::into_inner)
    }
}

//! What lies under the target: a real folder or a bucket in memory, and what the simulation knows of its past.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use grid_introspect::store::object_store::memory::InMemory;
use grid_introspect::store::{LocalStore, PutMode, RemoteStore, Store, StoreExt};
use tempfile::TempDir;

use crate::data::{Values, values_at};
use crate::world::World;

/// A change that a power cut may undo.
pub(crate) enum Unsynced {
    /// What was there before, and whether the new content may be lost while its name stays.
    Put {
        process: usize,
        key: String,
        before: Option<Vec<u8>>,
        may_tear: bool,
    },
    Deleted(Vec<(String, Vec<u8>)>),
    Renamed {
        from: String,
        to: String,
    },
}

#[derive(Default)]
pub(crate) struct Past {
    pub(crate) unsynced: Vec<Unsynced>,
    /// What the target held after each change, if it opened, and when.
    pub(crate) seen: Vec<(usize, Option<Values>)>,
    /// Keys that a stranger has damaged, or that a run which was shut out has written in a bucket. No job can
    /// know of that until it lists them.
    pub(crate) unnoticed: BTreeSet<String>,
    /// Whether the target has opened with such a key.
    pub(crate) is_excused: bool,
    /// Each process's fence.
    pub(crate) fences: HashMap<usize, String>,
}

pub(crate) struct Medium {
    world: Arc<World>,
    /// The target as it really is.
    pub(crate) store: Arc<dyn Store>,
    pub(crate) bucket: Option<Arc<InMemory>>,
    pub(crate) has_locks: bool,
    past: Mutex<Past>,
    _folder: Option<TempDir>,
}

impl Medium {
    pub(crate) fn random(world: &Arc<World>, rng: &mut Rng) -> Arc<Self> {
        let (bucket, folder) = if rng.u8(..3) == 0 {
            (Some(Arc::new(InMemory::new())), None)
        } else {
            (None, tempfile::tempdir().ok())
        };
        let store: Arc<dyn Store> = match &bucket {
            Some(bucket) => Arc::new(RemoteStore::new(bucket.clone())),
            None => {
                Arc::new(LocalStore::new(folder.as_ref().unwrap().path().join("target")).with_sync(false))
            }
        };
        let has_locks = bucket.is_none() && rng.u8(..3) == 0;
        world.note(format!("bucket: {}, locks: {has_locks}", bucket.is_some()));
        Arc::new(Self {
            world: world.clone(),
            store,
            bucket,
            has_locks,
            past: Mutex::default(),
            _folder: folder,
        })
    }

    pub(crate) fn past(&self) -> MutexGuard<'_, Past> {
        self.past.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.store.get(key, u64::MAX).ok().flatten()
    }

    /// Notes what a reader would find now. Its store may be asked from inside a request, so this runs on a thread
    /// of its own.
    pub(crate) fn observe(&self) {
        let found = match self.bucket {
            Some(_) => std::thread::scope(|scope| scope.spawn(|| values_at(&self.store)).join().unwrap()),
            None => values_at(&self.store),
        };
        let mut past = self.past();
        past.is_excused |= found.is_some() && !past.unnoticed.is_empty();
        if past.seen.last().is_none_or(|(_, last)| *last != found) {
            past.seen.push((self.world.now(), found));
        }
    }

    pub(crate) fn changed(&self, key: &str) {
        if !key.contains("zgrid-job") {
            self.observe();
        }
    }

    /// A listing lets a job see damage, unless that is in a copy which is published.
    pub(crate) fn listed(&self, prefix: &str) {
        let mut past = self.past();
        let is_open = past.seen.last().is_some_and(|(_, found)| found.is_some());
        past.unnoticed.retain(|key| !key.starts_with(prefix) || is_open && !key.starts_with("__zgrid-job"));
    }

    /// A sync saves the content that its process wrote. As in a journal, it also saves all removals and moves.
    pub(crate) fn synced(&self, by: usize) {
        let unsynced = &mut self.past().unsynced;
        let mut saved = BTreeSet::new();
        for change in std::mem::take(unsynced).into_iter().rev() {
            match &change {
                Unsynced::Put { process, key, .. } if *process == by => _ = saved.insert(key.clone()),
                Unsynced::Put { key, .. } if !saved.contains(key) => unsynced.insert(0, change),
                _ => {}
            }
        }
    }

    /// Unsynced content goes along with its file. With `None`, the file is gone.
    pub(crate) fn moved(&self, from: &str, to: Option<&str>) {
        self.past().unsynced.retain_mut(|change| {
            let Unsynced::Put { key, .. } = change else { return true };
            match key.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                Some(rest) => to.map(|to| format!("{to}{rest}")).map(|moved| *key = moved).is_some(),
                None => true,
            }
        });
    }

    /// Undoes any of the changes that weren't synced.
    pub(crate) fn cut_power(&self, rng: &mut Rng) {
        let unsynced = std::mem::take(&mut self.past().unsynced);
        let put = |key: &str, bytes: &[u8]| self.store.put(key, bytes, PutMode::Replace).unwrap();
        let mut later_keys = BTreeSet::new();
        for change in unsynced.into_iter().rev() {
            let is_lost = rng.bool();
            match change {
                // What a later change of the same key has left stays.
                Unsynced::Put { key, before, may_tear, .. }
                    if later_keys.insert(key.clone()) && is_lost && self.get(&key).is_some() =>
                {
                    match before {
                        _ if may_tear && rng.bool() => put(&key, b""),
                        Some(before) => put(&key, &before),
                        None => self.store.delete(&key).unwrap(),
                    }
                    self.world.note(format!("the write of {key} is lost"));
                }
                Unsynced::Deleted(objects) if is_lost => {
                    for (key, bytes) in
                        objects.iter().filter(|(key, _)| self.get(key).is_none() && !later_keys.contains(key))
                    {
                        put(key, bytes);
                        self.world.note(format!("{key} comes back"));
                    }
                }
                Unsynced::Renamed { from, to } if is_lost && self.get(&from).is_none() => {
                    let has_moved = self.store.rename(&to, &from).unwrap_or(false);
                    if has_moved {
                        self.world.note(format!("{to} goes back to {from}"));
                    }
                }
                _ => {}
            }
        }
        self.observe();
    }
}

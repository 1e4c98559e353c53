//! Locks by name, so that the threads of one process never undo each other's read-modify-write.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::driver::lock;
use crate::store::Store;

static HELD: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
static RELEASED: Condvar = Condvar::new();

/// Names a node, alike for every handle and store value that reaches it.
#[derive(Debug, Clone, Copy, Hash)]
pub(crate) struct NodeId(u64);

/// Releases its lock when dropped.
pub(crate) struct Held(u64);

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl NodeId {
    pub(crate) fn new(store: &Arc<dyn Store>, path: &str) -> Self {
        Self(store.canonical(path).map_or_else(|| hash((Arc::as_ptr(store).addr(), path)), hash))
    }

    /// Waits for the node's metadata. A thread that holds it may go on to lock chunks, or groups above.
    pub(crate) fn lock_metadata(self) -> Held {
        self.lock(None)
    }

    /// Waits for one chunk or shard. A thread that holds it must lock nothing else.
    pub(crate) fn lock_object(self, object: &[u64]) -> Held {
        self.lock(Some(object))
    }

    fn lock(self, object: Option<&[u64]>) -> Held {
        // A forked child has none of the threads that would release its parent's locks.
        let name = hash((std::process::id(), self, object));
        drop(
            RELEASED
                .wait_while(lock(&HELD), |held| !held.insert(name))
                .unwrap_or_else(PoisonError::into_inner),
        );
        Held(name)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        lock(&HELD).remove(&self.0);
        RELEASED.notify_all();
    }
}

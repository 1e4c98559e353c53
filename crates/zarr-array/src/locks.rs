//! Locks by name, so that the threads of one process never undo each other's work, whatever their handles.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::driver::lock;
use crate::store::Store;

type Table = BTreeMap<u64, Holders>;

static HELD: Mutex<Table> = Mutex::new(BTreeMap::new());
static RELEASED: Condvar = Condvar::new();
static EPOCH: AtomicU64 = AtomicU64::new(0);
/// The epoch that began when each node was last reshaped or replaced. Other nodes cost nothing.
static RESHAPED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Holders {
    shared: usize,
    /// Set while its owner still waits for the sharers to leave, so that a stream of them can't starve it.
    exclusive: bool,
}

/// Names a node, alike for every handle and store value that reaches it.
#[derive(Debug, Clone, Copy, Hash)]
pub(crate) struct NodeId(u64);

/// Releases its lock when dropped.
pub(crate) struct Held {
    name: u64,
    exclusive: bool,
}

/// The present moment. Metadata that is read after this call is at least that fresh.
pub(crate) fn epoch() -> u64 {
    EPOCH.load(Ordering::SeqCst)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl NodeId {
    pub(crate) fn new(store: &Arc<dyn Store>, path: &str) -> Self {
        Self(store.canonical(path).map_or_else(|| hash((Arc::as_ptr(store).addr(), path)), hash))
    }

    /// Waits to change the node's metadata. The holder may go on to lock its objects, or groups above it.
    pub(crate) fn lock_metadata(self) -> Held {
        self.lock(None, true)
    }

    /// Keeps the node's metadata as it is. The holder may go on to lock its objects.
    pub(crate) fn share_metadata(self) -> Held {
        self.lock(None, false)
    }

    /// Waits for one chunk or shard. The holder must lock nothing else.
    pub(crate) fn lock_object(self, object: &[u64]) -> Held {
        self.lock(Some(object), true)
    }

    /// Tells older handles that their shape or grid may be wrong. The caller has locked the metadata.
    pub(crate) fn mark_reshaped(self) {
        lock(&RESHAPED).insert(self.0, EPOCH.fetch_add(1, Ordering::SeqCst) + 1);
    }

    pub(crate) fn is_reshaped_since(self, epoch: u64) -> bool {
        lock(&RESHAPED).get(&self.0).is_some_and(|&reshaped| reshaped > epoch)
    }

    fn lock(self, object: Option<&[u64]>, exclusive: bool) -> Held {
        // A forked child has none of the threads that would release its parent's locks.
        let name = hash((std::process::id(), self, object));
        let wait_while = |table: MutexGuard<'static, Table>, busy: fn(&Holders) -> bool| {
            let waited = RELEASED.wait_while(table, |table| table.get(&name).is_some_and(busy));
            waited.unwrap_or_else(PoisonError::into_inner)
        };
        let mut table = wait_while(lock(&HELD), |holders| holders.exclusive);
        let holders = table.entry(name).or_default();
        if exclusive {
            holders.exclusive = true;
            drop(wait_while(table, |holders| holders.shared > 0));
        } else {
            holders.shared += 1;
        }
        Held { name, exclusive }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut table = lock(&HELD);
        let holders = table.entry(self.name).or_default();
        match self.exclusive {
            true => holders.exclusive = false,
            false => holders.shared -= 1,
        }
        if !holders.exclusive && holders.shared == 0 {
            table.remove(&self.name);
        }
        drop(table);
        RELEASED.notify_all();
    }
}

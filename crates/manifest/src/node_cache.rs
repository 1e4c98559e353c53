//! Recently used nodes, within a budget.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::node::Node;
use crate::value::Value;
use crate::{Result, lock};

/// A session's memory. Half of it holds the references of about 40,000 written chunks, and half as many nodes.
pub(crate) const DEFAULT_MEMORY: usize = 16 << 20;

/// Locked while its node loads, so that threads which want the same node send one request.
type Slot = Arc<Mutex<Option<Arc<Node>>>>;

/// Two generations: when the young one is full, the old one goes, less what was used in the meantime.
pub(crate) struct NodeCache(Mutex<Generations>);

struct Generations {
    young: HashMap<Value, Slot>,
    old: HashMap<Value, Slot>,
    young_bytes: usize,
    budget: usize,
}

impl Default for NodeCache {
    fn default() -> Self {
        let budget = DEFAULT_MEMORY / 2;
        Self(Mutex::new(Generations { young: HashMap::new(), old: HashMap::new(), young_bytes: 0, budget }))
    }
}

impl NodeCache {
    pub(crate) fn set_budget(&self, bytes: usize) {
        lock(&self.0).budget = bytes;
        self.count(0);
    }

    pub(crate) fn get(&self, key: &Value, load: impl FnOnce() -> Result<Node>) -> Result<Arc<Node>> {
        let mut cache = lock(&self.0);
        let known = cache.young.get(key).cloned();
        let is_new = known.is_none();
        let slot = known.unwrap_or_else(|| {
            let slot = cache.old.remove(key).unwrap_or_default();
            cache.young.insert(key.clone(), Arc::clone(&slot));
            slot
        });
        drop(cache);
        let mut held = lock(&slot);
        let node = match &*held {
            Some(node) => Arc::clone(node),
            None => Arc::clone(held.insert(Arc::new(load()?))),
        };
        drop(held);
        if is_new {
            self.count(node.memory());
        }
        Ok(node)
    }

    fn count(&self, bytes: usize) {
        let mut cache = lock(&self.0);
        cache.young_bytes += bytes;
        if cache.young_bytes > cache.budget / 2 {
            cache.old = std::mem::take(&mut cache.young);
            cache.young_bytes = 0;
        }
    }
}

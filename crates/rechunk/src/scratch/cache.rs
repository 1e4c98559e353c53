//! What a job tells the page cache, so that the disk works while the cores do, and scratch stays in memory.

use std::collections::VecDeque;
use std::sync::Mutex;

use zarr_array::driver::lock;
use zarr_array::store::{Advice, Store};

/// A smaller source is read before a hint would help, or is in the cache already.
const LARGE_SOURCE: u64 = 256 << 20;
/// Only pages that have reached the disk can leave the cache. After so many more bytes, they have.
const WRITTEN_BYTES: u64 = 512 << 20;
const WRITTEN_OBJECTS: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub(crate) struct CacheUse {
    /// Whether the source and scratch are asked for before they are needed.
    pub(crate) reads_ahead: bool,
    /// Whether the source and the target leave the cache after their one use.
    pub(crate) lets_go: bool,
}

impl CacheUse {
    /// For two passes over a source of so many stored bytes. Its scratch and its target each take about as many.
    pub(crate) fn of(source_bytes: u64) -> Self {
        let is_large = source_bytes >= LARGE_SOURCE;
        let lets_go = is_large && available_memory().is_some_and(|available| source_bytes > available / 3);
        Self { reads_ahead: is_large, lets_go }
    }
}

/// What Linux could use for its cache.
fn available_memory() -> Option<u64> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib =
        table.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.trim().strip_suffix(" kB"))?;
    kib.parse::<u64>().ok()?.checked_mul(1024)
}

/// The objects that a sweep has stored last, each with the bytes of all up to its end.
#[derive(Default)]
pub(crate) struct Written(Mutex<VecDeque<(String, u64)>>);

impl Written {
    /// Notes an object, and lets those go that were written long enough before it.
    pub(crate) fn add(&self, store: &dyn Store, key: String, size: u64) {
        let old: Vec<_> = {
            let mut recent = lock(&self.0);
            let total = recent.back().map_or(0, |(_, total)| *total) + size;
            recent.push_back((key, total));
            let far = recent.partition_point(|(_, end)| total - end >= WRITTEN_BYTES);
            let count = far.max(recent.len().saturating_sub(WRITTEN_OBJECTS));
            recent.drain(..count).collect()
        };
        old.iter().for_each(|(key, _)| store.advise(key, 0..u64::MAX, Advice::Done));
    }
}

//! Walking from snapshots to their ancestors.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use zarr_array::store::Store;

use crate::log::Head;
use crate::snapshot::Snapshot;
use crate::{Repository, Result, SnapshotId, SnapshotInfo, Version, parallel};

/// Log entries that are fetched together.
const BATCH: usize = 1024;

/// Some snapshots and all their ancestors, each once.
#[derive(Debug)]
pub(crate) struct History {
    store: Arc<dyn Store>,
    next: Vec<SnapshotId>,
    seen: HashSet<SnapshotId>,
    records: HashMap<SnapshotId, Snapshot>,
}

impl History {
    /// Takes records that are already at hand from here, and not from the store.
    pub(crate) fn with_records(self, records: HashMap<SnapshotId, Snapshot>) -> Self {
        Self { records, ..self }
    }
}

impl Iterator for History {
    type Item = Result<Snapshot>;

    fn next(&mut self) -> Option<Self::Item> {
        let id = std::iter::from_fn(|| self.next.pop()).find(|&id| self.seen.insert(id))?;
        let snapshot = self.records.remove(&id).map_or_else(|| Snapshot::load(&*self.store, id), Ok);
        Some(snapshot.inspect(|snapshot| self.next.extend(snapshot.parent)))
    }
}

/// A snapshot and its ancestors, newest first. Each step takes one request.
#[derive(Debug)]
pub struct Ancestry {
    history: History,
    head: Arc<Head>,
}

impl Iterator for Ancestry {
    type Item = Result<SnapshotInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.history.next()?.map(|snapshot| {
            let is_expired = self.head.is_expired(&snapshot);
            snapshot.into_info(is_expired)
        }))
    }
}

impl Repository {
    /// The history of a version, expired snapshots included.
    ///
    /// # Errors
    /// [`Error::NotFound`](crate::Error::NotFound) if there is no such version.
    pub fn ancestry(&self, version: impl Into<Version>) -> Result<Ancestry> {
        let head = self.log.head()?;
        Ok(Ancestry { history: self.history([self.snapshot(&head, &version.into())?.id]), head })
    }

    pub(crate) fn history(&self, tips: impl IntoIterator<Item = SnapshotId>) -> History {
        History {
            store: Arc::clone(&self.store),
            next: tips.into_iter().collect(),
            seen: HashSet::new(),
            records: HashMap::new(),
        }
    }

    /// Every snapshot that a ref pointed at in any of these log entries.
    pub(crate) fn tips_in(&self, mut entries: Range<u64>) -> Result<HashSet<SnapshotId>> {
        let Some(first) = entries.next() else { return Ok(HashSet::new()) };
        let mut tips: HashSet<_> = self.log.resolve(self.log.entry(first)?)?.tips().collect();
        while !entries.is_empty() {
            for entry in parallel::map(&*self.store, entries.by_ref().take(BATCH), |at| self.log.entry(at))? {
                tips.extend(entry.listed.values().flatten().map(|target| target.snapshot));
            }
        }
        Ok(tips)
    }

    /// Whether every collection, finished or under way, has kept an unexpired snapshot. `next` is the entry
    /// about to be published, so a collection that it doesn't know of will see it.
    pub(crate) fn is_protected(&self, next: &Head, id: SnapshotId) -> Result<bool> {
        if next.entry.horizon == 0 || next.tips().any(|tip| tip == id) {
            return Ok(true);
        }
        let mut history = self.history(next.tips());
        let leads_there = |history: &mut History| {
            let found = history.find(|snapshot| snapshot.as_ref().map_or(true, |snapshot| snapshot.id == id));
            found.transpose().map(|found| found.is_some())
        };
        if leads_there(&mut history)? {
            return Ok(true);
        }
        history.next.extend(self.tips_in(next.entry.horizon..next.entry.number)?);
        leads_there(&mut history)
    }
}

impl Head {
    pub(crate) fn tips(&self) -> impl Iterator<Item = SnapshotId> {
        self.refs.values().map(|target| target.snapshot)
    }
}

//! Expiring snapshots, and deleting what nothing refers to any more.
//!
//! The horizon is published before anything is looked at. From then on, no session from before it can
//! commit, and a later one can only refer to objects of its own, which are named after its start, or to
//! those of a snapshot that a ref has pointed at since the horizon. Both are kept.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use zarr_array::store::{StoreError, StoreErrorKind};

use crate::log::{self, Head};
use crate::objects::{Folder, ObjectId};
use crate::reach::{Found, Reach};
use crate::snapshot::{self, Snapshot, micros};
use crate::{Error, Repository, Result, SnapshotId, parallel};

/// How to collect garbage.
#[derive(Debug, Clone)]
#[must_use]
pub struct GcOptions {
    grace: Duration,
    expire_older_than: Option<SystemTime>,
    dry_run: bool,
}

impl Default for GcOptions {
    fn default() -> Self {
        Self { grace: Duration::from_secs(7 * 24 * 3600), expire_older_than: None, dry_run: false }
    }
}

impl GcOptions {
    /// Sessions that opened on a branch or a tag within this time, by the store's clock, are safe: their
    /// snapshots stay readable, and they can commit. By default seven days.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Expires snapshots first, as [`Repository::expire_snapshots`] does.
    pub fn expire_older_than(self, time: SystemTime) -> Self {
        Self { expire_older_than: Some(time), ..self }
    }

    /// Changes nothing, and reports what would go. It takes the present from this machine's clock.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What a collection deleted, or would delete.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GcReport {
    /// Snapshots whose data is kept.
    pub snapshots_kept: u64,
    /// Expired snapshots that are still in a history, but whose data is no longer kept.
    pub snapshots_expired: u64,
    /// Snapshots that no branch or tag led to.
    pub snapshots_deleted: u64,
    /// Objects of chunks and other content.
    pub data_objects_deleted: u64,
    /// Objects of manifests.
    pub index_objects_deleted: u64,
    /// The size of those objects.
    pub bytes_deleted: u64,
    /// The size of the objects that stay.
    pub bytes_kept: u64,
}

impl Repository {
    /// Marks the snapshots from before a time as expired, and returns those that this changes. What a
    /// branch or a tag points at is exempt for as long as it does. Expired snapshots stay in the history,
    /// but can't be read; [`garbage_collect`](Self::garbage_collect) frees their data.
    ///
    /// # Errors
    /// If the store fails.
    pub fn expire_snapshots(&self, older_than: SystemTime) -> Result<Vec<SnapshotId>> {
        let mut before = Head::default();
        let after = self.log.append(|head| {
            before.clone_from(head);
            head.expire_before(micros(older_than));
            Ok(())
        })?;
        let newly_expired = |snapshot: Snapshot| {
            (after.is_expired(&snapshot) && !before.is_expired(&snapshot)).then_some(snapshot.id)
        };
        self.history(after.tips())
            .with_records(self.records()?)
            .filter_map(|snapshot| snapshot.map(newly_expired).transpose())
            .collect()
    }

    /// Deletes what no kept snapshot and no recent session needs. It is safe beside any other work.
    ///
    /// ```
    /// # use std::time::{Duration, SystemTime};
    /// # use zarr_array::store::MemoryStore;
    /// use zarr_manifest::GcOptions;
    ///
    /// # let repo = zarr_manifest::Repository::create(std::sync::Arc::new(MemoryStore::new()))?;
    /// let month = Duration::from_secs(30 * 24 * 3600);
    /// let report = repo.garbage_collect(&GcOptions::default().expire_older_than(SystemTime::now() - month))?;
    /// assert_eq!((report.snapshots_kept, report.bytes_deleted), (1, 0));
    /// # Ok::<(), zarr_manifest::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the store fails, or a kept snapshot can't be read through. Nothing is deleted in the second case.
    pub fn garbage_collect(&self, options: &GcOptions) -> Result<GcReport> {
        self.log.check_whole()?;
        let newest = self.log.head()?;
        let horizon = self.horizon(&newest, options)?.min(self.horizon_of_jobs(options.grace)?);
        let advance = |head: &mut Head| {
            head.entry.horizon = head.entry.horizon.max(horizon);
            options.expire_older_than.inspect(|&time| head.expire_before(micros(time)));
            Ok(())
        };
        let mut published = if options.dry_run { newest } else { self.log.append(advance)? };
        loop {
            let outcome = if options.dry_run {
                let mut head = published.next();
                advance(&mut head)?;
                self.collect(&head, true)
            } else {
                self.collect(&published, false)
            };
            let is_damage =
                matches!(&outcome, Err(Error::Store(error)) if error.kind() == StoreErrorKind::Corrupt);
            if !is_damage {
                return outcome;
            }
            // A later collection may have deleted what this one would have kept. Then its terms hold.
            let newest = self.log.head()?;
            if !newest.keeps_less_than(&published) {
                return outcome;
            }
            published = newest;
        }
    }

    /// Marks what is needed as of `head`, and deletes the rest.
    fn collect(&self, head: &Head, dry_run: bool) -> Result<GcReport> {
        let mut report = GcReport::default();
        let records = self.records()?;
        let old: Vec<_> = records
            .values()
            .filter(|record| record.seen < head.entry.horizon)
            .map(|record| record.id)
            .collect();
        let (history, live) = self.mark(head, records, &mut report)?;
        // Records go first, so that a snapshot which can be found is whole.
        let snapshots: Vec<_> = old.into_iter().filter(|id| !history.contains(id)).collect();
        report.snapshots_deleted = snapshots.len() as u64;
        let data = self.dead_objects(Folder::Data, &live, head.entry.horizon, &mut report)?;
        let index = self.dead_objects(Folder::Index, &live, head.entry.horizon, &mut report)?;
        (report.data_objects_deleted, report.index_objects_deleted) = (data.len() as u64, index.len() as u64);
        if !dry_run {
            parallel::map(&*self.store, snapshots, |id| Ok(self.store.delete(&snapshot::key(id))?))?;
            parallel::map(&*self.store, index.iter().chain(&data), |id| Ok(self.store.delete(&id.key())?))?;
            self.store.sync()?;
        }
        Ok(report)
    }

    /// The newest entry that is older than the grace period.
    fn horizon(&self, head: &Head, options: &GcOptions) -> Result<u64> {
        let written = |key: &str| {
            self.store.stat(key)?.and_then(|info| info.modified).ok_or_else(|| {
                let message = "the store doesn't say when this was written, which collection must know";
                StoreError::new(StoreErrorKind::Unsupported, self.store.describe(key), message)
            })
        };
        if options.grace.is_zero() {
            return Ok(head.entry.number);
        }
        let now = if options.dry_run {
            SystemTime::now()
        } else {
            self.log.write_hint(head.entry.number)?;
            written(log::HINT)?
        };
        let (mut old, mut young) = (head.entry.horizon, head.entry.number + 1);
        while young - old > 1 {
            let middle = old.midpoint(young);
            let is_old =
                now.duration_since(written(&log::key(middle))?).is_ok_and(|age| age >= options.grace);
            *if is_old { &mut old } else { &mut young } = middle;
        }
        Ok(old)
    }

    /// The snapshots that some history holds, and the objects that the kept ones refer to.
    fn mark(
        &self,
        head: &Head,
        records: HashMap<SnapshotId, Snapshot>,
        report: &mut GcReport,
    ) -> Result<(HashSet<SnapshotId>, HashSet<ObjectId>)> {
        let mut tips = self.tips_in(head.entry.horizon..head.entry.number)?;
        tips.extend(head.tips());
        let (objects, mut history, mut live) = (self.objects(), HashSet::new(), HashSet::new());
        let mut reach = Reach::new(&objects, |found| match found {
            Found::Block(value) | Found::Content(value) => {
                live.extend(value.object());
                Ok(())
            }
            Found::Failure(error) => Err(error),
        });
        for snapshot in self.history(tips.iter().copied()).with_records(records) {
            let snapshot = snapshot?;
            history.insert(snapshot.id);
            if tips.contains(&snapshot.id) || !head.is_expired(&snapshot) {
                report.snapshots_kept += 1;
                reach.snapshot(&snapshot)?;
            } else {
                report.snapshots_expired += 1;
            }
        }
        Ok((history, live))
    }

    /// All commit records, fetched side by side: following parents would take a round trip for each.
    pub(crate) fn records(&self) -> Result<HashMap<SnapshotId, Snapshot>> {
        let ids = self.snapshot_ids()?;
        let records = parallel::map(&*self.store, ids, |id| match Snapshot::find(&*self.store, id) {
            // A power cut may tear a record that was never published. One in a history fails there.
            Err(Error::Store(error)) if error.kind() == StoreErrorKind::Corrupt => Ok(None),
            found => found,
        })?;
        Ok(records.into_iter().flatten().map(|record| (record.id, record)).collect())
    }

    fn dead_objects(
        &self,
        folder: Folder,
        live: &HashSet<ObjectId>,
        horizon: u64,
        report: &mut GcReport,
    ) -> Result<Vec<ObjectId>> {
        let mut dead = Vec::new();
        self.store.list_info(folder.name(), &mut |key, info| {
            match ObjectId::parse(folder, key) {
                Some(id) if id.epoch < horizon && !live.contains(&id) => {
                    dead.push(id);
                    report.bytes_deleted += info.size;
                }
                Some(_) => report.bytes_kept += info.size,
                None => {}
            }
            ControlFlow::Continue(())
        })?;
        Ok(dead)
    }
}

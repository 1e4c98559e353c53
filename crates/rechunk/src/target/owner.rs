//! One run's hold on a plain target.
//!
//! Three things keep runs apart, and safety needs only the last two:
//!
//! - A *lock* turns a second run away at once, where the store has locks.
//! - The *record* says which job the target is for. A run stops when it is gone or another's.
//! - A *fence* is a folder that all of a run's writes depend on (`Store::fenced`). A run makes its own, checks the
//!   record, and then removes everybody else's. So of two runs, at least one finds that it has been shut out.
//!
//! The parts of a job share one fence. It holds a further one for each array and version of its source, since
//! two parts that read different versions must not both write.

use std::sync::{Arc, Mutex};

use zarr_array::documents::{JOB_FOLDER, JOB_RECORD};
use zarr_array::driver::lock;
use zarr_array::store::{Lock, LockMode, Prefixed, PutMode, Sending, Store, StoreErrorKind, join_key};

use super::Role;
use super::record::{Record, new_id};
use crate::scratch::ScratchPlace;
use crate::{Error, Result};

/// The object that keeps a fence in being.
const FENCE: &str = "fence";
/// In the job's folder, the folder of the fences.
const RUNS: &str = "runs";

/// Takes a lock on the target, if its store has any.
pub(super) fn take_lock(store: &dyn Store, path: &str, name: &str, mode: LockMode) -> Result<Lock> {
    match store.lock(path, name, mode) {
        Ok(Lock::Busy { holder }) => Err(Error::TargetExists {
            place: store.describe(path),
            message: format!("{holder} is writing it; wait for that run to end, or stop it"),
        }),
        // A finished target on a read-only disk can still be compared. Any write will say what is wrong.
        Err(_) => Ok(Lock::Unsupported),
        Ok(lock) => Ok(lock),
    }
}

/// Writes a job's record. Without `replaces` there must be none, and the answer is whether this one got there first.
pub(super) fn write_record(store: &dyn Store, path: &str, record: &Record, replaces: bool) -> Result<bool> {
    let (key, text) = (join_key(path, JOB_RECORD), record.to_text());
    let mut written =
        store.put(&key, text.as_bytes(), if replaces { PutMode::Replace } else { PutMode::Create });
    // Without a conditional put the last writer wins, and the others learn that when they check the record.
    if written.as_ref().is_err_and(|error| error.kind() == StoreErrorKind::Unsupported) {
        written = store.put(&key, text.as_bytes(), PutMode::Replace);
    }
    // The write may have landed though its reply was lost.
    if let Err(failure) = written {
        match Record::read(store, path) {
            Ok(Some(found)) if found.id == record.id => {}
            Ok(_) if failure.kind() == StoreErrorKind::AlreadyExists => return Ok(false),
            _ => return Err(failure.into()),
        }
    }
    store.sync()?;
    Ok(true)
}

/// How far a run has got with shutting the others out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Outside,
    HasFence,
    Entered,
}

pub(super) struct Owner {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: String,
    pub(super) record: Record,
    scratch: ScratchPlace,
    /// The name of this run's fence.
    run: String,
    /// The store behind that fence.
    pub(super) fenced: Arc<dyn Store>,
    entry: Mutex<Entry>,
    _locks: Arc<Vec<Lock>>,
}

/// The view of a store behind the fence in `folder`, or the store itself if it can't fence.
fn behind(store: &Arc<dyn Store>, folder: &str) -> Arc<dyn Store> {
    store.fenced(&join_key(folder, FENCE)).unwrap_or_else(|| store.clone())
}

impl Owner {
    pub(super) fn new(
        (store, path): (&Arc<dyn Store>, &str),
        record: Record,
        role: Role,
        scratch: &ScratchPlace,
        locks: Arc<Vec<Lock>>,
    ) -> Self {
        let run = match role {
            Role::Start | Role::Part => "parts".to_owned(),
            Role::Whole | Role::Finish => format!("{:016x}", new_id()),
        };
        let fenced = behind(store, &join_key(path, &format!("{}/{RUNS}/{run}", record.folder())));
        let (store, path, scratch) = (store.clone(), path.to_owned(), scratch.clone());
        Self { store, path, record, scratch, run, fenced, entry: Entry::Outside.into(), _locks: locks }
    }

    /// The key of something in the job's folder.
    pub(super) fn job_key(&self, name: &str) -> String {
        join_key(&join_key(&self.path, &self.record.folder()), name)
    }

    /// The key of something inside this run's fence.
    pub(super) fn fence_key(&self, name: &str) -> String {
        join_key(&self.job_key(&format!("{RUNS}/{}", self.run)), name)
    }

    pub(super) fn sending(&self) -> Sending {
        Sending::of(&*self.store)
    }

    /// The first step of [`enter`](Self::enter), which must follow.
    pub(super) fn make_fence(&self) -> Result<()> {
        let mut entry = lock(&self.entry);
        if *entry == Entry::Outside {
            self.store.put(&self.fence_key(FENCE), b"\n", PutMode::Replace)?;
            *entry = Entry::HasFence;
        }
        Ok(())
    }

    /// Makes this run's fence, and shuts the job's other runs out. Only the first call does anything.
    pub(super) fn enter(&self) -> Result<()> {
        self.make_fence()?;
        let (mut entry, runs) = (lock(&self.entry), self.job_key(RUNS));
        if *entry == Entry::HasFence {
            let ((), names) =
                self.sending().both(|| self.check_record(), || Ok(self.store.list_folders(&runs)?))?;
            self.remove_folders(&runs, names, |run| run != self.run)?;
            *entry = Entry::Entered;
        }
        Ok(())
    }

    /// Shuts out the runs of every earlier job, and deletes what they kept in their folders.
    pub(super) fn remove_other_jobs(&self) -> Result<()> {
        let is_other_job = |name: &str| name.starts_with(JOB_FOLDER) && name != self.record.folder();
        self.remove_folders(&self.path, self.store.list_folders(&self.path)?, is_other_job)?;
        // A job that has started doesn't look for them again, so a power cut must not bring them back.
        Ok(self.store.sync()?)
    }

    fn remove_folders(
        &self,
        parent: &str,
        names: Vec<String>,
        is_doomed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for name in names.into_iter().filter(|name| is_doomed(name)) {
            self.fenced.delete_prefix(&join_key(parent, &name))?;
        }
        Ok(())
    }

    /// The store for one version of one array. A bucket needs no fence for that, as its tags show who wrote last.
    pub(super) fn for_array(&self, nth: usize, version: u64) -> Result<Arc<dyn Store>> {
        self.enter()?;
        if self.run != "parts" || !self.store.can_rename() {
            return Ok(self.fenced.clone());
        }
        let (versions, name) = (self.fence_key(&nth.to_string()), format!("{version:016x}"));
        let folder = join_key(&versions, &name);
        self.fenced.put(&join_key(&folder, FENCE), b"\n", PutMode::Unpublished)?;
        // That may have made the folders above it again, just after they were removed.
        self.check()?;
        self.remove_folders(&versions, self.store.list_folders(&versions)?, |other| other != name)?;
        Ok(behind(&self.store, &folder))
    }

    /// Fails unless the target is still this run's.
    pub(super) fn check(&self) -> Result<()> {
        let has_entered = *lock(&self.entry) == Entry::Entered;
        let is_shut_out = || Ok(has_entered && self.store.stat(&self.fence_key(FENCE))?.is_none());
        if let ((), true) = self.sending().both(|| self.check_record(), is_shut_out)? {
            // The fence also goes with its job, which may have ended since the record was read.
            self.check_record()?;
            return Err(self.lost("another run of this job has taken it over; let that one finish"));
        }
        Ok(())
    }

    fn check_record(&self) -> Result<()> {
        let message = match Record::read(&*self.store, &self.path) {
            Ok(Some(found)) if found.id == self.record.id => return Ok(()),
            Ok(None) => {
                "its job has been finished or removed by another run; check it, and run again if need be"
            }
            Ok(Some(_)) | Err(Error::TargetExists { .. }) => {
                "another job has taken it over; let that one finish"
            }
            Err(error) => return Err(error),
        };
        // The job will never come back, and this run may have made its folders again.
        let _ = self.store.delete_prefix(&self.job_key("")).and_then(|()| self.store.sync());
        let _ = self.delete_outside_scratch();
        Err(self.lost(message))
    }

    pub(super) fn lost(&self, message: &str) -> Error {
        Error::TargetLost { place: self.store.describe(&self.path), message: message.to_owned() }
    }

    /// Whether the job's folder has this flag.
    pub(super) fn has(&self, flag: &str) -> Result<bool> {
        Ok(self.store.stat(&self.job_key(flag))?.is_some())
    }

    /// Sets a flag, after all that was written before it is on disk.
    pub(super) fn set(&self, flag: &str) -> Result<()> {
        self.store.sync()?;
        self.fenced.put(&self.job_key(flag), b"\n", PutMode::Replace)?;
        Ok(self.store.sync()?)
    }

    /// The store for scratch, and the job's folder there.
    pub(super) fn scratch(&self) -> (Arc<dyn Store>, String) {
        let (job, folder) = (self.record.folder(), ScratchPlace::folder(self.record.id));
        if self.scratch.is_in_target {
            let fenced = behind(&self.scratch.store, &format!("{job}/{RUNS}/{}", self.run));
            (Arc::new(Prefixed::new(fenced, &job)), folder)
        } else {
            (self.scratch.store.clone(), folder)
        }
    }

    pub(super) fn delete_outside_scratch(&self) -> Result<()> {
        self.scratch.delete(self.record.id, self.record.scratch_parent.as_deref())
    }

    /// Ends the job. The record goes first, as only the fence keeps that from being a later job's.
    pub(super) fn close(self) -> Result<()> {
        self.delete_outside_scratch()?;
        self.store.discard_unlisted(&self.path, JOB_FOLDER);
        self.fenced.delete(&join_key(&self.path, JOB_RECORD))?;
        if self.record.old != super::record::Old::Absent {
            // A record that outlived its flags in a power cut would have the target replaced again.
            self.store.sync()?;
        }
        self.store.delete_prefix(&self.job_key(""))?;
        Ok(self.store.sync()?)
    }
}

//! Saving a long job's session in the repository, so that a later process can go on with it.
//!
//! A job record is one object, replaced whole, and written after all that it refers to is durable. It publishes
//! nothing: the session that takes it up commits by the usual rules, so a collection that has overtaken it shows.

use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use zarr_array::store::{PutMode, Store, StoreExt};

use super::fork::Parcel;
use super::{Session, State};
use crate::catalog::Catalog;
use crate::error::invalid;
use crate::wire::{self, Decoded, Decoder, Encoder};
use crate::{Error, Repository, Result};

const KIND: u8 = b'J';
const FOLDER: &str = "jobs";
const MAX_BYTES: u64 = 1 << 28;
/// A job is spared for so long after it last saved, however short a collection's grace period is. An abandoned one
/// must not hold garbage for ever.
const SPARED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A job's record, as it was last saved.
#[doc(hidden)]
pub struct SavedJob {
    /// Whatever the job needs to know of its own progress.
    pub note: String,
    key: String,
    parcel: Parcel,
}

impl SavedJob {
    fn decode(from: &mut Decoder) -> Decoded<(Parcel, String)> {
        let found = (Parcel::decode(from)?, from.text()?);
        from.skip_extras().map(|()| found)
    }

    fn load(store: &dyn Store, key: &str) -> Result<Option<Self>> {
        let Some(bytes) = store.get(key, MAX_BYTES)? else { return Ok(None) };
        let (parcel, note) =
            wire::record(&bytes, KIND, Self::decode).map_err(|fault| fault.at(store.describe(key)))?;
        Ok(Some(Self { note, key: key.to_owned(), parcel }))
    }
}

fn key(job: u64) -> String {
    format!("{FOLDER}/{job:016x}")
}

#[doc(hidden)]
impl Session {
    /// The record of the job with this number, if there is one.
    ///
    /// # Errors
    /// If the store fails, or the record is damaged.
    pub fn saved_job(&self, job: u64) -> Result<Option<SavedJob>> {
        SavedJob::load(&*self.objects().store, &key(job))
    }

    /// Records all changes so far, with a note. The commit of those changes deletes the record.
    ///
    /// # Errors
    /// If the session is read-only, or the store fails.
    pub fn save_job(&self, job: u64, note: &str) -> Result<()> {
        let (objects, mut record) = (self.objects(), Encoder::record(KIND));
        // Writers wait only for the catalog, and not for the sync.
        {
            let mut state = self.writing()?;
            self.parcel(&mut state)?.encode(&mut record);
            state.jobs.insert(key(job));
        }
        record.text(note);
        record.no_extras();
        objects.flush()?;
        objects.store.sync()?;
        objects.store.put(&key(job), &record.into_record()?, PutMode::Replace)?;
        Ok(objects.store.sync()?)
    }

    /// Deletes a job's record.
    ///
    /// # Errors
    /// If the store fails.
    pub fn forget_job(&self, job: u64) -> Result<()> {
        Ok(self.objects().store.delete(&key(job))?)
    }

    /// Takes a job's changes into a session that has none, on top of what has been committed since.
    ///
    /// # Errors
    /// [`Error::Conflict`] if such a commit touched what the job did, and [`Error::Expired`] if a collection has
    /// overtaken the job. The session is then as it was.
    pub fn resume_job(&self, SavedJob { key, parcel, .. }: SavedJob) -> Result<()> {
        let (branch, mut state) = (self.branch().ok_or(Error::ReadOnly)?, self.writing()?);
        if state.has_changes() {
            return Err(invalid!("a job goes on only in a session without changes; commit or discard them"));
        }
        let head = self.0.repository.log.head()?;
        if parcel.epoch < head.entry.horizon {
            return Err(Error::Expired("a collection has overtaken it, so what it wrote may be gone".into()));
        }
        let catalog = Catalog::load(self.objects(), &parcel.catalog)?;
        let mut resumed = State::new(parcel.base, parcel.epoch, catalog, parcel.steps);
        resumed.memory = state.memory;
        resumed.jobs.insert(key);
        if resumed.base != state.base {
            self.rebase_to(&mut resumed, &head, branch)?;
        }
        if self.is_fork() && resumed.base != state.base {
            return Err(invalid!("branch {branch:?} has moved since this session opened; open a new one"));
        }
        // What this session adds is named after its own epoch, which may be the older of the two.
        resumed.epoch = resumed.epoch.min(state.epoch);
        *state = resumed;
        Ok(())
    }
}

impl Repository {
    /// The highest horizon that spares every job which has saved lately, and can go on.
    pub(crate) fn horizon_of_jobs(&self, grace: Duration) -> Result<u64> {
        let (mut keys, now) = (Vec::new(), SystemTime::now());
        self.store.list_info(FOLDER, &mut |key, info| {
            let age = info.modified.and_then(|time| now.duration_since(time).ok());
            if age.is_none_or(|age| age < grace.max(SPARED_FOR)) {
                keys.push(key.to_owned());
            }
            ControlFlow::Continue(())
        })?;
        let mut horizon = u64::MAX;
        for key in keys {
            match self.epoch_of_job(&key) {
                Ok(epoch) => horizon = horizon.min(epoch),
                // It could never commit. That includes a job which has committed, and was killed just after.
                Err(Error::Conflict(_) | Error::Expired(_) | Error::NotFound(_) | Error::Invalid(_)) => {}
                Err(error) if error.is_damage() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(horizon)
    }

    /// Takes a job up in memory, to see that it can still go on.
    fn epoch_of_job(&self, key: &str) -> Result<u64> {
        let Some(job) = SavedJob::load(&*self.store, key)? else { return Ok(u64::MAX) };
        let (epoch, branch) = (job.parcel.epoch, job.parcel.branch.as_deref().unwrap_or_default());
        self.writable_session(branch)?.resume_job(job)?;
        Ok(epoch)
    }
}

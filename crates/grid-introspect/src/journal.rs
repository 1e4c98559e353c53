//! A repository as the journal of a rechunk into it.

use rechunk::source::digest;
use rechunk::{Journal, Restored, Saved};
use zarr_manifest::Session;

use crate::Error;

/// A branch has one job for each path.
#[derive(Debug)]
pub(crate) struct JobJournal {
    session: Session,
    job: u64,
}

impl JobJournal {
    /// `None` for a session with changes of its own, which a later process would not have.
    pub(crate) fn of(session: &Session, path: &str) -> Option<Self> {
        let branch = session.branch().filter(|_| !session.has_uncommitted_changes())?;
        Some(Self { session: session.clone(), job: digest([branch, path]) })
    }
}

fn failed(error: zarr_manifest::Error) -> rechunk::Error {
    match error {
        zarr_manifest::Error::Store(cause) => cause.into(),
        error => rechunk::Error::Source(Box::new(Error::from(error))),
    }
}

impl Journal for JobJournal {
    fn load(&self) -> rechunk::Result<Option<Saved>> {
        let saved = match self.session.saved_job(self.job) {
            // An empty note is that of a damaged record, which only starting again can mend.
            Err(error) if error.is_damage() => {
                let restore = Box::new(move || Ok(Restored::Lost(error.to_string())));
                return Ok(Some(Saved { note: String::new(), restore }));
            }
            saved => saved.map_err(failed)?,
        };
        let session = self.session.clone();
        Ok(saved.map(|job| Saved {
            note: job.note.clone(),
            restore: Box::new(move || match session.resume_job(job) {
                Ok(()) => Ok(Restored::Whole),
                Err(zarr_manifest::Error::Conflict(_)) => Ok(Restored::Conflict),
                Err(zarr_manifest::Error::Expired(reason)) => Ok(Restored::Lost(reason)),
                Err(error) => Err(failed(error)),
            }),
        }))
    }

    fn save(&self, note: &str) -> rechunk::Result<()> {
        self.session.save_job(self.job, note).map_err(failed)
    }

    fn clear(&self) -> rechunk::Result<()> {
        self.session.forget_job(self.job).map_err(failed)
    }
}

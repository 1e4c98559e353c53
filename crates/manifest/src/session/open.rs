//! Opening sessions on a repository.

use super::{Mode, Session};
use crate::log::RefKind;
use crate::snapshot::Snapshot;
use crate::{Repository, Result, Version};

impl Repository {
    /// Starts changing a branch, from where it is now.
    ///
    /// # Errors
    /// [`Error::NotFound`](crate::Error::NotFound) if there is no such branch.
    pub fn writable_session(&self, branch: &str) -> Result<Session> {
        let head = self.log.head()?;
        let snapshot = Snapshot::load(&*self.store, head.lookup(RefKind::Branch, branch)?)?;
        Session::open(self, Mode::Writable, Some(branch), &snapshot, head.entry.number)
    }

    /// Starts reading one snapshot, which stays the same whatever is committed later.
    ///
    /// # Errors
    /// [`Error::NotFound`](crate::Error::NotFound) if there is no such version, and
    /// [`Error::Expired`](crate::Error::Expired) if it has expired.
    pub fn readonly_session(&self, version: impl Into<Version>) -> Result<Session> {
        let (head, version) = (self.log.head()?, version.into());
        let branch = match &version {
            Version::Name(name) if head.lookup(RefKind::Branch, name).is_ok() => Some(name.as_str()),
            _ => None,
        };
        Session::open(self, Mode::ReadOnly, branch, &self.readable(&head, &version)?, head.entry.number)
    }
}

//! What can go wrong in a repository.

use std::fmt;

use zarr_array::store::{StoreError, StoreErrorKind};

use crate::{Conflict, SnapshotId};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed repository operation. Unless it is [`InDoubt`](Self::InDoubt), no branch or tag has moved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed, or holds damaged bytes ([`StoreErrorKind::Corrupt`]).
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Reading or rewriting an array's values failed.
    #[error(transparent)]
    Array(#[from] zarr_array::Error),
    /// There is no such repository, branch, tag, snapshot or node.
    #[error("{0}")]
    NotFound(String),
    /// The repository, branch, tag or node to be made is already there.
    #[error("{0}")]
    AlreadyExists(String),
    /// The request makes no sense, or would lose data.
    #[error("{0}")]
    Invalid(String),
    /// The repository needs a newer zgrid.
    #[error("{0}")]
    Unsupported(String),
    /// The snapshot has expired, or a collection has overtaken the session.
    #[error("{0}")]
    Expired(String),
    /// The session can't be written to.
    #[error("this session is read-only; open a writable session on a branch")]
    ReadOnly,
    /// There is nothing to commit.
    #[error("the session has no changes to commit; write something, or allow an empty commit")]
    NoChanges,
    /// Someone else has committed since the session opened.
    #[error("branch {branch:?} has moved from {expected} to {found}; rebase, then commit again")]
    #[non_exhaustive]
    BranchMoved {
        /// The branch.
        branch: String,
        /// Where the caller took it to be.
        expected: SnapshotId,
        /// Where it is.
        found: SnapshotId,
    },
    /// Two writers touched the same thing. The session is as it was.
    #[error("{}; start a new session and make the change again", List(.0))]
    Conflict(Vec<Conflict>),
    /// The store failed at the moment of publishing, and couldn't be asked what came of it. Committing
    /// again is safe: it finds out first.
    #[error("the change may or may not have been published; once the store answers, check the log: {0}")]
    InDoubt(StoreError),
}

impl From<zarr_dataset::Error> for Error {
    fn from(error: zarr_dataset::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

struct List<'a>(&'a [Conflict]);

impl fmt::Display for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        let shown: Vec<_> = self.0.iter().take(SHOWN).map(Conflict::to_string).collect();
        write!(f, "conflict: {}", shown.join(", "))?;
        if self.0.len() > SHOWN { write!(f, " and {} more", self.0.len() - SHOWN) } else { Ok(()) }
    }
}

impl Error {
    /// Whether stored bytes fail a check.
    #[doc(hidden)]
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Store(cause) if cause.kind() == StoreErrorKind::Corrupt)
    }

    /// The same failure, as the [`Store`](zarr_array::store::Store) trait reports it.
    pub(crate) fn at(self, place: impl FnOnce() -> String) -> StoreError {
        let kind = match self {
            Self::Store(error) => return error,
            Self::ReadOnly => StoreErrorKind::ReadOnly,
            Self::Unsupported(_) => StoreErrorKind::Unsupported,
            _ => StoreErrorKind::Invalid,
        };
        StoreError::new(kind, place(), self.to_string()).with_cause(self)
    }
}

pub(crate) fn corrupt(place: String, problem: impl fmt::Display) -> Error {
    let message = format!("{problem}; restore it from a backup, or read another snapshot");
    StoreError::new(StoreErrorKind::Corrupt, place, message).into()
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;

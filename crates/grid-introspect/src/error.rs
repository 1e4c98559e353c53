//! One error type over those of the crates below.

/// Any failure of zgrid. Its message names the place, the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Metadata or a grid is not valid.
    #[error(transparent)]
    Metadata(#[from] zarr_meta::Error),
    /// A store failed, or a location names none.
    #[error(transparent)]
    Store(#[from] zarr_array::store::StoreError),
    /// A node can't be opened, read or written.
    #[error(transparent)]
    Array(#[from] zarr_array::Error),
    /// A rechunk can't be planned or run.
    #[error(transparent)]
    Rechunk(rechunk::Error),
    /// A repository refused or failed an operation.
    #[error(transparent)]
    Repository(#[from] zarr_manifest::Error),
    /// An update was asked for from a source that has no snapshots to compare.
    #[error(
        "the source is not a snapshot of a repository, so nothing says what has changed; import it into one, or leave out --update"
    )]
    NoHistory,
    /// An update found something at the target that it didn't put there.
    #[error(
        "{place} was not rechunked from this source, so it can't be updated; replace it with --overwrite"
    )]
    #[non_exhaustive]
    NotACopy {
        /// The node, without credentials.
        place: String,
    },
    /// A branch, tag or snapshot was named for a location that has no versions.
    #[error("{place} is not in a repository, so it has no version {reference:?}; leave the ref out")]
    #[non_exhaustive]
    NotVersioned {
        /// The location, without credentials.
        place: String,
        /// The name that was given.
        reference: String,
    },
}

impl From<rechunk::Error> for Error {
    fn from(error: rechunk::Error) -> Self {
        match error {
            rechunk::Error::NotACopy(place) => Self::NotACopy { place },
            // One of this crate's own, on its way back through the rechunker.
            rechunk::Error::Source(cause) => match cause.downcast() {
                Ok(own) => *own,
                Err(cause) => Self::Rechunk(rechunk::Error::Source(cause)),
            },
            error => Self::Rechunk(error),
        }
    }
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

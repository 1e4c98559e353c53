//! Why a rechunk can't be planned or run.

/// A failure, with the place, the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is malformed, or doesn't suit the source.
    #[error("{0}")]
    Invalid(String),
    /// The target's metadata would not be valid.
    #[error(transparent)]
    Metadata(#[from] zarr_meta::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

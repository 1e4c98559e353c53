//! Why a rechunk can't be planned or run.

use zarr_meta::text;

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
    /// No plan fits the memory limit.
    #[error(
        "{place}: {} of memory is too little for these chunks; set --max-mem to {} or more",
        text::bytes(*limit),
        text::bytes_up(*needed).replace(' ', "")
    )]
    #[non_exhaustive]
    TooLittleMemory {
        /// The array.
        place: String,
        /// The limit that was set, in bytes.
        limit: u64,
        /// The least limit that would do.
        needed: u64,
    },
    /// Variable-length values passed the memory limit, or the system had no more memory to give.
    #[error("{0}")]
    OutOfMemory(String),
    /// Something is already at the target, and may not be replaced or resumed.
    #[error("{place}: {message}")]
    #[non_exhaustive]
    TargetExists {
        /// The target.
        place: String,
        /// What is there, and what to do.
        message: String,
    },
    /// A stage was started, or a job finished, before an earlier stage was complete.
    #[error("{0}")]
    Incomplete(String),
    /// The source was changed, moved or removed while the job read it.
    #[error("{place}: {message}")]
    #[non_exhaustive]
    SourceChanged {
        /// The node.
        place: String,
        /// What has happened, and what to do.
        message: String,
    },
    /// Another run has taken the target over, or something has removed or changed what this one wrote.
    #[error("{place}: {message}")]
    #[non_exhaustive]
    TargetLost {
        /// The target.
        place: String,
        /// What has happened, and what to do.
        message: String,
    },
    /// An update found something at the target that it didn't put there.
    #[error("{0} was not rechunked from this source, so it can't be updated; replace it with --overwrite")]
    NotACopy(String),
    /// A source that this crate knows only through a trait has failed.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// The progress hook asked to stop.
    #[error("stopped before the end")]
    Cancelled,
    /// A store failed, or stored data can't be read or written.
    #[cfg(feature = "engine")]
    #[error(transparent)]
    Array(#[from] zarr_array::Error),
}

#[cfg(feature = "engine")]
impl Error {
    #[doc(hidden)]
    pub fn source_changed(place: String, how: &str) -> Self {
        let message = format!("{how} since the job began; restore the source, or let its writer finish");
        Self::SourceChanged { place, message }
    }

    pub(crate) fn memory_refused(bytes: u64, cause: impl std::fmt::Display) -> Self {
        Self::OutOfMemory(format!(
            "the system refused {} of memory ({cause}); lower --max-mem",
            text::bytes(bytes)
        ))
    }
}

#[cfg(feature = "engine")]
impl From<zarr_array::store::StoreError> for Error {
    fn from(error: zarr_array::store::StoreError) -> Self {
        Self::Array(error.into())
    }
}

#[cfg(feature = "engine")]
impl From<zarr_dataset::Error> for Error {
    fn from(error: zarr_dataset::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

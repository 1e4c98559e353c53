//! Failures of groups and arrays.

use crate::store::StoreError;

/// A failure, with the place, the cause and, where there is one, the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Metadata is malformed, unknown or too large.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Metadata {
        /// The path or URL of the node or its document.
        place: String,
        /// What is wrong.
        cause: zarr_meta::Error,
    },
    /// The codecs can't be set up, or a chunk can't be decoded or encoded.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Codec {
        /// The path or URL of the array or the chunk.
        place: String,
        /// What is wrong.
        cause: zarr_codecs::Error,
    },
    /// A stored chunk or shard is damaged.
    #[error("{place}: {message}; restore it from a copy, or delete it to read the fill value there")]
    #[non_exhaustive]
    Corrupt {
        /// The path or URL of the object.
        place: String,
        /// What is wrong with it.
        message: String,
    },
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Bad metadata at a place.
    #[doc(hidden)]
    pub fn metadata(place: String, cause: zarr_meta::Error) -> Self {
        Self::Metadata { place, cause }
    }
}

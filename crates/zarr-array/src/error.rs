//! Failures of groups and arrays.

use zarr_meta::text;

use crate::SelectionError;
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
    /// There is no node at a path.
    #[error("{place}: no array or group here; {}", hint.as_deref().unwrap_or("check the path"))]
    #[non_exhaustive]
    NotFound {
        /// The path or URL.
        place: String,
        /// A similar name, or what is there instead.
        hint: Option<String>,
    },
    /// A rechunk job has started to write a node, and not finished.
    #[error(
        "{place}: an unfinished rechunk job is here; let it finish, or run it again with --resume or --overwrite"
    )]
    #[non_exhaustive]
    Unfinished {
        /// The path or URL of the job's target.
        place: String,
    },
    /// A new node would replace something.
    #[error("{place}: already holds {what}; choose another path, or ask to overwrite it")]
    #[non_exhaustive]
    AlreadyExists {
        /// The path or URL.
        place: String,
        /// What is there.
        what: &'static str,
    },
    /// A group stands where an array is needed.
    #[error("{place}: a group, not an array; name an array in it{}", examples(members))]
    #[non_exhaustive]
    NotAnArray {
        /// The path or URL of the group.
        place: String,
        /// The names of some of its members.
        members: Vec<String>,
    },
    /// An array stands where a group is needed.
    #[error("{place}: an array, not a group, so it has no members")]
    #[non_exhaustive]
    NotAGroup {
        /// The path or URL of the array.
        place: String,
    },
    /// A selection doesn't fit the array.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Selection {
        /// The path or URL of the array.
        place: String,
        /// What is wrong.
        cause: SelectionError,
    },
    /// Values or a buffer are not of the array's type, or of the selection's size.
    #[error("{place}: {message}")]
    #[non_exhaustive]
    Mismatch {
        /// The path or URL of the array.
        place: String,
        /// What is wrong.
        message: String,
    },
    /// A selection, or one chunk, is larger than the memory to be had.
    #[error("{place}: {} don't fit in memory; select less at a time, or use smaller chunks", text::bytes(*bytes))]
    #[non_exhaustive]
    OutOfMemory {
        /// The path or URL of the array.
        place: String,
        /// The size asked for.
        bytes: u128,
    },
    /// The caller's progress hook stopped the operation.
    #[error("cancelled")]
    Cancelled,
}

fn examples(names: &[String]) -> String {
    let names: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
    if names.is_empty() { String::new() } else { format!(", such as {}", names.join(", ")) }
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

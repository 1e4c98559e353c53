//! What can be wrong with metadata.

/// Metadata that is malformed, unknown or too large. Callers add the place where it was found.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It breaks the specification, or contradicts itself.
    #[error("{0}")]
    Invalid(String),
    /// It may be valid, but uses something that zgrid doesn't implement.
    #[error("{0}")]
    Unsupported(String),
    /// It passes one of the [`limits`](crate::limits).
    #[error("{0}")]
    Limit(String),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
macro_rules! unsupported {
    ($($message:tt)*) => { $crate::Error::Unsupported(format!($($message)*)) };
}
pub(crate) use {invalid, unsupported};

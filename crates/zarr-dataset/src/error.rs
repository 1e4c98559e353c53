//! The ways in which a meaning can't be read or kept.

/// A failure of this crate. It names the value or attribute; the caller knows the place.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A date, a calendar or an attribute can't be read.
    #[error("{0}")]
    Invalid(String),
    /// A value would change if it were stored as asked.
    #[error("{0}")]
    Inexact(String),
    /// New data doesn't fit the dataset that it is to join.
    #[error("{0}")]
    Misfit(String),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;

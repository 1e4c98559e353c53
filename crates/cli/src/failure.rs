//! How a command ends when it doesn't succeed.

use std::fmt::Display;
use std::io;

/// What a command returns. `?` takes any error.
pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The work failed.
    Error(String),
    /// The arguments make no sense, whatever is stored.
    Usage(String),
    /// The command ran, and has printed why its answer is no.
    Negative,
    /// Whoever read the output has had enough, as `head` does.
    ClosedPipe,
}

impl Failure {
    pub(crate) fn error(message: impl Display) -> Self {
        Self::Error(message.to_string())
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        // A store's broken connection arrives inside that store's own error type, so it stays an error.
        match (&error as &dyn std::error::Error).downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(io::ErrorKind::BrokenPipe) => Self::ClosedPipe,
            _ => Self::error(error),
        }
    }
}

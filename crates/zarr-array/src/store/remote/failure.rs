//! Why a request failed, and how long to keep trying.

use std::error::Error;
use std::time::{Duration, Instant};

use crate::store::{StoreError, StoreErrorKind};

/// A failed request. It names no URL, since one may hold a signature.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub(in crate::store) struct Failure {
    pub(in crate::store) kind: StoreErrorKind,
    pub(in crate::store) cause: Cause,
    pub(in crate::store) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::store) enum Cause {
    /// The same request may well succeed.
    Passing,
    /// The store knows the caller and refuses to show an object, as some do for a key that doesn't exist.
    Forbidden,
    /// Trying again won't help, or didn't.
    Lasting,
    /// object_store's own verdict, which doesn't say.
    Unknown,
}

impl Failure {
    pub(in crate::store) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { kind: StoreErrorKind::Io, cause, message: message.into() }
    }

    pub(in crate::store) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Cause::Lasting, message).with_kind(StoreErrorKind::Invalid)
    }

    pub(in crate::store) fn with_kind(self, kind: StoreErrorKind) -> Self {
        Self { kind, ..self }
    }
}

/// `error` and everything that led to it.
pub(in crate::store) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{
            InvalidPath, NotImplemented, NotSupported, PermissionDenied, Unauthenticated,
        };
        if let Some(own) = chain(&error).find_map(|error| error.downcast_ref::<Self>()) {
            return own.clone();
        }
        Self::new(Cause::Unknown, error.to_string()).with_kind(match error {
            NotSupported { .. } | NotImplemented { .. } => StoreErrorKind::Unsupported,
            InvalidPath { .. } => StoreErrorKind::Invalid,
            PermissionDenied { .. } | Unauthenticated { .. } => StoreErrorKind::Denied,
            _ => StoreErrorKind::Io,
        })
    }
}

/// For a failure that passes through object_store, and comes out as it went in.
impl From<Failure> for object_store::Error {
    fn from(failure: Failure) -> Self {
        Self::Generic { store: "zgrid", source: Box::new(failure) }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(Cause::Lasting, error.message()).with_kind(error.kind())
    }
}

/// When to give a request up.
#[derive(Debug, Clone, Copy)]
pub(in crate::store) struct Patience {
    pub(in crate::store) retries: u32,
    /// No retry starts later than this after the first failure. A first try may itself take longer, as a
    /// large transfer does.
    pub(in crate::store) total: Duration,
    /// The longest silence from the server.
    pub(in crate::store) stall: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { retries: 10, total: Duration::from_secs(180), stall: Duration::from_secs(30) }
    }
}

/// The tries of one request.
pub(in crate::store) struct Tries {
    patience: Patience,
    first_failure: Option<Instant>,
    failed: u32,
}

impl Tries {
    /// Ten waits from this, doubling up to the longest, outlast an outage of about 25 s.
    pub(in crate::store) const FIRST_WAIT: Duration = Duration::from_millis(50);
    pub(in crate::store) const LONGEST_WAIT: Duration = Duration::from_secs(10);

    pub(in crate::store) fn new(patience: Patience) -> Self {
        Self { patience, first_failure: None, failed: 0 }
    }

    /// Waits until the next try is due, or hands the failure back as final.
    pub(in crate::store) async fn after(&mut self, failure: Failure) -> Result<(), Failure> {
        if failure.cause != Cause::Passing {
            return Err(failure);
        }
        self.failed += 1;
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if self.failed > self.patience.retries || failing_for > self.patience.total {
            let tries =
                if self.failed > 1 { format!(" (tried {} times)", self.failed) } else { String::new() };
            return Err(Failure::new(Cause::Lasting, failure.message + &tries));
        }
        let wait =
            Self::FIRST_WAIT.saturating_mul(2u32.saturating_pow(self.failed - 1)).min(Self::LONGEST_WAIT);
        // Requests that failed together should not return together.
        tokio::time::sleep(wait.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }
}

/// The outcome of `step`, or a passing failure if it takes longer than `limit`.
pub(in crate::store) async fn within<T>(
    limit: Duration,
    step: impl Future<Output = T>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, step).await.map_err(|_| {
        Failure::new(Cause::Passing, format!("timed out: the server was silent for {limit:.1?}"))
    })
}

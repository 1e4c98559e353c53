//! Sending a few requests at once, where each would wait for a round trip.

use std::thread::{self, Builder, Scope};

use super::Store;

/// Whether calls that don't depend on each other run side by side. Either way, the outcome is that of running them
/// in turn. Each takes a thread, so many calls belong in a `Pipeline`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sending {
    /// One after another, and none whose outcome isn't needed.
    InTurn,
    /// All at once.
    AtOnce,
}

impl Sending {
    /// At once in a store that sends requests.
    pub fn of(store: &dyn Store) -> Self {
        if store.profile().requests > 0 { Self::AtOnce } else { Self::InTurn }
    }

    /// Runs two calls, the first on this thread.
    ///
    /// # Errors
    /// The first one's, or else the second one's.
    pub fn both<A, B: Send, E: Send>(
        self,
        first: impl FnOnce() -> Result<A, E>,
        second: impl Fn() -> Result<B, E> + Sync,
    ) -> Result<(A, B), E> {
        match self {
            Self::InTurn => Ok((first()?, second()?)),
            Self::AtOnce => thread::scope(|scope| {
                let second = begin(scope, &second);
                let (first, second) = (first(), second());
                Ok((first?, second?))
            }),
        }
    }

    /// The outcome of `call` for each item, in their order.
    pub fn map<'a, T: Copy + Send, R: Send + 'a>(
        self,
        items: impl IntoIterator<Item = T> + 'a,
        call: impl Fn(T) -> R + Sync + 'a,
    ) -> Box<dyn Iterator<Item = R> + 'a> {
        match self {
            Self::InTurn => Box::new(items.into_iter().map(call)),
            Self::AtOnce => thread::scope(|scope| {
                let call = &call;
                let begun: Vec<_> = items.into_iter().map(|item| begin(scope, move || call(item))).collect();
                let outcomes: Vec<_> = begun.into_iter().map(|wait| wait()).collect();
                Box::new(outcomes.into_iter())
            }),
        }
    }
}

/// Starts `call` on a thread, and gives the way to wait for it. If the system has no thread, waiting makes the call.
fn begin<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    call: impl Fn() -> R + Copy + Send + 'scope,
) -> impl FnOnce() -> R {
    let thread = Builder::new().spawn_scoped(scope, call);
    move || match thread {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => call(),
    }
}

//! Advisory locks between processes. Buckets and some mounts have none, so no safety may rest on one alone.

/// How to take a lock.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    /// Alone, if nobody has it.
    Exclusive,
    /// With others that share it, if nobody has it alone.
    Shared,
    /// Alone, once everybody else has let go.
    Wait,
}

/// The answer to a request for a lock.
#[doc(hidden)]
#[derive(Debug)]
#[must_use]
pub enum Lock {
    /// It is held until this is dropped.
    Held(Box<dyn std::any::Any + Send + Sync>),
    /// Another has it.
    Busy {
        /// The process that took it last, and its machine.
        holder: String,
    },
    /// The store has no locks.
    Unsupported,
}

//! The one parallel loop, and the buffers of its workers. It knows nothing of stores or arrays.

mod encoded;
mod pipeline;
mod scaler;
mod semaphore;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use encoded::EncodedChunks;
pub use pipeline::{ComputePermit, Pipeline, Worker, Workspace};
pub use semaphore::Semaphore;

/// Locks a mutex. A panic on another thread is passed on by whoever joins it, not through the lock.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

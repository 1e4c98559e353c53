//! Waiting for futures from any thread, in a process that may have been forked.

use std::sync::OnceLock;
use std::{io, thread};

use tokio::runtime::{Builder, Handle, Runtime};

/// These threads only move bytes through sockets and TLS, at about 1 GB/s each. Callers sign and copy.
const MAX_WORKERS: usize = 8;

/// A value that each process makes for itself, because a forked child has its parent's sockets and locks
/// but not the threads that serve them.
pub(in crate::store) struct PerProcess<T>(OnceLock<Box<Entry<T>>>);

struct Entry<T> {
    process: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub(in crate::store) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(in crate::store) fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let process = std::process::id();
        match self.0.get() {
            Some(entry) if entry.process == process => Ok(&entry.value),
            Some(entry) => entry.child.get_or_try_init(make),
            None => {
                // Made outside the lock, so that a fork meanwhile doesn't leave the child waiting on it.
                let value = make()?;
                Ok(&self.0.get_or_init(|| Box::new(Entry { process, value, child: Self::new() })).value)
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.0.get().is_some_and(|entry| entry.process != std::process::id()) {
            std::mem::forget(self.0.take());
        }
    }
}

/// A plain runtime panics when dropped inside another, as the loser of a race to start one may be.
struct Background(Option<Runtime>, Handle);

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs `future` to its end on the calling thread, with sockets and timers served by a shared runtime.
pub(in crate::store) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> io::Result<T> {
    static RUNTIME: PerProcess<Background> = PerProcess::new();
    let Background(_, handle) = RUNTIME.get_or_try_init(|| {
        let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        let runtime = Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("zgrid-net")
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        io::Result::Ok(Background(Some(runtime), handle))
    })?;
    if Handle::try_current().is_err() {
        return Ok(handle.block_on(future));
    }
    // Tokio forbids waiting on a thread that is running somebody's tasks.
    thread::scope(|scope| {
        let waiter = thread::Builder::new().spawn_scoped(scope, || handle.block_on(future))?;
        Ok(waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

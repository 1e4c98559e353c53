//! The threads of a run: one works, one saves checkpoints, and the caller's reports progress.

use std::ops::ControlFlow;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread::{Builder, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::checkpoints::Checkpoints;
use super::report::Progress;
use crate::meter::Meter;
use crate::{Error, Result};

const REPORT_EVERY: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A kill loses at most this much time, or a sixteenth of the job, beyond the tasks in hand.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(30);
pub(super) const CHECKPOINTS: u64 = 16;
/// At the end of a job, so little time is not saved: the job would wait for the save.
const LAST_STRETCH: Duration = Duration::from_millis(300);

pub(crate) type ProgressHook<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

pub(super) fn thread_refused(error: std::io::Error) -> Error {
    Error::OutOfMemory(format!("the system refused a thread ({error}); raise its limits"))
}

pub(super) fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(super) fn progress_of(meter: &Meter, total: u64) -> Progress {
    Progress { done: meter.done.get().min(total), skipped: meter.skipped.get().min(total), total }
}

/// Runs `work` on another thread, so that `progress` is called on this one. `checkpoints` are saved meanwhile.
pub(super) fn supervise(
    (meter, total): (&Meter, u64),
    checkpoints: Option<&Checkpoints<'_>>,
    progress: &mut ProgressHook<'_>,
    work: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    // Nothing is sent: a channel tells that the work has ended by closing, after a panic too.
    let ((for_reports, reports_end), (for_saves, saves_end)) = (channel::<()>(), channel::<()>());
    let save_often = move |checkpoints: &Checkpoints<'_>| {
        let mut saved_at = Instant::now();
        while saves_end.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            let (share, since) = (total / CHECKPOINTS, saved_at.elapsed());
            let ends_soon = total.saturating_sub(meter.done.get()) <= 2 * share && since < LAST_STRETCH;
            if checkpoints.unsaved_weight() > share as f64 && !ends_soon || since > CHECKPOINT_EVERY {
                checkpoints.save().inspect_err(|_| meter.stop())?;
                saved_at = Instant::now();
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let channels = (for_reports, for_saves);
        let saver = checkpoints
            .map(|checkpoints| Builder::new().spawn_scoped(scope, move || save_often(checkpoints)));
        let saver = saver.transpose().map_err(thread_refused)?;
        let worker = Builder::new().spawn_scoped(scope, || {
            let outcome = work();
            drop(channels);
            outcome
        });
        let worker = worker.map_err(thread_refused)?;
        while reports_end.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
            if progress(progress_of(meter, total)).is_break() {
                meter.stop();
            }
        }
        // A failed checkpoint stops the work, and is then the cause to tell.
        let (worked, saved) = (join(worker), saver.map_or(Ok(()), join));
        match worked {
            Err(Error::Cancelled) | Ok(()) => saved.and(worked),
            failed => failed,
        }
    })
}

//! A bar on the terminal during a long job, and a prompt stop on Ctrl-C or SIGTERM.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::time::{Duration, Instant};

use grid_introspect::meta::text;
use grid_introspect::rechunk::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::failure::{Failure, Outcome};

/// How long a job may take to stop by itself. A silent store could hold it for minutes, and a kill is as safe.
const GRACE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// It draws only on a terminal, and is cleared when dropped.
pub(crate) struct Watch {
    bar: ProgressBar,
    started: Instant,
    stop: Arc<AtomicBool>,
    _running: mpsc::Sender<()>,
}

impl Watch {
    /// `cure` is what to say if the process has to be ended.
    pub(crate) fn start(cure: &'static str) -> Outcome<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // A second signal ends the process at once, which is as safe, and only loses more work.
            flag::register_conditional_default(signal, stop.clone())?;
            flag::register(signal, stop.clone())?;
        }
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {msg:44}")?;
        let (bar, (_running, ended)) = (ProgressBar::no_length().with_style(style), mpsc::channel());
        let watch = Self { bar: bar.clone(), started: Instant::now(), stop: stop.clone(), _running };
        std::thread::Builder::new().spawn(move || {
            while !stop.load(Ordering::Relaxed) && ended.recv_timeout(LOOK_EVERY) == Err(Timeout) {}
            if ended.recv_timeout(GRACE) == Err(Timeout) {
                bar.finish_and_clear();
                let failure = Failure::error(format_args!("stopped without waiting for the store\n{cure}"));
                low_level::exit(crate::output::report(failure).into());
            }
        })?;
        Ok(watch)
    }

    pub(crate) fn update(&self, progress: Progress) -> ControlFlow<()> {
        let rate =
            progress.done.saturating_sub(progress.skipped) as f64 / self.started.elapsed().as_secs_f64();
        let left = Duration::try_from_secs_f64((progress.total - progress.done) as f64 / rate);
        self.bar.set_length(progress.total);
        self.bar.set_position(progress.done);
        self.bar.set_message(match left {
            _ if progress.done == progress.total => "syncing".into(),
            Ok(left) => format!(
                "{}, {}/s, {} left",
                text::bytes(progress.done),
                text::bytes(rate as u64),
                HumanDuration(left)
            ),
            Err(_) => "starting".into(),
        });
        if self.stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

//! A rechunk between two locations of any kind.

use std::ops::ControlFlow;

use rechunk::{Job, Options, Plan, Progress, Report};

use crate::{Location, Result};

/// A planned rechunk from one [`Location`] to another. Making one writes nothing.
#[derive(Debug)]
pub struct Rechunk {
    job: Job,
}

impl Rechunk {
    /// Plans a copy of `source` at `target`.
    ///
    /// # Errors
    /// If a location can't be opened, the options don't suit the source, or no plan fits the memory limit.
    pub fn new(source: &Location, target: &Location, options: Options) -> Result<Self> {
        let (source, target) = (source.open()?, target.resolve()?);
        Ok(Self { job: Job::new(&source, target.store, &target.path, options)? })
    }

    /// The plan for a new target in the working folder.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn plan(source: &Location, options: Options) -> Result<Plan> {
        let target = std::sync::Arc::new(crate::store::LocalStore::new("."));
        Ok(Job::new(&source.open()?, target, "", options)?.plan().clone())
    }

    /// The job, for its plan or to run it in parts.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Runs it.
    ///
    /// # Errors
    /// As [`Job::run`].
    pub fn run(&self) -> Result<Report> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// Runs it, and calls `progress` on this thread several times a second.
    ///
    /// # Errors
    /// As [`Job::run_with`].
    pub fn run_with(&self, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        Ok(self.job.run_with(progress)?)
    }
}

//! The shares in which a job runs on many machines.

use std::ops::Range;

use crate::{Error, Result};

/// One share of one stage of a job. The parts of a stage write disjoint objects, may run anywhere and at
/// once, and may be repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub(super) stage: u64,
    index: u64,
    pub(super) count: u64,
}

impl Part {
    /// Part `index` of `count`, in a stage. Both `stage` and `index` start at 0.
    ///
    /// # Errors
    /// If `index` is not below `count`.
    pub fn new(stage: u64, index: u64, count: u64) -> Result<Self> {
        if index >= count {
            return Err(Error::Invalid(format!(
                "there is no part {index} of {count}; parts are numbered from 0"
            )));
        }
        Ok(Self { stage, index, count })
    }

    /// Its tasks in the `nth` array. Parts take turns to be first, so that many small arrays don't all fall to one.
    pub(super) fn share(self, nth: usize, tasks: u128) -> Range<u128> {
        let count = u128::from(self.count);
        let turn = (u128::from(self.index) + nth as u128) % count;
        let start = |turn: u128| tasks / count * turn + turn.min(tasks % count);
        start(turn)..start(turn + 1)
    }
}

/// What the parts of a started job share.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticket {
    /// What to pass to [`Job::run_part`](crate::Job::run_part) and [`Job::finish`](crate::Job::finish). It holds
    /// no credentials.
    pub text: String,
    /// The stages to run; 0 if an earlier run has completed the job.
    pub stages: u64,
}

//! Running a job that is an [append](crate::append).

use std::sync::Arc;
use std::time::Instant;

use zarr_meta::{ChunkGrid, GridAxis, Region};

use super::{Job, ProgressHook, Report};
use crate::append::{Append, AppendClaim, check_unfinished};
use crate::plan::ChunkSet;
use crate::spec::{ArraySpec, IfExists};
use crate::target::{Purpose, give_up};
use crate::{Error, Result};

/// The part of a tail that the source gives.
fn given_part(array: &ArraySpec) -> Result<Option<Arc<ChunkSet>>> {
    let mut given = Region::whole(array.target.shape());
    let Some(tail) = array.tail.as_ref().filter(|_| !given.is_void()) else { return Ok(None) };
    let axes = given.iter().map(|side| GridAxis::uniform(side.end, side.end));
    let mut axes = axes.collect::<Result<Vec<_>, _>>()?;
    let padding = tail.given.start - tail.start();
    if padding > 0 {
        axes[tail.axis] = GridAxis::from_edges(&[padding, tail.given.end - tail.given.start])?;
        given[tail.axis].start = padding;
    }
    Ok(Some(Arc::new(ChunkSet::touched(&ChunkGrid::from_axes(axes)?, [given]))))
}

impl Job {
    pub(super) fn run_append(&self, append: &Append, progress: &mut ProgressHook<'_>) -> Result<Report> {
        let Some((growth, note)) = &append.existing else {
            let mut report = self.run_whole(IfExists::Resume, progress).map_err(advised)?;
            report.plan.appended = Some(append.summary.clone());
            return Ok(report);
        };
        let started = Instant::now();
        self.check_apart()?;
        let given = self.spec.arrays.iter().map(given_part).collect::<Result<Vec<_>>>()?;
        // Without a lock a claim shuts out the run that holds it, so a run that is bound to fail must not claim.
        growth.check_target()?;
        let unfinished = self.target.unfinished()?;
        unfinished.iter().try_for_each(|record| check_unfinished(record, self.store.describe(&self.path)))?;

        let mut record = self.new_record(Purpose::Append)?;
        record.append = Some(*note);
        let follows_stopped_run = unfinished.is_some_and(|record| record.append == Some(*note));
        let inner = self.target.claim_in_place(record)?;
        let claim = Box::new(AppendClaim { inner, growth: growth.clone(), follows_stopped_run });
        let ready = if self.target.is_plain() {
            growth.check_target()
        } else {
            // A session takes only chunks within the shape, and shows nothing before its commit.
            growth.write_shapes(&*self.store)
        };
        match ready {
            Ok(()) => self.run_changes(claim, &given, started, progress),
            Err(error) => Err(give_up(claim, error)),
        }
    }

    /// Parts would have to agree on one state of a target that is in use, and on who may replace its border.
    pub(crate) fn refuse_append_in_parts(&self) -> Result<()> {
        if self.append.is_none() {
            return Ok(());
        }
        Err(Error::Invalid(
            "an append can't run in parts or on a cluster; run it in one process, or rechunk the new steps in \
             parts first and append the result"
                .into(),
        ))
    }
}

/// The usual cure for a target that has appeared meanwhile would lose another run's steps.
fn advised(error: Error) -> Error {
    match error {
        Error::TargetExists { place, message } if message.starts_with("the target is complete") => {
            Error::TargetExists {
                place,
                message: "another run has made it meanwhile; run the append again".into(),
            }
        }
        error => error,
    }
}

//! Bringing an earlier copy up to date from the difference between two snapshots of its source.
//!
//! Each array of the copy has a note of the snapshot that it is of. While an array is changed in place its note
//! names none, so that the update after a stopped one rewrites it.

mod follow;
mod survey;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use zarr_array::documents;
use zarr_array::store::join_key;

use self::follow::Patch;
use self::survey::{Copy, Step};
use crate::job::places::Place;
use crate::job::{Changed, Job, Progress, ProgressHook, Report, files, replace};
use crate::plan::ChunkSet;
use crate::spec::IfExists;
use crate::target::{InPlace, Purpose, give_up};
use crate::{Error, Result};

impl Job {
    /// Whether the source is a snapshot of a repository, as [`update`](Self::update) needs.
    #[doc(hidden)]
    pub fn has_history(&self) -> bool {
        self.history.is_some()
    }

    /// Rewrites what has changed in the source since the target was copied from it. Where there is no copy yet, it
    /// is a whole run.
    #[doc(hidden)]
    pub fn update(&self, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        let started = Instant::now();
        let history =
            self.history.as_deref().ok_or_else(|| Error::NotACopy(self.store.describe(&self.path)))?;
        let (copy, record) = (Copy { job: self, history }, self.new_record(Purpose::Update)?);
        // The record is read last, or a first run that starts in between would pass for a copy.
        let exists = copy.exists();
        if let Some(unfinished) = self.target.unfinished()?.filter(|found| found.purpose != Purpose::Update) {
            // The first run was stopped. If its snapshot is no longer the one to copy, it starts again.
            let is_outdated = unfinished.identity.is_older_version_of(&record.identity);
            return self.run_whole(
                if is_outdated { IfExists::Overwrite } else { self.options.if_exists },
                &mut progress,
            );
        }
        if !exists? {
            return self.run_whole(self.options.if_exists, &mut progress);
        }
        self.check_update()?;
        let claim = self.target.claim_in_place(record)?;
        self.update_claimed(&copy, claim, started, &mut progress)
    }

    fn check_update(&self) -> Result<()> {
        self.check_apart()?;
        // A link may lead an array of the copy into the source.
        if let Some((store, path)) = self.origin.places().first().filter(|_| self.target.is_plain()) {
            let source = Place::new("source", store, path);
            for array in &self.spec.arrays {
                source.check_apart(&Place::new("target", &self.store, &join_key(&self.path, &array.path)))?;
            }
        }
        // The two versions' documents would lie side by side, and readers of the old one see stale metadata.
        match documents::format_at(&*self.store, &self.path)? {
            Some(found) if found != self.options.format => Err(Error::Invalid(format!(
                "{} is Zarr v{1}; update it with --zarr-format {1}, or replace it with --overwrite",
                self.store.describe(&self.path),
                found.number()
            ))),
            _ => Ok(()),
        }
    }

    fn update_claimed(
        &self,
        copy: &Copy<'_>,
        mut claim: Box<dyn InPlace>,
        started: Instant,
        progress: &mut ProgressHook<'_>,
    ) -> Result<Report> {
        let (changed, warnings) = match self.prepare(copy, &mut *claim) {
            Ok(prepared) => prepared,
            Err(error) => return Err(give_up(claim, error)),
        };
        let mut report = self.run_changes(claim, &changed, started, progress)?;
        report.plan = report.plan.with_warnings(&warnings);
        Ok(report)
    }

    /// Moves and resizes the arrays that can be kept, and starts the others from nothing. All that can be refused
    /// is, before the first change. Gives what is left to write, and why, where that is all of an array.
    fn prepare(&self, copy: &Copy<'_>, claim: &mut dyn InPlace) -> Result<(Changed, Vec<String>)> {
        let survey = copy.survey()?;
        let steps = || self.spec.arrays.iter().zip(&survey.steps);
        let rewritten =
            || steps().filter(|(_, step)| !matches!(step, Step::Patch(_))).map(|(array, _)| array);
        let can_stage = replace::can_stage(&*self.store, rewritten(), self.plan.scratch_bytes())?;
        if !can_stage && self.target.is_plain() {
            replace::sample(rewritten())?;
        }
        let is_touched = |step: &Step| match step {
            Step::Patch(patch) => !patch.is_empty(),
            Step::Add | Step::Rewrite(_) => !can_stage,
        };
        let touched = steps().filter(|(_, step)| is_touched(step) && self.target.is_plain());
        let notes =
            touched.map(|(array, _)| (claim.key(&array.path), files::note_for(copy.history, array, None)));
        files::write_notes(&**claim.store(), notes, files::EqualNote::WriteAgain)?;
        claim.store().sync()?;

        claim.remove(&survey.lost_arrays)?;
        claim.remove(&copy.bare_groups(&survey.lost_groups)?)?;
        claim.rewrite(
            &Vec::from_iter(rewritten().map(|array| (array.path.as_str(), &array.target))),
            can_stage,
        )?;

        let (mut changed, mut warnings, mut told) = (Changed::new(), Vec::new(), BTreeSet::new());
        for (array, step) in steps() {
            let path = join_key(&self.path, &array.path);
            changed.push(match step {
                Step::Patch(patch) => Some(patched(patch, claim, &path, array)?),
                Step::Add | Step::Rewrite(_) => None,
            });
            // A coordinate is rewritten on many an update, and costs nothing worth a word.
            if let Step::Rewrite(reason) = step
                && array.target.shape().len() > 1
                && told.insert(reason)
            {
                warnings.push(format!("{} is rewritten whole: {reason}", self.store.describe(&path)));
            }
        }
        if let [first, others @ ..] = &survey.stale_arrays[..] {
            let place = self.store.describe(&join_key(&self.path, first));
            let others =
                if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            warnings.push(format!(
                "this job no longer updates {place}{others}; give the options of the earlier run, or delete what is not needed"
            ));
        }
        Ok((changed, warnings))
    }
}

/// Gives an array its new shape and place, and tells which of its objects are left to write.
fn patched(
    patch: &Patch,
    claim: &dyn InPlace,
    path: &str,
    array: &crate::spec::ArraySpec,
) -> Result<Arc<ChunkSet>> {
    patch.reshape(claim.store(), path, array.target.shape())?;
    Ok(Arc::new(ChunkSet::touched(array.target.layout().write_grid(), patch.regions.iter().cloned())))
}

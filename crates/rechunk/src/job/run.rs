//! Running a job's stages, with progress reports and checkpoints beside them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use zarr_array::driver::Semaphore;
use zarr_array::store::{PutMode, join_key};
use zarr_meta::Region;

use super::arrays::side_by_side;
use super::ledger::Ledger;
use super::places::{JOB_FOLDER, ScratchPlace};
use super::record::Record;
use super::{ArrayJob, Job, Part, Progress, Report, costs};
use crate::engine::{Meter, Presence, Scratch, Stage, Transfer};
use crate::plan::ArrayPlan;
use crate::planner::{Load, Schedule};
use crate::{Error, Plan, Result};

const REPORT_EVERY: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A kill loses at most this much time, or a sixteenth of the job, beyond the rows in hand.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(30);
const CHECKPOINTS: u64 = 16;

pub(super) struct Run<'a> {
    job: &'a Job,
    record: &'a Record,
    plan: Plan,
    part: Option<Part>,
    resumed: bool,
    ledger: Ledger,
    meter: Meter,
    /// The part of [`Meter::done`] that a checkpoint could mark. One slow write holds it back.
    stored: AtomicU64,
    /// In an update, the boxes that changed in each array; `None` for one that is written anew.
    changes: Option<&'a [Option<Vec<Region>>]>,
}

impl<'a> Run<'a> {
    pub(super) fn new(job: &'a Job, record: &'a Record, resumed: bool, part: Option<Part>) -> Result<Self> {
        let markers = join_key(&job.path, &format!("{JOB_FOLDER}/done"));
        let ledger = if resumed && !job.is_versioned() {
            Ledger::load(&*job.target, markers)?
        } else {
            Ledger::empty(markers)
        };
        let plan = if resumed { job.adopted(record)? } else { job.plan.clone() };
        if let Some(Part { stage, count, .. }) = part {
            if stage >= plan.stages() {
                return Err(Error::Invalid(format!(
                    "there is no stage {stage}: the job has {}, numbered from 0",
                    plan.stages()
                )));
            }
            if count > 1
                && plan.scratch_bytes() > 0
                && !job.scratch.is_shared
                && job.target.profile().requests > 0
            {
                let cure = "name one with --scratch, or forbid it with --max-scratch 0";
                return Err(Error::Invalid(format!(
                    "two passes in parts need a scratch that every part reaches; {cure}"
                )));
            }
        }
        let (meter, stored) = Default::default();
        Ok(Self { job, record, plan, part, resumed, ledger, meter, stored, changes: None })
    }

    pub(super) fn updating(self, changes: &'a [Option<Vec<Region>>]) -> Self {
        Self { changes: Some(changes), ..self }
    }

    pub(super) fn report(&self, started: Instant) -> Report {
        Report {
            plan: self.plan.clone(),
            source_reads: self.meter.source_reads.get(),
            target_writes: self.meter.target_writes.get(),
            bytes_read: self.meter.bytes_read.get(),
            bytes_written: self.meter.bytes_written.get(),
            resumed: self.resumed,
            elapsed: started.elapsed(),
        }
    }

    /// Each array that has elements, with its place in the job.
    fn arrays(&self) -> impl Iterator<Item = (usize, &ArrayPlan, &Schedule)> {
        self.plan
            .arrays
            .iter()
            .enumerate()
            .filter_map(|(nth, plan)| Some((nth, &**plan, plan.schedule.as_ref()?)))
    }

    /// The stages of an array that this run has a share in.
    fn stages(&self, schedule: &Schedule) -> Range<u128> {
        let asked = self.part.map_or(0..u128::MAX, |part| part.stage.into()..u128::from(part.stage) + 1);
        asked.start..asked.end.min(schedule.stages())
    }

    /// Parts take turns to be first, so that many small arrays don't all fall to one.
    fn share(&self, array: usize, rows: u128) -> Range<u128> {
        let Some(Part { index, count, .. }) = self.part else { return 0..rows };
        let (count, nth) = (u128::from(count), (u128::from(index) + array as u128) % u128::from(count));
        let start = |nth: u128| rows / count * nth + nth.min(rows % count);
        start(nth)..start(nth + 1)
    }

    fn total(&self) -> u64 {
        let Some(part) = self.part else { return self.plan.total_bytes().try_into().unwrap_or(u64::MAX) };
        let stages = self.arrays().filter(|(.., schedule)| !self.stages(schedule).is_empty());
        let weights = stages.map(|(nth, plan, schedule)| {
            let stage = Stage::new(schedule, part.stage.into());
            let share = self.share(nth, stage.rows());
            stage.weight(&plan.request.problem) * (share.end - share.start) as f64 / stage.rows() as f64
        });
        weights.sum::<f64>() as u64
    }

    /// Works on another thread, so that `progress` is called on this one.
    pub(super) fn supervise(&self, progress: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<()> {
        let total = self.total();
        let now = || Progress {
            done: self.meter.done.get().min(total),
            skipped: self.meter.skipped.get().min(total),
            total,
        };
        let ((working, work_ended), (keeping, keeper_ended)) = (channel::<()>(), channel::<()>());
        self.job.target.expect_sync();
        let outcome = std::thread::scope(|scope| {
            let refused = |error| {
                Error::OutOfMemory(format!("the system refused a thread ({error}); raise its limits"))
            };
            let keeper = std::thread::Builder::new().spawn_scoped(scope, move || {
                let (mut saved_at, mut saved) = (Instant::now(), 0);
                while keeper_ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let stored = self.stored.load(Relaxed);
                    if stored.wrapping_sub(saved) > total / CHECKPOINTS
                        || saved_at.elapsed() > CHECKPOINT_EVERY
                    {
                        self.save(false).inspect_err(|_| self.meter.stop())?;
                        (saved_at, saved) = (Instant::now(), stored);
                    }
                }
                Ok(())
            });
            let keeper = keeper.map_err(refused)?;
            let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
                let _ends = (working, keeping);
                let arrays = self.arrays().map(|array| (array, Load::of(&array.1.request.problem, array.2)));
                let (room, threads) = (self.plan.room().0, self.plan.threads());
                let is_crowded = self.plan.arrays.len() > 1 && room.workers > threads;
                let cores = is_crowded.then(|| Arc::new(Semaphore::new(threads as u64)));
                side_by_side(arrays, room, &self.meter, |(nth, plan, schedule)| {
                    self.array(nth, plan, schedule, cores.clone())
                })
            });
            let worker = worker.map_err(refused)?;
            while work_ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                if progress(now()).is_break() {
                    self.meter.stop();
                }
            }
            let joined = [keeper.join(), worker.join()];
            joined
                .into_iter()
                .try_for_each(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        match outcome {
            // The first failure is the one to tell; whatever can still be marked shortens the next run.
            Err(error) => self.save(false).or(Ok(())).and(Err(error)),
            Ok(()) if self.part.is_some() => self.save(true),
            Ok(()) => {
                let _ = progress(Progress { done: total, ..now() });
                Ok(())
            }
        }
    }

    /// Only the parts of the next stage need markers for scratch, as a resumed run checks each object.
    fn save(&self, with_scratch: bool) -> Result<()> {
        match self.job.is_versioned() || self.changes.is_some() {
            true => Ok(()),
            false => self.ledger.save(&*self.job.target, with_scratch.then_some(&*self.job.scratch.store)),
        }
    }

    fn array(
        &self,
        nth: usize,
        plan: &ArrayPlan,
        schedule: &Schedule,
        cores: Option<Arc<Semaphore>>,
    ) -> Result<()> {
        let (ArrayJob { pair, source, target, checks_values }, request) =
            (&self.job.arrays[nth], &plan.request);
        let keeps_absence = pair.source.fill_value() == pair.target.fill_value()
            && (pair.source.has_null_fill() || !pair.target.has_null_fill());
        let changed = self.changes.and_then(|changes| changes[nth].as_ref());
        let mut transfer = Transfer {
            source,
            target,
            selection: &pair.selection,
            problem: &request.problem,
            schedule,
            max_mem: request.max_mem,
            keeps_absence,
            presence: changed.map(|regions| Arc::new(Presence::touched(target.objects(), regions))),
            is_update: changed.is_some(),
            checks_values: *checks_values,
            kept_indexes: costs::kept_indexes(source),
            // A part that was given up for lost may still be writing.
            mode: if self.part.is_some() || changed.is_some() {
                PutMode::Replace
            } else {
                PutMode::Unpublished
            },
            cores,
            meter: &self.meter,
            tally: self.meter.tally(),
        };
        let mut is_listed = !keeps_absence || changed.is_some();
        for number in self.stages(schedule) {
            self.meter.check()?;
            let stage = Stage::new(schedule, number);
            let (share, end) = (self.share(nth, stage.rows()), transfer.tally.done());
            let per_row = stage.weight(&request.problem) / stage.rows() as f64;
            let end = end.saturating_add((per_row * (share.end - share.start) as f64) as u64);
            let todo = self.todo(nth, schedule, number, stage.spills, share.clone())?;
            let left: u128 = todo.iter().map(|rows| rows.end - rows.start).sum();
            transfer.tally.skip((per_row * (share.end - share.start - left) as f64) as u64);
            for rows in todo {
                if !std::mem::replace(&mut is_listed, true) {
                    transfer.presence = Presence::list(source, &pair.selection, &self.meter).map(Arc::new);
                }
                self.rows(&transfer, (nth, number), &stage, rows)?;
            }
            transfer.tally.skip(end.saturating_sub(transfer.tally.done()));
            self.drop_scratch(nth, schedule, number, &stage)?;
        }
        Ok(())
    }

    fn is_done(&self, array: usize, schedule: &Schedule, stage: u128) -> bool {
        self.ledger.missing((array, stage), 0..Stage::new(schedule, stage).rows()).is_empty()
    }

    /// The rows of a share that are left to do.
    fn todo(
        &self,
        array: usize,
        schedule: &Schedule,
        number: u128,
        spills: bool,
        share: Range<u128>,
    ) -> Result<Vec<Range<u128>>> {
        // A marker can't say that scratch is still there, so each object is looked at.
        let todo = match spills {
            true if self.is_done(array, schedule, number + 1) || share.is_empty() => Vec::new(),
            true => vec![share],
            false => self.ledger.missing((array, number), share),
        };
        if self.part.is_some() && number > 0 && !todo.is_empty() {
            self.check_done(array, schedule, number - 1)?;
        }
        Ok(todo)
    }

    fn check_done(&self, array: usize, schedule: &Schedule, stage: u128) -> Result<()> {
        if self.job.is_versioned() || self.is_done(array, schedule, stage) {
            return Ok(());
        }
        let (rows, target) = (Stage::new(schedule, stage).rows(), &self.job.arrays[array].target);
        let missing: u128 =
            self.ledger.missing((array, stage), 0..rows).iter().map(|gap| gap.end - gap.start).sum();
        Err(Error::Incomplete(format!(
            "{}: stage {stage} lacks {missing} of its {rows} tasks; run all of its parts first",
            target.store().describe(target.path())
        )))
    }

    pub(super) fn check_complete(&self) -> Result<()> {
        self.arrays().try_for_each(|(nth, _, schedule)| {
            let (first, step) = if schedule.spill.is_some() { (1, 2) } else { (0, 1) };
            (first..schedule.stages())
                .step_by(step)
                .try_for_each(|stage| self.check_done(nth, schedule, stage))
        })
    }

    fn rows(
        &self,
        transfer: &Transfer<'_>,
        id: (usize, u128),
        stage: &Stage,
        rows: Range<u128>,
    ) -> Result<()> {
        let store = &*self.job.scratch.store;
        let scratch = Scratch { store, prefix: ScratchPlace::band(self.record.id, id.0, stage.band) };
        let per_row = if stage.spills { 0.0 } else { stage.weight(transfer.problem) / stage.rows() as f64 };
        let counted = AtomicU64::new(0);
        let reached = |row: u128| {
            self.ledger.reach(id, rows.start..row, stage.spills);
            let weight = (per_row * row.saturating_sub(rows.start) as f64) as u64;
            self.stored.fetch_add(weight.saturating_sub(counted.fetch_max(weight, Relaxed)), Relaxed);
        };
        if stage.spills {
            stage.spill(transfer, &scratch, rows.clone(), self.resumed, &reached)?;
        } else {
            stage.sweep(transfer, &scratch, rows.clone(), &reached)?;
        }
        reached(rows.end);
        Ok(())
    }

    /// Deletes a band's scratch once the target has it. Among parts, the first of the next stage knows that.
    fn drop_scratch(&self, array: usize, schedule: &Schedule, number: u128, stage: &Stage) -> Result<()> {
        let band = match self.part {
            None if schedule.spill.is_some() && !stage.spills => {
                // With its scratch gone, a single row that isn't marked costs the band's whole first pass.
                if stage.weight(&self.plan.arrays[array].request.problem)
                    > (self.total() / CHECKPOINTS) as f64
                {
                    self.save(false)?;
                }
                stage.band
            }
            Some(part) if stage.spills && stage.band > 0 && part.index == 0 => {
                self.check_done(array, schedule, number - 1)?;
                stage.band - 1
            }
            _ => return Ok(()),
        };
        self.ledger.forget((array, band * 2));
        Ok(self.job.scratch.store.delete_prefix(&ScratchPlace::band(self.record.id, array, band))?)
    }
}

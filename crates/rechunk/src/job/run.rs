//! One run's way through the arrays and stages of a job.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use zarr_array::driver::{Semaphore, StoredArray, lock};
use zarr_meta::Region;

use super::arrays::side_by_side;
use super::checkpoints::{Checkpoints, Running};
use super::done::Done;
use super::limits::within_file_limit;
use super::member::Member;
use super::part::Part;
use super::pyramids::{CacheRoom, Turns};
use super::supervise::CHECKPOINTS;
use crate::exec::{Stage, Transfer, chunk_limit};
use crate::meter::Meter;
use crate::plan::{ChunkSet, Plan};
use crate::scratch::{Scratch, ScratchPlace};
use crate::source::{Inventory, Opening, SourceReader};
use crate::target::{ArrayTarget, Border, Claim, Marker, TaskLog};
use crate::{Error, Result};

/// In an update, for each array the objects to write again; `None` for all of them.
pub(crate) type Changed = Vec<Option<Arc<ChunkSet>>>;

pub(super) struct Run<'a> {
    pub(super) members: Vec<Member<'a>>,
    pub(super) plan: &'a Plan,
    pub(super) max_mem: u64,
    pub(super) claim: &'a dyn Claim,
    pub(super) part: Option<Part>,
    pub(super) changed: &'a [Option<Arc<ChunkSet>>],
    pub(super) checkpoints: Checkpoints<'a>,
    pub(super) meter: &'a Meter,
    pub(super) caches: &'a CacheRoom,
    /// The version of each array's source that this run has read, and what it found there.
    pub(super) seen: Mutex<BTreeMap<usize, (u64, Inventory)>>,
}

impl Run<'_> {
    /// What this run adds up to, in bytes of progress.
    pub(super) fn total(&self) -> u64 {
        if self.part.is_none() {
            return self.plan.total_bytes().try_into().unwrap_or(u64::MAX);
        }
        let weight = |member: &Member<'_>, number| {
            let stage = Stage::new(member.schedule, number);
            let share = self.share(member, &stage);
            stage.weight(member.input) * (share.end - share.start) as f64 / stage.tasks() as f64
        };
        let of_member = |member| self.stages(member).map(move |number| weight(member, number));
        self.members.iter().flat_map(of_member).sum::<f64>() as u64
    }

    /// The stages of an array that this run has a share in.
    fn stages(&self, member: &Member<'_>) -> Box<dyn Iterator<Item = u128>> {
        match self.part {
            Some(part) => Box::new(part.stages(member.nth, member.schedule)),
            None => Box::new(0..member.schedule.stages()),
        }
    }

    fn share(&self, member: &Member<'_>, stage: &Stage) -> Range<u128> {
        self.part.map_or(0..stage.tasks(), |part| part.share(member.nth, member.schedule, stage))
    }

    /// Does this run's share of some arrays. With `has_leftovers`, their targets may hold objects already.
    pub(super) fn write(&self, members: &[Member<'_>], has_leftovers: bool) -> Result<()> {
        let (room, threads) = (within_file_limit(self.plan.room().0), self.plan.threads());
        let is_crowded = self.plan.arrays.len() > 1 && room.workers > threads;
        let cores = is_crowded.then(|| Arc::new(Semaphore::new(threads as u64)));
        let members = members.iter().filter(|member| self.stages(member).next().is_some());
        let turns = Turns::of(members);
        side_by_side(turns.iter().map(|turns| (turns, turns.load())), room, self.meter, |turns| {
            turns.run(self.caches, |member| self.write_array(member, has_leftovers, cores.clone()))
        })
    }

    pub(super) fn opening(&self, member: &Member<'_>) -> Opening {
        Opening {
            region: Region::whole(member.spec.target.shape()),
            only: self.changed.get(member.nth).cloned().flatten(),
            chunk_limit: chunk_limit(member.input, member.schedule),
            max_mem: self.max_mem,
            stop: self.meter.stopped.clone(),
        }
    }

    /// Opens an array's source. It must be the version that this run has met before, or that its ticket names.
    pub(super) fn open(&self, member: &Member<'_>, opening: &Opening) -> Result<Arc<dyn SourceReader>> {
        let source = member.spec.source.open(opening)?;
        let version = source.version(&opening.region);
        let first = lock(&self.seen).entry(member.nth).or_insert_with(|| (version, source.inventory())).0;
        if version != *self.claim.record().source_versions.get(member.nth).unwrap_or(&first) {
            return Err(Error::source_changed(member.spec.source.describe(), "its chunks have changed"));
        }
        Ok(source.into())
    }

    /// The array at its place in the claimed target.
    pub(super) fn stored(&self, member: &Member<'_>) -> StoredArray {
        member.stored.in_store(self.claim.store().clone(), &self.claim.key(&member.spec.path))
    }

    fn write_array(
        &self,
        member: &Member<'_>,
        has_leftovers: bool,
        cores: Option<Arc<Semaphore>>,
    ) -> Result<()> {
        let (opening, tally) = (self.opening(member), self.meter.tally());
        let source = self.open(member, &opening)?;
        let mut done = Done::new(member.schedule, self.checkpoints.markers_of(member.nth));
        done.check_source(&*source);
        // A part leaves the target's listing to the run that publishes, which mends what this one misses.
        let lists_target = has_leftovers && self.part.is_none() && self.claim.is_marked(&member.spec.path);
        let leftovers =
            if lists_target { done.check_target(&self.stored(member), self.meter)? } else { None };

        let mut target = None;
        for number in self.stages(member) {
            self.meter.check()?;
            let stage = Stage::new(member.schedule, number);
            let (share, task_weight) =
                (self.share(member, &stage), stage.weight(member.input) / stage.tasks() as f64);
            let weight_of = |tasks: u128| (task_weight * tasks as f64) as u64;
            let end = tally.done().saturating_add(weight_of(share.end - share.start));
            let todo = self.todo(member, &done, number, &stage)?;
            tally.skip(weight_of(
                share.end - share.start - todo.iter().map(|tasks| tasks.end - tasks.start).sum::<u128>(),
            ));
            let scratch = self.scratch(member, stage.band);
            for tasks in todo {
                let target = match &mut target {
                    Some(target) => target,
                    none => {
                        let (store, mode) =
                            self.claim.chunk_store(member.nth, source.version(&opening.region))?;
                        let stored = member.stored.in_store(store, &self.claim.key(&member.spec.path));
                        let border = Border::of(member.spec, &stored, opening.chunk_limit)?;
                        none.insert(ArrayTarget {
                            stored,
                            mode,
                            only: opening.only.clone(),
                            leftovers: leftovers.clone(),
                            border,
                        })
                    }
                };
                let Member { spec, input, schedule, nth: array, .. } = *member;
                let (source_reader, cores) = (&*source, cores.clone());
                let transfer = Transfer {
                    spec,
                    source: source_reader,
                    opening: &opening,
                    target,
                    input,
                    schedule,
                    cores,
                    tally: &tally,
                };
                if stage.spill.is_some() {
                    stage.spill(&transfer, &scratch, tasks.clone(), has_leftovers)?;
                    // Only the parts of the next stage need a marker for scratch, as a whole run checks each object.
                    if self.part.is_some() {
                        scratch.store.sync()?;
                        self.checkpoints.add(Marker { array, stage: number, tasks, evidence: None });
                    }
                } else {
                    let (log, sweep) = (TaskLog::starting_at(tasks.start), stage.sweep.clone());
                    let running =
                        Running { array, stage: number, log, sweep, source: source.clone(), task_weight };
                    let scratch = schedule.uses_scratch().then_some(&scratch);
                    self.checkpoints.watch(running, |log| stage.sweep(&transfer, scratch, tasks, log))?;
                }
            }
            tally.skip(end.saturating_sub(tally.done()));
            if target.is_some() || self.part.is_none() {
                self.drop_scratch(member, &done, &stage)?;
            }
        }
        if let Some((_, inventory)) = lock(&self.seen).get_mut(&member.nth) {
            *inventory = source.inventory();
        }
        Ok(())
    }

    fn scratch(&self, member: &Member<'_>, band: u128) -> Scratch {
        let (store, folder) = self.claim.scratch();
        let may_be_released = self.claim.record().is_version_1();
        Scratch { store, prefix: ScratchPlace::band(&folder, member.nth, band), may_be_released }
    }

    /// The tasks of this run's share of a stage that are left to do.
    fn todo(
        &self,
        member: &Member<'_>,
        done: &Done<'_>,
        number: u128,
        stage: &Stage,
    ) -> Result<Vec<Range<u128>>> {
        let share = self.share(member, stage);
        let todo = if stage.spill.is_none() {
            done.missing(number, share)
        } else if share.is_empty() || done.has_stage(member.schedule.last_stage_of(stage.band)) {
            Vec::new()
        } else {
            // A marker can't say that scratch is still there, so each object is looked at.
            vec![share]
        };
        let before = match stage.spill {
            Some(0) => Self::band_before(member, stage).map(|band| member.schedule.last_stage_of(band)),
            _ => number.checked_sub(1),
        };
        if let Some(before) = before.filter(|_| self.part.is_some() && !todo.is_empty()) {
            self.check_stage(member, done, before)?;
        }
        Ok(todo)
    }

    /// Among parts, the band whose room in scratch a stage's band takes over.
    fn band_before(member: &Member<'_>, stage: &Stage) -> Option<u128> {
        stage.band.checked_sub(member.schedule.bands_at_once())
    }

    /// Fails unless a stage is complete. A target without markers can't tell: its caller must know.
    pub(super) fn check_stage(&self, member: &Member<'_>, done: &Done<'_>, stage: u128) -> Result<()> {
        let (missing, all) = done.lacking(stage);
        if missing == 0 || !self.claim.is_marked(&member.spec.path) {
            return Ok(());
        }
        Err(Error::Incomplete(format!(
            "{}: stage {} lacks {missing} of its {all} tasks; run all of its parts first",
            member.stored.store().describe(member.stored.path()),
            member.schedule.part_stage_of(stage)
        )))
    }

    /// Deletes a band's scratch once the target has it. Among parts, the first of the next stage knows that.
    fn drop_scratch(&self, member: &Member<'_>, done: &Done<'_>, stage: &Stage) -> Result<()> {
        let band = match self.part {
            None if member.schedule.uses_scratch() && stage.spill.is_none() => {
                // With its scratch gone, a single task that isn't marked costs the band's whole first pass.
                if stage.weight(member.input) > (self.total() / CHECKPOINTS) as f64 {
                    self.checkpoints.save()?;
                }
                stage.band
            }
            Some(_) if stage.spill == Some(0) && self.share(member, stage).contains(&0) => {
                let Some(band) = Self::band_before(member, stage) else { return Ok(()) };
                self.check_stage(member, done, member.schedule.last_stage_of(band))?;
                band
            }
            _ => return Ok(()),
        };
        let scratch = self.scratch(member, band);
        Ok(scratch.store.delete_prefix(&scratch.prefix)?)
    }
}

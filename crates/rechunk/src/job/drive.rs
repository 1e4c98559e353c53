//! The course of every run: claim the target, write, prove, publish.

use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Instant;

use zarr_array::documents;
use zarr_array::driver::{PromptFrees, lock};
use zarr_array::store::{Store, join_key};

use super::checkpoints::Checkpoints;
use super::files::EqualNote;
use super::member::Member;
use super::places::Place;
use super::run::{Changed, Run};
use super::supervise::{ProgressHook, progress_of, supervise};
use super::{Job, Part, Progress, Report, files, replace};
use crate::meter::Meter;
use crate::plan::{Geometry, Plan, Request, Schedule};
use crate::source::{Inventory, Opening};
use crate::spec::{IfExists, OtherFiles};
use crate::target::{self, Claim, ClaimRequest, Claimed, Identity, Purpose, Record, Role};
use crate::{Error, Result};

/// What one run is to do under its claim.
#[derive(Clone, Copy)]
enum Share<'a> {
    /// All that is left; in an update, only what has changed.
    Whole(&'a Changed),
    Part(Part),
    Finish,
}

impl Job {
    pub(crate) fn run_whole(&self, if_exists: IfExists, progress: &mut ProgressHook<'_>) -> Result<Report> {
        let started = Instant::now();
        match self.claim(Role::Whole, if_exists, None)? {
            Some(claim) => self.drive(claim, Share::Whole(&Changed::new()), started, progress),
            None => Ok(self.idle_report(started)),
        }
    }

    pub(crate) fn run_changes(
        &self,
        claim: Box<dyn Claim>,
        changed: &Changed,
        started: Instant,
        progress: &mut ProgressHook<'_>,
    ) -> Result<Report> {
        self.drive(claim, Share::Whole(changed), started, progress)
    }

    /// Runs a part, or without one finishes what the parts have written.
    pub(super) fn run_share(
        &self,
        part: Option<Part>,
        ticket: Option<&str>,
        progress: &mut ProgressHook<'_>,
    ) -> Result<Report> {
        self.refuse_append_in_parts()?;
        let started = Instant::now();
        if ticket == Some("") {
            return Ok(self.idle_report(started));
        }
        let ticket =
            ticket.map(|text| Record::from_ticket(text, self.store.describe(&self.path))).transpose()?;
        // A part that can't run is refused before it claims the target, or it would record a job that has to change.
        if let Some(part) = part.filter(|_| ticket.is_none()) {
            match self.target.unfinished()? {
                None => self.check_part(part, &self.plan)?,
                // If the record is another job's, the claim says so.
                Some(record) => self.adopted(&record).map_or(Ok(()), |plan| self.check_part(part, &plan))?,
            }
        }
        let (role, share) =
            part.map_or((Role::Finish, Share::Finish), |part| (Role::Part, Share::Part(part)));
        match self.claim(role, IfExists::Resume, ticket)? {
            Some(claim) => Ok(Report { resumed: false, ..self.drive(claim, share, started, progress)? }),
            None => Ok(self.idle_report(started)),
        }
    }

    fn check_part(&self, part: Part, plan: &Plan) -> Result<()> {
        let problem = if part.stage >= plan.stages() {
            format!("there is no stage {}: the job has {}, numbered from 0", part.stage, plan.stages())
        } else if part.count > 1
            && plan.strategy() == crate::Strategy::TwoPass
            && !self.scratch.is_shared
            && self.store.profile().requests > 0
        {
            "two passes in parts need a scratch that every part reaches; name one with --scratch, or forbid it \
             with --max-scratch 0"
                .to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }

    /// The record of this job, if this run should be the one to start it.
    pub(crate) fn new_record(&self, purpose: Purpose) -> Result<Record> {
        let source = self.origin.identity(self.options.source_version.as_deref())?;
        let geometries = self.plan.arrays.iter().map(|array| Some(array.schedule.as_ref()?.geometry.clone()));
        Ok(Record::new(
            purpose,
            Identity::new(source, &self.spec.arrays, &self.spec.nodes),
            geometries.collect(),
        ))
    }

    /// `None` if this run has nothing to do.
    pub(super) fn claim(
        &self,
        role: Role,
        if_exists: IfExists,
        ticket: Option<Record>,
    ) -> Result<Option<Box<dyn Claim>>> {
        let _frees = PromptFrees::begin();
        self.left_unfinished.store(false, Ordering::Relaxed);
        self.check_apart()?;
        let can_stage = self.can_stage;
        if matches!(role, Role::Whole | Role::Start) {
            replace::try_casts(&self.spec.arrays)?;
        }
        let replaces = if_exists == IfExists::Overwrite && self.target.is_plain();
        if replaces && !can_stage && documents::format_at(&*self.store, &self.path)?.is_some() {
            replace::sample(self.spec.arrays.iter())?;
        }
        match self.target.claim(&ClaimRequest {
            record: &|| self.new_record(Purpose::Rechunk),
            role,
            if_exists,
            ticket,
            nodes: &self.spec.nodes,
            can_stage,
        })? {
            Claimed::Owned(claim) => Ok(Some(claim)),
            Claimed::Written if role == Role::Part => Ok(None),
            Claimed::Written => self.claim(Role::Finish, IfExists::Resume, None),
            Claimed::Published => self.accept_published().map(|()| None),
        }
    }

    fn accept_published(&self) -> Result<()> {
        let lacks_files = self.options.other_files == OtherFiles::Copy
            && !files::has_other_files(&*self.origin, &self.spec, &*self.store, &self.path)?;
        let difference = if lacks_files {
            Some("it lacks some of the source's other files".to_owned())
        } else {
            let target = (&self.store, self.path.as_str());
            replace::difference_from_result(&self.spec, &self.origin, target, self.options.max_mem)?
        };
        if let Some(difference) = difference {
            let message = format!(
                "the target is complete, but not by this job or not of the source as it is now ({difference}); \
                 replace it with --overwrite, or choose another"
            );
            return Err(Error::TargetExists { place: self.store.describe(&self.path), message });
        }
        self.origin.check_unchanged()?;
        self.write_notes(&*self.store, |below| join_key(&self.path, below), EqualNote::Leave)?;
        Ok(self.store.sync()?)
    }

    pub(crate) fn check_apart(&self) -> Result<()> {
        let target = Place::new("target", &self.store, &self.path);
        let scratch = self.options.scratch.as_ref().map(|scratch| Place::new("scratch", scratch, ""));
        for (store, path) in self.origin.places() {
            let source = Place::new("source", &store, &path);
            // A session may replace what it reads from another, as that is a snapshot.
            if self.target.is_plain() || std::sync::Arc::ptr_eq(&store, &self.store) {
                source.check_apart(&target)?;
            }
            scratch.iter().try_for_each(|scratch| source.check_apart(scratch))?;
        }
        scratch.iter().try_for_each(|scratch| target.check_apart(scratch))
    }

    pub(super) fn source_versions(&self) -> Result<Vec<u64>> {
        let version = |array: &crate::spec::ArraySpec| {
            let opening = Opening::whole(&*array.source);
            if opening.region.is_void() {
                Ok(0)
            } else {
                Ok(array.source.open(&opening)?.version(&opening.region))
            }
        };
        self.spec.arrays.iter().map(version).collect()
    }

    /// The plan with the record's cuts, and as many workers as this run's limits allow.
    pub(super) fn adopted(&self, record: &Record) -> Result<Plan> {
        let arrays = || self.plan.arrays.iter().zip(&record.geometries);
        let suits = |request: &Request, geometry: &Option<Geometry>| match geometry {
            Some(geometry) => !request.selection.is_void() && geometry.suits(&request.input),
            None => request.selection.is_void(),
        };
        if record.geometries.len() != self.plan.arrays.len()
            || !arrays().all(|(array, geometry)| suits(&array.request, geometry))
        {
            let message = "the job's record doesn't suit its arrays; start again with --overwrite".into();
            return Err(Error::TargetExists { place: self.store.describe(&self.path), message });
        }
        let plan = Plan::new(arrays().map(|(array, geometry)| {
            let schedule = |request: &Request| {
                Schedule::new(&request.input, geometry.clone().ok_or(0_u64)?, request.max_mem)
            };
            array.request.clone().scheduled(schedule)
        }))?;
        Ok(plan.with_warnings(self.plan.warnings()))
    }

    fn drive(
        &self,
        claim: Box<dyn Claim>,
        share: Share<'_>,
        started: Instant,
        progress: &mut ProgressHook<'_>,
    ) -> Result<Report> {
        let (_frees, meter, is_resumed) = (PromptFrees::begin(), Meter::default(), claim.is_resumed());
        let can_resume =
            (self.target.is_plain() || claim.has_journal()) && claim.record().purpose == Purpose::Rechunk;
        let outcome = match self.work(&*claim, share, &meter, progress) {
            Ok(outcome) if matches!(share, Share::Part(_)) => Ok(outcome),
            Ok(outcome) => claim.publish(&self.spec.nodes).map(|()| outcome),
            Err(error) => Err(target::give_up(claim, error)),
        };
        let is_stuck = match &outcome {
            Err(Error::TargetExists { .. } | Error::TargetLost { .. } | Error::TooLittleMemory { .. }) => {
                true
            }
            // The message of a finish says itself what to run.
            Err(Error::Incomplete(_) | Error::SourceChanged { .. }) => matches!(share, Share::Finish),
            _ => false,
        };
        self.left_unfinished.store(outcome.is_err() && can_resume && !is_stuck, Ordering::Relaxed);
        let (plan, inventory) = outcome?;
        Ok(Report::new(plan, &meter, &inventory, is_resumed, started))
    }

    /// Does all that comes between claiming and publishing. Gives the plan that it followed, and what the source holds.
    fn work(
        &self,
        claim: &dyn Claim,
        share: Share<'_>,
        meter: &Meter,
        progress: &mut ProgressHook<'_>,
    ) -> Result<(Plan, Inventory)> {
        let plan = if claim.is_resumed() { self.adopted(claim.record())? } else { self.plan.clone() };
        let (part, changed) = match share {
            Share::Whole(changed) => (None, &changed[..]),
            Share::Part(part) => (Some(part), &[][..]),
            Share::Finish => (None, &[][..]),
        };
        part.map(|part| self.check_part(part, &plan)).transpose()?;
        let arrays = self.spec.arrays.iter().zip(&self.stored).zip(&plan.arrays).enumerate();
        let members = arrays.filter_map(|(nth, ((spec, stored), plan))| {
            Some(Member { nth, spec, stored, input: &plan.request.input, schedule: plan.schedule.as_ref()? })
        });
        let (members, checkpoints, seen) = (members.collect(), Checkpoints::load(claim)?, Mutex::default());
        let run = Run {
            members,
            plan: &plan,
            max_mem: self.options.max_mem,
            claim,
            part,
            changed,
            checkpoints,
            meter,
            seen,
            caches: &self.caches,
        };
        let total = run.total();

        self.store.expect_sync();
        let mut outcome = match share {
            Share::Finish => run.check_parts(),
            _ => supervise((meter, total), Some(&run.checkpoints), progress, || {
                run.write(&run.members, claim.is_resumed())
            }),
        };
        if outcome.is_ok() && part.is_none() {
            outcome = supervise((meter, total), None, progress, || run.prove(&*self.origin));
        }
        if let Err(error) = outcome {
            // Saving progress is a courtesy: the first error is the one to report.
            if !matches!(share, Share::Finish) {
                let _ = run.checkpoints.save();
            }
            return Err(error);
        }

        let mut inventory = self.origin.inventory();
        lock(&run.seen).values().for_each(|(_, found)| inventory.add(found));
        if part.is_some() {
            run.checkpoints.save()?;
            return Ok((plan.clone(), inventory));
        }
        let warning = files::warning(&inventory.other_files, self.options.other_files)?;
        self.write_files(claim, &inventory)?;
        let _ = progress(Progress { done: total, ..progress_of(meter, total) });
        let warnings = Vec::from_iter(warning.filter(|warning| !plan.warnings().contains(warning)));
        Ok((plan.clone().with_warnings(&warnings), inventory))
    }

    fn write_files(&self, claim: &dyn Claim, inventory: &Inventory) -> Result<()> {
        files::copy_ome_xml(&*self.origin, &self.spec, claim)?;
        if self.options.other_files == OtherFiles::Copy && inventory.other_files.count > 0 {
            files::copy_other_files(&*self.origin, &self.spec, claim)?;
        }
        let follows_stopped_run = claim.is_resumed() && self.target.is_plain();
        let equal = if follows_stopped_run { EqualNote::WriteAgain } else { EqualNote::Leave };
        self.write_notes(&**claim.store(), |below| claim.key(below), equal)
    }

    /// Notes in each array which snapshot it is of, if the source has versions.
    fn write_notes(
        &self,
        store: &dyn Store,
        key: impl Fn(&str) -> String + Sync,
        equal: EqualNote,
    ) -> Result<()> {
        let Some(history) = self.history.as_deref() else { return Ok(()) };
        let notes = self
            .spec
            .arrays
            .iter()
            .map(|array| (key(&array.path), files::note_for(history, array, Some(history.snapshot()))));
        files::write_notes(store, notes, equal)
    }

    fn idle_report(&self, started: Instant) -> Report {
        Report::new(self.plan.clone(), &Meter::default(), &Inventory::default(), true, started)
    }
}

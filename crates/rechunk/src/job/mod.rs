//! A rechunk of a stored array or group, from its plan to its published target.

mod arrays;
mod costs;
mod images;
mod lease;
mod ledger;
mod nodes;
mod options;
mod places;
mod record;
mod report;
mod run;
mod target;
mod update;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use zarr_array::Node;
use zarr_array::driver::{Pipeline, StoredArray};
use zarr_array::store::{Store, join_key};

use self::nodes::{Nodes, Pair};
pub use self::options::{IfExists, Options};
use self::places::{ScratchPlace, check_apart};
use self::record::Record;
pub use self::report::{Progress, Report};
use self::run::Run;
use self::target::Claim;
pub use self::update::Member;
use crate::plan::Request;
use crate::planner::Schedule;
use crate::{Error, Plan, Result};

/// One share of one stage of a job. The parts of a stage write disjoint objects, may run anywhere and at
/// once, and may be repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    stage: u64,
    index: u64,
    count: u64,
}

impl Part {
    /// Part `index` of `count`, in a stage. Both `stage` and `index` start at 0.
    ///
    /// # Errors
    /// If `index` is not below `count`.
    pub fn new(stage: u64, index: u64, count: u64) -> Result<Self> {
        let problem =
            || Error::Invalid(format!("there is no part {index} of {count}; parts are numbered from 0"));
        (index < count).then_some(Self { stage, index, count }).ok_or_else(problem)
    }
}

#[derive(Debug)]
struct ArrayJob {
    pair: Pair,
    source: StoredArray,
    target: StoredArray,
    checks_values: bool,
}

/// A planned rechunk. Making one reads the source's metadata, and writes nothing.
///
/// ```
/// use std::sync::Arc;
///
/// use rechunk::{Job, Options};
/// use zarr_array::{Array, DataType, Node, store::MemoryStore};
///
/// let maps = Array::builder([4, 6], DataType::Int32).chunks([1, 6]).create(Arc::new(MemoryStore::new()), "")?;
/// maps.write(.., &(0..24).collect::<Vec<i32>>())?;
///
/// let target = Arc::new(MemoryStore::new());
/// let job = Job::new(&Node::Array(maps), target.clone(), "", Options::default().chunks([4, 2]))?;
/// assert_eq!((job.plan().source_reads(), job.plan().target_writes()), (4, 3));
/// job.run()?;
/// assert_eq!(Array::open(target, "")?.read::<i32>((.., 1))?, [1, 7, 13, 19]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Job {
    source: Node,
    target: Arc<dyn Store>,
    path: String,
    options: Options,
    scratch: ScratchPlace,
    /// The target's nodes, the root first.
    nodes: Nodes,
    arrays: Vec<ArrayJob>,
    plan: Plan,
    left_unfinished: AtomicBool,
}

impl Job {
    /// Plans a copy of `source` at `path` in `target`. Into a versioned store, the caller commits it.
    ///
    /// # Errors
    /// If the source can't be read, the options don't suit it, or no plan fits the memory limit.
    pub fn new(source: &Node, target: Arc<dyn Store>, path: &str, options: Options) -> Result<Self> {
        let path = path.trim_matches('/').to_owned();
        let (nodes, pairs) = nodes::convert(source, &options, !target.is_versioned())?;
        let scratch = ScratchPlace::new(options.scratch.clone(), &*target, &path);
        let array = |pair: Pair| {
            let from =
                StoredArray::new(source.store().clone(), &join_key(source.path(), &pair.path), &pair.source)?;
            let to = StoredArray::new(target.clone(), &join_key(&path, &pair.path), &pair.target)?;
            let checks_values =
                options.codecs.is_none() && !to.chain().is_lossless() && !to.chain().is_variable();
            Ok(ArrayJob { pair, source: from, target: to, checks_values })
        };
        let arrays = pairs.into_iter().map(array).collect::<Result<Vec<_>>>()?;
        let threads = options.threads.unwrap_or_else(Pipeline::default_threads);
        let max_scratch = options.max_scratch.min(scratch.room());
        let plan = Plan::new(arrays.iter().map(|ArrayJob { pair, source, target, checks_values }| {
            let request = Request {
                path: pair.path.clone(),
                place: source.store().describe(source.path()),
                selection: pair.selection.clone(),
                source: pair.source.layout().clone(),
                target: pair.target.layout().clone(),
                problem: costs::problem(
                    pair,
                    (source, target),
                    scratch.store.profile(),
                    threads,
                    *checks_values,
                ),
                max_mem: options.max_mem,
                max_scratch,
            };
            request.plan()
        }))?;
        let plan = plan.with_warnings(&images::warnings(source, &nodes, &arrays));
        Ok(Self {
            source: source.clone(),
            target,
            path,
            options,
            scratch,
            nodes,
            arrays,
            plan,
            left_unfinished: false.into(),
        })
    }

    /// What a fresh run will do.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs the whole job, and publishes the target.
    ///
    /// # Errors
    /// If the target is taken, or overlaps the source; then nothing is written. After any later failure the
    /// target doesn't open, and can be resumed.
    pub fn run(&self) -> Result<Report> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// As [`run`](Self::run), and calls `progress` on this thread several times a second.
    ///
    /// # Errors
    /// As `run`, and [`Error::Cancelled`] soon after `progress` breaks.
    pub fn run_with(&self, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        let started = Instant::now();
        let (record, resumed) = match self.claim(self.options.if_exists)? {
            Claim::Fresh(record) => (record, false),
            Claim::Resumed(record) => (record, true),
            Claim::Complete => return Ok(self.idle_report(started)),
        };
        let run = Run::new(self, &record, resumed, None)?;
        // Without a lease the job runs all the same, and only a kill would leave its scratch.
        let parent = self.scratch.parent().filter(|_| self.is_versioned() && self.plan.scratch_bytes() > 0);
        let _lease = parent.map(|parent| lease::Lease::take(parent.as_ref(), record.id));
        let outcome = run.supervise(&mut progress).and_then(|()| self.publish(&record, resumed));
        if outcome.is_err() && self.is_versioned() {
            let _ = self.scratch.delete(record.id, None);
        }
        self.unfinished_unless(outcome)?;
        Ok(run.report(started))
    }

    /// Whether the last run or part on this value failed after it had claimed a target that can be resumed.
    pub fn can_resume(&self) -> bool {
        self.left_unfinished.load(Ordering::Relaxed)
    }

    fn unfinished_unless<T>(&self, outcome: Result<T>) -> Result<T> {
        self.left_unfinished.store(outcome.is_err() && !self.is_versioned(), Ordering::Relaxed);
        outcome
    }

    /// Claims the target for a job that will run in parts, and gives the ticket that the parts share. On a
    /// plain store this may be left out: the first part then claims it, and the others find the ticket there.
    ///
    /// # Errors
    /// As [`run`](Self::run) before it writes.
    pub fn start(&self) -> Result<Ticket> {
        let record = match self.claim(self.options.if_exists)? {
            Claim::Fresh(record) | Claim::Resumed(record) => record,
            Claim::Complete => return Ok(Ticket { text: String::new(), stages: 0 }),
        };
        Ok(Ticket { stages: self.adopted(&record)?.stages(), text: record.to_text() })
    }

    /// Runs one part. Every part of a stage must have ended before one of the next starts.
    ///
    /// # Errors
    /// As [`run_with`](Self::run_with), and if an earlier stage isn't complete. A versioned target needs
    /// the `ticket`, and two passes to a remote target need a scratch that every part reaches.
    pub fn run_part(
        &self,
        part: Part,
        ticket: Option<&str>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        let started = Instant::now();
        let Some(record) = self.shared_record(ticket, true)? else { return Ok(self.idle_report(started)) };
        let run = Run::new(self, &record, true, Some(part))?;
        self.unfinished_unless(run.supervise(&mut progress))?;
        Ok(Report { resumed: false, ..run.report(started) })
    }

    /// Publishes a job that ran in parts, and deletes its scratch.
    ///
    /// # Errors
    /// [`Error::Incomplete`] if a part is missing. A versioned target can't tell: its caller must know.
    pub fn finish(&self, ticket: Option<&str>) -> Result<Report> {
        let started = Instant::now();
        let Some(record) = self.shared_record(ticket, false)? else { return Ok(self.idle_report(started)) };
        let run = Run::new(self, &record, true, None)?;
        run.check_complete()?;
        self.publish(&record, true)?;
        Ok(Report { resumed: false, ..run.report(started) })
    }

    /// The record of a job that runs in parts; `None` once it is complete.
    fn shared_record(&self, ticket: Option<&str>, may_start: bool) -> Result<Option<Record>> {
        let place = self.target.describe(&self.path);
        match ticket {
            Some("") => return Ok(None),
            Some(ticket) if self.is_versioned() => return Record::parse(ticket.as_bytes(), place).map(Some),
            // Copies of a session with changes have no name in common, so the ticket vouches for the source.
            Some(ticket) if self.source.store().is_versioned() => {
                let id = Record::parse(ticket.as_bytes(), place.clone())?.id;
                if let Some(found) = Record::read(&*self.target, &self.path)?.filter(|found| found.id == id) {
                    return Ok(Some(found));
                }
            }
            None if self.is_versioned() => {
                return Err(Error::Invalid(format!(
                    "{place}: parts can't share a commit; write to a plain store, or use Dask from Python"
                )));
            }
            _ => {}
        }
        if (ticket.is_some() || !may_start) && !self.is_used()? {
            return Err(Error::Incomplete(format!(
                "{place}: no job has been started here; run its parts first"
            )));
        }
        Ok(match self.claim(IfExists::Resume)? {
            Claim::Fresh(record) | Claim::Resumed(record) => Some(record),
            Claim::Complete => None,
        })
    }

    /// The plan with the record's cuts, and as many workers as this run's limits allow.
    fn adopted(&self, record: &Record) -> Result<Plan> {
        let suits = |(array, geometry): (&Arc<crate::plan::ArrayPlan>, &Option<crate::planner::Geometry>)| {
            geometry
                .as_ref()
                .map_or(array.schedule.is_none(), |geometry| geometry.suits(&array.request.problem))
        };
        if record.geometries.len() != self.arrays.len()
            || !self.plan.arrays.iter().zip(&record.geometries).all(suits)
        {
            let message = "the job's record doesn't suit its arrays; start again with --overwrite".into();
            return Err(Error::TargetExists { place: self.target.describe(&self.path), message });
        }
        Plan::new(self.plan.arrays.iter().zip(&record.geometries).map(|(array, geometry)| {
            let schedule = |request: &Request| {
                Schedule::new(&request.problem, geometry.clone().ok_or(0_u64)?, request.max_mem)
            };
            array.request.clone().scheduled(schedule)
        }))
        .map(|plan| plan.with_warnings(self.plan.warnings()))
    }

    /// Links may lead any array of a group elsewhere, so each is checked.
    fn check_apart(&self) -> Result<()> {
        let (from, target) = (self.source.store(), ("target", &self.target, self.path.as_str()));
        for path in
            [self.source.path()].into_iter().chain(self.arrays.iter().map(|array| array.source.path()))
        {
            if !self.is_versioned() || Arc::ptr_eq(from, &self.target) {
                check_apart(("source", from, path), target)?;
            }
            self.options
                .scratch
                .iter()
                .try_for_each(|scratch| check_apart(("source", from, path), ("scratch", scratch, "")))?;
        }
        self.options.scratch.iter().try_for_each(|scratch| check_apart(target, ("scratch", scratch, "")))
    }

    fn idle_report(&self, started: Instant) -> Report {
        let (plan, elapsed) = (self.plan.clone(), started.elapsed());
        Report {
            plan,
            source_reads: 0,
            target_writes: 0,
            bytes_read: 0,
            bytes_written: 0,
            resumed: true,
            elapsed,
        }
    }
}

/// What the parts of a started job share.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticket {
    /// What to pass to [`Job::run_part`] and [`Job::finish`]. It holds no credentials.
    pub text: String,
    /// The stages to run; 0 if an earlier run has completed the job.
    pub stages: u64,
}

//! A rechunk of an array or a group, from its plan to its published target.

mod append;
mod arrays;
mod checkpoints;
mod costs;
mod done;
mod drive;
pub(crate) mod files;
mod limits;
mod member;
mod part;
pub(crate) mod places;
mod proof;
mod pyramids;
pub(crate) mod replace;
mod report;
mod run;
mod supervise;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zarr_array::driver::{Pipeline, StoredArray};
use zarr_array::store::{Store, join_key};
use zarr_array::{Node, documents};

pub use self::part::{Part, Ticket};
pub use self::report::{Progress, Report};
pub(crate) use self::run::Changed;
pub(crate) use self::supervise::ProgressHook;
use crate::Result;
use crate::append::{Append, Appending};
use crate::plan::{Plan, Request};
use crate::scratch::ScratchPlace;
use crate::source::{Dataset, History, Origin};
use crate::spec::{IfExists, Options, Spec};
use crate::target::{self, Role, Target};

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
    pub(crate) origin: Arc<dyn Origin>,
    pub(crate) history: Option<Arc<dyn History>>,
    pub(crate) spec: Spec,
    pub(crate) options: Options,
    pub(crate) plan: Plan,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) path: String,
    pub(crate) target: Box<dyn Target>,
    pub(crate) append: Option<Append>,
    /// Each array at its final place.
    stored: Vec<StoredArray>,
    scratch: ScratchPlace,
    caches: pyramids::CacheRoom,
    /// Whether an old target can stay until the new one is complete.
    can_stage: bool,
    left_unfinished: AtomicBool,
}

impl Job {
    /// Plans a copy of `source` at `path` in `target`. Into a versioned store, the caller commits it.
    ///
    /// # Errors
    /// If the source can't be read, the options don't suit it, or no plan fits the memory limit.
    pub fn new(source: &Node, target: Arc<dyn Store>, path: &str, options: Options) -> Result<Self> {
        Self::from_source(Dataset::of_node(source)?, target, path, options)
    }

    /// As [`new`](Self::new), from any kind of source.
    #[doc(hidden)]
    pub fn from_source(
        source: Dataset,
        store: Arc<dyn Store>,
        path: &str,
        mut options: Options,
    ) -> Result<Self> {
        let Dataset { nodes, origin, history, mut warnings } = source;
        let path = path.trim_matches('/').to_owned();
        let scratch = ScratchPlace::new(options.scratch.clone(), &*store, &path);
        let target = target::at(store.clone(), &path, scratch.clone());
        let appending = Appending::begin((&store, &path), &*target, &mut options)?;
        let mut spec = Spec::resolve(nodes, &*origin, &options, target.is_plain())?;
        let append = appending.map(|appending| appending.aim(&mut spec, &origin, &options)).transpose()?;
        // A target that grows is a copy of no one snapshot.
        let history = history.filter(|_| append.is_none());
        let stored = spec.arrays.iter().map(|array| {
            let open = if array.keeps_chunks { StoredArray::undecoded } else { StoredArray::new };
            let stored = open(store.clone(), &join_key(&path, &array.path), &array.target)?;
            Ok(array
                .tail
                .iter()
                .fold(stored, |stored, tail| stored.starting_at(tail.axis, tail.first_object())))
        });
        let stored = stored.collect::<Result<Vec<_>>>()?;

        let threads = options.threads.unwrap_or_else(Pipeline::default_threads);
        let all_scratch = scratch.room(options.max_scratch);
        let caches = pyramids::CacheRoom::new(&spec.arrays, &scratch, all_scratch);
        let (max_scratch, metadata_bytes) =
            (all_scratch - caches.bytes, limits::metadata_bytes(&spec, &*origin));
        let place = limits::place_with(&*origin, metadata_bytes);
        let mut plan = Plan::new(spec.arrays.iter().zip(&stored).map(|(array, stored)| {
            let mut input = costs::plan_input(array, stored, scratch.store.profile(), threads);
            input.fixed += metadata_bytes;
            let request = Request {
                path: array.path.clone(),
                place: place.clone(),
                selection: array.selection.clone(),
                source: array.original.layout().clone(),
                target: array.tail.as_ref().map_or(&array.target, |tail| &tail.whole).layout().clone(),
                input: caches.describe(array, input),
                views: costs::views(array),
                max_mem: options.max_mem,
                max_scratch,
            };
            request.plan()
        }))?;

        plan.appended = append.as_ref().map(|append| append.summary.clone());
        let plan = plan.with_advice();
        warnings.extend(limits::scratch_warning(options.max_scratch, all_scratch, &scratch, &plan));
        warnings.extend_from_slice(&spec.warnings);
        warnings.extend(files::warning(&origin.inventory().other_files, options.other_files)?);
        let mut can_stage = store.can_rename();
        if options.if_exists == IfExists::Overwrite
            && target.is_plain()
            && documents::format_at(&*store, &path)?.is_some()
        {
            let scratch_beside = if scratch.is_in_target { plan.scratch_bytes() } else { 0 };
            can_stage = replace::can_stage(&*store, spec.arrays.iter(), scratch_beside)?;
            if !can_stage {
                let why = if store.can_rename() {
                    "its disk has no room for both"
                } else {
                    "its store can't rename"
                };
                warnings.push(format!(
                    "{} is deleted before its replacement is written, as {why}; to keep it until then, write to \
                     another place or to a repository",
                    store.describe(&path)
                ));
            }
        }
        let (plan, left_unfinished) = (plan.with_warnings(&warnings), false.into());
        Ok(Self {
            origin,
            history,
            spec,
            options,
            plan,
            store,
            path,
            target,
            append,
            stored,
            scratch,
            caches,
            can_stage,
            left_unfinished,
        })
    }

    /// Lets a whole run into a versioned store be resumed. An append is simply run again.
    #[doc(hidden)]
    pub fn set_journal(&mut self, journal: Arc<dyn target::Journal>) {
        if self.options.append.is_none() {
            self.target.set_journal(journal);
        }
    }

    /// What a fresh run will do.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs the whole job, and publishes the target.
    ///
    /// # Errors
    /// If the target is taken, or overlaps the source; then nothing is written. After any later failure the new
    /// target doesn't open, and can be resumed. That includes a source that changes while it is read
    /// ([`SourceChanged`](crate::Error::SourceChanged)), and a target that another run takes over
    /// ([`TargetLost`](crate::Error::TargetLost)).
    pub fn run(&self) -> Result<Report> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// As [`run`](Self::run), and calls `progress` on this thread several times a second.
    ///
    /// # Errors
    /// As `run`, and [`Error::Cancelled`](crate::Error::Cancelled) soon after `progress` breaks.
    pub fn run_with(&self, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        match &self.append {
            Some(append) => self.run_append(append, &mut progress),
            None => self.run_whole(self.options.if_exists, &mut progress),
        }
    }

    /// Whether the last run or part on this value failed after it had claimed a target that can be resumed.
    pub fn can_resume(&self) -> bool {
        self.left_unfinished.load(Ordering::Relaxed)
    }

    /// Claims the target for a job that will run in parts, and gives the ticket that the parts share. On a
    /// plain store this may be left out: the first part then claims it, and the others find the ticket there.
    ///
    /// # Errors
    /// As [`run`](Self::run) before it writes.
    pub fn start(&self) -> Result<Ticket> {
        self.refuse_append_in_parts()?;
        let Some(claim) = self.claim(Role::Start, self.options.if_exists, None)? else {
            return Ok(Ticket { text: String::new(), stages: 0 });
        };
        let mut record = claim.record().clone();
        if !self.target.is_plain() {
            record.source_versions = self.source_versions()?;
        }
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
        self.run_share(Some(part), ticket, &mut progress)
    }

    /// Checks a job that ran in parts, publishes it, and deletes its scratch.
    ///
    /// # Errors
    /// [`Error::Incomplete`](crate::Error::Incomplete) if a part is missing. A versioned target can't tell: its
    /// caller must know.
    pub fn finish(&self, ticket: Option<&str>) -> Result<Report> {
        self.run_share(None, ticket, &mut |_| ControlFlow::Continue(()))
    }
}

//! A rechunk between two locations of any kind.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use rechunk::source::{SourceNode, Variables};
use rechunk::{Job, Options, Plan, Progress, Report};
use zarr_array::Node;
use zarr_array::store::{Sending, Store};
use zarr_manifest::{CommitOptions, Session, SnapshotId};

use crate::icechunk::{self, PendingCommit};
use crate::journal::JobJournal;
use crate::repo::{check_apart, refusal};
use crate::{Error, Location, Place, Result, Source};

/// A planned rechunk from one [`Location`] to another. Making one writes nothing.
///
/// A source in a repository is read from one snapshot. A target in a repository is written as one commit, so
/// it may be the source itself. A [fork](Session::fork) is not committed, but left for its owner to merge.
#[derive(Debug)]
pub struct Rechunk {
    job: Job,
    /// The target's session, and the message for its commit.
    commit: Option<(Session, String)>,
    committed: OnceLock<SnapshotId>,
    icechunk: Option<PendingCommit>,
    /// The target's place, if arrays there are among those that are read.
    copied_target: Option<String>,
}

impl Rechunk {
    /// Plans a copy of `source` at `target`.
    ///
    /// # Errors
    /// If a location can't be opened, the options don't suit the source, or no plan fits the memory limit.
    pub fn new(source: &Location, target: &Location, options: Options) -> Result<Self> {
        target.check_target_of(source)?;
        let sending = target.sending();
        let (place, mut opened) = sending.both(|| target.resolve_target(), || source.open_source())?;
        // A snapshot is read after the target's: a commit between the two is then a conflict, and not overwritten.
        let is_snapshot = matches!(&opened, Source::Zarr(node, ..) if node.store().is_versioned());
        if sending == Sending::AtOnce && is_snapshot && place.store.is_versioned() {
            opened = source.open_source()?;
        }
        let icechunk = PendingCommit::of(&place, source.as_str(), source.options())?;
        Ok(Self { icechunk, ..Self::of_source(opened, place, options)? })
    }

    /// As [`new`](Self::new), between places that are open. It [sets the memory](Session::set_memory) of
    /// their sessions to a small part of the limit.
    ///
    /// # Errors
    /// As `new`.
    pub fn between(source: Place, target: Place, options: Options) -> Result<Self> {
        let node = Node::open(source.store, &source.path)?;
        Self::of_source(Source::Zarr(node, source.session, Variables::default()), target, options)
    }

    /// As [`between`](Self::between), from any kind of source.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    #[doc(hidden)]
    pub fn of_source(source: Source, target: Place, options: Options) -> Result<Self> {
        let reader = source.session().cloned();
        let options = reading(reader.as_ref(), options);
        let inside = path_in_source(&source, &target).map(|path| format!("{path}/"));
        let dataset = source.into_dataset()?;
        let is_copied = |inside: &String| {
            let mut arrays =
                dataset.nodes.iter().filter(|(_, node)| matches!(node, Ok(SourceNode::Array(_))));
            arrays.any(|(path, _)| path.starts_with(inside))
        };
        let copied_target = inside.filter(is_copied).map(|_| target.store.describe(&target.path));
        let options = icechunk::prepare(&dataset, Some(&target), options)?;
        let (max_mem, scratch) = options.resources();
        for home in reader.iter().chain(&target.session).map(|session| session.repository().store()) {
            let mut plain = dataset.origin.places();
            plain.push((target.store.clone(), target.path.clone()));
            plain.extend(scratch.map(|scratch| (scratch.clone(), String::new())));
            plain.iter().try_for_each(|(store, path)| check_apart(&**store, path, &**home))?;
        }
        if let Some(session) = &target.session {
            session.set_memory(session_memory(max_mem));
        }
        let from = dataset.origin.describe("");
        let mut job = Job::from_source(dataset, target.store, &target.path, options)?;
        if let Some(journal) =
            target.session.as_ref().and_then(|session| JobJournal::of(session, &target.path))
        {
            job.set_journal(Arc::new(journal));
        }
        let commit = target.session.map(|session| {
            let version = reader.map_or(String::new(), |reader| format!(" at {}", reader.snapshot_id()));
            (session, format!("{} {from}{version} to /{}", verb(&job), target.path))
        });
        Ok(Self { job, commit, committed: OnceLock::new(), icechunk: None, copied_target })
    }

    /// The session of a target in a repository. Whoever runs the job in parts must commit it.
    pub fn session(&self) -> Option<&Session> {
        self.commit.as_ref().map(|(session, _)| session)
    }

    /// The snapshot that a run into a repository has committed.
    pub fn snapshot(&self) -> Option<SnapshotId> {
        self.committed.get().copied()
    }

    /// The id of the snapshot that a run has committed, and its branch, in a repository of zgrid's or of Icechunk's.
    pub fn committed(&self) -> Option<(String, String)> {
        match &self.icechunk {
            Some(icechunk) => icechunk.committed(),
            None => Some((self.snapshot()?.to_string(), self.session()?.branch()?.to_owned())),
        }
    }

    /// Whether the target is in Icechunk, where a stopped job starts again.
    #[doc(hidden)]
    pub fn writes_icechunk(&self) -> bool {
        self.icechunk.is_some()
    }

    /// The plan for a new target in the working folder.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn plan(source: &Location, options: Options) -> Result<Plan> {
        let target = Arc::new(crate::store::LocalStore::new("."));
        let source = source.open_source()?;
        let options = reading(source.session(), options);
        let dataset = source.into_dataset()?;
        let options = icechunk::prepare(&dataset, None, options)?;
        Ok(Job::from_source(dataset, target, "", options)?.plan().clone())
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
        self.concluded(self.job.run_with(progress)?)
    }

    /// Publishes a job that ran in parts. A target in a repository needs the text of the ticket that they shared.
    ///
    /// # Errors
    /// As [`Job::finish`].
    pub fn finish(&self, ticket: Option<&str>) -> Result<Report> {
        self.concluded(self.job.finish(ticket)?)
    }

    /// Brings an earlier copy up to date, and rewrites only the chunks that the source's changes touch. Where
    /// there is no copy yet, it is [`run`](Self::run), which [`IfExists::Resume`](rechunk::IfExists::Resume) lets go on
    /// after a stop. The report's plan is that of a whole rechunk.
    ///
    /// # Errors
    /// As [`Job::run`]; and if the source is not a snapshot, or the target was not copied from one.
    pub fn update(&self) -> Result<Report> {
        self.update_with(|_| ControlFlow::Continue(()))
    }

    /// As [`update`](Self::update), and calls `progress` on this thread several times a second.
    ///
    /// # Errors
    /// As `update` and [`Job::run_with`].
    pub fn update_with(&self, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        if !self.job.has_history() {
            return Err(Error::NoHistory);
        }
        if let Some(place) = &self.copied_target {
            return Err(refusal(format!(
                "{place} lies inside its source, so each update would copy it into itself; leave it out with --vars \
                 or --drop-vars"
            )));
        }
        self.concluded(self.job.update(progress)?)
    }

    /// Commits a target in a repository.
    fn concluded(&self, report: Report) -> Result<Report> {
        if let Some(icechunk) = &self.icechunk {
            icechunk.commit(verb(&self.job))?;
        }
        if let Some((session, message)) = self.commit.as_ref().filter(|(session, _)| !session.is_fork()) {
            match session.commit(CommitOptions::new(message).rebase(true)) {
                Err(zarr_manifest::Error::NoChanges) => {}
                id => _ = self.committed.set(id?),
            }
        }
        Ok(report)
    }
}

/// The target's path from the source, if it lies inside that in one repository.
fn path_in_source(source: &Source, target: &Place) -> Option<String> {
    let home = |store: &dyn Store, session: Option<&Session>| match session {
        Some(session) => session.repository().store().canonical(""),
        None => icechunk::version_of(store)?.home.canonical(""),
    };
    let Source::Zarr(node, session, _) = source else { return None };
    if home(&**node.store(), session.as_ref())? != home(&*target.store, target.session.as_ref())? {
        return None;
    }
    let below = match node.path() {
        "" => target.path.as_str(),
        root => target.path.strip_prefix(root)?.strip_prefix('/')?,
    };
    Some(below.to_owned()).filter(|below| !below.is_empty())
}

/// The first word of a commit's message.
fn verb(job: &Job) -> &'static str {
    if job.plan().appended().is_some() { "Append" } else { "Rechunk" }
}

/// A session's chunk references count against the limit, and fewer of them cost only a little speed.
fn session_memory(max_mem: u64) -> usize {
    (max_mem / 32).clamp(256 << 10, 16 << 20) as usize
}

fn reading(session: Option<&Session>, options: Options) -> Options {
    let Some(session) = session else { return options };
    session.set_memory(session_memory(options.resources().0));
    match session.has_uncommitted_changes() {
        true => options,
        false => options.source_version(session.snapshot_id().to_string()),
    }
}

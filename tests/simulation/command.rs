//! The commands that a history runs.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use grid_introspect::rechunk::{self, ChunkSpec, IfExists, Job, Options, Part};
use grid_introspect::repo::{self, Repository};
use grid_introspect::store::Store;
use grid_introspect::{Node, Place, Rechunk, ZarrFormat};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Run(IfExists),
    /// One of two parts, in each stage in turn.
    Part(u64),
    Finish,
    /// Both parts and then the finish, as a job array or Dask runs them.
    Cluster(IfExists),
    Update,
    Export,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Command {
    pub(crate) kind: Kind,
    /// Which of the history's sources it reads, and which of the layouts it writes.
    pub(crate) source: usize,
    pub(crate) layout: usize,
}

/// Chunks, shards, and whether memory is so tight that it takes two passes.
pub(crate) const LAYOUTS: [(&str, Option<&str>, bool); 5] = [
    ("t=1,x=-1", None, false),
    ("t=2,x=32", None, false),
    ("t=1,x=32", Some("t=2,x=64"), false),
    ("t=-1,x=16", None, true),
    ("t=2,x=-1", None, false),
];

/// What a process reads and writes.
pub(crate) struct Stores {
    pub(crate) source: Arc<dyn Store>,
    pub(crate) repository: Repository,
    pub(crate) target: Arc<dyn Store>,
    pub(crate) scratch: Arc<dyn Store>,
}

impl Command {
    /// Whether its success says that the target is complete.
    pub(crate) fn publishes(self) -> bool {
        !matches!(self.kind, Kind::Part(_))
    }

    fn options(self, stores: &Stores, if_exists: IfExists) -> Options {
        let (chunks, shards, _) = LAYOUTS[self.layout];
        let options = Options::default().chunks(chunks.parse::<ChunkSpec>().unwrap()).threads(1);
        let options = options.scratch(stores.scratch.clone()).if_exists(if_exists);
        match shards {
            Some(shards) => options.shards(shards.parse::<ChunkSpec>().unwrap()),
            None if self.layout == 4 && self.kind != Kind::Update => options.format(ZarrFormat::V2),
            None => options,
        }
    }

    fn job(self, stores: &Stores, if_exists: IfExists) -> Result<Job, grid_introspect::Error> {
        let source = Node::open(stores.source.clone(), "")?;
        let job = Job::new(&source, stores.target.clone(), "", self.options(stores, if_exists))?;
        match job.plan().with_max_mem(0) {
            Err(rechunk::Error::TooLittleMemory { needed, .. }) if LAYOUTS[self.layout].2 => {
                let options = self.options(stores, if_exists).max_mem(needed + 64);
                Ok(Job::new(&source, stores.target.clone(), "", options)?)
            }
            _ => Ok(job),
        }
    }

    /// Tells whether the job went through scratch.
    pub(crate) fn run(self, stores: &Stores) -> Result<bool, grid_introspect::Error> {
        let part = |job: &Job, stage, index, ticket| {
            job.run_part(Part::new(stage, index, 2)?, ticket, |_| Continue(()))
        };
        let report = match self.kind {
            Kind::Run(if_exists) => self.job(stores, if_exists)?.run()?,
            Kind::Finish => self.job(stores, IfExists::Refuse)?.finish(None)?,
            Kind::Part(index) => {
                let job = self.job(stores, IfExists::Refuse)?;
                (0..job.plan().stages()).try_for_each(|stage| part(&job, stage, index, None).map(drop))?;
                return Ok(false);
            }
            Kind::Cluster(if_exists) => {
                let job = self.job(stores, if_exists)?;
                let ticket = job.start()?;
                for (stage, index) in (0..ticket.stages).flat_map(|stage| [(stage, 0), (stage, 1)]) {
                    job.run_part(Part::new(stage, index, 2)?, Some(&ticket.text), |_| Continue(()))?;
                }
                job.finish(Some(&ticket.text))?
            }
            Kind::Update => {
                let source = Place::in_session(stores.repository.readonly_session("main")?, "");
                let options = self.options(stores, IfExists::Resume);
                Rechunk::between(source, Place::new(stores.target.clone(), ""), options)?.update()?
            }
            Kind::Export => {
                repo::export(&Node::open(stores.source.clone(), "")?, stores.target.clone())?;
                return Ok(false);
            }
        };
        Ok(report.plan.scratch_bytes() > 0)
    }
}

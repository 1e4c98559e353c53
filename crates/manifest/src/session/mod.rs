//! Sessions: one view of a hierarchy, and the changes made to it.

mod commit;
mod contents;
mod documents;
mod fork;
mod jobs;
mod keys;
mod listing;
mod nodes;
mod open;
mod reindex;
mod revert;
mod roll;
mod roll_in;
mod shift;
mod store;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use zarr_array::store::Store;

pub use self::commit::CommitOptions;
pub(crate) use self::fork::Parcel;
pub use self::jobs::SavedJob;
pub use self::keys::StoredValue;
pub use self::roll::{Roll, RollReport};
pub(crate) use self::shift::{edges_of, widened_axes};
use crate::catalog::Catalog;
use crate::changes::Changes;
use crate::id::Id;
use crate::node_cache::DEFAULT_MEMORY;
use crate::objects::Objects;
use crate::snapshot::Snapshot;
use crate::{Error, Repository, Result, SnapshotId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    ReadOnly,
    Writable,
    Fork,
}

/// A view of one snapshot, with the changes made since. It is a [`Store`].
///
/// Clones are the same session. Every method may be called from many threads at once, and one that fails
/// leaves all values as they were. Nobody else sees the changes before [`commit`](Self::commit).
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    repository: Repository,
    objects: Arc<Objects>,
    mode: Mode,
    branch: Option<String>,
    state: RwLock<State>,
    creating: Mutex<()>,
}

/// The changes between two moments at which a session was forked, copied or committed. A session and its
/// forks tell by the ids which changes they have in common.
#[derive(Clone)]
struct Step {
    id: Id,
    changes: Arc<Changes>,
}

#[derive(Clone)]
struct State {
    base: SnapshotId,
    /// No object that the session has added is named after an earlier log entry.
    epoch: u64,
    catalog: Catalog,
    steps: Vec<Step>,
    /// The changes since the last step.
    changes: Changes,
    /// Commits that may have been published, each with the number of steps in it.
    doubts: Vec<(SnapshotId, usize)>,
    /// The keys of job records that hold some of these changes, and end with their commit.
    jobs: BTreeSet<String>,
    memory: usize,
    /// What the catalog's edits take, kept up so that a write needn't visit every array.
    edit_bytes: usize,
}

impl State {
    fn new(base: SnapshotId, epoch: u64, catalog: Catalog, steps: Vec<Step>) -> Self {
        let (changes, doubts, jobs) = Default::default();
        Self { base, epoch, catalog, steps, changes, doubts, jobs, memory: DEFAULT_MEMORY, edit_bytes: 0 }
    }

    fn end_step(&mut self) -> Result<()> {
        if !self.changes.is_empty() {
            let id = Id::random()?;
            self.steps
                .push(Step { id, changes: Changes::union([&std::mem::take(&mut self.changes)]).into() });
        }
        Ok(())
    }

    fn has_changes(&self) -> bool {
        !self.steps.is_empty() || !self.changes.is_empty()
    }

    fn edit_budget(&self) -> usize {
        self.memory / 2
    }

    fn set_catalog(&mut self, catalog: Catalog) {
        (self.edit_bytes, self.catalog) = (catalog.edit_bytes(), catalog);
    }
}

impl Session {
    pub(crate) fn open(
        repository: &Repository,
        mode: Mode,
        branch: Option<&str>,
        snapshot: &Snapshot,
        epoch: u64,
    ) -> Result<Self> {
        let objects = Arc::new(Objects::new(Arc::clone(&repository.store), epoch));
        let state = State::new(snapshot.id, epoch, Catalog::load(&objects, &snapshot.catalog)?, Vec::new());
        Ok(Self::new(repository, objects, mode, branch.map(str::to_owned), state))
    }

    fn new(
        repository: &Repository,
        objects: Arc<Objects>,
        mode: Mode,
        branch: Option<String>,
        state: State,
    ) -> Self {
        Self(Arc::new(Shared {
            repository: repository.clone(),
            objects,
            mode,
            branch,
            state: state.into(),
            creating: Mutex::default(),
        }))
    }

    /// The session, in the form that arrays, groups and the rechunker take.
    pub fn store(&self) -> Arc<dyn Store> {
        Arc::new(self.clone())
    }

    /// The repository that it belongs to.
    pub fn repository(&self) -> &Repository {
        &self.0.repository
    }

    /// The snapshot that it builds on: the one it opened at, or last committed or rebased to.
    pub fn snapshot_id(&self) -> SnapshotId {
        self.state().base
    }

    /// The branch that it was opened on, if it was.
    pub fn branch(&self) -> Option<&str> {
        self.0.branch.as_deref()
    }

    /// Whether it refuses writes.
    pub fn is_read_only(&self) -> bool {
        self.0.mode == Mode::ReadOnly
    }

    /// Whether it came from [`fork`](Self::fork), so that it is merged rather than committed.
    pub fn is_fork(&self) -> bool {
        self.0.mode == Mode::Fork
    }

    /// Whether anything has been written or deleted since its snapshot.
    pub fn has_uncommitted_changes(&self) -> bool {
        self.state().has_changes()
    }

    /// Sets the memory for chunk references, read and written; 16 MiB at first. A session that writes more
    /// than fit moves them to the store early, so less memory costs only speed.
    pub fn set_memory(&self, bytes: usize) {
        self.state_mut().memory = bytes;
        self.objects().nodes.set_budget(bytes / 2);
    }

    /// Goes back to its snapshot.
    ///
    /// # Errors
    /// If the session is read-only, or the store fails.
    pub fn discard_changes(&self) -> Result<()> {
        let mut state = self.writing()?;
        let snapshot = Snapshot::load(&*self.objects().store, state.base)?;
        let catalog = Catalog::load(self.objects(), &snapshot.catalog)?;
        *state = State {
            memory: state.memory,
            ..State::new(state.base, self.objects().epoch(), catalog, Vec::new())
        };
        Ok(())
    }

    fn objects(&self) -> &Objects {
        &self.0.objects
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.0.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.0.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn check_writable(&self) -> Result<()> {
        if self.is_read_only() { Err(Error::ReadOnly) } else { Ok(()) }
    }

    fn writing(&self) -> Result<RwLockWriteGuard<'_, State>> {
        self.check_writable().map(|()| self.state_mut())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Session").field("repository", &self.objects().store.describe("")))
            .field("mode", &self.0.mode)
            .field("branch", &self.0.branch)
            .finish_non_exhaustive()
    }
}

//! Writing one commit from many processes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{Mode, Session, State, Step};
use crate::catalog::Catalog;
use crate::changes::Changes;
use crate::error::invalid;
use crate::objects::{Objects, Value};
use crate::wire::{self, Decoded, Decoder, Encoder, Fault};
use crate::{Error, Repository, Result, SnapshotId};

const KIND: u8 = b'S';

/// A session on its way to another process. All that it refers to is in the store.
pub(crate) struct Parcel {
    is_fork: bool,
    pub(super) branch: Option<String>,
    pub(super) base: SnapshotId,
    pub(super) epoch: u64,
    pub(super) catalog: Value,
    pub(super) steps: Vec<Step>,
}

impl Parcel {
    pub(super) fn encode(&self, to: &mut Encoder) {
        to.uint(self.is_fork.into());
        to.option(self.branch.as_deref(), Encoder::text);
        to.id(self.base.0);
        to.uint(self.epoch);
        self.catalog.encode(to);
        to.list(&self.steps, |to, step| {
            to.id(step.id);
            to.append(&step.changes.encode());
        });
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        Ok(Self {
            is_fork: from.uint()? == 1,
            branch: from.option(Decoder::text)?,
            base: SnapshotId(from.id()?),
            epoch: from.uint()?,
            catalog: Value::decode(from)?,
            steps: from.list(|from| Ok(Step { id: from.id()?, changes: Changes::decode(from)?.into() }))?,
        })
    }
}

impl Session {
    /// A session that starts from this one's present state, to be written to on its own and then given to
    /// [`merge`](Self::merge). Each copy made by [`to_bytes`](Self::to_bytes) is a fork of its own.
    ///
    /// ```
    /// # use zarr_array::{Array, DataType, store::MemoryStore};
    /// # let repo = zarr_manifest::Repository::create(std::sync::Arc::new(MemoryStore::new()))?;
    /// let session = repo.writable_session("main")?;
    /// let array = Array::builder([2], DataType::Int32).chunks([1]).create(session.store(), "a")?;
    /// let sent = session.fork()?.to_bytes()?;
    /// for at in 0..2 {
    ///     let worker = repo.restore_session(&sent)?;
    ///     Array::open(worker.store(), "a")?.fill(at, 10 + at)?;
    ///     session.merge([&repo.restore_session(&worker.to_bytes()?)?])?;
    /// }
    /// assert_eq!(array.read::<i32>(..)?, [10, 11]);
    /// # Ok::<(), zarr_manifest::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the session is read-only.
    pub fn fork(&self) -> Result<Self> {
        let mut state = self.writing()?;
        state.end_step()?;
        let (objects, state) = (Arc::clone(&self.0.objects), State { doubts: Vec::new(), ..state.clone() });
        Ok(Self::new(&self.0.repository, objects, Mode::Fork, self.0.branch.clone(), state))
    }

    /// Takes in the changes of forks: all of them, or none. Forks can also be merged into each other.
    ///
    /// # Errors
    /// [`Error::Conflict`] by the rules of [`rebase`](Self::rebase), and [`Error::Invalid`] for a fork from
    /// before the session's last commit or rebase.
    pub fn merge<'a>(&self, forks: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let forks = forks.into_iter().map(|fork| fork.handed_to(self)).collect::<Result<Vec<_>>>()?;
        let (objects, mut state) = (self.objects(), self.writing()?);
        state.end_step()?;
        let mut merged = state.clone();
        let mut known: HashSet<_> = merged.steps.iter().map(|step| step.id).collect();
        // What a fork hasn't seen, kept up across forks that have seen the same.
        let (mut seen, mut unseen) = (None, Changes::default());
        for fork in forks {
            if fork.base != merged.base {
                return Err(invalid!(
                    "the fork builds on snapshot {}, and the session on {}; merge forks before a commit or a rebase",
                    fork.base,
                    merged.base
                ));
            }
            let (shared, new): (Vec<_>, Vec<_>) =
                fork.steps.into_iter().partition(|step| known.contains(&step.id));
            let shared: HashSet<_> = shared.iter().map(|step| step.id).collect();
            if seen.as_ref() != Some(&shared) {
                let steps = merged.steps.iter().filter(|step| !shared.contains(&step.id));
                (unseen, seen) = (Changes::union(steps.map(|step| &*step.changes)), Some(shared));
            }
            let (theirs, mut conflicts) =
                (Changes::union(new.iter().map(|step| &*step.changes)), BTreeSet::new());
            theirs.conflicts(
                &unseen,
                |key| merged.catalog.agrees(objects, &fork.catalog, key),
                &mut conflicts,
            );
            if !conflicts.is_empty() {
                return Err(Error::Conflict(Vec::from_iter(conflicts)));
            }
            let budget = merged.edit_budget();
            merged.catalog.take_changes(objects, budget, &unseen, &fork.catalog, &theirs)?;
            merged.epoch = merged.epoch.min(fork.epoch);
            merged.jobs.extend(fork.jobs);
            unseen.extend(&theirs);
            known.extend(new.iter().map(|step| step.id));
            merged.steps.extend(new);
        }
        merged.edit_bytes = merged.catalog.edit_bytes();
        *state = merged;
        Ok(())
    }

    /// The state of this fork, with all that it refers to within reach of `session`.
    fn handed_to(&self, session: &Self) -> Result<State> {
        if !self.is_fork() {
            return Err(invalid!("only a fork can be merged; get one from `fork`"));
        }
        let mut state = self.state_mut();
        state.end_step()?;
        if !Arc::ptr_eq(&self.0.objects, &session.0.objects) {
            self.objects().flush()?;
            self.objects().store.sync()?;
        }
        Ok(state.clone())
    }

    /// Stores what the session holds in memory, and returns a few bytes from which
    /// [`Repository::restore_session`] makes it again in any process. They hold no location or credential.
    ///
    /// # Errors
    /// If the store fails.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (objects, mut state) = (self.objects(), self.state_mut());
        let mut record = Encoder::record(KIND);
        self.parcel(&mut state)?.encode(&mut record);
        objects.flush()?;
        objects.store.sync()?;
        record.into_record()
    }

    /// What it refers to is in the store after the next flush.
    pub(super) fn parcel(&self, state: &mut State) -> Result<Parcel> {
        state.end_step()?;
        let catalog = state.catalog.save(self.objects())?;
        state.edit_bytes = 0;
        let (branch, steps) = (self.0.branch.clone(), state.steps.clone());
        Ok(Parcel { is_fork: self.is_fork(), branch, base: state.base, epoch: state.epoch, catalog, steps })
    }
}

impl Repository {
    /// Makes a session again from [`Session::to_bytes`]. A fork is a fork again. Any other session comes
    /// back read-only, with its uncommitted changes in view, as nothing could commit what a copy wrote.
    ///
    /// # Errors
    /// If the bytes are damaged, or are from another repository.
    pub fn restore_session(&self, bytes: &[u8]) -> Result<Session> {
        let parcel = wire::record(bytes, KIND, Parcel::decode).map_err(|fault| match fault {
            Fault::Malformed(problem) => {
                invalid!("these bytes are not a session ({problem}); get them from `to_bytes`")
            }
            newer => newer.at("the session".to_owned()),
        })?;
        self.snapshot(&Default::default(), &parcel.base.into())?;
        let objects = Arc::new(Objects::new(Arc::clone(&self.store), parcel.epoch));
        let state =
            State::new(parcel.base, parcel.epoch, Catalog::load(&objects, &parcel.catalog)?, parcel.steps);
        let mode = if parcel.is_fork { Mode::Fork } else { Mode::ReadOnly };
        Ok(Session::new(self, objects, mode, parcel.branch, state))
    }
}

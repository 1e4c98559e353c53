//! Publishing a session's changes, and catching up with those of others.

use std::collections::BTreeSet;
use std::time::SystemTime;

use zarr_array::store::StoreErrorKind;
use zarr_meta::Attributes;

use super::{Mode, Session, State};
use crate::catalog::Catalog;
use crate::changes::Changes;
use crate::error::invalid;
use crate::id::Id;
use crate::log::{Head, Ref, RefKind};
use crate::snapshot::{Snapshot, micros};
use crate::{Conflict, ConflictKind, Error, Result, SnapshotId, parallel};

/// How to commit. A message alone converts into it.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct CommitOptions {
    pub(super) message: String,
    metadata: Attributes,
    time: Option<SystemTime>,
    allow_empty: bool,
    rebase: bool,
    /// An earlier snapshot whose objects the commit refers to, and which therefore must not have expired.
    pub(super) restores: Option<SnapshotId>,
}

impl CommitOptions {
    /// A plain commit with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// The writer's own entries.
    pub fn metadata(self, metadata: Attributes) -> Self {
        Self { metadata, ..self }
    }

    /// The time to record. By default the present.
    pub fn time(self, time: SystemTime) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Commits even if nothing has changed.
    pub fn allow_empty(self, allow_empty: bool) -> Self {
        Self { allow_empty, ..self }
    }

    /// Rebases whenever the branch has moved, so that only a conflict fails.
    pub fn rebase(self, rebase: bool) -> Self {
        Self { rebase, ..self }
    }
}

impl From<&str> for CommitOptions {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<String> for CommitOptions {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl Session {
    /// Publishes all changes as one snapshot on the session's branch. The session goes on from there.
    ///
    /// # Errors
    /// [`Error::BranchMoved`] if someone else committed first, or with [`CommitOptions::rebase`]
    /// [`Error::Conflict`]. [`Error::NoChanges`]. [`Error::Expired`] if a collection has overtaken the
    /// session. After any error the changes are still there, and committing again is safe.
    pub fn commit(&self, options: impl Into<CommitOptions>) -> Result<SnapshotId> {
        let (options, branch, mut state) = (options.into(), self.own_branch()?, self.writing()?);
        state.end_step()?;
        loop {
            let head = self.0.repository.log.head()?;
            if self.settle_doubts(&mut state, &head, branch)? && !state.has_changes() {
                return Ok(state.base);
            }
            if !state.has_changes() && !options.allow_empty {
                return Err(Error::NoChanges);
            }
            if options.rebase {
                self.rebase_to(&mut state, &head, branch)?;
            }
            // A commit in doubt may land even now, and then it is what moved the branch.
            let may_be_own = !state.doubts.is_empty() && head.expect(branch, state.base).is_ok();
            match self.publish(&mut state, &head, branch, &options) {
                Err(Error::BranchMoved { .. }) if options.rebase || may_be_own => {}
                outcome => return outcome,
            }
        }
    }

    /// Moves the session to where its branch is now, with its own changes on top.
    ///
    /// # Errors
    /// [`Error::Conflict`] if a commit in between touched what this session did.
    pub fn rebase(&self) -> Result<()> {
        let (branch, mut state) = (self.own_branch()?, self.writing()?);
        state.end_step()?;
        let head = self.0.repository.log.head()?;
        self.settle_doubts(&mut state, &head, branch)?;
        self.rebase_to(&mut state, &head, branch)
    }

    fn own_branch(&self) -> Result<&str> {
        match (self.0.mode, self.branch()) {
            (Mode::Writable, Some(branch)) => Ok(branch),
            (Mode::Fork, _) => Err(invalid!("a fork can't commit or rebase; merge it into its session")),
            _ => Err(Error::ReadOnly),
        }
    }

    fn publish(
        &self,
        state: &mut State,
        head: &Head,
        branch: &str,
        options: &CommitOptions,
    ) -> Result<SnapshotId> {
        let (objects, base, epoch) = (self.objects(), state.base, state.epoch);
        let check = |head: &Head| {
            check_horizon(head, epoch)?;
            if let Some(restored) = options.restores {
                self.0.repository.readable(head, &restored.into())?;
            }
            head.expect(branch, base)
        };
        check(head)?;
        let snapshot = Snapshot {
            id: SnapshotId(Id::random()?),
            parent: Some(base),
            seen: head.entry.number,
            time: micros(options.time.unwrap_or_else(SystemTime::now)),
            message: options.message.clone(),
            metadata: options.metadata.clone(),
            catalog: state.catalog.save(objects)?,
            changes: objects.put_block(&state.all_changes().encode())?,
        };
        state.edit_bytes = 0;
        objects.flush()?;
        snapshot.save(&*objects.store)?;
        objects.store.sync()?;
        let published = self.0.repository.log.append(|next| {
            check(next)
                .map(|()| next.set_ref(branch, Some(Ref { kind: RefKind::Branch, snapshot: snapshot.id })))
        });
        if let Err(Error::InDoubt(_)) = published {
            state.doubts.push((snapshot.id, state.steps.len()));
        }
        state.epoch = published?.entry.number;
        objects.set_epoch(state.epoch);
        (state.base, state.steps, state.doubts) = (snapshot.id, Vec::new(), Vec::new());
        // The commit stands whether or not this works. A job that finds its record again sees the conflict.
        for key in std::mem::take(&mut state.jobs) {
            let _ = objects.store.delete(&key);
        }
        Ok(snapshot.id)
    }

    /// Looks in the branch for a commit whose outcome was never learnt, and goes on from it if it is there.
    fn settle_doubts(&self, state: &mut State, head: &Head, branch: &str) -> Result<bool> {
        if state.doubts.is_empty() {
            return Ok(false);
        }
        let first = self.commits_since(head, branch, state.base)?.and_then(|mut commits| commits.pop());
        let landed = state.doubts.iter().find(|(id, _)| first.as_ref().is_some_and(|first| first.id == *id));
        let Some(&(id, steps)) = landed else { return Ok(false) };
        self.objects().store.sync()?;
        state.base = id;
        state.steps.drain(..steps);
        state.doubts.clear();
        Ok(true)
    }

    /// The commits of a branch after `base`, newest first; `None` if it doesn't descend from that.
    fn commits_since(&self, head: &Head, branch: &str, base: SnapshotId) -> Result<Option<Vec<Snapshot>>> {
        let (tip, mut commits) = (head.lookup(RefKind::Branch, branch)?, Vec::new());
        let mut history = self.0.repository.history([tip]);
        while commits.last().map_or(Some(tip), |last: &Snapshot| last.parent) != Some(base) {
            let Some(commit) = history.next().transpose()? else { return Ok(None) };
            commits.push(commit);
        }
        Ok(Some(commits))
    }

    pub(super) fn rebase_to(&self, state: &mut State, head: &Head, branch: &str) -> Result<()> {
        let (objects, tip) = (self.objects(), head.lookup(RefKind::Branch, branch)?);
        if !state.has_changes() {
            // With nothing to carry over, it is as good as a new session.
            let catalog = Catalog::load(objects, &Snapshot::load(&*objects.store, tip)?.catalog)?;
            objects.flush()?;
            objects.set_epoch(head.entry.number);
            state.set_catalog(catalog);
            (state.base, state.epoch) = (tip, head.entry.number);
            return Ok(());
        }
        check_horizon(head, state.epoch)?;
        let reset =
            || Error::Conflict(vec![Conflict { path: branch.to_owned(), kind: ConflictKind::BranchReset }]);
        let commits = self.commits_since(head, branch, state.base)?.ok_or_else(reset)?;
        let Some(newest) = commits.first() else { return Ok(()) };
        let theirs = parallel::map(&*objects.store, &commits, |commit| {
            match objects.get_block(&commit.changes, Changes::decode) {
                // A collection keeps the changes of such a commit only if it has been a tip lately.
                Err(Error::Store(cause))
                    if cause.kind() == StoreErrorKind::Corrupt && head.is_expired(commit) =>
                {
                    Err(Error::Expired(format!(
                        "snapshot {} lies between this session and its branch, and has expired; start a new session",
                        commit.id
                    )))
                }
                outcome => outcome,
            }
        })?;
        let (theirs, ours) = (Changes::union(&theirs), state.all_changes());
        let mut catalog = Catalog::load(objects, &newest.catalog)?;
        let mut conflicts = BTreeSet::new();
        ours.conflicts(&theirs, |key| catalog.agrees(objects, &state.catalog, key), &mut conflicts);
        if !conflicts.is_empty() {
            return Err(Error::Conflict(Vec::from_iter(conflicts)));
        }
        catalog.take_changes(objects, state.edit_budget(), &theirs, &state.catalog, &ours)?;
        state.set_catalog(catalog);
        // Another commit has taken the place that one in doubt could have had.
        (state.base, state.doubts) = (tip, Vec::new());
        Ok(())
    }
}

impl State {
    /// The last step must have been ended.
    fn all_changes(&self) -> Changes {
        Changes::union(self.steps.iter().map(|step| &*step.changes))
    }
}

fn check_horizon(head: &Head, epoch: u64) -> Result<()> {
    if epoch >= head.entry.horizon {
        return Ok(());
    }
    Err(Error::Expired(
        "a collection has overtaken this session, so what it wrote may be gone; start a new session, and \
         collect with a longer grace period"
            .to_owned(),
    ))
}

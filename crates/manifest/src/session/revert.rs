//! Undoing one commit with another.
//!
//! A revert is a session that starts at the commit, holds what its parent held, and claims to have touched what
//! the commit touched. A rebase then carries that over all later commits, or finds the conflict.

use super::{CommitOptions, Mode, Session};
use crate::catalog::Catalog;
use crate::changes::Changes;
use crate::error::invalid;
use crate::log::RefKind;
use crate::objects::Objects;
use crate::path::split;
use crate::{ConflictKind, Error, Repository, Result, SnapshotId, Version};

impl Repository {
    /// Undoes one commit of a branch with a new commit. Later commits stand, and no chunk is copied. An empty
    /// message becomes `Revert "…"`, with the first line of the commit's own.
    ///
    /// ```
    /// # use zarr_array::{Array, DataType, store::MemoryStore};
    /// # let repo = zarr_manifest::Repository::create(std::sync::Arc::new(MemoryStore::new()))?;
    /// let session = repo.writable_session("main")?;
    /// let array = Array::builder([2], DataType::Int32).chunks([1]).create(session.store(), "a")?;
    /// session.commit("Make it")?;
    /// array.fill(0, 7)?;
    /// session.commit("A mistake")?;
    /// array.fill(1, 8)?;
    /// session.commit("Good work")?;
    ///
    /// repo.revert("main", "main~1", "Undo the mistake")?;
    /// assert_eq!(Array::open(repo.readonly_session("main")?.store(), "a")?.read::<i32>(..)?, [0, 8]);
    /// # Ok::<(), zarr_manifest::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Conflict`] if a later commit touched what this one did. [`Error::Expired`] if it or its parent has
    /// expired. [`Error::Invalid`] if it is not in the branch's history, or changed nothing.
    pub fn revert(
        &self,
        branch: &str,
        commit: impl Into<Version>,
        options: impl Into<CommitOptions>,
    ) -> Result<SnapshotId> {
        let head = self.log.head()?;
        head.lookup(RefKind::Branch, branch)?;
        let commit = self.readable(&head, &commit.into())?;
        let id = commit.id;
        let unchanged =
            || invalid!("snapshot {id} changed nothing, so there is nothing to revert; name another");
        let parent = self.readable(&head, &commit.parent.ok_or_else(unchanged)?.into())?;

        let session = Session::open(self, Mode::Writable, Some(branch), &commit, head.entry.number)?;
        let (objects, mut state) = (session.objects(), session.state_mut());
        let before = Catalog::load(objects, &parent.catalog)?;
        state.changes = objects.get_block(&commit.changes, Changes::decode)?;
        claim_what_shrinks(objects, &mut state.changes, &before, &Catalog::load(objects, &commit.catalog)?)?;
        state.set_catalog(before);
        drop(state);

        let mut options = options.into().rebase(true);
        options.restores = Some(parent.id);
        if options.message.is_empty() {
            options.message = format!("Revert \"{}\"", commit.message.lines().next().unwrap_or_default());
        }
        session.commit(options).map_err(|error| match error {
            Error::NoChanges => unchanged(),
            Error::Conflict(all) if all.iter().any(|one| one.kind == ConflictKind::BranchReset) => {
                invalid!("snapshot {id} is not in the history of {branch:?}; name the branch that holds it")
            }
            other => other,
        })
    }
}

/// Growing an array or making a group claims nothing. Undoing it must, or it would cut off later work there.
fn claim_what_shrinks(
    objects: &Objects,
    changes: &mut Changes,
    before: &Catalog,
    after: &Catalog,
) -> Result<()> {
    for key in changes.files.clone() {
        let (path, name) = split(&key);
        let shrinks = if before.arrays.contains_key(path) && after.arrays.contains_key(path) {
            before.metadata(objects, path)?.layout() != after.metadata(objects, path)?.layout()
        } else {
            matches!(name, "zarr.json" | ".zgroup") && !before.files.contains_key(&key)
        };
        if shrinks {
            changes.claim(path);
        }
    }
    Ok(())
}

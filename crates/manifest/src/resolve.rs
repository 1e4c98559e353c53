//! Finding the snapshot that a version names.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use zarr_array::store::StoreErrorKind;
use zarr_meta::text;

use crate::error::invalid;
use crate::log::Head;
use crate::snapshot::{self, Snapshot};
use crate::{Error, Repository, Result, SnapshotId, Version};

/// As in git. Fewer digits are more likely a mistyped name than an id.
const MIN_PREFIX: usize = 4;

impl Repository {
    pub(crate) fn snapshot(&self, head: &Head, version: &Version) -> Result<Snapshot> {
        let whole = match version {
            Version::Snapshot(id) => return self.snapshot_with_id(*id),
            Version::Name(name) => name.as_str(),
        };
        let (mut name, mut steps) = (whole, 0_u64);
        while !head.refs.contains_key(name)
            && let Some((start, more)) = split_steps(name)
        {
            (name, steps) = (start, steps.saturating_add(more));
        }
        let mut snapshot = match (head.refs.get(name), name.parse()) {
            (Some(found), _) => Snapshot::load(&*self.store, found.snapshot)?,
            (None, Ok(id)) => self.snapshot_with_id(id)?,
            (None, Err(_)) => self.snapshot_with_id(self.complete_id(head, name)?)?,
        };
        for taken in 0..steps {
            let Some(parent) = snapshot.parent else {
                let earlier = text::plural(taken, "earlier snapshot");
                return Err(Error::NotFound(format!(
                    "there is no snapshot {whole:?}, as {name:?} has {earlier}; `zgrid repo log` lists them"
                )));
            };
            snapshot = Snapshot::load(&*self.store, parent)?;
        }
        Ok(snapshot)
    }

    pub(crate) fn readable(&self, head: &Head, version: &Version) -> Result<Snapshot> {
        match self.snapshot(head, version)? {
            snapshot if head.is_expired(&snapshot) => Err(Error::Expired(format!(
                "snapshot {} has expired; use a later one, and tag those that must be kept",
                snapshot.id
            ))),
            snapshot => Ok(snapshot),
        }
    }

    fn snapshot_with_id(&self, id: SnapshotId) -> Result<Snapshot> {
        Snapshot::find(&*self.store, id)?.ok_or_else(|| {
            Error::NotFound(format!("there is no snapshot {id}; `zgrid repo log` lists those of a branch"))
        })
    }

    /// The one id that starts with `prefix`.
    fn complete_id(&self, head: &Head, prefix: &str) -> Result<SnapshotId> {
        let unknown = || head.unknown("branch, tag or snapshot", prefix);
        if prefix.len() < MIN_PREFIX || !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(unknown());
        }
        let mut ids = match self.snapshot_ids() {
            // A web server can't be listed.
            Err(Error::Store(error)) if error.kind() == StoreErrorKind::Unsupported => {
                self.history(head.tips()).map(|snapshot| Ok(snapshot?.id)).collect::<Result<_>>()?
            }
            listed => listed?,
        };
        let digits = prefix.to_ascii_lowercase();
        ids.retain(|id| id.to_string().starts_with(&digits));
        match (ids.pop_first(), ids.pop_first()) {
            (None, _) => Err(unknown()),
            (Some(id), None) => Ok(id),
            (Some(first), Some(second)) => {
                Err(invalid!("both {first} and {second} start with {prefix:?}; give more digits"))
            }
        }
    }

    /// The ids of all commit records.
    pub(crate) fn snapshot_ids(&self) -> Result<BTreeSet<SnapshotId>> {
        let mut ids = BTreeSet::new();
        self.store.list(snapshot::FOLDER, &mut |key| {
            ids.extend(crate::path::split(key).1.parse().ok().filter(|&id| snapshot::key(id) == key));
            ControlFlow::Continue(())
        })?;
        Ok(ids)
    }
}

/// `main` and 2 for `main~2`. A bare `~` is one step.
fn split_steps(name: &str) -> Option<(&str, u64)> {
    let (start, digits) = name.rsplit_once('~')?;
    if start.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some((start, if digits.is_empty() { 1 } else { digits.parse().unwrap_or(u64::MAX) }))
}

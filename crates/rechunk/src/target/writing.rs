//! Writing a whole plain target, and publishing it.
//!
//! A job goes through these states, each of which the same command can go on from:
//!
//! 1. Its record is there.
//! 2. `started`: earlier jobs are shut out, and the old node is gone unless it is kept. Chunks may be written.
//! 3. Only with a kept node: `checked`, when the new one is complete in the job's folder, and then `emptied`, when the
//!    old one has gone. The new one moves in.
//! 4. The root's metadata is there.
//! 5. The record is gone, and then the job's folder.

use std::ops::ControlFlow;
use std::sync::Arc;

use zarr_array::documents::{self, JOB_RECORD, Parents, Summaries};
use zarr_array::driver::Pipeline;
use zarr_array::store::{PutMode, Sending, Store, join_key};
use zarr_meta::{NodeMetadata, ZarrFormat};

use super::markers::Marker;
use super::owner::Owner;
use super::record::Old;
use super::{Claim, Claimed, Role};
use crate::spec::Nodes;
use crate::{Error, Result};

const STARTED: &str = "started";
const CHECKED: &str = "checked";
const EMPTIED: &str = "emptied";
/// The folders, in the job's, of its markers and of a new node while the old one is kept.
const MARKERS: &str = "done";
pub(super) const STAGED: &str = "new";

/// Sees that the job has started. The answer is `false` if it must not: since this run looked, another job has
/// come and published its target.
pub(super) fn start(owner: &Owner, is_resumed: bool) -> Result<bool> {
    let (store, path, old) = (&owner.store, owner.path.as_str(), owner.record.old);
    if owner.record.is_version_1() && old == Old::Absent || is_resumed && owner.has(STARTED)? {
        return Ok(true);
    }
    if !is_resumed && old == Old::Absent && start_alone(owner)? {
        return Ok(true);
    }
    owner.enter()?;
    if is_resumed && owner.has(STARTED)? {
        return Ok(true);
    }
    owner.remove_other_jobs()?;
    match old {
        Old::Absent if documents::format_at(&**store, path)?.is_some() => return Ok(false),
        Old::Absent | Old::Kept => put_started(owner)?,
        Old::Cleared => {
            Summaries::above(store, path)?.update(None)?;
            owner.set_aside(path, &[])?;
            owner.empty_bin()?;
            owner.set(STARTED)?;
        }
    }
    Ok(true)
}

/// Starts a job in two round trips if its record is all that is there, and tells whether that was so.
fn start_alone(owner: &Owner) -> Result<bool> {
    let list = || Ok(owner.store.list_dir(&owner.path)?);
    let ((), found) = owner.sending().both(|| owner.make_fence(), list)?;
    let is_alone =
        found.objects == [JOB_RECORD] && found.folders.iter().all(|name| *name == owner.record.folder());
    if is_alone && let Err(error) = owner.sending().both(|| owner.enter(), || put_started(owner)) {
        // If the job has been replaced, this removes the flag again.
        owner.check()?;
        return Err(error);
    }
    Ok(is_alone)
}

/// A power cut that takes this flag only has the place looked at again, so it isn't synced.
fn put_started(owner: &Owner) -> Result<()> {
    Ok(owner.fenced.put(&owner.job_key(STARTED), b"\n", PutMode::Unpublished)?)
}

pub(super) struct Writing {
    owner: Owner,
    is_resumed: bool,
}

impl Writing {
    /// Takes up a job that has started. One that was stopped while it published is published.
    pub(super) fn take_up(owner: Owner, role: Role, is_resumed: bool, nodes: &Nodes) -> Result<Claimed> {
        if role == Role::Whole {
            owner.enter()?;
        }
        let writing = Self { owner, is_resumed };
        if !is_resumed || !writing.was_checked(nodes)? {
            return Ok(Claimed::Owned(Box::new(writing)));
        }
        if matches!(role, Role::Start | Role::Part) {
            return Ok(Claimed::Written);
        }
        writing.owner.enter()?;
        let parents = writing.check_parents(nodes)?;
        writing.complete(nodes, parents)?;
        Ok(Claimed::Published)
    }

    fn is_staged(&self) -> bool {
        self.owner.record.old == Old::Kept
    }

    /// Metadata is written only after the check. That of the root alone proves nothing: a look at the target with
    /// zarr-python leaves an empty group there.
    fn was_checked(&self, nodes: &Nodes) -> Result<bool> {
        if self.is_staged() {
            return self.owner.has(CHECKED);
        }
        has_metadata(&*self.owner.store, &self.owner.path, nodes)
    }

    fn check_parents(&self, nodes: &Nodes) -> Result<Option<Parents>> {
        let Some((_, root)) = nodes.first() else { return Ok(None) };
        Ok(Some(Parents::check(&self.owner.store, &self.owner.path, root.format())?))
    }

    /// Opens a node whose members are complete, and ends the job.
    fn complete(self, nodes: &Nodes, parents: Option<Parents>) -> Result<()> {
        let Owner { store, path, .. } = &self.owner;
        let (Some((_, root)), Some(parents)) = (nodes.first(), parents) else { return Ok(()) };
        parents.create()?;
        let summaries = parents.summaries()?;
        if self.is_staged() {
            // Each flag is set even if it is there, as the run that set it may not have lived to sync it.
            self.owner.set(CHECKED)?;
            if !self.owner.has(EMPTIED)? {
                summaries.update(None)?;
                self.owner.set_aside(path, &[])?;
            }
            self.owner.set(EMPTIED)?;
            self.owner.move_in(&self.owner.job_key(STAGED), path)?;
        }
        self.write_root(root)?;
        store.sync()?;
        summaries.add(nodes)?;
        self.owner.close()
    }

    /// Writes the root's documents, and clears away what readers and stopped writers have left.
    fn write_root(&self, root: &NodeMetadata) -> Result<()> {
        let Owner { store, path, fenced, record, .. } = &self.owner;
        let ours = root.documents();
        // A large document goes up in parts, which the clearing would abandon.
        let is_small = ours.iter().all(|(_, text)| text.len() < 1 << 20);
        let sending = if is_small { self.owner.sending() } else { Sending::InTurn };
        let discard_unfinished = || {
            // Even a run that nothing stopped may leave an upload open, if it sent the request to start one twice.
            if store.profile().requests > 0 || record.is_version_1() {
                store.discard_unfinished(path)?;
            }
            Ok(())
        };
        let remove_foreign = || {
            let foreign =
                NodeMetadata::DOCUMENTS.into_iter().filter(|name| ours.iter().all(|(own, _)| own != name));
            sending.map(foreign, |name| self.remove_if_there(&join_key(path, name))).collect::<Result<()>>()
        };
        let write = || Ok(documents::write(&**fenced, path, root)?);
        sending.both(discard_unfinished, || sending.both(write, remove_foreign)).map(drop)
    }

    /// Removes a document that a reader has left in the other version of Zarr, where it might hide ours.
    fn remove_if_there(&self, key: &str) -> Result<()> {
        if self.owner.store.stat(key)?.is_some() {
            self.owner.fenced.delete(key)?;
        }
        Ok(())
    }
}

/// Whether each of these nodes is stored just so.
pub(crate) fn has_metadata(store: &dyn Store, path: &str, nodes: &Nodes) -> Result<bool> {
    for (below, node) in nodes {
        match documents::read(store, &join_key(path, below)) {
            Ok(Some(found)) if found.documents() == node.documents() => {}
            // A power cut may leave a document empty.
            Ok(_) | Err(zarr_array::Error::Metadata { .. }) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(true)
}

impl Claim for Writing {
    fn record(&self) -> &super::Record {
        &self.owner.record
    }

    fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    fn markers(&self) -> Result<Vec<Marker>> {
        let mut markers = Vec::new();
        if self.is_resumed {
            self.owner.store.list_info(&self.owner.job_key(MARKERS), &mut |key, info| {
                markers.extend(Marker::parse(key.rsplit('/').next().unwrap_or(key), info.modified));
                ControlFlow::Continue(())
            })?;
        }
        Ok(markers)
    }

    fn is_marked(&self, _: &str) -> bool {
        true
    }

    #[expect(clippy::misnamed_getters, reason = "a claim writes behind its fence")]
    fn store(&self) -> &Arc<dyn Store> {
        &self.owner.fenced
    }

    fn key(&self, below: &str) -> String {
        if self.is_staged() {
            self.owner.job_key(&join_key(STAGED, below))
        } else {
            join_key(&self.owner.path, below)
        }
    }

    fn chunk_store(&self, nth: usize, version: u64) -> Result<(Arc<dyn Store>, PutMode)> {
        let store = self.owner.for_array(nth, version)?;
        if self.is_staged() && self.owner.has(CHECKED)? {
            let message = "another run is publishing it; let that one finish".to_owned();
            return Err(Error::TargetLost { place: store.describe(&self.owner.path), message });
        }
        // A store that can't fence may write an unpublished object in place, where a second run would see half of it.
        let is_fenced = !Arc::ptr_eq(&store, &self.owner.store);
        Ok((store, if is_fenced { PutMode::Unpublished } else { PutMode::Replace }))
    }

    fn scratch(&self) -> (Arc<dyn Store>, String) {
        self.owner.scratch()
    }

    fn checkpoint(&self, markers: &[Marker]) -> Result<()> {
        let Owner { store, fenced, .. } = &self.owner;
        self.owner.enter()?;
        self.owner.check()?;
        store.sync()?;
        // A marker that a power cut takes only costs its work again, so none is synced.
        let put = |marker: &Marker| {
            fenced.put(&self.owner.job_key(&join_key(MARKERS, &marker.name())), &[], PutMode::Unpublished)
        };
        Ok(Pipeline::new(1, 1 + store.profile().requests).run(markers.iter(), |marker, _| put(marker))?)
    }

    fn exclude_others(&self) -> Result<()> {
        self.owner.enter()
    }

    fn publish(self: Box<Self>, nodes: &Nodes) -> Result<()> {
        let Owner { store, fenced, .. } = &self.owner;
        let ((), parents) = self.owner.sending().both(|| self.owner.check(), || self.check_parents(nodes))?;
        Pipeline::for_store(&**store).run(nodes.iter().skip(1).rev(), |(below, node), _| {
            let path = self.key(below);
            if node.format() == ZarrFormat::V2 {
                self.remove_if_there(&join_key(&path, "zarr.json"))?;
            }
            Ok::<_, Error>(documents::write(&**fenced, &path, node)?)
        })?;
        store.sync()?;
        self.complete(nodes, parents)
    }

    /// All of it serves `--resume`. If the job has been replaced, the check removes it.
    fn abandon(self: Box<Self>) -> Result<()> {
        self.owner.check()
    }
}

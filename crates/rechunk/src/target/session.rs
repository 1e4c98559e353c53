//! A target in a session of a repository. Nobody sees it before its caller commits, so it gets its metadata first,
//! and needs no lock. With a [`Journal`], each checkpoint of a whole run saves the session's changes together with
//! the record and the markers, and a later run goes on from there.

use std::sync::{Arc, Mutex};

use zarr_array::driver::lock;
use zarr_array::store::{PutMode, Store, join_key};
use zarr_array::{Node, documents};
use zarr_meta::{ArrayMetadata, NodeMetadata};

use super::journal::{Journal, Note, Restored};
use super::{Claim, ClaimRequest, Claimed, InPlace, Marker, Purpose, Record, Role, Target};
use crate::scratch::{Lease, ScratchPlace};
use crate::spec::{IfExists, Nodes};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(super) struct SessionTarget {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: String,
    pub(super) scratch: ScratchPlace,
    pub(super) journal: Option<Arc<dyn Journal>>,
}

impl SessionTarget {
    /// A new repository may have a root group that holds nothing.
    fn is_free(&self) -> Result<bool> {
        if documents::format_at(&*self.store, &self.path)?.is_none() {
            return Ok(true);
        }
        let is_bare =
            |node: NodeMetadata| matches!(node, NodeMetadata::Group(group) if group.attributes().is_empty());
        Ok(self.path.is_empty()
            && documents::read(&*self.store, "")?.is_some_and(is_bare)
            && self.store.list_dir("")?.folders.is_empty())
    }

    fn claim_for(&self, record: Record, role: Role, is_in_place: bool) -> Box<SessionClaim> {
        // Without a lease the job runs all the same, and only a kill would leave its scratch.
        let parent = self.scratch.parent().filter(|_| role == Role::Whole && record.uses_scratch());
        let lease = parent.and_then(|parent| Lease::take(parent.as_ref(), record.id).ok());
        Box::new(SessionClaim {
            target: self.clone(),
            record,
            role,
            is_in_place,
            progress: None,
            _lease: lease,
        })
    }

    /// Its scratch has no lease, as it must outlast a kill.
    fn journaled(
        &self,
        record: Record,
        journal: &Arc<dyn Journal>,
        earlier: Option<Vec<Marker>>,
    ) -> SessionClaim {
        let (is_resumed, markers) = (earlier.is_some(), Mutex::new(earlier.unwrap_or_default()));
        let progress = Some(Progress { journal: journal.clone(), markers, is_resumed });
        SessionClaim {
            target: self.clone(),
            record,
            role: Role::Whole,
            is_in_place: false,
            progress,
            _lease: None,
        }
    }

    fn taken(&self, message: impl Into<String>) -> Error {
        Error::TargetExists { place: self.store.describe(&self.path), message: message.into() }
    }

    /// The record of the job that the journal holds, unless it is damaged.
    fn journaled_record(&self) -> Result<Option<Record>> {
        let Some(journal) = &self.journal else { return Ok(None) };
        let note = journal.load()?.map(|saved| saved.note);
        Ok(note.and_then(|note| Note::parse(&note, String::new()).ok()).map(|(record, _)| record))
    }

    /// Deletes a stopped job. Its chunks are left to garbage collection.
    fn forget(&self, journal: &dyn Journal, record: &Record) -> Result<()> {
        self.scratch.delete(record.id, record.scratch_parent.as_deref())?;
        journal.clear()
    }

    /// Goes on with the job that was stopped here. `None` if there is neither such a job nor a node.
    fn resume(&self, journal: &Arc<dyn Journal>, ours: &Record) -> Result<Option<Claimed>> {
        let Some(saved) = journal.load()? else {
            return Ok((!self.is_free()?).then_some(Claimed::Published));
        };
        let (record, markers) = Note::parse(&saved.note, self.store.describe(&self.path))?;
        let problem = match record.identity.difference(&ours.identity) {
            Some(how) => format!("it has another unfinished job: {how}"),
            None => match (saved.restore)()? {
                Restored::Whole => {
                    return Ok(Some(Claimed::Owned(Box::new(self.journaled(
                        record,
                        journal,
                        Some(markers),
                    )))));
                }
                // That commit may be the job's own, if it was killed before it had deleted its journal.
                Restored::Conflict if !self.is_free()? => {
                    return self.forget(&**journal, &record).map(|()| Some(Claimed::Published));
                }
                Restored::Conflict => "a commit has changed it since its job was stopped".to_owned(),
                Restored::Lost(reason) => format!("its stopped job can't go on, as {reason}"),
            },
        };
        Err(self.taken(format!("{problem}; start again with --overwrite")))
    }

    fn start(&self, record: Record, journal: &Arc<dyn Journal>) -> Result<Claimed> {
        if let Some(stopped) = self.journaled_record()? {
            self.forget(&**journal, &stopped)?;
        }
        let claim = self.journaled(record, journal, None);
        // A first pass marks nothing, and only the record leads to its scratch.
        if claim.record.uses_scratch() {
            claim.checkpoint(&[])?;
        }
        Ok(Claimed::Owned(Box::new(claim)))
    }
}

impl Target for SessionTarget {
    fn is_plain(&self) -> bool {
        false
    }

    fn set_journal(&mut self, journal: Arc<dyn Journal>) {
        self.journal = Some(journal);
    }

    /// A stopped job changes nothing in the branch, so a node that is there comes first.
    fn unfinished(&self) -> Result<Option<Record>> {
        if self.is_free()? { self.journaled_record() } else { Ok(None) }
    }

    fn claim(&self, request: &ClaimRequest<'_>) -> Result<Claimed> {
        let (mut record, place) = ((request.record)()?, self.store.describe(&self.path));
        if matches!(request.role, Role::Part | Role::Finish) {
            let cure = "write to a plain store, or use Dask from Python";
            let ticket = request.ticket.clone();
            let ticket = ticket
                .ok_or_else(|| Error::Invalid(format!("{place}: parts can't share a commit; {cure}")))?;
            return Ok(Claimed::Owned(self.claim_for(ticket, request.role, false)));
        }
        let is_whole_rechunk = request.role == Role::Whole && record.purpose == Purpose::Rechunk;
        let journal = self.journal.as_ref().filter(|_| is_whole_rechunk);
        if let Some(journal) = journal.filter(|_| request.if_exists == IfExists::Resume)
            && let Some(claimed) = self.resume(journal, &record)?
        {
            return Ok(claimed);
        }
        if request.if_exists != IfExists::Overwrite && !self.is_free()? {
            if is_whole_rechunk && request.if_exists == IfExists::Resume {
                return Ok(Claimed::Published);
            }
            return Err(self.taken("the target exists; replace it with --overwrite, or choose another"));
        }
        for (below, node) in request.nodes {
            Node::create(self.store.clone(), &join_key(&self.path, below), node.clone(), below.is_empty())?;
        }
        record.scratch_parent = self.scratch.parent();
        match journal {
            Some(journal) => self.start(record, journal),
            None => Ok(Claimed::Owned(self.claim_for(record, request.role, false))),
        }
    }

    fn claim_in_place(&self, record: Record) -> Result<Box<dyn InPlace>> {
        Ok(self.claim_for(record, Role::Whole, true))
    }
}

struct SessionClaim {
    target: SessionTarget,
    record: Record,
    role: Role,
    is_in_place: bool,
    progress: Option<Progress>,
    _lease: Option<Lease>,
}

/// What a claim with a journal has done.
struct Progress {
    journal: Arc<dyn Journal>,
    /// Those of earlier runs and of this one.
    markers: Mutex<Vec<Marker>>,
    is_resumed: bool,
}

impl SessionClaim {
    fn delete_scratch(&self) -> Result<()> {
        self.target.scratch.delete(self.record.id, self.record.scratch_parent.as_deref())
    }
}

impl Claim for SessionClaim {
    fn record(&self) -> &Record {
        &self.record
    }

    fn is_resumed(&self) -> bool {
        matches!(self.role, Role::Part | Role::Finish)
            || self.progress.as_ref().is_some_and(|progress| progress.is_resumed)
    }

    fn has_journal(&self) -> bool {
        self.progress.is_some()
    }

    fn markers(&self) -> Result<Vec<Marker>> {
        Ok(self.progress.as_ref().map_or(Vec::new(), |progress| lock(&progress.markers).clone()))
    }

    fn is_marked(&self, _: &str) -> bool {
        self.has_journal()
    }

    fn store(&self) -> &Arc<dyn Store> {
        &self.target.store
    }

    fn key(&self, below: &str) -> String {
        join_key(&self.target.path, below)
    }

    fn chunk_store(&self, _: usize, _: u64) -> Result<(Arc<dyn Store>, PutMode)> {
        let mode = if self.role == Role::Whole && !self.is_in_place {
            PutMode::Unpublished
        } else {
            PutMode::Replace
        };
        Ok((self.target.store.clone(), mode))
    }

    fn scratch(&self) -> (Arc<dyn Store>, String) {
        (self.target.scratch.store.clone(), ScratchPlace::folder(self.record.id))
    }

    fn checkpoint(&self, markers: &[Marker]) -> Result<()> {
        let Some(progress) = &self.progress else { return Ok(()) };
        let mut all = lock(&progress.markers);
        all.extend_from_slice(markers);
        progress.journal.save(&Note::text(&self.record, &all))
    }

    fn exclude_others(&self) -> Result<()> {
        Ok(())
    }

    fn publish(self: Box<Self>, nodes: &Nodes) -> Result<()> {
        for (below, node) in nodes.iter().rev().filter(|_| self.is_in_place) {
            documents::write(&*self.target.store, &self.key(below), node)?;
        }
        self.delete_scratch()
    }

    /// Other parts may still need the scratch, and so does a run that resumes.
    fn abandon(self: Box<Self>) -> Result<()> {
        if self.role == Role::Whole && !self.has_journal() { self.delete_scratch() } else { Ok(()) }
    }
}

impl InPlace for SessionClaim {
    fn rewrite(&mut self, arrays: &[(&str, &ArrayMetadata)], _: bool) -> Result<()> {
        for &(below, array) in arrays {
            documents::remove(&*self.target.store, &self.key(below))?;
            Node::create(self.target.store.clone(), &self.key(below), array.clone().into(), true)?;
        }
        Ok(())
    }

    fn remove(&self, paths: &[String]) -> Result<()> {
        Ok(paths.iter().try_for_each(|below| documents::remove(&*self.target.store, &self.key(below)))?)
    }
}

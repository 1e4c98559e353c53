//! A target in a session of a repository. Nobody sees it before its caller commits, so it gets its metadata first,
//! and needs no record, lock or marker.

use std::sync::Arc;

use zarr_array::store::{PutMode, Store, join_key};
use zarr_array::{Node, documents};
use zarr_meta::{ArrayMetadata, NodeMetadata};

use super::{Claim, ClaimRequest, Claimed, InPlace, Marker, Record, Role, Target};
use crate::scratch::{Lease, ScratchPlace};
use crate::spec::{IfExists, Nodes};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(super) struct SessionTarget {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: String,
    pub(super) scratch: ScratchPlace,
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
        Box::new(SessionClaim { target: self.clone(), record, role, is_in_place, _lease: lease })
    }
}

impl Target for SessionTarget {
    fn is_plain(&self) -> bool {
        false
    }

    fn unfinished(&self) -> Result<Option<Record>> {
        Ok(None)
    }

    fn claim(&self, request: &ClaimRequest<'_>) -> Result<Claimed> {
        let (mut record, place) = (request.record.clone(), self.store.describe(&self.path));
        if matches!(request.role, Role::Part | Role::Finish) {
            let cure = "write to a plain store, or use Dask from Python";
            let ticket = request.ticket.clone();
            let ticket = ticket
                .ok_or_else(|| Error::Invalid(format!("{place}: parts can't share a commit; {cure}")))?;
            return Ok(Claimed::Owned(self.claim_for(ticket, request.role, false)));
        }
        if request.if_exists != IfExists::Overwrite && !self.is_free()? {
            let message = "the target exists; replace it with --overwrite, or choose another".to_owned();
            return Err(Error::TargetExists { place, message });
        }
        for (below, node) in request.nodes {
            Node::create(self.store.clone(), &join_key(&self.path, below), node.clone(), below.is_empty())?;
        }
        record.scratch_parent = self.scratch.parent();
        Ok(Claimed::Owned(self.claim_for(record, request.role, false)))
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
    _lease: Option<Lease>,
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
    }

    fn markers(&self) -> Result<Vec<Marker>> {
        Ok(Vec::new())
    }

    fn is_marked(&self, _: &str) -> bool {
        false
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

    fn checkpoint(&self, _: &[Marker]) -> Result<()> {
        Ok(())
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

    /// Other parts may still need the scratch.
    fn abandon(self: Box<Self>) -> Result<()> {
        if self.role == Role::Whole { self.delete_scratch() } else { Ok(()) }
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

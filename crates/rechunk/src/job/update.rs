//! Rewriting only what changed in an earlier copy. What that is, only a caller with versions can know.

use std::ops::ControlFlow;
use std::time::Instant;

use zarr_array::documents::{self, Summaries};
use zarr_array::store::join_key;
use zarr_array::{Group, Node};
use zarr_meta::{ArrayMetadata, NodeMetadata, Region};

use super::places::JOB_FOLDER;
use super::record::Record;
use super::run::Run;
use super::{Job, Progress, Report};
use crate::Result;

/// One array of a job.
#[derive(Debug)]
pub struct Member<'a> {
    /// Its path in the source's store.
    pub source: &'a str,
    /// Its path in the target's store.
    pub target: &'a str,
    /// The box that is copied, unless that is the whole array.
    pub selection: Option<&'a Region>,
    /// The metadata that it is to have.
    pub metadata: &'a ArrayMetadata,
}

impl Job {
    /// The arrays, in the order that [`update`](Self::update) takes.
    #[doc(hidden)]
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.arrays.iter().map(|array| Member {
            source: array.source.path(),
            target: array.target.path(),
            selection: Some(&array.pair.selection).filter(|box_| box_.shape() != array.pair.source.shape()),
            metadata: &array.pair.target,
        })
    }

    /// Rewrites the objects that these boxes of each target array touch; the array must already have its new
    /// shape. An array without boxes is deleted and written anew. Then all metadata is written.
    #[doc(hidden)]
    pub fn update(
        &self,
        changes: &[Option<Vec<Region>>],
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        let (started, store, record) = (Instant::now(), &*self.target, Record::new(self)?);
        self.check_apart()?;
        let create = |path: &str, node: NodeMetadata| Node::create(self.target.clone(), path, node, true);
        for (member, _) in self.members().zip(changes).filter(|(_, boxes)| boxes.is_none()) {
            if self.is_versioned() {
                create(member.target, member.metadata.clone().into())?;
            } else {
                Summaries::above(&self.target, member.target)?.update(None)?;
                documents::remove(store, member.target)?;
            }
        }
        store.sync()?;
        let run = Run::new(self, &record, false, None)?.updating(changes);
        let outcome = run.supervise(&mut progress);
        // An update can't be resumed, so its scratch goes in any case.
        self.scratch.delete(record.id, None)?;
        store.delete_prefix(&join_key(&self.path, JOB_FOLDER))?;
        outcome?;
        store.sync()?;
        for (below, node) in self.nodes.iter().rev() {
            let path = join_key(&self.path, below);
            documents::write(store, &path, node)?;
            // The copy may have gained members of its own, which the summary must list too.
            if matches!(node, NodeMetadata::Group(group) if group.is_consolidated()) {
                Group::open(self.target.clone(), &path)?.consolidate()?;
            }
        }
        Summaries::above(&self.target, &self.path)?.update(self.nodes.first().map(|(_, root)| root))?;
        store.sync()?;
        Ok(run.report(started))
    }
}

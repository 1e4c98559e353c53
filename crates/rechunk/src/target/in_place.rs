//! Changing parts of a plain target that stays open to its readers. Such a job can't be resumed: the next one
//! takes over, and its caller must know what a stopped one may have left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zarr_array::documents::{self, SOURCE_NOTE, Summaries, ancestors};
use zarr_array::store::{PutMode, Store, join_key};
use zarr_array::{Group, Node};
use zarr_meta::{ArrayMetadata, NodeMetadata};

use super::owner::Owner;
use super::writing::STAGED;
use super::{Claim, InPlace, Marker, Record};
use crate::Result;
use crate::spec::Nodes;

pub(super) struct InPlaceClaim {
    owner: Owner,
    /// The arrays that start from nothing, and whether they are written in the job's folder.
    rewritten: BTreeSet<String>,
    is_staged: bool,
}

impl InPlaceClaim {
    pub(super) fn new(owner: Owner) -> Self {
        Self { owner, rewritten: BTreeSet::new(), is_staged: false }
    }

    fn at(&self, below: &str) -> String {
        join_key(&self.owner.path, below)
    }

    /// Takes nodes out of all consolidated metadata, with one write for each group. Readers of that would
    /// otherwise take an array that is gone for one of nothing but fill.
    fn hide<'a>(&self, paths: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let Owner { store, path: root, fenced, .. } = &self.owner;
        if paths.clone().next().is_none() {
            return Ok(());
        }
        Summaries::above(store, root)?.update(None)?;
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (group, member) in paths.flat_map(ancestors) {
            members.entry(group).or_default().push(member);
        }
        for (below, members) in members {
            if let Some(NodeMetadata::Group(mut group)) = documents::read(&**store, &self.at(below))?
                && group.is_consolidated()
            {
                group.leave_out(members);
                documents::write(&**fenced, &self.at(below), &group.into())?;
            }
        }
        Ok(store.sync()?)
    }

    /// Puts a staged array in the old one's place.
    fn swap(&self, below: &str, array: &NodeMetadata) -> Result<()> {
        let Owner { store, fenced, .. } = &self.owner;
        let (new, place) = (self.key(below), self.at(below));
        if below.is_empty() {
            self.owner.set_aside(&place, &[SOURCE_NOTE])?;
            store.sync()?;
            self.owner.move_in(&new, &place)?;
            return Ok(documents::write(&**fenced, &place, array)?);
        }
        let bin = self.owner.fence_key(&format!("old-{:016x}", super::record::new_id()));
        store.rename(&place, &bin)?;
        if store.rename(&new, &place)? {
            Ok(())
        } else {
            Err(self.owner.lost("what it wrote has been removed; run it again"))
        }
    }

    fn is_staged_array(&self, below: &str) -> bool {
        self.is_staged && self.rewritten.contains(below)
    }
}

impl InPlace for InPlaceClaim {
    fn rewrite(&mut self, arrays: &[(&str, &ArrayMetadata)], can_stage: bool) -> Result<()> {
        self.rewritten = arrays.iter().map(|(path, _)| (*path).to_owned()).collect();
        self.is_staged = can_stage;
        if !can_stage {
            self.hide(self.rewritten.iter().map(String::as_str))?;
            // The note stays, as it is what lets the next update take an emptied array over.
            self.rewritten
                .iter()
                .try_for_each(|below| self.owner.set_aside(&self.at(below), &[SOURCE_NOTE]))?;
            self.owner.empty_bin()?;
            self.owner.store.sync()?;
        }
        Ok(())
    }

    fn remove(&self, paths: &[String]) -> Result<()> {
        self.hide(paths.iter().map(String::as_str))?;
        Ok(paths.iter().try_for_each(|below| documents::remove(&*self.owner.fenced, &self.at(below)))?)
    }
}

impl Claim for InPlaceClaim {
    fn record(&self) -> &Record {
        &self.owner.record
    }

    fn is_resumed(&self) -> bool {
        false
    }

    fn markers(&self) -> Result<Vec<Marker>> {
        Ok(Vec::new())
    }

    fn is_marked(&self, array: &str) -> bool {
        self.rewritten.contains(array)
    }

    #[expect(clippy::misnamed_getters, reason = "a claim writes behind its fence")]
    fn store(&self) -> &Arc<dyn Store> {
        &self.owner.fenced
    }

    fn key(&self, below: &str) -> String {
        let mut holders = std::iter::once(below).chain(ancestors(below).map(|(above, _)| above));
        if holders.any(|path| self.is_staged_array(path)) {
            self.owner.job_key(&join_key(STAGED, below))
        } else {
            self.at(below)
        }
    }

    fn chunk_store(&self, _: usize, _: u64) -> Result<(Arc<dyn Store>, PutMode)> {
        Ok((self.owner.fenced.clone(), PutMode::Replace))
    }

    fn scratch(&self) -> (Arc<dyn Store>, String) {
        self.owner.scratch()
    }

    fn checkpoint(&self, _: &[Marker]) -> Result<()> {
        self.owner.check()
    }

    fn exclude_others(&self) -> Result<()> {
        Ok(())
    }

    fn publish(self: Box<Self>, nodes: &Nodes) -> Result<()> {
        let Owner { store, path, fenced, .. } = &self.owner;
        self.owner.check()?;
        if store.profile().requests > 0 {
            store.discard_unfinished(path)?;
        }
        // A staged array comes with its metadata, but for the root, and needs the groups above it.
        let is_moved_whole = |below: &str| !below.is_empty() && self.is_staged_array(below);
        let mut summarised = BTreeSet::new();
        for (below, node) in nodes {
            match node {
                NodeMetadata::Array(_) if is_moved_whole(below) => {
                    documents::write(&**fenced, &self.key(below), node)?
                }
                NodeMetadata::Array(_) => {}
                NodeMetadata::Group(group) => {
                    // The copy may have gained a summary and members of its own, so it is made from a listing.
                    let found = documents::read(&**store, &self.at(below))?;
                    let had_one =
                        matches!(&found, Some(NodeMetadata::Group(found)) if found.is_consolidated());
                    summarised.extend((had_one || group.is_consolidated()).then_some(below));
                    if found.is_none() {
                        documents::write(
                            &**fenced,
                            &self.at(below),
                            &group.clone().into_format(group.format()).into(),
                        )?;
                    }
                }
            }
        }
        store.sync()?;
        self.hide(self.rewritten.iter().map(String::as_str).filter(|_| self.is_staged))?;
        for (below, node) in nodes.iter().rev() {
            if self.is_staged_array(below) {
                self.swap(below, node)?;
                continue;
            }
            if matches!(node, NodeMetadata::Group(_)) {
                store.sync()?;
            }
            documents::write(&**fenced, &self.at(below), node)?;
            if summarised.contains(&below) {
                Group::open(fenced.clone(), &self.at(below))?.consolidate()?;
            }
        }
        store.sync()?;
        let mut present = nodes[..1].to_vec();
        if let Node::Group(root) = Node::open(store.clone(), path)? {
            present.extend(root.descendants()?.into_iter().map(|(below, node)| (below, node.metadata())));
        }
        Summaries::above(store, path)?.add(&present)?;
        self.owner.close()
    }

    fn abandon(self: Box<Self>) -> Result<()> {
        self.owner.check()?;
        self.owner.close()
    }
}

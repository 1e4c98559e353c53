//! The right to add to a target that stays open to its readers, and the order in which they see it grow.

use std::sync::Arc;

use zarr_array::documents::{self, Summaries};
use zarr_array::driver::Pipeline;
use zarr_array::store::{PutMode, Store, join_key};
use zarr_meta::{ArrayMetadata, NodeMetadata};

use super::contents::Consulted;
use crate::spec::Nodes;
use crate::target::{Claim, InPlace, Marker, Record};
use crate::{Error, Result};

/// What an append changes in the metadata of a target.
#[derive(Debug)]
pub(crate) struct Growth {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) path: String,
    /// In the order in which they get their new shape.
    pub(crate) arrays: Vec<GrowingArray>,
    /// The groups with consolidated metadata, each after those within it.
    pub(crate) consolidated: Vec<String>,
    pub(crate) consulted: Consulted,
}

#[derive(Debug)]
pub(crate) struct GrowingArray {
    pub(crate) path: String,
    pub(crate) before: ArrayMetadata,
    pub(crate) after: ArrayMetadata,
}

impl Growth {
    /// Fails unless each array is as the append was planned for.
    pub(crate) fn check_target(&self) -> Result<()> {
        Pipeline::for_store(&*self.store).run(self.arrays.iter(), |array, _| {
            let key = join_key(&self.path, &array.path);
            match documents::read(&*self.store, &key)? {
                Some(NodeMetadata::Array(found)) if found.to_json() == array.before.to_json() => Ok(()),
                _ => Err(Error::TargetLost {
                    place: self.store.describe(&key),
                    message: "another run has changed it since this append was planned; run the append again"
                        .into(),
                }),
            }
        })
    }

    /// Writes the one document of each array that has its shape. The last is written after the others are on disk.
    pub(crate) fn write_shapes(&self, store: &dyn Store) -> Result<()> {
        for (nth, array) in self.arrays.iter().enumerate() {
            if nth + 1 == self.arrays.len() {
                store.sync()?;
            }
            let before = NodeMetadata::from(array.before.clone()).documents();
            for document in NodeMetadata::from(array.after.clone()).documents() {
                if !before.contains(&document) {
                    let key = join_key(&join_key(&self.path, &array.path), document.0);
                    store.put(&key, document.1.as_bytes(), PutMode::Replace)?;
                }
            }
        }
        Ok(store.sync()?)
    }

    /// Gives each array of a session its old shape back, or its owner could commit steps of nothing but fill.
    fn restore_shapes(&self) -> Result<()> {
        for array in self.arrays.iter().filter(|array| array.before.shape() != array.after.shape()) {
            documents::write(&*self.store, &join_key(&self.path, &array.path), &array.before.clone().into())?;
        }
        Ok(())
    }

    /// The grown arrays within a group, by their paths from it.
    fn members_of(&self, group: &str) -> Nodes {
        let prefix = if group.is_empty() { String::new() } else { format!("{group}/") };
        let member = |array: &GrowingArray| {
            Some((array.path.strip_prefix(&prefix)?.to_owned(), array.after.clone().into()))
        };
        self.arrays.iter().filter_map(member).collect()
    }
}

/// A claim in place that publishes only shapes. The one within it is only ever given up, which ends its job.
pub(crate) struct AppendClaim {
    pub(crate) inner: Box<dyn InPlace>,
    pub(crate) growth: Arc<Growth>,
    /// Whether a stopped run of this append came before. It may have published shapes.
    pub(crate) follows_stopped_run: bool,
}

impl Claim for AppendClaim {
    fn record(&self) -> &Record {
        self.inner.record()
    }

    fn is_resumed(&self) -> bool {
        false
    }

    fn markers(&self) -> Result<Vec<Marker>> {
        Ok(Vec::new())
    }

    fn is_marked(&self, _: &str) -> bool {
        false
    }

    fn store(&self) -> &Arc<dyn Store> {
        self.inner.store()
    }

    fn key(&self, below: &str) -> String {
        self.inner.key(below)
    }

    fn chunk_store(&self, nth: usize, version: u64) -> Result<(Arc<dyn Store>, PutMode)> {
        self.inner.chunk_store(nth, version)
    }

    fn scratch(&self) -> (Arc<dyn Store>, String) {
        self.inner.scratch()
    }

    fn checkpoint(&self, markers: &[Marker]) -> Result<()> {
        self.inner.checkpoint(markers)
    }

    fn exclude_others(&self) -> Result<()> {
        self.growth.consulted.check_unchanged()?;
        self.inner.exclude_others()
    }

    /// Each group's consolidated metadata is written once, so that its readers see all arrays grow together.
    fn publish(self: Box<Self>, _: &Nodes) -> Result<()> {
        let (growth, store) = (&*self.growth, self.inner.store());
        if !growth.store.is_versioned() {
            let ready = self.inner.checkpoint(&[]).and_then(|()| growth.check_target());
            if let Err(error) = ready {
                return Err(crate::target::give_up(self, error));
            }
            growth.write_shapes(&**store)?;
            for group in &growth.consolidated {
                self.inner.checkpoint(&[])?;
                Summaries::at(store, &self.key(group))?.add(&growth.members_of(group))?;
            }
            Summaries::above(&growth.store, &growth.path)?.add(&growth.members_of(""))?;
            if self.follows_stopped_run && store.profile().requests > 0 {
                growth.store.discard_unfinished(&growth.path)?;
            }
        }
        self.inner.abandon()
    }

    fn abandon(self: Box<Self>) -> Result<()> {
        if self.growth.store.is_versioned() {
            self.growth.restore_shapes()?;
        }
        // Where steps have no labels, only the record says which of them the stopped run has added.
        if self.follows_stopped_run { self.inner.checkpoint(&[]) } else { self.inner.abandon() }
    }
}

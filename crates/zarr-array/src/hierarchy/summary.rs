//! Keeping consolidated metadata true as nodes change.

use std::sync::Arc;

use zarr_meta::{GroupMetadata, NodeMetadata};

use super::ancestors::{ancestors, folders_above};
use super::documents;
use super::rewrite::rewrite_group;
use crate::locks::NodeId;
use crate::store::{Store, StoreErrorKind, join_key};
use crate::{Error, Result};

/// The groups above one node that carry consolidated metadata. Find them before the node changes, so that a
/// failure changes nothing, and update them after.
#[derive(Debug, Clone, Default)]
pub struct Summaries(Vec<Summary>);

#[derive(Debug, Clone)]
pub(super) struct Summary {
    store: Arc<dyn Store>,
    path: String,
    pub(super) group: GroupMetadata,
    /// The node's path from this group.
    pub(super) member: String,
}

impl Summaries {
    /// Looks in every group above `path`. Where the store itself lies in a group, as `sst.zarr/temp` does,
    /// it looks there too.
    ///
    /// # Errors
    /// If the store fails, or the metadata of one of its groups is malformed.
    pub fn above(store: &Arc<dyn Store>, path: &str) -> Result<Self> {
        let (mut found, mut is_unbroken) = (Self::default(), true);
        for (group, member) in ancestors(path) {
            is_unbroken &= found.note(store, group, member, documents::read(&**store, group)?);
        }
        if is_unbroken {
            found.note_beyond(&**store, path)?;
        }
        Ok(found)
    }

    /// Looks only in the group at `path` itself, for a change of several nodes below it.
    ///
    /// # Errors
    /// As [`above`](Self::above).
    pub fn at(store: &Arc<dyn Store>, path: &str) -> Result<Self> {
        let mut found = Self::default();
        found.note(store, path, "", documents::read(&**store, path)?);
        Ok(found)
    }

    /// Keeps `node` if it has a summary, and tells whether it is a group.
    pub(super) fn note(
        &mut self,
        store: &Arc<dyn Store>,
        path: &str,
        member: &str,
        node: Option<NodeMetadata>,
    ) -> bool {
        let Some(NodeMetadata::Group(group)) = node else { return false };
        if group.is_consolidated() {
            self.0.push(Summary { store: store.clone(), path: path.into(), group, member: member.into() });
        }
        true
    }

    /// Goes on above the store itself, for as long as each folder is a group.
    pub(super) fn note_beyond(&mut self, store: &dyn Store, path: &str) -> Result<()> {
        for (folder, member) in folders_above(store, path) {
            if !self.note(&folder, "", &member, enclosing(&*folder)?) {
                break;
            }
        }
        Ok(())
    }

    /// Records the node's new metadata, or with `None` that it and all below it are gone.
    ///
    /// # Errors
    /// If the store fails.
    pub fn update(&self, node: Option<&NodeMetadata>) -> Result<()> {
        self.edit(|group, member| group.update_consolidated(member, node))
    }

    /// Records the node and those below it, by their paths from it, and syncs.
    ///
    /// # Errors
    /// If the store fails.
    pub fn add(&self, nodes: &[(String, NodeMetadata)]) -> Result<()> {
        self.edit(|group, member| {
            let paths: Vec<_> = nodes.iter().map(|(below, _)| join_key(member, below)).collect();
            group.summarise(paths.iter().zip(nodes).map(|(path, (_, node))| (path.as_str(), node)));
        })?;
        Ok(self.0.iter().try_for_each(|summary| summary.store.sync())?)
    }

    fn edit(&self, change: impl Fn(&mut GroupMetadata, &str)) -> Result<()> {
        for Summary { store, path, member, .. } in &self.0 {
            let _held = NodeId::new(store, path).lock_metadata();
            // This reads the group again: a sibling may have changed since.
            rewrite_group(&**store, path, |group| {
                change(group, member);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Stores the metadata of the node at `path`, and then records it.
    pub(crate) fn publish(&self, store: &dyn Store, path: &str, node: &NodeMetadata) -> Result<()> {
        documents::write(store, path, node)?;
        self.update(Some(node))
    }

    pub(super) fn into_nearest(self) -> Option<Summary> {
        self.0.into_iter().next()
    }
}

/// The node in the folder above a store. Credentials often reach no higher than the user's own prefix, so a
/// folder that can't even be looked into counts as empty. A group that is seen but can't be read is an error.
fn enclosing(folder: &dyn Store) -> Result<Option<NodeMetadata>> {
    let is_denied =
        |error: &Error| matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::Denied);
    match documents::read(folder, "") {
        Err(error) if is_denied(&error) && documents::format_at(folder, "").is_err_and(|e| is_denied(&e)) => {
            Ok(None)
        }
        outcome => outcome,
    }
}

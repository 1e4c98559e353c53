//! The groups that a new node needs above it, for other readers to find it.

use std::sync::Arc;

use zarr_meta::{GroupMetadata, NodeMetadata, ZarrFormat, check_node_name};

use super::ancestors::{ancestors, folders_above};
use super::documents;
use super::summary::Summaries;
use crate::locks::NodeId;
use crate::store::{Sending, Store};
use crate::{Error, Result};

/// The groups above one place that don't exist yet.
#[derive(Debug)]
pub struct Parents {
    store: Arc<dyn Store>,
    /// The place, in that store.
    path: String,
    /// The summaries of the groups in that store that do exist.
    summaries: Summaries,
    /// Nearest first.
    missing: Vec<String>,
    format: ZarrFormat,
    /// Whether the folder above that store is known to hold no node.
    is_outermost: bool,
}

impl Parents {
    /// Finds those of a node in this version of Zarr, and writes nothing.
    ///
    /// # Errors
    /// If an array or a group of another version is above `path`, a name is not allowed, or the store fails.
    pub fn check(store: &Arc<dyn Store>, path: &str, format: ZarrFormat) -> Result<Self> {
        let Enclosed { store, path, is_outermost } = from_enclosing_node(store, path)?;
        let (mut summaries, mut missing) = (Summaries::default(), Vec::new());
        for (parent, member) in ancestors(&path) {
            let refusal = |cause| Error::metadata(store.describe(parent), cause);
            match documents::read(&*store, parent)? {
                None => {
                    parent
                        .rsplit('/')
                        .next()
                        .filter(|name| !name.is_empty())
                        .map(check_node_name)
                        .transpose()
                        .map_err(refusal)?;
                    missing.push(parent.to_owned());
                }
                Some(NodeMetadata::Array(_)) => {
                    return Err(Error::NotAGroup { place: store.describe(parent) });
                }
                Some(group) if group.format() == format => {
                    summaries.note(&store, parent, member, Some(group));
                }
                Some(group) => {
                    let (theirs, ours) = (group.format().number(), format.number());
                    return Err(refusal(zarr_meta::Error::Invalid(format!(
                        "readers of this Zarr v{theirs} group would miss a v{ours} member; use v{theirs}, or a place outside it"
                    ))));
                }
            }
        }
        Ok(Self { store, path, summaries, missing, format, is_outermost })
    }

    /// The summaries that must list a node at the place once these groups are made. No group is read twice.
    ///
    /// # Errors
    /// As [`Summaries::above`].
    pub fn summaries(&self) -> Result<Summaries> {
        let mut summaries = self.summaries.clone();
        if !self.is_outermost {
            summaries.note_beyond(&*self.store, &self.path)?;
        }
        Ok(summaries)
    }

    /// Makes them, and tells whether there were any. Until then, their gap hides summaries from [`Summaries::above`].
    ///
    /// # Errors
    /// If the store fails.
    pub fn create(&self) -> Result<bool> {
        let Self { store, missing, format, .. } = self;
        for parent in missing.iter().rev() {
            let _held = NodeId::new(store, parent).lock_metadata();
            if documents::format_at(&**store, parent)?.is_none() {
                Summaries::above(store, parent)?.publish(
                    &**store,
                    parent,
                    &GroupMetadata::new(*format).into(),
                )?;
            }
        }
        Ok(!missing.is_empty())
    }
}

/// The version of the nearest node above `path`, which a new node must share to be seen by other readers.
pub(crate) fn inherited_format(store: &Arc<dyn Store>, path: &str) -> Result<ZarrFormat> {
    let Enclosed { store, path, .. } = from_enclosing_node(store, path)?;
    let nearest = ancestors(&path).find_map(|(group, _)| documents::format_at(&*store, group).transpose());
    Ok(nearest.transpose()?.unwrap_or_default())
}

struct Enclosed {
    store: Arc<dyn Store>,
    path: String,
    is_outermost: bool,
}

/// The same place in a store that starts at a node above it: `sst.zarr` and `daily/temp` for a store at
/// `sst.zarr/daily/temp`. A folder on the way that holds files, or can't be looked into, is no part of a hierarchy.
fn from_enclosing_node(store: &Arc<dyn Store>, path: &str) -> Result<Enclosed> {
    let mut between = Vec::new();
    if path.is_empty() || documents::format_at(&**store, "")?.is_none() {
        let is_bare =
            |folder: &Arc<dyn Store>| folder.list_dir("").is_ok_and(|found| found.objects.is_empty());
        let folders: Vec<_> = folders_above(&**store, path).collect();
        let formats = Sending::of(&**store).map(&folders, |(folder, _)| documents::format_at(&**folder, ""));
        for ((folder, way), format) in folders.iter().zip(formats) {
            match format {
                Ok(None) => between.push(Arc::clone(folder)),
                Ok(Some(_)) if between.iter().all(is_bare) => {
                    return Ok(Enclosed {
                        store: Arc::clone(folder),
                        path: way.clone(),
                        is_outermost: false,
                    });
                }
                _ => break,
            }
        }
    }
    Ok(Enclosed { store: Arc::clone(store), path: path.to_owned(), is_outermost: !between.is_empty() })
}

//! An array or a group, whichever a path holds.

use std::sync::Arc;

use zarr_meta::NodeMetadata;
use zarr_meta::limits::MAX_DEPTH;

use super::{Group, documents, missing};
use crate::store::Store;
use crate::{Array, Error, Result, locks};

/// An array or a group.
#[derive(Debug, Clone)]
pub enum Node {
    /// An array.
    Array(Array),
    /// A group.
    Group(Group),
}

/// `path` as a key: `/a//b/` is `a/b`.
pub(crate) fn clean_path(store: &dyn Store, path: &str) -> Result<String> {
    let names: Vec<_> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let cause = if names.contains(&"..") {
        zarr_meta::Error::Invalid(format!("the path {path:?} holds `..`; name the node from the root down"))
    } else if names.len() > MAX_DEPTH {
        zarr_meta::Error::Limit(format!("a node lies more than {MAX_DEPTH} groups deep"))
    } else {
        return Ok(names.join("/"));
    };
    Err(Error::metadata(store.describe(""), cause))
}

/// The metadata of a node that must exist.
pub(crate) fn load(store: &dyn Store, path: &str) -> Result<NodeMetadata> {
    documents::read(store, path)?.ok_or_else(|| missing::explain(store, path))
}

impl Node {
    /// Opens the node at `path`, which is `""` for the store's root. It may be Zarr v3 or v2.
    ///
    /// # Errors
    /// [`Error::NotFound`] or [`Error::Unfinished`] if there is none, and [`Error::Metadata`] if it can't be
    /// understood.
    pub fn open(store: Arc<dyn Store>, path: &str) -> Result<Self> {
        let path = clean_path(&*store, path)?;
        let (epoch, metadata) = (locks::epoch(), load(&*store, &path)?);
        Ok(Self::new(store, path, metadata, epoch))
    }

    /// Stores a new node, and any missing groups above it. With `overwrite` it replaces the node at `path`
    /// and all that lies below.
    ///
    /// # Errors
    /// [`Error::AlreadyExists`] if the path is taken. It also fails, before any change, if a name is
    /// forbidden, a codec is unknown, or a node above is an array or of the other version of Zarr.
    pub fn create(
        store: Arc<dyn Store>,
        path: &str,
        metadata: NodeMetadata,
        overwrite: bool,
    ) -> Result<Self> {
        let path = clean_path(&*store, path)?;
        let epoch = super::create(&store, &path, &metadata, overwrite)?;
        Ok(Self::new(store, path, metadata, epoch))
    }

    pub(super) fn new(store: Arc<dyn Store>, path: String, metadata: NodeMetadata, known_at: u64) -> Self {
        match metadata {
            NodeMetadata::Array(metadata) => Self::Array(Array::new(store, path, metadata, known_at)),
            NodeMetadata::Group(metadata) => Self::Group(Group::new(store, path, metadata)),
        }
    }

    /// The store that holds it.
    pub fn store(&self) -> &Arc<dyn Store> {
        match self {
            Self::Array(array) => array.store(),
            Self::Group(group) => group.store(),
        }
    }

    /// Its path in the store, without outer slashes.
    pub fn path(&self) -> &str {
        match self {
            Self::Array(array) => array.path(),
            Self::Group(group) => group.path(),
        }
    }

    /// A copy of its metadata.
    pub fn metadata(&self) -> NodeMetadata {
        match self {
            Self::Array(array) => Arc::unwrap_or_clone(array.metadata()).into(),
            Self::Group(group) => Arc::unwrap_or_clone(group.metadata()).into(),
        }
    }

    /// The array that it is.
    ///
    /// # Errors
    /// [`Error::NotAnArray`] for a group, with the names of some of its members.
    pub fn into_array(self) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Group(group) => Err(Error::NotAnArray {
                place: group.store().describe(group.path()),
                members: group.some_names(),
            }),
        }
    }

    /// The group that it is.
    ///
    /// # Errors
    /// [`Error::NotAGroup`] for an array.
    pub fn into_group(self) -> Result<Group> {
        match self {
            Self::Array(array) => Err(Error::NotAGroup { place: array.store().describe(array.path()) }),
            Self::Group(group) => Ok(group),
        }
    }
}

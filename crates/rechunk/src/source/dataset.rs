//! The tree of groups and arrays that a job copies.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use zarr_array::store::Store;
use zarr_meta::{GroupMetadata, NodeMetadata};

use super::array::{ArraySource, Inventory};
use super::history::History;
use crate::Result;

/// A group or an array of a [`Dataset`].
#[derive(Debug, Clone)]
pub enum SourceNode {
    /// A group. If it is consolidated, a plain copy of it is too.
    Group(GroupMetadata),
    /// An array.
    Array(Arc<dyn ArraySource>),
}

impl SourceNode {
    /// A copy of its metadata.
    pub fn metadata(&self) -> NodeMetadata {
        match self {
            Self::Group(group) => group.clone().into(),
            Self::Array(array) => array.metadata().clone().into(),
        }
    }
}

/// An array, or a group with all that is below it.
#[derive(Debug)]
pub struct Dataset {
    /// By path from the root, which is `""`. Every group above a node is there. A node that can't be read has its
    /// error, which stops a job unless the node is left out.
    pub nodes: BTreeMap<String, Result<SourceNode>>,
    /// Where the nodes are from.
    pub origin: Arc<dyn Origin>,
    /// Its earlier versions, if it is a snapshot of a repository.
    pub history: Option<Arc<dyn History>>,
    /// What the user should know, a sentence each with its cure.
    pub warnings: Vec<String>,
}

/// What a job must know of a source as a whole.
pub trait Origin: Debug + Send + Sync {
    /// The place of a node, for messages.
    fn describe(&self, path: &str) -> String;

    /// What makes two runs read the same source. `named_version` is what the caller has said its version is.
    fn identity(&self, named_version: Option<&str>) -> Result<SourceIdentity>;

    /// Fails with [`Error::SourceChanged`](crate::Error::SourceChanged) if opening the source now would give
    /// other nodes or other metadata. Values are the business of each array's version.
    fn check_unchanged(&self) -> Result<()>;

    /// The folders and files that are read, which a target or scratch must not hold or lie in.
    fn places(&self) -> Vec<(Arc<dyn Store>, String)>;

    /// If the source is one variable of a file, the coordinates beside it, by their dimensions.
    fn coordinates(&self) -> BTreeMap<String, Arc<dyn ArraySource>> {
        BTreeMap::new()
    }

    /// The memory that [`check_unchanged`](Self::check_unchanged) takes to parse the metadata again.
    fn metadata_bytes(&self) -> u64 {
        0
    }

    /// The memory that it holds throughout a job, beside the metadata of its nodes.
    fn held_bytes(&self) -> u64 {
        0
    }

    /// What was found outside the arrays.
    fn inventory(&self) -> Inventory {
        Inventory::default()
    }

    /// The folder that holds the files which are no part of a node, if there can be any.
    fn folder(&self) -> Option<(Arc<dyn Store>, String)> {
        None
    }
}

/// Text that is the same in every process that reads one source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceIdentity {
    /// Where it is, without credentials.
    pub place: String,
    /// What changes when it is replaced. A stopped job refuses to go on with another version, so changes that
    /// `SourceReader::version` can place belong there instead.
    pub version: Option<String>,
}

//! What is told of a repository, in a build that reads Icechunk and in one that doesn't.

use std::sync::Arc;
use std::time::SystemTime;

use zarr_array::store::Store;
use zarr_meta::Attributes;

/// What a store is, if it is a session of an Icechunk repository.
#[derive(Debug, Clone)]
pub struct Version {
    /// The store of the repository's own files.
    pub home: Arc<dyn Store>,
    /// The snapshot that it started from.
    pub snapshot: String,
    /// The branch that it commits to, if it writes.
    pub branch: Option<String>,
}

/// One commit of a history.
#[derive(Debug, Clone)]
pub struct LogEntry {
    /// The snapshot's id.
    pub id: String,
    /// That of the one before it.
    pub parent: Option<String>,
    /// When it was written.
    pub time: SystemTime,
    /// Its message.
    pub message: String,
    /// Its metadata.
    pub metadata: Attributes,
    /// The branches and tags that point at it.
    pub refs: Vec<String>,
}

/// What a repository is opened for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Create,
}

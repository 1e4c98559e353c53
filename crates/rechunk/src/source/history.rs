//! What a versioned source can tell of its changes, so that an update rewrites only those.

use std::fmt::Debug;

use zarr_meta::Region;

use crate::Result;

/// The versions of a source that is a snapshot of a repository.
pub trait History: Debug + Send + Sync {
    /// The id of the snapshot that is read.
    fn snapshot(&self) -> String;

    /// The path of the source's root in the repository.
    fn root(&self) -> &str;

    /// What has happened since another snapshot.
    fn since(&self, snapshot: &str) -> Result<Since>;
}

/// The answer of [`History::since`].
#[derive(Debug)]
pub enum Since {
    /// These changes.
    Known(Changes),
    /// That snapshot has expired.
    Unknown,
    /// That snapshot is not one of this repository's.
    Foreign,
}

/// What differs between two snapshots. Paths are those in the repository.
#[derive(Debug, Default)]
pub struct Changes {
    /// The arrays that differ, by path.
    pub arrays: std::collections::BTreeMap<String, ArrayChanges>,
    /// Groups that are gone.
    pub removed_groups: Vec<String>,
}

/// What has happened to one array.
#[derive(Debug, Clone)]
pub enum ArrayChanges {
    /// It is the same array.
    Edited {
        /// Its shape before.
        old_shape: Option<Vec<u64>>,
        /// The elements by which it has moved on each axis.
        shift: Vec<i64>,
        /// The boxes, after that move, whose values may differ.
        regions: Vec<Region>,
    },
    /// It is new, or another array has taken its place.
    Replaced,
    /// It is gone.
    Removed,
}

//! The ways to name a snapshot.

use std::str::FromStr;

use crate::error::invalid;
use crate::id::Id;
use crate::{Error, Result, SnapshotId};

/// A way to name a snapshot. Text and ids both convert into it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// A branch, a tag, an id, or the first four or more digits of one id. `~N` after any of these goes back
    /// N commits. A branch or a tag of that very name wins.
    Name(String),
    /// A snapshot.
    Snapshot(SnapshotId),
}

impl From<&str> for Version {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl From<&String> for Version {
    fn from(name: &String) -> Self {
        Self::Name(name.clone())
    }
}

impl From<String> for Version {
    fn from(name: String) -> Self {
        Self::Name(name)
    }
}

impl From<SnapshotId> for Version {
    fn from(id: SnapshotId) -> Self {
        Self::Snapshot(id)
    }
}

impl FromStr for SnapshotId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let problem = || invalid!("{text:?} is not a snapshot id; an id has 24 hexadecimal digits");
        Id::parse(text).map(Self).ok_or_else(problem)
    }
}

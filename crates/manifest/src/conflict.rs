//! How two writers can collide.

use std::fmt;

/// What two writers both touched.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Conflict {
    /// The path of the node, or the key of the document.
    pub path: String,
    /// How they collide.
    pub kind: ConflictKind,
}

/// How two writers collide.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ConflictKind {
    /// Both wrote or deleted the same chunk.
    Chunks,
    /// They left different content under a key that is not a chunk's.
    Document,
    /// One made, deleted, moved, shifted, shrank or re-encoded a node, and the other touched it or rolled
    /// its group.
    Node,
    /// The branch no longer descends from the session's snapshot. The path is the branch's name.
    BranchReset,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = zarr_meta::text::escape(&self.path);
        match self.kind {
            ConflictKind::Chunks => write!(f, "both writers changed the same chunks of /{path}"),
            ConflictKind::Document => write!(f, "both writers changed /{path}"),
            ConflictKind::Node => {
                write!(
                    f,
                    "one writer made, moved, shrank or deleted /{path} while the other changed or rolled it"
                )
            }
            ConflictKind::BranchReset => write!(f, "branch \"{path}\" was reset to another history"),
        }
    }
}

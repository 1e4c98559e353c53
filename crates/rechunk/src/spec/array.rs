//! One array of a job, with every option resolved.

use std::sync::Arc;

use zarr_meta::{ArrayMetadata, NodeMetadata, Region};

use super::Tail;
use crate::source::ArraySource;

/// Nodes by relative path, each before those below it.
pub(crate) type Nodes = Vec<(String, NodeMetadata)>;

/// An array of the source, and what it becomes.
#[derive(Debug)]
pub(crate) struct ArraySpec {
    pub(crate) path: String,
    /// The whole array as it was found, and the box of it that is copied.
    pub(crate) original: ArrayMetadata,
    pub(crate) selection: Region,
    /// The target's values, in its shape and type.
    pub(crate) source: Arc<dyn ArraySource>,
    pub(crate) target: ArrayMetadata,
    /// Whether every chunk stays just as it is stored.
    pub(crate) keeps_chunks: bool,
    /// Whether the target's codecs may lose what the user hasn't agreed to lose.
    pub(crate) checks_values: bool,
    /// Whether its values are computed from other arrays, so that its own history says nothing of them.
    pub(crate) is_derived: bool,
    /// In an append, where the target lies in the stored array.
    pub(crate) tail: Option<Tail>,
}

impl ArraySpec {
    /// Whether a chunk that the source lacks may be absent in the target too.
    pub(crate) fn keeps_absence(&self) -> bool {
        let source = self.source.metadata();
        source.fill_value() == self.target.fill_value()
            && (source.has_null_fill() || !self.target.has_null_fill())
    }
}

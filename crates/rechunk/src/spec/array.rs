//! One array of a job, with every option resolved.

use std::sync::Arc;

use zarr_meta::{ArrayMetadata, ChunkLayout, CodecSpec, NodeMetadata, Region};

use super::Tail;
use super::steps::Steps;
use crate::source::{ArraySource, Pyramid};

/// Nodes by relative path, each before those below it.
pub(crate) type Nodes = Vec<(String, NodeMetadata)>;

/// An array whose values and layout are decided, and whose attributes and codecs are still to be.
pub(super) struct Draft<'a> {
    pub(super) path: &'a str,
    pub(super) original: &'a ArrayMetadata,
    pub(super) selection: Region,
    /// The same box, with the length of each list that is picked.
    pub(super) picked: Region,
    pub(super) steps: Steps,
    /// The whole array after its steps.
    pub(super) shaped: ArrayMetadata,
    pub(super) layout: ChunkLayout,
    /// The codecs that were asked for, and whether for this very array.
    pub(super) codecs: Option<(&'a [CodecSpec], bool)>,
}

/// An array of the source, and what it becomes.
#[derive(Debug)]
pub(crate) struct ArraySpec {
    pub(crate) path: String,
    /// The whole array as it was found, and the box of it that is copied.
    pub(crate) original: ArrayMetadata,
    pub(crate) selection: Region,
    /// What else happens to its values.
    pub(crate) steps: Steps,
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
    /// Set in a pyramid that the job builds.
    pub(crate) level: Option<LevelOf>,
}

/// The place of an array among the levels that a job builds.
#[derive(Debug, Clone)]
pub(crate) struct LevelOf {
    pub(crate) pyramid: Arc<Pyramid>,
    /// 0 for the array that the others are computed from.
    pub(crate) number: usize,
}

impl ArraySpec {
    /// Whether a chunk that the source lacks may be absent in the target too.
    pub(crate) fn keeps_absence(&self) -> bool {
        let source = self.source.metadata();
        source.fill_value() == self.target.fill_value()
            && (source.has_null_fill() || !self.target.has_null_fill())
    }
}

//! What one file gives to an array.

use std::ops::Range;
use std::sync::Arc;

use zarr_refs::Contents;

use super::conversion::Conversion;

/// Some steps of one file's variable.
#[derive(Debug)]
pub(super) struct Piece {
    pub(super) contents: Arc<Contents>,
    /// Along the axis of the join: which steps of the file it is, and where the first of them goes.
    pub(super) steps: Range<u64>,
    pub(super) start: u64,
    /// The file's fill value, if its unwritten chunks don't read as the array's.
    pub(super) own_fill: Option<Box<[u8]>>,
    /// If its elements don't mean what the array's do.
    pub(super) conversion: Option<Arc<Conversion>>,
}

impl Piece {
    /// All of a variable that is not joined.
    pub(super) fn whole(contents: Contents) -> Self {
        Self { contents: Arc::new(contents), steps: 0..0, start: 0, own_fill: None, conversion: None }
    }

    pub(super) fn end(&self) -> u64 {
        self.start + (self.steps.end - self.steps.start)
    }
}

//! What a run holds of one array.

use zarr_array::driver::StoredArray;

use crate::plan::{PlanInput, Schedule};
use crate::spec::ArraySpec;

/// An array of a job that has elements.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) nth: usize,
    pub(super) spec: &'a ArraySpec,
    pub(super) stored: &'a StoredArray,
    pub(super) input: &'a PlanInput,
    pub(super) schedule: &'a Schedule,
}

//! What a job's limits leave for its plan: memory beside its metadata, scratch on its disk, and workers with files.

use zarr_array::driver::open_file_limit;
use zarr_meta::text;

use crate::plan::{Load, Plan};
use crate::scratch::ScratchPlace;
use crate::source::Origin;
use crate::spec::Spec;

/// Metadata that is left to the process's own allowance.
const FREE_METADATA: u64 = 6 << 20;
/// What a job keeps of an array beside its metadata: codecs, grids, a plan and markers.
const ARRAY_BYTES: u64 = 6 << 10;
/// Files that are no worker's: the standard streams, locks, listings and the runtime's.
const OTHER_FILES: usize = 48;

/// The part of the memory limit that metadata takes. The target's is held throughout. The source's is read again before
/// publishing, and both are when a finished target is compared.
pub(super) fn metadata_bytes(spec: &Spec, origin: &dyn Origin) -> u64 {
    let target: u64 = spec.nodes.iter().map(|(_, node)| node.memory_bytes()).sum();
    let parsed = target + 2 * target.max(origin.metadata_bytes());
    (parsed + origin.held_bytes() + ARRAY_BYTES * spec.arrays.len() as u64).saturating_sub(FREE_METADATA)
}

/// The source, as the error of too little memory names it.
pub(super) fn place_with(origin: &dyn Origin, metadata_bytes: u64) -> String {
    match metadata_bytes {
        0 => origin.describe(""),
        bytes => format!("{}, whose metadata takes {}", origin.describe(""), text::bytes(bytes)),
    }
}

/// Says so if the disk, and not the limit that was asked for, makes a plan read its source again.
pub(super) fn scratch_warning(
    asked: u64,
    allowed: u64,
    scratch: &ScratchPlace,
    plan: &Plan,
) -> Option<String> {
    let is_lowered = asked < u64::MAX && allowed < asked;
    (is_lowered && plan.source_reads() > plan.least_reads() && plan.total_bytes() > allowed.into()).then(|| {
        format!(
            "{} has room for only {} of scratch, and not for the {} of --max-scratch; name a larger disk with --scratch",
            scratch.store.describe(""),
            text::bytes(allowed),
            text::bytes(asked)
        )
    })
}

/// Leaves the arrays that run side by side only workers that can each have a file or a socket at both ends.
pub(super) fn within_file_limit(room: Load) -> Load {
    // A quarter of the files are for local shards that stay open.
    let limit = open_file_limit();
    let files = (limit - limit / 4).saturating_sub(OTHER_FILES);
    Load { workers: room.workers.min(files / 2).max(1), ..room }
}

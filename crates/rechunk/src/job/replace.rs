//! What a job finds out about a node that is at its target already.

use std::sync::Arc;

use zarr_array::Node;
use zarr_array::driver::Pipeline;
use zarr_array::store::Store;
use zarr_array::verify::{Difference, Finding, Verifier};
use zarr_meta::Region;

use crate::Result;
use crate::source::{Opening, Origin};
use crate::spec::{ArraySpec, Spec};
use crate::target::has_metadata;

/// Whether these arrays can be written beside their old copies, with so many bytes of scratch.
pub(crate) fn can_stage<'a>(
    store: &dyn Store,
    arrays: impl Iterator<Item = &'a ArraySpec> + Clone,
    scratch: u128,
) -> Result<bool> {
    if !store.can_rename() {
        return Ok(false);
    }
    let room = u128::from(store.free_space().unwrap_or(u64::MAX)).saturating_sub(scratch);
    let decoded = |array: &ArraySpec| {
        let item = array.target.data_type().size().unwrap_or(64);
        Region::whole(array.target.shape()).element_count().saturating_mul(item as u128)
    };
    if arrays.clone().map(decoded).fold(0, u128::saturating_add) <= room {
        return Ok(true);
    }
    // The copy will compress about as its source does.
    let mut stored = 0_u128;
    for array in arrays.filter(|array| decoded(array) > 0) {
        let inventory = array.source.open(&Opening::whole(&*array.source))?.inventory();
        let is_known = inventory.bytes > 0 || inventory.absent > 0;
        stored = stored.saturating_add(if is_known {
            u128::from(inventory.bytes) * 5 / 4
        } else {
            decoded(array)
        });
    }
    Ok(stored <= room)
}

/// Lists each source and decodes its first and its last chunk, before an old copy is given up for it.
pub(crate) fn sample<'a>(arrays: impl Iterator<Item = &'a ArraySpec> + Send) -> Result<()> {
    Pipeline::new(1, 1).run(arrays, |array, worker| {
        let opening = Opening::whole(&*array.source);
        if opening.region.is_void() {
            return Ok(());
        }
        let reader = array.source.open(&opening)?;
        let stored = reader.present().map_or(Some(opening.region), |present| present.regions().next());
        for region in stored.iter() {
            let first: Vec<_> = region.iter().map(|side| side.start..side.start + 1).collect();
            let last: Vec<_> = region.iter().map(|side| side.end - 1..side.end).collect();
            for element in [first, last] {
                reader.read(&element, &mut worker.input, &mut worker.permit, &mut |_| Ok(()))?;
            }
        }
        Ok(())
    })
}

/// Converts the first chunk of each array that gets another type, which shows most wrong types before any write.
pub(crate) fn try_casts(arrays: &[ArraySpec]) -> Result<()> {
    let is_cast = |array: &&ArraySpec| array.steps.conversions.iter().any(|conversion| conversion.can_fail());
    Pipeline::new(1, 1).run(arrays.iter().filter(is_cast), |array, worker| {
        let grid = array.source.grid().clipped()?;
        let Some(region) = grid.chunks_in(&Region::whole(grid.shape())).find_map(|at| grid.chunk_region(&at))
        else {
            return Ok(());
        };
        let reader =
            array.source.open(&Opening { region: region.clone(), ..Opening::whole(&*array.source) })?;
        reader.read(&region, &mut worker.input, &mut worker.permit, &mut |_| Ok(())).map(drop)
    })
}

/// How a finished target differs from what a job would write. It has no record, so only its metadata and its values can
/// tell.
pub(super) fn difference_from_result(
    spec: &Spec,
    origin: &Arc<dyn Origin>,
    (store, path): (&Arc<dyn Store>, &str),
    max_mem: u64,
) -> Result<Option<String>> {
    if !has_metadata(&**store, path, &spec.nodes)? {
        return Ok(Some("its metadata differs".into()));
    }
    let wanted = spec.to_node(origin)?;
    let found = Node::open(store.clone(), path)?;
    // The verifier counts the metadata of the two nodes, but not the job's own.
    let room = max_mem.saturating_sub(super::limits::metadata_bytes(spec, &**origin) / 2);
    let mut first = None;
    Verifier::new().max_mem(room).compare(&wanted, &found, |finding| _ = first.get_or_insert(finding))?;
    Ok(first.map(|finding| match finding {
        Finding::Different { path, difference: Difference::OnlyInSecond, .. } => {
            format!("it also has {path:?}")
        }
        other => other.to_string(),
    }))
}

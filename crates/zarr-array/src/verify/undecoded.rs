//! Comparing arrays whose codec is unknown, by their stored bytes.

use std::sync::atomic::{AtomicBool, Ordering};

use zarr_meta::Region;

use crate::driver::{ChunkReader, StoredArray};
use crate::engine::{Hook, Job};
use crate::{Array, Result, Selected};

/// The name of the unknown codec, if both arrays have it and store the same chunks, byte for byte. Then their
/// values are the same. Different bytes prove nothing.
pub(super) fn same_bytes(arrays: &[Array; 2], hook: Option<&Hook>, max_mem: u64) -> Result<Option<String>> {
    let metadata = arrays.each_ref().map(Array::metadata);
    if !metadata[0].has_same_chunks_as(&metadata[1]) {
        return Ok(None);
    }
    let open = |side: usize| {
        StoredArray::undecoded(arrays[side].store().clone(), arrays[side].path(), &metadata[side])
    };
    let (Ok(first), Ok(second)) = (open(0), open(1)) else { return Ok(None) };
    let Some(codec) = first.chain().unknown_codec() else { return Ok(None) };
    // Either side may hold chunks where the other has no object at all.
    let is_same = is_within(&first, &second, hook, max_mem)? && is_within(&second, &first, hook, max_mem)?;
    Ok(is_same.then(|| codec.to_owned()))
}

/// Whether the chunks in the objects of `ours` are the same in `theirs`.
fn is_within(ours: &StoredArray, theirs: &StoredArray, hook: Option<&Hook>, max_mem: u64) -> Result<bool> {
    let selected = Selected::of_region(&Region::whole(ours.chunks().shape()));
    // Each worker holds the chunks of both sides.
    let job = Job::new(ours, &selected, hook).within(max_mem / 2);
    let (candidates, readers) = (job.candidates()?, [ours, theirs].map(ChunkReader::new));
    let is_same = AtomicBool::new(true);
    let objects = job.objects(&candidates).take_while(|_| is_same.load(Ordering::Relaxed));
    job.run(objects, |object, worker| {
        for batch in job.batches(&object) {
            readers[0].fetch(&batch, &mut worker.input)?;
            readers[1].fetch(&batch, &mut worker.output)?;
            if (0..worker.input.spans.len()).any(|nth| worker.input.get(nth) != worker.output.get(nth)) {
                is_same.store(false, Ordering::Relaxed);
            }
        }
        job.advance(ours.objects(), &object)
    })?;
    Ok(is_same.into_inner())
}

//! Comparing arrays whose chunks cross, by decoding each chunk once.
//!
//! The digest of a block is a sum over its elements of a keyed hash of place and value. A sum can be taken
//! in any order, so each array is read in its own. Elements equal to the first array's fill value count as
//! nothing, so absent chunks need no visit.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use zarr_meta::{ChunkCoord, ChunkGrid, Region};

use crate::driver::lock;
use crate::engine::{Candidates, Job, Mapping};
use crate::{Result, Selected};

/// The blocks of `grid` whose digests differ, in C order.
pub(super) fn digests(
    jobs: &[Job<'_>; 2],
    candidates: &[Candidates; 2],
    grid: &ChunkGrid,
    fill: &[u8],
) -> Result<Vec<ChunkCoord>> {
    let key = RandomState::new().hash_one(());
    let [first, second] = [0, 1].map(|side| sums(&jobs[side], &candidates[side], grid, fill, key));
    let (mut first, second) = (first?, second?);
    for (block, sum) in second {
        *first.entry(block).or_default() ^= sum;
    }
    Ok(first.into_iter().filter(|(_, difference)| *difference != 0).map(|(block, _)| block).collect())
}

fn sums(
    job: &Job<'_>,
    candidates: &Candidates,
    grid: &ChunkGrid,
    fill: &[u8],
    key: u64,
) -> Result<BTreeMap<ChunkCoord, u64>> {
    let (chain, reader, sums) = (job.stored.chain(), job.reader(), Mutex::new(BTreeMap::new()));
    let (size, own_fill) = (chain.item_size(), chain.value(chain.fill(), &[]));
    let candidates = if own_fill == fill { candidates } else { &Candidates::All };
    job.run(job.objects(candidates).flat_map(|object| job.batches(&object)), |chunks, worker| {
        job.visit_batch(&reader, &chunks, worker, |chunk, encoded, workspace| {
            if encoded.is_none() && own_fill == fill {
                return Ok(());
            }
            let declared = job.declared(chunk);
            let decoded = encoded.map(|bytes| job.decoded((chunk, &declared.shape()), bytes, workspace));
            let decoded = decoded.transpose()?;
            for block in grid.chunks_in(&declared) {
                let region: Region = grid.chunk_region(&block).unwrap_or_default();
                let (extent, mut sum) = (region.shape(), 0u64);
                Mapping::new(&Selected::of_region(&region), &extent, &declared).for_each_run(
                    |at, place, count| {
                        let places = key.wrapping_add(place as u64);
                        sum = sum.wrapping_add(match decoded {
                            None => hash_all(std::iter::repeat_n(own_fill, count), places, fill),
                            Some((elements, _)) if !chain.is_variable() => {
                                hash_packed(&elements[at * size..][..count * size], places, fill)
                            }
                            Some((handles, heap)) => {
                                let handles = handles[at * size..].chunks_exact(size).take(count);
                                hash_all(handles.map(|handle| chain.value(handle, heap)), places, fill)
                            }
                        });
                    },
                );
                let mut sums = lock(&sums);
                let total: &mut u64 = sums.entry(block).or_default();
                *total = total.wrapping_add(sum);
            }
            Ok(())
        })
    })?;
    Ok(std::mem::take(&mut lock(&sums)))
}

/// Gives the usual sizes to the compiler as constants.
fn hash_packed(elements: &[u8], first_place: u64, fill: &[u8]) -> u64 {
    fn sized<const N: usize>(elements: &[u8], first_place: u64, fill: &[u8]) -> u64 {
        hash_all(elements.as_chunks::<N>().0.iter().map(|item| &item[..]), first_place, &fill[..N])
    }
    match fill.len() {
        1 => sized::<1>(elements, first_place, fill),
        2 => sized::<2>(elements, first_place, fill),
        4 => sized::<4>(elements, first_place, fill),
        8 => sized::<8>(elements, first_place, fill),
        size => hash_all(elements.chunks_exact(size), first_place, fill),
    }
}

#[inline(always)]
fn hash_all<'a>(items: impl Iterator<Item = &'a [u8]>, first_place: u64, fill: &[u8]) -> u64 {
    let hash = |(nth, item): (usize, &[u8])| {
        // A block has far fewer than 2^40 places, so the length can't be mistaken for one.
        let seed = first_place.wrapping_add(nth as u64).wrapping_add((item.len() as u64) << 40);
        item.chunks(8).fold(mix(seed), |state, part| {
            let mut word = [0; 8];
            word[..part.len()].copy_from_slice(part);
            mix(state ^ u64::from_le_bytes(word))
        })
    };
    items.enumerate().filter(|(_, item)| *item != fill).map(hash).fold(0, u64::wrapping_add)
}

/// The finaliser of SplitMix64: a bijection in which each bit of the input sways every bit of the output.
#[inline(always)]
fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

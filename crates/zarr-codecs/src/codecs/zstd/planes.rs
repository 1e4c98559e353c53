//! Compressing shuffled numbers with no more search than pays.
//!
//! In planes of noise and runs the higher levels find little but chance matches, at up to ten times the cost
//! of level 1. In labels and smooth values they gain a fifth. So a sample of each block is compressed in the
//! level's way and in cheaper ways, and the cheapest that does about as well gets the block.

use zstd_safe::Strategy;

use super::library::{Library, Search, compressor_bytes};
use crate::context::SLICE_SLACK;
use crate::{Context, Result};

/// In a shorter block a sample would say too little, or cost too much.
const LEAST_BLOCK: usize = 64 << 10;
/// Places in each plane from which the sample is taken.
const STRIPS: usize = 2;
/// Thousandths by which a cheaper search may enlarge the sample.
const TOLERANCE: usize = 15;

fn sample_len(block: usize) -> usize {
    block.max(2 * LEAST_BLOCK) / 16
}

/// The most that [`compress`] holds.
pub(crate) fn memory(level: i32, block: u64) -> u64 {
    compressor_bytes(level, block) + sample_len(block as usize) as u64 + SLICE_SLACK
}

/// Writes a frame for a block of `planes` equal parts, or 1 if it isn't shuffled; `None` if it doesn't fit.
pub(crate) fn compress(
    level: i32,
    block: &[u8],
    planes: usize,
    out: &mut [u8],
    cx: &mut Context,
) -> Result<Option<usize>> {
    let strip = sample_len(block.len()) / planes / STRIPS;
    if level > 1 && planes > 1 && block.len() >= LEAST_BLOCK && strip >= 32 && !cx.is_libzstd_only() {
        let sample_len = strip * STRIPS * planes;
        let cheaper = cx.with_slice(sample_len as u64, |sample, cx| {
            // The same elements in each plane, so that matches between planes remain.
            let part = block.len() / planes / STRIPS;
            for (nth, to) in sample.chunks_exact_mut(strip).enumerate() {
                let start = nth / STRIPS * (block.len() / planes) + nth % STRIPS * part + (part - strip) / 2;
                to.copy_from_slice(&block[start..][..strip]);
            }
            cheaper_search(level, block.len(), sample, out, cx.state())
        })?;
        if let Some((search, sample_size)) = cheaper {
            let size = cx.state::<Library>().compress(search, false, block, out)?;
            // A sample that is far plainer than its block, such as one from a blank area, proves nothing.
            let foretold = sample_size as u64 * block.len() as u64 / sample_len as u64;
            if size.unwrap_or(block.len()) as u64 <= 2 * foretold {
                return Ok(size);
            }
        }
    }
    cx.state::<Library>().compress(Search::of_level(level), false, block, out)
}

/// A search that does about as well on the sample as the level's own, and the size that it gives.
fn cheaper_search(
    level: i32,
    block_len: usize,
    sample: &[u8],
    room: &mut [u8],
    library: &mut Library,
) -> Result<Option<(Search, usize)>> {
    let own = Search::as_for_len(level, block_len);
    // Short matches cost about as many bits as they save.
    let quick = Search { least_match: Some(7), ..Search::as_for_len(1, block_len) };
    let shallow = Search { tries_log: Some(1), least_match: Some(6), ..own };
    let has_tries = matches!(own.strategy, Some(Strategy::ZSTD_lazy | Strategy::ZSTD_lazy2));
    let mut size_of = |search| library.compress(search, false, sample, room);
    let Some(to_match) = size_of(own)? else { return Ok(None) };
    for search in [quick].into_iter().chain(has_tries.then_some(shallow)) {
        if let Some(size) = size_of(search)?.filter(|size| 1000 * size <= (1000 + TOLERANCE) * to_match) {
            return Ok(Some((search, size)));
        }
    }
    Ok(None)
}

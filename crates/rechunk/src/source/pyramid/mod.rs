//! The levels of a pyramid as sources.
//!
//! Each level is [`Downsampled`] from the one above it, so it can be read at any time, and its version is that of
//! the source under it. That alone would decode level 0 again for each level. So the values that pass on their way
//! to the target are also put in a [`ChunkCache`], where the next level finds them.
//!
//! - A cache only saves work. What it lacks is computed from the level above.
//! - It belongs to one run of one process, and to one version of the source. So it can't be stale.

mod cache;
mod cached;
mod downsampled;
mod reduce;

use std::path::Path;
use std::sync::Arc;

use zarr_meta::ArrayMetadata;

use self::cache::ChunkCache;
use self::cached::Cached;
use self::downsampled::Downsampled;
pub use self::reduce::Downsample;
pub(crate) use self::reduce::MAX_BLOCK;
use super::ArraySource;
use crate::Result;

/// The sources of an image's levels, and the caches between them.
#[derive(Debug)]
pub(crate) struct Pyramid {
    /// The finest first.
    pub(crate) levels: Vec<Arc<dyn ArraySource>>,
    /// Of level 0 as it is. It is there only if the source's chunks cut through the blocks of level 1.
    finest: Option<Arc<ChunkCache>>,
    coarser: Vec<Arc<ChunkCache>>,
}

/// Which of a pyramid's caches a run uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caching {
    None,
    /// All but that of level 0.
    Coarser,
    All,
}

impl Pyramid {
    /// `steps` has each further level's factors to the one above, and its metadata.
    pub(crate) fn new(
        source: Arc<dyn ArraySource>,
        steps: impl ExactSizeIterator<Item = (Vec<u64>, ArrayMetadata)>,
        method: Downsample,
    ) -> Result<Self> {
        let mut pyramid = Self { levels: vec![source.clone()], finest: None, coarser: Vec::new() };
        let (mut above, last) = (source, steps.len());
        for (nth, (factors, metadata)) in (1..).zip(steps) {
            let follows_chunks = nth == 1 && Downsampled::can_follow_chunks(&*above, &factors)?;
            if nth == 1 && !follows_chunks {
                let cache = Arc::new(ChunkCache::of(&*above)?);
                above = Arc::new(Cached::new(above, cache.clone()));
                (pyramid.levels[0], pyramid.finest) = (above.clone(), Some(cache));
            }
            let level = Downsampled::new(above.clone(), metadata, factors, method, follows_chunks)?;
            let (reducer, cache) = (level.reducer(), Arc::new(ChunkCache::of(&level)?));
            if follows_chunks {
                pyramid.levels[0] = Arc::new(Cached::feeding(above, reducer, cache.clone())?);
            }
            above = Arc::new(level);
            // Nothing reads the last level a second time.
            if nth < last || follows_chunks {
                above = Arc::new(Cached::new(above, cache.clone()));
                pyramid.coarser.push(cache);
            }
            pyramid.levels.push(above.clone());
        }
        Ok(pyramid)
    }

    fn caches(&self, caching: Caching) -> impl Iterator<Item = &Arc<ChunkCache>> {
        let finest = self.finest.iter().filter(move |_| caching == Caching::All);
        finest.chain(self.coarser.iter().filter(move |_| caching != Caching::None))
    }

    /// The scratch that these caches take.
    pub(crate) fn cache_bytes(&self, caching: Caching) -> u128 {
        self.caches(caching).map(|cache| cache.bytes()).fold(0, u128::saturating_add)
    }

    /// Does some work with the caches in a folder. They are empty before it, and gone after it.
    pub(crate) fn with_caches<T>(&self, caching: Caching, folder: &Path, work: impl FnOnce() -> T) -> T {
        self.caches(caching).for_each(|cache| cache.start(folder));
        let outcome = work();
        self.caches(caching).for_each(|cache| cache.end());
        outcome
    }
}

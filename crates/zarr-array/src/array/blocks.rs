//! Reading a selection of any size in blocks of bounded memory.

use zarr_meta::DataType;

use super::{Array, State};
use crate::driver::PromptFrees;
use crate::engine::{Chunks, tile_shape, tiles};
use crate::{Error, Result, Selected, Selection, Values};

/// What an element of any length is taken to hold until some have been read.
const GUESSED_ITEM_BYTES: usize = 64;
/// What tells where such an element lies in a block.
const SPAN_BYTES: usize = size_of::<[usize; 2]>();

pub(crate) fn item_bytes(data_type: &DataType) -> usize {
    data_type.size().unwrap_or(GUESSED_ITEM_BYTES)
}

impl Array {
    /// Reads a selection of any size in blocks of at most about `max_bytes`, whose elements follow on from
    /// each other in C order. A string that is longer than that is a block of its own.
    ///
    /// # Errors
    /// If the selection doesn't fit the array. Each block may fail as [`read_raw`](Self::read_raw) does.
    pub fn read_raw_blocks(
        &self,
        selection: impl Into<Selection>,
        max_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<Values>> + Send + 'static> {
        self.blocks(selection.into(), max_bytes, None)
    }

    /// As [`read_raw_blocks`](Self::read_raw_blocks), where the limit also covers the chunks on their way.
    #[doc(hidden)]
    pub fn read_raw_within(
        &self,
        selection: impl Into<Selection>,
        max_mem: u64,
    ) -> Result<impl Iterator<Item = Result<Values>> + Send + 'static> {
        let share = if self.data_type().size().is_some() { max_mem / 4 * 3 } else { max_mem / 4 };
        let for_values =
            max_mem.saturating_sub(self.least_memory()).clamp(max_mem / 8, share.max(max_mem / 8));
        let frees = PromptFrees::begin();
        let blocks =
            self.blocks(selection.into(), for_values.try_into().unwrap_or(usize::MAX), Some(max_mem))?;
        Ok(blocks.inspect(move |_| _ = &frees))
    }

    fn blocks(
        &self,
        selection: Selection,
        max_bytes: usize,
        max_mem: Option<u64>,
    ) -> Result<impl Iterator<Item = Result<Values>> + Send + use<>> {
        let state = self.state();
        let (selected, item) = (self.resolve(&state, selection)?, item_bytes(state.metadata.data_type()));
        let (extent, chunk) = (selected.extent(), self.stored(&state)?.chunks().max_chunk_shape());
        let block = block_shape(&extent, &chunk, item, max_bytes);
        let held = match state.metadata.data_type().size() {
            Some(size) => block.iter().product::<u64>() * size as u64,
            None => max_bytes as u64,
        };
        let array = max_mem.map_or(self.clone(), |all| self.with_worker_memory(all.saturating_sub(held)));
        let mut blocks = Blocks::new(max_bytes);
        blocks.add(tiles(extent.iter().map(|&len| 0..len).collect(), block));
        Ok(std::iter::from_fn(move || {
            blocks.next(|places, most| array.read_at_most(&state, &selected.at_places(places), most))
        }))
    }

    /// As `read_selected`, but `None` if strings take more than `most` bytes.
    pub(crate) fn read_at_most(
        &self,
        state: &State,
        selected: &Selected,
        most: usize,
    ) -> Result<Option<Values>> {
        match self.read_limited(state, selected, most) {
            Err(Error::OutOfMemory { .. })
                if most < usize::MAX && state.metadata.data_type().size().is_none() =>
            {
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// Boxes to read in C order. Those whose strings prove too long are cut smaller, and so are the next ones.
pub(crate) struct Blocks {
    /// The boxes that are left. The last iterator goes through the parts of a box of the one before.
    left: Vec<Box<dyn Iterator<Item = Chunks> + Send>>,
    max_bytes: usize,
    /// The most elements to try at once, and the reads that have succeeded since that was set.
    most_elements: u64,
    successes: u32,
}

impl Blocks {
    /// After so many reads that fit, strings may have become shorter.
    const PATIENCE: u32 = 8;

    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { left: Vec::new(), max_bytes, most_elements: u64::MAX, successes: 0 }
    }

    /// Puts these boxes before all others.
    pub(crate) fn add(&mut self, boxes: impl Iterator<Item = Chunks> + Send + 'static) {
        self.left.push(Box::new(boxes));
    }

    /// Calls `read` with the next box, and the bytes that its strings may take. It gives `None` if they take more.
    pub(crate) fn next<T>(
        &mut self,
        mut read: impl FnMut(&Chunks, usize) -> Result<Option<T>>,
    ) -> Option<Result<T>> {
        loop {
            let Some(sides) = self.left.last_mut()?.next() else {
                self.left.pop();
                continue;
            };
            let extent = Vec::from_iter(sides.iter().map(|side| side.end - side.start));
            let count = extent.iter().product::<u64>();
            if count <= self.most_elements {
                let spans = (count as usize).saturating_mul(SPAN_BYTES);
                let most = if count > 1 { self.max_bytes.saturating_sub(spans) } else { usize::MAX };
                if let Some(outcome) = read(&sides, most).transpose() {
                    self.successes += 1;
                    if self.successes == Self::PATIENCE {
                        (self.most_elements, self.successes) = (self.most_elements.saturating_mul(2), 0);
                    }
                    return Some(outcome);
                }
                (self.most_elements, self.successes) = (count.div_ceil(4), 0);
            }
            // A few parts at a time, so that later ones can be larger again.
            self.add(tiles(sides, tile_shape(&extent, self.most_elements.max(count / 4))));
        }
    }
}

/// Blocks of whole chunks decode each chunk once. Past that, a larger block only delays the first values.
fn block_shape(extent: &[u64], chunk: &[u64], item_bytes: usize, max_bytes: usize) -> Vec<u64> {
    const AMPLE_BYTES: usize = 32 << 20;
    let mut sides = extent.iter().zip(chunk).skip_while(|&(&whole, &edge)| whole.min(edge) <= 1);
    let layer = sides.next().map_or(1, |(&whole, &edge)| whole.min(edge));
    let layer = sides.fold(layer, |count, (&whole, _)| count.saturating_mul(whole));
    let count = layer.max((AMPLE_BYTES / item_bytes) as u64).min((max_bytes / item_bytes) as u64);
    let mut block = tile_shape(extent, count);
    for ((side, &edge), &whole) in block.iter_mut().zip(chunk).zip(extent) {
        if (edge..whole).contains(side) {
            *side -= *side % edge;
        }
    }
    block
}

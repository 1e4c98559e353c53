//! A zstd encoder for noisy numbers, in place of the library's level 3.
//!
//! Measured values give a short match every few bytes, and the library then spends its time on mispredicted
//! branches. Here only one place in each element is looked up, in loops without branches. That misses
//! matches which text or repeated structure would have, so a [`Survey`] first decides whether the chunk is of
//! the right kind, from its bytes alone. The frames are ordinary ones (RFC 8878).

mod bits;
mod fse;
mod huffman;
mod matches;
mod sequences;
mod sizes;
mod survey;

use std::mem::MaybeUninit;

use crate::codecs::matching::has_avx2;
use matches::Finder;
use sequences::Sequences;
use sizes::{BLOCK, MIN_LEN, WINDOW_LOG};
use survey::Survey;

/// A block's coded form before it is known to be of use: under 2 bytes for a literal and 10 for a match.
const CODED_BYTES: usize = 3 * BLOCK;

/// Tables and buffers, which serve any chunk.
pub(super) struct Encoder {
    finder: Finder,
    sequences: Sequences,
    coded: Vec<u8>,
}

impl Encoder {
    pub(super) const BYTES: u64 = (Finder::BYTES + Sequences::BYTES + CODED_BYTES) as u64;

    pub(super) fn new() -> Self {
        Self { finder: Finder::new(), sequences: Sequences::new(), coded: vec![0; CODED_BYTES] }
    }

    /// Whether [`compress`](Self::compress) may take chunks of this size.
    pub(super) fn considers(item_size: usize, len: u64) -> bool {
        matches!(item_size, 2 | 4) && len >= MIN_LEN as u64 && has_avx2()
    }

    /// Writes a frame and returns its length; `None` if the library would do better, or it doesn't fit.
    pub(super) fn compress(
        &mut self,
        plain: &[u8],
        item_size: usize,
        out: &mut [MaybeUninit<u8>],
    ) -> Option<usize> {
        let len = u32::try_from(plain.len()).ok().filter(|&len| Self::considers(item_size, len.into()))?;
        // SAFETY: `considers` checked the processor.
        unsafe { self.frame(plain, len, item_size, out) }
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn frame(
        &mut self,
        plain: &[u8],
        len: u32,
        item_size: usize,
        out: &mut [MaybeUninit<u8>],
    ) -> Option<usize> {
        let survey = Survey::of(plain, item_size, self.finder.spare_table())?;
        self.finder.reset(survey, plain.len());
        let mut end = 0;
        let mut put = |bytes: &[u8]| {
            end += out.get_mut(end..end + bytes.len())?.write_copy_of_slice(bytes).len();
            Some(())
        };
        // The magic number, a flag for a content size of 4 bytes, and the window.
        let window_log = ((len - 1).ilog2() + 1).min(WINDOW_LOG);
        put(&[0x28, 0xb5, 0x2f, 0xfd, 0x80, (window_log as u8 - 10) << 3])?;
        put(&len.to_le_bytes())?;
        for start in (0..plain.len()).step_by(BLOCK) {
            let block = start..plain.len().min(start + BLOCK);
            self.finder.find(plain, block.clone(), &mut self.sequences);
            let mut coded = huffman::write_literals(self.sequences.literals(), &mut self.coded);
            coded += self.sequences.write(&mut self.coded[coded..]);
            let (kind, body) =
                if coded < block.len() { (2, &self.coded[..coded]) } else { (0, &plain[block.clone()]) };
            put(&(body.len() << 3 | kind << 1 | usize::from(block.end == plain.len())).to_le_bytes()[..3])?;
            put(body)?;
        }
        Some(end)
    }
}

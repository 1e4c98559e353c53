//! A zstd encoder for noisy numbers, in place of the library's level 3.
//!
//! Measured values give a short match every few bytes, and the library then spends its time on mispredicted
//! branches. Here only one place in each element is looked up, in loops without branches. That misses
//! matches which text or repeated structure would have, so a [`Survey`] first decides whether the chunk is of
//! the right kind, from its bytes alone. A chunk that is mostly [runs] needs no search at all. The frames are ordinary
//! ones (RFC 8878).

mod bits;
mod fse;
mod huffman;
mod matches;
mod runs;
mod sequences;
mod sizes;
mod survey;

use std::ops::Range;

use crate::codecs::matching::has_avx2;
use crate::context::CodecState;
use matches::Finder;
use runs::Runs;
use sequences::Sequences;
use sizes::{BLOCK, MIN_LEN, WINDOW_LOG};
use survey::Survey;

/// A block's coded form before it is known to be of use: under 2 bytes for a literal and 10 for a match.
const CODED_BYTES: usize = 3 * BLOCK;

/// A block with less than one match in so many bytes, which save less than this part of its size, is noise to its last
/// bit. So many blocks after it are not searched.
const FEW_MATCHES: usize = 40;
const LEAST_GAIN: usize = 500;
const UNSEARCHED: u32 = 15;

/// Tables and buffers, which serve any chunk.
pub(super) struct Encoder {
    finder: Finder,
    sequences: Sequences,
    coded: Vec<u8>,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { finder: Finder::new(), sequences: Sequences::new(), coded: vec![0; CODED_BYTES] }
    }
}

impl CodecState for Encoder {
    fn held(&self) -> u64 {
        Self::BYTES
    }
}

impl Encoder {
    pub(super) const BYTES: u64 = (Finder::BYTES + Sequences::BYTES + CODED_BYTES) as u64;

    /// Whether [`compress`](Self::compress) may take chunks of this size.
    pub(super) fn considers(item_size: usize, len: u64) -> bool {
        matches!(item_size, 2 | 4) && (MIN_LEN as u64..=u32::MAX.into()).contains(&len) && has_avx2()
    }

    /// Appends a frame, unless the library would do better. It is never longer than the library's bound.
    pub(super) fn compress(&mut self, plain: &[u8], item_size: usize, out: &mut Vec<u8>) -> bool {
        // SAFETY: `considers` checked the processor.
        Self::considers(item_size, plain.len() as u64) && unsafe { self.frame(plain, item_size, out) }
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn frame(&mut self, plain: &[u8], item_size: usize, out: &mut Vec<u8>) -> bool {
        let before = out.len();
        if runs::prevail(plain, item_size) {
            add_header(plain, out);
            if self.run_blocks(plain, item_size, out).is_some() {
                return true;
            }
            out.truncate(before);
        }
        if let Some(survey) = Survey::of(plain, item_size, self.finder.spare_table()) {
            add_header(plain, out);
            self.noise_blocks(plain, survey, out);
        }
        out.len() > before
    }

    /// `None` if the chunk has more repeats than its runs.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn run_blocks(&mut self, plain: &[u8], item_size: usize, out: &mut Vec<u8>) -> Option<()> {
        let (mut runs, mut start) = (Runs::new(plain, item_size, self.finder.spare_table()), 0);
        while start < plain.len() {
            let end = runs.find(start, &mut self.sequences)?;
            let literals = huffman::write_literals(self.sequences.literals(), &mut self.coded);
            let coded = literals + self.sequences.write(&mut self.coded[literals..]);
            add_block(plain, start..end, &self.coded[..coded], out);
            start = end;
        }
        Some(())
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn noise_blocks(&mut self, plain: &[u8], survey: Survey, out: &mut Vec<u8>) {
        self.finder.reset(survey, plain.len());
        // Blocks that are left to code without a search, and the size of the last one that was searched.
        let (mut unsearched, mut usual) = (0, 0);
        for start in (0..plain.len()).step_by(BLOCK) {
            let block = start..plain.len().min(start + BLOCK);
            let coded;
            if unsearched > 0 && !survey::has_runs(&plain[block.clone()]) {
                coded = self.code_noise(&plain[block.clone()]);
                // Another size shows another kind of data.
                unsearched = if coded.min(BLOCK).abs_diff(usual) < usual / 32 { unsearched - 1 } else { 0 };
            } else {
                let is_vain;
                (coded, is_vain) = self.search_and_code(plain, block.clone());
                (unsearched, usual) = (if is_vain { UNSEARCHED } else { 0 }, coded.min(BLOCK));
            }
            add_block(plain, block, &self.coded[..coded], out);
        }
    }

    /// Codes a block, and gives its length and whether the search for matches was in vain.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn search_and_code(&mut self, plain: &[u8], block: Range<usize>) -> (usize, bool) {
        let len = block.len();
        self.finder.find(plain, block, &mut self.sequences);
        let literals = huffman::write_literals(self.sequences.literals(), &mut self.coded);
        let coded = literals + self.sequences.write(&mut self.coded[literals..]);
        let without_matches = literals * len / self.sequences.literals().len().max(1);
        (
            coded,
            self.sequences.count < len / FEW_MATCHES
                && 2 * self.sequences.literals().len() > len
                && without_matches < coded + coded / LEAST_GAIN,
        )
    }

    /// Codes a block without matches, and gives its length.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    fn code_noise(&mut self, block: &[u8]) -> usize {
        let literals = huffman::write_noise(block, &mut self.coded);
        // The number of sequences.
        self.coded[literals] = 0;
        literals + 1
    }
}

/// Appends the magic number, a flag for a content size of 4 bytes, the window, and that size.
fn add_header(plain: &[u8], out: &mut Vec<u8>) {
    let window_log = ((plain.len() - 1).ilog2() + 1).min(WINDOW_LOG);
    out.extend([0x28, 0xb5, 0x2f, 0xfd, 0x80, (window_log as u8 - 10) << 3]);
    out.extend((plain.len() as u32).to_le_bytes());
}

/// Appends a block in its coded form, or as it is if that is no longer.
fn add_block(plain: &[u8], block: Range<usize>, coded: &[u8], out: &mut Vec<u8>) {
    let is_last = block.end == plain.len();
    let (kind, body) = if coded.len() < block.len() { (2, coded) } else { (0, &plain[block]) };
    let header = body.len() << 3 | kind << 1 | usize::from(is_last);
    out.extend_from_slice(&header.to_le_bytes()[..3]);
    out.extend_from_slice(body);
}

//! The matches of a block, and their coded form (RFC 8878, section 3.1.1.3.2).

use super::bits::Bits;
use super::fse;
use super::sizes::{BLOCK, zeros};

/// A match covers at least 4 bytes.
pub(super) const MAX_COUNT: usize = BLOCK / 4;
/// Fewer literals than this, and a length less than this over 3, are their own codes.
pub(super) const FEW_LITERALS: usize = 16;
pub(super) const SHORT_MATCH: usize = 32;

/// Some literals, then a match.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub(super) struct Sequence {
    /// The codes of the number of literals, the offset and the length, in the order of their tables.
    codes: [u8; 3],
    /// What the codes leave open. Each code starts at a multiple of its span, so these are low bits.
    extra_count: u8,
    extra: u64,
}

pub(super) type Counts = [[u32; fse::SYMBOLS]; 3];

pub(super) struct Sequences {
    pub(super) list: Box<[Sequence; MAX_COUNT]>,
    pub(super) count: usize,
    /// How often each code occurs in the list.
    pub(super) counts: Counts,
    /// The distance of the last match, which the next can repeat cheaply; 0 at the start of a block.
    pub(super) last_distance: u32,
    pub(super) literals: Box<[u8; BLOCK + FEW_LITERALS]>,
    pub(super) literal_count: usize,
}

/// The code and the number of extra bits of each value below 128, given the extra bits of the codes after
/// the first `plain`.
const fn codes(plain: usize, extra_bits: &[u8]) -> [(u8, u8); 128] {
    let (mut codes, mut value, mut code, mut bits, mut end) = ([(0, 0); 128], 0, 0, 0, 1);
    while value < 128 {
        if value == end {
            code += 1;
            bits = if code < plain { 0 } else { extra_bits[code - plain] };
            end += 1 << bits;
        }
        codes[value] = (code as u8, bits);
        value += 1;
    }
    codes
}

static LITERAL_CODES: [(u8, u8); 128] = codes(FEW_LITERALS, &[1, 1, 1, 1, 2, 2, 3, 3, 4, 6]);
static MATCH_CODES: [(u8, u8); 128] = codes(SHORT_MATCH, &[1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5]);

impl Sequence {
    /// For under [`FEW_LITERALS`], and a match of under [`SHORT_MATCH`] + 3. `offset` is the distance plus 3,
    /// or 1 to repeat the last one.
    #[inline(always)]
    pub(super) fn short(literals: usize, len: usize, offset: u32, counts: &mut Counts) -> Self {
        let code = (offset | 1).ilog2();
        let codes = [literals as u8, code as u8, (len - 3) as u8];
        counts[0][literals % fse::SYMBOLS] += 1;
        counts[1][code as usize] += 1;
        counts[2][(len - 3) % fse::SYMBOLS] += 1;
        Self { codes, extra_count: code as u8, extra: (offset ^ 1 << code).into() }
    }

    #[inline(always)]
    pub(super) fn new(literals: usize, len: usize, offset: u32, counts: &mut Counts) -> Self {
        let split = |table: &[(u8, u8)], value: usize, base: u8| {
            let log = (value | 1).ilog2() as u8;
            let (code, bits) =
                std::hint::select_unpredictable(value < 128, table[value % 128], (base + log, log));
            (usize::from(code), bits, value as u64 & ((1 << bits) - 1))
        };
        let (literals, len) = (split(&LITERAL_CODES, literals, 19), split(&MATCH_CODES, len - 3, 36));
        let mut sequence = Self::short(literals.0, len.0 + 3, offset, counts);
        sequence.extra = (sequence.extra << len.1 | len.2) << literals.1 | literals.2;
        sequence.extra_count += literals.1 + len.1;
        sequence
    }

    /// Follows at most 26 bits of states.
    #[inline(always)]
    fn add_extra_bits(&self, bits: &mut Bits<'_>) {
        if self.extra_count > 30 {
            std::hint::cold_path();
            bits.flush();
        }
        bits.add(self.extra, self.extra_count.into());
        bits.flush();
    }
}

impl Sequences {
    pub(super) const BYTES: usize = MAX_COUNT * size_of::<Sequence>() + BLOCK + FEW_LITERALS;

    pub(super) fn new() -> Self {
        let counts = [[0; _]; _];
        Self { list: zeros(), count: 0, counts, last_distance: 0, literals: zeros(), literal_count: 0 }
    }

    pub(super) fn clear(&mut self) {
        (self.count, self.counts, self.last_distance, self.literal_count) = (0, [[0; _]; _], 0, 0);
    }

    pub(super) fn literals(&self) -> &[u8] {
        &self.literals[..self.literal_count]
    }

    /// Writes the section, and returns its length.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
    pub(super) fn write(&self, out: &mut [u8]) -> usize {
        let mut end = if self.count < 128 { 1 } else { 2 };
        out[..end].copy_from_slice(&(self.count as u16 | 0x8000).to_be_bytes()[2 - end..]);
        let Some((last, earlier)) = self.list[..self.count].split_last() else { return end };
        let tables =
            [(0, 9), (1, 8), (2, 9)].map(|(kind, max_log)| fse::Table::new(&self.counts[kind], max_log));
        out[end] =
            tables.iter().fold(0, |modes, table| (modes | if table.is_constant() { 1 } else { 2 }) << 2);
        end += 1;
        for (table, code) in tables.iter().zip(last.codes) {
            out[end] = code;
            end += if table.is_constant() { 1 } else { table.describe(&mut out[end..]) };
        }
        let mut bits = Bits::new(&mut out[end..]);
        let mut states = [0, 1, 2].map(|kind| tables[kind].start(last.codes[kind]));
        last.add_extra_bits(&mut bits);
        for sequence in earlier.iter().rev() {
            // SAFETY: each state is from its table, and each code was counted when its sequence was made.
            unsafe {
                tables[1].encode(&mut states[1], sequence.codes[1], &mut bits);
                tables[2].encode(&mut states[2], sequence.codes[2], &mut bits);
                tables[0].encode(&mut states[0], sequence.codes[0], &mut bits);
            }
            sequence.add_extra_bits(&mut bits);
        }
        tables[2].finish(states[2], &mut bits);
        tables[1].finish(states[1], &mut bits);
        tables[0].finish(states[0], &mut bits);
        end + bits.finish_reversed()
    }
}

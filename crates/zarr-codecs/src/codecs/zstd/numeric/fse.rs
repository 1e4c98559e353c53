//! Finite state entropy coding (RFC 8878, section 4.1), for at most 64 symbols.

use super::bits::Bits;

pub(super) const SYMBOLS: usize = 64;
const MAX_STATES: usize = 512;

pub(super) struct Table {
    /// 0 if there is only one symbol, which then takes no bits.
    log: u32,
    shares: [u32; SYMBOLS],
    /// For each symbol, what turns a state into its number of bits, and where its next states begin.
    steps: [(u32, u32); 256],
    states: [u16; MAX_STATES],
}

impl Table {
    /// `counts` must not be all zero, and `2^max_log` must reach the number of symbols in use.
    pub(super) fn new(counts: &[u32; SYMBOLS], max_log: u32) -> Self {
        let mut table = Self { log: 0, shares: [0; _], steps: [(0, 0); _], states: [0; _] };
        let (total, used) = (counts.iter().sum::<u32>(), counts.iter().filter(|&&count| count > 0).count());
        if used > 1 {
            table.log = total.ilog2().saturating_sub(2).max(used.ilog2() + 2).clamp(5, max_log);
            table.share_out(counts, total);
            table.lay_out();
        }
        table
    }

    pub(super) fn is_constant(&self) -> bool {
        self.log == 0
    }

    /// Scales the counts to sum to the number of states, leaving none at zero.
    fn share_out(&mut self, counts: &[u32; SYMBOLS], total: u32) {
        let size = 1 << self.log;
        self.shares = counts.map(|count| ((count * size + total / 2) / total).max(count.min(1)));
        let mut sum: u32 = self.shares.iter().sum();
        while sum != size {
            let largest = self.shares.iter_mut().max().expect("there are symbols");
            let change = if sum < size {
                (size - sum) as i32
            } else {
                -((sum - size).min((*largest / 8).max(1)) as i32)
            };
            (*largest, sum) = (largest.wrapping_add_signed(change), sum.wrapping_add_signed(change));
        }
    }

    fn lay_out(&mut self) {
        let size = 1 << self.log;
        let (mut symbol_at, mut next) = ([0u8; MAX_STATES], [0; SYMBOLS]);
        let (mut position, mut total) = (0, 0u32);
        for (symbol, &share) in self.shares.iter().enumerate().filter(|entry| *entry.1 > 0) {
            for _ in 0..share {
                symbol_at[position] = symbol as u8;
                position = (position + size / 2 + size / 8 + 3) & (size - 1);
            }
            let most_bits = self.log - (share - 1).max(1).ilog2();
            self.steps[symbol] = ((most_bits << 16) - (share << most_bits), total.wrapping_sub(share));
            next[symbol] = total as usize;
            total += share;
        }
        for (position, &symbol) in symbol_at[..size].iter().enumerate() {
            self.states[next[usize::from(symbol)]] = (size + position) as u16;
            next[usize::from(symbol)] += 1;
        }
    }

    /// Writes the description of a table that is not constant, and returns its length.
    pub(super) fn describe(&self, out: &mut [u8]) -> usize {
        let (mut bits, mut left, mut symbol) = (Bits::new(out), (1u32 << self.log) + 1, 0);
        bits.add((self.log - 5).into(), 4);
        while left > 1 {
            let (share, width) = (self.shares[symbol], left.ilog2() + 1);
            // The lowest values take a bit less.
            let (value, short) = (share + 1, (1 << width) - 1 - left);
            let shifted = if value >= 1 << (width - 1) { value + short } else { value };
            bits.add(shifted.into(), width - u32::from(value < short));
            bits.flush();
            (left, symbol) = (left - share, symbol + 1);
            if share == 0 {
                let zeros = self.shares[symbol..].iter().take_while(|&&share| share == 0).count();
                (0..zeros / 3).for_each(|_| bits.add(3, 2));
                bits.add(zeros as u64 % 3, 2);
                bits.flush();
                symbol += zeros;
            }
        }
        bits.finish()
    }

    /// The state for the last symbol of a stream, which is coded first.
    #[inline(always)]
    pub(super) fn start(&self, symbol: u8) -> u32 {
        let (to_bits, first) = self.steps[usize::from(symbol)];
        let count = (to_bits + (1 << 15)) >> 16;
        self.states[(((count << 16) - to_bits) >> count).wrapping_add(first) as usize % MAX_STATES].into()
    }

    /// # Safety
    /// `state` must come from this table, and `symbol` must have been counted for it.
    #[inline]
    #[target_feature(enable = "bmi2")]
    pub(super) unsafe fn encode(&self, state: &mut u32, symbol: u8, bits: &mut Bits<'_>) {
        let (to_bits, first) = self.steps[usize::from(symbol)];
        let count = (*state + to_bits) >> 16;
        bits.add(std::arch::x86_64::_bzhi_u32(*state, count).into(), count);
        // SAFETY: the shift leaves a value from the symbol's share to twice that, which `first` maps onto the
        // symbol's own states.
        *state = unsafe { *self.states.get_unchecked((*state >> count).wrapping_add(first) as usize) }.into();
    }

    #[inline(always)]
    pub(super) fn finish(&self, state: u32, bits: &mut Bits<'_>) {
        bits.add((state & ((1 << self.log) - 1)).into(), self.log);
        bits.flush();
    }
}

//! Writing bits, lowest first.

pub(super) struct Bits<'a> {
    out: &'a mut [u8],
    /// Whole bytes written, and the most after which 8 more fit.
    len: usize,
    last: usize,
    pending: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    /// `out` must have 8 bytes more than will be written.
    #[inline(always)]
    pub(super) fn new(out: &'a mut [u8]) -> Self {
        Self { last: out.len().checked_sub(8).expect("there is room"), out, len: 0, pending: 0, count: 0 }
    }

    /// `value` must have no higher bits. Between flushes there is room for 56.
    #[inline(always)]
    pub(super) fn add(&mut self, value: u64, count: u32) {
        debug_assert!(value >> count == 0 && self.count + count < 64);
        self.pending |= value << self.count;
        self.count += count;
    }

    #[inline(always)]
    pub(super) fn flush(&mut self) {
        assert!(self.len <= self.last);
        // SAFETY: 8 bytes from `last` are in `out`.
        unsafe { self.out.as_mut_ptr().add(self.len).cast::<u64>().write_unaligned(self.pending) };
        self.len += self.count as usize / 8;
        self.pending >>= self.count & 56;
        self.count &= 7;
    }

    /// Pads to a whole byte, and returns the length.
    #[inline(always)]
    pub(super) fn finish(mut self) -> usize {
        self.flush();
        self.len + usize::from(self.count > 0)
    }

    /// Ends a stream that is read backwards, from its highest set bit.
    #[inline(always)]
    pub(super) fn finish_reversed(mut self) -> usize {
        self.flush();
        self.add(1, 1);
        self.finish()
    }
}

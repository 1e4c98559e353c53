//! A box as the fewest nested loops over runs of bytes.

use std::mem::MaybeUninit;

/// One loop: how often it goes round, and the bytes that each round moves on.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub(super) count: usize,
    pub(super) src: usize,
    pub(super) dst: usize,
}

impl Loop {
    pub(super) const ONCE: Self = Self { count: 1, src: 0, dst: 0 };
}

#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) len: usize,
    pub(super) shape: &'a [u64],
    pub(super) start: &'a [u64],
}

pub(super) struct Walk {
    /// Bytes that are contiguous on both sides.
    pub(super) run: usize,
    depth: usize,
    /// Innermost first. Each at least doubles the size, so there are fewer than a `usize` has bits.
    /// They start unset, since clearing them would cost as much as copying a small box.
    loops: [MaybeUninit<Loop>; usize::BITS as usize],
}

impl Walk {
    #[inline]
    pub(super) fn new(item_size: usize) -> Self {
        Self { run: item_size, depth: 0, loops: [const { MaybeUninit::uninit() }; _] }
    }

    #[inline]
    pub(super) fn loops(&self) -> &[Loop] {
        // SAFETY: `wrap` set the first `depth`.
        unsafe { self.loops[..self.depth].assume_init_ref() }
    }

    #[inline]
    pub(super) fn loops_mut(&mut self) -> &mut [Loop] {
        // SAFETY: `wrap` set the first `depth`.
        unsafe { self.loops[..self.depth].assume_init_mut() }
    }

    /// Adds a loop around the others, or merges it with the outermost if it carries on from there.
    #[inline]
    pub(super) fn wrap(&mut self, outer: Loop) {
        let run = self.run;
        match self.loops_mut().last_mut() {
            _ if outer.count == 1 => {}
            None if (outer.src, outer.dst) == (run, run) => self.run *= outer.count,
            Some(last) if (outer.src, outer.dst) == (last.src * last.count, last.dst * last.count) => {
                last.count *= outer.count;
            }
            _ => {
                self.loops[self.depth].write(outer);
                self.depth += 1;
            }
        }
    }

    /// Adds the loops of a box, and returns its first byte on each side; `None` if it is empty.
    #[inline]
    pub(super) fn cover(&mut self, src: Side<'_>, dst: Side<'_>, extent: &[u64]) -> Option<(usize, usize)> {
        src.check(extent, self.run);
        dst.check(extent, self.run);
        if extent.contains(&0) || self.run == 0 {
            return None;
        }
        let (mut src_stride, mut dst_stride, mut offsets) = (self.run, self.run, (0, 0));
        for (axis, &count) in extent.iter().enumerate().rev() {
            self.wrap(Loop { count: count as usize, src: src_stride, dst: dst_stride });
            offsets.0 += src.start[axis] as usize * src_stride;
            offsets.1 += dst.start[axis] as usize * dst_stride;
            src_stride *= src.shape[axis] as usize;
            dst_stride *= dst.shape[axis] as usize;
        }
        Some(offsets)
    }
}

impl Side<'_> {
    #[inline]
    fn check(self, extent: &[u64], item_size: usize) {
        let Self { len, shape, start } = self;
        let mut axes = shape.iter().zip(start).zip(extent);
        let fits = shape.len() == extent.len()
            && start.len() == extent.len()
            && axes
                .all(|((edge, start), extent)| edge.checked_sub(*start).is_some_and(|room| *extent <= room))
            && crate::shape::byte_len(shape, item_size) <= len as u64;
        assert!(
            fits,
            "a box of {extent:?} at {start:?} passes {shape:?} × {item_size} bytes, or its buffer of {len}"
        );
    }
}

/// Calls `visit` with the offsets of each round of the loops.
#[inline]
pub(super) fn each(loops: &[Loop], src: usize, dst: usize, visit: &mut impl FnMut(usize, usize)) {
    match loops {
        [] => visit(src, dst),
        [inner @ .., outer] => {
            (0..outer.count)
                .for_each(|round| each(inner, src + round * outer.src, dst + round * outer.dst, visit));
        }
    }
}
